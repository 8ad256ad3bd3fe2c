package archive

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/filesink/hdfsstore"
	"github.com/kafkarelay/kafka-relay/internal/filesink/store"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
)

const fileSystemRoot = "/filesystem"

// testFileSystem verifies the contract of store.FileSystem on HDFS.
func testFileSystem(t *testing.T, cluster *kafkatest.HDFS) {
	for name, value := range cluster.Variables {
		t.Setenv(name, value)
	}
	kafkatest.RequireNoError(t, cluster.CreateDirectory(fileSystemRoot))
	t.Run("names", testNames)
	t.Run("takeover", testTakeover)
	t.Run("locks", testLocks)
}

func openFileSystem(t *testing.T, root string) store.FileSystem {
	files := hdfsstore.New(config.FileRoot{Host: kafkatest.HDFSNameservice, Path: root})
	t.Cleanup(func() { kafkatest.RequireNoError(t, files.Close()) })
	return files
}

func assertErrorIs(t *testing.T, err, expected error) {
	t.Helper()
	if !errors.Is(err, expected) {
		t.Errorf("error = %v, expected %v", err, expected)
	}
}

func assertContent(t *testing.T, files store.FileSystem, name string, expected []byte) {
	t.Helper()
	reader, err := files.Open(t.Context(), name)
	kafkatest.RequireNoError(t, err)
	content, err := io.ReadAll(reader)
	kafkatest.RequireNoError(t, errors.Join(err, reader.Close()))
	if !bytes.Equal(content, expected) {
		t.Errorf("%s has %d bytes that differ from the expected %d", name, len(content), len(expected))
	}
}

func testNames(t *testing.T) {
	ctx := t.Context()
	files := openFileSystem(t, fileSystemRoot)
	kafkatest.RequireNoError(t, files.MkdirAll(ctx, "a/b"))
	file, err := files.Create(ctx, "a/b/file")
	kafkatest.RequireNoError(t, err)
	kafkatest.RequireNoError(t, file.Append(ctx, []byte("line\n")))
	kafkatest.RequireNoError(t, file.Close(ctx))
	assertContent(t, files, "a/b/file", []byte("line\n"))

	assertErrorIs(t, files.MkdirAll(ctx, "a/b/file"), store.ErrInvalidName)
	assertErrorIs(t, files.MkdirAll(ctx, "a/b/file/c/d"), store.ErrInvalidName)
	assertErrorIs(t, files.Rename(ctx, "missing", "a/file"), fs.ErrNotExist)
	assertErrorIs(t, files.Seal(ctx, "missing"), fs.ErrNotExist)
	assertErrorIs(t, files.Remove(ctx, "missing"), fs.ErrNotExist)
	err = openFileSystem(t, fileSystemRoot+"/missing").MkdirAll(ctx, "a")
	if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "file.root") {
		t.Errorf("MkdirAll under a missing root = %v, expected fs.ErrNotExist that names file.root", err)
	}
	assertErrorIs(t, openFileSystem(t, "/").MkdirAll(ctx, "forbidden"), fs.ErrPermission)
	if files.Remove(ctx, "a/b") == nil {
		t.Error("Remove deleted a directory that has a file")
	}
	entries, err := files.ReadDir(ctx, ".")
	if err != nil || len(entries) != 1 || entries[0].Name() != "a" || !entries[0].IsDir() {
		t.Errorf("ReadDir = %v, %v; expected only the directory a", entries, err)
	}
}

// A writer that another replica has mistaken for dead keeps what it has acknowledged, and acknowledges nothing more.
func testTakeover(t *testing.T) {
	ctx := t.Context()
	writer, successor := openFileSystem(t, fileSystemRoot), openFileSystem(t, fileSystemRoot)
	content := make([]byte, kafkatest.HDFSBlockSize+70_001)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	file, err := writer.Create(ctx, "open")
	kafkatest.RequireNoError(t, err)
	// The appends end inside a checksum chunk, and the second one spans two blocks.
	kafkatest.RequireNoError(t, file.Append(ctx, content[:777]))
	kafkatest.RequireNoError(t, file.Append(ctx, content[777:]))

	kafkatest.RequireNoError(t, successor.Rename(ctx, "open", "taken"))
	kafkatest.RequireNoError(t, successor.Seal(ctx, "taken"))
	if file.Append(ctx, []byte("late\n")) == nil {
		t.Error("an append to a sealed file was acknowledged")
	}
	file.Discard()
	assertContent(t, successor, "taken", content)
	for range 2 { // the second call has the current size
		kafkatest.RequireNoError(t, successor.Truncate(ctx, "taken", int64(len(content)-1000)))
	}
	assertContent(t, successor, "taken", content[:len(content)-1000])
}

func testLocks(t *testing.T) {
	ctx := t.Context()
	files := openFileSystem(t, fileSystemRoot)
	startTime := time.Now()
	held, err := files.TryLock(ctx, "lock")
	kafkatest.RequireNoError(t, err)
	second, err := files.TryLock(ctx, "lock")
	if err == nil {
		kafkatest.RequireNoError(t, second.Close())
	}
	if time.Since(startTime) < kafkatest.HDFSLeaseSoftLimit { // otherwise the lease may have expired
		assertErrorIs(t, err, store.ErrLocked)
	}
	kafkatest.RequireNoError(t, held.Close())
	polling.WaitUntil(t, "the released lock is granted", func() bool {
		held, err = files.TryLock(ctx, "lock")
		return !errors.Is(err, store.ErrLocked)
	})
	kafkatest.RequireNoError(t, err)
	kafkatest.RequireNoError(t, held.Close())
}
