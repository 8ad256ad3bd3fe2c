package test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

const (
	month           = 30 * 24 * time.Hour
	weekMillis      = "604800000"
	unlimitedMillis = "9223372036854775807"
	rowCount        = 100
	mismatchSetting = "RELAY_DESTINATION_ALLOW_MISMATCH"
)

// produceRows appends rowCount keyed records of about 1 KB and of the given age to partition 0 of a source topic.
func (f *fixture) produceRows(topic string, age time.Duration) {
	f.Helper()
	var rows []*kgo.Record
	for i := range rowCount {
		rows = append(
			rows,
			&kgo.Record{Key: fmt.Append(nil, i), Value: make([]byte, 1000), Timestamp: time.Now().Add(-age)},
		)
	}
	f.requireNoError(f.source.ProduceRecords(f.newContext(), topic, slices.Values(rows)))
}

func TestExistingTopicThatRetainsLessIsRejected(t *testing.T) {
	t.Parallel()
	compacted := settings{"cleanup.policy": "compact"}
	oneWeek := settings{"retention.ms": weekMillis}
	for name, test := range map[string]struct {
		source, destination settings
		age                 time.Duration
		expected            []string
		optIn               string
		rejectsRecords      bool
	}{
		"compacted source": {
			source: compacted, destination: oneWeek, optIn: "retention",
			expected: []string{"retention.ms=" + weekMillis, "retention.bytes=-1", "cleanup.policy=compact"},
		},
		"old backlog": {
			destination: oneWeek, age: month, expected: []string{"retention.ms=" + weekMillis}, optIn: "retention",
		},
		"large backlog": {
			destination: settings{"retention.bytes": "50000"}, expected: []string{"retention.bytes=50000"},
			optIn: "retention",
		},
		"compaction": {destination: compacted, expected: []string{"cleanup.policy", "delete"}, optIn: "retention"},
		"log append time": {
			destination: settings{"message.timestamp.type": "LogAppendTime"}, expected: []string{"LogAppendTime"},
			optIn: "timestamp_type",
		},
		"limit on old times": {
			destination: settings{"message.timestamp.before.max.ms": weekMillis}, age: month,
			expected: []string{"message.timestamp.before.max.ms"}, optIn: "retention", rejectsRecords: true,
		},
		"limit on future times": {
			source: settings{"message.timestamp.after.max.ms": unlimitedMillis}, age: -2 * time.Hour,
			expected: []string{"message.timestamp.after.max.ms"}, optIn: "retention", rejectsRecords: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "franz")
			f.createTopicOnBothSides(f.topic, test.source, test.destination)
			f.produceRows(f.topic, test.age)
			f.settings["on_error"] = "skip"
			f.createTopic(f.source, f.topic+".other", 1, nil)
			f.assertRejected(settings{"source.topics": f.topic + "," + f.topic + ".other"},
				append(test.expected, mismatchSetting+"="+test.optIn)...)
			f.assertArrived(f.topic, 0)
			existing := f.listDestinationTopics()
			if len(existing) != 1 {
				f.Errorf("the destination has %v after the rejected run, expected only %s", existing, f.topic)
			}

			f.relayToEnd(settings{"destination.allow_mismatch": test.optIn})
			if !test.rejectsRecords {
				f.assertArrived(f.topic, rowCount)
			}
		})
	}
}

func TestWarningsReportLostCompactionAndHashedKeys(t *testing.T) {
	f := newFixture(t, "franz")
	const notCompacted = logevent.CompactionLost
	hashed := config.EnvVariable("destination.partitioning") + "=preserve"
	f.createTopic(f.source, f.topic, 1, settings{"cleanup.policy": "compact"})
	f.startRelay(nil, "check", "--connect").assertExitCode(0).assertOutputLacks(notCompacted, hashed)

	rekeyed := settings{
		"transforms":        "[{key: id, tombstones: pass}]",
		"destination.topic": f.topic + ".rekeyed",
		"source.group":      f.topic + ".rekeyed",
	}
	f.startRelay(rekeyed, "check", "--connect").
		assertExitCode(0).
		waitForLine(notCompacted, "cleanup.policy=compact", "step 1 (key)")
	f.relayToEnd(rekeyed).waitForLine(notCompacted, "cleanup.policy=compact", "step 1 (key)")

	f.createTopic(f.destination, f.topic, 2, settings{"retention.ms": "-1"})
	f.startRelay(nil, "check", "--connect").
		assertExitCode(0).
		waitForLine(notCompacted, "cleanup.policy", " delete;").waitForLine(hashed, " 2 ", " 1")
	f.relayToEnd(nil).waitForLine(notCompacted, "cleanup.policy", " delete;")
}

func TestOnlyTheRemainingBacklogIsComparedWithRetention(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.createTopicOnBothSides(f.topic, nil, settings{"retention.ms": weekMillis, "retention.bytes": "150000"})
		f.produceRows(f.topic, month)
		f.produceRows(f.topic, time.Hour)
		f.relayToEnd(settings{"source.start": "-24h"})
		f.produceRows(f.topic, 0)
		f.relayToEnd(nil)
		f.assertArrived(f.topic, 2*rowCount)

		f.produceRows(f.topic, month) // as after a long downtime
		f.assertRejected(nil, "retention.ms="+weekMillis, mismatchSetting+"=retention")
	})
}

func TestMismatchIsFoundInEveryKindOfSetup(t *testing.T) {
	t.Parallel()
	oneWeek := settings{"retention.ms": weekMillis}
	t.Run("hidden source settings", func(t *testing.T) {
		f := newFixture(t, "franz")
		f.createTopicOnBothSides(f.topic, nil, oneWeek)
		f.produceRows(f.topic, month)
		f.denyOperation(f.source, (*kadm.ACLBuilder).Topics, kadm.OpDescribeConfigs)
		f.assertRejected(nil, "retention.ms="+weekMillis, mismatchSetting+"=retention")
	})
	t.Run("override of a new topic", func(t *testing.T) {
		for _, retention := range []string{weekMillis, "null"} { // the broker's default is a week too
			t.Run(retention, func(t *testing.T) {
				f := newFixture(t, "franz")
				f.createTopic(f.source, f.topic, 1, nil)
				f.produceRows(f.topic, month)
				f.assertRejected(settings{"destination.new_topics.config": "{retention.ms: " + retention + "}"},
					"retention.ms="+weekMillis)
				created := f.listDestinationTopics()
				if len(created) > 0 {
					f.Errorf("the rejected run created %v", created)
				}
			})
		}
	})
	t.Run("merged into a compacted topic", func(t *testing.T) {
		f := newFixture(t, "franz")
		compacted := settings{"cleanup.policy": "compact"}
		f.createTopicOnBothSides(f.topic, compacted, compacted)
		f.createTopic(f.source, f.topic+".b", 1, compacted)
		f.assertRejected(settings{"source.topics": f.topic + "," + f.topic + ".b", "destination.topic": f.topic},
			"cleanup.policy", mismatchSetting+"=retention")
	})
	t.Run("failover member", func(t *testing.T) {
		f := newFixture(t, "franz")
		f.createTopicOnBothSides(f.topic, nil, nil)
		f.createTopic(f.destination, f.topic+".spare", 1, oneWeek)
		f.produceRows(f.topic, month)
		f.useDestinations(
			"",
			"{main: {brokers: %q}, spare: {brokers: %[1]q, topic: '{topic}.spare'}, pair: {failover: [main, spare]}}",
			f.destination.Address,
		)
		f.assertRejected(nil, "RELAY_DESTINATIONS_SPARE_ALLOW_MISMATCH=retention")
	})
	t.Run("second source of a topic that a step names", func(t *testing.T) {
		f := newFixture(t, "franz")
		table := f.topic + ".table"
		f.createTopicOnBothSides(f.topic, nil, oneWeek)
		f.createTopic(f.source, table, 1, settings{"cleanup.policy": "compact"})
		f.produceRows(f.topic, 0)
		f.settings["source.refresh_interval"] = "500ms"
		relay := f.startRelay(
			settings{"source.topics": f.topic + "," + table, "transforms": "[topic: " + f.topic + "]"},
		)
		f.waitForRecords(f.topic, rowCount)
		f.produceRows(table, 0)
		f.waitUntil("the rows are blocked or written", func() bool {
			return f.countArrived(f.topic) > rowCount || strings.Contains(relay.Output(), mismatchSetting)
		})
		f.assertArrived(f.topic, rowCount)

		_, err := f.destination.Admin.AlterTopicConfigs(
			f.newContext(),
			[]kadm.AlterConfig{{Name: "retention.ms", Value: new("-1")}},
			f.topic,
		)
		f.requireNoError(err)
		f.waitForRecords(f.topic, 2*rowCount)
	})
}

// Each case makes a topic unrelayable that source.topic_pattern discovers while the relay runs.
func TestTopicThatCannotBeRelayedDoesNotBlockTheOthers(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		breakTopic func(f *fixture)
		expected   string
		exitCode   int // of check --connect
		isOutage   bool
	}{
		"name collision": {func(f *fixture) {
			f.createTopic(f.destination, f.topic+"_b", 1, nil)
		}, "collides", 2, false},
		"mismatch": {func(f *fixture) {
			f.createTopic(f.destination, f.topic+".b", 1, settings{"message.timestamp.type": "LogAppendTime"})
		}, mismatchSetting, 2, false},
		"denied access": {func(f *fixture) {
			f.denyOperationOn(f.destination, (*kadm.ACLBuilder).Topics, f.topic+".b", kadm.OpAll)
		}, authorizationFailed, 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "franz")
			broken := f.topic + ".b"
			maps.Copy(f.settings, settings{"source.topic_pattern": f.topic + ".*", "source.refresh_interval": "500ms"})
			f.createTopic(f.source, f.topic, 1, nil)
			relay := f.startRelay(nil).waitForOutput(logevent.PartitionsAssigned)
			test.breakTopic(f)
			f.createTopic(f.source, broken, 1, nil)
			f.produceRows(broken, 0)
			f.startRelay(nil, "check", "--connect").assertExitCode(test.exitCode).waitForOutput(test.expected)
			relay.waitForOutput(test.expected).waitForResponse("/readyz", http.StatusServiceUnavailable, broken)
			relay.stopGracefully()

			f.produceRows(f.topic, 0)
			restarted := f.startRelay(settings{"stop_at_end": "true"}).waitForOutput(test.expected)
			f.waitForRecords(f.topic, rowCount)
			if test.isOutage { // the relay retries indefinitely
				restarted.Signal(syscall.SIGTERM)
			}
			exitCode, err := restarted.Wait(f.newContext())
			f.requireNoError(err)
			if exitCode == 0 {
				f.Error("exit code = 0 with a topic unread")
			}
			f.assertArrived(broken, 0)
		})
	}
}

func TestCollidingTopicKeepsItsStartOffset(t *testing.T) {
	f := newFixture(t, "franz")
	colliding := f.topic + ".b"
	maps.Copy(
		f.settings,
		settings{
			"source.topics":           f.topic + "," + colliding,
			"source.start":            "latest",
			"source.refresh_interval": "500ms",
		},
	)
	f.createTopic(f.destination, f.topic+"_b", 1, nil)
	f.createTopic(f.source, f.topic, 1, nil)
	f.createTopic(f.source, colliding, 1, nil)
	f.produceRows(colliding, 0)
	f.startRelay(nil).waitForOutput("collides", logevent.PartitionsAssigned)
	f.produceRows(f.topic, 0)
	f.produceRows(colliding, 0)
	f.waitForRecords(f.topic, rowCount)

	f.deleteTopic(f.destination, f.topic+"_b")
	f.waitUntil("the colliding topic is relayed", func() bool {
		offsets, err := f.source.FetchCommittedOffsets(f.Context(), f.topic, colliding)
		return err == nil && offsets.Sum() == 2*rowCount
	})
	f.assertArrived(colliding, rowCount)
}

func TestMissingListedTopicDoesNotBlockAnother(t *testing.T) {
	f := newFixture(t, "franz")
	other := f.topic + ".other"
	maps.Copy(f.settings, settings{"source.topics": f.topic + "," + other, "source.refresh_interval": "500ms"})
	f.createTopic(f.source, f.topic, 1, nil)
	f.createTopic(f.source, other, 1, nil)
	relay := f.startRelay(nil).waitForOutput(logevent.PartitionsAssigned)
	f.deleteTopic(f.source, f.topic)
	f.deleteTopic(f.source, other)
	relay.waitForOutput(logevent.NoSourceTopics)
	f.createTopic(f.source, f.topic, 1, nil)
	f.produceRows(f.topic, 0)
	f.waitForZeroLag()
	relay.stopGracefully()

	f.produceRows(f.topic, 0)
	f.startRelay(nil).waitForLine(`"level":"error"`, other)
	f.waitForRecords(f.topic, 2*rowCount)
}
