package relay

import (
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/relay/internal/groupsync"
	"github.com/kafkarelay/kafka-relay/relay/internal/reader"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

// openGroupSync makes no requests, and does nothing without sync.groups.
func (p *pipeline) openGroupSync(cleanup *runstate.Cleanup) error {
	cfg := p.run.Config
	if !cfg.Sync.HasGroups() {
		return nil
	}
	destination, err := p.clients.Destinations[cfg.AllDestinations()[0].Name].SyncAdmin()
	if err != nil {
		return err
	}
	cleanup.Push(destination.Close)
	source, err := p.clients.SyncAdmin()
	if err != nil {
		return err
	}
	cleanup.Push(source.Close)
	p.groupSync = groupsync.New(groupsync.Options{
		Run:         p.run,
		Topics:      p.routing,
		Source:      syncstate.Clients{Admin: source, Fetcher: p.clients.StateFetcher},
		Destination: destination,
		Store:       p.store,
		CanWrite:    p.lease.IsValid,
	})
	return nil
}

// getReaderGroupSync returns a nil interface without sync.groups.
func (p *pipeline) getReaderGroupSync() reader.GroupSync {
	if p.groupSync == nil {
		return nil
	}
	return p.groupSync
}

func (p *pipeline) runWithGroupSync(runReaders func() error) error {
	if p.groupSync == nil {
		return runReaders()
	}
	return p.groupSync.Run(runReaders)
}
