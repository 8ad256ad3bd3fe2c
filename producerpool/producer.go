package producerpool

import (
	"errors"

	"github.com/kafkarelay/kafka-relay/internal/durability"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/transform"
)

// MaxRecordBytes is the maximum size of a record that the pool sends. A broker closes the connection on
// a request over 100 MiB and returns no error code, which would be indistinguishable from a permanent outage.
const MaxRecordBytes = 96 << 20

// ErrPurgedBeforeSend reports records that were never sent, because another batch's error made their producer fatal.
var ErrPurgedBeforeSend = errors.New("purged before send: the producer failed on another partition")

// TopicPartition is one destination partition.
type TopicPartition = kafka.TopicPartition

// ProducerBatch is a sequence of records for one partition that fits in one Kafka record batch.
type ProducerBatch struct {
	TopicPartition TopicPartition
	Records        []*transform.Record
	// Forwarded replaces Records. The producer may overwrite its header. Only client: franz fetches such batches.
	Forwarded *recordbatch.Batch
	// SourceCodec is how the first record was compressed at the source, for compression: auto.
	SourceCodec recordbatch.Codec
	// LikelyRejected marks a batch of one record that the broker will probably reject.
	LikelyRejected bool
}

// DeliveryReport is the result of one [ProducerBatch].
type DeliveryReport struct {
	TopicPartition TopicPartition
	// AckedCount is the number of leading records that all in-sync replicas have acknowledged.
	AckedCount int
	// EndOffset is the destination offset after those records. It is 0 unless they are known to be consecutive.
	EndOffset int64
	// Token is set if those records are not durable yet.
	Token durability.Token
	// Err is the error of the remaining records, which may or may not have been appended.
	Err error
	// Rejected means that one of the remaining records caused Err. Otherwise Err is retriable.
	Rejected bool
	// FirstIsRejected means that the rejected record is at index AckedCount, so no bisection is needed.
	FirstIsRejected bool
	// Rejection may accompany Rejected. It requires that AckedCount is 0 and Fatal is false.
	Rejection *Rejection
	// Fatal means that the producer must be replaced. It may also be set in a report that belongs to no batch.
	Fatal bool
	// Outdated is set only in a report that belongs to no batch. The producer still works, and
	// is replaced after its in-flight batches complete, which causes no duplicates.
	Outdated bool
}

// Producer is one idempotent client with its own connections. It retries Kafka's retriable errors
// indefinitely, and never appends a record of a batch after an earlier one has failed.
// The pool calls it from one goroutine, with at most one batch in flight per partition.
type Producer interface {
	// Produce sends batches asynchronously, and reports exactly one DeliveryReport for each.
	// The records stay valid until that report. The slices are valid only during the call.
	Produce(batches []ProducerBatch)
	// Close stops without flushing. In-flight batches need no report, and are not read after it returns.
	Close()
}

// ProducerFactory creates a [Producer]. report never blocks, and may be called from any goroutine.
type ProducerFactory func(report func(DeliveryReport)) (Producer, error)

// IsRecordError reports whether the Kafka error code means that a record is permanently rejected.
// It is false for unknown codes, so that an outage is never handled as bad data.
func IsRecordError(code int) bool {
	const messageTooLarge, recordListTooLarge, invalidTimestamp, invalidRecord = 10, 18, 32, 87
	return code == messageTooLarge || code == recordListTooLarge || code == invalidTimestamp || code == invalidRecord
}
