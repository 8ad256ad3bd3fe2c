package topics

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// configEntries is the configuration of a topic or a broker, by key. It is nil if it cannot be read.
type configEntries = map[string]kafka.ConfigEntry

type configValues = map[string]string

// Keys of a topic's configuration.
const (
	cleanupPolicyKey       = "cleanup.policy"
	retentionMillisKey     = "retention.ms"
	retentionBytesKey      = "retention.bytes"
	deleteRetentionKey     = "delete.retention.ms"
	maxMessageBytesKey     = "max.message.bytes"
	minInSyncKey           = "min.insync.replicas"
	minCompactionLagKey    = "min.compaction.lag.ms"
	maxCompactionLagKey    = "max.compaction.lag.ms"
	timestampTypeKey       = "message.timestamp.type"
	timestampBeforeKey     = "message.timestamp.before.max.ms"
	timestampAfterKey      = "message.timestamp.after.max.ms"
	timestampDifferenceKey = "message.timestamp.difference.max.ms" // sets both before Kafka 3.6; removed in 4.0
)

const (
	unlimited              = math.MaxInt64
	defaultMaxMessageBytes = 1048588
)

// topicPolicy is what a topic accepts and retains.
// If its configuration cannot be read, isKnown is false and the only limit is defaultMaxMessageBytes.
type topicPolicy struct {
	isKnown, isCompacted, usesLogAppendTime bool
	hasMaxCompactionLag                     bool
	// The retention limits are unlimited unless cleanup.policy includes delete.
	retentionMillis, retentionBytes int64
	maxMessageBytes                 int64
	minInSyncReplicas               int
	// These bound the difference between a record's timestamp and the broker's clock.
	timestampBeforeMillis, timestampAfterMillis int64
}

func parsePolicy(entries configEntries) topicPolicy {
	policy := topicPolicy{
		isKnown:               entries != nil,
		isCompacted:           IsCompacted(entries),
		usesLogAppendTime:     UsesLogAppendTime(entries),
		retentionMillis:       unlimited,
		retentionBytes:        unlimited,
		maxMessageBytes:       parseLimit(entries, maxMessageBytesKey, defaultMaxMessageBytes),
		minInSyncReplicas:     int(parseLimit(entries, minInSyncKey, 1)),
		timestampBeforeMillis: parseTimestampLimit(entries, timestampBeforeKey),
		timestampAfterMillis:  parseTimestampLimit(entries, timestampAfterKey),
	}
	policy.hasMaxCompactionLag = policy.isCompacted && parseLimit(entries, maxCompactionLagKey, unlimited) != unlimited
	if cleanupPolicy, found := entries[cleanupPolicyKey]; !found || strings.Contains(cleanupPolicy.Value, "delete") {
		policy.retentionMillis = parseLimit(entries, retentionMillisKey, unlimited)
		policy.retentionBytes = parseLimit(entries, retentionBytesKey, unlimited)
	}
	return policy
}

// hasRetentionLimit reports whether the topic deletes records by age or size.
func (p topicPolicy) hasRetentionLimit() bool {
	return p.retentionMillis != unlimited || p.retentionBytes != unlimited
}

// parseLimit returns the value of key, in which -1 means unlimited, or fallback if it is missing or not an integer.
func parseLimit(entries configEntries, key string, fallback int64) int64 {
	limit, err := strconv.ParseInt(entries[key].Value, 10, 64)
	switch {
	case err != nil:
		return fallback
	case limit < 0:
		return unlimited
	}
	return limit
}

// parseTimestampLimit falls back to the legacy key if key is missing or unlimited.
func parseTimestampLimit(entries configEntries, key string) int64 {
	limit := parseLimit(entries, key, unlimited)
	if limit != unlimited {
		return limit
	}
	return parseLimit(entries, timestampDifferenceKey, unlimited)
}

// encodeLimit converts a retention limit to its value in a topic's configuration, where unlimited is -1.
func encodeLimit(limit int64) int64 {
	if limit == unlimited {
		return -1
	}
	return limit
}

// UsesLogAppendTime reports whether a topic with these entries replaces timestamps with the broker's time.
func UsesLogAppendTime(entries map[string]kafka.ConfigEntry) bool {
	return entries[timestampTypeKey].Value == "LogAppendTime"
}

// IsCompacted reports whether the cleanup.policy in entries includes compact.
func IsCompacted(entries map[string]kafka.ConfigEntry) bool {
	return strings.Contains(entries[cleanupPolicyKey].Value, "compact")
}

// predictConfig returns the configuration that topic will have on a broker with brokerConfig.
func predictConfig(topic kafka.NewTopic, brokerConfig configEntries) configEntries {
	entries := make(configEntries)
	for key, brokerKey := range map[string]string{
		cleanupPolicyKey:       "log." + cleanupPolicyKey,
		retentionBytesKey:      "log." + retentionBytesKey,
		timestampTypeKey:       "log." + timestampTypeKey,
		timestampDifferenceKey: "log." + timestampDifferenceKey,
		timestampBeforeKey:     "log." + timestampBeforeKey,
		timestampAfterKey:      "log." + timestampAfterKey,
		maxMessageBytesKey:     "message.max.bytes",
		maxCompactionLagKey:    "log.cleaner." + maxCompactionLagKey,
	} {
		if entry, found := brokerConfig[brokerKey]; found {
			entries[key] = entry
		}
	}
	for _, unit := range []struct { // in ascending precedence
		name     string
		duration time.Duration
	}{{"hours", time.Hour}, {"minutes", time.Minute}, {"ms", time.Millisecond}} {
		if count, err := strconv.ParseInt(brokerConfig["log.retention."+unit.name].Value, 10, 64); err == nil {
			entries[retentionMillisKey] = kafka.ConfigEntry{Value: fmt.Sprint(count * unit.duration.Milliseconds())}
		}
	}
	for key, value := range topic.Config {
		entries[key] = kafka.ConfigEntry{Value: value, IsTopicOverride: true}
	}
	return entries
}
