package topics

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/partitioner"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

func (f *fixture) resolveMapping(stepTopic string, sourcePartition int32) (partitioner.Mapping, error) {
	return f.topics.ResolveMapping(f.Context(), f.cache.Source("orders"), stepTopic, sourcePartition)
}

func (f *fixture) assertRule(expectedRule config.Partitioning, expectedHashPartitionCount int32) {
	f.Helper()
	mapping, found := f.topics.LookUpMapping(f.cache.Source("orders"), "")
	if !found || mapping.Rule != expectedRule || mapping.HashPartitionCount != expectedHashPartitionCount {
		f.Errorf("mapping = %+v, expected %s over %d partitions", mapping, expectedRule, expectedHashPartitionCount)
	}
}

func TestStoredPreserveRuleSurvivesADifferentPartitionCount(t *testing.T) {
	f := newFixture(t).start()
	f.commitOffset(0)
	f.setPartitionCount(f.destination, "orders", 8)
	f.start().assertRule(config.PartitionPreserve, 0)
}

func TestStoredHashPartitionCountChangesOnlyWithNewTopicsPartitions(t *testing.T) {
	f := newFixture(t)
	putTopic(f.destination, "orders", 2, nil)
	metadata, _ := f.start().cache.Source("orders").CommitMetadata()
	assertEqual(t, "stored rule", metadata.Partitioning, "key/2")
	f.commitOffset(0)

	f.setPartitionCount(f.destination, "orders", 8)
	f.start().assertRule(config.PartitionKey, 2)
	f.config.Destination.NewTopics.Partitions = 6
	f.start().assertRule(config.PartitionKey, 6)
	f.config.Destination.Partitioning = config.PartitionKey
	f.start().assertRule(config.PartitionKey, 0)
}

func TestResolveMappingAddsAMissingPartitionOnlyIfAllowed(t *testing.T) {
	for name, test := range map[string]struct {
		configure              func(*config.Config)
		expectedPartitionCount int32
	}{
		"one source":          {func(*config.Config) {}, 5},
		"create_topics false": {func(cfg *config.Config) { cfg.Destination.CreateTopics = false }, 3},
		"merged topic": {func(cfg *config.Config) {
			cfg.Source.Topics = []string{"invoices", "orders"}
			cfg.Destination.Topic = "orders"
		}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			putTopic(f.source, "invoices", 3, nil)
			putTopic(f.destination, "orders", 3, nil)
			test.configure(&f.config)
			f.start().setPartitionCount(f.source, "orders", 5)
			_, err := f.resolveMapping("", 4)
			assertEqual(t,
				"partitions", f.describeTopic(f.destination, "orders").PartitionCount, test.expectedPartitionCount)
			if test.expectedPartitionCount == 5 {
				f.requireNoError(err)
			} else {
				f.assertRetriable(err)
			}
		})
	}
}

func TestDynamicTopicIsCreatedOnDemandAndHashed(t *testing.T) {
	f := newFixture(t).connect()
	f.topics.resolveSettings("orders").traits.SetsTopic = true
	f.requireNoError(f.initialize())
	f.assertDestinationTopics()

	resolved, err := f.resolveMapping("eu.orders", 0)
	f.requireNoError(errors.Join(err, f.cache.Refresh(t.Context())))
	f.assertDestinationTopics("eu.orders")
	assertEqual(t, "rule", resolved.Rule, config.PartitionKey)
	if cached, found := f.topics.LookUpMapping(f.cache.Source("orders"), "eu.orders"); !found || cached != resolved {
		t.Errorf("LookUpMapping = %+v, %v; expected %+v", cached, found, resolved)
	}
}

func TestResolveMappingDistinguishesBadRecordsFromOutages(t *testing.T) {
	disableCreation := func(f *fixture) { f.topics.settings.CreateTopics = false }
	for name, test := range map[string]struct {
		stepTopic   string
		configure   func(*fixture)
		isBadRecord bool
	}{
		"invalid name":  {"a b", func(*fixture) {}, true},
		"missing topic": {"other", disableCreation, true},
		"name collision": {"a.b", func(f *fixture) {
			f.destination.CreateTopicPolicy = rejectTopicName("a.b")
		}, true},
		"missing default topic": {"", disableCreation, false},
		"denied creation": {"other", func(f *fixture) {
			f.destination.SetError("CreateTopics", errInjected)
		}, false},
		"mismatch": {"other", func(f *fixture) {
			putTopic(f.destination, "other", 1, configValues{cleanupPolicyKey: "compact"})
		}, false},
		"too many topics": {"other", func(f *fixture) {
			for i := range kafka.MaxDynamicTopics {
				f.topics.mappings.Load().dynamic[strconv.Itoa(i)] = dynamicMapping{}
			}
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t).connect()
			f.topics.resolveSettings("orders").traits.SetsTopic = true
			f.requireNoError(f.initialize())
			test.configure(f)
			_, err := f.resolveMapping(test.stepTopic, 0)
			_, isUnusable := errors.AsType[UnusableTopicError](err)
			_, isConfigError := errors.AsType[ConfigError](err)
			if err == nil || isConfigError || isUnusable != test.isBadRecord ||
				retry.IsPermanent(err) != test.isBadRecord {
				t.Errorf("error = %#v; expected a bad record: %v", err, test.isBadRecord)
			}
		})
	}
}

func TestOnDemandDefaultTopicMustNotBeASourceTopic(t *testing.T) {
	f := newFixture(t)
	f.destination = f.source
	f.connect().topics.resolveSettings("orders").traits.FiltersByTopic = true
	f.requireNoError(f.initialize())
	_, err := f.resolveMapping("", 0)
	f.assertRetriable(err)
}

func TestTopicNameFromRecordDataIsRedacted(t *testing.T) {
	f := newFixture(t).connect()
	f.topics.resolveSettings("orders").traits.SetsTopic = true
	f.topics.redactsNames = true
	f.topics.log = f.topics.RedactLogger(f.topics.log)
	f.requireNoError(f.initialize())
	f.destination.CreateTopicPolicy = rejectTopicName("secret.rejected")
	_, err := f.resolveMapping("secret.created", 0)
	f.requireNoError(err)
	_, err = f.resolveMapping("secret.rejected", 0)

	entries := f.logs.FilterMessage(logevent.TopicCreated).All()
	if len(entries) != 1 || entries[0].ContextMap()["topic"] != redactedName {
		t.Errorf("log entries = %+v, expected one with a redacted topic", entries)
	}
	if err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("error = %v, expected one without the topic name", err)
	}
	assertEqual(t, "redacted text", f.topics.Redact("secret.created-0 secret.created. orders"),
		redactedName+"-0 "+redactedName+". orders")
}
