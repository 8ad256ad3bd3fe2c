package monitor

import (
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// The delay of a partition is the time for which it has not reached the end offset that it had at an earlier sample.
// Unlike lag, it does not depend on the record rate, and unlike lag_seconds, not on the records' timestamps.
const (
	// maxCaughtUpDelay is the delay up to which a partition has caught up.
	maxCaughtUpDelay = 5 * time.Second
	// minBehindDelay is the delay above which a partition that had caught up is behind again.
	minBehindDelay = 15 * time.Second
)

// progress is the state of all partitions at one sample. If it is neither caught up nor behind, the previous
// conclusion stands.
type progress struct {
	isCaughtUp bool // all partitions have, except for paused and inTransaction
	isBehind   bool // at least one partition is
	// isUndecided means that there is no partition, or one that has not caught up since its assignment.
	isUndecided bool

	paused        []kafka.TopicPartition
	inTransaction []kafka.TopicPartition // they wait only for an open source transaction
}

// progressTracker follows the delay of each partition. The zero value is ready to use.
type progressTracker struct {
	partitions []partitionProgress // parallel to the latest sample's
}

type partitionProgress struct {
	name kafka.TopicPartition
	// targetOffset was the end offset at targetSetAt. It is replaced when the partition reaches it.
	targetOffset int64
	targetSetAt  time.Time
	wasTimely    bool      // the previous target was reached within the maximum delay
	drainedAt    time.Time // when it last had no readable backlog
	hasCaughtUp  bool      // at any time since its assignment
}

func (t *progressTracker) update(cfg *config.Config, stats status.Snapshot, now time.Time) (result progress) {
	t.alignPartitions(stats.Partitions)
	slack := computeCompletionSlack(cfg)
	maxDelay := maxCaughtUpDelay + slack
	result.isCaughtUp = len(stats.Partitions) > 0 && len(stats.Health.ReadinessErrors()) == 0
	result.isUndecided = len(stats.Partitions) == 0
	for index, partition := range stats.Partitions {
		state := &t.partitions[index]
		if partition.Pause != nil {
			result.paused = append(result.paused, state.name)
			*state = partitionProgress{name: state.name}
			continue
		}
		if isLagKnown(partition) {
			state.advanceTarget(partition, maxDelay, now)
			isOverdue := now.Sub(state.targetSetAt) > maxDelay
			if isOverdue && state.drainedAt.Equal(now) {
				result.inTransaction = append(result.inTransaction, partition.TopicPartition)
				state.hasCaughtUp = true
				continue
			}
			if state.wasTimely && !isOverdue {
				state.hasCaughtUp = true
				continue
			}
		}
		delay := state.measureDelay(partition, now)
		result.isCaughtUp = false
		result.isUndecided = result.isUndecided || !state.hasCaughtUp
		isLate := !state.hasCaughtUp && delay > maxDelay
		result.isBehind = result.isBehind || isLate || delay > minBehindDelay+slack
	}
	return result
}

// alignPartitions needs a map only after a rebalance, since an idle relay would spend a tenth of its CPU on lookups.
func (t *progressTracker) alignPartitions(sampled []status.Partition) {
	isSame := func(state partitionProgress, other status.Partition) bool { return state.name == other.TopicPartition }
	if slices.EqualFunc(t.partitions, sampled, isSame) {
		return
	}
	previous := make(map[kafka.TopicPartition]partitionProgress, len(t.partitions))
	for _, state := range t.partitions {
		previous[state.name] = state
	}
	t.partitions = make([]partitionProgress, len(sampled))
	for index, partition := range sampled {
		t.partitions[index] = previous[partition.TopicPartition]
		t.partitions[index].name = partition.TopicPartition
	}
}

func (p *partitionProgress) advanceTarget(partition status.Partition, maxDelay time.Duration, now time.Time) {
	endOffset := partition.Offset + partition.Lag
	if partition.Lag == partition.UnstableLag {
		p.drainedAt = now
	}
	p.targetOffset = min(p.targetOffset, endOffset) // the log may have been truncated
	if partition.Offset >= p.targetOffset {
		p.wasTimely = partition.Lag == 0 || now.Sub(p.targetSetAt) <= maxDelay
		p.targetOffset = endOffset
		p.targetSetAt = now
	}
}

// measureDelay includes the time for which the lag has been unknown, and excludes the wait for an open transaction.
func (p *partitionProgress) measureDelay(partition status.Partition, now time.Time) (delay time.Duration) {
	if partition.Offset < p.targetOffset {
		delay = min(now.Sub(p.targetSetAt), now.Sub(p.drainedAt))
	}
	if !isLagKnown(partition) {
		delay = max(delay, partition.WatermarkAge)
	}
	return delay
}

// computeCompletionSlack returns the time by which cfg itself delays the completion of a record.
func computeCompletionSlack(cfg *config.Config) (slack time.Duration) {
	for _, destination := range cfg.AllDestinations() {
		slack = max(slack, destination.Linger)
	}
	if cfg.Guarantee == config.ExactlyOnce {
		slack += cfg.Source.CommitInterval
	}
	return slack
}
