package franz

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

// noLeader is the broker id of a partition without a known leader.
const noLeader = -1

// partitionLeader is one partition's entry in a Metadata response.
type partitionLeader struct {
	brokerID int32
	epoch    int32 // -1 if the broker reports none
}

// topicMetadata is one topic's entry in a Metadata response. The zero value has no leaders.
type topicMetadata struct {
	id      [16]byte // zero before Kafka 2.8
	leaders map[int32]partitionLeader
	err     error
}

// findLeader returns noLeader for a partition that is offline or does not exist.
func (t topicMetadata) findLeader(partition int32) partitionLeader {
	if leader, found := t.leaders[partition]; found {
		return leader
	}
	return partitionLeader{brokerID: noLeader, epoch: kafka.NoLeaderEpoch}
}

// fetchMetadata also updates the client's list of brokers. It creates no topic.
func fetchMetadata(ctx context.Context, client *kgo.Client, topics map[string]bool) (map[string]topicMetadata, error) {
	request := kmsg.NewPtrMetadataRequest()
	for name := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	metadata := make(map[string]topicMetadata, len(topics))
	for _, topic := range response.Topics {
		leaders := make(map[int32]partitionLeader, len(topic.Partitions))
		for _, partition := range topic.Partitions {
			leaders[partition.Partition] = partitionLeader{brokerID: partition.Leader, epoch: partition.LeaderEpoch}
		}
		if topic.Topic != nil {
			metadata[*topic.Topic] = topicMetadata{topic.TopicID, leaders, kerr.ErrorForCode(topic.ErrorCode)}
		}
	}
	return metadata, nil
}

// computeBackoff returns the delay after failureCount consecutive failures of a request.
// It is also the longest that a partition waits after its new leader has been elected.
func computeBackoff(failureCount int) time.Duration {
	const maxBackoff = 2 * time.Second
	return min(retry.Backoff(failureCount-1), maxBackoff)
}
