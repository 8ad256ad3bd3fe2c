package exactlyonce

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/transaction"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

var errRecordsAbandoned = errors.New("transaction is abort-only: in-flight records were discarded")

// deliveryHooks implements [inflight.DeliveryHooks]. It tracks what enters one reader's open transaction.
type deliveryHooks struct {
	producer *transaction.Producer
	barrier  commitBarrier
	rejected rejectedOffsetCache
	// canSkip reports whether on_error and error_limit let the relay continue after a bad record.
	canSkip func(record.Source) bool
	// abortingRejectionCount counts the rejected records that need an abort before on_error can apply.
	abortingRejectionCount atomic.Int64

	mutex  sync.Mutex
	counts map[string]*uncommittedCounts // by source topic
}

// uncommittedCounts are published only when their transaction has ended.
type uncommittedCounts struct {
	inputs    status.RecordTotals
	outcomes  status.Counts
	latencies status.LatencyHistograms
}

func newDeliveryHooks(producer *transaction.Producer, canSkip func(record.Source) bool) *deliveryHooks {
	return &deliveryHooks{
		producer: producer,
		barrier:  commitBarrier{admitted: admitted{limitBytes: smallTransactionBytes}},
		rejected: rejectedOffsetCache{partitions: make(map[kafka.TopicPartition]*rejectedOffsets)},
		canSkip:  canSkip,
		counts:   make(map[string]*uncommittedCounts),
	}
}

func (h *deliveryHooks) OnTransformed(batch *inflight.Batch) { h.rejected.applyErrorPolicy(batch) }

func (h *deliveryHooks) Dispatch(batch *inflight.Batch) { h.barrier.dispatch(batch) }

// OnRejected skips the record within the transaction if possible. Otherwise on_error applies after an abort.
// The producer proceeds even then, so that one abort finds as many bad records as possible.
func (h *deliveryHooks) OnRejected(batch *inflight.Batch, failure record.Failure) (proceed bool) {
	partition := batch.Assignment.Partition
	h.rejected.add(partition, failure)
	_, abortReason := h.producer.AbortReason()
	input := record.Source{Topic: partition.Topic, Partition: partition.Partition, Offset: failure.Offset}
	if abortReason != nil || !hasOneOutput(batch, failure.Offset) || !h.canSkip(input) ||
		!batch.ApplyErrorPolicy(failure) {
		h.producer.MarkAbortOnly(failure)
		h.abortingRejectionCount.Add(1)
	}
	return true
}

// hasOneOutput reports whether the input at offset has only one output. Others may be in the transaction already.
func hasOneOutput(batch *inflight.Batch, offset int64) bool {
	if batch.Forwarded != nil {
		return len(batch.Assignment.Forwarding.Routes.Numbers) == 1
	}
	outputs := batch.Deliverable
	index, _ := slices.BinarySearchFunc(outputs, offset, func(output *record.Record, offset int64) int {
		return cmp.Compare(batch.InputOffset(output), offset)
	})
	return index+1 >= len(outputs) || batch.InputOffset(outputs[index+1]) != offset
}

func (h *deliveryHooks) OnDelivered(batch *inflight.Batch) {
	if batch.WasInterrupted() {
		h.OnAbandon()
	}
	h.rejected.addDeadLettered(batch)
	h.addCounts(batch)
	batch.Complete()
	h.barrier.inFlight.Add(-1)
}

func (h *deliveryHooks) OnAbandon() { h.producer.MarkAbortOnly(errRecordsAbandoned) }

func (h *deliveryHooks) addCounts(batch *inflight.Batch) {
	topic := batch.Assignment.Partition.Topic
	outcomes := batch.CountOutcomes()
	latencies := batch.MeasureLatencies(time.Now())
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.counts[topic] == nil {
		h.counts[topic] = new(uncommittedCounts)
	}
	h.counts[topic].inputs.Add(batch.CountInputs())
	h.counts[topic].outcomes.Add(outcomes)
	h.counts[topic].latencies.Add(&latencies)
}

// flushCounts publishes the counts of a transaction that has ended.
func (h *deliveryHooks) flushCounts(counters *status.TopicCounters, wasCommitted bool) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for topic, counts := range h.counts {
		if wasCommitted {
			counters.Add(topic, counts.outcomes, &counts.latencies)
		} else {
			counters.Add(topic, status.Counts{Abandoned: counts.inputs}, nil)
		}
	}
	clear(h.counts)
}
