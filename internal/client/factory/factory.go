// Package factory creates clients with the Kafka library that the client setting selects.
// It translates the settings into the adapters' options.
package factory

import (
	"context"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/client/sinkadapter"
	"github.com/kafkarelay/kafka-relay/internal/filesink"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
	"github.com/kafkarelay/kafka-relay/internal/kafka/auth"
	"github.com/kafkarelay/kafka-relay/internal/kafka/confluent"
	"github.com/kafkarelay/kafka-relay/internal/kafka/franz"
	"github.com/kafkarelay/kafka-relay/internal/lease"
	"github.com/kafkarelay/kafka-relay/internal/logthrottle"
	"github.com/kafkarelay/kafka-relay/internal/transaction"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/producerpool/sink"
)

// New returns the client constructors for cfg. Admin clients and classic source groups use confluent-kafka-go.
// sinks has the constructor of each custom destination, by name.
func New(cfg config.Config, sinks map[string]sink.Build, log *zap.Logger) client.Factory {
	library := selectLibrary(cfg.Client)
	source := newCluster(cfg, cfg.Source.Connection, log)
	newSourceMember := confluent.NewGroupMember
	if cfg.Source.GroupProtocol == config.ProtocolConsumer {
		newSourceMember = library.newGroupMember // franz-go falls back to the classic protocol on older brokers
	}
	sourceChecker := newAssignmentChecker(cfg.Source, source)
	poolSizes := new(client.PoolSizes)
	fetcherOptions := newFetcherOptions(cfg, cfg.Source.Readers)
	fetcherOptions.Limits.CountProducers = poolSizes.FindMaxSize
	clients := client.Factory{
		SourceAdmin: func() (kafka.Admin, error) { return confluent.NewAdmin(source, cfg.Source.Group) },
		GroupMember: func(readerIndex int, listener kafka.RebalanceListener) (kafka.GroupMember, error) {
			options := newGroupOptions(cfg.Source, cfg.Source.Group, readerIndex, sourceChecker)
			return newSourceMember(source, options, listener)
		},
		Fetcher:            library.newFetcherFactory(source, fetcherOptions),
		SyncAdmin:          newSyncAdminFactory(cfg, source),
		StateFetcher:       library.newFetcherFactory(source, newStateFetcherOptions(cfg)),
		Seek:               NewTimestampSeeker(cfg, log),
		Sample:             NewSampler(cfg, log),
		FindDelayed:        newDelayedFinder(source),
		SourceThrottle:     source.Throttle,
		Destinations:       make(map[string]client.DestinationFactory),
		DeadLetterProducer: library.newProducerFactory(source, newProducerOptions(cfg, &cfg.Destination)),
	}
	for _, destination := range cfg.AllDestinations() {
		sinkLog := logthrottle.Wrap(log).With(zap.Stringer("side", destination.Side))
		build := sinks[destination.Name]
		if destination.Kind() == config.KindFile {
			build = func() (sink.Writer, error) { return filesink.New(destination.File, sinkLog) }
		}
		if build != nil {
			adapted := sinkadapter.New(build, destination.InitialProducers(), sinkLog)
			adapted.IsRolled = destination.File.IsRolled()
			clients.Destinations[destination.Name] = adapted.NewFactory()
		} else if destination.Kind() == config.KindKafka {
			cluster := newCluster(cfg, destination.Connection, log)
			options := newProducerOptions(cfg, destination)
			newProducer := library.newProducerFactory(cluster, options)
			clients.Destinations[destination.Name] = client.DestinationFactory{
				Producer:     newProducer,
				Admin:        func() (kafka.Admin, error) { return confluent.NewAdmin(cluster, "") },
				GroupAdmin:   func(group string) (kafka.Admin, error) { return confluent.NewAdmin(cluster, group) },
				SyncAdmin:    newSyncAdminFactory(cfg, cluster),
				StateFetcher: library.newFetcherFactory(cluster, newStateFetcherOptions(cfg)),
				Throttle:     cluster.Throttle,
				OnPoolResize: func(size int) { poolSizes.SetSize(destination.Name, size) },
			}
			if destination.Name == cfg.DeadLetter.Cluster {
				clients.DeadLetterProducer = newProducer
			}
			if cfg.Guarantee == config.ExactlyOnce {
				clients.ExactlyOnce = library.newExactlyOnceFactory(cfg.Source, cluster, options)
			}
		}
	}
	return clients
}

// NewAdmin returns an admin client for one cluster. If group is empty, it must not be used for consumer group requests.
func NewAdmin(connection config.Connection, group string, log *zap.Logger) (kafka.Admin, error) {
	return confluent.NewAdmin(newCluster(config.Config{}, connection, log), group)
}

func newSyncAdminFactory(cfg config.Config, cluster adapter.Cluster) func() (kafka.Admin, error) {
	return func() (kafka.Admin, error) {
		admin := confluent.NewLazyAdmin(cluster, cfg.Source.Group)
		if cfg.Client != config.ClientFranz {
			return admin, nil
		}
		return franz.NewSyncAdmin(cluster, admin)
	}
}

// library holds one adapter's constructors.
type library struct {
	// newGroupMember opens a member whose generation the library's transactional producer can read.
	newGroupMember func(
		adapter.Cluster, adapter.GroupOptions, kafka.RebalanceListener,
	) (kafka.GroupMember, error)
	newFetcherFactory       func(adapter.Cluster, adapter.FetcherOptions) func() (kafka.Fetcher, error)
	newProducerFactory      func(adapter.Cluster, adapter.ProducerOptions) producerpool.ProducerFactory
	newTransactionalFactory func(adapter.Cluster, adapter.ProducerOptions) func(id string) transaction.Open
}

func selectLibrary(name config.Client) library {
	if name == config.ClientFranz {
		return library{
			franz.NewGroupMember, franz.NewFetcherFactory, franz.NewProducerFactory, franz.NewTransactionalFactory,
		}
	}
	return library{
		confluent.NewGroupMember, confluent.NewFetcherFactory,
		confluent.NewProducerFactory, confluent.NewTransactionalFactory,
	}
}

func (l library) newExactlyOnceFactory(
	source config.Source, destination adapter.Cluster, options adapter.ProducerOptions,
) client.ExactlyOnceFactory {
	checker := newAssignmentChecker(source, destination)
	return client.ExactlyOnceFactory{
		GroupMember: func(readerIndex int, group string, listener kafka.RebalanceListener) (kafka.GroupMember, error) {
			return l.newGroupMember(destination, newGroupOptions(source, group, readerIndex, checker), listener)
		},
		Producer: l.newTransactionalFactory(destination, options),
		Probe: func(ctx context.Context, id string) error {
			return confluent.ProbeTransactions(ctx, destination, options, id, lease.GroupName(source.Group, ""))
		},
	}
}

func newCluster(cfg config.Config, connection config.Connection, log *zap.Logger) adapter.Cluster {
	log = log.With(zap.Stringer("side", connection.Side))
	return adapter.Cluster{
		CredentialProvider: auth.NewCredentialProvider(connection, log),
		Throttle:           new(kafka.ThrottleTracker),
		MetadataMaxAge:     cfg.Source.RefreshInterval,
		Log:                logthrottle.Wrap(log), // in an outage, every connection repeats the same warning
	}
}

func newGroupOptions(
	source config.Source, group string, readerIndex int, checker *assignmentChecker,
) adapter.GroupOptions {
	options := adapter.GroupOptions{
		Group:                group,
		InstanceID:           source.ReaderInstanceID(readerIndex),
		SessionTimeout:       source.SessionTimeout,
		UsesConsumerProtocol: source.GroupProtocol == config.ProtocolConsumer,
	}
	if options.InstanceID != "" && readerIndex == 0 {
		options.NeedsRebalance = func(topics []string) bool { return checker.needsRebalance(group, topics) }
	}
	return options
}

func newFetcherOptions(cfg config.Config, fetcherCount int) adapter.FetcherOptions {
	return adapter.FetcherOptions{
		Group:        cfg.Source.Group,
		Rack:         cfg.Source.Rack,
		Limits:       client.ComputeMemoryLimits(cfg),
		FetcherCount: fetcherCount,
	}
}

// newStateFetcherOptions names no rack, because a follower would return a fence later than the leader does.
func newStateFetcherOptions(cfg config.Config) adapter.FetcherOptions {
	const bufferBytes = 512 << 10
	limits := client.ComputeMemoryLimits(cfg)
	limits.Fetch = bufferBytes
	limits.PartitionFetch = bufferBytes
	limits.Prefetch = bufferBytes
	return adapter.FetcherOptions{Group: cfg.Source.Group, Limits: limits, FetcherCount: 1}
}

func newProducerOptions(cfg config.Config, destination *config.Destination) adapter.ProducerOptions {
	return adapter.ProducerOptions{
		Compression:        string(destination.Compression),
		BatchSize:          destination.BatchSize,
		MaxBatchBytes:      min(destination.BatchSize, client.ComputeMemoryLimits(cfg).ProducerBatch),
		TransactionTimeout: cfg.TransactionTimeout,
	}
}
