package filesink_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"sync"
	"testing/iotest"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/filesink/store"
)

var errInjected = errors.New("injected fault")

type fault int

const (
	noFault fault = iota
	// failBefore fails an operation without performing it. An append writes a random prefix of its data.
	failBefore
	// failAfter performs an operation and then fails, as if the response were lost.
	failAfter
)

// faultyFileSystem is the file system as one process sees it, with injected errors and a crash.
type faultyFileSystem struct {
	store.FileSystem
	lockTimeout time.Duration

	mutex                sync.Mutex
	random               *rand.Rand
	errorRate, crashRate float64 // per operation
	isCrashed            bool
	shouldFail           func(operation, name string) bool // optional
	locks                []io.Closer
}

func (f *faultyFileSystem) update(change func()) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	change()
}

func (f *faultyFileSystem) hasCrashed() (isCrashed bool) {
	f.update(func() { isCrashed = f.isCrashed })
	return isCrashed
}

// dropLocks releases the locks without notifying their holder, like an expired lease.
func (f *faultyFileSystem) dropLocks() {
	f.update(func() {
		for _, lock := range f.locks {
			_ = lock.Close()
		}
		f.locks = nil
	})
}

func (f *faultyFileSystem) selectFault(operation, name string) fault {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.isCrashed || f.shouldFail != nil && f.shouldFail(operation, name) {
		return failBefore
	}
	crashRate := f.crashRate
	if operation == "append" {
		crashRate *= 5 // an append has the most intermediate states
	}
	f.isCrashed = f.random.Float64() < crashRate
	if f.isCrashed || f.random.Float64() < f.errorRate {
		return failBefore + fault(f.random.IntN(2))
	}
	return noFault
}

func (f *faultyFileSystem) run(operation, name string, perform func() error) error {
	switch f.selectFault(operation, name) {
	case noFault:
		return perform()
	case failAfter:
		_ = perform()
	case failBefore:
	}
	return errInjected
}

func (f *faultyFileSystem) MkdirAll(ctx context.Context, name string) error {
	return f.run("mkdir", name, func() error { return f.FileSystem.MkdirAll(ctx, name) })
}

func (f *faultyFileSystem) Seal(ctx context.Context, name string) error {
	return f.run("seal", name, func() error { return f.FileSystem.Seal(ctx, name) })
}

func (f *faultyFileSystem) Truncate(ctx context.Context, name string, size int64) error {
	return f.run("truncate", name, func() error { return f.FileSystem.Truncate(ctx, name, size) })
}

func (f *faultyFileSystem) Rename(ctx context.Context, oldName, newName string) error {
	return f.run("rename", newName, func() error { return f.FileSystem.Rename(ctx, oldName, newName) })
}

func (f *faultyFileSystem) Remove(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil { // as on HDFS
		return err
	}
	return f.run("remove", name, func() error { return f.FileSystem.Remove(ctx, name) })
}

func (f *faultyFileSystem) ReadDir(ctx context.Context, name string) ([]fs.DirEntry, error) {
	if f.selectFault("list", name) != noFault {
		return nil, errInjected
	}
	return f.FileSystem.ReadDir(ctx, name)
}

func (f *faultyFileSystem) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	reader, err := f.FileSystem.Open(ctx, name)
	if err != nil || f.selectFault("read", name) == noFault {
		return reader, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(io.LimitReader(reader, 100), iotest.ErrReader(errInjected)), reader}, nil
}

func (f *faultyFileSystem) TryLock(ctx context.Context, name string) (io.Closer, error) {
	if f.selectFault("lock", name) != noFault {
		return nil, errInjected
	}
	lock, err := f.FileSystem.TryLock(ctx, name)
	if err == nil {
		f.update(func() { f.locks = append(f.locks, lock) })
	}
	return lock, err
}

func (f *faultyFileSystem) LockTimeout() time.Duration { return f.lockTimeout }

func (f *faultyFileSystem) Create(ctx context.Context, name string) (store.AppendFile, error) {
	selected := f.selectFault("create", name)
	if selected == failBefore {
		return nil, errInjected
	}
	file, err := f.FileSystem.Create(ctx, name)
	if err != nil {
		return nil, err
	}
	if selected == failAfter {
		file.Discard()
		return nil, errInjected
	}
	return faultyFile{file, f, name}, nil
}

type faultyFile struct {
	store.AppendFile
	fileSystem *faultyFileSystem
	name       string
}

func (f faultyFile) Append(ctx context.Context, data []byte) error {
	if f.fileSystem.hasCrashed() {
		return errInjected
	}
	switch f.fileSystem.selectFault("append", f.name) {
	case noFault:
		return f.AppendFile.Append(ctx, data)
	case failBefore:
		f.fileSystem.update(func() { data = data[:f.fileSystem.random.IntN(len(data))] })
	case failAfter:
	}
	_ = f.AppendFile.Append(ctx, data)
	return errInjected
}

func (f faultyFile) Close(ctx context.Context) error {
	err := f.AppendFile.Close(ctx)
	return f.fileSystem.run("close", f.name, func() error { return err })
}
