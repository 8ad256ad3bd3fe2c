package test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
)

const million = 1_000_000

func TestMillionRecordsArriveIdenticalAndInOrder(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.binary = shared.stockBinary
		stream := f.createSourceWithStream(history.Stream{Partitions: 12}, million)
		if f.client == "franz" {
			delete(f.settings, "client") // the default must select it
		}
		relayBacklogToEnd(f).assertClient(f.client)

		verifier := stream.NewVerifier(million, nil)
		moved := 0
		f.requireNoError(f.destination.ConsumeRecords(f.newContext(), f.topic, func(record *kgo.Record) {
			verifier.Observe(record)
			if record.Partition != stream.PartitionOf(history.ID(record)) {
				moved++
			}
		}))
		result := verifier.Result()
		if result != (history.VerificationResult{}) || moved > 0 {
			f.Errorf("result = %+v, and %d records changed partition", result, moved)
		}
	})
}

// relayBacklogToEnd is relayToEnd with a timeout that restarts at each commit. It requires that the lag reaches 0.
func relayBacklogToEnd(f *fixture) process {
	f.Helper()
	relay := f.startRelay(settings{"stop_at_end": "true"})
	f.waitForZeroLag()
	return relay.assertExitCode(0)
}

// relayWithInterruptions relays a million records with three consecutive relays, and calls end on the first two in
// mid-run.
func relayWithInterruptions(f *fixture, end func(process)) *history.Verifier {
	f.binary = shared.stockBinary
	stream := f.createSourceWithStream(history.Stream{Partitions: 12}, million)
	proxy := f.useProxy("destination")
	proxy.SetLatency(60 * time.Millisecond) // keeps records in flight, and prevents an early finish
	for range 2 {
		before := f.fetchCommitted().Sum()
		relay := f.startRelay(nil)
		f.waitUntil(
			"the relay has committed 30,000 records",
			func() bool { return f.fetchCommitted().Sum() > before+30_000 },
		)
		end(relay)
		if f.fetchCommitted().Sum() == million {
			f.Fatal("the relay finished before it was interrupted")
		}
		f.assertCommittedRecordsArrived(stream, million)
	}
	proxy.ClearFaults()
	relayBacklogToEnd(f)
	return stream.NewVerifier(million, nil)
}

func TestKilledRelayLosesNothing(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.settings["source.session_timeout"] = "4s" // each successor waits for it
		duplicateCount := f.assertNoLoss(relayWithInterruptions(f, process.Kill))
		f.Logf("%d records were duplicated", duplicateCount)
	})
}

func TestGracefulShutdownCausesNoDuplicates(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.assertExactCopy(relayWithInterruptions(f, process.stopGracefully))
	})
}
