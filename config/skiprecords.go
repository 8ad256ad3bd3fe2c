package config

import (
	"fmt"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// SkipRecords is the skip_records setting. Each element is the canonical text of a [kafka.RecordLocation].
type SkipRecords []string

func bindSkipRecords(field *SkipRecords) binding {
	return bindParsedList((*[]string)(field), func(item string) (string, error) {
		location, err := kafka.ParseRecordLocation(item)
		if err != nil {
			return item, fmt.Errorf("entry %w", err)
		}
		return location.String(), nil
	})
}

// IndexOffsets returns the offsets to skip in each partition, in ascending order.
func (s SkipRecords) IndexOffsets() map[kafka.TopicPartition][]int64 {
	byPartition := make(map[kafka.TopicPartition][]int64)
	for _, item := range s {
		if location, err := kafka.ParseRecordLocation(item); err == nil { // Load has reported any other
			byPartition[location.TopicPartition] = append(byPartition[location.TopicPartition], location.Offset)
		}
	}
	for _, offsets := range byPartition {
		slices.Sort(offsets)
	}
	return byPartition
}

// ListUnmatched returns the entries whose partition is in none of topics.
func (s SkipRecords) ListUnmatched(topics []kafka.Topic) []string {
	partitionCounts := make(map[string]int32)
	for _, topic := range topics {
		partitionCounts[topic.Name] = topic.PartitionCount
	}
	return slices.DeleteFunc(slices.Clone(s), func(item string) bool {
		location, _ := kafka.ParseRecordLocation(item)
		return location.Partition < partitionCounts[location.Topic]
	})
}
