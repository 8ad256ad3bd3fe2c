package resume

import (
	"context"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

// Inspect returns the Resolver with which a relay would start now, for a command. It writes nothing.
func Inspect(
	ctx context.Context, cfg *config.Config, clients client.Factory, source, destination kafka.Admin, log *zap.Logger,
) (*Resolver, error) {
	var store *syncstate.Store
	if cfg.Sync.UsesStateTopic() {
		store = clients.NewStateStore(cfg, destination, log)
		defer store.Close()
		if err := store.RefreshIfExists(ctx); err != nil {
			return nil, err
		}
	}
	resolver := NewResolver(cfg, clients, source, destination, store, log)
	return resolver, resolver.PlanStart(ctx)
}

// FindFence returns the relay's own fence, unless there is none or the planned start supersedes it.
func (r *Resolver) FindFence() *syncstate.Fence {
	if r.store == nil {
		return nil
	}
	fence := r.store.Fence()
	if fence == nil || fence.Epoch < r.Start().GetEpoch() {
		return nil
	}
	return fence
}
