package test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

func TestRejectedRecordsAbortNoTransaction(t *testing.T) {
	const recordCount = 2000
	f := newFixture(t, "franz")
	f.enableExactlyOnceWithoutAborts()
	stream := history.Stream{Partitions: 1}
	f.createTopic(f.source, f.topic, 1, settings{"message.timestamp.after.max.ms": "1000000000"})
	isInvalid := func(id int) bool { return id%25 == 0 } // so the first batch of a producer is rejected too
	records := slices.Collect(stream.Records(0, recordCount))
	for id := 0; id < recordCount; id += 25 {
		switch id / 25 % 4 {
		case 0:
			records[id].Value = history.Stream{Partitions: 1, RandomPadding: 50_000}.Record(5).Value
		case 1:
			records[id].Value = make([]byte, 15_000) // its error names no record
		case 2:
			records[id].Timestamp = time.Now().AddDate(0, 0, 2)
		case 3:
			records[id].Timestamp = time.UnixMilli(int64(id))
		}
	}
	f.produce(slices.Values(records))
	maxAge := time.Since(stream.Record(0).Timestamp) + time.Hour
	f.createTopic(f.destination, f.topic, 1, settings{
		"max.message.bytes": "30000", "max.decompressed.message.bytes": "10000",
		"message.timestamp.before.max.ms": fmt.Sprint(maxAge.Milliseconds()),
		"message.timestamp.after.max.ms":  "3600000",
	})
	f.settings["destination.allow_mismatch"] = "retention"
	f.relayToEnd(settings{"dead_letter.topic": f.topic + ".dead"}).assertOutputLacks(logevent.TransactionAborted)
	f.assertExactCopy(stream.NewVerifier(recordCount, func(id int) bool { return !isInvalid(id) }))
	deadLetterCount := len(f.consumeDeadLetters())
	if deadLetterCount != recordCount/25 {
		f.Errorf("%d dead letters, expected %d", deadLetterCount, recordCount/25)
	}
}
