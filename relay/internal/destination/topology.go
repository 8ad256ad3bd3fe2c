package destination

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/memory"
	"github.com/kafkarelay/kafka-relay/internal/parallel"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

// Options are the dependencies of the destinations.
type Options struct {
	Run     *runstate.Run
	Clients client.Factory
	Topics  *topics.MetadataCache
	Routes  []chain.Route
	Limits  memory.Limits
	// CountBufferedBytes returns the used part of Limits.Records. It is called only while a pool has records.
	CountBufferedBytes func() int
	// OpenPool opens a destination's producer pool, as the delivery guarantee requires it.
	OpenPool func(producerpool.Options, producerpool.ProducerFactory, *zap.Logger) (*producerpool.Pool, error)
	// CheckCompactedTopic is called before records go to a topic that is or may be compacted. An error stops the relay.
	CheckCompactedTopic func(destination *topics.DestinationTopics, topic string) error
}

// Topology is everything downstream of the workers.
type Topology struct {
	// Targets are the destinations that routes can name, so not those inside a group. Without routes there is one.
	Targets []Destination
	// TargetIndexes maps a record's route number to an index in Targets.
	TargetIndexes []int
	// DeadLetterPool is nil unless on_error is dead_letter.
	DeadLetterPool *producerpool.Pool

	options Options
}

// NewTopology opens nothing.
func NewTopology(options Options) *Topology {
	cfg := options.Run.Config
	topology := &Topology{options: options, TargetIndexes: []int{0}}
	indexes := make(map[string]int)
	for _, settings := range cfg.AllDestinations() {
		if cfg.FindDestinationGroup(settings.Name) == nil {
			indexes[settings.Name] = len(topology.Targets)
			topology.Targets = append(topology.Targets, newDestination(&topology.options, settings))
		}
	}
	for _, route := range options.Routes {
		topology.TargetIndexes = append(topology.TargetIndexes, indexes[route.To])
	}
	return topology
}

func newDestination(options *Options, settings *config.Destination) Destination {
	var endpoints []endpoint
	for _, name := range settings.GroupDestinations() {
		endpoints = append(endpoints, newEndpoint(options, options.Run.Config.FindDestination(name)))
	}
	if endpoints == nil {
		return newEndpoint(options, settings)
	}
	return newDestinationGroup(options.Run, settings, endpoints)
}

// Connect checks all targets concurrently. A permanent error takes precedence over the others.
func (t *Topology) Connect(ctx context.Context) error {
	errs := parallel.Map(t.Targets, func(target Destination) error { return target.Connect(ctx) })
	index := slices.IndexFunc(errs, retry.IsPermanent)
	if index >= 0 {
		return errs[index]
	}
	return errors.Join(errs...)
}

// Start opens the dead-letter pool first, so that it is closed after the pools whose callbacks submit to it.
func (t *Topology) Start(cleanup *runstate.Cleanup) error {
	run := t.options.Run
	if run.Config.ErrorPolicy() == config.OnErrorDeadLetter {
		pool, err := producerpool.New(producerpool.Options{
			ProducerCount: 1, // dead letters are few, and error_limit should stop a flood of them
			Ordered:       true,
			BatchBytes:    run.Config.Destination.BatchSize,
			Linger:        run.Config.Destination.Linger,
		}, t.options.Clients.DeadLetterProducer, run.Log.With(zap.String("pool", "dead letters")))
		if err != nil {
			return err
		}
		t.DeadLetterPool = pool
		cleanup.Push(pool.Close)
	}
	for _, target := range t.Targets {
		if err := target.Start(cleanup); err != nil {
			return err
		}
	}
	return nil
}

// Purge is [Destination.Purge] for all targets and the dead-letter pool.
func (t *Topology) Purge(ctx context.Context) {
	parallel.ForEach(t.Targets, func(target Destination) { target.Purge(ctx) })
	if t.DeadLetterPool != nil {
		t.DeadLetterPool.Purge(ctx)
	}
}

// Flush completes the rolled files of all destinations. It follows a run's last commit.
func (t *Topology) Flush(ctx context.Context) error {
	return errors.Join(parallel.Map(t.options.Run.Config.AllDestinations(), func(settings *config.Destination) error {
		flush := t.options.Clients.Destinations[settings.Name].Flush
		if flush == nil {
			return nil
		}
		if err := flush(ctx); err != nil {
			return fmt.Errorf("%s: %w", settings.Side, err)
		}
		return nil
	})...)
}

// WaitForRecovery is [client.DestinationFactory.WaitForRecovery] for the destinations that are in no group. The outage
// of one in a group must not delay the end of a run.
func (t *Topology) WaitForRecovery(ctx context.Context) error {
	cfg := t.options.Run.Config
	for _, settings := range cfg.AllDestinations() {
		waitForRecovery := t.options.Clients.Destinations[settings.Name].WaitForRecovery
		if waitForRecovery == nil || cfg.FindDestinationGroup(settings.Name) != nil {
			continue
		}
		if err := waitForRecovery(ctx); err != nil {
			return fmt.Errorf("%s: %w", settings.Side, err)
		}
	}
	return nil
}

// ReportStalls is [Destination.ReportStalls] for all targets and the dead-letter pool.
func (t *Topology) ReportStalls(ctx context.Context) {
	parallel.ForEach(t.Targets, func(target Destination) { target.ReportStalls(ctx) })
	if t.DeadLetterPool != nil {
		t.DeadLetterPool.ReportStalls(ctx, inflight.StallTimeout)
	}
}

// Diagnose is [Destination.Diagnose] for all targets.
func (t *Topology) Diagnose(ctx context.Context) error {
	return errors.Join(parallel.Map(t.Targets, func(target Destination) error { return target.Diagnose(ctx) })...)
}

// SampleStatus returns an element for each target.
func (t *Topology) SampleStatus(now time.Time) (statuses []Status) {
	for _, target := range t.Targets {
		statuses = append(statuses, target.SampleStatus(now))
	}
	return statuses
}
