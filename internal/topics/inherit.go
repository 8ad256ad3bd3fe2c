package topics

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// inheritTopicSpec returns the spec of a destination topic that accepts and retains at least what each of sources does.
// sourceConfigs is keyed by source topic.
func (d *DestinationTopics) inheritTopicSpec(
	name string, sources []kafka.Topic, sourceConfigs map[string]configEntries, defaults topicDefaults,
) topicSpec {
	defaults.overrides = d.mergeOverrides(sources)
	// retention.bytes stays unlimited, since the relay's batches may compress worse than the source's.
	spec := newTopicSpec(name, 0)
	spec.Config[timestampTypeKey] = "CreateTime"
	spec.Config[cleanupPolicyKey] = d.inheritCleanupPolicy(name, sources[0].Name, sourceConfigs[sources[0].Name])
	cleanupPolicy := cmp.Or(defaults.overrides.Config[cleanupPolicyKey], spec.Config[cleanupPolicyKey])

	var replicas, minInSync int
	var maxMessageBytes int64
	var configs []configEntries
	inherited := make(map[string]string)
	for _, source := range sources {
		policy := parsePolicy(sourceConfigs[source.Name])
		spec.PartitionCount = max(spec.PartitionCount, source.PartitionCount)
		replicas = max(replicas, source.ReplicationFactor)
		minInSync = max(minInSync, policy.minInSyncReplicas)
		configs = append(configs, sourceConfigs[source.Name])
		maxMessageBytes = max(maxMessageBytes, policy.maxMessageBytes)
		mergeTopicOverrides(inherited, sourceConfigs[source.Name])
	}
	spec.Config[retentionMillisKey] = inheritRetentionMillis(cleanupPolicy, configs...)
	if d.cache.config.Source.ReadsFiles() {
		spec.useBrokerDefaults(defaults)
	}
	spec.PartitionCount = cmp.Or(int32(defaults.overrides.Partitions), spec.PartitionCount)
	spec.preferReplication(replicas, minInSync, defaults)
	spec.preferMaxMessageBytes(maxMessageBytes, defaults)
	spec.preferAnyTimestamp(defaults)
	for _, key := range slices.Sorted(maps.Keys(inherited)) {
		switch key {
		case deleteRetentionKey, minCompactionLagKey, maxCompactionLagKey: // required: they determine what is retained
			if strings.Contains(cleanupPolicy, "compact") {
				spec.Config[key] = inherited[key]
			}
		default:
			spec.addPreference(option{config: map[string]string{key: inherited[key]}})
		}
	}
	for key, value := range defaults.overrides.Config {
		spec.applyOverride(key, value)
	}
	return spec
}

// inheritCleanupPolicy returns the cleanup.policy of the topic name, given the config of sourceTopic.
func (d *DestinationTopics) inheritCleanupPolicy(name, sourceTopic string, source configEntries) string {
	if IsCompacted(source) && d.explainCompactionNotInherited(name, sourceTopic) == "" {
		return source[cleanupPolicyKey].Value
	}
	return "delete"
}

// inheritRetentionMillis returns the retention.ms with which a topic with cleanupPolicy retains what sources do.
func inheritRetentionMillis(cleanupPolicy string, sources ...configEntries) string {
	if len(sources) == 1 && hasSameItems(cleanupPolicy, sources[0][cleanupPolicyKey].Value) {
		return cmp.Or(sources[0][retentionMillisKey].Value, "-1")
	}
	var retentionMillis int64 // unlimited for a source with cleanup.policy=compact, which ignores its retention.ms
	for _, source := range sources {
		retentionMillis = max(retentionMillis, parsePolicy(source).retentionMillis)
	}
	return strconv.FormatInt(encodeLimit(retentionMillis), 10)
}

// explainCompactionNotInherited returns why the topic name must not inherit compaction from sourceTopic, or "".
// Compaction keeps one record per key, which is only correct if each key still identifies one source row.
func (d *DestinationTopics) explainCompactionNotInherited(name, sourceTopic string) string {
	settings := d.resolveSettings(sourceTopic)
	switch {
	case !settings.traits.KeepsKeys:
		return settings.keyChangingStep + " may change keys"
	case !settings.traits.OneToOne:
		return cmp.Or(settings.multiplyingStep, "several routes to the destination") + " may multiply records"
	case !d.isOneToOne(name, sourceTopic):
		return "several source topics may be merged into it"
	}
	return ""
}

// mergeTopicOverrides adds to merged the inheritable entries that are set at topic level.
// Where sources differ, retention periods take the largest value, and compaction thresholds the smallest.
func mergeTopicOverrides(merged map[string]string, entries configEntries) {
	for key, entry := range entries {
		if !entry.IsTopicOverride {
			continue
		}
		previous, found := merged[key]
		previousNumber, _ := strconv.ParseFloat(previous, 64)
		number, _ := strconv.ParseFloat(entry.Value, 64)
		var replaces bool
		switch key {
		case deleteRetentionKey, minCompactionLagKey:
			replaces = number > previousNumber
		case maxCompactionLagKey, "segment.ms", "min.cleanable.dirty.ratio":
			replaces = number < previousNumber
		case "compression.type", "compression.gzip.level", "compression.lz4.level", "compression.zstd.level":
		default:
			continue
		}
		if replaces || !found {
			merged[key] = entry.Value
		}
	}
}
