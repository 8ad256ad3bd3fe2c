package destination

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/cputime"
	"github.com/kafkarelay/kafka-relay/internal/durability"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

const probeTimeout = 15 * time.Second

// endpoint is a Destination with its own producer pool: a Kafka cluster or a sink.
type endpoint interface {
	Destination
	base() *baseEndpoint
	// probe returns an error if the endpoint would not accept records now.
	probe(ctx context.Context) error
	// lastWriteError returns why the latest write failed, if it did and the endpoint knows.
	lastWriteError() error
	// describeRejection returns the reason that is logged for an output of batch that topic has rejected.
	describeRejection(batch *Batch, output *record.Record, topic string, cause error) string
}

// baseEndpoint implements what both kinds of endpoint share.
type baseEndpoint struct {
	options  *Options
	settings *config.Destination
	clients  client.DestinationFactory
	pool     *producerpool.Pool
}

func newEndpoint(options *Options, settings *config.Destination) endpoint {
	base := baseEndpoint{options: options, settings: settings, clients: options.Clients.Destinations[settings.Name]}
	if destinationTopics := options.Topics.Destination(settings.Name); destinationTopics != nil {
		return &kafkaEndpoint{baseEndpoint: base, topics: destinationTopics}
	}
	return newSinkEndpoint(base)
}

func (e *baseEndpoint) base() *baseEndpoint { return e }

// newPoolOptions returns the defaults that each kind of endpoint adjusts.
func (e *baseEndpoint) newPoolOptions() producerpool.Options {
	return producerpool.Options{
		ProducerCount: e.settings.InitialProducers(),
		Growth:        e.newGrowth(),
		Ordered:       e.options.Run.Config.Ordering == config.OrderPartition,
		BatchBytes:    min(e.settings.BatchSize, e.options.Limits.ProducerBatch),
		Linger:        e.settings.Linger,
		// Health must see acknowledgements in each interval, however slow the link is.
		TargetBatchDuration: runstate.ProgressInterval * 2 / 5,
	}
}

func (e *baseEndpoint) newGrowth() producerpool.Growth {
	cfg := e.options.Run.Config
	var meter cputime.Meter
	return producerpool.Growth{
		MaxProducerCount: cfg.ComputeMaxProducers(e.settings),
		// Equally slow destinations share the record buffer, and part of it is always upstream of the pools.
		BacklogBytes: e.options.Limits.Records / (len(cfg.AllDestinations()) + 2),
		IsLimitedElsewhere: func() bool {
			now := time.Now()
			return cputime.IsSaturated(meter.MeasureCPUs(now), cfg.CPUs) || IsThrottled(e.clients.Throttle, now)
		},
		OnResize: e.clients.OnPoolResize,
	}
}

func (e *baseEndpoint) openPool(options producerpool.Options, log *zap.Logger, cleanup *runstate.Cleanup) (err error) {
	cfg := e.options.Run.Config
	if group := cfg.FindDestinationGroup(e.settings.Name); group != nil {
		options.TargetBatchDuration = min(options.TargetBatchDuration, group.After/4)
	}
	if len(cfg.Destinations) > 0 {
		log = log.With(zap.String("destination", e.settings.Name))
	}
	e.pool, err = e.options.OpenPool(options, e.clients.Producer, log)
	if err == nil {
		cleanup.Push(e.pool.Close)
	}
	return err
}

func (e *baseEndpoint) Submit(batch *Batch) { batch.submit(e.pool) }

func (e *baseEndpoint) Purge(ctx context.Context) { e.pool.Purge(ctx) }

// ReportStalls ignores the delays of a quota. The throttle ends if a real stall blocks the other partitions.
func (e *baseEndpoint) ReportStalls(ctx context.Context) {
	if !IsThrottled(e.clients.Throttle, time.Now()) {
		e.pool.ReportStalls(ctx, inflight.StallTimeout)
	}
}

func (e *baseEndpoint) listTrackers() []*durability.Tracker {
	if e.clients.ListTrackers == nil {
		return nil
	}
	return e.clients.ListTrackers()
}

// sampleBacklog describes the acknowledged records that are not durable yet.
func (e *baseEndpoint) sampleBacklog() (backlog durability.Backlog) {
	for _, tracker := range e.listTrackers() {
		backlog.Add(tracker.SampleBacklog())
	}
	return backlog
}

// discardBacklog makes the readers fetch those records again.
func (e *baseEndpoint) discardBacklog(cause error) {
	for _, tracker := range e.listTrackers() {
		tracker.Fail(cause)
	}
}

func (e *baseEndpoint) SampleStatus(now time.Time) Status {
	backlog := e.sampleBacklog()
	endpointStatus := EndpointStatus{
		Destination: status.Destination{
			Settings:        e.settings,
			Producers:       e.pool.Stats(),
			Sizing:          e.pool.Sizing(),
			MaxResponseWait: e.pool.MaxResponseWait(now),
			SpooledBytes:    backlog.ByteCount,
		},
		Throttled:   IsThrottled(e.clients.Throttle, now),
		UploadError: backlog.ErrAfter(runstate.ProgressInterval),
	}
	description := e.settings.Side.String() + " at " + e.settings.Location()
	return Status{Description: description, Endpoints: []EndpointStatus{endpointStatus}}
}
