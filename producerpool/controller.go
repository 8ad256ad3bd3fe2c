package producerpool

import (
	"context"
	"math"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

const (
	sampleInterval = time.Second
	// minLinkDelay is the batch duration below which a connection's round trip does not limit its throughput.
	minLinkDelay = 5 * time.Millisecond
	// fastBatchLifetime is how long such a batch prevents growth, since a backlog lengthens batches on any link.
	fastBatchLifetime = time.Minute
	// responseTimeout is the time without a response after which queued records indicate an outage, not a slow link.
	responseTimeout = 5 * time.Second
	// inactivityTimeout is the time without a response after which a partition has no load, as after its revocation.
	inactivityTimeout = 10 * time.Second
	// minMoveInterval applies to each partition, except at a resize.
	minMoveInterval = 30 * time.Second
)

// controller samples a pool, resizes it as its sizingPolicy decides, and moves partitions between its senders.
type controller struct {
	pool   *Pool
	sticky *stickySelector // nil unless Options.Ordered is set
	log    *zap.Logger
	policy sizingPolicy

	sampledAt, ackedAt, fastBatchAt time.Time
	ackedBytes                      int64
}

// run samples only while the pool is in use, so an idle pool costs nothing.
func (c *controller) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.pool.submitted:
		}
		c.sampledAt = time.Now()
		for isActive := true; isActive && retry.Sleep(ctx, sampleInterval); {
			isActive = c.adjustPool(time.Now())
		}
	}
}

// adjustPool returns false if the pool is idle.
func (c *controller) adjustPool(now time.Time) (isActive bool) {
	sample := c.sampleSenders(now)
	var backlogBytes int64
	var active []*placement
	switch {
	case c.sticky != nil:
		c.sticky.mutex.Lock()
		defer c.sticky.mutex.Unlock()
		active, backlogBytes = c.sticky.samplePartitions(now)
		sample.busyPartitionCount = countBusyPartitions(active)
	case now.Sub(c.ackedAt) < responseTimeout:
		for _, sender := range c.pool.senders {
			backlogBytes += sender.pending.retained.Load()
		}
	}
	sample.hasBacklog = backlogBytes > int64(c.pool.options.Growth.BacklogBytes)

	previousSize := c.policy.size
	c.policy.observe(sample)
	c.pool.failedSize.Store(int32(c.policy.failedSize))
	isResized := c.policy.size != previousSize
	if isResized {
		c.log.Info(logevent.PoolResized, zap.Int("producers", c.policy.size), zap.Int("previous", previousSize),
			zap.Int("limit", c.policy.maxSize))
		c.pool.setSize(c.policy.size)
	}
	switch {
	case c.sticky == nil:
	case isResized:
		c.sticky.redistributePartitions(active, c.policy.size, now)
	default:
		c.sticky.balancePartitions(active, sample.hasBacklog, now)
	}
	return now.Sub(c.ackedAt) < inactivityTimeout || slices.ContainsFunc(c.pool.senders, (*sender).hasEntries)
}

func (c *controller) sampleSenders(now time.Time) sizingSample {
	isLimited := c.pool.options.Growth.IsLimitedElsewhere
	sample := sizingSample{time: now, isLinkBound: isLimited == nil || !isLimited(), busyPartitionCount: math.MaxInt}
	var ackedBytes int64
	var produceTime time.Duration
	for _, sender := range c.pool.senders {
		ackedBytes += sender.ackedBytes.Load()
		if sender.hasFastBatch.Swap(false) {
			c.fastBatchAt = now
		}
		produceTime += time.Duration(sender.produceTime.Swap(0))
	}
	isEncodingBound := produceTime > now.Sub(c.sampledAt)*time.Duration(c.policy.size)/2
	if isEncodingBound || now.Sub(c.fastBatchAt) < fastBatchLifetime {
		sample.isLinkBound = false
	}
	if ackedBytes > c.ackedBytes {
		c.ackedAt = now
	}
	sample.bytesPerSecond = float64(ackedBytes-c.ackedBytes) / now.Sub(c.sampledAt).Seconds()
	c.ackedBytes = ackedBytes
	c.sampledAt = now
	return sample
}

// samplePartitions requires s.mutex. A partition that is down is not active, and adds nothing to backlogBytes.
func (s *stickySelector) samplePartitions(now time.Time) (active []*placement, backlogBytes int64) {
	s.sampled = slices.DeleteFunc(s.sampled, func(a *assignment) bool {
		a.load.endSample()
		if a.hasResponse.Swap(false) {
			a.respondedAt = now
		}
		if now.Sub(a.respondedAt) < responseTimeout {
			backlogBytes += a.pending.retained.Load()
		}
		if a.isActive(now) {
			active = append(active, &placement{
				assignment: a, senderIndex: a.target.Load().index, load: a.load.sum, variance: a.load.variance,
			})
		} else if a.pending.entryCount.Load() == 0 && now.Sub(a.usedAt) > inactivityTimeout {
			a.load = loadEstimator{}
			a.isSampled = false
		}
		return !a.isSampled
	})
	smoothLoads(active)
	return active, backlogBytes
}

func (a *assignment) isActive(now time.Time) bool { return now.Sub(a.respondedAt) < inactivityTimeout }

// redistributePartitions requires s.mutex. It distributes the
// inactive partitions by count, since they may become active together, as under client: confluent.
func (s *stickySelector) redistributePartitions(active []*placement, size int, now time.Time) {
	var inactive []*placement
	for _, a := range s.assignments {
		if !a.isActive(now) {
			inactive = append(inactive, &placement{assignment: a, senderIndex: a.target.Load().index, load: 1})
		}
	}
	threshold := moveThreshold{minMargin: 0.01}
	balanceLoads(active, size, threshold)
	balanceLoads(inactive, size, threshold)
	s.partitionCounts = make([]int, size)
	for _, p := range append(active, inactive...) {
		s.partitionCounts[p.senderIndex]++
		if p.assignment.target.Load().index != p.senderIndex {
			p.assignment.usedAt = now // it must not be evicted during its move
			p.assignment.requestMove(s.senders[p.senderIndex])
		}
	}
}

// balancePartitions requires s.mutex. Without a backlog an imbalance costs little, so it must be more certain.
func (s *stickySelector) balancePartitions(active []*placement, hasBacklog bool, now time.Time) {
	threshold := moveThreshold{minMargin: 0.1, deviationCount: 5}
	if hasBacklog {
		threshold.deviationCount = 2
	}
	for _, p := range active {
		p.isPinned = now.Sub(p.assignment.movedAt) < minMoveInterval
	}
	balanceLoads(active, len(s.partitionCounts), threshold)
	for _, p := range active {
		previousIndex := p.assignment.target.Load().index
		if previousIndex != p.senderIndex {
			s.partitionCounts[previousIndex]--
			s.partitionCounts[p.senderIndex]++
			p.assignment.movedAt = now
			p.assignment.requestMove(s.senders[p.senderIndex])
		}
	}
}
