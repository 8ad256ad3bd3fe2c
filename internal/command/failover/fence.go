package failover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// leaseWait allows for clocks that run at different rates, and for the replication of the last requests.
const leaseWait = syncstate.LeaseDuration + 500*time.Millisecond

var errFenceRemoved = errors.New("the fence was lifted or superseded while this command ran; run it again")

// logEnds is a sample of the destination topics.
type logEnds struct {
	topics  map[string]kafka.Topic
	offsets kafka.Offsets // omits the partitions without a leader
}

func (s *Standby) sampleEnds(ctx context.Context) (ends logEnds, err error) {
	if ends.topics, err = s.describeTopics(ctx); err != nil {
		return ends, err
	}
	ends.offsets, err = kafka.ListOnlineHighWatermarks(ctx, s.admin, ends.listPartitions())
	return ends, err
}

func (e logEnds) listPartitions() []kafka.TopicPartition {
	partitions := topics.ListPartitions(slices.Collect(maps.Values(e.topics)))
	slices.SortFunc(partitions, kafka.TopicPartition.Compare)
	return partitions
}

func (e logEnds) collectTopicIDs() map[string]string {
	ids := make(map[string]string)
	for name, topic := range e.topics {
		ids[name] = topic.ID
	}
	return ids
}

// ensureFence returns once a fence with end offsets applies. It never changes such a fence.
func (s *Standby) ensureFence(ctx context.Context) error {
	isResumed := s.store.Fence() != nil
	if isResumed && s.store.Fence().EndOffsets != nil {
		return nil
	}
	if !isResumed {
		if err := s.beginFence(ctx); err != nil {
			return err
		}
	}
	if s.OnWait != nil {
		s.OnWait(leaseWait)
	}
	if !retry.Sleep(ctx, leaseWait) {
		return ctx.Err()
	}
	ends, err := s.sampleEnds(ctx)
	if err != nil {
		return err
	}
	if err := s.store.Refresh(ctx); err != nil {
		return err
	}
	fence := s.store.Fence()
	switch {
	case fence == nil:
		return errFenceRemoved
	case fence.EndOffsets != nil: // a concurrent command has finished first
		return nil
	}
	return s.writeFence(ctx, s.completeFence(*fence, ends, isResumed))
}

func (s *Standby) beginFence(ctx context.Context) error {
	ends, err := s.sampleEnds(ctx)
	if err != nil {
		return err
	}
	// The Unix time orders this fence after the opposite relay's even if this relay has no start with that epoch.
	now := time.Now().UTC().Truncate(time.Millisecond)
	fence := syncstate.Fence{
		Epoch: max(s.store.NextEpoch(), now.Unix()), Time: now,
		TopicIDs: ends.collectTopicIDs(), InitialOffsets: make(syncstate.TopicOffsets),
	}
	for partition, end := range ends.offsets {
		fence.InitialOffsets.Raise(partition, end)
	}
	return s.writeFence(ctx, fence)
}

// completeFence returns fence with its end offsets. After an interruption, applications may have written since the
// fence began, and a failback must not skip their records. It then uses the highest offset that is known to precede
// them, as it does for a partition without a leader.
func (s *Standby) completeFence(fence syncstate.Fence, ends logEnds, isResumed bool) syncstate.Fence {
	lowerBounds := make(syncstate.TopicOffsets)
	for _, state := range s.listCurrentStates(ends.topics) {
		lowerBounds.Raise(state.Destination(), state.Runs.DestinationEnd())
	}
	completed := syncstate.Fence{
		Epoch: fence.Epoch, Time: fence.Time,
		TopicIDs: ends.collectTopicIDs(), EndOffsets: make(syncstate.TopicOffsets),
	}
	var inexact []kafka.TopicPartition
	for _, partition := range ends.listPartitions() {
		if kafka.SameTopicID(fence.TopicIDs[partition.Topic], ends.topics[partition.Topic].ID) {
			lowerBounds.Raise(partition, fence.InitialOffsets.Find(partition))
		}
		end, hasLeader := ends.offsets[partition]
		if !hasLeader || isResumed && end > lowerBounds.Find(partition) {
			end = lowerBounds.Find(partition)
			inexact = append(inexact, partition)
		}
		completed.EndOffsets.Raise(partition, end)
	}
	if len(inexact) > 0 {
		s.warnings = append(s.warnings, fmt.Sprintf("a failback may copy some replicated records back from these "+
			"partitions, which have no leader or were written after an interrupted failover: %s",
			kafka.FormatPartitions(inexact)))
	}
	return completed
}
