package destination

import (
	"errors"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/partitioner"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// Batch is the part of an in-flight batch that goes to one route target. It is recycled with its parent.
type Batch struct {
	// Records are the outputs that have not been acknowledged, in order.
	Records []*record.Record
	// forwarded replaces Records until it is acknowledged or decoded.
	forwarded *recordbatch.Batch

	parent     *inflight.Batch
	onComplete func()

	// Set by Validate and Partition.
	endpoint    endpoint
	mappings    map[string]partitioner.Mapping // by Record.Topic
	partitioned partitioner.PartitionedBatch

	binding *partitionBinding       // nil outside a group
	pending inflight.PendingCounter // elements of partitioned in the producer pool

	// Method values are allocated once here, not for each partition of each batch.
	onPartitionComplete func(*producerpool.PartitionRecords)
	onRejected          func(kafka.TopicPartition, *record.Record, error) bool
	onDecode            func(isRejected bool) ([]*record.Record, error)
}

// NewBatch returns an empty part of parent. onComplete must not block.
func NewBatch(parent *inflight.Batch, onComplete func()) *Batch {
	batch := &Batch{parent: parent, onComplete: onComplete, mappings: make(map[string]partitioner.Mapping)}
	batch.onPartitionComplete = batch.completePartition
	batch.onRejected = batch.rejectRecord
	batch.onDecode = batch.decodeInPool
	return batch
}

// Reset drops the references to records.
func (b *Batch) Reset() {
	b.partitioned.Clear()
	b.Records = nil
	b.forwarded = nil
}

// bindTo sets the endpoint that will write the batch, and returns the records that are still deliverable.
func (b *Batch) bindTo(target endpoint) []*record.Record {
	b.endpoint = target
	if b.forwarded != nil && b.parent.HasErrors() { // at another destination, and its bad records go to none
		b.decodeBeforeDelivery(status.ReasonRejection)
	}
	b.Records = b.parent.FilterDeliverable(b.Records)
	return b.Records
}

func (b *Batch) submit(pool *producerpool.Pool) {
	assignment := b.parent.Assignment
	owner := assignment.Context
	if b.binding != nil {
		owner = b.binding.ctx
	}
	partitions := b.partitioned.Partitions
	b.pending.Add(len(partitions) + 1) // the extra count keeps b from being recycled during the loop
	for index := range partitions {
		records := &partitions[index]
		records.Owner = owner
		records.Source = b.parent
		records.OnComplete = b.onPartitionComplete
		records.OnRejected = b.onRejected
		records.Decode = b.onDecode
		records.SourceCodec = b.parent.Codec
		records.RetainedBytes = b.parent.ProrateMemory(len(records.Records))
		records.ProducerIndex = assignment.Owner.ReaderIndex
		records.TracksOffsets = assignment.Recorder != nil
		pool.Submit(records)
	}
	b.completePartition(nil)
}

func (b *Batch) completePartition(*producerpool.PartitionRecords) {
	switch {
	case b.pending.Add(-1) > 0:
	case b.binding != nil:
		b.binding.group.events.Push(func() { b.binding.requeueBatch(b) })
	default:
		if b.parent.Assignment.Recorder != nil {
			b.recordOffsets()
		}
		b.removeAcknowledged()
		b.complete()
	}
}

// rejectRecord is called from the goroutine of any producer that has records of b.
func (b *Batch) rejectRecord(partition kafka.TopicPartition, output *record.Record, cause error) (proceed bool) {
	if b.parent.Forwarded != nil { // it may have been decoded for another reason
		b.parent.Assignment.Forwarding.PauseAfterRejection()
	}
	failure := b.newFailure(b.endpoint, output, b.endpoint.describeRejection(b, output, partition.Topic, cause))
	proceed = b.parent.Assignment.Owner.Hooks.OnRejected(b.parent, failure)
	if proceed { // the producer pool reports a skipped record as completed, like an acknowledged one
		b.parent.AddAcknowledged(status.RecordTotals{Records: -1, Bytes: -int64(output.Size())})
	}
	return proceed
}

func (b *Batch) newFailure(target endpoint, output *record.Record, reason string) record.Failure {
	side := target.base().settings.Side
	return record.Failure{Offset: b.parent.InputOffset(output), Step: side.String(), Reason: reason}
}

// removeAcknowledged counts the records that the pool has completed, and leaves the others in Records.
// It reports whether a partition stopped at a rejected record.
func (b *Batch) removeAcknowledged() (rejected bool) {
	if b.forwarded != nil {
		return b.removeForwarded()
	}
	acknowledged := status.RecordTotals{Records: int64(len(b.Records)), Bytes: int64(b.partitioned.Bytes)}
	unwritten := make(map[*record.Record]bool)
	for index := range b.partitioned.Partitions {
		records := &b.partitioned.Partitions[index]
		if records.Tokens != nil {
			b.parent.DeferCommit(records.Tokens)
		}
		if records.Err == nil {
			continue
		}
		rejected = rejected || !errors.Is(records.Err, producerpool.ErrAbandoned)
		for _, output := range records.Records[records.CompletedCount:] {
			unwritten[output] = true
			acknowledged.Subtract(status.RecordTotals{Records: 1, Bytes: int64(output.Size())})
		}
	}
	b.parent.AddAcknowledged(acknowledged)
	b.partitioned.RemovePartitions()
	if len(unwritten) == 0 {
		b.Records = nil
	} else { // Records may be the parent's slice, so it is copied
		b.Records = slices.DeleteFunc(slices.Clone(b.Records), func(r *record.Record) bool { return !unwritten[r] })
	}
	return rejected
}

// SumSizes returns the total size of records.
func SumSizes(records []*record.Record) (byteCount int) {
	for _, output := range records {
		byteCount += output.Size()
	}
	return byteCount
}

// complete abandons the remaining records, to be fetched again.
func (b *Batch) complete() {
	if b.forwarded != nil {
		b.parent.AbandonFrom(b.forwarded.BaseOffset)
	} else if len(b.Records) > 0 {
		b.parent.AbandonFrom(b.parent.InputOffset(b.Records[0]))
	}
	b.Records = nil
	b.forwarded = nil
	b.binding = nil
	b.onComplete()
}
