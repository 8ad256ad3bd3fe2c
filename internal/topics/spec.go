package topics

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/producerpool"
)

// maxUsableMessageBytes is the size of a batch with the largest record that the relay writes, and its overhead.
const maxUsableMessageBytes = producerpool.MaxRecordBytes + 1<<20

// topicSpec describes a topic to create. NewTopic has the required settings, and preferences the optional ones.
type topicSpec struct {
	kafka.NewTopic
	preferences []preference
}

// preference lists alternative options, best first. If the cluster rejects them all, its defaults apply.
type preference []option

// option is a set of topic settings that are accepted or rejected together.
type option struct {
	replicationFactor int // 0 leaves it unchanged
	config            map[string]string
}

// topicDefaults is what the cluster and the new_topics setting contribute to a topicSpec.
type topicDefaults struct {
	brokerCount  int
	brokerConfig configEntries // nil if it cannot be read
	overrides    config.NewTopics
}

func newOption(key string, value int64) option {
	return option{config: map[string]string{key: strconv.FormatInt(value, 10)}}
}

func (o option) applyTo(topic kafka.NewTopic) kafka.NewTopic {
	topic.ReplicationFactor = cmp.Or(o.replicationFactor, topic.ReplicationFactor)
	topic.Config = maps.Clone(topic.Config)
	maps.Copy(topic.Config, o.config)
	return topic
}

// newTopicSpec returns the spec of a topic that is not compacted and has unlimited retention.
func newTopicSpec(name string, partitionCount int32) topicSpec {
	return topicSpec{Name: name, PartitionCount: partitionCount, Config: map[string]string{
		cleanupPolicyKey: "delete", retentionMillisKey: "-1", retentionBytesKey: "-1",
	}}
}

// newInternalTopicSpec returns the spec of a lease, state or dead-letter topic.
func newInternalTopicSpec(name string, partitionCount int32, defaults topicDefaults) topicSpec {
	spec := newTopicSpec(name, partitionCount)
	replicas := cmp.Or(defaults.overrides.ReplicationFactor, min(defaults.brokerCount, 3))
	spec.preferReplication(replicas, min((replicas+1)/2, 2), defaults)
	spec.applyInternalOverrides(defaults)
	return spec
}

// useBrokerDefaults leaves the partition count and the retention to the cluster, for a source that has neither.
func (s *topicSpec) useBrokerDefaults(defaults topicDefaults) {
	s.PartitionCount = int32(parseLimit(defaults.brokerConfig, "num.partitions", 1))
	delete(s.Config, retentionMillisKey)
	delete(s.Config, retentionBytesKey)
}

// buildPreferredTopic returns the topic with the first alternative of each preference.
func (s *topicSpec) buildPreferredTopic() kafka.NewTopic {
	topic := s.NewTopic
	for _, alternatives := range s.preferences {
		topic = alternatives[0].applyTo(topic)
	}
	return topic
}

func (s *topicSpec) addPreference(alternatives ...option) {
	if len(alternatives) > 0 {
		s.preferences = append(s.preferences, alternatives)
	}
}

// preferReplication requests replicas and minInSync only where they exceed the cluster's defaults.
func (s *topicSpec) preferReplication(replicas, minInSync int, defaults topicDefaults) {
	defaultReplicas := int(parseLimit(defaults.brokerConfig, "default.replication.factor", 1))
	defaultMinInSync := int(parseLimit(defaults.brokerConfig, minInSyncKey, 1))
	areDefaultsUnknown := defaults.brokerConfig == nil
	if areDefaultsUnknown && replicas == 2 {
		replicas = 3 // 2 could be below the unknown default
	}
	var moreReplicas option
	replicas = min(max(replicas, defaultMinInSync), defaults.brokerCount)
	s.ReplicationFactor = defaults.overrides.ReplicationFactor
	if s.ReplicationFactor == 0 && replicas > defaultReplicas {
		moreReplicas.replicationFactor = replicas
	}
	replicas = cmp.Or(s.ReplicationFactor, moreReplicas.replicationFactor, defaultReplicas)

	var alternatives preference
	minInSync = min(max(minInSync, defaultMinInSync), replicas) // above the replication factor, every write would fail
	if minInSync != defaultMinInSync || areDefaultsUnknown && s.ReplicationFactor == 1 {
		withMinInSync := newOption(minInSyncKey, int64(minInSync))
		withMinInSync.replicationFactor = moreReplicas.replicationFactor
		alternatives = append(alternatives, withMinInSync)
	}
	if moreReplicas.replicationFactor > 0 {
		alternatives = append(alternatives, moreReplicas)
	}
	s.addPreference(alternatives...)
}

// preferMaxMessageBytes requests the largest max.message.bytes that the relay can use, with smaller fallbacks.
// No multiple of sourceLimit is sufficient: the limit applies after compression, whose ratio is unbounded.
func (s *topicSpec) preferMaxMessageBytes(sourceLimit int64, defaults topicDefaults) {
	limits := []int64{sourceLimit, maxUsableMessageBytes}
	for limit := int64(2 << 20); limit < producerpool.MaxRecordBytes; limit *= 2 {
		limits = append(limits, limit)
	}
	slices.Sort(limits)
	defaultLimit := parseLimit(defaults.brokerConfig, "message.max.bytes", defaultMaxMessageBytes)
	var alternatives preference
	for _, limit := range slices.Backward(slices.Compact(limits)) {
		if limit > defaultLimit {
			alternatives = append(alternatives, newOption(maxMessageBytesKey, limit))
		}
	}
	s.addPreference(alternatives...)
}

// preferAnyTimestamp removes the timestamp limits, using whichever config keys the cluster supports.
func (s *topicSpec) preferAnyTimestamp(defaults topicDefaults) {
	legacy := newOption(timestampDifferenceKey, unlimited)
	current := newOption(timestampBeforeKey, unlimited)
	current.config[timestampAfterKey] = current.config[timestampBeforeKey]
	// Kafka 3.6 to 3.9 fall back to the legacy key where a current one is unlimited.
	if parseLimit(defaults.brokerConfig, "log."+timestampDifferenceKey, unlimited) != unlimited {
		maps.Copy(current.config, legacy.config)
	}
	s.addPreference(current, legacy)
}

// applyOverride makes a key of new_topics.config required. An empty value removes it, so that the default applies.
func (s *topicSpec) applyOverride(key, value string) {
	s.Config[key] = value
	if value == "" {
		delete(s.Config, key)
	}
	for _, alternative := range slices.Concat(s.preferences...) {
		delete(alternative.config, key)
	}
}

// applyInternalOverrides applies only min.insync.replicas and removed keys. The others are meant for relayed topics.
func (s *topicSpec) applyInternalOverrides(defaults topicDefaults) {
	for key, value := range defaults.overrides.Config {
		if value == "" || key == minInSyncKey {
			s.applyOverride(key, value)
		}
	}
}
