package fsstore

import (
	"context"
	"errors"
	"io/fs"
	"path"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/filesink/store"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

// file implements [store.File].
type file struct {
	pendingFile
	store   *Store
	session *session
	handle  store.AppendFile // nil once it is closed or discarded
	size    int64            // the total of the successful appends
}

func (f *file) create(ctx context.Context) error {
	parent := path.Dir(f.tempName)
	if parent != f.directory {
		if err := f.store.fileSystem.MkdirAll(ctx, parent); err != nil {
			return err
		}
	}
	handle, err := f.store.fileSystem.Create(ctx, f.tempName)
	if err == nil {
		f.handle = handle
	}
	return err
}

func (f *file) Append(ctx context.Context, data []byte) error {
	if err := f.handle.Append(ctx, data); err != nil {
		f.session.isRetired.Store(true)
		f.discardHandle()
		return describeError("append to a file", err)
	}
	f.size += int64(len(data))
	return nil
}

func (f *file) discardHandle() {
	if f.handle != nil {
		f.handle.Discard()
		f.handle = nil
	}
}

func (f *file) Complete() {
	s := f.store
	completion := s.backlog.addTask()
	s.background.Go(func() {
		defer completion.finish()
		onRetry := func(err error) {
			f.session.isRetired.Store(true)
			completion.recordFailure(err)
			s.log.Warn(logevent.FileCompletionRetrying, zap.Error(err))
		}
		// retry.Do fails only once the store is closed. Recovery then completes the file.
		_ = retry.Do(s.ctx, onRetry, func() error { return describeError("complete a file", f.tryComplete(s.ctx)) })
		f.discardHandle()
		s.sessions.release(s.ctx, f.session)
	})
}

func (f *file) tryComplete(ctx context.Context) error {
	s := f.store
	if err := s.completions.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.completions.Release(1)
	if f.handle != nil {
		handle := f.handle
		f.handle = nil
		if handle.Close(ctx) == nil && s.publish(ctx, f.pendingFile, f.size) == nil {
			return nil
		}
		f.session.isRetired.Store(true)
	}
	err := f.rollBack(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return f.confirmMissing(ctx)
	}
	if err != nil {
		return err
	}
	return s.publish(ctx, f.pendingFile, f.size)
}

// rollBack removes the data of a failed append.
func (f *file) rollBack(ctx context.Context) error {
	if err := f.store.fileSystem.Seal(ctx, f.tempName); err != nil {
		return err
	}
	return f.store.fileSystem.Truncate(ctx, f.tempName, f.size)
}

// confirmMissing fails if file.root is missing too. Otherwise the file has been deleted or recovered, or a rename has
// succeeded despite its error.
func (f *file) confirmMissing(ctx context.Context) error {
	err := f.store.fileSystem.MkdirAll(ctx, ".")
	if err == nil && f.size > 0 {
		f.store.log.Warn(logevent.PendingFileMissing, zap.Int64("bytes", f.size))
	}
	return err
}

// publish gives a closed or sealed file of size bytes its final name, or removes it if it is empty.
func (s *Store) publish(ctx context.Context, f pendingFile, size int64) (err error) {
	if size == 0 {
		err = s.fileSystem.Remove(ctx, f.tempName)
	} else if err = s.fileSystem.MkdirAll(ctx, path.Dir(f.finalName)); err == nil {
		err = s.fileSystem.Rename(ctx, f.tempName, f.finalName)
	}
	for parent := path.Dir(f.tempName); err == nil && parent != f.directory; parent = path.Dir(parent) {
		_ = s.fileSystem.Remove(ctx, parent) // on failure, recovery removes it
	}
	return err
}
