// Package localfs accesses the local directory of file.root. No name can escape it, even through a symbolic link.
package localfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	"github.com/kafkarelay/kafka-relay/internal/filesink/store"
)

// The permissions of created files and directories.
const (
	FileMode      = 0o640
	DirectoryMode = 0o750
)

// OpenRoot never creates directory: if a volume is not mounted, the files would go to ephemeral storage.
func OpenRoot(directory string) (*os.Root, error) {
	root, err := os.OpenRoot(directory)
	if err != nil {
		return nil, fmt.Errorf("file.root must be an existing directory: %w", err)
	}
	return root, nil
}

// ClassifyError removes the file name from err, and wraps [store.ErrInvalidName] if that name is the cause.
func ClassifyError(err error) error {
	// An error without an errno comes from os.Root, for a symbolic link that escapes the root, or from a mode check.
	code, isErrno := errors.AsType[syscall.Errno](err)
	nameErrors := []syscall.Errno{
		syscall.ENOTDIR, syscall.EISDIR, syscall.EEXIST, syscall.ENAMETOOLONG,
		syscall.ELOOP, syscall.EILSEQ, syscall.ENXIO,
	}
	if err != nil && (!isErrno || slices.Contains(nameErrors, code)) {
		return fmt.Errorf("%w: %w", store.ErrInvalidName, store.StripPath(err))
	}
	return store.StripPath(err)
}

// SyncParents makes the directory entries from name up to root durable.
func SyncParents(root *os.Root, name string) error {
	for name != "." {
		name = path.Dir(name)
		directory, err := root.Open(name)
		if err != nil {
			return err
		}
		if err := errors.Join(directory.Sync(), directory.Close()); err != nil {
			return err
		}
	}
	return nil
}

// RefersTo reports whether name is still the file that opened describes.
func RefersTo(root *os.Root, name string, opened fs.FileInfo) bool {
	current, err := root.Stat(name)
	return err == nil && os.SameFile(current, opened)
}
