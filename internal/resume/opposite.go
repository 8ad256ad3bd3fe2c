package resume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// ErrOppositeNotFenced reports that a failback cannot start yet.
var ErrOppositeNotFenced = errors.New("the relay that writes to the source is not fenced")

// Opposites are the stores of the relays that have written to a relay's source topics from its destination.
type Opposites []*syncstate.Store

// FindOpposites reads the state topics on cfg's source. An empty destinationID matches every cluster.
func FindOpposites(
	ctx context.Context, cfg *config.Config, source syncstate.Clients, destinationID string, log *zap.Logger,
) (Opposites, error) {
	stores, err := syncstate.ReadStores(ctx, source, log)
	return slices.DeleteFunc(stores, func(store *syncstate.Store) bool {
		return !isOpposite(store, cfg, destinationID)
	}), err
}

func isOpposite(store *syncstate.Store, cfg *config.Config, destinationID string) bool {
	var written []string
	states := store.ListPartitions() // some may be from a source cluster that has been replaced
	for _, state := range states {
		if destinationID == "" || state.SourceCluster == destinationID {
			written = append(written, state.DestinationTopic)
		}
	}
	if len(states) > 0 && len(written) == 0 {
		return false
	}
	if fence := store.Fence(); fence != nil {
		written = slices.AppendSeq(written, maps.Keys(fence.TopicIDs))
	}
	return slices.ContainsFunc(written, cfg.Source.SelectsTopic)
}

// MergeFences returns a start with only the fences' part set, or nil if o is empty. For a topic that several fences
// have, the latest applies. It fails unless all are fenced, since the records would be copied in a cycle.
func (o Opposites) MergeFences() (*syncstate.Start, error) {
	for _, store := range o {
		fence := store.Fence()
		if fence == nil {
			return nil, topics.NewConfigErrorf("source.start is failover, but %w; "+
				"run kafka-relay failover --apply with its settings, "+
				"or if it no longer exists, delete topic %s on the source", ErrOppositeNotFenced, store.Topic())
		}
		if fence.EndOffsets == nil {
			return nil, fmt.Errorf("the failover in topic %s on the source has not finished; "+
				"if it was interrupted, run kafka-relay failover --apply again", store.Topic())
		}
	}
	if len(o) == 0 {
		return nil, nil
	}
	slices.SortStableFunc(o, func(a, b *syncstate.Store) int { return cmp.Compare(a.Fence().Epoch, b.Fence().Epoch) })
	start := &syncstate.Start{TopicIDs: make(map[string]string), SourceOffsets: make(syncstate.TopicOffsets)}
	for _, store := range o {
		fence := store.Fence()
		start.Epoch = fence.Epoch
		start.FenceTime = fence.Time
		maps.Copy(start.TopicIDs, fence.TopicIDs)
		maps.Copy(start.SourceOffsets, fence.EndOffsets)
	}
	return start, nil
}

// findReplicatedEnd returns the offset below which the opposite relays had nothing left to copy from partition,
// which belongs to the topic with topicID.
func (o Opposites) findReplicatedEnd(partition kafka.TopicPartition, topicID string) (end int64) {
	for _, store := range o {
		if state := store.FindPartition(partition); state != nil && kafka.SameTopicID(state.TopicID, topicID) {
			end = max(end, state.Committed, state.Delivered)
		}
		if start := store.Start(); start != nil && kafka.SameTopicID(start.TopicIDs[partition.Topic], topicID) {
			end = max(end, start.SourceOffsets.Find(partition))
		}
	}
	return end
}
