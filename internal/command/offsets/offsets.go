// Package offsets translates the committed offsets of consumer groups from the source to the destination.
//
// The translated offset of a partition is the lowest one that may hold a record which the group has not consumed.
// Duplicates and reordering at the destination can therefore make the group consume a record again, but never skip one.
package offsets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/command"
	"github.com/kafkarelay/kafka-relay/internal/command/migration"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/opentransaction"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// Options are the flags that only this command has.
type Options struct {
	Groups        []string // names, or regular expressions that match whole names
	Apply, Rewind bool
}

// offsetTranslator is one run. It translates the offsets of all groups with one scan of each cluster.
type offsetTranslator struct {
	*migration.ClusterPair
	options Options

	groupOffsets map[string]kafka.Offsets // committed at the source, by group name
	sourceRange  topics.OffsetRange
	transactions []opentransaction.Transaction // open at the source
	relayTargets kafka.Offsets                 // that the relay must reach for all groups to be translated
	relayLags    kafka.Offsets                 // distance to relayTargets
	relayOffsets kafka.Offsets                 // committed by source.group before ends was listed

	destinationTopics           map[string]migration.DestinationTopic
	logStarts, ends             kafka.Offsets // of the destination
	sourceLogStarts, sourceEnds kafka.Offsets

	queries     map[kafka.TopicPartition][]*offsetQuery // by source partition, sorted by offset
	topicErrors map[string]error                        // why a source topic cannot be translated
	// oldestRecords has the first record of each destination partition that was scanned from its log start offset.
	oldestRecords map[kafka.TopicPartition]recordPosition
}

// Translate returns the results sorted by group name, and commits them if options.Apply is set.
// With an error, it returns the groups that were completed before it.
func Translate(ctx context.Context, pair *migration.ClusterPair, options Options) (groups []*Group, _ error) {
	if pair.Config.Source.Start.Failover {
		return nil, topics.NewConfigErrorf("source.start is failover, so the destination has records " +
			"that this relay did not copy; set sync.groups, which translates offsets across a failback")
	}
	t := &offsetTranslator{
		ClusterPair: pair, options: options,
		queries: make(map[kafka.TopicPartition][]*offsetQuery), topicErrors: make(map[string]error),
		oldestRecords: make(map[kafka.TopicPartition]recordPosition),
	}
	for _, runPhase := range []func(context.Context) error{
		t.selectGroups,
		t.waitForSource,
		// The destination's ends are listed first, so that the source scan includes the original of every record below.
		t.describeDestination,
		t.scanSource,
		t.lookUpTimestamps,
		t.scanDestination,
		t.findForeignRecords,
		t.CheckTopicIDs,
	} {
		if err := runPhase(ctx); err != nil {
			return nil, err
		}
	}
	otherPartitions, err := t.listUnselectedPartitions(ctx)
	if err != nil {
		return nil, err
	}
	groups = []*Group{} // non-nil from here on, so that --json prints a partial result
	for _, name := range slices.Sorted(maps.Keys(t.groupOffsets)) {
		group := &Group{Name: name}
		if err := t.translateGroup(ctx, group, otherPartitions); err != nil {
			return groups, fmt.Errorf("stopped at group %s: %w", name, err)
		}
		groups = append(groups, group)
	}
	return groups, nil
}

// waitForSource waits for the open transactions that a group has read past, and for the relay to reach the groups.
func (t *offsetTranslator) waitForSource(ctx context.Context) (err error) {
	t.relayTargets = make(kafka.Offsets)
	for _, committed := range t.groupOffsets {
		for partition, offset := range committed {
			t.relayTargets[partition] = max(t.relayTargets[partition], offset)
		}
	}
	isReadPast := func(partition kafka.TopicPartition, offset int64) bool { return t.relayTargets[partition] > offset }
	if t.sourceRange, t.transactions, err = t.FindStableRange(ctx, isReadPast); err != nil {
		return err
	}
	for partition, offset := range t.relayTargets {
		t.relayTargets[partition] = min(offset, t.sourceRange.Until[partition])
	}
	if t.relayLags, err = t.WaitForRelay(ctx, t.relayTargets); err != nil {
		return err
	}
	t.relayOffsets, err = fetchOffsets(ctx, t.Source.Group(t.Config.Source.Group), t.Partitions)
	return err
}

// translateGroup fills in group. A rejection is stored in group and is not an error.
func (t *offsetTranslator) translateGroup(ctx context.Context, group *Group, others []kafka.TopicPartition) error {
	committed := t.groupOffsets[group.Name]
	if err := cmp.Or(t.addPartitions(group, committed), t.checkRelayedRange(committed)); err != nil {
		group.Partitions = nil
		group.RejectionReason = err.Error()
		return nil
	}
	if err := t.findUntranslated(ctx, group, others); err != nil {
		return err
	}
	return t.commitGroup(ctx, group)
}

// commitGroup compares the translated offsets with the group's offsets at the destination.
// It commits them if Options.Apply is set and the group has no members there.
func (t *offsetTranslator) commitGroup(ctx context.Context, group *Group) error {
	destinationGroup := t.Destination.Group(group.Name)
	var partitions []kafka.TopicPartition
	for _, result := range group.Partitions {
		partition := kafka.TopicPartition{Topic: result.DestinationTopic, Partition: result.Partition}
		partitions = append(partitions, partition)
	}
	current, err := fetchOffsets(ctx, destinationGroup, partitions)
	destinationMemberCount, destinationErr := destinationGroup.CountMembers(ctx)
	sourceMemberCount, sourceErr := t.Source.Group(group.Name).CountMembers(ctx)
	if err = errors.Join(err, destinationErr, sourceErr); err != nil {
		return err
	}
	commits := make(kafka.CommittedOffsets)
	for i, result := range group.Partitions {
		offset := current[partitions[i]]
		if offset > result.DestinationOffset && !t.options.Rewind {
			result.KeptOffset = &offset
		} else {
			commits[partitions[i]] = command.NewCommit(result.DestinationOffset)
		}
	}
	group.HasSourceMembers = sourceMemberCount > 0
	if destinationMemberCount > 0 {
		group.RejectionReason = "the group " + logevent.GroupHasMembers + " at the destination; stop them first"
	} else if t.options.Apply && len(commits) > 0 {
		err = destinationGroup.AlterGroupOffsets(ctx, commits)
		group.Applied = err == nil
	}
	return err
}
