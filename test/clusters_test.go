package test

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
	"github.com/kafkarelay/kafka-relay/internal/opentransaction"
)

func (f *fixture) createTopic(cluster *kafkatest.Cluster, topic string, partitionCount int32, topicSettings settings) {
	f.Helper()
	f.requireNoError(cluster.CreateTopic(f.newContext(), topic, partitionCount, topicSettings))
}

// expandTopic raises the partition count of the fixture's topic, and waits until the new partitions have leaders.
func (f *fixture) expandTopic(cluster *kafkatest.Cluster, partitionCount int) {
	f.Helper()
	_, err := cluster.Admin.UpdatePartitions(f.newContext(), partitionCount, f.topic)
	f.requireNoError(err)
	f.waitUntil("the topic has its new partitions", func() bool {
		ends, err := cluster.ListEndOffsets(f.Context(), f.topic)
		return err == nil && len(ends) == partitionCount
	})
}

// beginTransaction produces records to topic in a transaction, which stays open until end commits or aborts it.
func (f *fixture) beginTransaction(
	cluster *kafkatest.Cluster, topic string, records ...*kgo.Record,
) (end func(kgo.TransactionEndTry)) {
	f.Helper()
	producer := f.newClient(cluster, kgo.TransactionalID(rand.Text()),
		kgo.TransactionTimeout(5*polling.Timeout), kgo.DefaultProduceTopic(topic), kgo.ProducerBatchMaxBytes(50_000))
	f.requireNoError(producer.BeginTransaction())
	f.requireNoError(producer.ProduceSync(f.newContext(), records...).FirstErr())
	return func(commit kgo.TransactionEndTry) { f.requireNoError(producer.EndTransaction(f.newContext(), commit)) }
}

// waitForACL waits until the broker's authorizer has, or no longer has, an ACL that matches acls.
func (f *fixture) waitForACL(cluster *kafkatest.Cluster, acls *kadm.ACLBuilder, expectedToExist bool) {
	f.Helper()
	f.waitUntil("the ACL change has reached the broker", func() bool {
		found, err := cluster.Admin.DescribeACLs(f.Context(), acls)
		return err == nil && (len(found[0].Described) > 0) == expectedToExist
	})
}

// createACL returns once the ACL is in effect, as does the function that deletes it.
func (f *fixture) createACL(cluster *kafkatest.Cluster, acls *kadm.ACLBuilder) (deleteACL func()) {
	f.Helper()
	_, err := cluster.Admin.CreateACLs(f.newContext(), acls)
	f.requireNoError(err)
	f.waitForACL(cluster, acls, true)
	return func() {
		_, err := cluster.Admin.DeleteACLs(f.newContext(), acls)
		f.requireNoError(err)
		f.waitForACL(cluster, acls, false)
	}
}

// joinGroup adds a member that consumes the fixture's topic to group, until the test ends.
func (f *fixture) joinGroup(cluster *kafkatest.Cluster, group string, options ...kgo.Opt) {
	f.Helper()
	member := f.newClient(
		cluster,
		append(options, kgo.ConsumerGroup(group), kgo.ConsumeTopics(f.topic), kgo.DisableAutoCommit())...)
	f.requireNoError(member.PollFetches(f.newContext()).Err())
}

func (f *fixture) newClient(cluster *kafkatest.Cluster, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(
		append(options, kgo.SeedBrokers(cluster.Address), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	f.requireNoError(err)
	f.Cleanup(client.Close)
	return client
}

// useCluster replaces the cluster of one side, "source" or "destination".
func (f *fixture) useCluster(side string, cluster *kafkatest.Cluster) {
	if side == "source" {
		f.source = cluster
	} else {
		f.destination = cluster
	}
	f.settings[side+".brokers"] = cluster.Address
}

// useFakeCluster replaces one side with three in-process brokers, whose responses a test can script.
func (f *fixture) useFakeCluster(side string, options ...kfake.Opt) *kfake.Cluster {
	f.Helper()
	fake, err := kfake.NewCluster(append(options, kfake.NumBrokers(3), kfake.ClusterID(side))...)
	f.requireNoError(err)
	f.Cleanup(fake.Close)
	attached, err := kafkatest.AttachCluster(fake.ListenAddrs()[0])
	f.requireNoError(err)
	f.Cleanup(attached.Close)
	f.useCluster(side, attached)
	return fake
}

func (f *fixture) deleteTopic(cluster *kafkatest.Cluster, topic string) {
	f.Helper()
	_, err := cluster.Admin.DeleteTopic(f.newContext(), topic)
	f.requireNoError(err)
}

// deleteTopicAndWait returns once the broker, and not only the controller, has applied the deletion.
func (f *fixture) deleteTopicAndWait(cluster *kafkatest.Cluster, topic string) {
	f.Helper()
	f.deleteTopic(cluster, topic)
	f.waitUntil("the broker has deleted topic "+topic, func() bool {
		// WithAuthorizedOps bypasses the cache
		metadata, err := cluster.Admin.Metadata(kadm.WithAuthorizedOps(f.Context()), topic)
		return err == nil && metadata.Topics[topic].Err != nil
	})
}

// deleteTopics frees the disk space of tests with large topics.
func (f *fixture) deleteTopics() {
	for _, cluster := range []*kafkatest.Cluster{f.source, f.destination} {
		_, _ = cluster.Admin.DeleteTopic(context.Background(), f.topic)
	}
}

// createTopicWithID creates a topic and returns its id. It waits until the broker serves the new topic rather than a
// deleted one of the same name.
func (f *fixture) createTopicWithID(cluster *kafkatest.Cluster, name string, partitionCount int32) []byte {
	var created kadm.CreateTopicResponse
	f.waitUntil("topic "+name+" is created", func() bool {
		var err error // a ZooKeeper-mode broker rejects the request until it has deleted a topic of the same name
		created, err = cluster.Admin.CreateTopic(f.Context(),
			partitionCount, 1, map[string]*string{"retention.ms": new("-1")}, name)
		return err == nil
	})
	f.waitUntil("the broker serves topic "+name, func() bool {
		// WithAuthorizedOps bypasses the cache
		metadata, err := cluster.Admin.Metadata(kadm.WithAuthorizedOps(f.Context()), name)
		if err != nil || metadata.Topics[name].ID != created.ID {
			return false
		}
		ends, err := cluster.ListEndOffsets(f.Context(), name)
		return err == nil && len(ends) == int(partitionCount)
	})
	return created.ID[:]
}

func (f *fixture) recreateTopic(cluster *kafkatest.Cluster, partitionCount int32) []byte {
	f.deleteTopic(cluster, f.topic)
	return f.createTopicWithID(cluster, f.topic, partitionCount)
}

func (f *fixture) deleteRecordsBefore(cluster *kafkatest.Cluster, topic string, offset int64) {
	var before kadm.Offsets
	before.AddOffset(topic, 0, offset, -1)
	deleted, err := cluster.Admin.DeleteRecords(f.newContext(), before)
	f.requireNoError(err)
	f.requireNoError(deleted.Error())
}

func (f *fixture) listDestinationTopics() []string {
	topics, err := f.destination.Admin.ListTopics(f.newContext())
	f.requireNoError(err)
	return slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.Contains(name, f.topic) })
}

func (f *fixture) commitOffsets(cluster *kafkatest.Cluster, group string, at kafkatest.Offsets) {
	f.Helper()
	var all kadm.Offsets
	for partition, offset := range at {
		all.AddOffset(f.topic, partition, offset, -1)
	}
	f.requireNoError(cluster.Admin.CommitAllOffsets(f.newContext(), group, all))
}

// extendSessionTimeout is for tests in which no session may expire during a stall. Call it after setting the guarantee
// and the group protocol, since under the consumer protocol the timeout is a config of the group on its broker.
func (f *fixture) extendSessionTimeout() {
	f.Helper()
	const timeout = 20 * time.Second // below drain_timeout, in case a rebalance waits for a member that has exited
	f.settings["source.session_timeout"] = timeout.String()
	if f.settings["source.group_protocol"] != "consumer" {
		return
	}
	cluster := f.source
	resource := kmsg.IncrementalAlterConfigsRequestResource{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig,
		ResourceName: f.settings["source.group"],
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
			{Name: "consumer.session.timeout.ms", Value: new(fmt.Sprint(timeout.Milliseconds()))},
		},
	}
	if f.isExactlyOnce() {
		cluster = f.destination
		resource.ResourceName = f.fetchLeaseGroupName()
	}
	request := kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
	response, err := request.RequestWith(f.newContext(), f.newClient(cluster))
	f.requireNoError(err)
	f.requireNoError(kerr.ErrorForCode(response.Resources[0].ErrorCode))
}

// listStableMembers returns the group's member ids, or none unless its state is Stable.
func (f *fixture) listStableMembers() (ids []string) {
	f.Helper()
	if f.settings["source.group_protocol"] == "consumer" {
		groups, err := f.source.Admin.DescribeConsumerGroups(f.Context(), f.topic)
		for _, member := range groups[f.topic].Members {
			ids = append(ids, member.MemberID)
		}
		f.requireNoError(err)
		return slices.DeleteFunc(ids, func(string) bool { return groups[f.topic].State != "Stable" })
	}
	groups, err := f.source.Admin.DescribeGroups(f.Context(), f.topic)
	for _, member := range groups[f.topic].Members {
		ids = append(ids, member.MemberID)
	}
	f.requireNoError(err)
	return slices.DeleteFunc(ids, func(string) bool { return groups[f.topic].State != "Stable" })
}

// denyOperation adds an ACL that denies everyone operation on the fixture's topic or group, until allow is called.
func (f *fixture) denyOperation(
	cluster *kafkatest.Cluster,
	resource func(*kadm.ACLBuilder, ...string) *kadm.ACLBuilder,
	operation kadm.ACLOperation,
) (allow func()) {
	return f.denyOperationOn(cluster, resource, f.topic, operation)
}

func (f *fixture) denyOperationOn(
	cluster *kafkatest.Cluster,
	resource func(*kadm.ACLBuilder, ...string) *kadm.ACLBuilder,
	name string,
	operation kadm.ACLOperation,
) (allow func()) {
	denyRule := resource(
		kadm.NewACLs(),
		name,
	).ResourcePatternType(kadm.ACLPatternLiteral).
		Deny("User:*").
		DenyHosts("*").
		Operations(operation)
	allowRule := resource(
		kadm.NewACLs(),
		name,
	).ResourcePatternType(kadm.ACLPatternLiteral).
		Allow("User:*").
		AllowHosts("*").
		Operations(kadm.OpAll)
	f.createACL(cluster, allowRule) // once a resource has an ACL, operations without one are denied
	return f.createACL(cluster, denyRule)
}

// createTopicOnBothSides creates a topic of one partition on each side.
func (f *fixture) createTopicOnBothSides(topic string, sourceSettings, destinationSettings settings) {
	f.Helper()
	f.createTopic(f.source, topic, 1, sourceSettings)
	f.createTopic(f.destination, topic, 1, destinationSettings)
}

func (f *fixture) createDestinationWithRecords(
	topic string, partitions int32, topicSettings settings, records []*kgo.Record,
) {
	f.Helper()
	f.createTopic(f.destination, topic, partitions, topicSettings)
	f.requireNoError(f.destination.ProduceRecords(f.newContext(), topic, slices.Values(records)))
}

// describeOpenTransaction returns the text with which the relay and its commands report a transaction on partition 0.
func describeOpenTransaction(side, topic string, firstOffset, blockedOffsets int64) string {
	return opentransaction.Transaction{
		Side:           side,
		Topic:          topic,
		FirstOffset:    firstOffset,
		BlockedOffsets: blockedOffsets,
	}.String()
}
