package test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

func TestBackpressureKeepsTheRelayWithinItsMemoryLimit(t *testing.T) {
	t.Parallel()
	// A sixth of the values are null or empty, which leaves a backlog of ten times the limit.
	const limit, backlog = 96 << 20, 12 * 96 << 20
	const sessionTimeout = 10 * time.Second
	for name, test := range map[string]struct {
		stream history.Stream
		codec  kgo.CompressionCodec
	}{
		"incompressible": {history.Stream{Partitions: 16, RandomPadding: 2000}, kgo.NoCompression()},
		// compression ratio over 200
		"well compressed": {history.Stream{Partitions: 16, ZeroPadding: 10_000}, kgo.ZstdCompression()},
	} {
		t.Run(name, func(t *testing.T) {
			runPerClient(t, func(f *fixture) {
				f.binary = shared.stockBinary
				records := backlog / (test.stream.RandomPadding + test.stream.ZeroPadding)
				f.createSourceWithStream(test.stream, 0)
				f.Cleanup(f.deleteTopics)
				f.produce(test.stream.Records(0, records), kgo.ProducerBatchCompression(test.codec))
				proxy := f.useProxy("destination")
				proxy.SetLatency(100 * time.Millisecond)
				relay := f.startRelay(
					settings{
						"memory_limit":           fmt.Sprint(limit),
						"source.session_timeout": sessionTimeout.String(),
						"destination.producers":  "8",
					},
				)
				f.waitForRecords(f.topic, 1)
				members := f.listStableMembers()

				proxy.PauseTraffic()
				pauseTime := time.Now()
				relay.waitForOutput(logevent.RelayStuck, logevent.NotAcknowledging)
				f.assertCommittedRecordsArrived(test.stream, records)
				f.waitUntil("the pause has outlasted source.session_timeout", func() bool {
					return time.Since(pauseTime) > sessionTimeout+2*time.Second
				})
				proxy.ClearFaults()
				f.waitForZeroLag()
				relay.waitForOutput(logevent.RelayRecovered)

				now := f.listStableMembers()
				if len(now) != 1 || !slices.Equal(now, members) {
					f.Errorf("the group went from %v to %v", members, now)
				}
				peak := relay.PeakMemory()
				if peak > limit || peak == 0 && runtime.GOOS == "linux" {
					f.Errorf("peak memory = %d MiB, expected at most %d", peak>>20, limit>>20)
				}
				f.Logf("peak memory = %d MiB", relay.PeakMemory()>>20)
				f.assertExactCopy(test.stream.NewVerifier(records, nil))
			})
		})
	}
}

func TestRateLimitCapsRecordsAndBytes(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		const records, perSecond = 3000, 1000
		// a little over 1000 bytes on average
		stream := f.createSourceWithStream(history.Stream{Partitions: 4, RandomPadding: 1200}, records)
		for number, limit := range []string{"1000/s", "1MB/s, 1000000/s"} {
			began := time.Now()
			topic := fmt.Sprint(f.topic, number)
			f.startRelay(
				settings{"rate_limit": limit, "source.readers": "2", "source.group": topic, "destination.topic": topic},
			)
			f.waitUntil("all records have arrived", func() bool {
				arrived := f.countArrived(topic)
				elapsed := time.Since(began)
				if float64(arrived) > perSecond*(elapsed.Seconds()+0.2) {
					f.Fatalf("rate_limit %s allowed %d records in %s", limit, arrived, elapsed)
				}
				return arrived >= records
			})
			verifier := stream.NewVerifier(records, nil)
			f.requireNoError(f.destination.ConsumeRecords(f.newContext(), topic, verifier.Observe))
			result := verifier.Result()
			if result != (history.VerificationResult{}) {
				f.Errorf("result = %+v", result)
			}
		}
	})
}
