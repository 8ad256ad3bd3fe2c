package franz

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
)

const (
	// maxResponseBytes is the most that franz-go accepts. A broker returns one whole batch at any fetch size.
	maxResponseBytes = 1 << 30
	// followerLifetime is how long a partition is read from a follower before the leader selects one again.
	followerLifetime = 5 * time.Minute
)

var errIncompleteBatch = errors.New("its length exceeds the data that the broker has for it")

// fetchRequest adds what franz-go needs to know of a Fetch request beyond its fields.
type fetchRequest struct {
	*kmsg.FetchRequest
	hasTopicIDs bool
	timeout     time.Duration // in addition to franz-go's 10 s, for the whole response
}

func (r *fetchRequest) MaxVersion() int16 {
	const lastVersionWithTopicNames = 12
	if r.hasTopicIDs {
		return r.FetchRequest.MaxVersion()
	}
	return lastVersionWithTopicNames
}

func (r *fetchRequest) Timeout() int32 { return int32(r.timeout.Milliseconds()) }

// startFetch fetches the broker's due partitions. listed are those that its session requires in the request.
func (s *fetchScheduler) startFetch(broker *fetchBroker, listed []*fetchPartition, now time.Time) {
	const readCommitted = 1
	session := &broker.session
	partitions := broker.due
	request := &fetchRequest{FetchRequest: kmsg.NewPtrFetchRequest(), hasTopicIDs: session.topicNames != nil}
	// The timeout grows with each failure, so that a batch of any size arrives over a link of any speed.
	request.timeout = kafka.FetchMaxWait + time.Duration(min(broker.failureCount, 30))*10*time.Second
	request.ReplicaID = consumerReplicaID
	request.MaxWaitMillis = int32(kafka.FetchMaxWait.Milliseconds())
	request.MinBytes = 1
	request.MaxBytes = int32(s.sizer.computeResponseBytes(len(s.brokers)))
	request.IsolationLevel = readCommitted
	request.SessionID = session.id
	request.SessionEpoch = session.epoch
	if now.After(s.rackIgnoredUntil) {
		request.Rack = s.rack
	}
	fairShare := s.computeFairShare()
	for _, partition := range listed {
		if len(request.Topics) == 0 || request.Topics[len(request.Topics)-1].Topic != partition.name.Topic {
			request.Topics = append(request.Topics,
				kmsg.FetchRequestTopic{Topic: partition.name.Topic, TopicID: partition.topicID})
		}
		entry := kmsg.NewFetchRequestTopicPartition()
		entry.Partition = partition.name.Partition
		entry.CurrentLeaderEpoch = partition.leaderEpoch
		entry.FetchOffset = partition.position.Offset
		partitionBytes := s.sizer.computePartitionBytes(partition, int(request.MaxBytes), broker.backlogCount)
		entry.PartitionMaxBytes = int32(partitionBytes)
		partition.isOverShare = partition.retainedBytes.Load() > fairShare
		if partition.isOverShare {
			entry.PartitionMaxBytes = 1 // it still gets a batch if it is the first with data, so no reader is left idle
			session.advanced = append(session.advanced, partition)
		}
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, entry)
	}
	s.sendRequest(broker, partitions, request, func(response kmsg.Response, duration time.Duration) {
		fetchResponse := response.(*kmsg.FetchResponse)
		s.applyFetchResponse(broker, partitions, fetchResponse, duration)
		// A throttled response omits all partitions, whether or not they have changed.
		if fetchResponse.ErrorCode == 0 && fetchResponse.ThrottleMillis == 0 {
			s.watermarks.confirmSession(session.confirmation, now.Add(duration))
		}
	})
}

// computeFairShare returns the memory above which a partition yields to the others that have a backlog.
// Otherwise those with the slowest producer would come to fill the record buffer, and leave the other producers idle.
func (s *fetchScheduler) computeFairShare() int64 {
	const maxShareCount = 32 // a share must hold a batch in flight and the next one
	backlogCount := 0
	for _, broker := range s.brokers {
		backlogCount += broker.backlogCount
	}
	return int64(s.sizer.limits.Records / min(max(backlogCount, 1), maxShareCount))
}

func (s *fetchScheduler) applyFetchResponse(
	broker *fetchBroker, partitions []*fetchPartition, response *kmsg.FetchResponse, duration time.Duration,
) {
	session := &broker.session
	if response.ErrorCode != 0 {
		if !session.isOpen() { // otherwise the broker has only evicted the session
			s.failBroker(broker, partitions, kerr.ErrorForCode(response.ErrorCode))
		}
		*session = fetchSession{}
		return
	}
	session.advance(response.SessionID)
	now := time.Now()
	var byteCount, completeBytes int
	var incomplete *fetchPartition
	for _, topic := range response.Topics {
		topicName := cmp.Or(topic.Topic, session.topicNames[topic.TopicID])
		for index := range topic.Partitions {
			entry := &topic.Partitions[index]
			extent := recordbatch.MeasureExtent(entry.RecordBatches)
			byteCount += len(entry.RecordBatches)
			completeBytes += extent.Bytes
			name := kafka.TopicPartition{Topic: topicName, Partition: entry.Partition}
			partition := s.partitions[name]
			state, isRequested := session.requested[partition]
			if isRequested && partition.leader == broker && entry.ErrorCode == 0 && entry.LastStableOffset >= 0 {
				watermarks := kafka.Watermarks{High: entry.HighWatermark, LastStable: entry.LastStableOffset}
				s.watermarks.store(name, watermarks, session.confirmation)
			} else {
				s.watermarks.delete(name)
			}
			if !isRequested || state != partition.describeForSession() || partition.selectBroker(now) != broker ||
				!partition.isFetchable() || partition.retryAt.After(now) {
				continue
			}
			s.applyPartitionResponse(broker, partition, entry, extent, now)
			if incomplete == nil && byteCount > 0 && byteCount == len(entry.RecordBatches) {
				incomplete = partition
			}
		}
	}
	s.sizer.observeResponse(byteCount, duration)
	if incomplete != nil && completeBytes == 0 { // the first batch of a response is never cut
		s.addUnreadable(incomplete, errIncompleteBatch)
	}
}

func (s *fetchScheduler) applyPartitionResponse(
	broker *fetchBroker,
	partition *fetchPartition,
	entry *kmsg.FetchResponseTopicPartition,
	extent recordbatch.Extent,
	now time.Time,
) {
	err := kerr.ErrorForCode(entry.ErrorCode)
	switch {
	case errors.Is(err, kerr.OffsetOutOfRange) && partition.follower == nil: // a follower may just be behind
		partition.needsReset = true
		partition.needsTruncationCheck = partition.leaderEpoch >= 0 && partition.position.LeaderEpoch >= 0
		s.requestScan()
		return
	case errors.Is(err, kerr.CorruptMessage) && partition.follower == nil:
		s.addUnreadable(partition, fmt.Errorf("the broker cannot read it from its log: %w", err))
		return
	case err != nil:
		s.failPartition(partition, err)
		return
	case entry.PreferredReadReplica >= 0:
		partition.follower = s.findBroker(entry.PreferredReadReplica)
		partition.followerExpires = now.Add(followerLifetime)
		s.requestScan()
		return
	}
	partition.hasResponse = true
	partition.failureCount = 0
	broker.setBacklog(partition, max(partition.position.Offset, extent.NextOffset) < entry.LastStableOffset)
	if extent.Bytes == 0 {
		return
	}
	var aborted []recordbatch.AbortedTransaction
	for _, transaction := range entry.AbortedTransactions {
		aborted = append(aborted,
			recordbatch.AbortedTransaction{ProducerID: transaction.ProducerID, FirstOffset: transaction.FirstOffset})
	}
	start := partition.position
	s.addFetched(fetchedData{
		partition:      partition,
		scanner:        recordbatch.NewScanner(entry.RecordBatches, aborted, start.Offset, start.LeaderEpoch),
		logStartOffset: min(entry.LogStartOffset, start.Offset),
	})
	partition.maxBatchBytes = extent.MaxBatchBytes
	if extent.NextOffset > start.Offset {
		partition.position = kafka.Position{Offset: extent.NextOffset, LeaderEpoch: extent.LeaderEpoch}
		if !partition.isOverShare {
			broker.session.advanced = append(broker.session.advanced, partition)
		}
	}
}

func (b *fetchBroker) setBacklog(partition *fetchPartition, hasBacklog bool) {
	if hasBacklog && !partition.hasBacklog {
		b.backlogCount++
	} else if !hasBacklog && partition.hasBacklog {
		b.backlogCount--
	}
	partition.hasBacklog = hasBacklog
}

// addUnreadable reports err for the batch at the partition's position.
func (s *fetchScheduler) addUnreadable(partition *fetchPartition, err error) {
	scanner := recordbatch.NewScanner(nil, nil, partition.position.Offset, partition.position.LeaderEpoch)
	s.retryUnreadable(partition, partition.position)
	s.addFetched(fetchedData{partition: partition, scanner: scanner, err: err})
}
