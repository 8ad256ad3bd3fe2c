package aclsync

import (
	"context"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

// SourceStates follows the state topics on the source, which belong to the relays that write to it.
// It is not safe for concurrent use.
type SourceStates struct {
	clients syncstate.Clients
	log     *zap.Logger
	stores  map[string]*syncstate.Store // by topic
}

// NewSourceStates makes no requests. The caller must call Close.
func NewSourceStates(clients syncstate.Clients, log *zap.Logger) *SourceStates {
	return &SourceStates{clients, log, make(map[string]*syncstate.Store)}
}

// Read implements [Syncer.ReadSourceStates].
func (s *SourceStates) Read(ctx context.Context) (states []*syncstate.ACL, _ error) {
	topics, err := syncstate.ListTopics(ctx, s.clients.Admin)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(s.stores, func(topic string, store *syncstate.Store) bool {
		if slices.Contains(topics, topic) {
			return false
		}
		store.Close()
		return true
	})
	for _, topic := range topics {
		if s.stores[topic] == nil {
			s.stores[topic] = syncstate.NewStore(topic, s.clients, s.log)
		}
		if err := s.stores[topic].Refresh(ctx); err != nil {
			return nil, err
		}
		states = append(states, s.stores[topic].ListACLs()...)
	}
	return states, nil
}

// Close closes the fetchers.
func (s *SourceStates) Close() {
	for _, store := range s.stores {
		store.Close()
	}
}
