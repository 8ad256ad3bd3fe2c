package offsets

import (
	"context"
	"fmt"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/origin"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

// This file keeps a group from skipping foreign records: those that another source's relay wrote to the same topic.

func newForeignRecordError(partition kafka.TopicPartition, stamp origin.Stamp) error {
	return fmt.Errorf("%s also holds records from %q, topic %q, partition %d, so one offset cannot represent both",
		partition, stamp.Cluster, stamp.Topic, stamp.Partition)
}

// needsForeignRecordScan reports whether foreign records are possible, and can be recognized by their origin headers.
func (t *offsetTranslator) needsForeignRecordScan(topic string) bool {
	return t.TopicPlans[topic].MayShare && t.stampsOrigin(topic)
}

// findForeignRecords scans the destinations of the repartitioned topics. scanDestination checks the other topics.
func (t *offsetTranslator) findForeignRecords(ctx context.Context) error {
	starts := make(kafka.Offsets)
	sourceTopics := make(map[string]string) // by destination topic
	for source := range t.queries {
		if t.preservesPartitions(source.Topic) || !t.needsForeignRecordScan(source.Topic) {
			continue
		}
		destination := t.destinationTopics[t.TopicPlans[source.Topic].Topic]
		sourceTopics[destination.Name] = source.Topic
		for _, partition := range destination.ListPartitions() {
			starts[partition] = t.logStarts[partition]
		}
	}
	return t.scanDestinationFrom(ctx, starts, func(partition kafka.TopicPartition, batch *record.Batch) bool {
		sourceTopic := sourceTopics[partition.Topic]
		records := batch.Inputs()
		for i := range records {
			stamp, hasOrigin := origin.FromRecord(&records[i])
			if hasOrigin && (string(stamp.Cluster) != t.SourceName || string(stamp.Topic) != sourceTopic) {
				t.topicErrors[sourceTopic] = newForeignRecordError(partition, stamp)
				break
			}
		}
		return t.topicErrors[sourceTopic] != nil
	})
}

// checkSkippedCount detects foreign records without origin headers. It fails if the group would skip more offsets at
// the destination (skippedCount) than it has consumed at the source (consumedCount). Steps can change the record count,
// so with steps it fails for any skippedCount above 0.
func (t *offsetTranslator) checkSkippedCount(topic string, skippedCount, consumedCount int64) error {
	plan := t.TopicPlans[topic]
	isAccountedFor := skippedCount == 0 || plan.Steps.IsEmpty() && skippedCount <= consumedCount
	if !plan.MayShare || t.stampsOrigin(topic) || isAccountedFor {
		return nil
	}
	return fmt.Errorf("source.name is set and %s may hold records of other regions, "+
		"which cannot be distinguished without origin headers; if no other relay writes to it, set %s to false",
		plan.Topic, t.To.SettingKey("shared"))
}
