package filesink_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/filesink"
	"github.com/kafkarelay/kafka-relay/internal/filesink/fsstore"
	"github.com/kafkarelay/kafka-relay/internal/filesink/localfs"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

// recoveryTimeout is a virtual duration that covers a pass of recovery and the longest backoff.
const recoveryTimeout = time.Minute

// archive is a root directory that rolling writers share.
type archive struct {
	*testing.T
	settings config.File
	log      *zap.Logger
	logs     *observer.ObservedLogs
}

func newArchive(t *testing.T) *archive {
	root, err := os.MkdirTemp("/dev/shm", "kafka-relay-test-") // there an fsync is free
	if err != nil {
		root = t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	core, logs := observer.New(zap.InfoLevel)
	return &archive{T: t, log: zap.New(core), logs: logs, settings: newRolledSettings(root)}
}

func newRolledSettings(root string) config.File {
	return config.File{
		Root: root, Name: "{header.dist}.log", Format: config.FormatLines, MaxOpen: 256, IdleTimeout: 10 * time.Minute,
		Compression: config.FileGzip, RollSize: 128 << 20, RollInterval: 10 * time.Minute,
	}
}

// replica is a started writer with its own view of the file system.
type replica struct {
	*filesink.RollingWriter
	t      *testing.T
	faults *faultyFileSystem
}

func (a *archive) newFileSystem(seed uint64) *faultyFileSystem {
	return &faultyFileSystem{
		FileSystem: localfs.FileSystem{Root: a.settings.Root},
		random:     rand.New(rand.NewPCG(seed, 1)),
	}
}

func (a *archive) startReplica() replica { return a.startReplicaOn(a.newFileSystem(0)) }

func (a *archive) startReplicaOn(faults *faultyFileSystem) replica {
	writer, err := filesink.NewRollingWriter(a.settings, fsstore.New(faults, a.settings.Compression, a.log), a.log)
	kafkatest.RequireNoError(a, err)
	a.Cleanup(func() { _ = writer.Close() })
	writer.Start()
	synctest.Wait()
	return replica{writer, a.T, faults}
}

func (r replica) tryWrite(pairs ...string) error {
	return r.Write(r.t.Context(), newRecords(r.t, pairs...))
}

func (r replica) write(pairs ...string) {
	r.t.Helper()
	kafkatest.RequireNoError(r.t, r.tryWrite(pairs...))
}

func (r replica) flush() {
	r.t.Helper()
	kafkatest.RequireNoError(r.t, r.Flush(r.t.Context()))
}

// crash leaves the files as a killed process would.
func (r replica) crash() {
	r.faults.update(func() { r.faults.isCrashed = true })
	_ = r.Close()
}

// failWhen replaces the condition under which an operation fails. nil ends the failures.
func (r replica) failWhen(condition func(operation, name string) bool) {
	r.faults.update(func() { r.faults.shouldFail = condition })
}

// listFiles returns the sorted names of the complete files.
func (a *archive) listFiles() (names []string) {
	a.Helper()
	err := fs.WalkDir(os.DirFS(a.settings.Root), ".", func(name string, entry fs.DirEntry, err error) error {
		if name == ".kafka-relay" {
			return fs.SkipDir
		}
		if err == nil && entry.Type().IsRegular() {
			names = append(names, name)
		}
		return err
	})
	kafkatest.RequireNoError(a, err)
	return names
}

// readFile fails the test unless the file decompresses to whole lines.
func (a *archive) readFile(name string) string {
	a.Helper()
	data, err := fs.ReadFile(os.DirFS(a.settings.Root), name)
	kafkatest.RequireNoError(a, err)
	switch {
	case strings.HasSuffix(name, ".gz"):
		var reader *gzip.Reader
		if reader, err = gzip.NewReader(bytes.NewReader(data)); err == nil {
			data, err = io.ReadAll(reader)
		}
	case strings.HasSuffix(name, ".zst"):
		data, err = zstd.DecodeTo(nil, data)
	}
	if err != nil || !bytes.HasSuffix(data, []byte("\n")) {
		a.Fatalf("%s contains %q (%v)", name, data, err)
	}
	return string(data)
}

// readContents returns the contents of the complete files of each header.dist, in the order of their names.
func (a *archive) readContents() map[string][]string {
	a.Helper()
	suffix := regexp.MustCompile(`-\d{8}T\d{6}Z-[a-z2-7]{10}-\d{6}\.log(\.gz|\.zst)?$`)
	contents := make(map[string][]string)
	for _, name := range a.listFiles() {
		stem := suffix.ReplaceAllString(name, "")
		contents[stem] = append(contents[stem], a.readFile(name))
	}
	return contents
}

func (a *archive) assertContents(expected map[string][]string) {
	a.Helper()
	actual := a.readContents()
	if !maps.EqualFunc(actual, expected, slices.Equal) {
		a.Fatalf("the complete files contain %q, expected %q", actual, expected)
	}
}

func (a *archive) assertNoFileInProgress() {
	a.Helper()
	entries, err := fs.ReadDir(os.DirFS(a.settings.Root), ".kafka-relay")
	if len(entries) > 0 || err != nil {
		a.Fatalf(".kafka-relay contains %v (%v)", entries, err)
	}
}

func (a *archive) countLogs(message string) int { return a.logs.FilterMessage(message).Len() }
