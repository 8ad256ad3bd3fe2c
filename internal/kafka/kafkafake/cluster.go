// Package kafkafake provides an in-memory [kafka.Admin] for unit tests. It stores metadata and offsets, but no records.
package kafkafake

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"sync"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// Admin is a cluster, and the admin client for it. Set the exported fields before concurrent use.
// All methods are safe for concurrent use.
type Admin struct {
	kafka.GroupOffsets // of the group passed to NewAdmin
	Cluster            kafka.ClusterInfo
	BrokerConfig       map[string]kafka.ConfigEntry
	// TopicDefaults has the value of each topic config that a topic does not override.
	TopicDefaults map[string]string
	// DeniesDescribeConfigs hides BrokerConfig and all topic configs, like a missing DescribeConfigs ACL.
	DeniesDescribeConfigs bool
	// CreateTopicPolicy, if set, can reject a topic in CreateTopics and ValidateTopics. It must not call the Admin.
	CreateTopicPolicy func(kafka.NewTopic) error

	mutex          sync.Mutex
	topics         map[string]kafka.Topic
	configs        map[string]map[string]kafka.ConfigEntry
	partitions     map[kafka.TopicPartition]PartitionState
	groups         map[string]*group
	acls           []kafka.ACL
	injectedErrors map[string]error // by method name
	lastTopicID    int
}

var _ kafka.Admin = (*Admin)(nil)

// PartitionState describes a partition's log. The zero value is an empty partition with a leader.
type PartitionState struct {
	LogStartOffset, LastStableOffset, HighWatermark int64
	// Timestamps has those of the records from LogStartOffset on, for ListOffsetsForTimes.
	Timestamps []time.Time
	IsOffline  bool
}

// NewAdmin returns an empty cluster with one broker. FetchCommittedOffsets and AlterGroupOffsets apply to groupName.
func NewAdmin(clusterID, groupName string) *Admin {
	admin := &Admin{
		Cluster:        kafka.ClusterInfo{ID: clusterID, BrokerCount: 1},
		BrokerConfig:   make(map[string]kafka.ConfigEntry),
		topics:         make(map[string]kafka.Topic),
		configs:        make(map[string]map[string]kafka.ConfigEntry),
		partitions:     make(map[kafka.TopicPartition]PartitionState),
		groups:         make(map[string]*group),
		injectedErrors: make(map[string]error),
	}
	admin.GroupOffsets = admin.Group(groupName)
	return admin
}

// PutTopic adds or replaces a topic's metadata and config, and returns topic. An empty topic.ID gets a new unique id.
func (a *Admin) PutTopic(topic kafka.Topic, config map[string]string) kafka.Topic {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return a.putTopicLocked(topic, config)
}

func (a *Admin) putTopicLocked(topic kafka.Topic, config map[string]string) kafka.Topic {
	if topic.ID == "" {
		a.lastTopicID++
		topic.ID = fmt.Sprint("topic-id-", a.lastTopicID)
	}
	entries := make(map[string]kafka.ConfigEntry)
	for key, value := range config {
		entries[key] = kafka.ConfigEntry{Value: value, IsTopicOverride: true}
	}
	a.topics[topic.Name] = topic
	a.configs[topic.Name] = entries
	return topic
}

// DeleteTopic deletes a topic with its partitions and, as Kafka does, with every group's offsets on it.
func (a *Admin) DeleteTopic(name string) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, partition := range a.topics[name].ListPartitions() {
		delete(a.partitions, partition)
		for _, group := range a.groups {
			delete(group.commits, partition)
		}
	}
	delete(a.topics, name)
	delete(a.configs, name)
}

// SetPartition replaces the state of a partition.
func (a *Admin) SetPartition(partition kafka.TopicPartition, state PartitionState) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.partitions[partition] = state
}

// SetError makes a method of [kafka.Admin] or [kafka.ConsumerGroup], such as "DescribeTopics", return err until it is
// reset with nil. If err is a [kafka.TopicErrors], DescribeTopics still returns the other topics.
func (a *Admin) SetError(method string, err error) {
	_, isAdminMethod := reflect.TypeFor[kafka.Admin]().MethodByName(method)
	_, isGroupMethod := reflect.TypeFor[kafka.ConsumerGroup]().MethodByName(method)
	if !isAdminMethod && !isGroupMethod {
		panic("kafkafake: SetError: unknown method " + method)
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.injectedErrors[method] = err
}

func (a *Admin) findError(method string) error {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return a.injectedErrors[method]
}

// DescribeCluster implements [kafka.Admin].
func (a *Admin) DescribeCluster(context.Context) (kafka.ClusterInfo, error) {
	if err := a.findError("DescribeCluster"); err != nil {
		return kafka.ClusterInfo{}, err
	}
	return a.Cluster, nil
}

// DescribeBrokerConfig implements [kafka.Admin].
func (a *Admin) DescribeBrokerConfig(context.Context) (map[string]kafka.ConfigEntry, error) {
	if err := a.findError("DescribeBrokerConfig"); err != nil || a.DeniesDescribeConfigs {
		return nil, err
	}
	return maps.Clone(a.BrokerConfig), nil
}

// CheckReadable fails only with an injected error.
func (a *Admin) CheckReadable(context.Context, []string) error { return a.findError("CheckReadable") }

// CheckWritable fails only with an injected error.
func (a *Admin) CheckWritable(context.Context, map[string]int) error {
	return a.findError("CheckWritable")
}

// Close does nothing, so one Admin can be opened and closed repeatedly.
func (*Admin) Close() {}
