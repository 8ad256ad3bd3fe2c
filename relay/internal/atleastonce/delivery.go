package atleastonce

import (
	"time"

	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// deliveryHooks implements [inflight.DeliveryHooks]. Each batch is delivered and counted independently.
type deliveryHooks struct{ counters *status.TopicCounters }

func (deliveryHooks) OnTransformed(*inflight.Batch) {}

func (deliveryHooks) Dispatch(batch *inflight.Batch) {
	assignment := batch.Assignment // batch may be recycled before StartDelivery returns
	isolated := batch.Isolated
	if batch.StartDelivery() && isolated {
		assignment.Delivering.WaitForZero(assignment.AcceptContext)
	}
}

func (deliveryHooks) OnRejected(batch *inflight.Batch, failure record.Failure) (proceed bool) {
	return batch.ApplyErrorPolicy(failure)
}

// OnDelivered counts the batch before it counts as delivered, so that zero lag implies final counters.
func (h deliveryHooks) OnDelivered(batch *inflight.Batch) {
	h.counters.Add(batch.Assignment.Partition.Topic, batch.CountOutcomes(), new(batch.MeasureLatencies(time.Now())))
	batch.Complete()
}
