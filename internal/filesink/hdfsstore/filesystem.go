// Package hdfsstore implements [store.FileSystem] on HDFS.
package hdfsstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"sync"
	"syscall"

	"github.com/colinmarc/hdfs/v2"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/filesink/store"
)

// FileSystem is the directory of HDFS that file.root names.
type FileSystem struct {
	root config.FileRoot

	mutex         sync.Mutex
	configuration *configuration // nil until it has been loaded
	shared        *connection    // nil until the first call
	isClosed      bool
}

// New performs no I/O. The first call of a method reads Hadoop's configuration files and connects.
func New(root config.FileRoot) *FileSystem { return &FileSystem{root: root} }

func (f *FileSystem) resolvePath(name string) string { return path.Join(f.root.Path, name) }

func (f *FileSystem) getConfiguration() (*configuration, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.configuration == nil {
		loaded, err := loadConfiguration(f.root.Host)
		if err != nil {
			return nil, err
		}
		f.configuration = &loaded
	}
	return f.configuration, nil
}

// openConnection returns a new connection, which the caller must abort.
func (f *FileSystem) openConnection(ctx context.Context) (*connection, error) {
	settings, err := f.getConfiguration()
	if err != nil {
		return nil, err
	}
	return connect(ctx, settings)
}

// getConnection returns the shared connection, and replaces one that is aborted.
func (f *FileSystem) getConnection(ctx context.Context) (*connection, error) {
	shared, err := f.electConnection(nil)
	if shared != nil || err != nil {
		return shared, err
	}
	candidate, err := f.openConnection(ctx) // without the mutex, which a context cannot interrupt
	if err != nil {
		return nil, err
	}
	shared, err = f.electConnection(candidate)
	if shared != candidate {
		candidate.abort()
	}
	return shared, err
}

// electConnection makes candidate the shared connection unless there is a usable one, and returns the shared one.
func (f *FileSystem) electConnection(candidate *connection) (*connection, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.isClosed {
		return nil, fs.ErrClosed
	}
	if f.shared == nil || f.shared.isAborted() {
		f.shared = candidate
	}
	return f.shared, nil
}

// run calls operation with the shared connection.
func (f *FileSystem) run(ctx context.Context, operation func(*connection) error) error {
	c, err := f.getConnection(ctx)
	if err != nil {
		return err
	}
	return c.run(ctx, func() error { return operation(c) })
}

// MkdirAll implements [store.FileSystem].
func (f *FileSystem) MkdirAll(ctx context.Context, name string) error {
	return f.run(ctx, func(c *connection) error { return f.makeDirectories(c, path.Clean(name)) })
}

// makeDirectories checks one component at a time, because the NameNode would create file.root too, and reports a file
// in the middle of a path as a missing permission.
func (f *FileSystem) makeDirectories(c *connection, name string) error {
	info, err := c.client.Stat(f.resolvePath(name))
	if err == nil && info.IsDir() {
		return nil
	}
	switch {
	case name == "." && err == nil:
		return fmt.Errorf("file.root: %w", syscall.ENOTDIR)
	case name == "." && errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("file.root must be an existing directory: %w", err)
	case name == ".":
		return err
	case err == nil:
		return fmt.Errorf("%w: %w", store.ErrInvalidName, syscall.ENOTDIR)
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.ENOTDIR):
		return err
	}
	if err := f.makeDirectories(c, path.Dir(name)); err != nil {
		return err
	}
	return c.client.MkdirAll(f.resolvePath(name), 0o777&^c.configuration.umask)
}

// Create implements [store.FileSystem].
func (f *FileSystem) Create(ctx context.Context, name string) (file store.AppendFile, _ error) {
	err := f.run(ctx, func(c *connection) error {
		created, err := createFile(c, f.resolvePath(name))
		if err == nil {
			file = created
		}
		return err
	})
	return file, err
}

// ReadDir implements [store.FileSystem].
func (f *FileSystem) ReadDir(ctx context.Context, name string) (entries []fs.DirEntry, _ error) {
	err := f.run(ctx, func(c *connection) error {
		infos, err := c.client.ReadDir(f.resolvePath(name))
		for _, info := range infos {
			entries = append(entries, fs.FileInfoToDirEntry(info))
		}
		return err
	})
	return entries, err
}

// Seal implements [store.FileSystem] by lease recovery. It revokes the writer's lease, stops its pipeline, and closes
// the file at a length that includes every acknowledged byte.
func (f *FileSystem) Seal(ctx context.Context, name string) error {
	return f.runUntilComplete(ctx, func(client *hdfs.Client) (bool, error) {
		return client.RecoverLease(f.resolvePath(name))
	})
}

// Truncate implements [store.FileSystem]. The DataNodes cut the last block asynchronously.
func (f *FileSystem) Truncate(ctx context.Context, name string, size int64) error {
	return f.runUntilComplete(ctx, func(client *hdfs.Client) (bool, error) {
		return client.Truncate(f.resolvePath(name), size)
	})
}

func (f *FileSystem) runUntilComplete(ctx context.Context, request func(*hdfs.Client) (bool, error)) error {
	c, err := f.getConnection(ctx)
	if err != nil {
		return err
	}
	return c.runUntilComplete(ctx, func() (bool, error) { return request(c.client) })
}

// Rename implements [store.FileSystem].
func (f *FileSystem) Rename(ctx context.Context, oldName, newName string) error {
	return f.run(ctx, func(c *connection) error {
		return c.client.Rename(f.resolvePath(oldName), f.resolvePath(newName))
	})
}

// Remove implements [store.FileSystem].
func (f *FileSystem) Remove(ctx context.Context, name string) error {
	return f.run(ctx, func(c *connection) error { return c.client.Remove(f.resolvePath(name)) })
}

// Close implements [store.FileSystem]. It interrupts the calls in progress.
func (f *FileSystem) Close() error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.isClosed = true
	if f.shared != nil {
		f.shared.abort()
	}
	return nil
}
