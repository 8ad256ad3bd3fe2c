package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"time"
)

// ErrLocked is the error of [FileSystem.TryLock] for a lock whose holder is alive.
var ErrLocked = errors.New("the lock is held by another writer")

// FileSystem is a local directory or a directory of HDFS. It is safe for concurrent use.
//
// Names are slash-separated and relative to file.root, which no method creates. An error for a name that does not exist
// matches [fs.ErrNotExist]. Each method returns soon after ctx ends, if the storage system allows that.
type FileSystem interface {
	// MkdirAll creates a directory and its parents. For ".", it only verifies that file.root is a directory.
	// Its error matches [ErrInvalidName] if a component is not a directory, or is illegal.
	MkdirAll(ctx context.Context, name string) error
	// Create durably creates an empty file in an existing directory.
	Create(ctx context.Context, name string) (AppendFile, error)
	// ReadDir lists a directory.
	ReadDir(ctx context.Context, name string) ([]fs.DirEntry, error)
	// Seal waits until no [AppendFile] of another writer, or discarded one, can acknowledge an append to the file, and
	// until Open returns all of its data. If the file is another writer's, the caller has renamed it.
	Seal(ctx context.Context, name string) error
	// Open opens a sealed file for reading.
	Open(ctx context.Context, name string) (io.ReadCloser, error)
	// Truncate shortens a sealed file to size bytes, and waits until that is durable. size may be the current size.
	Truncate(ctx context.Context, name string, size int64) error
	// Rename durably moves a file, which may still be open, into an existing directory.
	Rename(ctx context.Context, oldName, newName string) error
	// Remove deletes a file or an empty directory. It never deletes a directory that has entries.
	Remove(ctx context.Context, name string) error
	// TryLock locks a file in an existing directory, and creates it if necessary. It returns [ErrLocked] while another
	// holder is alive, even in this process. The lock lasts until the result is closed, or the process ends.
	TryLock(ctx context.Context, name string) (io.Closer, error)
	// LockTimeout returns how long a lock can outlast its holder's process.
	LockTimeout() time.Duration
	// Close releases the connections.
	Close() error
}

// AppendFile is a file that is open for writing. Exactly one of Close and Discard is called.
type AppendFile interface {
	// Append returns nil once data is durable. After an error, any prefix of data may remain in the file.
	Append(ctx context.Context, data []byte) error
	// Close finalizes the file, and releases the handle even if it fails.
	Close(ctx context.Context) error
	// Discard releases the handle after a failed Append.
	Discard()
}
