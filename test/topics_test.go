package test

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/topics"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
)

func TestPatternFollowsNewTopicsAndRenamesThem(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		add := func(name string) {
			f.createTopic(f.source, name, 2, nil)
			f.requireNoError(
				f.source.ProduceRecords(f.newContext(), name, history.Stream{Partitions: 2}.Records(0, 100)),
			)
		}
		relay := f.startRelay(settings{
			"source.topics":           "",
			"source.topic_pattern":    `_?` + f.topic + `\.[a-z]{1,8}`,
			"source.exclude_pattern":  `.*\.private`,
			"source.name":             "eu",
			"source.refresh_interval": "500ms",
			"source.start":            "latest",
			"destination.topic":       "{source}.{topic}",
		}).waitForOutput(logevent.NoSourceTopics)
		for _, name := range []string{
			"_" + f.topic + ".hidden", f.topic + ".private", f.topic + ".a.longer", "x" + f.topic + ".a",
			f.topic + ".a",
		} {
			add(name)
		}
		f.waitUntil("the first topic is relayed", func() bool { return f.countArrived("eu."+f.topic+".a") == 100 })

		f.deleteTopic(f.source, f.topic+".a")
		add(f.topic + ".b")
		f.waitUntil("the second topic is relayed", func() bool { return f.countArrived("eu."+f.topic+".b") == 100 })
		relay.stopGracefully()
		actual := f.listDestinationTopics()
		expected := []string{"eu." + f.topic + ".a", "eu." + f.topic + ".b"}
		if !slices.Equal(actual, expected) {
			f.Errorf("destination topics = %v, expected %v", actual, expected)
		}
	})
}

func TestListedTopicsMergeIntoOne(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		stream := f.createSourceWithStream(history.Stream{Partitions: 3}, 900)
		other := f.topic + ".Other"
		f.createTopic(f.source, other, 5, nil)
		f.requireNoError(f.source.ProduceRecords(f.newContext(), other, stream.Records(900, 1800)))
		f.relayToEnd(settings{"source.topics": f.topic + ", " + other, "destination.topic": f.topic})
		result := f.verifyDestination(stream.NewVerifier(1800, nil))
		if result != (history.VerificationResult{Reordered: result.Reordered, Stale: result.Stale}) {
			f.Errorf("result = %+v, expected only the interleaving of two topics", result)
		}
	})
}

func TestCreatedTopicsInheritTheSourceSettings(t *testing.T) {
	t.Parallel()
	source := settings{"cleanup.policy": "compact", "retention.ms": "12345678", "delete.retention.ms": "999"}
	for name, test := range map[string]struct{ settings, expected settings }{
		"a copy": {nil, source},
		"keys may change": {
			settings{"transforms": "[may_change_keys]"}, settings{"cleanup.policy": "delete", "retention.ms": "-1"},
		},
		"with an override": {
			settings{"destination.new_topics.config": "{retention.ms: 5000}"},
			settings{"cleanup.policy": "compact", "retention.ms": "5000"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "confluent") // librdkafka sends the admin requests under both clients
			f.createTopic(f.source, f.topic, 7, source)
			f.startRelay(test.settings, "check", "--connect").
				assertExitCode(0).
				waitForLine("7 -> 7", topicMissing, "[1]").
				waitForOutput("cleanup.policy=" + test.expected["cleanup.policy"])
			created := f.listDestinationTopics()
			if len(created) > 0 {
				f.Fatalf("check created %v", created)
			}

			f.relayToEnd(test.settings)
			described, err := f.destination.Admin.DescribeTopicConfigs(f.newContext(), f.topic)
			f.requireNoError(err)
			actual := make(settings)
			for _, entry := range described[0].Configs {
				actual[entry.Key] = entry.MaybeValue()
			}
			for key, expected := range test.expected {
				if actual[key] != expected {
					f.Errorf("%s = %s, expected %s", key, actual[key], expected)
				}
			}
			f.startRelay(test.settings, "check", "--connect").assertExitCode(0).waitForLine("7 -> 7", topicExists)
		})
	}
}

func TestInvalidTopologiesAreRejected(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		settings func(*fixture) settings
		expected []string // {topic} stands for the fixture's topic
	}{
		"own output through another address": {func(f *fixture) settings {
			return settings{"source.brokers": f.useProxy("source").Address, "destination.brokers": f.source.Address}
		}, []string{"RELAY_DESTINATION_TOPIC", "RELAY_SOURCE_EXCLUDE_PATTERN"}},
		"a pattern that matches the output": {func(f *fixture) settings {
			return settings{
				"source.topic_pattern": ".*" + f.topic, "destination.topic": "copy.{topic}",
				"destination.brokers": f.source.Address,
			}
		}, []string{"RELAY_DESTINATION_TOPIC", "RELAY_SOURCE_EXCLUDE_PATTERN"}},
		"its own dead letters through another address": {func(f *fixture) settings {
			return settings{
				"source.topic_pattern": f.topic + ".dead", "destination.topic": f.topic + ".out",
				"destination.brokers": f.source.Address,
				"dead_letter.topic":   f.topic + ".dead", "dead_letter.cluster": "destination",
			}
		}, []string{"RELAY_DEAD_LETTER_TOPIC", "RELAY_SOURCE_EXCLUDE_PATTERN"}},
		"dead letters among the output": {func(f *fixture) settings {
			return settings{"dead_letter.topic": f.topic, "dead_letter.cluster": "destination"}
		}, []string{"{topic}", "RELAY_DEAD_LETTER_TOPIC"}},
		"a compacted dead-letter topic": {func(f *fixture) settings {
			f.createTopic(f.source, f.topic+".dead", 1, settings{"cleanup.policy": "compact"})
			return settings{"dead_letter.topic": f.topic + ".dead"}
		}, []string{"{topic}.dead", "cleanup.policy"}},
		"a misspelt topic": {
			func(f *fixture) settings { return settings{"source.topics": f.topic + "s"} },
			[]string{"{topic}s", " {topic} "},
		},
		"no topic and no creation": {
			func(*fixture) settings { return settings{"destination.create_topics": "false"} },
			[]string{"{topic}", "RELAY_DESTINATION_CREATE_TOPICS"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "confluent")
			f.createSourceWithStream(history.Stream{Partitions: 1}, 10)
			invalid := test.settings(f)
			values := slices.Clone(test.expected)
			for index, value := range values {
				values[index] = strings.ReplaceAll(value, "{topic}", f.topic)
			}
			f.startRelay(invalid, "check", "--connect").assertExitCode(2).waitForLine(values...)
			f.startRelay(invalid).assertExitCode(2).waitForLine(values...)
		})
	}
	t.Run("more replicas than brokers", func(t *testing.T) {
		f := newFixture(t, "confluent")
		f.createSourceWithStream(history.Stream{Partitions: 1}, 10)
		f.startRelay(settings{"destination.new_topics.replication_factor": "3"}).
			assertExitCode(2).
			waitForOutput("destination.new_topics")
	})
}

func TestTwoWayRelayingDoesNotLoop(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.settings["two_way"] = "true"
		stream := f.createSourceWithStream(history.Stream{Partitions: 2}, 1000)
		f.createTopic(f.destination, f.topic, 2, nil)
		f.requireNoError(f.destination.ProduceRecords(f.newContext(), f.topic, stream.Records(1000, 2000)))
		back := settings{
			"source.brokers":      f.destination.Address,
			"destination.brokers": f.source.Address,
			"source.name":         "other",
		}
		for range 2 {
			f.relayToEnd(nil)
			f.relayToEnd(back)
		}
		for _, cluster := range []*kafkatest.Cluster{f.source, f.destination} {
			verifier := stream.NewVerifier(2000, nil)
			marked := 0
			f.requireNoError(cluster.ConsumeRecords(f.newContext(), f.topic, func(record *kgo.Record) {
				last := len(record.Headers) - 1
				if last >= 0 && record.Headers[last].Key == "relay.origin_topic" {
					record.Headers = record.Headers[:last]
					marked++
				}
				verifier.Observe(record)
			}))
			result := verifier.Result()
			if result.Lost+result.Duplicated+result.Altered > 0 || marked != 1000 {
				f.Errorf("result = %+v, with %d records marked", result, marked)
			}
		}

		// An application copies relayed records with their headers into another topic. They count as new records.
		derived := f.topic + ".derived"
		f.createTopic(f.destination, derived, 2, nil)
		f.requireNoError(
			f.destination.ProduceRecords(f.newContext(), derived, slices.Values(f.consumeDestination(f.topic))),
		)
		back["source.topics"] = derived
		f.relayToEnd(back).assertTotal("records_written", 2000)
	})
}

func TestRecreatedSourceIsReadFromItsBeginning(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		stream := f.createSourceWithStream(history.Stream{Partitions: 1}, 0)
		relay := f.startRelay(settings{"source.refresh_interval": "2s", "source.start": "latest"}).
			waitForOutput(logevent.PartitionsAssigned)
		f.produce(stream.Records(0, 100))
		f.waitForZeroLag()
		f.recreateTopic(f.source, 1)
		f.produce(stream.Records(100, 400)) // longer than the old log, so that no offset is out of range
		relay.waitForOutput(logevent.SourceTopicRecreated)
		f.waitUntil(
			"nothing is missing",
			func() bool { return f.verifyDestination(stream.NewVerifier(400, nil)).Lost == 0 },
		)
		f.waitForZeroLag()
		relay.stopGracefully()
	})
}

func TestRecreatedDestinationStopsTheRelay(t *testing.T) {
	f := newFixture(t, "confluent")
	f.createSourceWithStream(history.Stream{Partitions: 2}, 10)
	relay := f.startRelay(settings{"source.refresh_interval": "1s"})
	f.waitForZeroLag()
	f.recreateTopic(f.destination, 1)
	relay.assertExitCode(1).waitForOutput(topics.ErrDestinationDeleted.Error())
}

func TestDeletedTopicDoesNotBlockARebalance(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		stream := f.createSourceWithStream(history.Stream{Partitions: 2}, 0)
		f.createTopic(f.source, f.topic+".gone", 4, nil)
		f.settings["source.topic_pattern"] = f.topic + ".*"
		f.settings["source.refresh_interval"] = "10m"
		f.startRelay(nil).waitForOutput(logevent.PartitionsAssigned)
		leaving := f.startRelay(nil).waitForOutput(logevent.PartitionsAssigned)
		f.deleteTopic(f.source, f.topic+".gone")
		leaving.Signal(syscall.SIGTERM)
		_, err := leaving.Wait(f.newContext())
		f.requireNoError(err)
		f.produce(stream.Records(0, 100))
		f.waitForRecords(f.topic, 100)
	})
}

func TestStepsChooseTopics(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.createSourceWithStream(history.Stream{Partitions: 1}, 0)
		var records []*kgo.Record
		for _, to := range []string{
			f.topic + ".a", "", f.topic + ".b", f.topic + ".a", "secret " + canary, f.topic + ".b",
		} {
			records = append(
				records,
				&kgo.Record{Value: []byte("v"), Headers: []kgo.RecordHeader{{Key: "to", Value: []byte(to)}}},
			)
		}
		f.produce(slices.Values(records))
		relay := f.startRelay(settings{"transforms": "[to_header_topic]"}).assertExitCode(1)
		relay.assertFailure(logevent.StoppedAtBadRecord, "offset 4: destination:").assertOutputLacks(canary)
		actual := []int{f.countArrived(f.topic), f.countArrived(f.topic + ".a"), f.countArrived(f.topic + ".b")}
		if !slices.Equal(actual, []int{1, 2, 1}) {
			f.Errorf("the default topic, a and b have %v records, expected 1, 2 and 1", actual)
		}
	})
}
