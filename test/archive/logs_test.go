package archive

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

// logrotateConfiguration takes the directory. Each file is rotated in a different way.
const logrotateConfiguration = `
rotate 100
%[1]s/renamed.log {
  create
}
%[1]s/compressed.log {
  nocreate
  compress
  delaycompress
}
%[1]s/truncated.log {
  copytruncate
  compress
}
`

// logWriter is an application that appends numbered lines to its log files until it is stopped.
type logWriter struct {
	t                        *testing.T
	directory, configuration string
	stop                     func()

	mutex     sync.Mutex
	files     map[string]*os.File
	lineCount int // of all files together
}

func formatLine(number int) string {
	return fmt.Sprintf("%d %x", number, sha256.Sum256(fmt.Append(nil, number)))
}

func startLogWriter(t *testing.T) *logWriter {
	t.Helper()
	w := &logWriter{
		t: t, directory: t.TempDir(), configuration: filepath.Join(t.TempDir(), "logrotate.conf"),
		files: make(map[string]*os.File),
	}
	kafkatest.RequireNoError(t, os.Chmod(w.directory, 0o700)) // logrotate skips a directory that others can write
	kafkatest.RequireNoError(t,
		os.WriteFile(w.configuration, fmt.Appendf(nil, logrotateConfiguration, w.directory), 0o600))
	w.reopenFiles()
	ctx, cancel := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		for retry.Sleep(ctx, 100*time.Millisecond) {
			w.mutex.Lock()
			w.writeLines()
			w.mutex.Unlock()
		}
	})
	w.stop = func() {
		cancel()
		writing.Wait()
	}
	t.Cleanup(func() {
		w.stop()
		for _, file := range w.files {
			_ = file.Close()
		}
	})
	return w
}

// writeLines uses two writes for each file, so that a reader can see a partial line.
func (w *logWriter) writeLines() {
	const linesPerFile, partialBytes = 20, 30
	for _, file := range w.files {
		var text []byte
		for range linesPerFile {
			text = fmt.Appendln(text, formatLine(w.lineCount))
			w.lineCount++
		}
		for _, part := range [][]byte{text[:len(text)-partialBytes], text[len(text)-partialBytes:]} {
			if _, err := file.Write(part); err != nil {
				w.t.Error(err)
			}
		}
	}
}

func (w *logWriter) reopenFiles() {
	for _, name := range []string{"renamed.log", "compressed.log", "truncated.log"} {
		if w.files[name] != nil {
			kafkatest.RequireNoError(w.t, w.files[name].Close())
		}
		file, err := os.OpenFile(filepath.Join(w.directory, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		kafkatest.RequireNoError(w.t, err)
		w.files[name] = file
	}
}

// rotateFiles runs logrotate, and writes to the renamed files once more before it reopens them. Nothing is written
// meanwhile, because copytruncate itself loses the lines that are written between its two steps.
func (w *logWriter) rotateFiles() {
	w.t.Helper()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.writeLines()
	command := exec.CommandContext(w.t.Context(),
		"logrotate", "--force", "--state", w.configuration+".state", w.configuration)
	if output, err := command.CombinedOutput(); err != nil {
		w.t.Fatalf("logrotate: %v\n%s", err, output)
	}
	w.writeLines()
	w.reopenFiles()
	w.writeLines()
}

func (w *logWriter) countLines() int {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.lineCount
}
