package kafka

import (
	"errors"
	"fmt"

	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// ForwardingFetcher is a Fetcher that can return a source batch without decoding it.
type ForwardingFetcher interface {
	Fetcher
	// SetForwardingFilter makes Fetch call filter for each source batch.
	SetForwardingFilter(filter ForwardingFilter)
}

// ForwardingFilter returns 0 to have batch decoded. Any other result is its [ForwardedBatch.RecordBytes].
// The partition's records before nextOffset have already been read. batch.Data is valid only during the call.
type ForwardingFilter func(partition TopicPartition, batch recordbatch.Batch, nextOffset int64) (recordBytes int)

// ForwardedBatch is a source batch that is written to the destination as it is.
type ForwardedBatch struct {
	recordbatch.Batch
	// RecordBytes is the size of its keys, values and headers, which may be an estimate.
	RecordBytes int
}

// UnreadableBatchError is the one error of [Fetcher.Fetch] that concerns only its partition, and can accompany the
// preceding records. The fetcher continues with the other partitions, and retries this one from time to time.
type UnreadableBatchError struct {
	Partition TopicPartition
	Offset    int64 // the first that cannot be read
	Err       error
}

func (e *UnreadableBatchError) Error() string {
	subject := logevent.CorruptBatch
	if _, ok := errors.AsType[recordbatch.TooLargeError](e.Err); ok {
		subject = "oversized record batch"
	}
	return fmt.Sprintf("%s in %s at offset %d: %v", subject, e.Partition, e.Offset, e.Err)
}

func (e *UnreadableBatchError) Unwrap() error { return e.Err }
