package test

import (
	"fmt"
	"maps"
	"strings"
	"syscall"
	"testing"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// cloneFixture returns a fixture with its own topic and group, for a test that needs several concurrently.
func (f *fixture) cloneFixture(suffix, client string) *fixture {
	clone := new(*f)
	clone.topic = f.topic + suffix
	clone.client = client
	clone.settings = maps.Clone(f.settings)
	maps.Copy(clone.settings, settings{"source.topics": clone.topic, "source.group": clone.topic, "client": client})
	return clone
}

func (f *fixture) hasCommittedTopicID() bool {
	commits, err := f.source.FetchGroupOffsets(f.Context(), f.topic)
	metadata := commits[f.topic][0].Metadata
	return err == nil && metadata != "" && !strings.Contains(metadata, kafka.UnknownTopicID)
}

func testSourceWithoutTopicIDs(t *testing.T) {
	old := startOldCluster(t, kafkatest.Kafka27, nil)
	t.Run("recreated", func(t *testing.T) {
		t.Run("at_least_once", func(t *testing.T) {
			runPerClientInline(t, func(f *fixture) {
				f.useCluster("source", old)
				relay, stream := recreateDuringPause(f)
				relay.waitForOutput(logevent.SourceTopicRecreated)
				f.waitUntil(
					"no record is missing",
					func() bool { return f.verifyDestination(stream.NewVerifier(250, nil)).Lost == 0 },
				)
				f.waitForZeroLag()
				relay.stopGracefully()
			})
		})
		t.Run("exactly_once", func(t *testing.T) {
			f := newSerialFixture(t, "franz")
			f.useCluster("source", old)
			f.enableExactlyOnce()
			f.settings["source.session_timeout"] = "30s" // longer than the pause
			relay, _ := recreateDuringPause(f)
			relay.assertExitCode(2).waitForLine("2.8", "_kafka-relay-lease-")
			f.startRelay(nil).assertExitCode(2).waitForLine("2.8", "_kafka-relay-lease-")
		})
	})
	t.Run("upgraded", func(t *testing.T) {
		f := newSerialFixture(t, "franz")
		f.useCluster("source", old)
		assertUpgradeCausesNoDuplicates(f)
	})
}

// recreateDuringPause relays 100 records, and recreates the topic with 150 others while SIGSTOP pauses the relay.
func recreateDuringPause(f *fixture) (process, history.Stream) {
	stream := f.createSourceWithStream(history.Stream{Partitions: 1}, 100)
	relay := f.startRelay(nil)
	f.waitForZeroLag()
	if f.settings["guarantee"] == "exactly_once" {
		f.waitUntil("the lease has its marker", f.hasLeaseMarker)
	}
	relay.Signal(syscall.SIGSTOP)
	f.recreateTopic(f.source, 1)
	f.produce(stream.Records(100, 250))
	relay.Signal(syscall.SIGCONT)
	return relay, stream
}

func (f *fixture) hasLeaseMarker() bool {
	commits, _ := f.destination.FetchGroupOffsets(f.Context(), f.fetchLeaseGroupName())
	for leaseTopic := range commits {
		return f.countArrived(leaseTopic) > 0
	}
	return false
}

// assertUpgradeCausesNoDuplicates upgrades the source under both guarantees, with a running and with a stopped relay.
func assertUpgradeCausesNoDuplicates(base *fixture) {
	base.settings["source.refresh_interval"] = "500ms"
	stream := history.Stream{Partitions: 2}
	scenes := make([]*fixture, 4)
	relays := make([]process, 4)
	isRunning := func(index int) bool { return index < 2 }
	for index, client := range []string{"franz", "confluent", "confluent", "franz"} {
		f := base.cloneFixture(fmt.Sprint("-", index), client)
		if index%2 == 1 {
			f.enableExactlyOnce()
		}
		f.createSourceWithStream(stream, 1000)
		scenes[index] = f
		relays[index] = f.startRelay(nil)
	}
	for index, f := range scenes {
		f.waitForZeroLag()
		if !isRunning(index) {
			relays[index].stopGracefully()
		}
	}

	base.requireNoError(base.source.RestartAs(base.Context(), kafkatest.Kafka28))
	for index, f := range scenes {
		if !isRunning(index) {
			relays[index] = f.startRelay(nil)
		}
	}
	for index, f := range scenes {
		f.waitUntil("the commits have the new topic id", f.hasCommittedTopicID)
		f.produce(stream.Records(1000, 1200))
		f.waitForZeroLag()
		f.assertExactCopy(stream.NewVerifier(1200, nil))
		relays[index].assertOutputLacks(logevent.SourceTopicRecreated)
	}

	// With an id adopted, a recreated topic gets a lease topic of its own.
	f := scenes[3]
	relays[3].stopGracefully()
	f.recreateTopic(f.source, 2)
	f.produce(stream.Records(1200, 3000))
	f.relayToEnd(settings{"source.start": "earliest"})
	f.assertExactCopy(stream.NewVerifier(3000, nil))
}
