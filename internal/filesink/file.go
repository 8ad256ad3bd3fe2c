package filesink

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/filesink/localfs"
	"github.com/kafkarelay/kafka-relay/internal/filesink/store"
)

// file is open for appending. Other relay processes may append to it concurrently.
type file struct {
	*os.File
	name              string
	info              fs.FileInfo
	isDirectorySynced bool // the directory entries from the file up to the root are durable
	lastUsed          time.Time
}

// openFile creates name and its directories if necessary. Its errors omit name, which may contain record data.
func openFile(root *os.Root, name string) (*file, error) {
	f := &file{name: name}
	err := root.MkdirAll(path.Dir(name), localfs.DirectoryMode)
	if err == nil {
		f.File, err = root.OpenFile(name, os.O_RDWR|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, localfs.FileMode)
	}
	if err == nil {
		if f.info, err = f.Stat(); err == nil && !f.info.Mode().IsRegular() {
			err = errors.New("it is not a regular file")
		}
		if err != nil {
			_ = f.Close()
		}
	}
	if err == nil {
		return f, nil
	}
	if err = localfs.ClassifyError(err); errors.Is(err, store.ErrInvalidName) {
		return nil, err
	}
	return nil, fmt.Errorf("open a file: %w", err)
}

// isRotated reports whether f.name no longer refers to the open file. Appends to a deleted file would be lost.
func (f *file) isRotated(root *os.Root) bool {
	return !localfs.RefersTo(root, f.name, f.info)
}

// byteRange is the part of a file that one append added.
type byteRange struct{ start, end int64 }

// withLock calls change with the file size, under an exclusive flock that excludes other relay processes.
func (f *file) withLock(change func(size int64) error) error {
	descriptor := int(f.Fd())
	if err := syscall.Flock(descriptor, syscall.LOCK_EX); err != nil {
		return err
	}
	defer func() { _ = syscall.Flock(descriptor, syscall.LOCK_UN) }() // Close also releases the lock
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return change(info.Size())
}

// appendLines returns after lines are durable. On failure, it truncates the file to its previous size.
func (f *file) appendLines(root *os.Root, lines []byte) (added byteRange, _ error) {
	err := f.withLock(func(size int64) (err error) {
		added = byteRange{size, size + int64(len(lines))}
		last := []byte{'\n'}
		if size > 0 {
			_, err = f.ReadAt(last, size-1)
		}
		if err == nil && last[0] != '\n' { // a crash left a partial line
			added.end++
			_, err = f.WriteString("\n")
		}
		if err == nil {
			_, err = f.Write(lines)
		}
		if err == nil {
			err = errors.Join(f.Sync(), f.syncDirectories(root))
		}
		if err != nil {
			_ = f.Truncate(size) // on failure, the next append ends the partial line
		}
		return err
	})
	if err != nil {
		return byteRange{}, fmt.Errorf("append to a file: %w", store.StripPath(err))
	}
	return added, nil
}

func (f *file) syncDirectories(root *os.Root) error {
	if f.isDirectorySynced {
		return nil
	}
	err := localfs.SyncParents(root, f.name)
	f.isDirectorySynced = err == nil
	return err
}

// rollBack truncates added, unless later data follows it.
func (f *file) rollBack(added byteRange) error {
	return f.withLock(func(size int64) error {
		if size != added.end {
			return nil
		}
		return f.Truncate(added.start)
	})
}
