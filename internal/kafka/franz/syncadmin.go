package franz

import (
	"context"
	"encoding/base64"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
)

// syncRequestTimeout is the time after which a request is left to the fallback.
const syncRequestTimeout = 5 * time.Second

// The timestamps by which ListOffsets selects an end of the log.
const latestTimestamp, earliestTimestamp = -1, -2

var errIncompleteResponse = errors.New("the response omits a requested partition")

// syncAdmin sends the requests that sync repeats every few seconds, at a fraction of librdkafka's CPU cost.
// The embedded fallback sends all others, and repeats any that fails, so errors are handled in one adapter.
type syncAdmin struct {
	kafka.Admin
	client *kgo.Client
	admin  *kadm.Client
}

// NewSyncAdmin returns an Admin that owns fallback.
func NewSyncAdmin(cluster adapter.Cluster, fallback kafka.Admin) (kafka.Admin, error) {
	cluster.Log = zap.NewNop() // the fallback reports the errors
	client, err := newClient(cluster, kgo.RequestRetries(1))
	if err != nil {
		fallback.Close()
		return nil, err
	}
	return &syncAdmin{Admin: fallback, client: client, admin: kadm.NewClient(client)}, nil
}

func (a *syncAdmin) Close() {
	a.client.Close()
	a.Admin.Close()
}

// trySend reports whether send has succeeded in time.
func trySend(ctx context.Context, send func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(ctx, syncRequestTimeout)
	defer cancel()
	return send(ctx) == nil
}

func (a *syncAdmin) tryDescribeTopics(ctx context.Context, names []string) (details kadm.TopicDetails, ok bool) {
	ok = len(names) == 0 || trySend(ctx, func(ctx context.Context) error { // no names would select all topics
		metadata, err := a.admin.Metadata(ctx, names...)
		details = metadata.Topics
		return errors.Join(err, details.Error())
	})
	return details, ok
}

func (a *syncAdmin) DescribeTopics(ctx context.Context, names []string) (map[string]kafka.Topic, error) {
	details, ok := a.tryDescribeTopics(ctx, names)
	if !ok {
		return a.Admin.DescribeTopics(ctx, names)
	}
	topics := make(map[string]kafka.Topic, len(details))
	for name, topic := range details {
		topics[name] = kafka.Topic{
			Name: name, ID: base64.RawStdEncoding.EncodeToString(topic.ID[:]), // librdkafka's alphabet, not Java's
			PartitionCount: int32(len(topic.Partitions)), ReplicationFactor: len(topic.Partitions[0].Replicas),
		}
	}
	return topics, nil
}

func (a *syncAdmin) ListLeaders(ctx context.Context, names []string) (map[kafka.TopicPartition]bool, error) {
	details, ok := a.tryDescribeTopics(ctx, names)
	if !ok {
		return a.Admin.ListLeaders(ctx, names)
	}
	hasLeader := make(map[kafka.TopicPartition]bool)
	details.EachPartition(func(detail kadm.PartitionDetail) {
		hasLeader[kafka.TopicPartition{Topic: detail.Topic, Partition: detail.Partition}] = detail.Leader >= 0
	})
	return hasLeader, nil
}

func (a *syncAdmin) ListLogStartOffsets(ctx context.Context, partitions []kafka.TopicPartition) (kafka.Offsets, error) {
	if offsets, ok := a.tryListOffsets(ctx, partitions, earliestTimestamp); ok {
		return offsets, nil
	}
	return a.Admin.ListLogStartOffsets(ctx, partitions)
}

func (a *syncAdmin) ListHighWatermarks(ctx context.Context, partitions []kafka.TopicPartition) (kafka.Offsets, error) {
	if offsets, ok := a.tryListOffsets(ctx, partitions, latestTimestamp); ok {
		return offsets, nil
	}
	return a.Admin.ListHighWatermarks(ctx, partitions)
}

// tryListOffsets builds its own request, because kadm's would include every partition of the topics.
func (a *syncAdmin) tryListOffsets(
	ctx context.Context, partitions []kafka.TopicPartition, timestamp int64,
) (_ kafka.Offsets, ok bool) {
	entries := make(map[string][]kmsg.ListOffsetsRequestTopicPartition)
	for _, partition := range partitions {
		entry := kmsg.NewListOffsetsRequestTopicPartition()
		entry.Partition = partition.Partition
		entry.Timestamp = timestamp
		entries[partition.Topic] = append(entries[partition.Topic], entry)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	for topic, topicEntries := range entries {
		request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: topicEntries})
	}
	offsets := make(kafka.Offsets, len(partitions))
	return offsets, len(partitions) == 0 || trySend(ctx, func(ctx context.Context) error {
		response, err := request.RequestWith(ctx, a.client)
		if err != nil {
			return err
		}
		for _, topic := range response.Topics {
			for _, entry := range topic.Partitions {
				if entry.ErrorCode == 0 && entry.Offset >= 0 {
					offsets[kafka.TopicPartition{Topic: topic.Topic, Partition: entry.Partition}] = entry.Offset
				}
			}
		}
		if len(offsets) < len(partitions) {
			return errIncompleteResponse
		}
		return nil
	})
}

func (a *syncAdmin) ListGroupNames(ctx context.Context) ([]string, error) {
	var groups kadm.ListedGroups
	if trySend(ctx, func(ctx context.Context) (err error) {
		groups, err = a.admin.ListGroups(ctx)
		return err
	}) {
		return groups.Groups(), nil
	}
	return a.Admin.ListGroupNames(ctx)
}

func (a *syncAdmin) Group(name string) kafka.ConsumerGroup {
	return syncGroup{ConsumerGroup: a.Admin.Group(name), admin: a.admin, name: name}
}

// syncGroup is the [syncAdmin] of one consumer group.
type syncGroup struct {
	kafka.ConsumerGroup
	admin *kadm.Client
	name  string
}

func (g syncGroup) FetchAllOffsets(ctx context.Context) (kafka.CommittedOffsets, error) {
	var responses kadm.OffsetResponses
	ok := trySend(ctx, func(ctx context.Context) (err error) {
		responses, err = g.admin.FetchOffsets(ctx, g.name)
		return errors.Join(err, responses.Error())
	})
	if !ok {
		return g.ConsumerGroup.FetchAllOffsets(ctx)
	}
	offsets := make(kafka.CommittedOffsets)
	responses.Each(func(response kadm.OffsetResponse) {
		if response.At >= 0 {
			partition := kafka.TopicPartition{Topic: response.Topic, Partition: response.Partition}
			offsets[partition] = kafka.OffsetAndMetadata{
				Position: kafka.Position{Offset: response.At, LeaderEpoch: response.LeaderEpoch},
				Metadata: response.Metadata,
			}
		}
	})
	return offsets, nil
}

func (g syncGroup) AlterGroupOffsets(ctx context.Context, offsets kafka.CommittedOffsets) error {
	for chunk := range kafka.ChunkCommits(g.name, offsets) {
		commits := groupByTopic(chunk, func(offset kafka.OffsetAndMetadata) kadm.Offset {
			return kadm.Offset{At: offset.Offset, LeaderEpoch: offset.LeaderEpoch, Metadata: offset.Metadata}
		})
		if !trySend(ctx, func(ctx context.Context) error { return g.admin.CommitAllOffsets(ctx, g.name, commits) }) {
			return g.ConsumerGroup.AlterGroupOffsets(ctx, offsets)
		}
	}
	return nil
}
