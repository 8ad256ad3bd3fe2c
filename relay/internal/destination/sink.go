package destination

import (
	"context"
	"fmt"
	"math"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/partitioner"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// maxSinkBatchBytes is large enough to amortize an fsync. A batch is copied twice, so it is no larger.
const maxSinkBatchBytes = 16 << 20

// sinkEndpoint is a file or plug-in destination. The producer pool sees it as a topic with one partition per producer.
type sinkEndpoint struct {
	baseEndpoint
	mapping partitioner.Mapping
}

func newSinkEndpoint(base baseEndpoint) *sinkEndpoint {
	target := &partitioner.Target{Name: base.settings.Name}
	target.PartitionCount.Store(int32(base.settings.InitialProducers()))
	target.Limits.Store(&producerpool.TopicLimits{
		BatchBytes:           math.MaxInt,
		TimestampBeforeMaxMs: math.MaxInt64,
		TimestampAfterMaxMs:  math.MaxInt64,
	})
	return &sinkEndpoint{
		baseEndpoint: base,
		mapping:      partitioner.Mapping{Target: target, Rule: config.PartitionPreserve},
	}
}

func (e *sinkEndpoint) Connect(ctx context.Context) error { return e.probe(ctx) }

func (e *sinkEndpoint) Start(cleanup *runstate.Cleanup) error {
	options := e.newPoolOptions()
	options.Ordered = true
	options.Pinned = true // all records of a source partition go to one sink.Writer
	options.Atomic = true
	options.BatchBytes = min(e.options.Limits.Records/options.ProducerCount/6, maxSinkBatchBytes)
	options.TargetBatchDuration = min(options.TargetBatchDuration, e.options.Run.Config.DrainTimeout/5)
	// Small records, or those of a selective route, fill the record buffer before they fill a batch. The long linger of
	// rolled files would then limit the whole relay's throughput.
	options.ShouldSkipLinger = func() bool { return e.options.CountBufferedBytes() > e.options.Limits.Records/2 }
	return e.openPool(options, e.options.Run.Log, cleanup)
}

func (e *sinkEndpoint) Validate(_ context.Context, batch *Batch) error {
	e.TryValidate(batch)
	return nil
}

func (e *sinkEndpoint) TryValidate(batch *Batch) bool {
	if batch.forwarded != nil { // in a group whose Kafka destination is down
		batch.decodeBeforeDelivery(status.ReasonSink)
	}
	return true
}

func (e *sinkEndpoint) Partition(batch *Batch, recordPartitioner *partitioner.Partitioner) int {
	producerIndex := batch.parent.PartitionHash() % uint32(e.settings.InitialProducers())
	recordPartitioner.Add(batch.bindTo(e), e.mapping, int32(producerIndex))
	return recordPartitioner.Finish(&batch.partitioned)
}

func (e *sinkEndpoint) Diagnose(context.Context) error { return e.lastWriteError() }

func (e *sinkEndpoint) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return e.wrapWriteError(e.clients.Probe(ctx))
}

func (e *sinkEndpoint) lastWriteError() error { return e.wrapWriteError(e.pool.LastError()) }

func (e *sinkEndpoint) wrapWriteError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s cannot be written: %w", e.settings.Side, err)
}

func (e *sinkEndpoint) describeRejection(_ *Batch, _ *record.Record, _ string, cause error) string {
	return cause.Error()
}
