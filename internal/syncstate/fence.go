package syncstate

import (
	"errors"
	"fmt"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// LeaseDuration is how long a relay may write after it has begun a read of the state topic that showed no fence.
// It is part of the stored format: the writer of a fence waits this long for relays of any release.
const LeaseDuration = 5 * time.Second

// TopicOffsets has an offset for each partition, by topic name and partition index.
type TopicOffsets map[string][]int64

// Find returns 0 for a partition that o lacks.
func (o TopicOffsets) Find(partition kafka.TopicPartition) int64 {
	offsets := o[partition.Topic]
	if int(partition.Partition) >= len(offsets) {
		return 0
	}
	return offsets[partition.Partition]
}

// Raise sets the offset of partition, unless it is higher already.
func (o TopicOffsets) Raise(partition kafka.TopicPartition, offset int64) {
	offsets := o[partition.Topic]
	for len(offsets) <= int(partition.Partition) {
		offsets = append(offsets, 0)
	}
	offsets[partition.Partition] = max(offsets[partition.Partition], offset)
	o[partition.Topic] = offsets
}

// Fence forbids the relay to write to the destination.
type Fence struct {
	// Epoch exceeds that of every earlier fence between the two clusters, in either direction.
	Epoch int64     `json:"epoch"`
	Time  time.Time `json:"time"`
	// TopicIDs has the id of each destination topic.
	TopicIDs map[string]string `json:"topic_ids,omitempty"`
	// InitialOffsets has the ends of those topics just before the fence was written, until EndOffsets replaces it.
	InitialOffsets TopicOffsets `json:"initial_offsets,omitempty"`
	// EndOffsets has their ends once the relay has stopped writing. It is nil until then.
	EndOffsets TopicOffsets `json:"end_offsets,omitzero"`
	// IsLifted marks a fence that is kept only so that its epoch is not used again.
	IsLifted bool `json:"lifted,omitzero"`
}

// ErrFenced is wrapped in the result of [Fence.NewError].
var ErrFenced = errors.New(logevent.RelayFenced)

// NewError tells the user why the relay does not run, and how to proceed.
func (f *Fence) NewError() error {
	return fmt.Errorf("%w by the failover of %s, and writes nothing; after a failback, set source.start to failover, "+
		"or after a mistake, run kafka-relay failover --unfence", ErrFenced, f.Time.UTC().Format(time.RFC3339))
}

// Start records that the relay has started at the opposite relay's fence.
type Start struct {
	// Epoch and FenceTime are those of the fence.
	Epoch     int64     `json:"epoch"`
	FenceTime time.Time `json:"fence_time"`
	// TopicIDs and SourceOffsets are the fence's ids and end offsets, which are those of this relay's source topics.
	TopicIDs      map[string]string `json:"topic_ids,omitempty"`
	SourceOffsets TopicOffsets      `json:"source_offsets,omitempty"`
	// DestinationOffsets has the ends of the destination topics before the first record was copied back.
	DestinationOffsets TopicOffsets `json:"destination_offsets,omitzero"`
	// Tails is sorted by partition.
	Tails []Tail `json:"unreplicated,omitempty"`
}

// GetEpoch returns 0 if s is nil.
func (s *Start) GetEpoch() int64 {
	if s == nil {
		return 0
	}
	return s.Epoch
}

// Tail is the offsets of a partition of the old primary that had not been replicated at the failover.
type Tail struct {
	Topic       string `json:"topic"`
	Partition   int32  `json:"partition"`
	FirstOffset int64  `json:"first_offset"`
	// EndOffset is exclusive.
	EndOffset int64 `json:"end_offset"`
}
