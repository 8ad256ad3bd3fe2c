package kafkafake

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// ListTopicNames returns the names in sorted order.
func (a *Admin) ListTopicNames(context.Context) ([]string, error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if err := a.injectedErrors["ListTopicNames"]; err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(a.topics)), nil
}

// DescribeTopics implements [kafka.Admin].
func (a *Admin) DescribeTopics(_ context.Context, names []string) (map[string]kafka.Topic, error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	injected, err := kafka.SplitTopicErrors(a.injectedErrors["DescribeTopics"])
	if err != nil {
		return nil, err
	}
	topics := make(map[string]kafka.Topic)
	failures := make(kafka.TopicErrors)
	for _, name := range names {
		if injected[name] != nil {
			failures[name] = injected[name]
		} else if topic, exists := a.topics[name]; exists {
			topics[name] = topic
		}
	}
	return topics, failures.OrNil()
}

// DescribeTopicConfigs returns the topic-level entries and TopicDefaults, without the defaults of BrokerConfig.
func (a *Admin) DescribeTopicConfigs(
	_ context.Context, names []string,
) (map[string]map[string]kafka.ConfigEntry, error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if err := a.injectedErrors["DescribeTopicConfigs"]; err != nil {
		return nil, err
	}
	configs := make(map[string]map[string]kafka.ConfigEntry)
	for _, name := range names {
		if config, exists := a.configs[name]; exists && !a.DeniesDescribeConfigs {
			configs[name] = make(map[string]kafka.ConfigEntry)
			for key, value := range a.TopicDefaults {
				configs[name][key] = kafka.ConfigEntry{Value: value}
			}
			maps.Copy(configs[name], config)
		}
	}
	return configs, nil
}

// AlterTopicConfigs implements [kafka.Admin].
func (a *Admin) AlterTopicConfigs(_ context.Context, changes map[string][]kafka.ConfigChange) error {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if err := a.injectedErrors["AlterTopicConfigs"]; err != nil {
		return err
	}
	for name, topicChanges := range changes {
		for _, change := range topicChanges {
			a.configs[name][change.Key] = kafka.ConfigEntry{Value: change.Value, IsTopicOverride: true}
			if change.IsDelete {
				delete(a.configs[name], change.Key)
			}
		}
	}
	return nil
}

// CreateTopics implements [kafka.Admin].
func (a *Admin) CreateTopics(_ context.Context, topics []kafka.NewTopic) error {
	return a.createTopics(topics, false, a.findError("CreateTopics"))
}

// ValidateTopics implements [kafka.Admin].
func (a *Admin) ValidateTopics(_ context.Context, topics []kafka.NewTopic) error {
	return a.createTopics(topics, true, a.findError("ValidateTopics"))
}

func (a *Admin) createTopics(topics []kafka.NewTopic, validateOnly bool, injected error) error {
	if injected != nil {
		return injected
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	failures := make(kafka.TopicErrors)
	for _, topic := range topics {
		var rejection error
		if a.CreateTopicPolicy != nil {
			rejection = a.CreateTopicPolicy(topic)
		}
		_, exists := a.topics[topic.Name]
		switch {
		case exists && validateOnly:
			failures[topic.Name] = kafka.ErrTopicExists
		case exists:
		case rejection != nil:
			failures[topic.Name] = rejection
		case !validateOnly:
			a.putTopicLocked(kafka.Topic{
				Name:              topic.Name,
				PartitionCount:    topic.PartitionCount,
				ReplicationFactor: cmp.Or(topic.ReplicationFactor, 1),
			}, topic.Config)
		}
	}
	return failures.OrNil()
}

// CreatePartitions implements [kafka.Admin].
func (a *Admin) CreatePartitions(_ context.Context, name string, partitionCount int32) error {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if err := a.injectedErrors["CreatePartitions"]; err != nil {
		return err
	}
	topic, exists := a.topics[name]
	if !exists {
		return kafka.ErrUnknownTopicOrPartition
	}
	topic.PartitionCount = max(topic.PartitionCount, partitionCount)
	a.topics[name] = topic
	return nil
}

// ValidatePartitions fails only with an injected error.
func (a *Admin) ValidatePartitions(context.Context, string, int32) error {
	return a.findError("ValidatePartitions")
}
