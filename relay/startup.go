package relay

import (
	"context"

	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/loopfilter"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/relay/internal/destination"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
	"github.com/kafkarelay/kafka-relay/relay/internal/source"
	"github.com/kafkarelay/kafka-relay/relay/internal/stopoffsets"
)

// connect does everything that must precede the first fetch. It waits for
// unavailable clusters, because exiting would only replace the wait with a restart loop.
func (p *pipeline) connect(cleanup *runstate.Cleanup, setStartupError func(error)) error {
	sourceAdmin, err := p.clients.SourceAdmin()
	if err != nil {
		return err
	}
	cleanup.Push(sourceAdmin.Close)
	destinationAdmins, closeAdmins, err := p.clients.OpenAdmins()
	cleanup.Push(closeAdmins)
	if err != nil {
		return err
	}
	connectTopics, err := p.mode.openTopics(p, destinationAdmins, cleanup)
	if err != nil {
		return err
	}

	ctx := p.run.Context
	defer setStartupError(nil)
	if err := p.openState(sourceAdmin, destinationAdmins, cleanup, setStartupError); err != nil {
		return err
	}
	err = retry.Do(ctx, setStartupError, func() (err error) {
		p.guarantee, err = openGuarantee(p.run, p.clients, sourceAdmin, cleanup)
		return err
	})
	if err != nil {
		return err
	}
	if p.resolver != nil {
		p.guarantee = newResumingGuarantee(p.guarantee, p.resolver)
	}
	return retry.Do(ctx, setStartupError, func() (err error) {
		p.source = &source.Source{Admin: p.guarantee.Admin(), Run: p.run, FindProblem: p.mode.findSourceProblem}
		if p.routing, err = connectTopics(ctx); err != nil {
			return err
		}
		if err := p.connectDestinations(ctx, destinationAdmins); err != nil {
			return err
		}
		if err := p.mode.prepareOffsets(ctx, p); err != nil {
			return err
		}
		// After prepareOffsets, so that a mistyped group creates no state topic.
		if err := p.prepareState(ctx); err != nil || !p.run.Config.StopAtEnd {
			return err
		}
		p.stopOffsets, err = stopoffsets.Find(ctx, p.source, p.clients, p.topology.WaitForRecovery)
		return err
	})
}

// connectDestinations takes the admins of the Kafka destinations by name.
func (p *pipeline) connectDestinations(ctx context.Context, admins map[string]kafka.Admin) error {
	clusters := make(map[string]loopfilter.Cluster)
	for name, admin := range admins {
		destinationTopics := p.routing.Destination(name)
		clusters[name] = loopfilter.Cluster{
			ID:             func() string { return destinationTopics.ClusterInfo().ID },
			Admin:          admin,
			OpenGroupAdmin: p.clients.Destinations[name].GroupAdmin,
		}
	}
	p.loopFilter = loopfilter.New(p.run.Config, p.plan, p.routing.SourceName(), clusters, p.run.Log)
	p.topology = destination.NewTopology(destination.Options{
		Run:                 p.run,
		Clients:             p.clients,
		Topics:              p.routing,
		Routes:              p.plan.Routes(),
		Limits:              client.ComputeMemoryLimits(*p.run.Config),
		CountBufferedBytes:  func() int { return p.queue.Budget.Used() },
		OpenPool:            p.guarantee.OpenPool,
		CheckCompactedTopic: p.mode.checkCompactedTopic,
	})
	return p.topology.Connect(ctx)
}

// prepareGroupOffsets makes the consumer group's offsets those that readers must start from.
func (p *pipeline) prepareGroupOffsets(ctx context.Context) error {
	cache := p.source.Topics
	if err := cache.CheckFirstCopy(ctx, p.source.ListSelectedTopics()); err != nil {
		return err
	}
	// After CheckFirstCopy, so that a mistyped group creates no lease topics.
	if err := p.guarantee.OnTopicsRefreshed(ctx, cache); err != nil {
		return err
	}
	committed, err := p.source.FetchCommittedOffsets(ctx, cache.ReadyPartitions())
	if err != nil {
		return err
	}
	if err := p.guarantee.MigrateOffsets(ctx, cache, committed); err != nil {
		return err
	}
	return p.source.CommitStartOffsets(ctx, committed, p.clients.Seek)
}
