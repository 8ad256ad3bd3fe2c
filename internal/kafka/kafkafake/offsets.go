package kafkafake

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// ErrLeaderNotAvailable fails an offset request that names an offline partition.
var ErrLeaderNotAvailable = errors.New("leader not available")

// ListLeaders implements [kafka.Admin].
func (a *Admin) ListLeaders(_ context.Context, names []string) (map[kafka.TopicPartition]bool, error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if err := a.injectedErrors["ListLeaders"]; err != nil {
		return nil, err
	}
	hasLeader := make(map[kafka.TopicPartition]bool)
	for _, name := range names {
		for _, partition := range a.topics[name].ListPartitions() {
			hasLeader[partition] = !a.partitions[partition].IsOffline
		}
	}
	return hasLeader, nil
}

// ListLogStartOffsets implements [kafka.Admin].
func (a *Admin) ListLogStartOffsets(_ context.Context, partitions []kafka.TopicPartition) (kafka.Offsets, error) {
	return a.listOffsets("ListLogStartOffsets", partitions, func(s PartitionState) int64 { return s.LogStartOffset })
}

// ListLastStableOffsets implements [kafka.Admin].
func (a *Admin) ListLastStableOffsets(_ context.Context, partitions []kafka.TopicPartition) (kafka.Offsets, error) {
	return a.listOffsets("ListLastStableOffsets", partitions, func(s PartitionState) int64 {
		return s.LastStableOffset
	})
}

// ListHighWatermarks implements [kafka.Admin].
func (a *Admin) ListHighWatermarks(_ context.Context, partitions []kafka.TopicPartition) (kafka.Offsets, error) {
	return a.listOffsets("ListHighWatermarks", partitions, func(s PartitionState) int64 { return s.HighWatermark })
}

// ListOffsetsForTimes implements [kafka.Admin].
func (a *Admin) ListOffsetsForTimes(
	_ context.Context, times map[kafka.TopicPartition]time.Time,
) (kafka.Offsets, error) {
	offsets, err := a.listOffsets(
		"ListOffsetsForTimes",
		slices.Collect(maps.Keys(times)),
		func(s PartitionState) int64 {
			return s.LogStartOffset
		},
	)
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for partition := range offsets {
		index := slices.IndexFunc(a.partitions[partition].Timestamps, func(timestamp time.Time) bool {
			return !timestamp.Before(times[partition])
		})
		offsets[partition] += int64(index)
		if index < 0 {
			delete(offsets, partition)
		}
	}
	return offsets, err
}

// listOffsets fails as a whole if one partition does not exist or is offline, like the real Admin.
func (a *Admin) listOffsets(
	method string, partitions []kafka.TopicPartition, selectOffset func(PartitionState) int64,
) (kafka.Offsets, error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if err := a.injectedErrors[method]; err != nil && len(partitions) > 0 { // no request is sent for none
		return nil, err
	}
	offsets := make(kafka.Offsets)
	for _, partition := range partitions {
		if partition.Partition >= a.topics[partition.Topic].PartitionCount {
			return nil, kafka.ErrUnknownTopicOrPartition
		}
		if a.partitions[partition].IsOffline {
			return nil, ErrLeaderNotAvailable
		}
		offsets[partition] = selectOffset(a.partitions[partition])
	}
	return offsets, nil
}
