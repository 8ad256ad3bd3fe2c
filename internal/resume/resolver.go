// Package resume determines where a relay reads from when its group's offsets do not say so: after a failover, and
// after those offsets have expired.
//
// It commits nothing. Each fetch of the group's offsets is corrected instead, so replicas that start at the same time,
// and topics that become ready later, need no coordination.
package resume

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/lease"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

// Resolver is safe for concurrent use.
type Resolver struct {
	config              *config.Config
	clients             client.Factory
	source, destination kafka.Admin
	store               *syncstate.Store // nil without a state topic
	log                 *zap.Logger

	planned        atomic.Pointer[syncstate.Start]
	reportOnce     sync.Once
	logRestoreOnce sync.Once
}

// IsNeeded reports whether a Resolver can change any offset of the relay with cfg.
func IsNeeded(cfg *config.Config) bool { return cfg.Source.Start.Failover || cfg.Sync.UsesStateTopic() }

// NewResolver makes no requests. The caller refreshes store, which is nil for a relay without a state topic.
func NewResolver(
	cfg *config.Config, clients client.Factory, source, destination kafka.Admin, store *syncstate.Store,
	log *zap.Logger,
) *Resolver {
	return &Resolver{config: cfg, clients: clients, source: source, destination: destination, store: store, log: log}
}

// FetchFunc returns committed offsets.
type FetchFunc func(context.Context, []kafka.TopicPartition) (kafka.CommittedOffsets, error)

// FetchOffsets returns the result of fetch, with the stored progress for the partitions that it lacks, and with no
// offset below that of the failback's start.
func (r *Resolver) FetchOffsets(
	ctx context.Context, partitions []kafka.TopicPartition, fetch FetchFunc,
) (kafka.CommittedOffsets, error) {
	fetched, err := fetch(ctx, partitions)
	if err != nil {
		return nil, err
	}
	commits := make(kafka.CommittedOffsets, len(fetched))
	maps.Copy(commits, fetched)
	if r.config.Guarantee != config.ExactlyOnce { // whose offset store calls restoreWithoutDuplicates
		uncommitted := slices.DeleteFunc(slices.Clone(partitions), func(partition kafka.TopicPartition) bool {
			_, found := commits[partition]
			return found
		})
		states, err := r.findProgress(ctx, uncommitted)
		if err != nil {
			return nil, err
		}
		for _, state := range states {
			commits[state.Source()] = r.restoreCommit(state)
		}
	}
	return commits, RaiseToStart(ctx, r.source, r.Start(), partitions, commits)
}

// RaiseToStart changes commits so that none of partitions is below its offset in start, which may be nil.
// A topic that was created since the failover, even under the same name, is not affected.
func RaiseToStart(
	ctx context.Context, source kafka.Admin, start *syncstate.Start, partitions []kafka.TopicPartition,
	commits kafka.CommittedOffsets,
) error {
	if start == nil {
		return nil
	}
	behind := slices.DeleteFunc(slices.Clone(partitions), func(partition kafka.TopicPartition) bool {
		return commits[partition].Offset >= start.SourceOffsets.Find(partition)
	})
	current, err := describeTopicsOf(ctx, source, behind)
	for _, partition := range behind {
		topic, exists := current[partition.Topic]
		if exists && kafka.SameTopicID(topic.ID, start.TopicIDs[partition.Topic]) {
			previous, _ := checkpoint.ParseCommitMetadata(commits[partition].Metadata)
			commits[partition] = newRestoredCommit(start.SourceOffsets.Find(partition), topic.ID, previous)
		}
	}
	return err
}

// newRestoredCommit keeps the partitioning rules and the guarantee of previous.
func newRestoredCommit(offset int64, topicID string, previous checkpoint.CommitMetadata) kafka.OffsetAndMetadata {
	metadata := checkpoint.CommitMetadata{TopicID: topicID, Leased: previous.Leased, Restored: true}
	return kafka.OffsetAndMetadata{
		Position: kafka.NewPosition(offset),
		Metadata: metadata.WithRulesOf(previous).Encode(),
	}
}

// describeTopicsOf omits the topics that do not exist.
func describeTopicsOf(
	ctx context.Context, admin kafka.Admin, partitions []kafka.TopicPartition,
) (map[string]kafka.Topic, error) {
	if len(partitions) == 0 {
		return nil, nil
	}
	return admin.DescribeTopics(ctx, kafka.CollectTopicNames(partitions))
}

// WrapAdmin returns admin with FetchOffsets applied to its own group. It must precede concurrent use of admin.
func (r *Resolver) WrapAdmin(admin kafka.Admin) kafka.Admin {
	if leases, ok := admin.(*lease.OffsetStore); ok {
		leases.RestoreExpired = r.restoreWithoutDuplicates
	}
	return resumingAdmin{Admin: admin, resolver: r}
}

type resumingAdmin struct {
	kafka.Admin
	resolver *Resolver
}

func (a resumingAdmin) FetchCommittedOffsets(
	ctx context.Context, partitions []kafka.TopicPartition,
) (kafka.CommittedOffsets, error) {
	return a.resolver.FetchOffsets(ctx, partitions, a.Admin.FetchCommittedOffsets)
}
