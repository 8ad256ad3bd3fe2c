// Package kafka declares the Kafka types and client interfaces that the relay uses. It imports no client library;
// the subpackages confluent and franz implement the interfaces.
package kafka

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/record"
)

// TopicPartition identifies one partition of a topic.
type TopicPartition struct {
	Topic     string
	Partition int32
}

func (p TopicPartition) String() string { return p.Topic + "[" + strconv.Itoa(int(p.Partition)) + "]" }

// Compare orders partitions by topic, and then by index.
func (p TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(strings.Compare(p.Topic, other.Topic), cmp.Compare(p.Partition, other.Partition))
}

// CollectTopicNames returns the distinct topics of partitions, sorted.
func CollectTopicNames(partitions []TopicPartition) []string {
	names := make([]string, len(partitions))
	for index, partition := range partitions {
		names[index] = partition.Topic
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Offsets maps each partition to one offset.
type Offsets = map[TopicPartition]int64

// NoLeaderEpoch is the LeaderEpoch of a [Position] whose leader epoch is unknown.
const NoLeaderEpoch = -1

// Position is the next offset to read. LeaderEpoch is that of the preceding record;
// a client uses it to detect log truncation.
type Position struct {
	Offset      int64
	LeaderEpoch int32
}

// NewPosition returns a Position whose leader epoch is unknown.
func NewPosition(offset int64) Position { return Position{Offset: offset, LeaderEpoch: NoLeaderEpoch} }

// OffsetAndMetadata is a consumer group's committed offset for one partition.
type OffsetAndMetadata struct {
	Position
	Metadata string
}

// CommittedOffsets maps each partition to its committed offset.
type CommittedOffsets = map[TopicPartition]OffsetAndMetadata

// Topic describes an existing topic.
type Topic struct {
	Name              string
	ID                string
	PartitionCount    int32
	ReplicationFactor int // 0 if the cluster lists no replicas
}

// ListPartitions returns the topic's partitions in ascending order.
func (t Topic) ListPartitions() []TopicPartition {
	partitions := make([]TopicPartition, t.PartitionCount)
	for index := range t.PartitionCount {
		partitions[index] = TopicPartition{Topic: t.Name, Partition: index}
	}
	return partitions
}

// UnknownTopicID is the all-zero topic id, in base64. Brokers before Kafka 2.8 report it for every topic.
const UnknownTopicID = "AAAAAAAAAAAAAAAAAAAAAA"

// SameTopicID reports whether ids a and b can belong to the same topic.
// UnknownTopicID matches any id, because an in-place upgrade assigns an existing topic its first real id.
func SameTopicID(a, b string) bool { return a == b || a == UnknownTopicID || b == UnknownTopicID }

// GetPartition returns the partition that batch was fetched from.
func GetPartition(batch *record.Batch) TopicPartition {
	topic, partition := batch.Partition()
	return TopicPartition{Topic: topic, Partition: partition}
}
