// Package failover fences a relay and commits its last translated offsets. It needs only the destination.
package failover

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// writeTimeout bounds a write to the state topic, which would otherwise be retried for the whole of an outage.
const writeTimeout = 30 * time.Second

// Standby is a relay's destination, with its state topic. It is not safe for concurrent use.
type Standby struct {
	// OnWait, if set, is called before a wait of duration for the leases of running relays.
	OnWait func(duration time.Duration)

	config   *config.Config
	clients  client.Factory
	admin    kafka.Admin
	store    *syncstate.Store
	log      *zap.Logger
	warnings []string
}

// Open reads the state topic. After a success, the caller must call Close.
func Open(ctx context.Context, cfg *config.Config, clients client.Factory, log *zap.Logger) (*Standby, error) {
	if !cfg.Sync.UsesStateTopic() {
		return nil, topics.NewConfigErrorf("a relay without sync.groups or sync.acls keeps no state on the " +
			"destination, and cannot be fenced; run this command with the relay's settings")
	}
	admin, err := clients.Destinations[cfg.AllDestinations()[0].Name].GroupAdmin(cfg.Source.Group)
	if err != nil {
		return nil, err
	}
	s := &Standby{config: cfg, clients: clients, admin: admin, store: clients.NewStateStore(cfg, admin, log), log: log}
	if _, err = admin.DescribeCluster(ctx); err == nil { // it reports a wrong address quickly
		err = s.store.Refresh(ctx)
	}
	if errors.Is(err, syncstate.ErrNoTopic) {
		err = topics.NewConfigErrorf("the destination has no topic %s, so no relay of group %s has run with sync; "+
			"check RELAY_SOURCE_GROUP and RELAY_DESTINATION_BROKERS", s.store.Topic(), cfg.Source.Group)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close closes the clients.
func (s *Standby) Close() {
	s.store.Close()
	s.admin.Close()
}

// describeTopics returns the existing destination topics of the relay. The settings cover those that are too new to
// have a state.
func (s *Standby) describeTopics(ctx context.Context) (map[string]kafka.Topic, error) {
	sourceName := s.config.Source.Name
	names := make(map[string]bool)
	for _, state := range s.store.ListPartitions() {
		names[state.DestinationTopic] = true
		sourceName = cmp.Or(sourceName, state.SourceCluster)
	}
	return topics.DescribeDestinationTopics(ctx, s.admin, s.config, sourceName, names)
}

// listCurrentStates omits the states from before the latest failback, and those of deleted destination topics.
func (s *Standby) listCurrentStates(existing map[string]kafka.Topic) []*syncstate.Partition {
	epoch := s.store.Start().GetEpoch()
	return slices.DeleteFunc(s.store.ListPartitions(), func(state *syncstate.Partition) bool {
		topic, exists := existing[state.DestinationTopic]
		return state.Epoch != epoch || !exists || !kafka.SameTopicID(topic.ID, state.DestinationTopicID)
	})
}

// writeFence returns once the view includes fence.
func (s *Standby) writeFence(ctx context.Context, fence syncstate.Fence) error {
	writeCtx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := s.store.Write(writeCtx, syncstate.PutFence(fence)); err != nil {
		return err
	}
	return s.store.Refresh(ctx)
}
