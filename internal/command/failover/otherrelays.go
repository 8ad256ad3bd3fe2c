package failover

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

// describeUnfencedRelays returns a warning for each unfenced relay that has written to the fenced topics, as one has
// if source.group is outdated. It ignores errors, since a failover requires no ACLs for other state topics.
func (s *Standby) describeUnfencedRelays(ctx context.Context) (warnings []string) {
	fence := s.store.Fence()
	if fence == nil { // it has been lifted concurrently
		return nil
	}
	const readTimeout = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	fetcher := s.clients.Destinations[s.config.AllDestinations()[0].Name].StateFetcher
	stores, _ := syncstate.ReadStores(ctx, syncstate.Clients{Admin: s.admin, Fetcher: fetcher}, s.log)
	isOfFencedTopic := func(state *syncstate.Partition) bool {
		_, found := fence.TopicIDs[state.DestinationTopic]
		return found
	}
	for _, store := range stores {
		if store.Fence() == nil && slices.ContainsFunc(store.ListPartitions(), isOfFencedTopic) {
			warnings = append(warnings, fmt.Sprintf("a relay with another source.group has written to the same "+
				"topics, and is not fenced; run this command with its settings, "+
				"or if it no longer exists, delete topic %s on the destination", store.Topic()))
		}
	}
	return warnings
}
