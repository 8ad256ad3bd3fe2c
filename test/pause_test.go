package test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

func TestRejectedRecordPausesOnlyItsPartitionUntilItIsSkipped(t *testing.T) {
	t.Parallel()
	for name, configure := range map[string]func(*fixture){
		"at_least_once": func(*fixture) {},
		"exactly_once":  (*fixture).enableExactlyOnceWithoutAborts,
	} {
		t.Run(name, func(t *testing.T) {
			runPerClient(t, func(f *fixture) {
				const initialCount, recordCount = 1000, 2000
				configure(f)
				f.settings["on_error"] = "pause"
				f.createTopic(f.destination, f.topic, 2, settings{"max.message.bytes": "20000"})
				stream := f.createSourceWithStream(history.Stream{Partitions: 2}, initialCount)
				large := &kgo.Record{Value: history.Stream{Partitions: 1, RandomPadding: 30_000}.Record(1).Value}
				f.produce(slices.Values([]*kgo.Record{large}))
				f.produce(stream.Records(initialCount, recordCount))
				ends, err := f.source.ListEndOffsets(f.Context(), f.topic)
				f.requireNoError(err)
				location := fmt.Sprintf("%s/0/%d", f.topic, large.Offset)

				relay := f.startRelay(nil)
				relay.waitForLine(logevent.PausedAtBadRecord, location)
				relay.waitForResponse("/readyz", http.StatusOK, location)
				f.waitUntil("all but the rest of partition 0 is committed, which is its lag", func() bool {
					committed := f.fetchCommitted()
					return committed[0] == large.Offset && committed[1] == ends[1] &&
						relay.scrapeMetrics()("lag_records") == float64(ends[0]-large.Offset)
				})
				pausedOffset := relay.scrapeMetrics()("paused_offset")
				if pausedOffset != float64(large.Offset) {
					f.Errorf("paused_offset is %v, expected %d", pausedOffset, large.Offset)
				}
				relay.stopGracefully()

				f.startRelay(settings{"stop_at_end": "true"}).assertFailure(logevent.CopyIncomplete, location)
				deliveredCount := len(f.consumeDestination(f.topic))
				if int64(deliveredCount) != large.Offset+ends[1] {
					f.Errorf("%d records were delivered, expected %d", deliveredCount, large.Offset+ends[1])
				}

				f.settings["skip_records"] = location
				f.relayToEnd(nil).assertTotal("records_skipped", 1)
				f.assertExactCopy(stream.NewVerifier(recordCount, nil))
			})
		})
	}
}
