package syncstate

import (
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/offsetmap"
)

// Partition is the state of one source partition. Its copy has the same index. Only the partition's owner writes it.
type Partition struct {
	Topic string `json:"topic"`
	Index int32  `json:"partition"`
	// SourceCluster and DestinationCluster are cluster ids.
	SourceCluster      string `json:"source_cluster"`
	TopicID            string `json:"topic_id"`
	DestinationCluster string `json:"destination_cluster"`
	DestinationTopic   string `json:"destination_topic"`
	DestinationTopicID string `json:"destination_topic_id"`
	// Epoch is that of the [Start] under which it was written, or 0.
	Epoch int64 `json:"epoch,omitzero"`

	// Committed is the relay's committed source offset. Runs end at or below it.
	Committed int64 `json:"committed"`
	// Delivered is the end of the acknowledged prefix. It exceeds Committed if the source failed before a commit.
	Delivered int64 `json:"delivered"`
	// LastRecordTime is the timestamp of the last delivered record.
	LastRecordTime time.Time     `json:"last_record_time,omitzero"`
	Runs           offsetmap.Map `json:"runs,omitzero"`
	// HasUnmappedTail means that relayed records may lie between the last run and Committed.
	HasUnmappedTail bool `json:"unmapped_tail,omitzero"`
	// Recopy is zero unless the relay is copying records again.
	Recopy Recopy `json:"recopy,omitzero"`
	// IsTransactional means that a transaction marker follows the last record that the relay has written.
	IsTransactional bool `json:"transactional,omitzero"`
	// Groups has the last offset that was seen for each synced group.
	Groups map[string]GroupOffset `json:"groups,omitempty"`
}

// Recopy limits the translations after a crash or an offset reset. Until the relay is back at SourceEnd, some records
// have only their earlier copy, which a translation by a new run would skip.
type Recopy struct {
	SourceEnd      int64 `json:"source_end"`
	MaxDestination int64 `json:"max_destination"`
}

// Limit returns the translation to use instead of destination.
func (r Recopy) Limit(destination int64) int64 {
	if r.SourceEnd == 0 {
		return destination
	}
	return min(destination, r.MaxDestination)
}

// GroupOffset is a consumer group's committed source offset, and its translation.
type GroupOffset struct {
	Source int64 `json:"source"`
	// Destination may be below the log start offset.
	Destination int64 `json:"destination"`
}

// Segment returns p's offset map, from source offset 0. It shares p.Runs.
func (p Partition) Segment() offsetmap.Segment {
	return offsetmap.Segment{
		End: p.Committed, Runs: p.Runs, HasUnmappedTail: p.HasUnmappedTail, LastRecordTime: p.LastRecordTime,
	}
}

// Source returns the partition that p describes.
func (p Partition) Source() kafka.TopicPartition {
	return kafka.TopicPartition{Topic: p.Topic, Partition: p.Index}
}

// Destination returns the partition that has the copy.
func (p Partition) Destination() kafka.TopicPartition {
	return kafka.TopicPartition{Topic: p.DestinationTopic, Partition: p.Index}
}
