package tail

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
)

const gzipExtension = ".gz"

var (
	// errChanged reports a race with a writer or a rotation, which the next scan resolves.
	errChanged = errors.New("the file changed while it was read")
	// errReplaced reports that an inode has other content than expected.
	errReplaced = errors.New("the file has other content")
)

type fileID struct{ device, inode uint64 }

// fileState changes with each write, except within the resolution of modTime.
type fileState struct {
	id      fileID
	size    int64 // as stored, so compressed for a gzip file
	modTime int64 // in Unix nanoseconds
}

func newFileState(info fs.FileInfo) fileState {
	stat := info.Sys().(*syscall.Stat_t)
	return fileState{
		id:      fileID{device: uint64(stat.Dev), inode: stat.Ino}, //nolint:unconvert // Dev is signed on macOS
		size:    info.Size(),
		modTime: info.ModTime().UnixNano(),
	}
}

// content reads the uncompressed bytes of an open file.
type content struct {
	io.ReaderAt
	descriptor *os.File
	gzip       *gzipReader // nil unless it is compressed
	birthTime  int64
}

// openContent returns errChanged unless location names the file with id.
func openContent(location string, id fileID) (*content, error) {
	// O_NONBLOCK prevents a wait for a writer, should location have become a FIFO.
	descriptor, err := os.OpenFile(location, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errChanged
	}
	if err != nil {
		return nil, err
	}
	c := &content{ReaderAt: descriptor, descriptor: descriptor, birthTime: readBirthTime(descriptor)}
	state, err := c.readState()
	if err == nil && state.id != id {
		err = errChanged
	}
	if err != nil {
		c.close()
		return nil, err
	}
	if strings.HasSuffix(location, gzipExtension) {
		c.gzip = &gzipReader{file: descriptor}
		c.ReaderAt = c.gzip
	}
	return c, nil
}

func (c *content) close() { _ = c.descriptor.Close() } // it was only read

func (c *content) isCompressed() bool { return c.gzip != nil }

func (c *content) readState() (fileState, error) {
	info, err := c.descriptor.Stat()
	if err != nil {
		return fileState{}, err
	}
	return newFileState(info), nil
}

func (c *content) isUnlinked() bool {
	info, err := c.descriptor.Stat()
	return err == nil && info.Sys().(*syscall.Stat_t).Nlink == 0
}

// measure returns the uncompressed size, for which it reads a compressed file to its end.
func (c *content) measure() (_ fileState, size int64, _ error) {
	state, err := c.readState()
	if err != nil || !c.isCompressed() {
		return state, state.size, err
	}
	size, err = c.gzip.measure()
	return state, size, err
}

// findLineEnd returns the offset after the last newline in [start, end), or 0 if there is none.
func (c *content) findLineEnd(start, end int64) (int64, error) {
	for chunkSize := int64(4 << 10); end > start; chunkSize = min(2*chunkSize, 1<<20) {
		chunk := make([]byte, min(end-start, chunkSize))
		end -= int64(len(chunk))
		if err := readFull(c, chunk, end); err != nil {
			return 0, err
		}
		index := bytes.LastIndexByte(chunk, '\n')
		if index >= 0 {
			return end + int64(index) + 1, nil
		}
	}
	return 0, nil
}

// readFull returns errChanged if source ends before data is full.
func readFull(source io.ReaderAt, data []byte, offset int64) error {
	count, err := source.ReadAt(data, offset)
	switch {
	case count == len(data):
		return nil
	case errors.Is(err, io.EOF):
		return errChanged
	}
	return err
}
