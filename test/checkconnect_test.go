package test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

func TestCheckConnectDetectsStartupFailures(t *testing.T) {
	t.Parallel()
	topics := (*kadm.ACLBuilder).Topics
	for name, test := range map[string]struct {
		setUp    func(*fixture)
		expected []string
		exitCode int
	}{
		"too many replicas": {
			func(f *fixture) { f.settings["destination.new_topics.replication_factor"] = "3" },
			[]string{"destination.new_topics"},
			2,
		},
		"unknown topic setting": {
			func(f *fixture) { f.settings["destination.new_topics.config"] = "{retention.days: 1}" },
			[]string{"retention.days"},
			2,
		},
		"stop_at_end without a topic": {func(f *fixture) {
			f.settings["source.topics"] = ""
			f.settings["source.topic_pattern"] = f.topic + "x"
			f.settings["stop_at_end"] = "true"
		}, []string{"RELAY_SOURCE_TOPIC_PATTERN"}, 2},
		"colliding dead-letter topic": {func(f *fixture) {
			f.settings["dead_letter.topic"] = f.topic + ".dead"
			f.createTopic(f.source, f.topic+"_dead", 1, nil)
		}, []string{"collides"}, 2},
		"lease topic that cannot be created": {func(f *fixture) {
			f.enableExactlyOnce()
			f.createTopic(f.destination, f.topic, 2, nil)
			f.settings["destination.new_topics.replication_factor"] = "3"
		}, []string{"_kafka-relay-lease-", "replication factor"}, 2},
		"denied read": {
			func(f *fixture) { f.denyOperation(f.source, topics, kadm.OpRead) },
			[]string{"source", logevent.AccessDenied, "Read"},
			1,
		},
		"denied group": {func(f *fixture) {
			f.commitOffsets(f.source, f.topic, kafkatest.Offsets{0: 0})
			f.denyOperation(f.source, (*kadm.ACLBuilder).Groups, kadm.OpRead)
		}, []string{"source", "group", logevent.AccessDenied}, 1},
		"denied write": {func(f *fixture) {
			f.createTopic(f.destination, f.topic, 2, nil)
			f.denyOperation(f.destination, topics, kadm.OpWrite)
		}, []string{"destination", logevent.AccessDenied}, 1},
		"denied expansion": {func(f *fixture) {
			f.settings["destination.partitioning"] = "preserve"
			f.createTopic(f.destination, f.topic, 1, nil)
			f.denyOperation(f.destination, topics, kadm.OpAlter)
		}, []string{"destination", "partitions", authorizationFailed}, 1},
		"repartitioning with sync.groups": {func(f *fixture) {
			f.settings["sync.groups"] = f.topic + "-billing"
			f.createTopic(f.destination, f.topic, 3, nil)
		}, []string{logevent.UntranslatableLayout, "destination.partitioning"}, 2},
		"denied commit of a synced group": {func(f *fixture) {
			f.settings["sync.groups"] = f.topic + "-billing"
			f.commitOffsets(f.source, f.topic+"-billing", kafkatest.Offsets{0: 0})
			f.denyOperationOn(f.destination, (*kadm.ACLBuilder).Groups, f.topic+"-billing", kadm.OpRead)
		}, []string{"destination", "-billing", logevent.AccessDenied}, 1},
		"denied config change": {func(f *fixture) {
			f.settings["sync.topic_configs"] = "true"
			f.createTopic(f.destination, f.topic, 2, nil)
			f.denyOperation(f.destination, topics, kadm.OpAlterConfigs)
		}, []string{"destination", logevent.AccessDenied, "ALTER_CONFIGS"}, 1},
		"start in a busy group": {func(f *fixture) {
			f.settings["source.start"] = "latest"
			f.joinGroup(f.source, f.topic)
		}, []string{"source.start"}, 1},
		"members under the other guarantee": {func(f *fixture) {
			f.enableExactlyOnce()
			f.joinGroup(f.source, f.topic)
		}, []string{logevent.GuaranteeChangeBlocked}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "franz")
			f.createSourceWithStream(history.Stream{Partitions: 2}, 10)
			test.setUp(f)
			f.startRelay(nil, "check", "--connect").assertExitCode(test.exitCode).waitForLine(test.expected...)
		})
	}
}
