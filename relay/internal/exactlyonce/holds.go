package exactlyonce

import (
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/internal/reader"
)

const (
	// The delay between probes grows from minProbeDelay to probeDelayFactor times what a failed probe costs the other
	// partitions, which is their transaction and the stall timeout.
	minProbeDelay    = time.Second
	probeDelayFactor = 20
	// maxIdleProbeDelay applies if no records were committed since the previous probe, so that it delayed none.
	maxIdleProbeDelay = 3 * time.Second
	// Each longProbePeriod-th probe may take almost transaction_timeout, or a slow partition would never resume.
	longProbePeriod = 8
)

// heldPartitions publishes one reader's held partitions to health, also during an abort, when it has no assignments.
type heldPartitions struct {
	mutex sync.Mutex
	names []kafka.TopicPartition
	since time.Time // when names was last empty
}

func (p *heldPartitions) set(names []kafka.TopicPartition) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(p.names) == 0 {
		p.since = time.Now()
	}
	p.names = names
}

func (p *heldPartitions) listAfter(minDuration time.Duration) []kafka.TopicPartition {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if time.Since(p.since) < minDuration {
		return nil
	}
	return p.names
}

// partitionHolds keeps the source partitions whose records are not acknowledged out of a reader's transactions.
// They are suspended, except during a probe, in which they are fetched like any others. The reader's goroutine owns it.
type partitionHolds struct {
	config    *config.Config
	log       *zap.Logger
	published *heldPartitions

	// offsets has the held partitions. Each is released when a higher offset is committed.
	offsets map[kafka.TopicPartition]int64
	// isNew is set from a stall until the rewind that follows it.
	isNew   bool
	probeAt time.Time // zero during a probe

	stallCount          int // it restarts once no partition has stalled for two probe delays
	stalledAt           time.Time
	hasCommittedRecords bool          // since stalledAt
	responseTime        time.Duration // a decaying maximum of the waits for a response that succeeded
}

func newPartitionHolds(cfg *config.Config, log *zap.Logger, published *heldPartitions) *partitionHolds {
	published.set(nil)
	return &partitionHolds{config: cfg, log: log, published: published, offsets: make(map[kafka.TopicPartition]int64)}
}

// observeResponseTime takes a wait that a response has ended, also in a transaction that is later aborted.
func (h *partitionHolds) observeResponseTime(duration time.Duration) {
	h.responseTime = max(duration, h.responseTime)
}

// computeStallTimeout returns how long a transaction may wait without any response before partitions are held.
// Unless it has had one, the whole destination may be slow, and the new client after an abort would be slower still.
func (h *partitionHolds) computeStallTimeout(hasResponse bool) time.Duration {
	timeout := h.config.TransactionTimeout * 4 / 5
	isProbing := len(h.offsets) > 0 && h.probeAt.IsZero()
	switch {
	case isProbing && h.stallCount%longProbePeriod != 0:
		return min(h.computeProbeTimeout(), timeout)
	case !isProbing && hasResponse:
		return min(max(inflight.StallTimeout, 2*h.responseTime), timeout)
	}
	return timeout
}

func (h *partitionHolds) computeProbeTimeout() time.Duration {
	return max(inflight.StallTimeout/2, 2*h.responseTime)
}

func (h *partitionHolds) computeMaxProbeDelay() time.Duration {
	return probeDelayFactor * (h.computeProbeTimeout() + h.config.Source.CommitInterval)
}

// holdStalled holds the partitions with unacknowledged batches, unless no other partition is waiting for them.
// If it returns true, the transaction must be aborted.
func (h *partitionHolds) holdStalled(partitions []*reader.Partition) (isHeld bool) {
	now := time.Now()
	var stalled []*reader.Partition
	delaysOthers := false
	for _, partition := range partitions {
		heldOffset, wasHeld := h.offsets[partition.Partition]
		position, _ := partition.Delivered()
		switch {
		case partition.Delivering.Count() > 0:
			stalled = append(stalled, partition)
		case partition.LoadPause() != nil:
		case wasHeld && position.Offset <= heldOffset: // the probe has shown nothing about it
		case wasHeld:
			delete(h.offsets, partition.Partition)
			delaysOthers = true
		default:
			// The lag is sampled, so during a known fault any other partition may have records by now.
			delaysOthers = delaysOthers || len(h.offsets) > 0 || position.Offset > partition.Committed.Offset ||
				partition.SampleLag(now).Lag > 0
		}
	}
	if !delaysOthers || stalled == nil {
		return false
	}
	if len(h.offsets) == 0 && now.Sub(h.stalledAt) > 2*h.computeMaxProbeDelay() {
		h.stallCount = 0
	}
	for _, partition := range stalled {
		h.offsets[partition.Partition] = partition.Committed.Offset // observeRewind replaces it
	}
	h.isNew = true
	inflight.LogHeldPartitions(h.log, reader.ListNames(stalled))
	return true
}

// observeRewind suspends the held ones of the partitions, which have just been assigned again.
func (h *partitionHolds) observeRewind(partitions []*reader.Partition) {
	h.updateOffsets(partitions, func(partition *reader.Partition, heldOffset int64) (int64, bool) {
		position, _ := partition.Delivered() // it is higher if an in-doubt probe was committed
		return position.Offset, h.isNew || position.Offset <= heldOffset
	})
	if h.isNew {
		h.isNew = false
		h.scheduleProbe()
	}
	for _, partition := range partitions {
		if _, isHeld := h.offsets[partition.Partition]; isHeld && !h.probeAt.IsZero() {
			partition.Suspend()
		}
	}
}

func (h *partitionHolds) scheduleProbe() {
	const growthFactor = 3
	maxDelay := h.computeMaxProbeDelay()
	if !h.hasCommittedRecords {
		maxDelay = maxIdleProbeDelay
	}
	delay := minProbeDelay
	for count := 0; count < h.stallCount && delay < maxDelay; count++ {
		delay *= growthFactor
	}
	h.stallCount++
	h.hasCommittedRecords = false
	h.stalledAt = time.Now()
	h.probeAt = h.stalledAt.Add(min(delay, maxDelay))
}

// observeCommit starts a probe that is due, or releases the partitions whose probe has succeeded.
// A probe starts between transactions, so that it cannot abort what the other partitions have written before it.
func (h *partitionHolds) observeCommit(partitions []*reader.Partition, hasRecords bool) {
	if hasRecords {
		h.hasCommittedRecords = true
		h.responseTime = h.responseTime * 9 / 10
	}
	isProbing := h.probeAt.IsZero()
	isProbeDue := !isProbing && !time.Now().Before(h.probeAt)
	if isProbeDue {
		h.probeAt = time.Time{}
	}
	h.updateOffsets(partitions, func(partition *reader.Partition, heldOffset int64) (int64, bool) {
		if isProbeDue {
			partition.Unsuspend()
		}
		return heldOffset, !isProbing || partition.Committed.Offset <= heldOffset
	})
}

// updateOffsets applies update to the held partitions, removes those that are paused or not assigned,
// and informs health.
func (h *partitionHolds) updateOffsets(
	assigned []*reader.Partition, update func(_ *reader.Partition, heldOffset int64) (_ int64, isHeld bool),
) {
	if len(h.offsets) == 0 {
		h.published.set(nil)
		return
	}
	previous := h.offsets
	h.offsets = make(map[kafka.TopicPartition]int64, len(previous))
	for _, partition := range assigned {
		offset, isHeld := previous[partition.Partition]
		isHeld = isHeld && partition.LoadPause() == nil
		if isHeld {
			offset, isHeld = update(partition, offset)
		}
		if isHeld {
			h.offsets[partition.Partition] = offset
		}
	}
	h.published.set(slices.Collect(maps.Keys(h.offsets)))
}
