package topics

import (
	"errors"
	"regexp"
	"testing"
	"testing/synctest"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/step"
)

func TestRefreshDiscoversTopicsThatMatchThePattern(t *testing.T) {
	f := newFixture(t)
	f.config.Source.Topics = nil
	f.config.Source.TopicPattern = regexp.MustCompile(".*")
	f.start().assertReady("orders")

	putTopic(f.source, "invoices", 1, nil)
	putTopic(f.source, "_schemas", 1, nil)
	f.requireNoError(f.cache.Refresh(t.Context()))
	f.requireNoError(f.cache.Refresh(t.Context()))
	f.assertReady("invoices", "orders")
	f.assertDestinationTopics("invoices", "orders")
	assertEqual(t, "omitted topics", f.cache.OmittedTopics(), []string{"_schemas"})
	assertEqual(t, "omission log entries", f.logs.FilterMessage(OmittedMessage).Len(), 1)
}

func TestMissingSourceTopicIsFatalOnlyAtTheFirstStart(t *testing.T) {
	f := newFixture(t)
	f.config.Source.Topics = []string{"orders", "ordres"}
	f.assertConfigError(f.connect().initialize(), "ordres", "RELAY_SOURCE_TOPICS")
	f.assertDestinationTopics()

	f.source.CommitOffsets(testGroup, kafka.CommittedOffsets{{Topic: "orders"}: {}})
	topicErrs, err := f.connect().cache.Initialize(t.Context())
	f.requireNoError(err)
	f.assertConfigError(topicErrs, "ordres")
	f.assertReady("orders")
}

func TestRestartFailsIfNoTopicIsUsable(t *testing.T) {
	f := newFixture(t).start()
	f.commitOffset(0)
	f.destination.DeleteTopic("orders")
	f.config.Destination.CreateTopics = false
	err := f.connect().initialize()
	f.assertConfigError(err, "RELAY_DESTINATION_CREATE_TOPICS")
}

func TestNameCollisionDoesNotPreventTheFirstStart(t *testing.T) {
	f := newFixture(t)
	f.config.Source.Topics = []string{"a.b", "orders"}
	putTopic(f.source, "a.b", 1, nil)
	f.destination.CreateTopicPolicy = rejectTopicName("a.b")
	topicErrs, err := f.connect().cache.Initialize(t.Context())
	f.requireNoError(err)
	f.assertConfigError(topicErrs, "a.b")
	f.assertReady("orders")
	assertEqual(t, "selected topic count", len(f.cache.SelectedSources()), 2)
}

func rejectTopicName(name string) func(kafka.NewTopic) error {
	return func(topic kafka.NewTopic) error {
		if topic.Name == name {
			return &kafka.RejectedError{Err: errInjected, InvalidTopicName: true}
		}
		return nil
	}
}

func TestLoopOnOneClusterIsRejected(t *testing.T) {
	f := newFixture(t)
	f.destination = f.source
	f.assertConfigError(f.connect().initialize(), "source-id", "RELAY_DESTINATION_TOPIC")
}

func TestCompactedSourceIsRejectedIfAStepFailsTombstones(t *testing.T) {
	f := newFixture(t)
	putTopic(f.source, "orders", 3, configValues{cleanupPolicyKey: "compact"})
	f.plan = f.plan.WithStep("step 1 (mask)", step.Stage{Traits: step.Traits{TombstoneFailingStep: "step 1 (mask)"}})
	f.connect()
	f.assertConfigError(f.initialize(), "orders", "step 1 (mask)")
}

func TestTopicStaysReadyWhileItCannotBeDescribed(t *testing.T) {
	f := newFixture(t).start()
	f.source.SetError("DescribeTopics", kafka.TopicErrors{"orders": errInjected})
	if err := f.cache.Refresh(t.Context()); !errors.Is(err, errInjected) {
		t.Errorf("Refresh = %v, expected the injected error", err)
	}
	f.assertReady("orders")
}

func TestRecreatedSourceTopicGetsANewSource(t *testing.T) {
	for name, recreate := range map[string]func(*fixture){
		"new topic id":   func(f *fixture) { putTopic(f.source, "orders", 3, nil) },
		"marked deleted": func(f *fixture) { f.cache.Source("orders").MarkDeleted() },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t).start()
			original := f.cache.Source("orders")
			recreate(f)
			f.requireNoError(f.cache.Refresh(t.Context()))
			assertEqual(t, "recreation count", f.cache.RecreationCount(), 1)
			assertEqual(t, "original exists", f.cache.Exists(original), false)
			assertEqual(t, "replacement exists", f.cache.Exists(f.cache.Source("orders")), true)
		})
	}
}

func TestUpgradeToTopicIDsIsNotARecreation(t *testing.T) {
	f := newFixture(t)
	f.source.PutTopic(kafka.Topic{Name: "orders", ID: kafka.UnknownTopicID, PartitionCount: 3}, nil)
	f.start()
	for _, id := range []string{"real-id", kafka.UnknownTopicID} { // the second is from a broker that is not upgraded
		f.source.PutTopic(kafka.Topic{Name: "orders", ID: id, PartitionCount: 3}, nil)
		f.requireNoError(f.cache.Refresh(t.Context()))
		metadata, _ := f.cache.Source("orders").CommitMetadata()
		assertEqual(t, "topic id in commit metadata", metadata.TopicID, "real-id")
		assertEqual(t, "recreation count", f.cache.RecreationCount(), 0)
	}
}

func TestDeletedDestinationTopicIsReportedAndNotRecreated(t *testing.T) {
	for name, expectedTopics := range map[string][]string{"deleted": nil, "recreated": {"orders"}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t).start()
			f.destination.DeleteTopic("orders")
			for _, topic := range expectedTopics {
				putTopic(f.destination, topic, 3, nil)
			}
			if err := f.cache.Refresh(t.Context()); !errors.Is(err, ErrDestinationDeleted) {
				t.Errorf("Refresh = %v, expected ErrDestinationDeleted", err)
			}
			f.assertDestinationTopics(expectedTopics...)
		})
	}
}

func TestTopicThatTheControllerKnowsIsNotDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t).start()
		f.destination.DeleteTopic("orders")
		f.destination.SetError("ValidateTopics", kafka.TopicErrors{"orders": kafka.ErrTopicExists})
		err := f.cache.Refresh(t.Context())
		f.assertRetriable(err)
		assertEqual(t, "is ErrDestinationDeleted", errors.Is(err, ErrDestinationDeleted), false)
	})
}

func TestPossibleReplicaGetsNoTopicUntilARecordNeedsIt(t *testing.T) {
	f := newFixture(t)
	f.config.TwoWay = true
	f.config.Source.Topics = nil
	f.config.Source.TopicPattern = regexp.MustCompile(".*")
	f.config.Destination.Topic = "east.{topic}"
	putTopic(f.destination, "invoices", 1, nil)
	putTopic(f.source, "west.invoices", 1, nil)
	f.start().assertReady("orders", "west.invoices")
	f.assertDestinationTopics("east.orders", "invoices")

	_, err := f.topics.ResolveMapping(t.Context(), f.cache.Source("west.invoices"), "", 0)
	f.requireNoError(err)
	f.assertDestinationTopics("east.orders", "east.west.invoices", "invoices")
}

func TestProbeRecreatesTheTopicsOfARebuiltGroupMember(t *testing.T) {
	f := newFixture(t).connect()
	f.topics.isInGroup = true
	f.requireNoError(f.initialize())
	f.assertDestinationTopics()
	f.requireNoError(f.topics.Probe(t.Context()))

	f.destination.DeleteTopic("orders")
	f.assertRetriable(f.topics.Probe(t.Context()))
	f.requireNoError(f.topics.Probe(t.Context()))
	f.assertDestinationTopics("orders")
}

func TestDeadLetterTopic(t *testing.T) {
	newDeadLetterFixture := func(t *testing.T) *fixture {
		f := newFixture(t)
		f.config.DeadLetter.Topic = "dead"
		return f
	}
	t.Run("is created with unlimited retention", func(t *testing.T) {
		f := newDeadLetterFixture(t).start()
		assertEqual(t, "config", f.describeConfig(f.source, "dead"), configValues{
			cleanupPolicyKey:   "delete",
			retentionMillisKey: "-1",
			retentionBytesKey:  "-1",
			maxMessageBytesKey: "101711872",
		})
		assertEqual(t, "partition count", f.cache.DeadLetterTarget().PartitionCount.Load(), 1)
	})
	t.Run("must not be compacted", func(t *testing.T) {
		f := newDeadLetterFixture(t)
		putTopic(f.source, "dead", 1, configValues{cleanupPolicyKey: "compact"})
		f.assertConfigError(f.connect().initialize(), cleanupPolicyKey)
	})
	t.Run("must not be a source topic", func(t *testing.T) {
		f := newDeadLetterFixture(t)
		f.config.Source.TopicPattern = regexp.MustCompile(".*")
		f.assertConfigError(f.connect().initialize(), "RELAY_DEAD_LETTER_TOPIC", "RELAY_SOURCE_EXCLUDE_PATTERN")
	})
	t.Run("must not be deleted", func(t *testing.T) {
		f := newDeadLetterFixture(t).start()
		f.source.DeleteTopic("dead")
		assertEqual(t, "is ErrDestinationDeleted", errors.Is(f.cache.Refresh(t.Context()), ErrDestinationDeleted), true)
	})
}
