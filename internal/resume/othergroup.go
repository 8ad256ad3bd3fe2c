package resume

import (
	"cmp"
	"context"
	"slices"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// checkNoOtherGroup fails if source.group has no state yet, and another group has copied the same topics.
// A mistyped source.group would miss that group's fence and progress, and copy everything since the failback again.
func (r *Resolver) checkNoOtherGroup(ctx context.Context) error {
	if r.store == nil || r.store.Start() != nil || len(r.store.ListPartitions()) > 0 {
		return nil
	}
	source, err := r.source.DescribeCluster(ctx)
	if err != nil {
		return err
	}
	fetcher := r.clients.Destinations[r.config.AllDestinations()[0].Name].StateFetcher
	stores, err := syncstate.ReadStores(ctx, syncstate.Clients{Admin: r.destination, Fetcher: fetcher}, r.log)
	if err != nil { // a failback requires no ACLs for the destination's other state topics
		r.log.Warn("cannot check whether source.group is mistyped", zap.Error(err))
		return ctx.Err()
	}
	sourceName := cmp.Or(r.config.Source.Name, source.ID)
	isSameCopy := func(state *syncstate.Partition) bool {
		return state.SourceCluster == source.ID && r.config.Source.SelectsTopic(state.Topic) &&
			state.DestinationTopic == r.config.MapTopic(state.Topic, sourceName)
	}
	for _, store := range stores {
		if store.Topic() != r.store.Topic() && slices.ContainsFunc(store.ListPartitions(), isSameCopy) {
			return topics.NewConfigErrorf("source.start is failover and group %s has no state, but another group has "+
				"copied the same topics; correct RELAY_SOURCE_GROUP if it is mistyped, "+
				"or if that relay no longer exists, delete topic %s on the destination",
				r.config.Source.Group, store.Topic())
		}
	}
	return nil
}
