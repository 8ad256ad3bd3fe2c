package client

import (
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

// NewStateStore returns the store of the relay with cfg. admin is that of its only destination.
func (f Factory) NewStateStore(cfg *config.Config, admin kafka.Admin, log *zap.Logger) *syncstate.Store {
	destination := f.Destinations[cfg.AllDestinations()[0].Name]
	clients := syncstate.Clients{Admin: admin, Fetcher: destination.StateFetcher, Producer: destination.Producer}
	return syncstate.NewStore(syncstate.FormatTopicName(cfg.Source.Group), clients, log)
}
