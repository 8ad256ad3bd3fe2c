// Package exactlyonce commits records and source offsets in one transaction on the destination.
//
// Readers are members of a lease group there, whose offsets replace those of the source's consumer group.
// Package lease describes that group.
package exactlyonce

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/lease"
	"github.com/kafkarelay/kafka-relay/internal/ratelimit"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/internal/transaction"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/relay/internal/reader"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

// Guarantee is the part of exactly_once that all readers share. It is safe for concurrent use after OpenPool.
type Guarantee struct {
	run         *runstate.Run
	clients     client.Factory
	destination *config.Destination // the only one
	store       *lease.OffsetStore
	producers   []*transaction.Producer // by reader
	held        []*heldPartitions       // by reader
	offsetSync  offsetSync
}

// Open connects to the lease group, and pushes the closing of that connection onto cleanup.
func Open(run *runstate.Run, clients client.Factory, admin kafka.Admin, cleanup *runstate.Cleanup) (*Guarantee, error) {
	settings := run.Config.AllDestinations()[0]
	store, closeStore, err := clients.OpenOffsetStore(run.Context, admin, run.Config.Source.Group, settings)
	if err != nil {
		return nil, err
	}
	cleanup.Push(closeStore)
	return &Guarantee{run: run, clients: clients, destination: settings, store: store, offsetSync: offsetSync{
		store:        store,
		openProducer: clients.Destinations[settings.Name].Producer,
		log:          run.Log,
		pending:      make(kafka.CommittedOffsets),
		topics:       make(map[string]*topics.Source),
	}}, nil
}

// Admin returns the source's admin with the lease group's offsets.
func (g *Guarantee) Admin() kafka.Admin { return g.store }

// OnTopicsRefreshed creates and expands the lease topics.
func (g *Guarantee) OnTopicsRefreshed(ctx context.Context, cache *topics.MetadataCache) error {
	return g.store.EnsureLeaseTopics(ctx, cache, cache.Destination(g.destination.Name))
}

// OnTopicsEvicted releases the leases of deleted topics.
func (g *Guarantee) OnTopicsEvicted(deleted []*topics.Source) { g.store.RemoveSources(deleted) }

// MigrateOffsets fails while any relay of the group runs under at_least_once.
func (g *Guarantee) MigrateOffsets(
	ctx context.Context, _ *topics.MetadataCache, committed kafka.CommittedOffsets,
) error {
	return g.store.MigrateToExactlyOnce(ctx, g.run.Config.Source.Group, committed, g.run.Log)
}

// OpenPool opens a pool with one transactional producer for each reader.
func (g *Guarantee) OpenPool(
	options producerpool.Options, _ producerpool.ProducerFactory, log *zap.Logger,
) (*producerpool.Pool, error) {
	var factories []producerpool.ProducerFactory
	for range options.ProducerCount {
		producer := transaction.NewProducer(g.newClientConstructor())
		g.producers = append(g.producers, producer)
		g.held = append(g.held, new(heldPartitions))
		factories = append(factories, producer.Open)
	}
	return producerpool.NewIndexed(options, factories, log)
}

// newClientConstructor returns the constructor of the clients with a new transactional id.
func (g *Guarantee) newClientConstructor() transaction.Open {
	return g.clients.ExactlyOnce.Producer(lease.NewTransactionalID(g.store.GroupName))
}

// AllowBadRecord counts a bad record against error_limit once, however often an abort makes it be fetched again.
func (g *Guarantee) AllowBadRecord(limiter *ratelimit.ErrorLimiter, input record.Source) bool {
	return g.run.Config.ErrorLimit.Amount == 0 || limiter.AllowOnce(time.Now(), input)
}

// Diagnose returns why the destination would reject a transactional producer, if it would.
func (g *Guarantee) Diagnose(ctx context.Context) error {
	return g.clients.ExactlyOnce.Probe(ctx, lease.ProbeTransactionalID(g.store.GroupName))
}

// RetriedError returns why the source group's offsets have not been updated for a ProgressInterval.
func (g *Guarantee) RetriedError() error {
	return g.offsetSync.lastError.ErrAfter(runstate.ProgressInterval)
}

// ListHeldPartitions returns those of the readers that have been holding partitions for a ProgressInterval.
func (g *Guarantee) ListHeldPartitions() (names []kafka.TopicPartition) {
	for _, held := range g.held {
		names = append(names, held.listAfter(runstate.ProgressInterval)...)
	}
	return names
}

// Run calls runReaders, and meanwhile copies the committed offsets to the source group.
func (g *Guarantee) Run(cache *topics.MetadataCache, runReaders func() error) error {
	var syncLoop sync.WaitGroup
	syncLoop.Go(func() { g.offsetSync.runLoop(g.run, cache) })
	err := runReaders()
	g.run.Stop()
	syncLoop.Wait()
	// This cannot fail the run, since the lease group's offsets are authoritative.
	if err := g.offsetSync.flush(g.run.Deadline.Acknowledge, cache); err != nil {
		g.run.Log.Warn("lag tools will overstate the lag until the next start", zap.Error(err))
	}
	return err
}

// ListSubscribableTopics implements [reader.Guarantee]. It omits topics that have no lease topic yet.
func (g *Guarantee) ListSubscribableTopics(*topics.MetadataCache) []string {
	return g.store.ReadyTopicNames()
}

// FetchResumeOffsets implements [reader.Guarantee]. It waits for the previous owner's open transaction.
func (g *Guarantee) FetchResumeOffsets(
	ctx context.Context, partitions []kafka.TopicPartition,
) (kafka.CommittedOffsets, error) {
	return g.store.FetchStableOffsets(ctx, partitions)
}

// ReaderBudgetBytes implements [reader.Guarantee]. A reader that is committing must not hold the whole budget.
func (g *Guarantee) ReaderBudgetBytes() int {
	return client.ComputeMemoryLimits(*g.run.Config).Records / g.run.Config.Source.Readers
}

// OpenCommitter implements [reader.Guarantee].
func (g *Guarantee) OpenCommitter(owner *reader.Reader) (_ reader.Committer, _ kafka.GroupMember, err error) {
	canSkip := func(input record.Source) bool {
		return g.run.Config.ErrorPolicy().CommitsBadRecords() && g.AllowBadRecord(owner.ErrorLimiter, input)
	}
	c := &committer{
		deliveryHooks: newDeliveryHooks(g.producers[owner.ReaderIndex], canSkip),
		guarantee:     g,
		reader:        owner,
		holds:         newPartitionHolds(g.run.Config, owner.Log, g.held[owner.ReaderIndex]),
		leaseTopics:   make(map[kafka.TopicPartition]string),
	}
	owner.FilterDeadLetters = c.rejected.removeDeadLettered
	member := &leaseMember{committer: c, store: g.store, reader: owner}
	c.member, err = g.clients.ExactlyOnce.GroupMember(owner.ReaderIndex, g.store.GroupName, member)
	member.GroupMember = c.member
	return c, member, err
}
