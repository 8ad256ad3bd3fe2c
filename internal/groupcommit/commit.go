// Package groupcommit commits on the destination the translated offsets in a relay's state records.
//
// It overwrites an earlier translation from the same source cluster in either direction, since a group that was rewound
// must not skip records. It moves any other commit only forward, since the group has consumed on the destination.
package groupcommit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/parallel"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

// MaxConcurrentGroups bounds the groups that have a request in flight to one cluster.
const MaxConcurrentGroups = 16

// ErrHasMembers is the error of a group whose offsets must change, while it has members on the destination.
var ErrHasMembers = errors.New("the group has members on the destination")

// Result is the outcome for one consumer group.
type Result struct {
	// PartitionCount is the number of partitions with a translated offset. ChangedCount of them needed a commit, and
	// AheadCount keep a higher offset that another client has committed.
	PartitionCount, ChangedCount, AheadCount int
	// Err is not nil if any partition lacks its commit. It may include [ErrHasMembers].
	Err error
}

// Apply commits the offsets of each group in states, and returns the results by group.
// destination must support consumer group requests.
func Apply(ctx context.Context, destination kafka.Admin, states []*syncstate.Partition) (map[string]Result, error) {
	return committer{admin: destination}.commitGroups(ctx, states)
}

// Preview returns the results that Apply would have, and changes nothing.
func Preview(ctx context.Context, destination kafka.Admin, states []*syncstate.Partition) (map[string]Result, error) {
	return committer{admin: destination, isDryRun: true}.commitGroups(ctx, states)
}

type committer struct {
	admin    kafka.Admin
	isDryRun bool

	// Set by commitGroups.
	topics          map[string]kafka.Topic
	logStartOffsets kafka.Offsets // omits the partitions without a leader
}

func (c committer) commitGroups(ctx context.Context, states []*syncstate.Partition) (map[string]Result, error) {
	statesByGroup := make(map[string][]*syncstate.Partition)
	var partitions []kafka.TopicPartition
	for _, state := range states {
		for name := range state.Groups {
			statesByGroup[name] = append(statesByGroup[name], state)
		}
		if len(state.Groups) > 0 {
			partitions = append(partitions, state.Destination())
		}
	}
	if len(partitions) == 0 {
		return nil, nil
	}
	if err := c.describePartitions(ctx, partitions); err != nil {
		return nil, err
	}
	names := slices.Collect(maps.Keys(statesByGroup))
	results := make(map[string]Result, len(names))
	for index, result := range parallel.MapLimited(names, MaxConcurrentGroups, func(name string) Result {
		return c.commitGroup(ctx, name, statesByGroup[name])
	}) {
		results[names[index]] = result
	}
	return results, nil
}

// describePartitions tolerates the faults of single topics and partitions, which selectOffset reports.
func (c *committer) describePartitions(ctx context.Context, partitions []kafka.TopicPartition) (err error) {
	c.topics, err = c.admin.DescribeTopics(ctx, kafka.CollectTopicNames(partitions))
	if _, err := kafka.SplitTopicErrors(err); err != nil {
		return err
	}
	partitions = slices.DeleteFunc(partitions, func(partition kafka.TopicPartition) bool {
		return partition.Partition >= c.topics[partition.Topic].PartitionCount
	})
	online, _, err := kafka.SplitByLeader(ctx, c.admin, partitions)
	if err == nil {
		c.logStartOffsets, _ = c.admin.ListLogStartOffsets(ctx, online) // one unresponsive broker fails it
	}
	return err
}

// selectOffset raises a translation to the log start offset. Below that, a consumer would apply auto.offset.reset,
// whose default skips to the end. While the log start offset is unknown, it therefore refuses 0 and a rewind.
func (c committer) selectOffset(state *syncstate.Partition, translated int64, isRewind bool) (int64, error) {
	topic, exists := c.topics[state.DestinationTopic]
	logStartOffset, isListed := c.logStartOffsets[state.Destination()]
	switch {
	case !exists || !kafka.SameTopicID(topic.ID, state.DestinationTopicID):
		return 0, fmt.Errorf("destination topic %s was deleted or cannot be described", state.DestinationTopic)
	case !isListed && (translated == 0 || isRewind):
		return 0, fmt.Errorf("the log start offset of destination partition %s is unavailable", state.Destination())
	}
	return max(translated, logStartOffset), nil
}

func (c committer) commitGroup(ctx context.Context, name string, states []*syncstate.Partition) Result {
	result := Result{PartitionCount: len(states)}
	group := c.admin.Group(name)
	existing, err := group.FetchAllOffsets(ctx)
	if err != nil {
		result.Err = err
		return result
	}
	changes := make(kafka.CommittedOffsets)
	for _, state := range states {
		translated := state.Groups[name].Destination
		current, found := existing[state.Destination()]
		isOwn := IsTranslatedFrom(current, state.SourceCluster)
		offset, err := c.selectOffset(state, translated, isOwn && translated < current.Offset)
		switch {
		case err != nil:
			result.Err = err
		case found && current.Offset == offset:
		case found && current.Offset > offset && !isOwn:
			result.AheadCount++
		default:
			changes[state.Destination()] = newTranslatedCommit(offset, state.SourceCluster)
		}
	}
	result.ChangedCount = len(changes)
	if len(changes) > 0 {
		result.Err = errors.Join(result.Err, c.alterOffsets(ctx, group, changes))
	}
	return result
}

// alterOffsets relies on the coordinator, which rejects a commit without a generation while the group has members.
func (c committer) alterOffsets(ctx context.Context, group kafka.ConsumerGroup, changes kafka.CommittedOffsets) error {
	var alterErr error
	if !c.isDryRun {
		if alterErr = group.AlterGroupOffsets(ctx, changes); alterErr == nil {
			return nil
		}
	}
	memberCount, err := group.CountMembers(ctx)
	if memberCount > 0 {
		return ErrHasMembers
	}
	return cmp.Or(alterErr, err)
}
