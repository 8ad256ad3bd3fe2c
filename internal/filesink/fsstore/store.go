// Package fsstore keeps rolled files on a local disk or on HDFS. It appends to a file in a hidden directory, renames
// the file when it is complete, and recovers the files of crashed writers.
package fsstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/filesink/store"
)

const (
	// maxConcurrentFiles is the number of files that are completed or recovered concurrently.
	// It is large because sealing a file on HDFS takes seconds.
	maxConcurrentFiles = 64
	// maxConcurrentScans bounds the CPU and memory that recovery spends on decompression.
	maxConcurrentScans = 2
	// closeTimeout bounds Close. Files that are incomplete after it are left to recovery.
	closeTimeout = 5 * time.Second
)

// Store implements [store.Store].
type Store struct {
	fileSystem  store.FileSystem
	compression config.FileCompression
	log         *zap.Logger

	ctx         context.Context //nolint:containedctx // it is the lifetime of the background goroutines
	cancel      context.CancelFunc
	background  sync.WaitGroup
	completions *semaphore.Weighted
	scans       *semaphore.Weighted
	backlog     backlog
	recovery    backlog // has one task until the sessions that were abandoned before Start are recovered
	sessions    sessionRegistry
}

// New returns a Store that owns fileSystem.
func New(fileSystem store.FileSystem, compression config.FileCompression, log *zap.Logger) *Store {
	ctx, cancel := context.WithCancel(context.Background())
	return &Store{
		fileSystem: fileSystem, compression: compression, log: log, ctx: ctx, cancel: cancel,
		completions: semaphore.NewWeighted(maxConcurrentFiles), scans: semaphore.NewWeighted(maxConcurrentScans),
		sessions: sessionRegistry{fileSystem: fileSystem},
	}
}

// Start implements [store.Store]. Flush also waits for the first pass of recovery.
func (s *Store) Start() {
	firstPass := s.backlog.addTask()
	initialRecovery := s.recovery.addTask()
	s.background.Go(func() { s.runRecovery(firstPass, initialRecovery) })
}

// WaitForRecovery implements [store.Store].
func (s *Store) WaitForRecovery(ctx context.Context) error { return s.recovery.waitForCount(ctx, 0, 1) }

// PrepareDirectory implements [store.Store].
func (s *Store) PrepareDirectory(ctx context.Context, directory string) error {
	return describeError("create a directory", s.fileSystem.MkdirAll(ctx, directory))
}

// Create implements [store.Store]. It waits while many files are being completed, and fails if all of those fail.
func (s *Store) Create(ctx context.Context, name string) (store.File, error) {
	if err := s.backlog.waitForCapacity(ctx, maxConcurrentFiles); err != nil {
		return nil, err
	}
	session, sequence, err := s.sessions.acquire(ctx)
	if err != nil {
		return nil, describeError("lock a directory in "+hiddenDirectory, err)
	}
	f := &file{
		store:       s,
		session:     session,
		pendingFile: newPendingFile(session.directory, sequence, s.compression, name),
	}
	if err := f.create(ctx); err != nil {
		session.isRetired.Store(true)
		s.sessions.release(ctx, session)
		return nil, describeError("create a file", err)
	}
	return f, nil
}

// Flush implements [store.Store].
func (s *Store) Flush(ctx context.Context) error { return s.backlog.waitUntilEmpty(ctx) }

// Probe implements [store.Store]. Its file begins with a dot, so it cannot collide with a record's file.
func (s *Store) Probe(ctx context.Context) error {
	if err := s.PrepareDirectory(ctx, "."); err != nil {
		return err
	}
	name := hiddenDirectory + "-probe-" + rand.Text()
	handle, err := s.fileSystem.Create(ctx, name)
	if err != nil {
		return describeError("create a file", err)
	}
	if err = handle.Append(ctx, make([]byte, 64<<10)); err == nil {
		err = handle.Close(ctx)
	} else {
		handle.Discard()
	}
	// With ctx, each probe that times out during an outage of the DataNodes would leave its file.
	removeCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	return describeError("write a file", cmp.Or(err, s.fileSystem.Remove(removeCtx, name)))
}

// Close implements [store.Store].
func (s *Store) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	err := s.Flush(ctx)
	s.cancel()
	s.background.Wait()
	s.sessions.close(ctx)
	return errors.Join(err, s.fileSystem.Close())
}

// describeError returns nil for a nil err.
func describeError(operation string, err error) error {
	if err == nil {
		return nil
	}
	if _, hasPath := err.(*fs.PathError); hasPath { //nolint:errorlint // a wrapped one names only file.root
		err = store.StripPath(err)
	}
	return fmt.Errorf("%s: %w", operation, err)
}
