package test

import (
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/topics"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
)

// readTopicSettings returns the settings that are set on a topic itself.
func (f *fixture) readTopicSettings(cluster *kafkatest.Cluster, topic string) settings {
	f.Helper()
	described, err := cluster.Admin.DescribeTopicConfigs(f.newContext(), topic)
	f.requireNoError(err)
	topicSettings := make(settings)
	for _, entry := range described[0].Configs {
		if entry.Source == kmsg.ConfigSourceDynamicTopicConfig {
			topicSettings[entry.Key] = entry.MaybeValue()
		}
	}
	return topicSettings
}

// assertTopicSettings expects a key with an empty value not to be set on the topic.
func (f *fixture) assertTopicSettings(topic string, expected settings) {
	f.Helper()
	actual := f.readTopicSettings(f.destination, topic)
	for key, value := range expected {
		if actual[key] != value {
			f.Errorf("topic %s has %s = %q, expected %q", topic, key, actual[key], value)
		}
	}
}

func TestCreatedTopicAcceptsARecordThatOnlyZstdMadeFit(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.createSourceWithStream(history.Stream{Partitions: 1}, 0)
		random := rand.New(rand.NewPCG(1, 2))
		value := make([]byte, 4<<20)
		for i := range value {
			value[i] = "ab"[random.IntN(2)] // only entropy coding shrinks this below 1 MiB
		}
		records := []*kgo.Record{{Value: value}}
		f.produce(slices.Values(records),
			kgo.ProducerBatchMaxBytes(8<<20), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
		f.relayToEnd(settings{"destination.compression": "snappy"})
		if !slices.EqualFunc(f.consumeDestination(f.topic), records, history.EqualRecords) {
			f.Error("the record was not copied")
		}
	})
}

// assertAnyTimestampIsCopied relays records whose timestamps violate the source topic's current limits in both
// directions.
func (f *fixture) assertAnyTimestampIsCopied() {
	f.Helper()
	f.createTopic(f.source, f.topic, 1, settings{"message.timestamp.after.max.ms": unlimitedMillis})
	f.produceRows(f.topic, month)
	f.produceRows(f.topic, -2*time.Hour)
	_, err := f.source.Admin.AlterTopicConfigs(f.newContext(), []kadm.AlterConfig{
		{
			Name:  "message.timestamp.before.max.ms",
			Value: new("3600000"),
		},
		{Op: kadm.DeleteConfig, Name: "message.timestamp.after.max.ms"},
	}, f.topic)
	f.requireNoError(err)
	f.waitUntil("the limits apply", func() bool {
		topicSettings := f.readTopicSettings(f.source, f.topic)
		return topicSettings["message.timestamp.before.max.ms"] != "" &&
			topicSettings["message.timestamp.after.max.ms"] == ""
	})
	f.relayToEnd(settings{"on_error": "skip"})
	f.assertArrived(f.topic, 2*rowCount)
}

func TestCreatedTopicAcceptsAnyTimestamp(t *testing.T) {
	newFixture(t, "franz").assertAnyTimestampIsCopied()
}

func TestCreatedTopicHasNoSizeLimitAndInheritsErasureDeadlines(t *testing.T) {
	f := newFixture(t, "franz")
	inherited := settings{
		"cleanup.policy": "compact,delete", "max.compaction.lag.ms": "86400000", "segment.ms": "3600000",
		"min.cleanable.dirty.ratio": "0.1", "compression.type": "zstd",
	}
	sourceSettings := settings{"retention.bytes": "1000000"}
	maps.Copy(sourceSettings, inherited)
	f.createTopic(f.source, f.topic, 1, sourceSettings)
	f.relayToEnd(nil).waitForOutput(logevent.TopicCreated)
	f.assertTopicSettings(f.topic, inherited)
	f.assertTopicSettings(f.topic, settings{"retention.bytes": "-1"})
}

// findLeaseTopic returns the first lease topic that the relay has logged.
func (p process) findLeaseTopic() string {
	return regexp.MustCompile(`_kafka-relay-lease-[0-9a-f-]+`).FindString(p.Output())
}

func TestCreatedTopicsKeepTheDestinationsDefaults(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		overrides string
		expected  settings
	}{
		"by default": {"", settings{"min.insync.replicas": "", "retention.bytes": "-1"}},
		"when removed": {
			"{retention.bytes: null, min.insync.replicas: 1}",
			settings{"min.insync.replicas": "1", "retention.bytes": ""},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "franz")
			f.createSourceWithStream(history.Stream{Partitions: 1}, 1)
			f.enableExactlyOnce()
			relay := f.relayToEnd(settings{
				"dead_letter.topic":             f.topic + ".dead",
				"dead_letter.cluster":           "destination",
				"destination.new_topics.config": test.overrides,
			})
			for _, topic := range []string{f.topic, f.topic + ".dead", relay.findLeaseTopic()} {
				f.assertTopicSettings(topic, test.expected)
			}
		})
	}
}

// violatesServicePolicy simulates a managed service: replication factor 3, batches up to 8 MiB, and few editable
// settings.
func violatesServicePolicy(topic kmsg.CreateTopicsRequestTopic) bool {
	violates := topic.ReplicationFactor != -1 && topic.ReplicationFactor != 3
	for _, entry := range topic.Configs {
		number, _ := strconv.Atoi(*entry.Value)
		violates = violates || entry.Name == "max.message.bytes" && number > 8<<20 ||
			entry.Name == "min.insync.replicas" || entry.Name == "segment.ms" ||
			strings.HasSuffix(entry.Name, ".max.ms")
	}
	return violates
}

func TestCreatedTopicFitsAManagedService(t *testing.T) {
	f := newFixture(t, "franz")
	fake := f.useFakeCluster("destination")
	fake.ControlKey(int16(kmsg.CreateTopics), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		creation, _ := request.(*kmsg.CreateTopicsRequest)
		response := &kmsg.CreateTopicsResponse{Version: creation.Version, Topics: []kmsg.CreateTopicsResponseTopic{
			{Topic: creation.Topics[0].Topic, ErrorCode: kerr.PolicyViolation.Code},
		}}
		return response, nil, violatesServicePolicy(creation.Topics[0])
	})
	f.createTopic(f.source, f.topic, 1, settings{"segment.ms": "60000", "compression.type": "zstd"})
	f.produceRows(f.topic, 0)
	f.relayToEnd(nil).waitForOutput(logevent.TopicConfigRejected)
	f.assertArrived(f.topic, rowCount)
	f.assertTopicSettings(f.topic,
		settings{"max.message.bytes": "8388608", "compression.type": "zstd", "retention.ms": "-1"})
	f.assertRejected(settings{"destination.topic": f.topic + ".b", "destination.new_topics.config": "{segment.ms: 1}"},
		"destination.new_topics")
}

func TestDestinationWithoutDescribeConfigsIsRelayedTo(t *testing.T) {
	f := newFixture(t, "confluent")
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(int16(kmsg.DescribeConfigs), -1)
	f.useFakeCluster("destination", kfake.MaxVersions(versions))
	f.createSourceWithStream(history.Stream{Partitions: 1}, rowCount)
	f.startRelay(nil, "check", "--connect").assertExitCode(0)
	f.relayToEnd(settings{"dead_letter.topic": f.topic + ".dead", "dead_letter.cluster": "destination"}).
		waitForOutput(logevent.RetentionNotChecked)
	f.assertArrived(f.topic, rowCount)
}

// interceptMetadata snapshots the metadata of fake, and serves later Metadata requests from the snapshot with edit
// applied.
func (f *fixture) interceptMetadata(fake *kfake.Cluster, edit func(*kmsg.MetadataResponseTopic)) {
	f.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(fake.ListenAddrs()...))
	f.requireNoError(err)
	defer client.Close()
	snapshot, err := kmsg.NewPtrMetadataRequest().RequestWith(f.newContext(), client)
	f.requireNoError(err)
	fake.ControlKey(int16(kmsg.Metadata), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		metadata, _ := request.(*kmsg.MetadataRequest)
		response := *snapshot
		response.Version = metadata.Version
		response.Topics = nil
		for _, topic := range snapshot.Topics {
			isRequested := slices.ContainsFunc(metadata.Topics, func(each kmsg.MetadataRequestTopic) bool {
				return each.TopicID == topic.TopicID || each.Topic != nil && *each.Topic == *topic.Topic
			})
			if isRequested || metadata.Topics == nil {
				topic.Partitions = slices.Clone(topic.Partitions)
				edit(&topic)
				response.Topics = append(response.Topics, topic)
			}
		}
		return &response, nil, true
	})
}

func TestSourceThatListsNoReplicasIsRelayed(t *testing.T) {
	f := newFixture(t, "franz")
	fake := f.useFakeCluster("source")
	f.createSourceWithStream(history.Stream{Partitions: 1}, rowCount)
	f.interceptMetadata(fake, func(topic *kmsg.MetadataResponseTopic) {
		topic.Partitions[0].Replicas = nil
		topic.Partitions[0].ISR = nil
	})
	f.relayToEnd(nil)
	f.assertArrived(f.topic, rowCount)
}

func TestTopicThatIsBrieflyMissingFromMetadataIsNotTreatedAsDeleted(t *testing.T) {
	t.Parallel()
	for _, suffix := range []string{"", ".dead"} {
		t.Run("topic"+suffix, func(t *testing.T) {
			f := newFixture(t, "franz")
			fake := f.useFakeCluster("destination")
			f.createSourceWithStream(history.Stream{Partitions: 1}, rowCount)
			relay := f.startRelay(
				settings{
					"source.refresh_interval": "500ms",
					"dead_letter.topic":       f.topic + ".dead",
					"dead_letter.cluster":     "destination",
				},
			)
			f.waitForZeroLag()

			const hiddenCount = 6
			var responseCount atomic.Int32
			f.interceptMetadata(fake, func(topic *kmsg.MetadataResponseTopic) {
				if *topic.Topic == f.topic+suffix && responseCount.Add(1) <= hiddenCount {
					topic.ErrorCode = kerr.UnknownTopicOrPartition.Code
					topic.Partitions = nil
				}
			})
			f.waitUntil(
				"the topic is listed again",
				func() bool { return responseCount.Load() > 2*hiddenCount || relay.Exited() },
			)
			relay.stopGracefully()
		})
	}
}

func testDestinationAcceptsAnyTimestampAndRestarts(t *testing.T) {
	f := newSerialFixture(t, "franz")
	old := startOldCluster(t, kafkatest.Kafka28, settings{"log.message.timestamp.difference.max.ms": "60000"})
	f.useCluster("destination", old)
	f.assertAnyTimestampIsCopied()

	relay := f.startRelay(
		settings{
			"source.refresh_interval": "100ms",
			"dead_letter.topic":       f.topic + ".dead",
			"dead_letter.cluster":     "destination",
		},
	)
	relay.waitForOutput(logevent.PartitionsAssigned)
	f.requireNoError(old.RestartAs(f.Context(), kafkatest.Kafka28))
	f.produceRows(f.topic, 0)
	f.waitUntil(
		"the records have arrived",
		func() bool { return f.countArrived(f.topic) == 3*rowCount || relay.Exited() },
	)
	f.deleteTopic(old, f.topic+".dead")
	relay.assertExitCode(1).assertFailure(f.topic+".dead", topics.ErrDestinationDeleted.Error())
	f.assertArrived(f.topic, 3*rowCount)
}
