package hdfsstore

import (
	"context"
	"fmt"
	"io"

	"github.com/colinmarc/hdfs/v2"

	"github.com/kafkarelay/kafka-relay/internal/filesink/store"
)

// reader reads a closed file. Only the end of the file yields an error that matches [io.EOF], and none matches
// [io.ErrUnexpectedEOF]. The library returns both for a broken connection, which recovery must not mistake for a
// partial gzip member to cut off.
type reader struct {
	file           *hdfs.FileReader
	remainingBytes int64
	unregister     func() bool
}

// Open implements [store.FileSystem]. The end of ctx also interrupts the reads.
func (f *FileSystem) Open(ctx context.Context, name string) (opened io.ReadCloser, _ error) {
	err := f.run(ctx, func(c *connection) error {
		file, err := c.client.Open(f.resolvePath(name))
		if err == nil {
			opened = &reader{file, file.Stat().Size(), context.AfterFunc(ctx, c.abort)}
		}
		return err
	})
	return opened, err
}

func (r *reader) Read(buffer []byte) (int, error) {
	if r.remainingBytes <= 0 {
		return 0, io.EOF
	}
	byteCount, err := r.file.Read(buffer)
	r.remainingBytes -= int64(byteCount)
	if err == nil {
		return byteCount, nil
	}
	cause := store.StripPath(err).Error()
	return byteCount, fmt.Errorf("read from HDFS with %d bytes remaining: %s", r.remainingBytes, cause)
}

func (r *reader) Close() error {
	r.unregister()
	return r.file.Close()
}
