package hdfsstore

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/kafkarelay/kafka-relay/internal/filesink/store"
)

// The NameNode's responses to an append to a file whose lease is in use.
const (
	leaseHeldException       = "org.apache.hadoop.hdfs.protocol.AlreadyBeingCreatedException"
	leaseRecoveringException = "org.apache.hadoop.hdfs.protocol.RecoveryInProgressException"
)

// lock is the lease on an empty file. It has its own connection, because a client renews all of its leases together:
// if the file cannot be closed, only the end of the client lets the lease expire.
type lock struct {
	connection *connection
	writer     *hdfs.FileWriter
}

// TryLock implements [store.FileSystem]. The NameNode grants an append to a file that is closed, or whose lease has not
// been renewed for 60 s. So a holder that is disconnected for that long can lose the lock.
func (f *FileSystem) TryLock(ctx context.Context, name string) (io.Closer, error) {
	c, err := f.openConnection(ctx)
	if err != nil {
		return nil, err
	}
	l := &lock{connection: c}
	err = c.run(ctx, func() (err error) {
		l.writer, err = c.client.CreateWithOptions(f.resolvePath(name), c.configuration.buildCreateOptions())
		if errors.Is(err, fs.ErrExist) {
			l.writer, err = c.client.Append(f.resolvePath(name))
		}
		return err
	})
	if err == nil {
		return l, nil
	}
	c.abort()
	var remote hdfs.Error
	if errors.As(err, &remote) &&
		(remote.Exception() == leaseHeldException || remote.Exception() == leaseRecoveringException) {
		return nil, store.ErrLocked
	}
	return nil, err
}

// LockTimeout implements [store.FileSystem]. It is the NameNode's soft limit of a lease.
func (*FileSystem) LockTimeout() time.Duration { return time.Minute }

// Close cannot fail: the lease of a file that cannot be closed expires, and a deleted file has none.
func (l *lock) Close() error {
	defer l.connection.abort()
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	_ = l.connection.run(ctx, l.writer.Close)
	return nil
}
