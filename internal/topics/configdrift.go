package topics

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// ConfigDifference is one config in which a destination topic does not follow its source.
type ConfigDifference struct {
	Key              string
	Actual, Expected string
	// RemovesOverride is set if the source has no override, so that the destination's default should apply.
	RemovesOverride bool
}

func (d ConfigDifference) String() string {
	if d.RemovesOverride {
		return fmt.Sprintf("%s is %s, expected the default", d.Key, d.Actual)
	}
	return fmt.Sprintf("%s is %s, expected %s", d.Key, d.Actual, d.Expected)
}

// ConfigComparison compares the config of one destination topic with that of its only source topic.
type ConfigComparison struct {
	Topic       string
	Differences []ConfigDifference // sorted by key
	// IsUnreadable is set if DescribeConfigs is denied on either topic. There are no Differences then.
	IsUnreadable bool

	// Without Differences, source is nil and destination has only the configs that follow the source.
	source, destination configEntries
}

// listRetentionKeys returns the configs that determine which records a topic deletes. They follow the source's value
// even if that is a default, since the destination's default may retain less. They are altered together.
func listRetentionKeys() []string {
	return []string{cleanupPolicyKey, retentionMillisKey, deleteRetentionKey, minCompactionLagKey, maxCompactionLagKey}
}

// listTuningKeys returns the configs that follow the source's overrides. Any config that is in neither list depends
// on the cluster, as replication and tiered storage do, or differs on purpose: see inheritTopicSpec.
func listTuningKeys() []string {
	return []string{
		"compression.type", "compression.gzip.level", "compression.lz4.level", "compression.zstd.level",
		"file.delete.delay.ms", "flush.messages", "flush.ms", "index.interval.bytes", "min.cleanable.dirty.ratio",
		"preallocate", "segment.bytes", "segment.index.bytes", "segment.jitter.ms", "segment.ms",
	}
}

// mayHaveCopies is false if no topic of the destination can be the copy of one source topic.
func (d *DestinationTopics) mayHaveCopies() bool {
	return !d.settings.Shared && !d.cache.config.Source.ReadsFiles()
}

// ListCopies returns the ready source topics that are the only source of their default topic, by that topic's name.
func (d *DestinationTopics) ListCopies() map[string]string {
	copies := make(map[string]string)
	sourceCounts := make(map[string]int)
	for source, mapping := range d.mappings.Load().bySource {
		if d.cache.Exists(source) {
			copies[mapping.Target.Name] = source.Name
			sourceCounts[mapping.Target.Name]++
		}
	}
	maps.DeleteFunc(copies, func(name, _ string) bool { return sourceCounts[name] > 1 || !d.mayHaveCopies() })
	return copies
}

// ListPlannedCopies is ListCopies for the existing topics in plans, which are from [MetadataCache.Preview].
func (d *DestinationTopics) ListPlannedCopies(plans []TopicPlan) map[string]string {
	copies := make(map[string]string)
	for _, plan := range plans {
		isMerged := d.findOtherSource(plan.Topic, plan.Source.Name, func(string) bool { return true }) != ""
		exists := plan.Destination == d.settings.Name && !plan.OnDemand && plan.Create == nil
		if exists && !isMerged && d.mayHaveCopies() {
			copies[plan.Topic] = plan.Source.Name
		}
	}
	return copies
}

// CompareConfigs takes the result of ListCopies, and returns the comparisons by source topic.
func (d *DestinationTopics) CompareConfigs(
	ctx context.Context, copies map[string]string,
) (map[string]*ConfigComparison, error) {
	// A topic's entries take kilobytes, of which a comparison keeps only a part.
	const maxTopicsPerChunk = 200
	comparisons := make(map[string]*ConfigComparison)
	for names := range slices.Chunk(slices.Sorted(maps.Keys(copies)), maxTopicsPerChunk) {
		// The destination is read first, so that a change which another replica has applied is not reverted.
		destinationConfigs, err := d.admin.DescribeTopicConfigs(ctx, names)
		if err != nil {
			return nil, err
		}
		var sourceNames []string
		for _, name := range names {
			sourceNames = append(sourceNames, copies[name])
		}
		sourceConfigs, err := d.cache.source.DescribeTopicConfigs(ctx, sourceNames)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			sourceName := copies[name]
			comparisons[sourceName] = d.compareConfig(
				name,
				sourceName,
				sourceConfigs[sourceName],
				destinationConfigs[name],
			)
		}
	}
	return comparisons, nil
}

func (d *DestinationTopics) compareConfig(name, sourceName string, source, actual configEntries) *ConfigComparison {
	comparison := &ConfigComparison{Topic: name, IsUnreadable: source == nil || actual == nil}
	if comparison.IsUnreadable {
		return comparison
	}
	fixed := d.resolveSettings(sourceName).NewTopics.Config
	expected := d.computeExpectedConfig(name, sourceName, source, actual)
	comparison.destination = make(configEntries)
	for _, key := range slices.Sorted(maps.Keys(expected)) {
		_, isFixed := fixed[key]
		entry, isSupported := actual[key]
		if isFixed || !isSupported {
			continue
		}
		comparison.destination[key] = entry
		removesOverride := slices.Contains(listTuningKeys(), key) && !source[key].IsTopicOverride
		isDefault := removesOverride && !entry.IsTopicOverride // the defaults of the two clusters may differ
		if !isDefault && !hasSameItems(entry.Value, expected[key]) {
			difference := ConfigDifference{key, entry.Value, expected[key], removesOverride}
			comparison.Differences = append(comparison.Differences, difference)
		}
	}
	if len(comparison.Differences) > 0 {
		comparison.source = source
		comparison.destination = actual
	}
	return comparison
}

// computeExpectedConfig returns the value of each config that follows the source, unless a setting fixes it.
func (d *DestinationTopics) computeExpectedConfig(name, sourceName string, source, actual configEntries) configValues {
	expected := make(configValues)
	cleanupPolicy := actual[cleanupPolicyKey].Value
	_, isPolicyFixed := d.resolveSettings(sourceName).NewTopics.Config[cleanupPolicyKey]
	// Where compaction is not inherited, only the user knows whether it is correct.
	if !isPolicyFixed && (!IsCompacted(source) || d.explainCompactionNotInherited(name, sourceName) == "") {
		cleanupPolicy = d.inheritCleanupPolicy(name, sourceName, source)
		expected[cleanupPolicyKey] = cleanupPolicy
	}
	expected[retentionMillisKey] = inheritRetentionMillis(cleanupPolicy, source)
	keys := listTuningKeys()
	if strings.Contains(cleanupPolicy, "compact") && IsCompacted(source) {
		keys = append(keys, deleteRetentionKey, minCompactionLagKey, maxCompactionLagKey)
	}
	for _, key := range keys {
		if entry, found := source[key]; found {
			expected[key] = entry.Value
		}
	}
	// The limit is only raised. The one that a relay gives to its topics is not copied back to the original.
	expected[maxMessageBytesKey] = actual[maxMessageBytesKey].Value
	limit := parsePolicy(source).maxMessageBytes
	if limit > parsePolicy(actual).maxMessageBytes && limit != maxUsableMessageBytes {
		expected[maxMessageBytesKey] = cmp.Or(source[maxMessageBytesKey].Value, expected[maxMessageBytesKey])
	}
	return expected
}

// hasSameItems compares two values, each of which may be a comma-separated list, ignoring the order.
func hasSameItems(a, b string) bool {
	listItems := func(value string) []string {
		return slices.Sorted(strings.FieldsSeq(strings.ReplaceAll(value, ",", " ")))
	}
	return a == b || slices.Equal(listItems(a), listItems(b))
}
