package worker

import (
	"github.com/kafkarelay/kafka-relay/internal/partitioner"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/relay/internal/destination"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
)

// delivery implements [inflight.Delivery]. It fans a batch out to the route targets, and waits for all of them.
type delivery struct {
	options *Options
	batch   *inflight.Batch
	parts   []*destination.Batch // by route target
	buffers [][]*record.Record   // the reused storage of each part's Records
	pending inflight.PendingCounter
}

func newDelivery(options *Options, batch *inflight.Batch) *delivery {
	d := &delivery{options: options, batch: batch, buffers: make([][]*record.Record, len(options.Topology.Targets))}
	for index := range d.buffers {
		d.parts = append(d.parts, destination.NewBatch(batch, func() {
			batch.Assignment.Deliveries[index].Completed.Add(1)
			d.decrementPending()
		}))
	}
	return d
}

func (d *delivery) splitByRoute() {
	targetIndexes := d.options.Topology.TargetIndexes
	if d.batch.Forwarded != nil {
		routes := d.batch.Assignment.Forwarding.Routes
		routes.Count(d.batch.Forwarded.RecordCount)
		for copyIndex, routeNumber := range routes.Numbers {
			d.parts[targetIndexes[routeNumber]].Forward(copyIndex > 0)
		}
		return
	}
	if len(d.parts) == 1 {
		d.parts[0].Records = d.batch.Deliverable
		return
	}
	for _, output := range d.batch.Deliverable {
		index := targetIndexes[d.batch.RouteNumber(output)]
		d.buffers[index] = append(d.buffers[index], output)
	}
	for index, part := range d.parts {
		part.Records = d.buffers[index]
	}
}

// validateAndPartition implements [inflight.Batch.Prepare].
func (d *delivery) validateAndPartition() {
	for index, target := range d.options.Topology.Targets {
		if target.Validate(d.batch.Assignment.AcceptContext, d.parts[index]) != nil {
			return // AcceptContext has ended, so StartDelivery recycles the batch
		}
	}
	d.partition(new(partitioner.Partitioner))
}

func (d *delivery) partition(recordPartitioner *partitioner.Partitioner) {
	d.batch.EncodedBytes = 0
	for index, target := range d.options.Topology.Targets {
		d.batch.EncodedBytes += target.Partition(d.parts[index], recordPartitioner)
	}
	d.options.Queue.ReserveOutputs(d.batch)
}

func (d *delivery) Start() {
	d.pending.Add(1) // keeps the batch from being recycled during the loop
	for index, part := range d.parts {
		if !part.IsEmpty() {
			d.pending.Add(1)
			d.batch.Assignment.Deliveries[index].Submitted.Add(1)
			d.options.Topology.Targets[index].Submit(part)
		}
	}
	d.decrementPending()
}

func (d *delivery) decrementPending() {
	switch {
	case d.pending.Add(-1) > 0:
	case d.options.Topology.DeadLetterPool == nil:
		d.batch.CompleteDelivery()
	default:
		d.batch.CompleteWithDeadLetters(d.options.writeDeadLetters)
	}
}

func (d *delivery) Reset() {
	for index, part := range d.parts {
		part.Reset()
		clear(d.buffers[index])
		d.buffers[index] = d.buffers[index][:0]
	}
}
