package destination

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/eventqueue"
	"github.com/kafkarelay/kafka-relay/internal/parallel"
	"github.com/kafkarelay/kafka-relay/internal/partitioner"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

// destinationGroup is a failover or balance group. It sends each source partition to one of its destinations at a time.
// One goroutine, the event loop, owns its state. That goroutine never blocks: requests run as tasks and post an event.
type destinationGroup struct {
	settings *config.Destination
	events   *eventqueue.Queue[func()]
	tasks    sync.WaitGroup

	// Owned by the event loop.
	health      *groupHealth
	bindings    map[bindingKey]*partitionBinding // only those that have batches
	partitioner partitioner.Partitioner
	// purgeWaiters are closed once no abandoned batch is queued or being validated.
	purgeWaiters []chan struct{}
}

func newDestinationGroup(run *runstate.Run, settings *config.Destination, endpoints []endpoint) *destinationGroup {
	return &destinationGroup{
		settings: settings,
		events:   eventqueue.New[func()](),
		health:   newGroupHealth(run, settings, endpoints),
		bindings: make(map[bindingKey]*partitionBinding),
	}
}

// Connect fails only for invalid settings. A destination that is down delays the start by one probe.
func (g *destinationGroup) Connect(ctx context.Context) error {
	errs := parallel.Map(
		g.health.destinations,
		func(destination *groupDestination) error { return destination.probe(ctx) },
	)
	for index, err := range errs {
		if retry.IsPermanent(err) {
			return err
		}
		if err != nil {
			g.health.markDown(index, err)
		}
	}
	return ctx.Err()
}

func (g *destinationGroup) Start(cleanup *runstate.Cleanup) error {
	for _, destination := range g.health.destinations {
		if err := destination.Start(cleanup); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	g.tasks.Go(func() { g.runEventLoop(ctx) })
	cleanup.Push(g.tasks.Wait)
	cleanup.Push(cancel)
	return nil
}

// Validate and Partition are deferred until a destination is selected, since topics and partition counts differ.
func (g *destinationGroup) Validate(context.Context, *Batch) error { return nil }

func (g *destinationGroup) TryValidate(*Batch) bool { return true }

func (g *destinationGroup) Partition(batch *Batch, _ *partitioner.Partitioner) int {
	if batch.forwarded != nil {
		return batch.parent.Forwarded.RecordBytes
	}
	return SumSizes(batch.Records)
}

// Submit never blocks.
func (g *destinationGroup) Submit(batch *Batch) {
	g.events.Push(func() {
		key := bindingKey{batch.parent.Assignment, batch.parent.PartitionHash()}
		if g.bindings[key] == nil {
			g.bindings[key] = &partitionBinding{
				bindingKey: key, group: g, cancel: func() {}, firstAbandoned: math.MaxUint64, activeAt: time.Now(),
			}
		}
		g.bindings[key].queued = append(g.bindings[key].queued, batch)
	})
}

func (g *destinationGroup) Purge(ctx context.Context) {
	parallel.ForEach(g.health.destinations, func(destination *groupDestination) { destination.Purge(ctx) })
	done := make(chan struct{})
	g.events.Push(func() { g.purgeWaiters = append(g.purgeWaiters, done) })
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (g *destinationGroup) ReportStalls(ctx context.Context) {
	parallel.ForEach(g.health.destinations, func(destination *groupDestination) { destination.ReportStalls(ctx) })
	done := make(chan struct{})
	g.events.Push(func() {
		for _, binding := range g.bindings {
			binding.reportStall()
		}
		close(done)
	})
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (g *destinationGroup) Diagnose(ctx context.Context) error {
	diagnose := func(destination *groupDestination) error { return destination.Diagnose(ctx) }
	return errors.Join(parallel.Map(g.health.destinations, diagnose)...)
}

func (g *destinationGroup) SampleStatus(now time.Time) Status {
	result := Status{Description: fmt.Sprintf("%s (%s)", g.settings.Side, g.settings.Location())}
	for index, health := range *g.health.snapshot.Load() {
		endpointStatus := g.health.destinations[index].SampleStatus(now).Endpoints[0]
		endpointStatus.Group = g.settings.Name
		endpointStatus.DestinationHealth = health
		result.Endpoints = append(result.Endpoints, endpointStatus)
	}
	return result
}

func (g *destinationGroup) runEventLoop(ctx context.Context) {
	ticks := time.Tick(min(g.settings.After/10, 500*time.Millisecond))
	var events []func()
	for {
		select {
		case <-ctx.Done():
			return
		case <-g.events.Ready():
		case <-ticks:
			g.checkHealth(ctx, time.Now())
		}
		events = g.events.Drain(events)
		for _, handle := range events {
			handle()
		}
		g.advanceBindings(ctx)
	}
}

func (g *destinationGroup) checkHealth(ctx context.Context, now time.Time) {
	for _, index := range g.health.checkResponses(now) {
		g.tasks.Go(func() {
			err := g.health.destinations[index].probe(ctx)
			g.events.Push(func() { g.health.recordProbe(index, err, now) })
		})
	}
}

func (g *destinationGroup) advanceBindings(ctx context.Context) {
	isPurged := true
	for key, binding := range g.bindings {
		binding.advance()
		isPurged = isPurged && (!binding.validating || key.assignment.Context.Err() == nil)
		if binding.isEmpty() {
			binding.cancel()
			delete(g.bindings, key)
		}
	}
	if isPurged {
		for _, done := range g.purgeWaiters {
			close(done)
		}
		g.purgeWaiters = nil
	}
	for _, destination := range g.health.destinations {
		if destination.needsPurge {
			destination.needsPurge = false
			g.tasks.Go(func() { destination.Purge(ctx) })
		}
	}
}
