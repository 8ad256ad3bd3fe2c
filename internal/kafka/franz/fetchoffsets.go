package franz

import (
	"cmp"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
)

// The requests in this file correct a partition's position. Their responses name no position,
// so each applies only to the partitions whose leader is still the one that it was sent to.

const consumerReplicaID = -1

// requestedEpochs has the leader epoch that a request stated for each of its partitions.
type requestedEpochs map[*fetchPartition]int32

// listRequested returns the epochs, and the entries that newEntry builds, by topic.
func listRequested[Entry any](
	partitions []*fetchPartition, newEntry func(*fetchPartition) Entry,
) (requestedEpochs, map[string][]Entry) {
	epochs := make(requestedEpochs)
	entries := make(map[string][]Entry)
	for _, partition := range partitions {
		epochs[partition] = partition.leaderEpoch
		entries[partition.name.Topic] = append(entries[partition.name.Topic], newEntry(partition))
	}
	return epochs, entries
}

// findRequested returns nil if the partition has since been unassigned, or has had a new leader.
func (s *fetchScheduler) findRequested(epochs requestedEpochs, topic string, index int32) *fetchPartition {
	partition := s.partitions[kafka.TopicPartition{Topic: topic, Partition: index}]
	if epoch, found := epochs[partition]; !found || epoch != partition.leaderEpoch {
		return nil
	}
	return partition
}

// startTruncationCheck requests where the epoch of each partition's last record ends in the leader's log.
// A position beyond that moves back, since the log has other records there. The reader then reports the truncation.
func (s *fetchScheduler) startTruncationCheck(broker *fetchBroker, partitions []*fetchPartition) {
	request := kmsg.NewPtrOffsetForLeaderEpochRequest()
	request.ReplicaID = consumerReplicaID
	epochs, entries := listRequested(
		partitions,
		func(p *fetchPartition) kmsg.OffsetForLeaderEpochRequestTopicPartition {
			return kmsg.OffsetForLeaderEpochRequestTopicPartition{
				Partition: p.name.Partition, CurrentLeaderEpoch: p.leaderEpoch, LeaderEpoch: p.position.LeaderEpoch,
			}
		},
	)
	for topic, topicEntries := range entries {
		request.Topics = append(request.Topics,
			kmsg.OffsetForLeaderEpochRequestTopic{Topic: topic, Partitions: topicEntries})
	}
	s.sendRequest(broker, partitions, request, func(response kmsg.Response, _ time.Duration) {
		s.requestScan()
		for _, topic := range response.(*kmsg.OffsetForLeaderEpochResponse).Topics {
			for _, entry := range topic.Partitions {
				if partition := s.findRequested(epochs, topic.Topic, entry.Partition); partition != nil {
					s.applyEpochEnd(partition, entry)
				}
			}
		}
	})
}

func (s *fetchScheduler) applyEpochEnd(partition *fetchPartition, end kmsg.OffsetForLeaderEpochResponseTopicPartition) {
	if end.ErrorCode != 0 {
		s.failPartition(partition, kerr.ErrorForCode(end.ErrorCode))
		return
	}
	partition.needsTruncationCheck = false
	switch {
	case end.EndOffset < 0: // the log lacks the epoch, which a committed offset may have got from another cluster
		partition.needsReset = partition.needsReset || partition.hasResponse
	case end.EndOffset < partition.position.Offset:
		partition.position = kafka.Position{Offset: end.EndOffset, LeaderEpoch: end.LeaderEpoch}
		partition.needsReset = false
	}
}

// startReset moves each partition to its log start offset, which can duplicate records and cannot skip any.
func (s *fetchScheduler) startReset(broker *fetchBroker, partitions []*fetchPartition) {
	request := kmsg.NewPtrListOffsetsRequest()
	request.ReplicaID = consumerReplicaID
	epochs, entries := listRequested(partitions, func(p *fetchPartition) kmsg.ListOffsetsRequestTopicPartition {
		return kmsg.ListOffsetsRequestTopicPartition{
			Partition: p.name.Partition, CurrentLeaderEpoch: p.leaderEpoch, Timestamp: earliestTimestamp,
		}
	})
	for topic, topicEntries := range entries {
		request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: topicEntries})
	}
	s.sendRequest(broker, partitions, request, func(response kmsg.Response, _ time.Duration) {
		s.requestScan()
		for _, topic := range response.(*kmsg.ListOffsetsResponse).Topics {
			for _, entry := range topic.Partitions {
				if partition := s.findRequested(epochs, topic.Topic, entry.Partition); partition != nil {
					s.applyLogStart(partition, entry)
				}
			}
		}
	})
}

func (s *fetchScheduler) applyLogStart(partition *fetchPartition, start kmsg.ListOffsetsResponseTopicPartition) {
	if start.ErrorCode != 0 || start.Offset < 0 {
		s.failPartition(partition, cmp.Or[error](kerr.ErrorForCode(start.ErrorCode), kerr.OffsetNotAvailable))
		return
	}
	partition.needsReset = false
	partition.position = kafka.NewPosition(start.Offset)
	// Without data, so that the reader reports a gap even if no record follows it.
	scanner := recordbatch.NewScanner(nil, nil, start.Offset, kafka.NoLeaderEpoch)
	s.addFetched(fetchedData{partition: partition, scanner: scanner, logStartOffset: start.Offset})
}
