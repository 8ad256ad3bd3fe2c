package relay

import (
	"context"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/ratelimit"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/relay/internal/atleastonce"
	"github.com/kafkarelay/kafka-relay/relay/internal/exactlyonce"
	"github.com/kafkarelay/kafka-relay/relay/internal/reader"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

// guarantee is the run-wide part of a delivery guarantee. With [reader.Committer]
// and [inflight.DeliveryHooks], it is all that differs between the two guarantees.
type guarantee interface {
	reader.Guarantee

	// Admin returns the source's admin, with the committed offsets that this guarantee resumes from.
	Admin() kafka.Admin
	// OnTopicsRefreshed prepares the cache's topics for a subscription.
	OnTopicsRefreshed(context.Context, *topics.MetadataCache) error
	// OnTopicsEvicted receives deleted source topics.
	OnTopicsEvicted([]*topics.Source)
	// MigrateOffsets takes over from the other guarantee. It fails while any relay of the group still runs under that.
	MigrateOffsets(ctx context.Context, cache *topics.MetadataCache, committed kafka.CommittedOffsets) error
	// OpenPool opens a destination's producer pool.
	OpenPool(producerpool.Options, producerpool.ProducerFactory, *zap.Logger) (*producerpool.Pool, error)
	// AllowBadRecord counts a bad record against error_limit, and returns false if that is exceeded.
	AllowBadRecord(*ratelimit.ErrorLimiter, record.Source) bool
	// Run calls runReaders, with any work that accompanies or follows it.
	Run(cache *topics.MetadataCache, runReaders func() error) error

	// RetriedError returns the error of an operation that keeps failing, or nil.
	RetriedError() error
	// ListHeldPartitions returns the stalled partitions that their assignments' progress does not show.
	ListHeldPartitions() []kafka.TopicPartition
	// Diagnose looks for the cause of a stall that the destinations do not explain.
	Diagnose(context.Context) error
}

func openGuarantee(
	run *runstate.Run, clients client.Factory, sourceAdmin kafka.Admin, cleanup *runstate.Cleanup,
) (guarantee, error) {
	if run.Config.Guarantee == config.ExactlyOnce {
		return exactlyonce.Open(run, clients, sourceAdmin, cleanup)
	}
	return atleastonce.New(run, clients, sourceAdmin), nil
}
