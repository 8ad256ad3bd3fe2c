// Package lease stores the offsets of exactly_once on the destination, where a transaction can commit them.
//
// Each source topic has a lease topic on the destination, which holds no relayed records. The member of the lease group
// that is assigned its partition n reads source partition n, and commits the source offsets on the lease partition.
// The destination's group coordinator therefore fences a relay that has lost the assignment.
package lease

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// OffsetStore wraps the source's Admin, and returns the lease group's offsets in place of the source group's.
// Its methods take source partitions. It is safe for concurrent use.
type OffsetStore struct {
	kafka.Admin
	// GroupName is the name of the lease group.
	GroupName string
	// RestoreExpired, if it is set before concurrent use, returns the offsets from which partitions whose lease offsets
	// have expired can resume without a duplicate. It omits the others.
	RestoreExpired func(context.Context, []kafka.TopicPartition) (kafka.CommittedOffsets, error)
	destination    kafka.Admin

	mutex        sync.Mutex         // never held across a request
	bindings     map[string]binding // by source topic, as last described
	sourceTopics map[string]string  // by lease topic
	readyNames   []string           // the source topics whose lease topics exist

	hasMarker map[kafka.TopicPartition]bool // by lease partition; owned by the caller of WriteMarkers
}

// NewOffsetStore requires a destination admin that was opened for consumer group requests.
func NewOffsetStore(source, destination kafka.Admin, leaseGroup string) *OffsetStore {
	return &OffsetStore{
		Admin:        source,
		GroupName:    leaseGroup,
		destination:  destination,
		bindings:     make(map[string]binding),
		sourceTopics: make(map[string]string),
		hasMarker:    make(map[kafka.TopicPartition]bool),
	}
}

// DescribeTopics describes source topics, and binds each to its lease topic.
func (s *OffsetStore) DescribeTopics(ctx context.Context, names []string) (map[string]kafka.Topic, error) {
	described, err := s.Admin.DescribeTopics(ctx, names)
	if _, requestErr := kafka.SplitTopicErrors(err); requestErr != nil {
		return described, requestErr
	}
	if err := s.bindLeaseTopics(ctx, slices.Collect(maps.Values(described))); err != nil {
		return described, err
	}
	return described, err
}

// FetchCommittedOffsets returns the offsets to resume from. It ignores those of transactions that are still pending.
func (s *OffsetStore) FetchCommittedOffsets(
	ctx context.Context, partitions []kafka.TopicPartition,
) (kafka.CommittedOffsets, error) {
	return s.fetchResumeOffsets(ctx, partitions, kafka.ConsumerGroup.FetchCommittedOffsets)
}

// FetchStableOffsets is FetchCommittedOffsets, but waits for pending transactions.
// A partition's new owner must use it, since the previous owner may still commit what it has sent.
func (s *OffsetStore) FetchStableOffsets(
	ctx context.Context, partitions []kafka.TopicPartition,
) (kafka.CommittedOffsets, error) {
	return s.fetchResumeOffsets(ctx, partitions, kafka.ConsumerGroup.FetchStableOffsets)
}

// fetchFunc is the FetchCommittedOffsets or the FetchStableOffsets method.
type fetchFunc func(kafka.ConsumerGroup, context.Context, []kafka.TopicPartition) (kafka.CommittedOffsets, error)

// fetchResumeOffsets returns the higher of the two groups' offsets for each partition,
// since the source group is ahead after a period under at_least_once.
func (s *OffsetStore) fetchResumeOffsets(
	ctx context.Context, partitions []kafka.TopicPartition, fetch fetchFunc,
) (kafka.CommittedOffsets, error) {
	commits, err := s.fetchLeaseOffsets(ctx, partitions, fetch)
	if err != nil {
		return nil, err
	}
	sourceCommits, err := s.fetchSourceOffsets(ctx, partitions)
	if err != nil {
		return nil, err
	}
	var possiblyExpired []kafka.TopicPartition
	for _, partition := range partitions {
		leaseCommit, hasLeaseCommit := commits[partition]
		sourceCommit, hasSourceCommit := sourceCommits[partition]
		isIndependent := hasSourceCommit && !isLeaseCopy(sourceCommit)
		if hasSourceCommit && !hasLeaseCommit || isIndependent && sourceCommit.Offset > leaseCommit.Offset {
			commits[partition] = sourceCommit
		}
		if !hasLeaseCommit && !isIndependent {
			possiblyExpired = append(possiblyExpired, partition)
		}
	}
	marked, err := s.filterMarkedPartitions(ctx, possiblyExpired)
	if err != nil || len(marked) == 0 {
		return commits, err
	}
	recovered, err := s.recoverMarkedOffsets(ctx, marked)
	maps.Copy(commits, recovered)
	return commits, err
}

// recoverMarkedOffsets takes partitions that have a marker, and had no lease offset. It fails unless it finds all.
func (s *OffsetStore) recoverMarkedOffsets(
	ctx context.Context, marked []kafka.TopicPartition,
) (kafka.CommittedOffsets, error) {
	// A partition's first commit and its marker may both have been written since the first fetch.
	commits, err := s.fetchLeaseOffsets(ctx, marked, kafka.ConsumerGroup.FetchStableOffsets)
	isFound := func(partition kafka.TopicPartition) bool {
		_, found := commits[partition]
		return found
	}
	expired := slices.DeleteFunc(marked, isFound)
	if err == nil && len(expired) > 0 && s.RestoreExpired != nil {
		var restored kafka.CommittedOffsets
		restored, err = s.RestoreExpired(ctx, expired)
		maps.Copy(commits, restored)
		expired = slices.DeleteFunc(expired, isFound)
	}
	if err != nil || len(expired) == 0 {
		return commits, err
	}
	return commits, topics.NewConfigErrorf(
		"%s has been relayed before, but group %s has no offset for it any more, "+
			"as after a stop longer than the destination's offsets.retention.minutes; "+
			"to resume from the source group's offset or else from an explicit source.start, "+
			"which may duplicate records, delete topic %s on the destination",
		expired[0], s.GroupName, s.LeasePartition(expired[0]).Topic)
}

// fetchLeaseOffsets returns the lease group's offsets, by source partition.
func (s *OffsetStore) fetchLeaseOffsets(
	ctx context.Context, partitions []kafka.TopicPartition, fetch fetchFunc,
) (kafka.CommittedOffsets, error) {
	leases := s.listLeasePartitions(partitions)
	byLease, err := fetch(s.destination.Group(s.GroupName), ctx, leases)
	commits := make(kafka.CommittedOffsets, len(byLease))
	for i, partition := range partitions {
		if commit, found := byLease[leases[i]]; found {
			commits[partition] = commit
		}
	}
	return commits, err
}

func (s *OffsetStore) fetchSourceOffsets(
	ctx context.Context, partitions []kafka.TopicPartition,
) (kafka.CommittedOffsets, error) {
	commits, err := s.Admin.FetchCommittedOffsets(ctx, partitions)
	if err != nil {
		return nil, err
	}
	return commits, s.checkNotRecreated(ctx, partitions, commits)
}

// isLeaseCopy reports whether a source group's commit was written by an OffsetStore,
// rather than by a relay under at_least_once or by an operator.
func isLeaseCopy(commit kafka.OffsetAndMetadata) bool {
	metadata, _ := checkpoint.ParseCommitMetadata(commit.Metadata)
	return metadata.Leased
}

// AlterGroupOffsets writes commits to the source group, marked as leased. They serve lag monitoring, and are the start
// offsets of partitions that have no lease offset yet.
func (s *OffsetStore) AlterGroupOffsets(ctx context.Context, commits kafka.CommittedOffsets) error {
	copies := make(kafka.CommittedOffsets, len(commits))
	for partition, commit := range commits {
		metadata, _ := checkpoint.ParseCommitMetadata(commit.Metadata)
		metadata.Leased = true
		commit.Metadata = metadata.Encode()
		copies[partition] = commit
	}
	return s.Admin.AlterGroupOffsets(ctx, copies)
}

// SyncSourceOffsets advances the source group to commits, which are the lease group's. It never rewinds an offset.
func (s *OffsetStore) SyncSourceOffsets(ctx context.Context, commits kafka.CommittedOffsets) error {
	sourceCommits, err := s.fetchSourceOffsets(ctx, slices.Collect(maps.Keys(commits)))
	commits = maps.Clone(commits)
	maps.DeleteFunc(commits, func(partition kafka.TopicPartition, commit kafka.OffsetAndMetadata) bool {
		return sourceCommits[partition].Offset > commit.Offset
	})
	if err != nil || len(commits) == 0 {
		return err
	}
	return s.AlterGroupOffsets(ctx, commits)
}
