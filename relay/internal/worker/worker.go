// Package worker runs the steps on fetched batches, applies on_error, splits the outputs by route,
// and writes the dead letters.
package worker

import (
	"context"

	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/deadletter"
	"github.com/kafkarelay/kafka-relay/internal/loopfilter"
	"github.com/kafkarelay/kafka-relay/internal/partitioner"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/internal/destination"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
)

// Options are the dependencies that all workers share.
type Options struct {
	Queue    *inflight.Queue
	Topology *destination.Topology
	// Topics maps source topics to destination topics.
	Topics     *topics.MetadataCache
	LoopFilter *loopfilter.Filter
	// LabelDeadLetter sets the fields that identify the writer of a dead letter, given where its input was fetched.
	LabelDeadLetter func(deadLetter *deadletter.Record, partition int32, offset int64)
}

type worker struct {
	*Options
	steps       *chain.Chain
	partitioner partitioner.Partitioner
}

// Run processes batches until the queue is closed. Each worker needs its own steps.
// Several workers may hold batches of one partition; the assignment restores their order.
func Run(options *Options, steps *chain.Chain) {
	w := worker{Options: options, steps: steps}
	for batch := w.Queue.Dequeue(); batch != nil; batch = w.Queue.Dequeue() {
		// transformBatch fails only if AcceptContext has ended. StartDelivery then recycles the batch.
		if !batch.IsDiscarded() && w.transformBatch(batch.Assignment.AcceptContext, batch) == nil {
			w.prepareDelivery(batch)
		}
		batch.Assignment.DispatchInOrder(batch)
	}
}

// transformBatch sets batch.Deliverable.
func (w *worker) transformBatch(ctx context.Context, batch *inflight.Batch) error {
	batch.SetCluster(w.Topics.SourceName())
	topic, _ := batch.Partition()
	batch.Source = w.Topics.Source(topic)
	if batch.Forwarded != nil {
		batch.Source = batch.Assignment.Source
		return nil
	}
	batch.RemoveSkipped()
	if batch.Source == nil { // only in a replay
		inputs := batch.Inputs()
		reason := "topic " + topic + " is no longer relayed"
		for index := range inputs {
			batch.ApplyErrorPolicy(
				record.Failure{Offset: batch.InputOffset(&inputs[index]), Step: "source", Reason: reason},
			)
		}
	} else if err := batch.Retry(ctx, func() error { return w.applySteps(ctx, &batch.Batch) }); err != nil {
		return err
	}
	for _, failure := range batch.Failures() {
		batch.ApplyErrorPolicy(failure)
	}
	batch.Assignment.Owner.Hooks.OnTransformed(batch)
	batch.Deliverable = batch.FilterDeliverable(batch.Outputs())
	return nil
}

// applySteps returns an error for an outage, after which it can be called again.
func (w *worker) applySteps(ctx context.Context, batch *record.Batch) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := w.steps.Apply(ctx, batch); err != nil {
		return err
	}
	_, err := w.LoopFilter.Apply(ctx, batch) // CountOutcomes counts what it drops
	return err
}

// prepareDelivery sets batch.Delivery, and batch.Prepare if a destination's topics are not known yet.
func (w *worker) prepareDelivery(batch *inflight.Batch) {
	pending, reused := batch.Delivery.(*delivery)
	if !reused {
		pending = newDelivery(w.Options, batch)
		batch.Delivery = pending
	}
	pending.splitByRoute()
	// Validate all before partitioning any, so that a record which one destination is certain to reject goes to none.
	for index, target := range w.Topology.Targets {
		if !target.TryValidate(pending.parts[index]) {
			batch.Prepare = pending.validateAndPartition
			batch.EncodedBytes = destination.SumSizes(batch.Deliverable)
			w.Queue.ReserveOutputs(batch)
			return
		}
	}
	pending.partition(&w.partitioner)
}
