package destination

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
)

var errTopicsTimeout = errors.New("its topics could not be described or created within the group's after setting")

// bindingKey includes the hash because one partition of a replay holds the records of many source partitions.
type bindingKey struct {
	assignment    *inflight.Assignment
	partitionHash uint32
}

type bindingState int

const (
	// stateBound submits batches to the bound destination.
	stateBound bindingState = iota
	// stateDraining waits for the acknowledgements of a destination that is up but no longer selected.
	stateDraining
	// stateRecalling has cancelled the batches at a destination that is down, and waits for their return.
	stateRecalling
)

// partitionBinding holds one source partition's batches in a group. To preserve their order, they are at
// one destination at a time, and the binding moves only once none is left there. The group's event loop owns it.
type partitionBinding struct {
	bindingKey
	group *destinationGroup

	state            bindingState
	destinationIndex int
	ctx              context.Context //nolint:containedctx // ends with the assignment, or to recall the batches
	cancel           context.CancelFunc

	// firstAbandoned is the sequence number after that of a batch with a bad record that stops the partition.
	// The earlier batches are still delivered, at another destination if necessary.
	firstAbandoned uint64

	inFlightCount int      // batches in the destination's producer pool
	validating    bool     // a task is validating the batch that was first in queued
	requeued      []*Batch // partly unwritten; they precede queued
	queued        []*Batch
	activeAt      time.Time // when it was created, or last submitted a batch
}

func (p *partitionBinding) isEmpty() bool {
	return p.inFlightCount == 0 && !p.validating && len(p.requeued)+len(p.queued) == 0
}

// reportStall is [Destination.ReportStalls] for the batches that wait for a destination to be up, or for its topics.
func (p *partitionBinding) reportStall() {
	isStalled := p.inFlightCount == 0 && time.Since(p.activeAt) >= inflight.StallTimeout
	p.completeWaiting(func(batch *Batch) bool {
		if isStalled {
			batch.parent.ReportStall()
		}
		return batch.parent.IsDiscarded()
	})
}

// advance updates the state after any event, and starts the next batch if the state allows it.
func (p *partitionBinding) advance() {
	health := p.group.health
	selectedIndex, anyUp := health.tracker.SelectDestination(p.partitionHash)
	p.completeAbandoned()
	switch {
	case !anyUp || p.assignment.Context.Err() != nil:
		return
	case p.inFlightCount == 0 && !p.validating:
		p.bind(selectedIndex)
	case p.state == stateRecalling:
	case selectedIndex == p.destinationIndex:
		p.state = stateBound
	case health.tracker.IsUp(p.destinationIndex):
		p.state = stateDraining
	default:
		p.state = stateRecalling
		p.cancel()
		health.destinations[p.destinationIndex].needsPurge = true
	}
	p.submitQueued()
}

func (p *partitionBinding) isAbandoned(batch *Batch) bool {
	return batch.parent.SequenceNumber >= p.firstAbandoned || p.assignment.Context.Err() != nil
}

func (p *partitionBinding) abandonAfter(batch *Batch) {
	p.firstAbandoned = min(p.firstAbandoned, batch.parent.SequenceNumber+1)
}

func (p *partitionBinding) completeAbandoned() {
	if p.firstAbandoned != math.MaxUint64 || p.assignment.Context.Err() != nil {
		p.completeWaiting(p.isAbandoned)
	}
}

// completeWaiting completes and removes the batches that are in no pool and for which mustComplete returns true.
func (p *partitionBinding) completeWaiting(mustComplete func(*Batch) bool) {
	tryComplete := func(batch *Batch) bool {
		isCompleted := mustComplete(batch)
		if isCompleted {
			batch.complete()
		}
		return isCompleted
	}
	p.requeued = slices.DeleteFunc(p.requeued, tryComplete)
	p.queued = slices.DeleteFunc(p.queued, tryComplete)
}

func (p *partitionBinding) bind(destinationIndex int) {
	p.cancel()
	p.state = stateBound
	p.destinationIndex = destinationIndex
	p.ctx, p.cancel = context.WithCancel(p.assignment.Context)
	slices.SortFunc(p.requeued, func(x, y *Batch) int {
		return cmp.Compare(x.parent.SequenceNumber, y.parent.SequenceNumber)
	})
	p.queued = append(p.requeued, p.queued...)
	p.requeued = nil
}

func (p *partitionBinding) submitQueued() {
	target := p.group.health.destinations[p.destinationIndex]
	for p.state == stateBound && !p.validating && len(p.queued) > 0 {
		batch := p.queued[0]
		switch {
		case p.isAbandoned(batch):
			batch.complete()
		case target.TryValidate(batch):
			p.submit(batch, target)
		case target.validating:
			return // its requests are serialized, so a second task would spend its timeout waiting for the first
		default:
			p.startValidation(batch, target)
		}
		p.queued = p.queued[1:]
	}
}

// startValidation runs Validate as a task, because it makes admin requests.
func (p *partitionBinding) startValidation(batch *Batch, target *groupDestination) {
	p.validating = true
	target.validating = true
	ctx, cancel := context.WithTimeout(p.ctx, p.group.settings.After)
	p.group.tasks.Go(func() {
		defer cancel()
		timedOut := target.Validate(ctx, batch) != nil
		p.group.events.Push(func() { p.finishValidation(batch, target, timedOut) })
	})
}

func (p *partitionBinding) finishValidation(batch *Batch, target *groupDestination, timedOut bool) {
	p.validating = false
	target.validating = false
	health := p.group.health
	cancelled := p.ctx.Err() != nil
	if timedOut && !cancelled {
		health.markDown(p.destinationIndex, errTopicsTimeout)
	}
	if cancelled || p.isAbandoned(batch) || !health.tracker.IsUp(p.destinationIndex) {
		p.queued = slices.Insert(p.queued, 0, batch)
	} else {
		p.submit(batch, target)
	}
}

func (p *partitionBinding) submit(batch *Batch, target *groupDestination) {
	if batch.parent.StopsAtBadRecord() {
		p.abandonAfter(batch)
	}
	target.Partition(batch, &p.group.partitioner)
	batch.binding = p
	p.activeAt = time.Now()
	p.inFlightCount++
	target.inFlightCount++
	target.Submit(batch)
}

// requeueBatch takes a batch that has left the producer pool, and keeps its unwritten records for the next destination.
func (p *partitionBinding) requeueBatch(batch *Batch) {
	p.inFlightCount--
	p.group.health.destinations[p.destinationIndex].inFlightCount--
	if batch.removeAcknowledged() {
		p.abandonAfter(batch) // if it is submitted again, that omits its records from the rejected one on
	}
	if !batch.IsEmpty() && !p.isAbandoned(batch) && !batch.parent.IsDiscarded() {
		p.requeued = append(p.requeued, batch)
	} else {
		batch.complete()
	}
}
