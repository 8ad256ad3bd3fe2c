package franz

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// fetchPartition is the scheduler's state for one assignment of a partition.
type fetchPartition struct {
	name     kafka.TopicPartition
	position kafka.Position // after the data that has been received

	topicID         [16]byte
	hasResponse     bool // from then on topicID is fixed, so that a recreated topic is never read from this position
	inheritsTopicID bool // topicID is fixed from the start, by an earlier assignment

	leader          *fetchBroker // nil until the next Metadata response
	leaderEpoch     int32
	follower        *fetchBroker // the replica in source.rack, if the leader has named one
	followerExpires time.Time

	// needsTruncationCheck is set for each new leader, whose log may lack records that have been read.
	needsTruncationCheck bool
	// needsReset means that position is outside the leader's log.
	needsReset bool

	retryAt      time.Time
	failureCount int
	staleCount   int // consecutive Metadata responses with an epoch below the position's

	maxBatchBytes  int    // of the largest batch in the latest data
	hasBacklog     bool   // the latest response ended below the last stable offset
	isForwarded    bool   // its latest batch was
	lastDataNumber uint64 // orders the partitions by how long they have had no data

	retainedBytes atomic.Int64 // uncompressed, of the batches that Fetch has returned and its caller has not released
	isOverShare   bool         // the latest request has asked for no data, because of retainedBytes
}

// selectBroker returns nil if the leader is unknown.
func (p *fetchPartition) selectBroker(now time.Time) *fetchBroker {
	if p.follower != nil && !now.Before(p.followerExpires) {
		p.follower = nil // the leader may know a better one by now
	}
	return cmp.Or(p.follower, p.leader)
}

// checkLeader returns why the partition cannot be fetched from leader.
func (p *fetchPartition) checkLeader(topic topicMetadata, leader partitionLeader) error {
	// A deposed leader would report the position as out of range. An epoch that stays lower is that of another log.
	const maxStaleResponses = 6
	hasLowerEpoch := leader.epoch >= 0 && leader.epoch < p.position.LeaderEpoch
	hasOtherID := p.topicID != [16]byte{} && topic.id != [16]byte{} && topic.id != p.topicID
	switch {
	case topic.err != nil:
		return topic.err
	case leader.brokerID == noLeader:
		return kerr.LeaderNotAvailable
	case hasOtherID && (p.hasResponse || p.inheritsTopicID):
		return kerr.InconsistentTopicID
	case hasLowerEpoch && p.staleCount < maxStaleResponses:
		p.staleCount++
		return kerr.UnknownLeaderEpoch
	case hasLowerEpoch:
		p.position.LeaderEpoch = kafka.NoLeaderEpoch
		p.needsReset = p.hasResponse
	}
	p.staleCount = 0
	return nil
}

func (p *fetchPartition) setLeader(leader *fetchBroker, epoch int32, topicID [16]byte) {
	if epoch != p.leaderEpoch {
		p.needsTruncationCheck = epoch >= 0 && p.position.LeaderEpoch >= 0
		p.follower = nil
		p.retryAt = time.Time{}
	}
	p.leader = leader
	p.leaderEpoch = epoch
	if topicID != [16]byte{} {
		p.topicID = topicID
	}
}

// isFetchable reports whether the position is valid, as far as is known.
func (p *fetchPartition) isFetchable() bool { return !p.needsTruncationCheck && !p.needsReset }
