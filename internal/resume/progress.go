package resume

import (
	"context"
	"maps"
	"slices"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

// findProgress returns the states of those partitions whose stored progress still describes both of their topics.
// Without topic ids there is none, because missing offsets are then the only sign of a recreated source topic.
func (r *Resolver) findProgress(
	ctx context.Context, partitions []kafka.TopicPartition,
) (states []*syncstate.Partition, _ error) {
	if r.store == nil {
		return nil, nil
	}
	var sources, destinations []kafka.TopicPartition
	epoch := r.Start().GetEpoch()
	for _, partition := range partitions {
		state := r.store.FindPartition(partition)
		if state != nil && state.Epoch == epoch && state.TopicID != kafka.UnknownTopicID {
			states = append(states, state)
			sources = append(sources, partition)
			destinations = append(destinations, state.Destination())
		}
	}
	sourceTopics, err := describeTopicsOf(ctx, r.source, sources)
	if err != nil {
		return nil, err
	}
	destinationTopics, err := describeTopicsOf(ctx, r.destination, destinations)
	return slices.DeleteFunc(states, func(state *syncstate.Partition) bool {
		copied, exists := destinationTopics[state.DestinationTopic]
		return sourceTopics[state.Topic].ID != state.TopicID ||
			!exists || !kafka.SameTopicID(copied.ID, state.DestinationTopicID)
	}), err
}

// restoreCommit also restores the partitioning rule, which for a partition with a state is preserve.
func (r *Resolver) restoreCommit(state *syncstate.Partition) kafka.OffsetAndMetadata {
	r.logRestoreOnce.Do(func() { r.log.Warn(logevent.ProgressRestored) })
	rule := checkpoint.CommitMetadata{}.WithRule("", state.DestinationTopic, string(config.PartitionPreserve))
	return newRestoredCommit(state.Committed, state.TopicID, rule)
}

// candidate is a source offset that duplicates nothing if the destination partition ends at or below maxEnd.
type candidate struct {
	commit      kafka.OffsetAndMetadata
	destination kafka.TopicPartition
	maxEnd      int64
}

// restoreWithoutDuplicates is [lease.OffsetStore.RestoreExpired]. The stored progress can be older than the last
// transaction, so it is used only if nothing has been appended to the destination partition since.
func (r *Resolver) restoreWithoutDuplicates(
	ctx context.Context, partitions []kafka.TopicPartition,
) (kafka.CommittedOffsets, error) {
	candidates, err := r.listStartCandidates(ctx, partitions)
	if err != nil {
		return nil, err
	}
	states, err := r.findProgress(ctx, partitions)
	if err != nil {
		return nil, err
	}
	for _, state := range states {
		maxEnd := candidates[state.Source()].maxEnd
		if len(state.Runs) > 0 {
			maxEnd = state.Runs.DestinationEnd() + 1 // the transaction marker
		}
		candidates[state.Source()] = candidate{r.restoreCommit(state), state.Destination(), maxEnd}
	}
	var destinations []kafka.TopicPartition
	for next := range maps.Values(candidates) {
		destinations = append(destinations, next.destination)
	}
	ends, err := kafka.ListOnlineHighWatermarks(ctx, r.destination, destinations)
	commits := make(kafka.CommittedOffsets)
	for partition, next := range candidates {
		if end, found := ends[next.destination]; found && end <= next.maxEnd {
			commits[partition] = next.commit
		}
	}
	return commits, err
}

// listStartCandidates returns the offsets of the failback's start, where the destination's ends from then are known.
func (r *Resolver) listStartCandidates(
	ctx context.Context, partitions []kafka.TopicPartition,
) (map[kafka.TopicPartition]candidate, error) {
	candidates := make(map[kafka.TopicPartition]candidate)
	start := r.Start()
	if start == nil || start.DestinationOffsets == nil {
		return candidates, nil
	}
	sourceName, err := r.findSourceName(ctx)
	if err != nil {
		return nil, err
	}
	for _, partition := range partitions {
		destination := partition
		destination.Topic = r.config.MapTopic(partition.Topic, sourceName)
		topicID, found := start.TopicIDs[partition.Topic]
		if found {
			commit := newRestoredCommit(start.SourceOffsets.Find(partition), topicID, checkpoint.CommitMetadata{})
			candidates[partition] = candidate{commit, destination, start.DestinationOffsets.Find(destination)}
		}
	}
	return candidates, nil
}
