package topics

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// topicPair is the input and the result of the mismatch checks for one source topic and one destination topic.
type topicPair struct {
	source       kafka.Topic
	sourcePolicy topicPolicy
	backlog      backlog

	destination    string
	partitionCount int32       // of destination
	policy         topicPolicy // of destination
	isMerged       bool        // other source topics are also relayed to destination
	isDynamic      bool        // a step named destination, so it may receive any fraction of the backlog
	// replacesTimestamps is true if the destination or a step replaces the backlog's timestamps.
	replacesTimestamps bool

	// Set by checkPairs. err is nil if source may be relayed.
	err      error
	warnings []string
}

// mismatch is one way in which a destination topic would retain less than its source topic.
type mismatch struct {
	kind   string // the value of allow_mismatch that permits it
	reason string
}

// checkPairs sets err and warnings in each pair, and returns the errors joined.
func (d *DestinationTopics) checkPairs(ctx context.Context, pairs []*topicPair) error {
	if d.cache.sample == nil || len(pairs) == 0 {
		return nil
	}
	var sourceNames []string
	for _, pair := range pairs {
		sourceNames = append(sourceNames, pair.source.Name)
	}
	sourceConfigs, err := d.cache.source.DescribeTopicConfigs(ctx, sourceNames)
	for _, pair := range pairs {
		pair.err = err
		pair.sourcePolicy = parsePolicy(sourceConfigs[pair.source.Name])
		pair.replacesTimestamps = pair.policy.usesLogAppendTime || d.resolveSettings(pair.source.Name).setsTimestamps
	}
	if err != nil {
		return err
	}
	d.checkSyncedPairs(ctx, pairs)
	if !slices.Contains(d.settings.AllowMismatch, config.MismatchRetention) {
		d.cache.measureLimitedBacklogs(ctx, pairs)
	}
	partitionBytes := make(map[string]float64) // by destination topic
	for _, pair := range pairs {
		partitionBytes[pair.destination] += pair.estimatePartitionBytes()
	}
	var errs []error
	for _, pair := range pairs {
		if pair.err == nil {
			pair.warnings = slices.Concat(
				pair.listWarnings(), d.listCompactionWarnings(pair), d.listCollisionWarnings(pair))
			pair.err = d.rejectMismatches(ctx, pair, d.findMismatches(pair, partitionBytes[pair.destination]))
		}
		errs = append(errs, pair.err)
	}
	return errors.Join(errs...)
}

// findMismatches takes the estimated backlog of the destination's largest partition, summed over all its sources.
func (d *DestinationTopics) findMismatches(pair *topicPair, partitionBytes float64) (mismatches []mismatch) {
	addMismatch := func(kind, format string, values ...any) {
		mismatches = append(mismatches, mismatch{kind, fmt.Sprintf(format, values...)})
	}
	const retention = config.MismatchRetention
	source := pair.sourcePolicy
	destination := pair.policy
	overrides := d.resolveSettings(pair.source.Name).NewTopics.Config
	if destination.usesLogAppendTime && !source.usesLogAppendTime && overrides[timestampTypeKey] != "LogAppendTime" {
		addMismatch(config.MismatchTimestampType,
			"its message.timestamp.type=LogAppendTime would replace every timestamp (set it to CreateTime)")
	}
	if destination.isCompacted && !strings.Contains(overrides[cleanupPolicyKey], "compact") {
		if source.isKnown && !source.isCompacted {
			addMismatch(retention, "its cleanup.policy would compact records that the source keeps (set it to delete)")
		} else if pair.isMerged {
			addMismatch(retention,
				"its cleanup.policy would compact the records of several source topics together (set it to delete)")
		}
	}
	oldest := pair.backlog.oldestTimestamp.UTC().Format(time.RFC3339)
	switch {
	case source.isCompacted && !source.hasRetentionLimit() && destination.hasRetentionLimit():
		advice := "set cleanup.policy=compact, or both to -1"
		if d.explainCompactionNotInherited(pair.destination, pair.source.Name) != "" {
			advice = "set both to -1"
		}
		addMismatch(retention, "its retention.ms=%d and retention.bytes=%d would delete rows "+
			"that the compacted source keeps indefinitely (%s)",
			encodeLimit(destination.retentionMillis), encodeLimit(destination.retentionBytes), advice)
	case pair.isBacklogOlderThan(pair.maxAgeMillis()):
		addMismatch(retention,
			"its retention.ms=%d would delete the backlog on arrival, which dates from %s (set it to %d)",
			destination.retentionMillis, oldest, encodeLimit(source.retentionMillis))
	case partitionBytes > float64(destination.retentionBytes):
		addMismatch(retention, "its retention.bytes=%d is below the backlog, of about %.0f uncompressed bytes "+
			"per partition (set it above that, or to -1)", destination.retentionBytes, partitionBytes)
	}
	if pair.isBacklogOlderThan(destination.timestampBeforeMillis) {
		addMismatch(retention, "its %s (or %s) of %d would reject the backlog, which dates from %s (set it to %d)",
			timestampBeforeKey, timestampDifferenceKey, destination.timestampBeforeMillis, oldest, int64(unlimited))
	}
	if pair.backlog.hasFutureTimestamp {
		addMismatch(retention, "its %s (or %s) of %d would reject future timestamps in the backlog (set it to %d)",
			timestampAfterKey, timestampDifferenceKey, destination.timestampAfterMillis, int64(unlimited))
	}
	return mismatches
}

// rejectMismatches returns an error for the mismatches that allow_mismatch does not list, or nil if there are none.
func (d *DestinationTopics) rejectMismatches(ctx context.Context, pair *topicPair, mismatches []mismatch) error {
	var reasons []string
	kinds := slices.Clone(d.settings.AllowMismatch)
	for _, mismatch := range mismatches {
		if !slices.Contains(d.settings.AllowMismatch, mismatch.kind) {
			reasons = append(reasons, mismatch.reason)
			kinds = append(kinds, mismatch.kind)
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	slices.Sort(kinds)
	err := NewConfigErrorf(
		"%s topic %s would retain less than source topic %s: %s; change the topic's configuration, or set %s=%s",
		d.settings.Side, pair.destination, pair.source.Name, strings.Join(reasons, ", and "),
		d.settings.EnvVariable("allow_mismatch"), strings.Join(slices.Compact(kinds), ","))
	return d.cache.wrapRejection(ctx, pair.source, err)
}

// wrapRejection returns a topicError for source, which prevents a restart unless the topic has appeared since the
// first start. Such a topic matches only the pattern, and has no committed offsets.
func (c *MetadataCache) wrapRejection(ctx context.Context, source kafka.Topic, err error) error {
	if !slices.Contains(c.config.Source.Topics, source.Name) {
		commits, fetchErr := c.source.FetchCommittedOffsets(ctx, source.ListPartitions())
		if fetchErr == nil && len(commits) == 0 {
			return topicError{err, fatalOnFirstStart}
		}
	}
	return topicError{err, fatalAlways}
}
