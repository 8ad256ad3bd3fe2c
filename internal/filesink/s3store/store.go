// Package s3store stores rolled files in S3. It spools each file to local disk, and uploads it when it is complete.
// An append is therefore not durable, and the commit of its records waits for the store's [durability.Tracker].
package s3store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/durability"
	"github.com/kafkarelay/kafka-relay/internal/filesink/store"
)

const (
	// ProbeName is the empty object that Probe leaves under file.root. Readers ignore a name that begins with a dot.
	ProbeName = ".kafka-relay-probe"

	maxConcurrentUploads = 4
	// maxQueuedUploads bounds the descriptors of complete files.
	maxQueuedUploads = 1024
)

var errClosed = errors.New("the S3 store was closed before the upload")

// Store implements [store.Store] and [durability.Deferrer].
type Store struct {
	keyPrefix      string
	spoolDirectory string
	bucket         *bucket
	log            *zap.Logger
	tracker        *durability.Tracker
	uploadSlots    *semaphore.Weighted
	uploads        sync.WaitGroup
}

// New performs no I/O.
func New(settings config.File, log *zap.Logger) *Store {
	root := settings.ParseRoot()
	limits := durability.Limits{MaxBytes: int64(settings.S3.SpoolLimit), MaxSealedFiles: maxQueuedUploads}
	return &Store{
		keyPrefix:      root.Path,
		spoolDirectory: settings.S3.SpoolDirectory,
		bucket:         &bucket{name: root.Host, settings: settings.S3},
		log:            log,
		tracker:        durability.NewTracker(limits),
		uploadSlots:    semaphore.NewWeighted(maxConcurrentUploads),
	}
}

// Durability implements [durability.Deferrer].
func (s *Store) Durability() *durability.Tracker { return s.tracker }

// Start has nothing to recover: the records of a lost spool are uncommitted.
func (s *Store) Start() {}

// WaitForRecovery implements [store.Store].
func (s *Store) WaitForRecovery(context.Context) error { return nil }

// PrepareDirectory does nothing, since S3 has no directories.
func (s *Store) PrepareDirectory(context.Context, string) error { return nil }

// Create implements [store.Store]. It makes no request, but waits while the upload queue is full, since one write can
// complete any number of files.
func (s *Store) Create(ctx context.Context, name string) (store.File, error) {
	if err := s.tracker.WaitForFileCapacity(ctx); err != nil {
		return nil, err
	}
	spool, err := s.createSpoolFile()
	if err != nil {
		return nil, err
	}
	return &file{store: s, key: path.Join(s.keyPrefix, name), spool: spool, state: s.tracker.AddFile()}, nil
}

// createSpoolFile unlinks the file, so that a crash leaves nothing behind.
func (s *Store) createSpoolFile() (*os.File, error) {
	spool, err := os.CreateTemp(s.spoolDirectory, "kafka-relay-spool-")
	if err != nil {
		return nil, fmt.Errorf("file.spool_directory must be a writable directory: %w", err)
	}
	if err := os.Remove(spool.Name()); err != nil {
		return nil, errors.Join(err, spool.Close())
	}
	return spool, nil
}

// Flush implements [store.Store].
func (s *Store) Flush(ctx context.Context) error {
	return durability.Tokens{s.tracker.IssueToken()}.Wait(ctx)
}

// Probe needs only the permission of an upload. Its put is conditional, so a versioned bucket gets one version.
func (s *Store) Probe(ctx context.Context) error {
	spool, err := s.createSpoolFile()
	if err != nil {
		return err
	}
	if err := spool.Close(); err != nil {
		return err
	}
	body := strings.NewReader("")
	probe, err := newObject(path.Join(s.keyPrefix, ProbeName), body, 0)
	if err != nil {
		return err
	}
	if err := s.bucket.putObject(ctx, probe, body); !errors.Is(err, errObjectExists) {
		return err
	}
	return nil
}

// Close cancels the uploads. Their records are fetched again.
func (s *Store) Close() error {
	s.tracker.Fail(errClosed)
	s.uploads.Wait()
	return nil
}
