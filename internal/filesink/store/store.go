// Package store declares the interfaces between the writer of rolled files and the storage systems.
package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
)

// ErrInvalidName marks a permanent error of a file name, which makes its record a bad record. Any other error is an
// outage. No error may contain a file name, which can contain record data.
var ErrInvalidName = errors.New("the file name made for the record cannot be used")

// Store holds the rolled files of one writer. It is safe for concurrent use. Its constructor performs no I/O.
// If it implements durability.Deferrer, appends need not be durable.
type Store interface {
	// Start begins the background work, such as recovery. It is called at most once, and not for a probe.
	Start()
	// WaitForRecovery returns nil once readers see the files of all writers that crashed before Start. An error is the
	// reason why recovery is being retried.
	WaitForRecovery(ctx context.Context) error
	// PrepareDirectory precedes Create. It returns [ErrInvalidName] if directory, which may be ".", cannot hold files.
	PrepareDirectory(ctx context.Context, directory string) error
	// Create begins a file that readers see only once it is complete. name is unique, slash-separated and relative to
	// file.root.
	Create(ctx context.Context, name string) (File, error)
	// Flush waits until readers see every file on which Complete has been called.
	Flush(ctx context.Context) error
	// Probe verifies that files can be written, and leaves none that readers see.
	Probe(ctx context.Context) error
	// Close ends the background work. Complete has been called on every file.
	Close() error
}

// File is a file in progress. Calls on one File are never concurrent.
type File interface {
	// Append adds data, which is whole lines, gzip members or zstd frames, and is valid only during the call. Unless
	// the store defers commits, data is durable when Append returns nil. After an error, only Complete is called.
	Append(ctx context.Context, data []byte) error
	// Complete returns immediately. The store then publishes the data of all successful appends under the file's name,
	// and retries through outages. It discards a file that has no data.
	Complete()
}

// StripPath returns the cause of err without the file names that package os adds.
func StripPath(err error) error {
	if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		return StripPath(withPath.Err)
	}
	if withPaths, ok := errors.AsType[*os.LinkError](err); ok {
		return StripPath(withPaths.Err)
	}
	return err
}
