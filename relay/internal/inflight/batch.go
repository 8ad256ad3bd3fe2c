// Package inflight holds the state that readers, workers, destinations and committers share: the [Batch] between
// fetch and commit, and the [Assignment] that keeps one source partition's batches in order.
package inflight

import (
	"context"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/durability"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/offsetmap"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// Batch is an in-flight batch of one source partition. It belongs to its reader, then to a worker, then to the producer
// pools until all of its outputs and dead letters are complete. Only then is its memory reused.
type Batch struct {
	record.Batch

	// Set by Assignment.Enqueue.
	Assignment     *Assignment
	SequenceNumber uint64

	// Isolated, which the reader sets, delays the partition's next batch until this one is complete.
	Isolated bool

	forwardedState

	// Set by the worker.
	Source       *topics.Source   // where the records were first read, which differs from Assignment.Source in a replay
	Deliverable  []*record.Record // the outputs, without those of bad records
	EncodedBytes int              // the size of Deliverable
	Delivery     Delivery         // kept when the batch is recycled
	// Prepare, if not nil, finishes Delivery with requests to a destination. It runs when the batch is next to be
	// dispatched, on a goroutine that is no worker.
	Prepare func()

	// Segment has the destination offsets of the acknowledged outputs, if the assignment has a Recorder.
	Segment offsetmap.Segment

	queue     *Queue
	next      kafka.Position // the position to commit once this batch and all earlier ones are complete
	release   func()         // returns the records' memory to the fetcher; may be nil
	fetchedAt time.Time
	skipped   []skippedRecord

	reservedBytes    int // taken from the memory budget
	inputBytes       int // retained before the steps
	transformedBytes int // reservedBytes after the steps, and 0 before

	mutex  sync.Mutex // guards the fields below, since destinations process one batch concurrently
	tokens durability.Tokens
	batchErrors
}

// Delivery writes a transformed batch to its destinations.
type Delivery interface {
	// Start submits the outputs. It calls [Batch.CompleteDelivery] once all of them are complete.
	Start()
	// Reset drops the references to the batch's records.
	Reset()
}

// DeliveryHooks are the delivery guarantee's part in a batch's life. Any goroutine may call them.
type DeliveryHooks interface {
	// OnTransformed applies on_error to the inputs that the guarantee knows to be bad.
	OnTransformed(*Batch)
	// Dispatch receives a partition's batches in order, and must call [Batch.StartDelivery], now or later.
	Dispatch(*Batch)
	// OnRejected receives a destination's rejection of an output, and reports whether later outputs may be written.
	OnRejected(*Batch, record.Failure) (proceed bool)
	// OnDelivered receives a batch that has left the producer pools, and must call [Batch.Complete].
	OnDelivered(*Batch)
}

// SourceHash returns the value by which records without a key select their destination partition: the index of the
// source partition, or the hash of a file's path.
func (b *Batch) SourceHash() int32 {
	if b.queue.options.HashSource != nil {
		return b.queue.options.HashSource(&b.Batch)
	}
	_, partition := b.Partition()
	return partition
}

// PartitionHash returns CRC-32(topic)/2 + SourceHash. It is stable across restarts and
// consecutive within a topic, so hash % n spreads partitions evenly.
func (b *Batch) PartitionHash() uint32 {
	topic, _ := b.Partition()
	return crc32.ChecksumIEEE([]byte(topic))>>1 + uint32(b.SourceHash())
}

// StartDelivery submits the outputs. If the assignment accepts no more batches, it recycles b and returns false.
func (b *Batch) StartDelivery() (started bool) {
	if !b.Assignment.tryAdmitBatch(b) {
		b.queue.abandon(b)
		return false
	}
	b.markStarted()
	b.Delivery.Start()
	return true
}

// CompleteDelivery passes a batch that has left the producer pools to the delivery guarantee.
func (b *Batch) CompleteDelivery() {
	b.abandonIfDiscarded()
	if failures := b.ListBadRecords(); failures != nil {
		b.queue.options.ReportBadRecords(b.Assignment.Partition, failures)
	}
	b.logSkipped()
	b.Assignment.Owner.Hooks.OnDelivered(b)
}

// abandonIfDiscarded pins a batch with bad or skipped records, which must be reported only once.
func (b *Batch) abandonIfDiscarded() (isDiscarded bool) {
	isDiscarded = (b.hasErrors() || b.skipped != nil) && !b.TryPin() || b.IsDiscarded()
	if isDiscarded {
		b.AbandonFrom(0)
	}
	return isDiscarded
}

// Complete recycles b and adds its delivered offsets to the offset tracker. Call [Batch.CountOutcomes] first.
func (b *Batch) Complete() {
	assignment := b.Assignment
	result := completion{sequenceNumber: b.SequenceNumber, next: b.next, tokens: b.tokens}
	if b.hasUndelivered() {
		result.next = kafka.NewPosition(b.firstUndeliveredOffset)
		result.halts = true
		b.Segment.CutAt(b.firstUndeliveredOffset)
	}
	if b.pauseCause != nil && b.pauseCause.Offset == b.firstUndeliveredOffset {
		result.badRecord = b.pauseCause
	}
	lastTimestamp := b.findTimestamp(len(b.Inputs()) - 1)
	if b.Segment.HasRecords() {
		result.segment = b.Segment
		result.segment.LastRecordTime = b.findLastDeliveredTimestamp()
	}
	reservedBytes := b.reservedBytes
	b.queue.recycle(b)
	assignment.complete(result, lastTimestamp, reservedBytes)
}

// Retry calls attempt until it succeeds, fails permanently or ctx ends. Meanwhile, health reports its error.
func (b *Batch) Retry(ctx context.Context, attempt func() error) error {
	retried := false
	err := retry.Do(ctx, func(cause error) {
		retried = true
		b.queue.run.Counters.StepRetries.Add(1)
		b.Assignment.retryError.Set(cause)
		b.queue.run.RetryLog.Warn(logevent.BatchRetrying,
			zap.Stringer("partition", b.Assignment.Partition), zap.Error(cause))
	}, attempt)
	if retried {
		b.Assignment.retryError.Set(nil)
	}
	return err
}

// findLastDeliveredTimestamp is findTimestamp for the input of the last output that is not fetched again.
func (b *Batch) findLastDeliveredTimestamp() time.Time {
	if b.isEncoded() {
		return b.findTimestamp(0)
	}
	for _, output := range slices.Backward(b.Deliverable) {
		offset := b.InputOffset(output)
		if offset < b.firstUndeliveredOffset {
			return b.replaceMissingTimestamp(b.FindInput(offset).Timestamp)
		}
	}
	return time.Time{}
}

// findTimestamp returns the timestamp of the input at index, or the fetch time if it has none.
// It returns the zero time for a batch without records, and the latest timestamp for one that is still encoded.
func (b *Batch) findTimestamp(index int) time.Time {
	inputs := b.Inputs()
	var timestamp time.Time
	switch {
	case b.isEncoded():
		timestamp = time.UnixMilli(b.Forwarded.MaxTimestamp)
	case len(inputs) == 0:
		return time.Time{}
	default:
		timestamp = inputs[index].Timestamp
	}
	return b.replaceMissingTimestamp(timestamp)
}

func (b *Batch) replaceMissingTimestamp(timestamp time.Time) time.Time {
	if timestamp.UnixMilli() <= 0 {
		return b.fetchedAt
	}
	return timestamp
}
