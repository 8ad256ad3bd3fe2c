package fsstore

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"path"
	"sync"
	"sync/atomic"

	"github.com/kafkarelay/kafka-relay/internal/filesink/store"
)

// session is a locked directory of files in progress. An error may mean that the lock is lost, so it retires the
// session: new files go to another one.
type session struct {
	directory string
	lock      io.Closer
	isRetired atomic.Bool
	// referenceCount has one for each incomplete file, and one while the session is current.
	referenceCount atomic.Int64
}

// sessionRegistry holds the sessions of one Store. It is safe for concurrent use.
type sessionRegistry struct {
	fileSystem  store.FileSystem
	directories sync.Map // the set of directories that recovery must skip

	mutex        sync.Mutex // held while a session is opened
	current      *session
	lastSequence int
}

// acquire returns the session and the sequence number for a new file. The caller must release the session.
func (r *sessionRegistry) acquire(ctx context.Context) (_ *session, sequence int, err error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.current == nil || r.current.isRetired.Load() {
		r.releaseCurrentLocked(ctx)
		if r.current, err = r.open(ctx); err != nil {
			return nil, 0, err
		}
	}
	r.current.referenceCount.Add(1)
	r.lastSequence++
	return r.current, r.lastSequence, nil
}

// open retries if another replica's recovery takes the new directory before it is locked.
func (r *sessionRegistry) open(ctx context.Context) (s *session, err error) {
	const maxAttempts = 3
	for range maxAttempts {
		if s, err = r.tryOpen(ctx); !errors.Is(err, store.ErrLocked) && !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return s, err
}

func (r *sessionRegistry) tryOpen(ctx context.Context) (*session, error) {
	s := &session{directory: path.Join(hiddenDirectory, rand.Text())}
	r.directories.Store(s.directory, true)
	err := r.fileSystem.MkdirAll(ctx, s.directory)
	if err == nil {
		s.lock, err = r.fileSystem.TryLock(ctx, path.Join(s.directory, lockName))
	}
	if err != nil {
		r.directories.Delete(s.directory)
		return nil, err
	}
	s.referenceCount.Add(1)
	return s, nil
}

func (r *sessionRegistry) release(ctx context.Context, s *session) {
	if s.referenceCount.Add(-1) == 0 {
		unlockDirectory(ctx, r.fileSystem, s.directory, s.lock)
		r.directories.Delete(s.directory)
	}
}

func (r *sessionRegistry) releaseCurrentLocked(ctx context.Context) {
	if r.current != nil {
		r.release(ctx, r.current)
		r.current = nil
	}
}

func (r *sessionRegistry) ownsDirectory(directory string) bool {
	_, found := r.directories.Load(directory)
	return found
}

func (r *sessionRegistry) close(ctx context.Context) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.releaseCurrentLocked(ctx)
}

// unlockDirectory also removes directory if it is empty. It ignores errors, since recovery handles what remains.
func unlockDirectory(ctx context.Context, fileSystem store.FileSystem, directory string, lock io.Closer) {
	_ = fileSystem.Remove(ctx, path.Join(directory, lockName))
	_ = lock.Close()
	_ = fileSystem.Remove(ctx, directory)
}
