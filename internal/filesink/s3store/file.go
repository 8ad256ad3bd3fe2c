package s3store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/durability"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

// An attempt fails if it sends nothing and gets no response for its idle timeout. That doubles after each such failure,
// because a slow link can take longer to drain the socket's buffer.
const (
	initialIdleTimeout = 30 * time.Second
	maxIdleTimeout     = 4 * time.Minute
)

var errIdleTimeout = errors.New("the upload timed out without progress")

// file implements [store.File]. The writer owns it until Complete, and then its upload does.
type file struct {
	store *Store
	key   string
	spool *os.File
	size  int64 // of the successful appends
	state *durability.File
}

// Append needs no fsync, since the source has the records until they are uploaded.
func (f *file) Append(_ context.Context, data []byte) error {
	if _, err := f.spool.WriteAt(data, f.size); err != nil {
		return fmt.Errorf("write to file.spool_directory: %w", err)
	}
	f.size += int64(len(data))
	f.state.SetPendingBytes(f.size)
	return nil
}

func (f *file) Complete() {
	f.state.Seal()
	f.store.uploads.Go(func() {
		err := f.upload(f.store.tracker.Context())
		_ = f.spool.Close() // its content is no longer needed
		if err == nil {
			f.state.MarkDurable()
		} else {
			f.store.tracker.Fail(err)
		}
	})
}

// upload retries through outages. An error means that the file's records must be fetched again.
func (f *file) upload(ctx context.Context) error {
	if f.size == 0 {
		return nil
	}
	if err := f.store.uploadSlots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer f.store.uploadSlots.Release(1)
	content, err := newObject(f.key, f.spool, f.size)
	if err != nil {
		return fmt.Errorf("read from file.spool_directory: %w", err)
	}
	idleTimeout := initialIdleTimeout
	isRetry := false
	return retry.Do(ctx, func(cause error) {
		isRetry = true
		if errors.Is(cause, errIdleTimeout) {
			idleTimeout = min(2*idleTimeout, maxIdleTimeout)
		}
		f.state.SetPendingBytes(f.size)
		f.state.SetError(cause)
		f.store.log.Warn(logevent.UploadRetrying, zap.Error(cause))
	}, func() error {
		err := f.attemptUpload(ctx, content, idleTimeout)
		switch {
		case !errors.Is(err, errObjectExists):
			return err
		case isRetry: // the key is unique, so an earlier attempt succeeded and its response was lost
			return nil
		}
		return retry.MarkPermanent(err)
	})
}

func (f *file) attemptUpload(ctx context.Context, content object, idleTimeout time.Duration) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(idleTimeout, func() { cancel(errIdleTimeout) })
	defer timer.Stop()
	body := &progressReader{source: f.spool, onRead: func(endOffset int64, err error) {
		switch {
		case ctx.Err() != nil: // the HTTP client can read after the attempt has ended
		case err != nil:
			cancel(retry.MarkPermanent(fmt.Errorf("read from file.spool_directory: %w", err)))
		default:
			timer.Reset(idleTimeout)
			// Writes then proceed at the speed of the link. A wait for a whole upload would look like an outage.
			f.state.SetPendingBytes(f.size - endOffset)
		}
	}}
	err := f.store.bucket.putObject(ctx, content, io.NewSectionReader(body, 0, f.size))
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// progressReader reports each read from source.
type progressReader struct {
	source io.ReaderAt
	onRead func(endOffset int64, err error)
}

func (r *progressReader) ReadAt(buffer []byte, offset int64) (int, error) {
	byteCount, err := r.source.ReadAt(buffer, offset)
	r.onRead(offset+int64(byteCount), err)
	return byteCount, err
}
