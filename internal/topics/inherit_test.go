package topics

import (
	"cmp"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

func TestMergedTopicRetainsAsMuchAsEachSourceAndFitsTheBrokerCount(t *testing.T) {
	cache := &MetadataCache{config: config.Default()}
	cache.config.Destination.Topic = "all"
	destination := newDestinationTopics(cache, &cache.config.Destination, nil)
	sources := []kafka.Topic{
		{Name: "a", PartitionCount: 3, ReplicationFactor: 5},
		{Name: "b", PartitionCount: 8, ReplicationFactor: 1},
	}
	spec := destination.inheritTopicSpec("all", sources, map[string]configEntries{
		"a": {
			"cleanup.policy": {
				Value: "delete",
			},
			"retention.ms":        {Value: "900"},
			"max.message.bytes":   {Value: "200000000"},
			"min.insync.replicas": {Value: "3"},
			"segment.ms":          {Value: "900", IsTopicOverride: true},
		},
		"b": {
			"cleanup.policy":    {Value: "compact"},
			"retention.ms":      {Value: "100"},
			"max.message.bytes": {Value: "700"},
			"delete.retention.ms": {
				Value:           "1",
				IsTopicOverride: true,
			},
			"segment.ms": {Value: "1000", IsTopicOverride: true},
		},
	}, topicDefaults{brokerCount: 2})
	expected := kafka.NewTopic{Name: "all", PartitionCount: 8, ReplicationFactor: 2, Config: map[string]string{
		"cleanup.policy":                  "delete",
		"retention.ms":                    "-1",
		"retention.bytes":                 "-1",
		"max.message.bytes":               "200000000",
		"min.insync.replicas":             "2",
		"segment.ms":                      "900",
		"message.timestamp.type":          "CreateTime",
		"message.timestamp.before.max.ms": "9223372036854775807",
		"message.timestamp.after.max.ms":  "9223372036854775807",
	}}
	actual := spec.buildPreferredTopic()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("actual   %+v\nexpected %+v", actual, expected)
	}
}

func TestReplicationIsNeverBelowTheDefaultsOrTheSourceAndStaysWritable(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		brokerCount := 1 + random.IntN(6)
		sourceReplicas := random.IntN(6)
		sourceInSync := 1 + random.IntN(4)
		defaultReplicas := 1 + random.IntN(brokerCount)
		defaultInSync := 1 + random.IntN(brokerCount)
		spec := newTopicSpec("t", 1)
		spec.preferReplication(
			sourceReplicas,
			sourceInSync,
			topicDefaults{brokerCount: brokerCount, brokerConfig: configEntries{
				"default.replication.factor": {
					Value: strconv.Itoa(defaultReplicas),
				},
				minInSyncKey: {Value: strconv.Itoa(defaultInSync)},
			}},
		)
		topic := spec.buildPreferredTopic()
		replicas := cmp.Or(topic.ReplicationFactor, defaultReplicas)
		inSync := int(parseLimit(predictConfig(topic, nil), minInSyncKey, int64(defaultInSync)))
		isSafe := replicas >= max(defaultReplicas, min(sourceReplicas, brokerCount)) &&
			inSync >= max(defaultInSync, min(sourceInSync, replicas))
		overridesWithDefault := topic.ReplicationFactor == defaultReplicas ||
			topic.Config[minInSyncKey] == strconv.Itoa(defaultInSync)
		if !isSafe || overridesWithDefault || inSync > replicas || replicas > brokerCount {
			t.Fatalf("%d brokers, source %d/%d, defaults %d/%d: %+v",
				brokerCount, sourceReplicas, sourceInSync, defaultReplicas, defaultInSync, topic)
		}
	}
}
