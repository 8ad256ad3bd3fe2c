package inflight

import (
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/memory"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// forwardedState is the part of a Batch that is a whole source batch. Such a batch has no inputs or outputs until one
// of its destinations needs them. The others can still write it whole.
type forwardedState struct {
	// Forwarded is nil for a batch that was decoded when it was fetched.
	Forwarded *kafka.ForwardedBatch
	// Codec is that of the source batch, or of the last of several.
	Codec recordbatch.Codec

	decodeErr error
	// excessBytes is by how much the decoded records exceed their estimate. It is reserved in addition.
	excessBytes int
}

// SetFetchResult must precede any other use of a batch that a fetcher has filled.
func (b *Batch) SetFetchResult(result kafka.FetchResult) {
	b.forwardedState = forwardedState{Forwarded: result.Forwarded, Codec: result.Codec}
}

// DecodeForwarded returns the records of a forwarded batch that one destination cannot write whole.
// Any goroutine may call it.
func (b *Batch) DecodeForwarded(reason status.ReencodeReason) ([]*record.Record, error) {
	topic := b.Assignment.Forwarding
	topic.RecordFallback(reason, b.Forwarded.RecordCount)
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if len(b.Outputs()) > 0 || b.decodeErr != nil {
		return b.Outputs(), b.decodeErr
	}
	if err := topic.Decode(b.Forwarded.Batch, &b.Batch); err != nil {
		b.Truncate(0)
		b.decodeErr = &kafka.UnreadableBatchError{
			Partition: b.Assignment.Partition, Offset: b.Forwarded.BaseOffset, Err: err,
		}
		return nil, b.decodeErr
	}
	_, byteCount := b.InputTotals()
	b.excessBytes = max(byteCount-b.Forwarded.RecordBytes, 0)
	b.queue.addToBudgets(b.Assignment, b.excessBytes)
	b.PassThrough()
	b.Deliverable = b.Outputs()
	return b.Deliverable, nil
}

// isEncoded reports whether the batch is forwarded and has no inputs. No destination may be using it.
func (b *Batch) isEncoded() bool { return b.Forwarded != nil && len(b.Inputs()) == 0 }

// FirstOffset returns the offset of the first fetched record. No destination may be using the batch.
func (b *Batch) FirstOffset() (_ int64, hasRecords bool) {
	inputs := b.Inputs()
	switch {
	case b.Forwarded != nil:
		return b.Forwarded.BaseOffset, true
	case len(inputs) > 0:
		return b.InputOffset(&inputs[0]), true
	}
	return 0, false
}

// measureForwardedMemory includes the memory of the records, since any destination may have them decoded.
func (b *Batch) measureForwardedMemory() int {
	forwarded := b.Forwarded
	copyCount := len(b.Assignment.Forwarding.Routes.Numbers)
	return copyCount*cap(forwarded.Data) + forwarded.RecordBytes + forwarded.RecordCount*memory.ClientBytesPerRecord
}

// countEncodedOutcomes is CountOutcomes for a batch whose records all share one outcome.
func (b *Batch) countEncodedOutcomes(counts status.Counts) status.Counts {
	if b.hasUndelivered() {
		counts.Abandoned = counts.Relayed
		counts.Relayed = status.RecordTotals{}
	}
	return counts
}

// measureEncodedLatencies is MeasureLatencies with the batch's latest timestamp for each record.
func (b *Batch) measureEncodedLatencies(now time.Time) (latencies status.LatencyHistograms) {
	if b.hasUndelivered() {
		return latencies
	}
	recordCount := int64(b.Forwarded.RecordCount)
	latencies.Transit.Observe(now.Sub(b.fetchedAt).Milliseconds(), recordCount)
	if b.Forwarded.MaxTimestamp > 0 {
		latencies.EndToEnd.Observe(now.UnixMilli()-b.Forwarded.MaxTimestamp, recordCount)
	}
	return latencies
}
