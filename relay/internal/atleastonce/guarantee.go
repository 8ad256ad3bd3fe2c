// Package atleastonce commits to the source's consumer group the offsets that the destinations have acknowledged.
package atleastonce

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/lease"
	"github.com/kafkarelay/kafka-relay/internal/ratelimit"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/relay/internal/reader"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

// Guarantee is the part of at_least_once that all readers share. It is safe for concurrent use.
type Guarantee struct {
	run     *runstate.Run
	clients client.Factory
	admin   kafka.Admin

	mutex       sync.Mutex
	uncommitted map[kafka.TopicPartition]deliveredOffset
}

// deliveredOffset is how far a partition had been delivered when it was removed without a commit.
type deliveredOffset struct {
	topic  *topics.Source
	offset int64
}

// New takes the source's admin.
func New(run *runstate.Run, clients client.Factory, admin kafka.Admin) *Guarantee {
	return &Guarantee{
		run:         run,
		clients:     clients,
		admin:       admin,
		uncommitted: make(map[kafka.TopicPartition]deliveredOffset),
	}
}

// Admin returns the source's admin unchanged.
func (g *Guarantee) Admin() kafka.Admin { return g.admin }

// OnTopicsRefreshed has nothing to prepare.
func (g *Guarantee) OnTopicsRefreshed(context.Context, *topics.MetadataCache) error { return nil }

// OnTopicsEvicted has nothing to release.
func (g *Guarantee) OnTopicsEvicted([]*topics.Source) {}

// MigrateOffsets takes over the progress of a group that last ran under exactly_once.
// It fails while any relay of the group still does.
func (g *Guarantee) MigrateOffsets(
	ctx context.Context, cache *topics.MetadataCache, committed kafka.CommittedOffsets,
) error {
	if !lease.HasLeasedOffsets(committed) {
		return nil
	}
	for _, settings := range g.run.Config.UngroupedKafkaDestinations() {
		store, closeStore, err := g.clients.OpenOffsetStore(ctx, g.admin, g.run.Config.Source.Group, settings)
		if err != nil {
			return err
		}
		err = store.MigrateToAtLeastOnce(ctx, cache.ReadyTopicNames(), cache.ReadyPartitions())
		closeStore()
		if err != nil {
			return err
		}
	}
	return nil
}

// OpenPool opens a pool of idempotent producers.
func (g *Guarantee) OpenPool(
	options producerpool.Options, open producerpool.ProducerFactory, log *zap.Logger,
) (*producerpool.Pool, error) {
	return producerpool.New(options, open, log)
}

// AllowBadRecord counts every bad record against error_limit.
func (g *Guarantee) AllowBadRecord(limiter *ratelimit.ErrorLimiter, _ record.Source) bool {
	return limiter.Allow(time.Now())
}

// Diagnose has nothing to check.
func (g *Guarantee) Diagnose(context.Context) error { return nil }

// RetriedError is nil, since the readers report failed commits.
func (g *Guarantee) RetriedError() error { return nil }

// ListHeldPartitions is empty, since a held partition keeps its assignment, whose progress shows the stall.
func (g *Guarantee) ListHeldPartitions() []kafka.TopicPartition { return nil }

// Run calls runReaders. It then fails the run if delivered records remain uncommitted, which exit code 0 would hide.
func (g *Guarantee) Run(_ *topics.MetadataCache, runReaders func() error) error {
	if err := runReaders(); err != nil {
		return err
	}
	commits, err := g.admin.FetchCommittedOffsets(g.run.Deadline.Commit, slices.Collect(maps.Keys(g.uncommitted)))
	for partition, delivered := range g.uncommitted {
		if commit, found := commits[partition]; found && commit.Offset < delivered.offset {
			err = fmt.Errorf("partition %s was revoked at committed offset %d and delivered offset %d; "+
				"the next owner will duplicate that range", partition, commit.Offset, delivered.offset)
		}
	}
	g.run.SetErrorIfNone(err)
	return nil
}

// recordUncommitted also drops the entries of deleted topics, whose offsets do not apply to a recreated topic.
func (g *Guarantee) recordUncommitted(removed []*reader.Partition, cache *topics.MetadataCache) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	for _, partition := range removed {
		delivered, _ := partition.Delivered()
		if delivered.Offset > partition.Committed.Offset {
			g.uncommitted[partition.Partition] = deliveredOffset{topic: partition.Source, offset: delivered.Offset}
		} else if partition.Committed.Offset >= g.uncommitted[partition.Partition].offset {
			delete(g.uncommitted, partition.Partition) // another file may get its index
		}
	}
	maps.DeleteFunc(g.uncommitted, func(_ kafka.TopicPartition, delivered deliveredOffset) bool {
		return !cache.Exists(delivered.topic)
	})
}

// ListSubscribableTopics implements [reader.Guarantee].
func (g *Guarantee) ListSubscribableTopics(cache *topics.MetadataCache) []string {
	return cache.ReadyTopicNames()
}

// FetchResumeOffsets implements [reader.Guarantee].
func (g *Guarantee) FetchResumeOffsets(
	ctx context.Context, partitions []kafka.TopicPartition,
) (kafka.CommittedOffsets, error) {
	return g.admin.FetchCommittedOffsets(ctx, partitions)
}

// ReaderBudgetBytes implements [reader.Guarantee]. One reader may use the whole budget.
func (g *Guarantee) ReaderBudgetBytes() int { return math.MaxInt }

// OpenCommitter implements [reader.Guarantee].
func (g *Guarantee) OpenCommitter(owner *reader.Reader) (reader.Committer, kafka.GroupMember, error) {
	member, err := g.clients.GroupMember(owner.ReaderIndex, owner)
	c := &committer{deliveryHooks: deliveryHooks{&g.run.Counters.Topics}, guarantee: g, reader: owner, member: member}
	c.session = newSessionTimer(g.run.Config.Source, c.onSessionExpired)
	return c, member, err
}
