package offsets

import (
	"fmt"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// This file has the checks that reject a group because a translated offset could make it skip records.

// checkTopic fails if no offset of the source topic can be translated.
func (t *offsetTranslator) checkTopic(topic string) error {
	plan := t.TopicPlans[topic]
	_, exists := t.destinationTopics[plan.Topic]
	stampsOrigin := plan.Nondeterminism.StampsOrigin
	switch {
	case plan.OnDemand:
		return fmt.Errorf("steps or routes choose the destination topic of %s, so partitions cannot be mapped", topic)
	case plan.Nondeterminism.MaySetTopic:
		return fmt.Errorf("steps or routes choose another topic for the records that match a when condition; "+
			"if no record of %s does, run offsets without that step and without the topics that it applies to", topic)
	case plan.IsMerged:
		return fmt.Errorf("%s is merged with other topics into %s, where one offset cannot represent all of them",
			topic, plan.Topic)
	case !exists:
		return fmt.Errorf("topic %s does not exist on the destination; run the relay first", plan.Topic)
	case t.To.Shared && !stampsOrigin:
		return fmt.Errorf("other relays also write to %s, "+
			"and without origin headers their records cannot be distinguished", plan.Topic)
	case t.preservesPartitions(topic) && !stampsOrigin && !t.preservesTimestamps(topic):
		return fmt.Errorf("the records in %s have no origin header, "+
			"and a step or LogAppendTime may have changed their timestamps", plan.Topic)
	}
	return t.checkNotEmpty(topic)
}

// checkNotEmpty fails if the relay has committed offsets of topic, and all destination end offsets are 0.
func (t *offsetTranslator) checkNotEmpty(topic string) error {
	plan := t.TopicPlans[topic]
	hasRecords := func(p kafka.TopicPartition) bool { return t.ends[p] > 0 }
	wasRelayed := func(p kafka.TopicPartition) bool { return t.relayOffsets[p] > t.sourceRange.From[p] }
	if slices.ContainsFunc(t.destinationTopics[plan.Topic].ListPartitions(), hasRecords) ||
		!slices.ContainsFunc(plan.Source.ListPartitions(), wasRelayed) {
		return nil
	}
	return fmt.Errorf("%s topic %s "+logevent.DestinationNeverWritten+", although the relay has read %s: "+
		"it was recreated, or the steps send nothing to it", t.To.Side, plan.Topic, topic)
}

// checkRetention fails if the destination has deleted the copy of the first record that the group has not consumed.
func (t *offsetTranslator) checkRetention(source kafka.TopicPartition, query *offsetQuery) error {
	destination := t.mapPartition(source)
	logStart := t.logStarts[destination]
	if logStart == 0 || query.firstUnreadOffset == none {
		return nil
	}
	oldest, found := t.oldestRecords[destination]
	var isDeleted bool
	switch {
	case logStart == t.ends[destination]:
		isDeleted = query.firstUnreadOffset < t.relayOffsets[source]
	case !found || oldest.offset != query.translatedOffset:
	case oldest.hasOrigin:
		isDeleted = oldest.sourceOffset > query.firstUnreadOffset
	default:
		isDeleted = t.preservesTimestamps(source.Topic) && oldest.timestamp > query.firstUnreadTimestamp
	}
	if !isDeleted {
		return nil
	}
	return fmt.Errorf("the %s has deleted records of %s below offset %d, "+
		"and the group has not consumed offset %d of %s; let it catch up at the source first",
		t.To.Side, destination, logStart, query.firstUnreadOffset, source)
}

// checkRelayedRange fails unless a group's committed offsets lie within the range that the relay has copied.
func (t *offsetTranslator) checkRelayedRange(committed kafka.Offsets) error {
	// A read_uncommitted group can be ahead of the last stable offset, at which the relay stops.
	for _, open := range t.transactions {
		if committed[kafka.TopicPartition{Topic: open.Topic, Partition: open.Partition}] > open.FirstOffset {
			return fmt.Errorf("the group has read past %s; end the transaction, or add --wait", open)
		}
	}
	if len(t.relayOffsets) == 0 {
		return fmt.Errorf("the relay's group %s has no offsets, so the progress of the copy is unknown; "+
			"correct RELAY_SOURCE_GROUP if it is mistyped; if its offsets have expired or another tool made the copy, "+
			"commit the source offsets that the copy has reached for that group", t.Config.Source.Group)
	}
	for partition, offset := range committed {
		lag := t.relayLags[partition]
		until := t.sourceRange.Until[partition]
		switch {
		case lag > 0 && offset > t.relayTargets[partition]-lag:
			return fmt.Errorf("the group is ahead of the relay in %s; let the relay catch up, or add --wait", partition)
		case offset > until && until < t.sourceRange.LastStable[partition]:
			return fmt.Errorf("the group has consumed %s beyond source.until", partition)
		case max(offset, t.sourceRange.LogStart[partition]) < t.sourceRange.From[partition]:
			return fmt.Errorf("the group has unconsumed records of %s from before source.start, which were not relayed",
				partition)
		}
	}
	return nil
}
