package topics

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// retentionChange is the effect of a config update on the records that a destination topic keeps.
type retentionChange struct {
	source, before, after topicPolicy
	// compactsSooner is set if compaction begins, or removes replaced records or tombstones sooner.
	compactsSooner bool
}

func isCompactionKey(key string) bool {
	return slices.Contains([]string{deleteRetentionKey, minCompactionLagKey, maxCompactionLagKey}, key)
}

func newRetentionChange(comparison *ConfigComparison, differences []ConfigDifference) retentionChange {
	before := comparison.destination
	after := maps.Clone(before)
	for _, difference := range differences {
		after[difference.Key] = kafka.ConfigEntry{Value: difference.Expected}
	}
	isLowered := func(d ConfigDifference) bool {
		return isCompactionKey(d.Key) && parseLimit(after, d.Key, 0) < parseLimit(before, d.Key, 0)
	}
	return retentionChange{
		source: parsePolicy(comparison.source), before: parsePolicy(before), after: parsePolicy(after),
		compactsSooner: IsCompacted(after) && (!IsCompacted(before) || slices.ContainsFunc(differences, isLowered)),
	}
}

func (c retentionChange) reducesRetention() bool {
	return c.compactsSooner || c.after.retentionMillis < c.before.retentionMillis ||
		c.after.retentionBytes < c.before.retentionBytes
}

// retainsLessThanSource reports whether the change activates a limit of the destination's own, below the source's.
func (c retentionChange) retainsLessThanSource() bool {
	return c.after.retentionMillis < min(c.before.retentionMillis, c.source.retentionMillis) ||
		c.after.retentionBytes < min(c.before.retentionBytes, c.source.retentionBytes)
}

// computeCutoff returns the time before which the change deletes records, or the zero time if it may delete any.
func (c retentionChange) computeCutoff(now time.Time) time.Time {
	if c.compactsSooner || c.after.retentionBytes < c.before.retentionBytes {
		return time.Time{}
	}
	return time.UnixMilli(max(now.UnixMilli()-c.after.retentionMillis, 0))
}

// hasRecordsBefore reports whether a partition of the topic name begins with a record from before cutoff.
// With the zero cutoff, it reports whether the topic has any record.
func (d *DestinationTopics) hasRecordsBefore(ctx context.Context, name string, cutoff time.Time) (bool, error) {
	described, err := d.admin.DescribeTopics(ctx, []string{name})
	if err != nil {
		return false, err
	}
	partitions := described[name].ListPartitions()
	starts, err := d.admin.ListLogStartOffsets(ctx, partitions)
	if err != nil {
		return false, err
	}
	firstKept, err := d.admin.ListHighWatermarks(ctx, partitions)
	if err != nil {
		return false, err
	}
	if !cutoff.IsZero() {
		times := make(map[kafka.TopicPartition]time.Time)
		for _, partition := range partitions {
			times[partition] = cutoff
		}
		offsets, err := d.admin.ListOffsetsForTimes(ctx, times)
		if err != nil {
			return false, err
		}
		maps.Copy(firstKept, offsets)
	}
	return slices.ContainsFunc(partitions, func(p kafka.TopicPartition) bool { return firstKept[p] > starts[p] }), nil
}
