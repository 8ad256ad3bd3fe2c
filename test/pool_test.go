package test

import (
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

func TestPoolGrowsOverASlowLinkWithoutLossOrReordering(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		// 4 connections carry 2 MB/s, so this is a backlog of 40 s.
		const recordCount = 100_000
		f.binary = shared.stockBinary
		stream := f.createSourceWithStream(history.Stream{Partitions: 12, RandomPadding: 1000}, recordCount)
		f.Cleanup(f.deleteTopics)
		proxy := f.useProxy("destination")
		proxy.SetLatency(200 * time.Millisecond)
		relay := f.startRelay(settings{"memory_limit": "160MiB"}).waitForOutput(logevent.PoolResized)
		f.waitUntil("a partition has moved to a new producer", func() bool {
			metrics := relay.scrapeMetrics()
			return metrics("producers{") > 4 &&
				metrics(`producer_acknowledged_records_total{destination="destination",producer="4`) > 0
		})
		proxy.CloseConnections()
		proxy.ClearFaults()
		f.waitForZeroLag()
		f.assertExactCopy(stream.NewVerifier(recordCount, nil))
	})
}
