package relay

import (
	"context"
	"sync"

	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/forwarding"
	"github.com/kafkarelay/kafka-relay/internal/loopfilter"
	"github.com/kafkarelay/kafka-relay/internal/ratelimit"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/resume"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/internal/destination"
	"github.com/kafkarelay/kafka-relay/relay/internal/fence"
	"github.com/kafkarelay/kafka-relay/relay/internal/groupsync"
	"github.com/kafkarelay/kafka-relay/relay/internal/health"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/internal/metadatasync"
	"github.com/kafkarelay/kafka-relay/relay/internal/reader"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
	"github.com/kafkarelay/kafka-relay/relay/internal/source"
	"github.com/kafkarelay/kafka-relay/relay/internal/stopoffsets"
	"github.com/kafkarelay/kafka-relay/relay/internal/twoway"
	"github.com/kafkarelay/kafka-relay/relay/internal/worker"
)

// pipeline holds the components of a run. Each field is set once, before start returns.
type pipeline struct {
	run      *runstate.Run
	steps    chain.Plan // the user's
	clients  client.Factory
	mode     mode
	watchdog *health.Watchdog
	guard    *fence.Guard
	gate     *dispatchGate

	// Set by buildChains.
	plan   chain.Plan     // steps, and those of two_way
	chains []*chain.Chain // one for each worker

	// Set by openState. Without a state topic, store and lease are nil. A replay has no resolver.
	store    *syncstate.Store
	lease    *fence.Lease
	resolver *resume.Resolver

	// Set by connect.
	guarantee   guarantee
	source      *source.Source
	routing     *topics.MetadataCache // maps source topics to destination topics
	topology    *destination.Topology
	loopFilter  *loopfilter.Filter
	stopOffsets *stopoffsets.Tracker

	// Set by openMetadataSync.
	metadataSync *metadatasync.Syncer

	// Set by start.
	queue     *inflight.Queue
	forwarder *forwarding.Forwarder
	readers   *reader.Supervisor

	// Set by openGroupSync. It is nil without sync.groups.
	groupSync *groupsync.Syncer
}

// buildChains precedes connect, so that a step which cannot be built fails the run without a wait for the clusters.
func (p *pipeline) buildChains(cleanup *runstate.Cleanup) error {
	p.plan = p.steps
	if p.run.Config.TwoWay {
		p.plan = twoway.AddSteps(p.steps, p.run.Config, func() *topics.MetadataCache { return p.routing })
	}
	for range p.run.Config.Workers {
		steps, err := p.plan.Build()
		if err != nil {
			return err
		}
		cleanup.Push(func() { p.run.Fail(steps.Close()) })
		p.chains = append(p.chains, steps)
	}
	return nil
}

// openMetadataSync syncs once in a run with stop_at_end, whose exit code 0 must also cover the configs and ACLs.
func (p *pipeline) openMetadataSync(cleanup *runstate.Cleanup) error {
	p.metadataSync = metadatasync.New(metadatasync.Options{
		Run: p.run, Source: p.source, Clients: p.clients, Store: p.store, MayWrite: p.lease.IsValid,
	})
	cleanup.Push(p.metadataSync.Close)
	if !p.run.Config.StopAtEnd {
		return nil
	}
	return p.metadataSync.SyncOnce(p.run.Context)
}

// start starts the workers and the background loops, and constructs the readers' supervisor.
func (p *pipeline) start(cleanup *runstate.Cleanup) {
	cfg := p.run.Config
	p.mode.onActivated()
	p.source.LogExclusions()
	errorLimiter := ratelimit.NewErrorLimiter(cfg.ErrorLimit)
	limits := client.ComputeMemoryLimits(*cfg)
	p.forwarder = forwarding.New(cfg, p.steps, p.routing, limits)
	p.queue = inflight.NewQueue(p.run, inflight.QueueOptions{
		BudgetBytes:      limits.Records,
		OneToOne:         p.steps.Traits().OneToOne,
		AllowBadRecord:   func(input record.Source) bool { return p.guarantee.AllowBadRecord(errorLimiter, input) },
		ReportBadRecords: p.mode.reportBadRecords,
		HashSource:       p.mode.newSourceHasher(),
	})
	p.readers = reader.NewSupervisor(&reader.Options{
		Run:          p.run,
		Source:       p.source,
		Clients:      p.clients,
		Guarantee:    gatedGuarantee{p.guarantee, p.gate},
		Queue:        p.queue,
		Forwarder:    p.forwarder,
		StopOffsets:  p.stopOffsets,
		GroupSync:    p.getReaderGroupSync(),
		RateLimiter:  ratelimit.NewRateLimiter(cfg.RateLimit, cfg.Source.Readers),
		ErrorLimiter: errorLimiter,
		TargetCount:  len(p.topology.Targets),
		Purge:        p.topology.Purge,
		FindPath:     p.mode.findPath,
	})
	workerOptions := &worker.Options{
		Queue:           p.queue,
		Topology:        p.topology,
		Topics:          p.routing,
		LoopFilter:      p.loopFilter,
		LabelDeadLetter: p.mode.labelDeadLetter,
	}

	var goroutines sync.WaitGroup
	cleanup.Push(p.queue.WaitForDispatchers)
	cleanup.Push(goroutines.Wait)
	cleanup.Push(p.queue.Close)
	for _, steps := range p.chains {
		goroutines.Go(func() { worker.Run(workerOptions, steps) })
	}
	if p.mode.isolatesPartitions() {
		goroutines.Go(func() { p.queue.RunIsolationLoop(p.run.Context, p.topology.ReportStalls) })
	}
	monitor := reader.Monitor{Source: p.source, FindDelayed: p.clients.FindDelayed, Readers: p.readers}
	sampler := &healthSampler{pipeline: p, monitor: monitor}
	for _, loop := range []func(context.Context){
		p.source.RunRefreshLoop,
		p.metadataSync.Run,
		monitor.RunLagLoop,
		monitor.RunTransactionLoop,
		sampler.runWatchdogLoop,
		sampler.runDiagnosisLoop,
	} {
		goroutines.Go(func() { loop(p.run.Context) })
	}
}
