package lease

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/transform"
)

// A marker is one record in a lease partition. It outlives the lease group's offsets, and so distinguishes an offset
// that has expired from one that was never committed.

// WriteMarkers writes the missing markers of source partitions that have a lease offset.
// It must not be called concurrently.
func (s *OffsetStore) WriteMarkers(
	ctx context.Context, partitions []kafka.TopicPartition, newProducer producerpool.ProducerFactory, log *zap.Logger,
) error {
	s.mutex.Lock()
	maps.DeleteFunc(s.hasMarker, func(lease kafka.TopicPartition, _ bool) bool {
		return s.sourceTopics[lease.Topic] == ""
	})
	s.mutex.Unlock()
	partitions = slices.DeleteFunc(slices.Clone(partitions), func(partition kafka.TopicPartition) bool {
		return s.hasMarker[s.LeasePartition(partition)]
	})
	marked, err := s.filterMarkedPartitions(ctx, partitions)
	if err != nil {
		return err
	}
	for _, partition := range marked {
		s.hasMarker[s.LeasePartition(partition)] = true
	}
	markers := make(map[kafka.TopicPartition]*transform.Record)
	for _, partition := range partitions {
		lease := s.LeasePartition(partition)
		if !s.hasMarker[lease] {
			markers[lease] = &transform.Record{
				Key:       []byte(s.GroupName),
				Value:     []byte(partition.Topic),
				Timestamp: time.Now(),
			}
		}
	}
	return producerpool.WriteOnce(ctx, markers, newProducer, log)
}

// filterMarkedPartitions returns those of the source partitions whose lease partition has a marker.
func (s *OffsetStore) filterMarkedPartitions(
	ctx context.Context, partitions []kafka.TopicPartition,
) ([]kafka.TopicPartition, error) {
	leases := s.listLeasePartitions(partitions)
	existing, err := s.destination.DescribeTopics(ctx, kafka.CollectTopicNames(leases))
	if err != nil {
		return nil, err
	}
	leases = slices.DeleteFunc(leases, func(lease kafka.TopicPartition) bool {
		return lease.Partition >= existing[lease.Topic].PartitionCount
	})
	endOffsets, err := s.destination.ListLastStableOffsets(ctx, leases)
	return slices.DeleteFunc(slices.Clone(partitions), func(partition kafka.TopicPartition) bool {
		return endOffsets[s.LeasePartition(partition)] == 0
	}), err
}

// checkNotRecreated detects a recreated source topic whose lease topic was named without a topic id, and so stays in
// use. Kafka deletes the source group's offsets with the topic, and a marker is written only after its partition's
// offset has been copied to the source group. A marker without an entry in sourceCommits therefore fails the check.
func (s *OffsetStore) checkNotRecreated(
	ctx context.Context, partitions []kafka.TopicPartition, sourceCommits kafka.CommittedOffsets,
) error {
	uncommitted := slices.DeleteFunc(slices.Clone(partitions), func(partition kafka.TopicPartition) bool {
		_, found := sourceCommits[partition]
		return found || s.LeasePartition(partition).Topic != s.formatLeaseTopic(partition.Topic, kafka.UnknownTopicID)
	})
	marked, err := s.filterMarkedPartitions(ctx, uncommitted)
	if err != nil || len(marked) == 0 {
		return err
	}
	// The first copied offset and the marker may both have been written since sourceCommits was fetched.
	sourceCommits, err = s.Admin.FetchCommittedOffsets(ctx, marked)
	for _, partition := range marked {
		if _, found := sourceCommits[partition]; !found && err == nil {
			return topics.NewConfigErrorf("the source group has lost its offset for %s, so the topic "+
				"may have been deleted and created again, which Kafka before 2.8 indicates in no other way; if so, "+
				"delete topic %s on the destination, "+
				"and if the offsets only expired, reset the source group to earliest",
				partition, s.LeasePartition(partition).Topic)
		}
	}
	return err
}
