package inflight

import (
	"math"
	"sync/atomic"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

// noneDiscarded is the firstDiscarded of an assignment that is not held.
const noneDiscarded = math.MaxUint64

// pauseState is the part of an Assignment that keeps a stalled partition from using the memory of the others.
//
// A paused assignment accepts no batch. Once it has none in flight, its reader fetches again from the delivered
// offset. A held assignment is paused because of a stall, and has discarded its batches after the last pinned one.
// No record of those has been sent, and they are a suffix of the sequence, so that fetch neither duplicates nor
// reorders anything. A bad record under on_error: pause discards the batches after its own in the same way, and
// halts the offset tracker, so the assignment never resumes.
//
// The assignment's mutex guards all writes but those of reservedBytes.
type pauseState struct {
	isPaused       atomic.Bool
	isHeld         bool
	isSuspended    bool          // it stays paused even without in-flight batches
	hasBadRecord   bool          // it admits no further batch to the producer pools, not even a pinned one
	pinnedCount    uint64        // batches with a lower sequence number must not be discarded
	firstDiscarded atomic.Uint64 // a sequence number
	reservedBytes  atomic.Int64  // by its in-flight batches
	// countedOffsets are the bad records of discarded batches, which error_limit must not count again.
	countedOffsets map[int64]bool
}

// TryPin must precede anything that must not be repeated, such as sending a record. It prevents the discarding
// of b and all earlier batches, and returns false if b has been discarded already.
func (b *Batch) TryPin() bool {
	a := b.Assignment
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if b.IsDiscarded() {
		return false
	}
	a.pinnedCount = max(a.pinnedCount, b.SequenceNumber+1)
	return true
}

// IsDiscarded reports whether b will be fetched again, because its partition is held or has a bad record.
func (b *Batch) IsDiscarded() bool { return b.SequenceNumber >= b.Assignment.firstDiscarded.Load() }

// ReportStall holds the partition of b, which has been waiting for a destination for [StallTimeout].
func (b *Batch) ReportStall() { b.Assignment.hold(b.queue) }

func (a *Assignment) hold(queue *Queue) {
	for _, batch := range a.discardUnpinned(queue) {
		queue.abandon(batch)
	}
}

// discardUnpinned returns the discarded batches that it has removed from dispatchOrder.
// The workers and the destinations release the others.
func (a *Assignment) discardUnpinned(queue *Queue) (removed []*Batch) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.isHeld || a.AcceptContext.Err() != nil || !a.hasInFlight() {
		return nil
	}
	a.isHeld = true
	a.firstDiscarded.Store(a.pinnedCount)
	a.window = fetchWindow{isLimited: true, epoch: queue.holds.windowEpoch.Load()}
	a.pauseLocked()
	queue.holds.add(a)
	for sequenceNumber, batch := range a.dispatchOrder.buffered {
		if batch != nil && batch.IsDiscarded() {
			a.dispatchOrder.buffered[sequenceNumber] = nil
			removed = append(removed, batch)
		}
	}
	return removed
}

// pauseAfter takes a batch with a bad record, once its delivery has started. It does not pin the batch: if a hold
// discards it, the partition resumes and reaches the record again.
func (a *Assignment) pauseAfter(batch *Batch) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if batch.IsDiscarded() {
		return
	}
	a.hasBadRecord = true
	a.firstDiscarded.Store(max(a.pinnedCount, batch.SequenceNumber+1))
	a.pauseLocked()
}

// FindBadRecord returns the record at the delivered offset, if on_error has paused the partition at it.
// halted is as for Delivered.
func (a *Assignment) FindBadRecord() (_ *record.Failure, halted bool) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return a.tracker.badRecord, a.tracker.halted
}

// Pause stops the partition's fetches until its in-flight batches are complete.
func (a *Assignment) Pause() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.pauseLocked()
}

// Suspend is a Pause that also lasts until Unsuspend.
func (a *Assignment) Suspend() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.isSuspended = true
	a.pauseLocked()
}

// Unsuspend has no effect on an assignment that is not suspended.
func (a *Assignment) Unsuspend() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.isSuspended = false
	a.notifyIfResumable()
}

func (a *Assignment) pauseLocked() {
	a.isPaused.Store(true)
	a.Owner.PauseEvents.Push(a)
}

// IsPaused reports whether the partition must not be fetched.
func (a *Assignment) IsPaused() bool { return a.isPaused.Load() }

// hasInFlight requires the mutex.
func (a *Assignment) hasInFlight() bool { return a.hasUndispatched() || a.Delivering.Count() > 0 }

// notifyIfResumable requires the mutex.
func (a *Assignment) notifyIfResumable() {
	if a.IsPaused() && !a.hasInFlight() {
		a.Owner.PauseEvents.Push(a)
	}
}

// TryResume ends a pause if no batch is in flight, and returns the position from which to fetch.
func (a *Assignment) TryResume() (start kafka.Position, resumed bool) {
	a.deadLetters.mutex.Lock()
	defer a.deadLetters.mutex.Unlock()
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if !a.IsPaused() || a.isSuspended || a.hasInFlight() || a.tracker.halted || a.AcceptContext.Err() != nil {
		return start, false
	}
	// Discarded batches have left gaps in these two sequences.
	a.tracker.completions = resequencer[completion]{next: a.enqueuedCount}
	a.deadLetters.batches = resequencer[*Batch]{next: a.enqueuedCount}
	a.pinnedCount = a.enqueuedCount
	a.firstDiscarded.Store(noneDiscarded)
	a.position = a.tracker.delivered.Offset
	a.isHeld = false
	a.hasBadRecord = false
	a.isPaused.Store(false)
	return a.tracker.delivered, true
}

// measureHeldBytes returns the memory that the assignment retains, if it is held.
func (a *Assignment) measureHeldBytes() (byteCount int, isHeld bool) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	hasEnded := a.Context.Err() != nil || a.tracker.halted && !a.hasInFlight()
	return int(a.reservedBytes.Load()), a.isHeld && !hasEnded
}

// saveCountedOffsets takes a batch that is about to be recycled.
func (a *Assignment) saveCountedOffsets(batch *Batch) {
	if batch.failedRecords == nil || !batch.IsDiscarded() {
		return
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.countedOffsets == nil {
		a.countedOffsets = make(map[int64]bool)
	}
	for offset := range batch.failedRecords {
		a.countedOffsets[offset] = true
	}
}

// takeCountedOffset reports, once, that error_limit has counted the record at offset in a discarded batch.
func (a *Assignment) takeCountedOffset(offset int64) bool {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	wasCounted := a.countedOffsets[offset]
	delete(a.countedOffsets, offset)
	return wasCounted
}
