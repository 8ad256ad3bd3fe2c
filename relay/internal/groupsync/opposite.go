package groupsync

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

// oppositeRelays follows the state topics of the relays that copy from this relay's destination to its source.
// One goroutine at a time may call refresh and close. Any may call find.
type oppositeRelays struct {
	clients syncstate.Clients // of the source
	log     *zap.Logger
	// sourceID and destinationID are the ids of this relay's clusters.
	sourceID, destinationID string

	stores   map[string]*syncstate.Store // by topic; nil for that of a relay from another cluster
	listedAt time.Time
	found    atomic.Pointer[[]*syncstate.Store]
}

// refresh looks for new state topics once in each listInterval, and at each call until it has found a relay.
func (o *oppositeRelays) refresh(ctx context.Context, listInterval time.Duration) error {
	if len(o.loadFound()) == 0 || time.Since(o.listedAt) >= listInterval {
		if err := o.updateTopics(ctx); err != nil {
			return err
		}
	}
	var found []*syncstate.Store
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(o.stores)) {
		store := o.stores[name]
		if store == nil {
			continue
		}
		errs = append(errs, store.RefreshIfExists(ctx))
		states := store.ListPartitions()
		if slices.ContainsFunc(states, o.isOppositeDirection) {
			found = append(found, store)
		} else if len(states) > 0 {
			store.Close()
			o.stores[name] = nil
		}
	}
	o.found.Store(&found)
	return errors.Join(errs...)
}

func (o *oppositeRelays) updateTopics(ctx context.Context) error {
	names, err := syncstate.ListTopics(ctx, o.clients.Admin)
	if err != nil {
		return err
	}
	o.listedAt = time.Now()
	for _, name := range names {
		if _, found := o.stores[name]; !found {
			o.stores[name] = syncstate.NewStore(name, o.clients, o.log)
		}
	}
	return nil
}

func (o *oppositeRelays) loadFound() []*syncstate.Store {
	if found := o.found.Load(); found != nil {
		return *found
	}
	return nil
}

func (o *oppositeRelays) isOppositeDirection(state *syncstate.Partition) bool {
	return state.SourceCluster == o.destinationID && state.DestinationCluster == o.sourceID
}

// find returns the most advanced state that copies own's destination partition to its source partition, and the fence
// of that relay. Either may be nil.
func (o *oppositeRelays) find(own *syncstate.Partition) (opposite *syncstate.Partition, fence *syncstate.Fence) {
	for _, store := range o.loadFound() {
		state := store.FindPartition(own.Destination())
		if state != nil && o.isOppositeDirection(state) && state.DestinationTopic == own.Topic &&
			kafka.SameTopicID(state.TopicID, own.DestinationTopicID) &&
			kafka.SameTopicID(state.DestinationTopicID, own.TopicID) &&
			(opposite == nil || state.Committed > opposite.Committed) {
			opposite = state
			fence = store.Fence()
		}
	}
	return opposite, fence
}

func (o *oppositeRelays) close() {
	for _, store := range o.stores {
		if store != nil {
			store.Close()
		}
	}
}
