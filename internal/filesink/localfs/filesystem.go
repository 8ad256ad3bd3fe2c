package localfs

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/filesink/store"
)

var errFileMoved = errors.New("the file in progress was deleted, or another writer has recovered it")

// FileSystem implements [store.FileSystem]. It opens Root for each operation, so it follows a remounted volume.
type FileSystem struct{ Root string }

func (s FileSystem) withRoot(call func(*os.Root) error) error {
	root, err := OpenRoot(s.Root)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	return store.StripPath(call(root))
}

// openFile closes the file if prepare fails.
func (s FileSystem) openFile(name string, flags int, prepare func(*os.Root, *file) error) (*file, error) {
	f := &file{fileSystem: s, name: name}
	err := s.withRoot(func(root *os.Root) (err error) {
		if f.File, err = root.OpenFile(name, flags, FileMode); err != nil {
			return err
		}
		if f.info, err = f.Stat(); err == nil && prepare != nil {
			err = prepare(root, f)
		}
		if err != nil {
			f.Discard()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// MkdirAll implements [store.FileSystem].
func (s FileSystem) MkdirAll(_ context.Context, name string) error {
	return s.withRoot(func(root *os.Root) error { return ClassifyError(root.MkdirAll(name, DirectoryMode)) })
}

// Create implements [store.FileSystem].
func (s FileSystem) Create(_ context.Context, name string) (store.AppendFile, error) {
	return s.openFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, func(root *os.Root, _ *file) error {
		return SyncParents(root, name)
	})
}

// ReadDir implements [store.FileSystem].
func (s FileSystem) ReadDir(_ context.Context, name string) (entries []fs.DirEntry, _ error) {
	err := s.withRoot(func(root *os.Root) (err error) {
		entries, err = fs.ReadDir(root.FS(), name)
		return err
	})
	return entries, err
}

// Seal implements [store.FileSystem]. Renaming a file has already fenced its writer; see [file.Append].
func (s FileSystem) Seal(_ context.Context, name string) error {
	return s.withRoot(func(root *os.Root) error {
		_, err := root.Stat(name)
		return err
	})
}

// Open implements [store.FileSystem].
func (s FileSystem) Open(_ context.Context, name string) (io.ReadCloser, error) {
	f, err := s.openFile(name, os.O_RDONLY, nil)
	if err != nil {
		return nil, err
	}
	return f.File, nil
}

// Truncate implements [store.FileSystem].
func (s FileSystem) Truncate(_ context.Context, name string, size int64) error {
	f, err := s.openFile(name, os.O_WRONLY, func(_ *os.Root, f *file) error {
		if err := f.Truncate(min(size, f.info.Size())); err != nil {
			return err
		}
		return f.Sync()
	})
	if err == nil {
		f.Discard()
	}
	return err
}

// Rename implements [store.FileSystem].
func (s FileSystem) Rename(_ context.Context, oldName, newName string) error {
	return s.withRoot(func(root *os.Root) error {
		if err := root.Rename(oldName, newName); err != nil {
			return err
		}
		return SyncParents(root, newName)
	})
}

// Remove implements [store.FileSystem].
func (s FileSystem) Remove(_ context.Context, name string) error {
	return s.withRoot(func(root *os.Root) error { return root.Remove(name) })
}

// TryLock implements [store.FileSystem] with flock.
func (s FileSystem) TryLock(_ context.Context, name string) (io.Closer, error) {
	f, err := s.openFile(name, os.O_RDWR|os.O_CREATE, func(root *os.Root, f *file) error {
		err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		// A holder deletes the file before it unlocks it, and a lock on a deleted file excludes nobody.
		if errors.Is(err, syscall.EWOULDBLOCK) || err == nil && !RefersTo(root, name, f.info) {
			return store.ErrLocked
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return f.File, nil
}

// LockTimeout implements [store.FileSystem].
func (FileSystem) LockTimeout() time.Duration { return 0 }

// Close implements [store.FileSystem].
func (FileSystem) Close() error { return nil }

// file implements [store.AppendFile].
type file struct {
	*os.File
	fileSystem FileSystem
	name       string
	info       fs.FileInfo
}

// Append succeeds only if the file still has its name after the fsync. Recovery renames a file before it reads it, so
// it sees all acknowledged data, even on a network file system whose locks do not exclude other hosts.
func (f *file) Append(_ context.Context, data []byte) error {
	return f.fileSystem.withRoot(func(root *os.Root) error {
		if !RefersTo(root, f.name, f.info) {
			return errFileMoved // a complete file must not change
		}
		if _, err := f.Write(data); err != nil {
			return err
		}
		err := f.Sync()
		if err == nil && !RefersTo(root, f.name, f.info) {
			return errFileMoved
		}
		return err
	})
}

func (f *file) Close(context.Context) error { return store.StripPath(f.File.Close()) }

func (f *file) Discard() { _ = f.File.Close() }
