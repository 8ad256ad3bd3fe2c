package confluent

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
)

func countRequestedPartitions(request kmsg.Request) (count int) {
	switch request := request.(type) {
	case *kmsg.ListOffsetsRequest:
		for _, topic := range request.Topics {
			count += len(topic.Partitions)
		}
	case *kmsg.OffsetFetchRequest:
		for _, group := range request.Groups {
			for _, topic := range group.Topics {
				count += len(topic.Partitions)
			}
		}
	}
	return count
}

func TestOffsetRequestsAreBoundedAndCoverAllPartitions(t *testing.T) {
	const partitionCount, maxExpectedCount = 700, 250
	fake, cluster := startFakeCluster(t)
	kafkatest.RequireNoError(t, fake.CreateTopic("t", partitionCount, nil))
	var mutex sync.Mutex
	maxCounts := make(map[kmsg.Key]int)
	fake.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		mutex.Lock()
		defer mutex.Unlock()
		key := kmsg.Key(request.Key())
		maxCounts[key] = max(maxCounts[key], countRequestedPartitions(request))
		return nil, nil, false
	})
	admin, err := NewAdmin(cluster, "g")
	kafkatest.RequireNoError(t, err)
	defer admin.Close()
	partitions := kafka.Topic{Name: "t", PartitionCount: partitionCount}.ListPartitions()
	expected := make(kafka.CommittedOffsets)
	for index, partition := range partitions {
		expected[partition] = kafka.OffsetAndMetadata{Position: kafka.NewPosition(int64(index))}
	}
	kafkatest.RequireNoError(t, admin.AlterGroupOffsets(t.Context(), expected))

	committed, err := admin.FetchCommittedOffsets(t.Context(), partitions)
	kafkatest.RequireNoError(t, err)
	if !maps.Equal(committed, expected) {
		t.Errorf("the %d fetched offsets differ from the %d committed ones", len(committed), len(expected))
	}
	highWatermarks, err := admin.ListHighWatermarks(t.Context(), partitions)
	kafkatest.RequireNoError(t, err)
	if len(highWatermarks) != partitionCount {
		t.Errorf("%d high watermarks, expected %d", len(highWatermarks), partitionCount)
	}
	mutex.Lock()
	defer mutex.Unlock()
	for _, key := range []kmsg.Key{kmsg.ListOffsets, kmsg.OffsetFetch} {
		if maxCounts[key] == 0 || maxCounts[key] > maxExpectedCount {
			t.Errorf("%s has up to %d partitions, expected 1 to %d", key.Name(), maxCounts[key], maxExpectedCount)
		}
	}
}

func TestTopicRequestsAreBoundedAndCoverAllTopics(t *testing.T) {
	const topicCount, partitionCount, maxControllerRecords, maxDescribedCount = 120, 100, 10_000, 50
	fake, cluster := startFakeCluster(t)
	fake.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		switch request := request.(type) {
		case *kmsg.CreateTopicsRequest:
			if len(request.Topics)*(1+partitionCount) > maxControllerRecords {
				t.Errorf("CreateTopics has %d topics, which a controller would reject", len(request.Topics))
			}
		case *kmsg.DescribeConfigsRequest:
			if len(request.Resources) > maxDescribedCount {
				t.Errorf(
					"DescribeConfigs has %d topics, expected at most %d",
					len(request.Resources),
					maxDescribedCount,
				)
			}
		}
		return nil, nil, false
	})
	admin, err := NewAdmin(cluster, "")
	kafkatest.RequireNoError(t, err)
	defer admin.Close()
	var topics []kafka.NewTopic
	var names []string
	for index := range topicCount {
		names = append(names, fmt.Sprint("t", index))
		topics = append(
			topics,
			kafka.NewTopic{Name: names[index], PartitionCount: partitionCount, ReplicationFactor: 1},
		)
	}
	kafkatest.RequireNoError(t, admin.CreateTopics(t.Context(), topics))

	failures, err := kafka.SplitTopicErrors(admin.ValidateTopics(t.Context(), topics))
	kafkatest.RequireNoError(t, err)
	configs, err := admin.DescribeTopicConfigs(t.Context(), names)
	kafkatest.RequireNoError(t, err)
	for _, name := range names {
		if !errors.Is(failures[name], kafka.ErrTopicExists) || len(configs[name]) == 0 {
			t.Errorf("%s has validation error %v and %d settings", name, failures[name], len(configs[name]))
		}
	}
}

// countingListener counts the partitions that a member owns.
type countingListener struct{ ownedCount int }

func (l *countingListener) OnGroupJoined() {}

func (l *countingListener) OnPartitionsAssigned(names []kafka.TopicPartition) {
	l.ownedCount += len(names)
}

func (l *countingListener) OnPartitionsRevoked(names []kafka.TopicPartition) {
	l.ownedCount -= len(names)
}

func (l *countingListener) OnPartitionsLost(names []kafka.TopicPartition) { l.ownedCount -= len(names) }

func TestGroupMemberOwnsPartitionsWithoutAFetchAssignment(t *testing.T) {
	const partitionCount = 20
	fake, cluster := startFakeCluster(t)
	kafkatest.RequireNoError(t, fake.CreateTopic("t", partitionCount, nil))
	var listener countingListener
	member, err := NewGroupMember(cluster, adapter.GroupOptions{Group: "g", SessionTimeout: time.Minute}, &listener)
	kafkatest.RequireNoError(t, err)
	defer member.Close()
	subscribe := func(topics []string, expectedCount int) {
		kafkatest.RequireNoError(t, member.Subscribe(topics))
		polling.WaitUntil(t, "the rebalance is complete", func() bool {
			kafkatest.RequireNoError(t, member.PollGroupEvents(0))
			return listener.ownedCount == expectedCount
		})
	}
	subscribe([]string{"t"}, partitionCount)
	assignment, err := member.(*groupMember).client.Assignment()
	if err != nil || len(assignment) > 0 {
		t.Errorf("the fetch assignment has %d partitions and error %v, expected neither", len(assignment), err)
	}
	subscribe(nil, 0)
}
