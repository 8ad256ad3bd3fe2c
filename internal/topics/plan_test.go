package topics

import (
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/kafkafake"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

func TestPreviewReturnsThePlanThatInitializeApplies(t *testing.T) {
	f := newFixture(t)
	f.config.Source.Topics = []string{"invoices", "orders"}
	f.config.Destination.Partitioning = config.PartitionPreserve
	putTopic(f.source, "invoices", 4, configValues{retentionMillisKey: "1000"})
	putTopic(f.destination, "orders", 2, nil)

	_, plans, err := f.connect().cache.Preview(t.Context())
	if err != nil || len(plans) != 2 || plans[0].Create == nil || plans[1].Create != nil {
		t.Fatalf("Preview = %+v, %v; expected one topic to create and one that exists", plans, err)
	}
	assertEqual(t, "orders needs partitions", plans[1].NeedsMorePartitions(), true)
	f.assertDestinationTopics("orders")
	assertEqual(t, "partitions of orders after Preview", f.describeTopic(f.destination, "orders").PartitionCount, 2)

	f.start()
	assertEqual(t, "config of invoices", f.describeConfig(f.destination, "invoices"), plans[0].Create.Config)
	assertEqual(t, "retention of invoices", plans[0].Create.Config[retentionMillisKey], "1000")
	assertEqual(t, "partitions of invoices", f.describeTopic(f.destination, "invoices").PartitionCount, 4)
	assertEqual(t, "partitions of orders", f.describeTopic(f.destination, "orders").PartitionCount, 3)
}

func TestDryRunMapsRecordsToPlannedTopicsAndChangesNothing(t *testing.T) {
	f := newFixture(t)
	f.config.Source.Topics = []string{"orders", "rows"}
	f.config.Destination.Partitioning = config.PartitionPreserve
	f.config.DeadLetter.Topic = "dead"
	putTopic(f.source, "rows", 3, configValues{cleanupPolicyKey: "compact"})
	putTopic(f.destination, "orders", 1, nil)
	f.destination.SetError("CheckWritable", errInjected)
	f.connect().cache.EnableDryRun()
	f.requireNoError(f.cache.Refresh(t.Context()))
	f.requireNoError(f.cache.Refresh(t.Context()))
	f.requireNoError(f.topics.Probe(t.Context()))

	for _, test := range []struct {
		source, stepTopic string
		isCompacted       bool
	}{{"orders", "", false}, {"rows", "", true}, {"orders", "dynamic", false}} {
		mapping, err := f.topics.ResolveMapping(t.Context(), f.cache.Source(test.source), test.stepTopic, 2)
		f.requireNoError(err)
		assertEqual(t, mapping.Target.Name+" is compacted", mapping.Target.Limits.Load().Compacted, test.isCompacted)
	}
	f.assertDestinationTopics("orders")
	assertEqual(t, "partitions of orders", f.describeTopic(f.destination, "orders").PartitionCount, 1)
	assertEqual(t, "dead-letter topic", f.describeTopic(f.source, "dead"), kafka.Topic{})
}

func TestPreviewWarnsThatAnExistingPartitionCountCausesHashing(t *testing.T) {
	f := newFixture(t)
	putTopic(f.destination, "orders", 5, nil)
	_, plans, err := f.connect().cache.Preview(t.Context())
	f.requireNoError(err)
	assertEqual(t, "rule", plans[0].Rule, config.PartitionKey)
	assertEqual(t, "hash partition count", plans[0].HashPartitionCount, 5)
	assertEqual(t, "warning count", len(plans[0].Warnings), 1)
}

func TestCheckAccessReportsEachDeniedOperation(t *testing.T) {
	for _, method := range []string{"CheckReadable", "ListLogStartOffsets", "CheckWritable", "ValidatePartitions"} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			f.config.Destination.Partitioning = config.PartitionPreserve
			putTopic(f.destination, "orders", 1, nil)
			sources, plans, err := f.connect().cache.Preview(t.Context())
			f.requireNoError(errors.Join(err, f.cache.CheckAccess(t.Context(), sources, plans)))
			f.source.SetError(method, errInjected)
			f.destination.SetError(method, errInjected)
			if err := f.cache.CheckAccess(t.Context(), sources, plans); !errors.Is(err, errInjected) {
				t.Errorf("CheckAccess = %v while %s fails", err, method)
			}
		})
	}
}

func TestNegotiationFallsBackToTheSettingsThatTheClusterAccepts(t *testing.T) {
	f := newFixture(t)
	putTopic(f.source, "orders", 3, configValues{"segment.ms": "1000", "compression.type": "zstd"})
	f.destination.CreateTopicPolicy = func(topic kafka.NewTopic) error {
		maxMessageBytes, _ := strconv.Atoi(topic.Config[maxMessageBytesKey])
		if maxMessageBytes > 10<<20 || topic.Config["segment.ms"] != "" || topic.Config[timestampBeforeKey] != "" {
			return &kafka.RejectedError{Err: errInjected}
		}
		return nil
	}
	f.start()
	assertEqual(t, "config", f.describeConfig(f.destination, "orders"), configValues{
		cleanupPolicyKey: "delete", retentionMillisKey: "-1", retentionBytesKey: "-1", timestampTypeKey: "CreateTime",
		maxMessageBytesKey: strconv.Itoa(8 << 20), timestampDifferenceKey: "9223372036854775807",
		"compression.type": "zstd",
	})
	assertEqual(t, "rejection log entries", f.logs.FilterMessage(logevent.TopicConfigRejected).Len(), 1)
}

func TestCreationFailureIsAConfigErrorOnlyIfTheClusterRejectsTheTopic(t *testing.T) {
	f := newFixture(t)
	f.destination.CreateTopicPolicy = func(kafka.NewTopic) error { return &kafka.RejectedError{Err: errInjected} }
	f.assertConfigError(f.connect().initialize(), "orders", "destination.new_topics")
	f.destination.CreateTopicPolicy = func(kafka.NewTopic) error { return errInjected } // such as an ACL denial
	f.assertRetriable(f.connect().initialize())
}

func TestTopicIsNotCreatedWithoutTheSourceConfig(t *testing.T) {
	f := newFixture(t)
	f.source.DeniesDescribeConfigs = true
	f.assertConfigError(f.connect().initialize(), "DescribeConfigs")
	f.assertDestinationTopics()
}

func TestOverridesReplaceAndRemoveInheritedSettings(t *testing.T) {
	f := newFixture(t)
	f.config.Destination.NewTopics = config.NewTopics{
		Partitions: 7, Config: configValues{maxMessageBytesKey: "", retentionBytesKey: "", "segment.ms": "5"},
	}
	putTopic(f.source, "orders", 3, configValues{"segment.ms": "1000"})
	values := f.start().describeConfig(f.destination, "orders")
	assertEqual(t, "partition count", f.describeTopic(f.destination, "orders").PartitionCount, 7)
	assertEqual(t, "overridden values",
		[]string{values[maxMessageBytesKey], values[retentionBytesKey], values["segment.ms"]}, []string{"", "", "5"})
}

func TestCompactionIsInheritedOnlyIfKeysAreUnchanged(t *testing.T) {
	for keepsKeys, expected := range map[bool][]string{true: {"compact", "1000", "5"}, false: {"delete", "-1", ""}} {
		f := newFixture(t)
		putTopic(f.source, "orders", 3,
			configValues{cleanupPolicyKey: "compact", retentionMillisKey: "1000", deleteRetentionKey: "5"})
		f.connect().topics.resolveSettings("orders").traits.KeepsKeys = keepsKeys
		f.requireNoError(f.initialize())
		values := f.describeConfig(f.destination, "orders")
		assertEqual(t, "cleanup.policy, retention.ms and delete.retention.ms",
			[]string{values[cleanupPolicyKey], values[retentionMillisKey], values[deleteRetentionKey]}, expected)
	}
}

func TestFirstCopyIntoANonEmptyTopicIsRejected(t *testing.T) {
	for name, test := range map[string]struct {
		configure  func(*fixture)
		isRejected bool
	}{
		"new group":      {func(*fixture) {}, true},
		"shared topic":   {func(f *fixture) { f.config.Destination.Shared = true }, false},
		"explicit start": {func(f *fixture) { f.config.Source.Start.Latest = true }, false},
		"resumed group":  {func(f *fixture) { f.start().commitOffset(0) }, false},
		"expired records": {func(f *fixture) {
			f.destination.SetPartition(ordersPartition(), kafkafake.PartitionState{LogStartOffset: 1, HighWatermark: 1})
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			putTopic(f.destination, "orders", 3, nil)
			f.destination.SetPartition(ordersPartition(), kafkafake.PartitionState{HighWatermark: 1})
			test.configure(f)
			err := f.start().cache.CheckFirstCopy(t.Context(), []kafka.Topic{f.describeTopic(f.source, "orders")})
			if test.isRejected {
				f.assertConfigError(err, "RELAY_SOURCE_GROUP", "RELAY_SOURCE_START")
			} else {
				f.requireNoError(err)
			}
		})
	}
}

func ordersPartition() kafka.TopicPartition { return kafka.TopicPartition{Topic: "orders"} }

func TestFindOffsetRangeResolvesStartAndUntil(t *testing.T) {
	f := newFixture(t)
	f.source.SetPartition(ordersPartition(), kafkafake.PartitionState{
		LogStartOffset: 10, LastStableOffset: 13,
		Timestamps: []time.Time{time.Unix(100, 0), time.Unix(200, 0), time.Unix(300, 0)},
	})
	for _, test := range []struct {
		source   config.Source
		expected [2]int64
	}{
		{config.Source{}, [2]int64{10, 13}},
		{config.Source{Start: config.Start{Latest: true}}, [2]int64{13, 13}},
		{config.Source{Start: config.Start{Time: time.Unix(150, 0)}, Until: time.Unix(300, 0)}, [2]int64{11, 12}},
		{config.Source{Start: config.Start{Time: time.Unix(301, 0)}}, [2]int64{13, 13}},
	} {
		partition := ordersPartition()
		offsets, err := FindOffsetRange(
			t.Context(),
			f.source,
			seekToLowerBounds,
			test.source,
			[]kafka.TopicPartition{partition},
		)
		f.requireNoError(err)
		assertEqual(t, "From and Until", [2]int64{offsets.From[partition], offsets.Until[partition]}, test.expected)
	}
}
