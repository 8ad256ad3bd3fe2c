package test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/topics"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
)

// assertReadyThroughWatchdogSamples checks readiness for longer than the watchdog needs to report a stall.
func (p process) assertReadyThroughWatchdogSamples() {
	p.fixture.Helper()
	const observedTime = 16 * time.Second
	p.waitForReadiness()
	began := time.Now()
	p.fixture.waitUntil("the watchdog has taken three samples", func() bool {
		status, body := p.fetchPath("/readyz")
		if status != http.StatusOK {
			p.fixture.Fatalf("/readyz reports %q", body)
		}
		return time.Since(began) > observedTime
	})
}

func TestRecordsBehindAnOpenTransactionAreCountedAndReported(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		stream := f.createSourceWithStream(history.Stream{Partitions: 1}, 10)
		endTransaction := f.beginTransaction(f.source, f.topic, stream.Record(10))
		f.produce(stream.Records(11, 511))
		expected := describeOpenTransaction("source", f.topic, 10, 501)

		relay := f.startRelay(nil)
		batchSettings := settings{
			"source.group":      f.topic + ".batch",
			"destination.topic": f.topic + ".batch",
			"stop_at_end":       "true",
		}
		waiting := f.startRelay(batchSettings)
		expiring := f.startRelay(settings{
			"source.group":      f.topic + ".expiring",
			"destination.topic": f.topic + ".expiring",
			"stop_at_end":       "true",
			"drain_timeout":     "3s",
		})
		relay.waitForResponse("/readyz", http.StatusServiceUnavailable, expected)
		relay.waitForOutput(expected)
		lag := relay.scrapeMetrics()("lag_records")
		if lag != 501 {
			f.Errorf("lag = %v, expected 501", lag)
		}
		expiring.assertExitCode(1).waitForOutput(logevent.CopyIncomplete, expected)

		endTransaction(kgo.TryCommit)
		waiting.assertExitCode(0)
		arrived := f.countArrived(f.topic + ".batch")
		if arrived != 511 {
			f.Errorf("stop_at_end exited 0 with %d of 511 records", arrived)
		}
		f.waitForZeroLag()
		f.assertExactCopy(stream.NewVerifier(511, nil))
	})
}

func TestSlowProgressIsNotReportedAsAStall(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*fixture) process{
		"a long transaction that delays nothing else": func(f *fixture) process {
			stream := f.createSourceWithStream(history.Stream{Partitions: 1}, 10)
			f.beginTransaction(f.source, f.topic, slices.Collect(stream.Records(10, 200))...)
			return f.startRelay(nil)
		},
		"a slow step": func(f *fixture) process {
			f.createSourceWithStream(history.Stream{Partitions: 1}, 500)
			return f.startRelay(settings{"transforms": "[{slow: {each: 500ms}}]"})
		},
		"high latency to the source": func(f *fixture) process {
			stream := f.createSourceWithStream(history.Stream{Partitions: 4, RandomPadding: 1000}, 0)
			proxy := f.useProxy("source")
			relay := f.startRelay(nil).waitForOutput(logevent.PartitionsAssigned)
			proxy.SetLatency(800 * time.Millisecond) // 125 KiB/s
			f.produce(stream.Records(0, 6000), kgo.ProducerBatchMaxBytes(32<<10))
			return relay
		},
		"high latency to the destination": func(f *fixture) process {
			stream := f.createSourceWithStream(history.Stream{Partitions: 8, RandomPadding: 1000}, 0)
			proxy := f.useProxy("destination")
			relay := f.startRelay(settings{"destination.producers": "1"}).waitForOutput(logevent.PartitionsAssigned)
			proxy.SetLatency(400 * time.Millisecond) // 250 KiB/s
			f.produce(stream.Records(0, 10_000))
			return relay
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "franz")
			f.binary = shared.stockBinary
			if name == "a slow step" {
				f.binary = shared.testBinary
			}
			start(f).assertReadyThroughWatchdogSamples()
		})
	}
}

// startBlockedAtOffset starts a stop_at_end run whose step blocks at offset of partition 0 until release is called.
func (f *fixture) startBlockedAtOffset(offset int, extra settings) (_ process, release func()) {
	readyFile := f.TempDir() + "/open"
	f.settings["stop_at_end"] = "true"
	f.settings["transforms"] = fmt.Sprintf("[{fault: {offset: %d, down_until: %s}}]", offset, readyFile)
	relay := f.startRelay(extra).waitForOutput(logevent.BatchRetrying)
	return relay, func() { f.requireNoError(os.WriteFile(readyFile, nil, 0o600)) }
}

func TestRunFailsIfItsDestinationWasRecreated(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.createSourceWithStream(history.Stream{Partitions: 1}, 10_000)
		relay, release := f.startBlockedAtOffset(5000, settings{"source.refresh_interval": "10m"})
		f.waitForRecords(f.topic, 1)
		f.recreateTopic(f.destination, 1)
		release()
		relay.assertExitCode(1).waitForOutput(topics.ErrDestinationDeleted.Error())
	})
}

func TestRunFailsIfASourceTopicIsDeletedAndRelaysTheRest(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		stream := f.createSourceWithStream(history.Stream{Partitions: 1}, 100)
		deleted := f.topic + ".deleted"
		f.createTopic(f.source, deleted, 1, nil)
		f.requireNoError(f.source.ProduceRecords(f.newContext(), deleted, stream.Records(0, 1000)))
		relay, release := f.startBlockedAtOffset(500,
			settings{"source.topic_pattern": f.topic + ".*", "source.refresh_interval": "10m"})
		f.deleteTopicAndWait(f.source, deleted)
		release()
		relay.assertExitCode(1).waitForOutput(logevent.CopyIncomplete).assertFailure(deleted+"[0]", "offset 1000")
		f.assertExactCopy(stream.NewVerifier(100, nil))
	})
}

func TestEvictionBeforeARecreationDoesNotFailACleanStop(t *testing.T) {
	f := newFixture(t, "franz")
	stream := f.createSourceWithStream(history.Stream{Partitions: 1}, 0)
	relay := f.startRelay(
		settings{"source.commit_interval": "1h", "source.session_timeout": "3s", "source.refresh_interval": "500ms"},
	)
	relay.waitForOutput(logevent.PartitionsAssigned)
	f.waitUntil("the relay has joined", func() bool { return len(f.listStableMembers()) == 1 })
	f.produce(stream.Records(0, 1000))
	f.waitUntil(
		"the records are acknowledged",
		func() bool { return relay.scrapeMetrics()("relayed_records_total") == 1000 },
	)
	relay.Signal(syscall.SIGSTOP)
	f.waitUntil("the relay is evicted", func() bool { return len(f.listStableMembers()) == 0 })
	relay.Signal(syscall.SIGCONT)
	relay.waitForOutput(logevent.PartitionsLost)

	f.recreateTopic(f.source, 1)
	relay.waitForOutput(logevent.SourceTopicRecreated)
	f.produce(stream.Records(1000, 1010))
	f.waitUntil(
		"the new records have arrived",
		func() bool { return f.verifyDestination(stream.NewVerifier(1010, nil)).Lost == 0 },
	)
	relay.stopGracefully()
}
