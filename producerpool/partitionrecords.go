package producerpool

import (
	"context"
	"errors"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/durability"
	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/transform"
)

// ErrAbandoned completes records whose Owner was cancelled, whose Source was discarded,
// or that were queued after a rejected record of that Owner.
var ErrAbandoned = errors.New("abandoned before it was acknowledged")

// PartitionRecords is one queue entry: the records of one source batch that go to one destination partition.
// The pool owns it from [Pool.Submit] until OnComplete is called.
type PartitionRecords struct {
	TopicPartition TopicPartition
	Records        []*transform.Record // at least one, unless Forwarded is set
	// Forwarded is a source batch to write as it is. The pool replaces it by the Records that Decode returns, from a
	// sender goroutine, if the destination rejects it or if its size does not suit the link.
	Forwarded   *recordbatch.Batch
	Decode      func(isRejected bool) ([]*transform.Record, error)
	SourceCodec recordbatch.Codec
	// ProducerIndex selects the producer in a pool from [NewIndexed].
	ProducerIndex int
	// EncodedBytes is the size before compression, by which the pool measures load and throughput.
	EncodedBytes int
	// RetainedBytes is the entry's share of the source batch's memory. It counts toward [Growth.BacklogBytes].
	RetainedBytes int
	Limits        *TopicLimits
	// Owner identifies the stream whose order must be kept. Cancelling it abandons the stream's unsent records.
	Owner context.Context //nolint:containedctx // the context must stay with the queued records
	// Source may be nil.
	Source SourceBatch
	// OnComplete is called once, from a sender goroutine, and must not block.
	OnComplete func(*PartitionRecords)
	// OnRejected is called from a sender goroutine for each record that the destination rejects. If it returns true,
	// the record is skipped. If it is nil or returns false, no later record of Owner is written to the partition.
	// A record that is certain to be rejected may be passed before earlier ones are complete, and again after false.
	OnRejected func(partition TopicPartition, record *transform.Record, reason error) (skip bool)

	// TracksOffsets requests Appended.
	TracksOffsets bool

	// Appended lists the acknowledged records in order. It omits the skipped ones.
	Appended []AppendedRange
	// Tokens must be satisfied before the acknowledged records are committed.
	Tokens durability.Tokens
	// CompletedCount is the number of leading Records that were acknowledged or skipped.
	// To keep that true, the pool may replace Records by a copy in which skipped records come earlier.
	CompletedCount int
	// Err is nil if all Records are completed. Otherwise: ErrAbandoned, or the rejection of Records[CompletedCount].
	Err error

	assignment *assignment // nil unless Options.Ordered is set
}

// AppendedRange is Count records of a [PartitionRecords] from Index on, which one producer batch has appended.
type AppendedRange struct {
	Index, Count int
	// Offset is the destination offset of the first of them, or negative if the producer does not know it.
	Offset int64
}

func (p *PartitionRecords) pendingRecords() []*transform.Record { return p.Records[p.CompletedCount:] }

// RecordCount includes the completed records.
func (p *PartitionRecords) RecordCount() int {
	if p.Forwarded != nil {
		return p.Forwarded.RecordCount
	}
	return len(p.Records)
}

func (p *PartitionRecords) countPending() int { return p.RecordCount() - p.CompletedCount }

// TopicLimits are the topic configs that determine which records a broker accepts.
type TopicLimits struct {
	BatchBytes        int  // max.message.bytes
	Compacted         bool // the topic rejects records without a key
	Assumed           bool // the topic's configs could not be read, so these are Kafka's defaults
	MinInSyncReplicas int
	// TimestampBeforeMaxMs and TimestampAfterMaxMs bound the difference between a timestamp and the broker's clock.
	TimestampBeforeMaxMs, TimestampAfterMaxMs int64
}

// isTimestampOutOfRange is an estimate, because now is the local time and the broker uses its own clock.
func (l *TopicLimits) isTimestampOutOfRange(record *transform.Record, now time.Time) bool {
	aheadMs := record.Timestamp.UnixMilli() - now.UnixMilli()
	return aheadMs > l.TimestampAfterMaxMs || -aheadMs > l.TimestampBeforeMaxMs
}

// WireSize returns an upper bound on the size of record in an uncompressed Kafka batch.
func WireSize(record *transform.Record) int { return record.Size() + RecordOverhead(record) }

// RecordOverhead returns the part of [WireSize] that is not key, value or header data.
func RecordOverhead(record *transform.Record) int {
	const bytesPerRecord, bytesPerHeader = 36, 10
	return bytesPerRecord + bytesPerHeader*len(record.Headers)
}
