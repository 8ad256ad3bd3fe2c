package topics

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// CheckFirstCopy fails if the group has no committed offsets on sources, and one of them has a one-to-one destination
// topic that is not empty. That indicates expired offsets or a mistyped group. It skips destinations that are down.
func (c *MetadataCache) CheckFirstCopy(ctx context.Context, sources []kafka.Topic) error {
	hasExplicitStart := c.config.IsSet("source.start") || c.config.Source.Start != (config.Start{})
	if !c.isGroupNew.Load() || c.config.TwoWay || hasExplicitStart {
		return nil
	}
	var errs []error
	for _, destination := range c.destinations {
		names, err := destination.findNonEmptyTopics(ctx, sources)
		if err != nil && !destination.isInGroup {
			return err
		}
		if len(names) > 0 {
			settings := destination.settings
			errs = append(errs, NewConfigErrorf(
				"group %s has no offsets, and %s topic %s holds records, "+
					"which may be duplicated; correct RELAY_SOURCE_GROUP if it is mistyped, or set RELAY_SOURCE_START "+
					"to the time at which the relay stopped if its offsets have expired, "+
					"or to earliest to copy everything; "+
					"if other producers write to the topic, set %s=true",
				c.config.Source.Group, settings.Side, slices.Min(names), settings.EnvVariable("shared")))
		}
	}
	if len(errs) == 0 {
		return nil
	}
	// Another relay of the group may have started concurrently. It commits its start offsets before it writes.
	commits, err := c.source.FetchCommittedOffsets(ctx, ListPartitions(sources))
	if err != nil || checkpoint.HasStarted(commits) {
		return err
	}
	return errors.Join(errs...)
}

// findNonEmptyTopics returns the name of a one-to-one destination topic of sources for each partition with records.
func (d *DestinationTopics) findNonEmptyTopics(
	ctx context.Context, sources []kafka.Topic,
) (nonEmpty []string, _ error) {
	if d.settings.Shared || d.ClusterInfo().ID == "" {
		return nil, nil
	}
	var names []string
	for _, source := range sources {
		name := d.DefaultTopic(source.Name)
		isOneToOne := !d.StepsSetTopic(source.Name) && d.isOneToOne(name, source.Name)
		if isOneToOne && d.validateTopicName(name, source.Name) == nil {
			names = append(names, name)
		}
	}
	existing, err := d.admin.DescribeTopics(ctx, names)
	if _, err := kafka.SplitTopicErrors(err); err != nil { // a topic that cannot be described is not written either
		return nil, err
	}
	partitions, _, err := kafka.SplitByLeader(ctx, d.admin, ListPartitions(slices.Collect(maps.Values(existing))))
	if err != nil {
		return nil, err
	}
	var logStartOffsets, highWatermarks kafka.Offsets
	err = retryDuringLeaderElection(ctx, func() (err error) {
		if highWatermarks, err = d.admin.ListHighWatermarks(ctx, partitions); err == nil {
			logStartOffsets, err = d.admin.ListLogStartOffsets(ctx, partitions)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for partition, highWatermark := range highWatermarks {
		if highWatermark > logStartOffsets[partition] {
			nonEmpty = append(nonEmpty, partition.Topic)
		}
	}
	return nonEmpty, nil
}
