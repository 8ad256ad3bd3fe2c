package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

// topicSet is equal topics with the same names on both clusters. Their partitions are numbered consecutively,
// and hold one [history.Stream].
type topicSet struct {
	name                string // the prefix of the topics, and the consumer group
	topics              []string
	source, destination *kafkatest.Cluster

	partitionCount, partitionsPerTopic int
	endOffset                          int // of every source partition
}

func newTopicSet(b *benchmark, partitionCount, partitionsPerTopic int) *topicSet {
	set := &topicSet{
		name:               fmt.Sprintf("partitions.%d.%d", partitionCount, partitionsPerTopic),
		source:             b.source,
		destination:        b.destination,
		partitionCount:     partitionCount,
		partitionsPerTopic: partitionsPerTopic,
	}
	for index := range partitionCount / partitionsPerTopic {
		set.topics = append(set.topics, fmt.Sprint(set.name, "-", index))
	}
	return set
}

// createTopics also creates the destination's, so that the relay's start-up time excludes the broker's work.
func (s *topicSet) createTopics(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, cluster := range []*kafkatest.Cluster{s.source, s.destination} {
		group.Go(func() error {
			for chunk := range slices.Chunk(s.topics, smallPartitionCount/s.partitionsPerTopic) {
				if err := s.createChunk(ctx, cluster, chunk); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// createChunk waits until every partition of topics has a leader.
func (s *topicSet) createChunk(ctx context.Context, cluster *kafkatest.Cluster, topics []string) error {
	configs := map[string]*string{"retention.ms": new("-1")} // the stream's timestamps are old
	created, err := cluster.Admin.CreateTopics(ctx, int32(s.partitionsPerTopic), 1, configs, topics...)
	if err := errors.Join(err, created.Error()); err != nil {
		return err
	}
	for retry.Sleep(ctx, 200*time.Millisecond) {
		ends, err := cluster.Admin.ListEndOffsets(ctx, topics...)
		if err == nil && ends.Error() == nil && len(ends) == len(topics) {
			return nil
		}
	}
	return ctx.Err()
}

// deleteTopics frees the brokers' memory and file descriptors. A failure does not affect any result.
func (s *topicSet) deleteTopics(ctx context.Context) {
	for _, cluster := range []*kafkatest.Cluster{s.source, s.destination} {
		_, _ = cluster.Admin.DeleteTopics(ctx, s.topics...)
	}
}

// newRecord returns the record at offset in the partition with partitionIndex. Values have about 500 bytes.
func (s *topicSet) newRecord(partitionIndex, offset int) *kgo.Record {
	stream := history.Stream{Partitions: int32(s.partitionCount), RandomPadding: 120, ZeroPadding: 360}
	record := stream.Record(offset*s.partitionCount + partitionIndex)
	record.Topic = s.topics[partitionIndex/s.partitionsPerTopic]
	record.Partition = int32(partitionIndex % s.partitionsPerTopic)
	return record
}

// appendRecords appends recordsPerPartition records to every source partition, one per interval if that is not 0.
func (s *topicSet) appendRecords(ctx context.Context, recordsPerPartition int, interval time.Duration) error {
	firstOffset := s.endOffset
	s.endOffset += recordsPerPartition
	options := []kgo.Opt{kgo.ProducerBatchMaxBytes(55 << 10)}
	if interval > 0 {
		options = append(options, kgo.ProducerLinger(0))
	}
	startTime := time.Now()
	return s.source.ProduceRecords(ctx, "", func(yield func(*kgo.Record) bool) {
		for index := range recordsPerPartition * s.partitionCount {
			partitionIndex, offset := index/recordsPerPartition, index%recordsPerPartition
			if interval > 0 {
				partitionIndex, offset = index%s.partitionCount, index/s.partitionCount
				retry.Sleep(ctx, time.Until(startTime.Add(time.Duration(index)*interval)))
			}
			if !yield(s.newRecord(partitionIndex, firstOffset+offset)) {
				return
			}
		}
	}, options...)
}

func (s *topicSet) countSourceRecords() int { return s.endOffset * s.partitionCount }

func (s *topicSet) countOutputRecords(ctx context.Context) (int, error) {
	return s.destination.SumEndOffsets(ctx, s.topics...)
}

func (s *topicSet) countCommittedRecords(ctx context.Context) (count int, _ error) {
	commits, err := s.source.FetchGroupOffsets(ctx, s.name)
	commits.Each(func(commit kadm.OffsetResponse) { count += int(commit.At) })
	return count, err
}

// verifyOutput checks that every destination partition is an exact copy of its source partition.
func (s *topicSet) verifyOutput(ctx context.Context) error {
	var recordCount, mismatchCount int
	for topicIndex, topic := range s.topics {
		err := s.destination.ConsumeRecords(ctx, topic, func(record *kgo.Record) {
			expected := s.newRecord(topicIndex*s.partitionsPerTopic+int(record.Partition), int(record.Offset))
			if !history.EqualRecords(record, expected) {
				mismatchCount++
			}
			recordCount++
		})
		if err != nil {
			return err
		}
	}
	if mismatchCount > 0 || recordCount != s.countSourceRecords() {
		return fmt.Errorf("the output has %d records, expected %d; %d are incorrect or out of order",
			recordCount, s.countSourceRecords(), mismatchCount)
	}
	return nil
}
