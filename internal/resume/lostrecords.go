package resume

import (
	"context"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// checkNoLostRecords fails if the group's offset from before the failover is above start. The source has then lost
// relayed records in its crash, and resuming at that offset would skip the new records that reuse their offsets.
func (r *Resolver) checkNoLostRecords(ctx context.Context, start *syncstate.Start) error {
	if r.store == nil {
		return nil
	}
	var truncated []kafka.TopicPartition
	for _, state := range r.store.ListPartitions() {
		topicID, isFenced := start.TopicIDs[state.Topic]
		if isFenced && kafka.SameTopicID(state.TopicID, topicID) &&
			state.Committed > start.SourceOffsets.Find(state.Source()) {
			truncated = append(truncated, state.Source())
		}
	}
	if len(truncated) == 0 {
		return nil
	}
	commits, err := r.source.FetchCommittedOffsets(ctx, truncated)
	if err != nil {
		return err
	}
	for _, partition := range truncated {
		fenceOffset := start.SourceOffsets.Find(partition)
		if commits[partition].Offset > fenceOffset {
			return topics.NewConfigErrorf("source.start is failover, but the source has lost records of %s: group %s "+
				"is at offset %d, above the fence's %d; reset the group to earliest, so that it starts at the fence, "+
				"and under exactly_once also delete its lease topics",
				partition, r.config.Source.Group, commits[partition].Offset, fenceOffset)
		}
	}
	return nil
}
