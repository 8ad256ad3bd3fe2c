package inflight

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/eventqueue"
	"github.com/kafkarelay/kafka-relay/internal/forwarding"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/memory"
	"github.com/kafkarelay/kafka-relay/internal/offsetmap"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

// Owner is what the assignments of one reader share.
type Owner struct {
	ReaderIndex int
	// Budget is the reader's share of [Queue.Budget].
	Budget *memory.Budget
	Hooks  DeliveryHooks
	// CommitRequested requests a commit before source.commit_interval has elapsed.
	CommitRequested runstate.Signal
	// FilterDeadLetters, unless it is nil, removes the failures whose dead letters an earlier assignment has written.
	FilterDeadLetters func(kafka.TopicPartition, []record.Failure) []record.Failure
	// PauseEvents receives each assignment that has been paused, or can resume.
	PauseEvents *eventqueue.Queue[*Assignment]
	// DefersCommits is set once a destination has acknowledged records that were not durable.
	DefersCommits atomic.Bool
}

// AssignmentOptions are the immutable part of an [Assignment].
type AssignmentOptions struct {
	Owner     *Owner
	Partition kafka.TopicPartition
	Source    *topics.Source
	// Forwarding decides which of its batches are forwarded whole.
	Forwarding *forwarding.Topic
	// StopOffset is the first offset not to relay.
	StopOffset int64
	// SkipOffsets are the partition's entries of skip_records, in ascending order.
	SkipOffsets []int64
	// Recorder receives the destination offsets of the delivered prefix. It is nil without sync.groups.
	Recorder *offsetmap.Recorder
}

// Assignment is one period of owning a source partition. A partition that is assigned again gets a new
// Assignment, so a late acknowledgement can only change state that is never committed. It is safe for concurrent use.
//
//nolint:containedctx // the two contexts are the ownership token of its batches
type Assignment struct {
	AssignmentOptions

	// Context ends at Abandon. The producer pools then drop the assignment's records.
	Context context.Context
	Abandon context.CancelFunc
	// AcceptContext also ends at StopAccepting. Batches that have not reached a producer pool are then discarded.
	AcceptContext context.Context
	cancelAccept  context.CancelFunc

	// Delivering counts the batches in the producer pools, and DeadLettering those that wait for their dead letters.
	Delivering, DeadLettering PendingCounter
	// Deferred counts the batches that wait for the next transaction.
	Deferred atomic.Int32
	// Deliveries has an element for each route target.
	Deliveries []DeliveryCounts

	retryError  runstate.ErrorState // why a worker cannot proceed
	fetchError  runstate.ErrorState // why the reader cannot
	deadLetters deadLetterSequencer
	pauseState

	mutex           sync.Mutex
	position        int64 // the offset after the last enqueued batch
	enqueuedCount   uint64
	dispatchOrder   resequencer[*Batch] // nil for a discarded batch
	window          fetchWindow
	tracker         offsetTracker
	skipped         offsetRange // by SkipTo, until a later record has been fetched
	oldestTimestamp time.Time   // see MeasureLag
}

// offsetRange includes from and excludes to.
type offsetRange struct{ from, to int64 }

// NewAssignment returns an assignment that is fetched from start, and has targetCount route targets.
func NewAssignment(options AssignmentOptions, start kafka.Position, targetCount int) *Assignment {
	a := &Assignment{
		AssignmentOptions: options,
		Deliveries:        make([]DeliveryCounts, targetCount),
		position:          start.Offset,
		tracker:           offsetTracker{delivered: start, recorder: options.Recorder},
	}
	a.firstDiscarded.Store(noneDiscarded)
	a.Context, a.Abandon = context.WithCancel(context.Background())
	a.AcceptContext, a.cancelAccept = context.WithCancel(a.Context)
	return a
}

// Enqueue numbers a fetched batch and queues it for the workers. It returns false,
// and leaves the batch with the caller, if the assignment has no use for it.
func (a *Assignment) Enqueue(batch *Batch, result kafka.FetchResult) (accepted bool) {
	if !a.assignSequenceNumber(batch, result.Next) {
		return false
	}
	batch.release = result.Release
	batch.queue.enqueue(batch)
	return true
}

func (a *Assignment) assignSequenceNumber(batch *Batch, next kafka.Position) (accepted bool) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.position >= a.StopOffset || a.AcceptContext.Err() != nil || a.IsPaused() {
		return false
	}
	if next.Offset > a.StopOffset {
		batch.Truncate(a.StopOffset)
		next = kafka.NewPosition(a.StopOffset)
	}
	if next.Offset < a.skipped.to { // a late fetch must not move the commit back
		next = kafka.NewPosition(a.skipped.to)
	} else {
		a.skipped = offsetRange{}
	}
	_, hasRecords := batch.FirstOffset()
	if !hasRecords && next.Offset <= a.position {
		return false
	}
	batch.Assignment = a
	batch.SequenceNumber = a.enqueuedCount
	batch.next = next
	batch.fetchedAt = time.Now()
	if hasRecords && a.position == a.tracker.delivered.Offset {
		a.oldestTimestamp = batch.findTimestamp(0)
	}
	if a.window.isLimited && !a.hasInFlight() { // if this one were discarded, the partition would resume at once
		a.pinnedCount = a.enqueuedCount + 1
	}
	a.position = next.Offset
	a.enqueuedCount++
	return true
}

// StopAccepting begins a drain. After it returns, Delivering can only fall.
func (a *Assignment) StopAccepting() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.cancelAccept()
}

// tryAdmitBatch reports whether batch may enter the producer pools, and counts it if so.
func (a *Assignment) tryAdmitBatch(batch *Batch) bool {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.AcceptContext.Err() != nil || batch.IsDiscarded() || a.hasBadRecord {
		return false
	}
	a.Delivering.Add(1)
	return true
}

// complete takes the timestamp of the batch's last input, which is zero if it has none.
func (a *Assignment) complete(result completion, lastTimestamp time.Time, reservedBytes int) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	previous := a.tracker.delivered
	if result.sequenceNumber < a.firstDiscarded.Load() {
		a.tracker.complete(result)
		if a.window.isLimited && !lastTimestamp.IsZero() {
			a.window.completedBytes += reservedBytes
		}
	}
	if a.tracker.delivered != previous && !lastTimestamp.IsZero() {
		a.oldestTimestamp = lastTimestamp
	}
	if a.Delivering.Add(-1) == 0 && a.tracker.delivered.Offset >= a.StopOffset {
		a.Owner.CommitRequested.Notify()
	}
	a.notifyIfResumable()
	if a.hasBadRecord && a.tracker.halted {
		a.Owner.PauseEvents.Push(a)
	}
}

// SetBlocked makes health report err, until it is called with nil.
func (a *Assignment) SetBlocked(err error) { a.fetchError.Set(err) }

// Position returns the offset after the last enqueued batch.
func (a *Assignment) Position() int64 {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return a.position
}

// Delivered returns the end of the delivered prefix. halted is true if the record there was not delivered.
func (a *Assignment) Delivered() (_ kafka.Position, halted bool) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return a.tracker.delivered, a.tracker.halted
}

// BeginCommit is Delivered for the part of the prefix that is durable. The caller must be about to commit the result.
func (a *Assignment) BeginCommit() (_ kafka.Position, halted bool) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.Recorder != nil {
		a.Recorder.BeginCommit()
	}
	a.tracker.deferred.removeDurable()
	if len(a.tracker.deferred) > 0 {
		return a.tracker.deferred[0].start, false
	}
	return a.tracker.delivered, a.tracker.halted
}

// SkipTo moves an assignment without in-flight batches past offsets that no longer exist.
func (a *Assignment) SkipTo(offset int64) (previous int64, moved bool) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.hasInFlight() || a.IsPaused() || a.position >= offset {
		return 0, false
	}
	a.skipped = offsetRange{from: a.position, to: offset}
	a.position = offset
	a.tracker.advance(completion{next: kafka.NewPosition(offset)})
	return a.skipped.from, true
}

// DetectTruncation reports whether a batch that begins at firstOffset shows that the source's log was truncated.
// Records that SkipTo has passed are no evidence: they were fetched before their deletion.
func (a *Assignment) DetectTruncation(firstOffset int64) bool {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if firstOffset >= a.position || a.skipped.from <= firstOffset && firstOffset < a.skipped.to {
		return false
	}
	a.skipped = offsetRange{}
	return true
}

// hasUndispatched reports whether any batch has yet to reach the producer pools. It requires the mutex.
func (a *Assignment) hasUndispatched() bool {
	return a.enqueuedCount != a.dispatchOrder.next || a.Deferred.Load() > 0
}
