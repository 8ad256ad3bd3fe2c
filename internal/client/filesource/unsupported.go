package filesource

import (
	"context"
	"errors"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

var errNoCluster = errors.New("the request needs a source cluster, and the source is source.files")

// unsupportedRequests has the methods of [kafka.Admin] and [kafka.ConsumerGroup] that files have no equivalent for.
// Package config rejects the settings that would call them.
type unsupportedRequests struct{}

func (unsupportedRequests) AlterTopicConfigs(context.Context, map[string][]kafka.ConfigChange) error {
	return errNoCluster
}

func (unsupportedRequests) DescribeBrokerConfig(context.Context) (map[string]kafka.ConfigEntry, error) {
	return nil, errNoCluster
}

func (unsupportedRequests) CheckWritable(context.Context, map[string]int) error { return errNoCluster }

func (unsupportedRequests) CreateTopics(context.Context, []kafka.NewTopic) error { return errNoCluster }

func (unsupportedRequests) ValidateTopics(context.Context, []kafka.NewTopic) error {
	return errNoCluster
}

func (unsupportedRequests) CreatePartitions(context.Context, string, int32) error {
	return errNoCluster
}

func (unsupportedRequests) ValidatePartitions(context.Context, string, int32) error {
	return errNoCluster
}

func (unsupportedRequests) ListOffsetsForTimes(
	context.Context, map[kafka.TopicPartition]time.Time,
) (kafka.Offsets, error) {
	return nil, errNoCluster
}

func (u unsupportedRequests) Group(string) kafka.ConsumerGroup { return u }

func (unsupportedRequests) ListGroupNames(context.Context) ([]string, error) {
	return nil, errNoCluster
}

func (unsupportedRequests) AlterGroupOffsets(context.Context, kafka.CommittedOffsets) error {
	return errNoCluster
}

func (unsupportedRequests) FetchCommittedOffsets(
	context.Context, []kafka.TopicPartition,
) (kafka.CommittedOffsets, error) {
	return nil, errNoCluster
}

func (unsupportedRequests) FetchStableOffsets(context.Context, []kafka.TopicPartition) (kafka.CommittedOffsets, error) {
	return nil, errNoCluster
}

func (unsupportedRequests) FetchAllOffsets(context.Context) (kafka.CommittedOffsets, error) {
	return nil, errNoCluster
}

func (unsupportedRequests) CountMembers(context.Context) (int, error) { return 0, errNoCluster }

func (unsupportedRequests) Describe(context.Context) (kafka.GroupDescription, error) {
	return kafka.GroupDescription{}, errNoCluster
}

func (unsupportedRequests) DescribeACLs(context.Context) ([]kafka.ACL, error) {
	return nil, errNoCluster
}

func (unsupportedRequests) CreateACLs(context.Context, []kafka.ACL) error { return errNoCluster }

func (unsupportedRequests) DeleteACLs(context.Context, []kafka.ACL) error { return errNoCluster }

func (unsupportedRequests) CheckACLsAlterable(context.Context) error { return errNoCluster }

func (unsupportedRequests) CheckAuthorized(context.Context, kafka.Operation, kafka.ResourceType, ...string) error {
	return errNoCluster
}
