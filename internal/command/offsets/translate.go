package offsets

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// mapPartition returns the destination partition with the same number as source.
func (t *offsetTranslator) mapPartition(source kafka.TopicPartition) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: t.TopicPlans[source.Topic].Topic, Partition: source.Partition}
}

func (t *offsetTranslator) preservesPartitions(topic string) bool {
	return t.TopicPlans[topic].Rule == config.PartitionPreserve
}

func (t *offsetTranslator) preservesTimestamps(topic string) bool {
	plan := t.TopicPlans[topic]
	return !plan.Nondeterminism.SetsTimestamp && !t.destinationTopics[plan.Topic].UsesLogAppendTime
}

func (t *offsetTranslator) stampsOrigin(topic string) bool {
	return t.TopicPlans[topic].Nondeterminism.StampsOrigin
}

// describeDestination lists the destination's topics and offset bounds, and creates a query for each committed offset
// of the topics that pass checkTopic.
func (t *offsetTranslator) describeDestination(ctx context.Context) (err error) {
	if t.destinationTopics, err = t.DescribeDestinationTopics(ctx, t.ListDefaultTopics()); err != nil {
		return err
	}
	var partitions []kafka.TopicPartition
	for _, topic := range t.destinationTopics {
		partitions = append(partitions, topic.ListPartitions()...)
	}
	if t.logStarts, t.ends, err = t.ListDestinationBounds(ctx, partitions); err != nil {
		return err
	}
	for _, committed := range t.groupOffsets {
		for partition, offset := range committed {
			t.topicErrors[partition.Topic] = t.checkTopic(partition.Topic)
			if t.topicErrors[partition.Topic] == nil {
				t.findOrAddQuery(partition, offset)
			}
		}
	}
	return nil
}

// addPartitions adds the translated offsets of committed to group, or returns the first reason why one is invalid.
func (t *offsetTranslator) addPartitions(group *Group, committed kafka.Offsets) error {
	var errs []error
	for _, topic := range slices.Sorted(maps.Keys(t.TopicPlans)) {
		partitions := slices.DeleteFunc(t.TopicPlans[topic].Source.ListPartitions(), func(p kafka.TopicPartition) bool {
			_, isCommitted := committed[p]
			return !isCommitted
		})
		switch {
		case len(partitions) == 0:
		case t.topicErrors[topic] != nil:
			errs = append(errs, t.topicErrors[topic])
		case t.preservesPartitions(topic):
			for _, partition := range partitions {
				errs = append(errs, t.addPreservedPartition(group, partition, committed[partition]))
			}
		default:
			errs = append(errs, t.addRepartitionedTopic(group, topic, committed))
		}
	}
	return cmp.Or(errs...)
}

// addPreservedPartition handles a partition whose records keep their partition number.
func (t *offsetTranslator) addPreservedPartition(group *Group, source kafka.TopicPartition, offset int64) error {
	query := t.findOrAddQuery(source, offset)
	destination := t.mapPartition(source)
	if destination.Partition >= t.destinationTopics[destination.Topic].PartitionCount {
		return fmt.Errorf("%s topic %s has no partition %d; run the relay first, or add the partition",
			t.To.Side, destination.Topic, destination.Partition)
	}
	group.Partitions = append(group.Partitions, &TranslatedOffset{
		source.Topic, source.Partition, &offset, destination.Topic, query.translatedOffset, query.method, nil,
	})
	skippedCount := query.translatedOffset - t.logStarts[destination]
	consumedCount := offset - t.sourceRange.From[source]
	return cmp.Or(t.checkRetention(source, query), t.checkSkippedCount(source.Topic, skippedCount, consumedCount))
}

// addRepartitionedTopic handles a topic whose records change partitions. One offset per destination partition can then
// represent the group's position only if the group has consumed the whole topic.
func (t *offsetTranslator) addRepartitionedTopic(group *Group, topic string, committed kafka.Offsets) error {
	plan := t.TopicPlans[topic]
	cause := fmt.Errorf("the records of %s are repartitioned in %s (partitioning: %s)", topic, plan.Topic, plan.Rule)
	if t.To.Shared {
		return fmt.Errorf("%w, to which other regions may also write", cause)
	}
	var consumedCount, skippedCount int64
	for _, partition := range plan.Source.ListPartitions() {
		consumedCount += t.sourceEnds[partition] - t.sourceRange.From[partition]
		hasUnread := t.sourceEnds[partition] > t.sourceLogStarts[partition]
		if offset, isCommitted := committed[partition]; isCommitted {
			hasUnread = t.findOrAddQuery(partition, offset).minUnreadTimestamp != none
		}
		if hasUnread {
			return fmt.Errorf("%w, so stop the producers and let the group consume the whole topic first", cause)
		}
	}
	for _, destination := range t.destinationTopics[plan.Topic].ListPartitions() {
		end := t.ends[destination]
		group.Partitions = append(group.Partitions, &TranslatedOffset{
			topic, destination.Partition, nil, plan.Topic, end, AtEnd, nil,
		})
		skippedCount += end - t.logStarts[destination]
	}
	return t.checkSkippedCount(topic, skippedCount, consumedCount)
}
