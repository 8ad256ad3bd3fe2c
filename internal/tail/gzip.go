package tail

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"

	"github.com/klauspost/compress/gzip"
)

const gzipChunkSize = 64 << 10

var errInvalidGzip = errors.New("incomplete or invalid gzip data")

// gzipReader gives random access to a gzip file. A read before the previous one may decompress the file again.
type gzipReader struct {
	file         *os.File
	decompressor *gzip.Reader // nil before the first read, and after an error
	window       []byte       // the latest decompressed bytes
	windowOffset int64
	isAtEnd      bool
}

// ReadAt implements [io.ReaderAt].
func (r *gzipReader) ReadAt(data []byte, offset int64) (int, error) {
	if err := r.fillWindow(offset, offset+int64(len(data))); err != nil {
		return 0, err
	}
	count := copy(data, r.window[min(offset-r.windowOffset, int64(len(r.window))):])
	if count < len(data) {
		return count, io.EOF
	}
	return count, nil
}

func (r *gzipReader) measure() (size int64, _ error) {
	err := r.fillWindow(math.MaxInt64, math.MaxInt64)
	return r.windowEnd(), err
}

func (r *gzipReader) windowEnd() int64 { return r.windowOffset + int64(len(r.window)) }

// fillWindow makes the window include those bytes of [start, end) that exist.
func (r *gzipReader) fillWindow(start, end int64) (err error) {
	if r.decompressor == nil || start < r.windowOffset {
		*r = gzipReader{file: r.file, window: r.window[:0]}
		r.decompressor, err = gzip.NewReader(io.NewSectionReader(r.file, 0, math.MaxInt64))
	}
	for err == nil && !r.isAtEnd && r.windowEnd() < end {
		// Some bytes are always kept, so that reading the last ones after measure needs no second pass.
		discardCount := max(min(start, r.windowEnd()-8*sampleSize)-r.windowOffset, 0)
		r.window = slices.Grow(slices.Delete(r.window, 0, int(discardCount)), gzipChunkSize)
		r.windowOffset += discardCount
		var count int
		count, err = r.decompressor.Read(r.window[len(r.window):cap(r.window)])
		r.window = r.window[:len(r.window)+count]
		if errors.Is(err, io.EOF) {
			r.isAtEnd = true
			err = nil
		}
	}
	if err == nil {
		return nil
	}
	r.decompressor = nil
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return err
	}
	return fmt.Errorf("%s has %w: %s", r.file.Name(), errInvalidGzip, err.Error()) // io.EOF must not be wrapped
}

// hasTrailerSize reports whether the last four of fileSize bytes are size modulo 2^32, as in a complete file.
func (r *gzipReader) hasTrailerSize(fileSize, size int64) bool {
	var trailer [4]byte
	err := readFull(r.file, trailer[:], fileSize-int64(len(trailer)))
	return err == nil && binary.LittleEndian.Uint32(trailer[:]) == uint32(size)
}
