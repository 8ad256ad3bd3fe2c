package confluent

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	librdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

// consumerGroup implements [kafka.ConsumerGroup].
type consumerGroup struct {
	admin *admin
	id    string
}

func (a *admin) Group(name string) kafka.ConsumerGroup { return consumerGroup{a, name} }

func (a *admin) ListGroupNames(ctx context.Context) (names []string, err error) {
	request := func(ctx context.Context, client *librdkafka.AdminClient) error {
		result, err := client.ListConsumerGroups(ctx)
		for _, listing := range result.Valid {
			names = append(names, listing.GroupID)
		}
		return errors.Join(append(result.Errors, err)...)
	}
	err = a.doRequest(ctx, requestTimeout, "list groups", request)
	slices.Sort(names)
	return names, err
}

func (g consumerGroup) CountMembers(ctx context.Context) (int, error) {
	description, err := g.Describe(ctx)
	return len(description.Members), err
}

func (g consumerGroup) Describe(ctx context.Context) (group kafka.GroupDescription, err error) {
	err = g.doRequest(ctx, "describe", func(ctx context.Context, client *librdkafka.AdminClient) error {
		result, err := client.DescribeConsumerGroups(ctx, []string{g.id})
		if err != nil {
			return err
		}
		description := result.ConsumerGroupDescriptions[0]
		group.Members = convertAll(description.Members, toMemberDescription)
		group.IsRebalancing = len(group.Members) > 0 && description.State != librdkafka.ConsumerGroupStateStable
		if hasErrorCode(description.Error, librdkafka.ErrNoError, librdkafka.ErrGroupIDNotFound) {
			return nil
		}
		return description.Error
	})
	return group, err
}

func toMemberDescription(member librdkafka.MemberDescription) kafka.MemberDescription {
	return kafka.MemberDescription{
		ID: member.ConsumerID, InstanceID: member.GroupInstanceID, ClientID: member.ClientID,
		Host:       strings.TrimPrefix(member.Host, "/"), // brokers format a Java InetAddress
		Partitions: convertAll(member.Assignment.TopicPartitions, toPartition),
	}
}

// doRequest retries request while the coordinator is moving or loading, which is normal on a new cluster
// and during a rolling restart, and while a transaction has uncommitted offsets.
func (g consumerGroup) doRequest(ctx context.Context, action string, request requestFunc) error {
	retryRequest := func(ctx context.Context, client *librdkafka.AdminClient) error {
		for {
			err := request(ctx, client)
			isRetriable := hasErrorCode(err, librdkafka.ErrNotCoordinator, librdkafka.ErrCoordinatorNotAvailable,
				librdkafka.ErrCoordinatorLoadInProgress, librdkafka.ErrUnstableOffsetCommit)
			if !isRetriable || !retry.Sleep(ctx, 100*time.Millisecond) {
				return err
			}
		}
	}
	return g.admin.doRequest(ctx, offsetsTimeout, action+" group "+g.id, retryRequest)
}

func (g consumerGroup) FetchCommittedOffsets(
	ctx context.Context, partitions []kafka.TopicPartition,
) (kafka.CommittedOffsets, error) {
	return g.fetchOffsets(ctx, partitions, false)
}

func (g consumerGroup) FetchStableOffsets(
	ctx context.Context, partitions []kafka.TopicPartition,
) (kafka.CommittedOffsets, error) {
	return g.fetchOffsets(ctx, partitions, true)
}

func (g consumerGroup) FetchAllOffsets(ctx context.Context) (kafka.CommittedOffsets, error) {
	return g.requestOffsets(ctx, nil, false)
}

func (g consumerGroup) fetchOffsets(
	ctx context.Context, partitions []kafka.TopicPartition, requireStable bool,
) (kafka.CommittedOffsets, error) {
	fetchChunk := func(ctx context.Context, chunk []kafka.TopicPartition) (kafka.CommittedOffsets, error) {
		return g.requestOffsets(ctx, chunk, requireStable)
	}
	return mergeChunkResults(ctx, chunkPartitions(partitions), fetchChunk)
}

// requestOffsets fetches the offsets of partitions in one request, or all offsets if partitions is nil.
func (g consumerGroup) requestOffsets(
	ctx context.Context, partitions []kafka.TopicPartition, requireStable bool,
) (kafka.CommittedOffsets, error) {
	offsets := make(kafka.CommittedOffsets)
	groups := []librdkafka.ConsumerGroupTopicPartitions{{Group: g.id}}
	if partitions != nil {
		groups[0].Partitions = convertAll(partitions, toEntry)
	}
	request := func(ctx context.Context, client *librdkafka.AdminClient) error {
		stability := librdkafka.SetAdminRequireStableOffsets(requireStable)
		result, err := client.ListConsumerGroupOffsets(ctx, groups, stability)
		if hasErrorCode(err, librdkafka.ErrGroupIDNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		list := result.ConsumerGroupsTopicPartitions[0].Partitions
		for _, entry := range list {
			offset := kafka.OffsetAndMetadata{Position: toPosition(entry)}
			if entry.Metadata != nil {
				offset.Metadata = *entry.Metadata
			}
			if offset.Offset >= 0 {
				offsets[toPartition(entry)] = offset
			}
		}
		return findPartitionError(list)
	}
	return offsets, g.doRequest(ctx, "read the offsets of", request)
}

func (g consumerGroup) AlterGroupOffsets(ctx context.Context, offsets kafka.CommittedOffsets) error {
	for chunk := range kafka.ChunkCommits(g.id, offsets) {
		groups := []librdkafka.ConsumerGroupTopicPartitions{{Group: g.id, Partitions: toCommitList(chunk)}}
		err := g.doRequest(ctx, "set the offsets of", func(ctx context.Context, client *librdkafka.AdminClient) error {
			result, err := client.AlterConsumerGroupOffsets(ctx, groups)
			if err != nil {
				return err
			}
			return findPartitionError(result.ConsumerGroupsTopicPartitions[0].Partitions)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
