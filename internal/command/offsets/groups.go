package offsets

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/suggest"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// selectGroups sets groupOffsets for the groups that match Options.Groups and have offsets on the relayed topics.
func (t *offsetTranslator) selectGroups(ctx context.Context) error {
	names, err := t.Source.ListGroupNames(ctx)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, t.Config.Source.IsOwnGroup)
	t.groupOffsets = make(map[string]kafka.Offsets)
	for _, pattern := range t.options.Groups {
		matches, err := matchGroups(strings.TrimSpace(pattern), names)
		if err != nil {
			return topics.NewConfigError(err)
		}
		hasOffsets := false
		for _, name := range matches {
			if t.groupOffsets[name] == nil {
				if t.groupOffsets[name], err = fetchOffsets(ctx, t.Source.Group(name), t.Partitions); err != nil {
					return err
				}
			}
			hasOffsets = hasOffsets || len(t.groupOffsets[name]) > 0
		}
		if !hasOffsets {
			return topics.NewConfigErrorf(
				"--groups has %q, and no such group has committed offsets on the relayed topics", pattern)
		}
	}
	maps.DeleteFunc(t.groupOffsets, func(_ string, committed kafka.Offsets) bool { return len(committed) == 0 })
	return nil
}

// matchGroups is [config.MatchGroups], but fails if pattern matches none of names.
func matchGroups(pattern string, names []string) ([]string, error) {
	matches, err := config.MatchGroups(pattern, names)
	if err != nil {
		return nil, fmt.Errorf("--groups has %q, which is neither a group nor a regular expression; "+
			"to match any text, write .*", pattern)
	}
	if len(matches) > 0 {
		return matches, nil
	}
	hint := "a pattern must match whole names, as billing.* does"
	if closest, found := suggest.FindClosest(pattern, names); found {
		hint = fmt.Sprintf("did you mean %q?", closest)
	}
	return nil, fmt.Errorf("--groups has %q, which matches no source group except the relay's own; %s", pattern, hint)
}

func fetchOffsets(
	ctx context.Context, group kafka.ConsumerGroup, partitions []kafka.TopicPartition,
) (kafka.Offsets, error) {
	commits, err := group.FetchCommittedOffsets(ctx, partitions)
	offsets := make(kafka.Offsets)
	for partition, commit := range commits {
		offsets[partition] = commit.Offset
	}
	return offsets, err
}

// listUnselectedPartitions returns the partitions of the source topics that the settings do not select.
func (t *offsetTranslator) listUnselectedPartitions(ctx context.Context) ([]kafka.TopicPartition, error) {
	names, err := t.Source.ListTopicNames(ctx)
	if err != nil {
		return nil, err
	}
	unselected, err := t.Source.DescribeTopics(ctx, slices.DeleteFunc(names, t.Config.Source.SelectsTopic))
	_, err = kafka.SplitTopicErrors(err) // an error of a topic that is not relayed must not fail the command
	return topics.ListPartitions(slices.Collect(maps.Values(unselected))), err
}

// findUntranslated sets group.UncommittedPartitions and group.OtherTopics. others is from listUnselectedPartitions.
func (t *offsetTranslator) findUntranslated(ctx context.Context, group *Group, others []kafka.TopicPartition) error {
	translatedTopics := make(map[string]bool)
	for _, result := range group.Partitions {
		translatedTopics[result.SourceTopic] = result.SourceOffset != nil
	}
	for _, partition := range t.Partitions {
		if _, isCommitted := t.groupOffsets[group.Name][partition]; !isCommitted && translatedTopics[partition.Topic] {
			group.UncommittedPartitions = append(group.UncommittedPartitions, partition.String())
		}
	}
	commits, err := t.Source.Group(group.Name).FetchCommittedOffsets(ctx, others)
	otherTopics := make(map[string]bool)
	for partition := range commits {
		otherTopics[partition.Topic] = true
	}
	group.OtherTopics = slices.Sorted(maps.Keys(otherTopics))
	return err
}
