package hdfsstore

import (
	"context"
	"time"

	"github.com/colinmarc/hdfs/v2"
)

// maxChunkBytes is the amount of data that the DataNodes must accept within one timeout.
const maxChunkBytes = 1 << 20

// appendFile is a file under construction. It never calls the library's Abandon, which deletes the last block, with
// the acknowledged data in it.
type appendFile struct {
	connection      *connection
	writer          *hdfs.FileWriter
	size, blockSize int64
}

func createFile(c *connection, path string) (*appendFile, error) {
	defaults, err := c.client.ServerDefaults()
	if err != nil {
		return nil, err
	}
	writer, err := c.client.CreateWithOptions(path, c.configuration.buildCreateOptions())
	if err != nil {
		return nil, err
	}
	return &appendFile{connection: c, writer: writer, blockSize: defaults.BlockSize}, nil
}

// Append ends with an hsync: every DataNode of the pipeline calls fsync, and the NameNode checks the lease and logs the
// length.
func (f *appendFile) Append(ctx context.Context, data []byte) error {
	return f.connection.run(ctx, func() error {
		for len(data) > 0 {
			chunkSize := min(int64(len(data)), maxChunkBytes, f.blockSize-f.size%f.blockSize)
			if err := f.runWithDeadline(func() error { return f.writeChunk(data[:chunkSize]) }); err != nil {
				return err
			}
			data = data[chunkSize:]
		}
		return f.runWithDeadline(f.writer.Hsync)
	})
}

// writeChunk syncs a block that is full, because the library ends a block without an fsync, and Hsync covers only the
// last one.
func (f *appendFile) writeChunk(chunk []byte) error {
	byteCount, err := f.writer.Write(chunk)
	f.size += int64(byteCount)
	if err == nil && f.size%f.blockSize == 0 {
		return f.writer.Sync()
	}
	return err
}

// runWithDeadline clears the deadline afterwards, because it would fail the heartbeats that keep an idle pipeline open.
func (f *appendFile) runWithDeadline(operation func() error) error {
	// SetDeadline fails only on a closed socket, which fails operation too.
	_ = f.writer.SetDeadline(time.Now().Add(f.connection.configuration.clientOptions.DatanodeReadTimeout))
	defer func() { _ = f.writer.SetDeadline(time.Time{}) }()
	return operation()
}

// Close waits until the DataNodes have reported the last block to the NameNode, which then releases the lease.
func (f *appendFile) Close(ctx context.Context) error {
	err := f.connection.runUntilComplete(ctx, func() (bool, error) {
		err := f.runWithDeadline(f.writer.Close)
		if hdfs.IsErrReplicating(err) {
			return false, nil
		}
		return err == nil, err
	})
	if err != nil {
		f.Discard()
	}
	return err
}

// Discard closes the pipeline. The library has no method for that, but an expired deadline makes its Close do so.
func (f *appendFile) Discard() {
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	_ = f.writer.SetDeadline(time.Unix(1, 0))
	_ = f.connection.run(ctx, f.writer.Close)
}
