package relay

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/internal/reader"
)

// drainPollInterval is short, because no records flow while a reload drains.
const drainPollInterval = 5 * time.Millisecond

// dispatchGate keeps batches out of the producer pools while it is closed. Unlike the drain of a stop, that can be
// undone. Its zero value is open. One goroutine at a time may close and open it.
type dispatchGate struct {
	reopened     atomic.Pointer[chan struct{}] // nil while it is open
	passingCount atomic.Int64
}

func (g *dispatchGate) close() { g.reopened.CompareAndSwap(nil, new(make(chan struct{}))) }

func (g *dispatchGate) open() {
	reopened := g.reopened.Swap(nil)
	if reopened != nil {
		close(*reopened)
	}
}

// gatedGuarantee makes each reader dispatch its batches through gate.
type gatedGuarantee struct {
	reader.Guarantee
	gate *dispatchGate
}

func (g gatedGuarantee) OpenCommitter(owner *reader.Reader) (reader.Committer, kafka.GroupMember, error) {
	committer, member, err := g.Guarantee.OpenCommitter(owner)
	return gatedCommitter{committer, g.gate}, member, err
}

type gatedCommitter struct {
	reader.Committer
	gate *dispatchGate
}

// Dispatch waits until the gate is open, or until a stop or a revocation will discard the batch.
func (c gatedCommitter) Dispatch(batch *inflight.Batch) {
	accept := batch.Assignment.AcceptContext
	for {
		c.gate.passingCount.Add(1) // before the check, so that a drain sees every batch that passes
		reopened := c.gate.reopened.Load()
		if reopened == nil || accept.Err() != nil {
			break
		}
		c.gate.passingCount.Add(-1)
		select {
		case <-*reopened:
		case <-accept.Done():
		}
	}
	defer c.gate.passingCount.Add(-1)
	c.Committer.Dispatch(batch)
}

// drainForReload returns once a stop would duplicate nothing, with the gate closed, or with the error of ctx.
// It never abandons a record. It reports what it is waiting for to setCause.
func (p *pipeline) drainForReload(ctx context.Context, setCause func(error)) error {
	for {
		// With the gate open, so that a partition that is down does not stop the others.
		p.gate.open()
		if err := p.waitForResponses(ctx, setCause); err != nil {
			return err
		}
		if err := p.waitForCommit(ctx, setCause); err != nil {
			return err
		}
		p.gate.close()
		if p.waitForEmptyPools(ctx) {
			commitCtx, cancel := context.WithTimeout(ctx, p.run.Config.DrainTimeout)
			err := p.waitForCommit(commitCtx, setCause)
			cancel()
			if err == nil {
				return nil
			}
		}
	}
}

// waitForResponses returns once each partition has completed a batch, or has had none in the producer pools.
func (p *pipeline) waitForResponses(ctx context.Context, setCause func(error)) error {
	waiting := p.readers.Partitions()
	startOffsets := collectDelivered(waiting)
	for ctx.Err() == nil {
		waiting = slices.DeleteFunc(waiting, func(partition *reader.Partition) bool {
			position, _ := partition.Delivered()
			return partition.Delivering.Count() == 0 || position.Offset != startOffsets[partition]
		})
		if len(waiting) == 0 {
			return nil
		}
		setCause(fmt.Errorf("a destination "+logevent.NotAcknowledging+" of %d partitions, including %s",
			len(waiting), waiting[0].Partition))
		retry.Sleep(ctx, 4*drainPollInterval)
	}
	return ctx.Err()
}

// waitForEmptyPools returns false if ctx ends, or if no batch is completed for drain_timeout.
func (p *pipeline) waitForEmptyPools(ctx context.Context) bool {
	var previousCount int64
	for changedAt := time.Now(); time.Since(changedAt) < p.run.Config.DrainTimeout; {
		batchCount := p.gate.passingCount.Load()
		for _, partition := range p.readers.Partitions() {
			batchCount += int64(partition.Delivering.Count()) + int64(partition.Deferred.Load())
		}
		if batchCount == 0 {
			return true
		}
		if batchCount != previousCount {
			previousCount = batchCount
			changedAt = time.Now()
		}
		if !retry.Sleep(ctx, drainPollInterval) {
			break
		}
	}
	return false
}

// waitForCommit returns once the group's offsets cover the records that had been delivered at the call.
// It does not request them, since that fails for a topic whose ACL was revoked, which the reload may be removing.
func (p *pipeline) waitForCommit(ctx context.Context, setCause func(error)) error {
	waiting := p.readers.Partitions()
	delivered := collectDelivered(waiting)
	reader.RequestFlush(waiting)
	for delay := drainPollInterval; len(waiting) > 0; delay = min(2*delay, time.Second) {
		for _, instance := range p.readers.Readers() {
			instance.CommitRequested.Notify()
		}
		if !retry.Sleep(ctx, delay) {
			return ctx.Err()
		}
		setCause(fmt.Errorf("the offsets of %d partitions, including %s, are not committed",
			len(waiting), waiting[0].Partition))
		waiting = slices.DeleteFunc(waiting, func(partition *reader.Partition) bool {
			isGone := partition.Context.Err() != nil || !p.source.Topics.Exists(partition.Source)
			return isGone || partition.LoadCommittedOffset() >= delivered[partition]
		})
	}
	return nil
}

func collectDelivered(partitions []*reader.Partition) map[*reader.Partition]int64 {
	offsets := make(map[*reader.Partition]int64, len(partitions))
	for _, partition := range partitions {
		position, _ := partition.Delivered()
		offsets[partition] = position.Offset
	}
	return offsets
}
