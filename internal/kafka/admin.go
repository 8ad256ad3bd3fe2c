package kafka

import (
	"context"
	"time"
)

// Admin sends administrative requests to one cluster. Its errors name the cluster and its bootstrap brokers.
// All methods except Close may be called concurrently.
type Admin interface {
	DescribeCluster(ctx context.Context) (ClusterInfo, error)
	ListTopicNames(ctx context.Context) ([]string, error)
	// DescribeTopics omits topics that do not exist. If the error is [TopicErrors], the other topics are returned.
	DescribeTopics(ctx context.Context, names []string) (map[string]Topic, error)
	// DescribeTopicConfigs omits the topics for which DescribeConfigs is denied, and all if it is unsupported.
	DescribeTopicConfigs(ctx context.Context, names []string) (map[string]map[string]ConfigEntry, error)
	// AlterTopicConfigs applies the changes of each named topic atomically, and leaves its other configs.
	// It returns the errors of individual topics as [TopicErrors].
	AlterTopicConfigs(ctx context.Context, changes map[string][]ConfigChange) error
	// DescribeBrokerConfig returns one broker's configuration, or nil if DescribeConfigs is denied or unsupported.
	DescribeBrokerConfig(ctx context.Context) (map[string]ConfigEntry, error)
	// CheckReadable returns an error if the ACLs deny Read on one of the topics or on the Admin's consumer group.
	CheckReadable(ctx context.Context, names []string) error
	// CheckWritable returns an error unless the ACLs allow Write on each topic in minInSyncReplicas,
	// and each of its partitions has a leader that responds and at least that many in-sync replicas.
	CheckWritable(ctx context.Context, minInSyncReplicas map[string]int) error
	// CreateTopics succeeds for an existing topic, since another relay may have just created it.
	// It returns the errors of individual topics as [TopicErrors].
	CreateTopics(ctx context.Context, topics []NewTopic) error
	// ValidateTopics is CreateTopics with validate_only, except that an existing topic fails with [ErrTopicExists].
	ValidateTopics(ctx context.Context, topics []NewTopic) error
	// CreatePartitions succeeds if the topic has at least partitionCount partitions afterwards.
	CreatePartitions(ctx context.Context, name string, partitionCount int32) error
	// ValidatePartitions is CreatePartitions with validate_only.
	ValidatePartitions(ctx context.Context, name string, partitionCount int32) error

	// ListLeaders reports whether each partition of the named topics has a leader. It omits topics that do not exist.
	ListLeaders(ctx context.Context, names []string) (map[TopicPartition]bool, error)
	ListLogStartOffsets(ctx context.Context, partitions []TopicPartition) (Offsets, error)
	// ListLastStableOffsets returns the read_committed end offsets, which stop at the oldest open transaction.
	ListLastStableOffsets(ctx context.Context, partitions []TopicPartition) (Offsets, error)
	// ListHighWatermarks returns the end offsets including open transactions.
	ListHighWatermarks(ctx context.Context, partitions []TopicPartition) (Offsets, error)
	// ListOffsetsForTimes returns a lower bound for the first record at or after each partition's time, and omits
	// partitions that have none. The bound can be far too low, because brokers also match transaction markers,
	// which carry the broker's timestamp.
	ListOffsetsForTimes(ctx context.Context, times map[TopicPartition]time.Time) (Offsets, error)

	// Group requires an Admin that was opened with a consumer group, though name may be any group.
	Group(name string) ConsumerGroup
	ListGroupNames(ctx context.Context) ([]string, error)
	// GroupOffsets accesses the group that the Admin was opened with.
	GroupOffsets
	ACLAdmin

	Close()
}

// GroupOffsets reads and writes one consumer group's committed offsets.
type GroupOffsets interface {
	// FetchCommittedOffsets omits partitions without a committed offset.
	FetchCommittedOffsets(ctx context.Context, partitions []TopicPartition) (CommittedOffsets, error)
	// AlterGroupOffsets fails while the group has members.
	AlterGroupOffsets(ctx context.Context, offsets CommittedOffsets) error
}

// ConsumerGroup administers one consumer group, which need not exist.
type ConsumerGroup interface {
	GroupOffsets
	// FetchStableOffsets is FetchCommittedOffsets, but waits until no open transaction has offsets for partitions.
	FetchStableOffsets(ctx context.Context, partitions []TopicPartition) (CommittedOffsets, error)
	// FetchAllOffsets returns the committed offsets of every topic that the ACLs allow Describe on, in one request.
	FetchAllOffsets(ctx context.Context) (CommittedOffsets, error)
	CountMembers(ctx context.Context) (int, error)
	// Describe supports both group protocols.
	Describe(ctx context.Context) (GroupDescription, error)
}

// GroupDescription is the membership of a consumer group.
type GroupDescription struct {
	Members []MemberDescription
	// IsRebalancing means that the members' partitions may be incomplete.
	IsRebalancing bool
}

// MemberDescription is one member of a consumer group, as its coordinator sees it.
type MemberDescription struct {
	ID, InstanceID, ClientID, Host string
	Partitions                     []TopicPartition
}

// ClusterInfo describes a cluster.
type ClusterInfo struct {
	ID          string
	BrokerCount int
}

// ConfigEntry is one entry of a topic's or broker's configuration.
type ConfigEntry struct {
	Value           string
	IsTopicOverride bool // set on the topic, not inherited from the broker
}

// ConfigChange sets one config of a topic. With IsDelete it removes the override instead, and Value is ignored.
type ConfigChange struct {
	Key, Value string
	IsDelete   bool
}

// NewTopic describes a topic to create.
type NewTopic struct {
	Name              string
	PartitionCount    int32
	ReplicationFactor int // 0 for the cluster's default
	Config            map[string]string
}

// ListOffsetBounds returns the log start offsets and the last stable offsets of partitions.
func ListOffsetBounds(ctx context.Context, admin Admin, partitions []TopicPartition) (starts, ends Offsets, err error) {
	if starts, err = admin.ListLogStartOffsets(ctx, partitions); err == nil {
		ends, err = admin.ListLastStableOffsets(ctx, partitions)
	}
	return starts, ends, err
}

// ListOnlineHighWatermarks is [Admin.ListHighWatermarks] for those of partitions that exist and have a leader.
func ListOnlineHighWatermarks(ctx context.Context, admin Admin, partitions []TopicPartition) (Offsets, error) {
	online, _, err := SplitByLeader(ctx, admin, partitions)
	if err != nil {
		return nil, err
	}
	return admin.ListHighWatermarks(ctx, online)
}

// SplitByLeader separates the partitions that have a leader from those that have none, and omits those that do not
// exist. A ListOffsets request fails as a whole if it includes a partition of the last two kinds.
func SplitByLeader(
	ctx context.Context, admin Admin, partitions []TopicPartition,
) (online, offline []TopicPartition, _ error) {
	leaders, err := admin.ListLeaders(ctx, CollectTopicNames(partitions))
	if err != nil {
		return nil, nil, err
	}
	for _, partition := range partitions {
		hasLeader, exists := leaders[partition]
		if hasLeader {
			online = append(online, partition)
		} else if exists {
			offline = append(offline, partition)
		}
	}
	return online, offline, nil
}
