package relay

import (
	"context"
	"errors"
	"sync"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/resume"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/relay/internal/fence"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

// openState returns once no fence applies, and it is known where a failback starts. It precedes all other requests,
// so that a fenced relay changes nothing, and says so even while its source is down.
func (p *pipeline) openState(
	source kafka.Admin, destinations map[string]kafka.Admin, cleanup *runstate.Cleanup, setStartupError func(error),
) error {
	cfg := p.run.Config
	name := cfg.AllDestinations()[0].Name
	unleased := p.clients
	fencedConfig := p.mode.findFencedConfig()
	if fencedConfig != nil {
		// A broker serves each connection in order, so a slow request of a shared admin would delay the renewal.
		admin, err := unleased.Destinations[name].SyncAdmin()
		if err != nil {
			return err
		}
		cleanup.Push(admin.Close)
		p.lease = &p.guard.Lease
		p.clients = p.lease.WrapClients(unleased)
		p.store = p.clients.NewStateStore(fencedConfig, admin, p.run.Log)
		cleanup.Push(p.store.Close)
	}
	if resume.IsNeeded(cfg) {
		p.resolver = resume.NewResolver(cfg, unleased, source, destinations[name], p.store, p.run.Log)
	}
	if p.store != nil {
		if err := p.guard.WaitUntilUnfenced(p.store, p.trySupersedeFence, setStartupError); err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(context.Background())
		var renewal sync.WaitGroup
		renewal.Go(func() { p.guard.RunRenewalLoop(ctx, p.store) })
		cleanup.Push(renewal.Wait)
		cleanup.Push(cancel)
	}
	if p.resolver == nil {
		return nil
	}
	return retry.Do(p.run.Context, setStartupError, func() error { return p.resolver.PlanStart(p.run.Context) })
}

// trySupersedeFence stores the start of a failback if the opposite relay's fence is later than this relay's.
func (p *pipeline) trySupersedeFence(ctx context.Context) error {
	if p.resolver == nil {
		return nil
	}
	err := p.resolver.PlanStart(ctx)
	if errors.Is(err, resume.ErrOppositeNotFenced) { // it is copying back
		return nil
	}
	if err != nil || p.resolver.FindFence() != nil {
		return err
	}
	return p.resolver.ApplyStart(ctx)
}

// prepareState creates the state topic, stores the start of a failback, and acquires the lease.
func (p *pipeline) prepareState(ctx context.Context) error {
	if p.store != nil {
		destination := p.routing.Destination(p.run.Config.AllDestinations()[0].Name)
		if err := syncstate.EnsureTopic(ctx, destination, p.store.Topic()); err != nil {
			return err
		}
		if err := p.acquireLease(ctx); err != nil {
			return err
		}
	}
	if p.resolver == nil {
		return nil
	}
	// Until the start is stored, failover --unfence can lift the opposite fence, and an outage may have passed.
	if p.store != nil && p.store.Start().GetEpoch() < p.resolver.Start().GetEpoch() {
		if err := p.resolver.PlanStart(ctx); err != nil {
			return err
		}
	}
	return p.resolver.ApplyStart(ctx)
}

// acquireLease tolerates the errors of a topic that has just been created, and a first read that outlasts the lease.
func (p *pipeline) acquireLease(ctx context.Context) error {
	const maxAttempts = 5
	for attempt := 1; ; attempt++ {
		err := p.guard.Renew(ctx, p.store)
		if err == nil && !p.lease.IsValid() {
			err = fence.ErrLeaseExpired
		}
		if err == nil || attempt == maxAttempts || !retry.Sleep(ctx, retry.Backoff(attempt)) {
			return err
		}
	}
}

// resumingGuarantee adds the offsets of a [resume.Resolver] to those that a guarantee has committed.
type resumingGuarantee struct {
	guarantee
	resolver *resume.Resolver
	admin    kafka.Admin
}

func newResumingGuarantee(inner guarantee, resolver *resume.Resolver) resumingGuarantee {
	return resumingGuarantee{guarantee: inner, resolver: resolver, admin: resolver.WrapAdmin(inner.Admin())}
}

func (g resumingGuarantee) Admin() kafka.Admin { return g.admin }

func (g resumingGuarantee) FetchResumeOffsets(
	ctx context.Context, partitions []kafka.TopicPartition,
) (kafka.CommittedOffsets, error) {
	return g.resolver.FetchOffsets(ctx, partitions, g.guarantee.FetchResumeOffsets)
}
