package sinkadapter

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/kafkarelay/kafka-relay/internal/durability"
	"github.com/kafkarelay/kafka-relay/internal/parallel"
	"github.com/kafkarelay/kafka-relay/producerpool/sink"
)

// Roller is a writer whose files readers see only once they are complete.
// It is built with its producer, so that its recovery does not wait for a record.
type Roller interface {
	sink.Writer
	// Start begins the background work. It is not called for a probe.
	Start()
	// WaitForRecovery returns nil once readers see the files of the writers that crashed before Start, or else the
	// reason why their recovery is being retried. Any goroutine may call it.
	WaitForRecovery(context.Context) error
	// Flush completes the open files, and waits until readers see them. Any goroutine may call it.
	Flush(context.Context) error
}

// findTracker returns nil if each Write of writer is durable when it returns.
func findTracker(writer sink.Writer) *durability.Tracker {
	if deferrer, ok := writer.(durability.Deferrer); ok {
		return deferrer.Durability()
	}
	return nil
}

// rolledWriters is the set of a destination's open rolled writers. It is safe for concurrent use.
type rolledWriters struct {
	mutex      sync.Mutex
	byProducer map[*producer]Roller
}

func (w *rolledWriters) add(owner *producer, writer Roller) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.byProducer == nil {
		w.byProducer = make(map[*producer]Roller)
	}
	w.byProducer[owner] = writer
}

func (w *rolledWriters) remove(owner *producer) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	delete(w.byProducer, owner)
}

func (w *rolledWriters) list() []Roller {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return slices.Collect(maps.Values(w.byProducer))
}

func (w *rolledWriters) listTrackers() (trackers []*durability.Tracker) {
	for _, writer := range w.list() {
		tracker := findTracker(writer)
		if tracker != nil {
			trackers = append(trackers, tracker)
		}
	}
	return trackers
}

func (w *rolledWriters) waitForRecovery(ctx context.Context) error {
	for _, writer := range w.list() {
		if err := writer.WaitForRecovery(ctx); err != nil {
			return err
		}
	}
	return nil
}

// flush skips a writer that defers durability: what it still has after the last commit is uncommitted, and would only
// be duplicated.
func (w *rolledWriters) flush(ctx context.Context) error {
	return errors.Join(parallel.Map(w.list(), func(writer Roller) error {
		if findTracker(writer) != nil {
			return nil
		}
		return writer.Flush(ctx)
	})...)
}
