package commandtest

import (
	"testing"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/pipeline/pipelinetest"
	"github.com/kafkarelay/kafka-relay/transform"
)

// NewWithSettings is New for the settings in the YAML text. They select every source topic.
func NewWithSettings(t *testing.T, text string) *Fixture {
	t.Helper()
	f := New(t, "[]")
	cfg, validated := pipelinetest.MustLoad(t, "source: {topic_pattern: '.*', group: relay}\n"+text)
	f.Config = cfg
	f.Plan = validated.Plan
	return f
}

// SetTopic creates or replaces a topic of one partition.
func (c Cluster) SetTopic(name string, records ...transform.Record) {
	c.PutTopic(kafka.Topic{Name: name, PartitionCount: 1}, map[string]string{"cleanup.policy": "delete"})
	c.setLog(kafka.TopicPartition{Topic: name}, 0, records)
}

// CommitTopic commits offset for partition 0 of topic.
func (c Cluster) CommitTopic(group, topic string, offset int64) {
	c.CommitOffsets(group, kafka.CommittedOffsets{{Topic: topic}: {Offset: offset}})
}
