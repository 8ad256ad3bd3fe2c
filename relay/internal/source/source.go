// Package source tracks the source cluster's topics and partition leaders, and commits a new group's start offsets.
package source

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/opentransaction"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

// electionTimeout is how long a start waits for a partition's leader before it proceeds without that partition.
const electionTimeout = 5 * time.Second

// Source is the cluster that readers fetch from. It is safe for concurrent use.
type Source struct {
	// Admin returns the committed offsets that the delivery guarantee resumes from.
	kafka.Admin
	Run *runstate.Run
	// Topics lists the topics to fetch.
	Topics *topics.MetadataCache
	// RefreshMetadata refreshes Topics and everything that depends on it.
	RefreshMetadata func(context.Context) error
	RefreshError    runstate.ErrorState
	// FindProblem returns why a part of the source that has no partition is not relayed, such as an unreadable file.
	FindProblem func() error
	// LeadersMissing is set when a partition is found without a leader. Only
	// a caller that has checked all assigned partitions may clear it.
	LeadersMissing atomic.Bool
}

// ListOffsetsFunc is one of the Admin's methods that list offsets.
type ListOffsetsFunc func(context.Context, []kafka.TopicPartition) (kafka.Offsets, error)

// ListAvailable calls list for those partitions that exist and have a leader, and also returns those without one.
// It requests the leaders only after a failure and while one is missing, which keeps an idle relay cheap.
func (s *Source) ListAvailable(
	ctx context.Context, partitions []kafka.TopicPartition, list ListOffsetsFunc,
) (_ kafka.Offsets, offline []kafka.TopicPartition, _ error) {
	if !s.LeadersMissing.Load() {
		if offsets, err := list(ctx, partitions); err == nil {
			return offsets, nil, nil
		}
	}
	online, offline, err := s.SplitByLeader(ctx, partitions)
	if err != nil {
		return nil, nil, err
	}
	offsets, err := list(ctx, online)
	return offsets, offline, err
}

// SplitByLeader is [kafka.SplitByLeader], and sets LeadersMissing.
func (s *Source) SplitByLeader(
	ctx context.Context, partitions []kafka.TopicPartition,
) (online, offline []kafka.TopicPartition, err error) {
	online, offline, err = kafka.SplitByLeader(ctx, s.Admin, partitions)
	if len(offline) > 0 {
		s.LeadersMissing.Store(true)
	}
	return online, offline, err
}

// WaitForLeaders returns the partitions that have a leader once the elections in progress have ended.
func (s *Source) WaitForLeaders(
	ctx context.Context, partitions []kafka.TopicPartition,
) ([]kafka.TopicPartition, error) {
	const pollInterval = 250 * time.Millisecond
	deadline := time.Now().Add(electionTimeout)
	for {
		online, _, err := s.SplitByLeader(ctx, partitions)
		if len(online) == len(partitions) || err != nil || time.Now().After(deadline) ||
			!retry.Sleep(ctx, pollInterval) {
			return online, err
		}
	}
}

// DescribeOpenTransaction is the health reason for committed records that an open transaction hides.
func DescribeOpenTransaction(partition kafka.TopicPartition, firstOffset, highWatermark int64) string {
	return "records wait behind " + opentransaction.Transaction{
		Side:           config.SideSource.String(),
		Topic:          partition.Topic,
		Partition:      partition.Partition,
		FirstOffset:    firstOffset,
		BlockedOffsets: highWatermark - firstOffset,
	}.String()
}
