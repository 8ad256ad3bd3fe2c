package filesink

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/durability"
	"github.com/kafkarelay/kafka-relay/internal/filesink/codec"
	"github.com/kafkarelay/kafka-relay/internal/filesink/store"
	"github.com/kafkarelay/kafka-relay/internal/parallel"
	"github.com/kafkarelay/kafka-relay/producerpool/sink"
	"github.com/kafkarelay/kafka-relay/transform"
)

var errClosed = errors.New("the file destination is closed")

// RollingWriter compresses records into the files of a store, and completes each file by its size and age.
// It is safe for concurrent use.
type RollingWriter struct {
	settings   config.File
	store      store.Store
	encoder    *lineEncoder
	compressor *codec.Compressor
	cancel     context.CancelFunc
	rollLoop   sync.WaitGroup

	lock     *semaphore.Weighted // guards the fields below; held throughout a Write
	resolver *PathResolver
	files    *rolledFileSet
	// unacknowledged has, by name, the lines that failed writes have appended since the last successful one. A retry
	// skips them. Otherwise each retry during an outage would duplicate the lines of the files that are still writable.
	unacknowledged map[string][]byte
}

// NewRollingWriter returns a writer that owns target.
func NewRollingWriter(settings config.File, target store.Store, log *zap.Logger) (*RollingWriter, error) {
	resolver, err := NewPathResolver(settings)
	if err != nil {
		return nil, errors.Join(err, target.Close())
	}
	ctx, cancel := context.WithCancel(context.Background())
	w := &RollingWriter{
		settings: settings, store: target, encoder: newLineEncoder(settings.Format), cancel: cancel,
		compressor: codec.NewCompressor(settings.Compression, settings.RollSize),
		lock:       semaphore.NewWeighted(1), resolver: resolver, files: newRolledFileSet(settings, target, log),
		unacknowledged: make(map[string][]byte),
	}
	w.rollLoop.Go(func() { w.runRollLoop(ctx) })
	return w, nil
}

// Start begins the store's background work, such as recovery.
func (w *RollingWriter) Start() { w.store.Start() }

// WaitForRecovery is [store.Store.WaitForRecovery].
func (w *RollingWriter) WaitForRecovery(ctx context.Context) error {
	return w.store.WaitForRecovery(ctx)
}

// Durability implements [durability.Deferrer].
func (w *RollingWriter) Durability() *durability.Tracker {
	if deferrer, ok := w.store.(durability.Deferrer); ok {
		return deferrer.Durability()
	}
	return nil
}

func (w *RollingWriter) runRollLoop(ctx context.Context) {
	isFlushRequested := false
	for w.lock.Acquire(ctx, 1) == nil {
		if isFlushRequested {
			w.files.completeAll()
		}
		delay := w.files.completeExpired(time.Now())
		w.lock.Release(1)
		select {
		case <-w.Durability().FlushRequests():
			isFlushRequested = true
		case <-time.After(delay):
			isFlushRequested = false
		case <-ctx.Done():
			return
		}
	}
}

// Write implements [sink.Writer].
func (w *RollingWriter) Write(ctx context.Context, records []*transform.Record) error {
	if err := w.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.lock.Release(1)
	return w.writeLocked(ctx, records)
}

func (w *RollingWriter) writeLocked(ctx context.Context, records []*transform.Record) error {
	batches, rejection := groupByFile(w.resolver, records)
	var withFile, withoutFile []*fileBatch
	for _, batch := range batches {
		if w.files.find(batch.name) != nil {
			withFile = append(withFile, batch)
		} else {
			withoutFile = append(withoutFile, batch)
		}
	}
	// A name that the store rejects must be found before a later record is written.
	failedIndex, err := w.prepareDirectories(ctx, withoutFile)
	if errors.Is(err, store.ErrInvalidName) {
		return cmp.Or(w.writeLocked(ctx, records[:failedIndex]), sink.Refuse(failedIndex, err))
	}
	if err != nil {
		return err
	}
	// The open files come first, so that none is evicted before its records are written.
	for group := range slices.Chunk(slices.Concat(withFile, withoutFile), w.settings.MaxOpen) {
		w.files.evictFor(group)
		errs := parallel.MapLimited(group, maxConcurrentSyncs, func(batch *fileBatch) error {
			return w.encoder.withLines(batch, func(lines []byte) error { return w.appendLines(ctx, batch, lines) })
		})
		if err := cmp.Or(errs...); err != nil {
			w.recordUnacknowledged(batches)
			return err
		}
	}
	clear(w.unacknowledged)
	return rejection
}

// prepareDirectories returns the error of the first record whose directory fails, and the index of that record.
func (w *RollingWriter) prepareDirectories(ctx context.Context, batches []*fileBatch) (failedIndex int, _ error) {
	isListed := make(map[string]bool)
	var distinct []*fileBatch
	for _, batch := range batches {
		directory := path.Dir(batch.name)
		if !isListed[directory] {
			isListed[directory] = true
			distinct = append(distinct, batch)
		}
	}
	for group := range slices.Chunk(distinct, maxConcurrentSyncs) {
		errs := parallel.Map(group, func(batch *fileBatch) error {
			return w.store.PrepareDirectory(ctx, path.Dir(batch.name))
		})
		for i, err := range errs {
			if err != nil {
				return group[i].firstIndex, err
			}
		}
	}
	return 0, nil
}

// appendLines makes one append to each file that lines span, and updates batch.appendedBytes.
func (w *RollingWriter) appendLines(ctx context.Context, batch *fileBatch, lines []byte) error {
	previous := w.unacknowledged[batch.name]
	skippedBytes := min(len(previous), len(lines))
	if !bytes.Equal(previous[:skippedBytes], lines[:skippedBytes]) {
		skippedBytes = 0
	}
	batch.appendedBytes = skippedBytes
	data, boundaries := w.compressor.Compress(lines[skippedBytes:])
	for dataStart := 0; dataStart < len(data); {
		f, err := w.files.findOrCreate(ctx, batch.name)
		if err != nil {
			return err
		}
		for len(boundaries) > 1 && f.size+boundaries[0].DataEnd-dataStart < w.settings.RollSize {
			boundaries = boundaries[1:]
		}
		end := boundaries[0]
		if err := f.Append(ctx, data[dataStart:end.DataEnd]); err != nil {
			w.files.complete(batch.name)
			return err
		}
		f.size += end.DataEnd - dataStart
		f.writtenAt = time.Now()
		if f.size >= w.settings.RollSize {
			w.files.complete(batch.name)
		}
		batch.appendedBytes = skippedBytes + end.LinesEnd
		dataStart = end.DataEnd
		boundaries = boundaries[1:]
	}
	return nil
}

func (w *RollingWriter) recordUnacknowledged(batches []*fileBatch) {
	next := make(map[string][]byte)
	for _, batch := range batches {
		next[batch.name] = w.unacknowledged[batch.name]
		_ = w.encoder.withLines(batch, func(lines []byte) error {
			appended := lines[:batch.appendedBytes]
			if !bytes.HasPrefix(next[batch.name], appended) {
				next[batch.name] = bytes.Clone(appended)
			}
			return nil
		})
	}
	w.unacknowledged = next
}

// Flush completes all open files, and waits until readers see them.
func (w *RollingWriter) Flush(ctx context.Context) error {
	if err := w.completeAll(ctx); err != nil {
		return err
	}
	return w.store.Flush(ctx)
}

func (w *RollingWriter) completeAll(ctx context.Context) error {
	if err := w.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.lock.Release(1)
	w.files.completeAll()
	return nil
}

// Probe implements [sink.Prober].
func (w *RollingWriter) Probe(ctx context.Context) error { return w.store.Probe(ctx) }

// Close completes the open files. Those of a store that defers commits are discarded, and their records fetched again.
func (w *RollingWriter) Close() error {
	w.cancel()
	w.rollLoop.Wait()
	if tracker := w.Durability(); tracker != nil {
		tracker.Fail(errClosed)
	}
	return errors.Join(w.completeAll(context.Background()), w.store.Close())
}
