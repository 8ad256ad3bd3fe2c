package test

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

// forwardingCase is a source topic with batches that a destination would reject or store wrongly, if they were
// forwarded as they are.
type forwardingCase struct {
	sourceSettings, destinationSettings settings
	produce                             func(*batchSource)
	isOmitted                           func(*kgo.Record) bool // selects source records that must not arrive
}

const (
	timestampTypeKey = "message.timestamp.type"
	logAppendTime    = "LogAppendTime"
)

// listForwardingCases returns the cases by topic suffix.
func listForwardingCases() map[string]forwardingCase {
	const innerOffset = batchRecords + 5 // in the second batch
	appendTime := settings{timestampTypeKey: logAppendTime}
	produceThree := func(s *batchSource) { s.produceBatches(3) }
	produceReencoded := func(s *batchSource) { s.produceBatch(s.generateRecords(batchRecords)) }
	produceAroundInnerOffset := func(s *batchSource) {
		produceReencoded(s)
		produceReencoded(s)
		s.produceBatches(1)
	}
	return map[string]forwardingCase{
		"consecutive":  {produce: produceThree},
		"small":        {produce: produceSmallBatchesBetweenLarge},
		"transactions": {produce: produceInterleavedTransactions},
		"compacted": {
			sourceSettings: settings{
				"cleanup.policy": "compact", "segment.ms": "60000", "min.cleanable.dirty.ratio": "0",
			},
			produce: produceAndCompact,
		},
		"append-time-source":      {sourceSettings: appendTime, produce: produceReencoded},
		"append-time-destination": {destinationSettings: appendTime, produce: produceThree},
		"append-time-both": {
			sourceSettings:      appendTime,
			destinationSettings: appendTime,
			produce:             produceReencoded,
		},
		"too-large": {
			destinationSettings: settings{"max.message.bytes": "5000"},
			produce:             produceReencoded,
		},
		"null-key": {
			destinationSettings: settings{"cleanup.policy": "compact"},
			produce: func(s *batchSource) {
				rows := s.generateRows(0, batchRecords)
				rows[17].Key = nil
				s.produceBatch(rows)
			},
			isOmitted: func(record *kgo.Record) bool { return record.Key == nil },
		},
		"committed-offset": {
			produce: func(s *batchSource) {
				produceAroundInnerOffset(s)
				s.commitOffsets(s.source, s.settings["source.group"], kafkatest.Offsets{0: innerOffset})
			},
			isOmitted: func(record *kgo.Record) bool { return record.Offset < innerOffset },
		},
		"log-start-offset": {produce: func(s *batchSource) {
			produceAroundInnerOffset(s)
			s.deleteRecordsBefore(s.source, s.topic, innerOffset)
		}},
	}
}

// listCodecCases needs destination.compression auto, which forwards every compressed batch.
func listCodecCases() map[string]forwardingCase {
	return map[string]forwardingCase{
		"codecs": {produce: func(s *batchSource) {
			for name, codec := range listCodecs() {
				s.codec = codec
				if name == "none" {
					s.produceBatch(s.generateRecords(batchRecords))
				} else {
					s.produceBatches(1)
				}
			}
		}},
		// The broker recompresses with Java's xerial framing, where franz-go writes a raw snappy block.
		"xerial": {
			sourceSettings: settings{"compression.type": "snappy"},
			produce: func(s *batchSource) {
				s.produceBatches(2)
				s.produceBatch(s.generateRecords(smallBatchRecords))
			},
		},
	}
}

// listCodecs returns the codecs by their value of destination.compression.
func listCodecs() map[string]kgo.CompressionCodec {
	return map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}
}

// listOldFormatCases needs a source that stores message format v1. testOldMessageFormats covers v0 and other codecs.
func listOldFormatCases() map[string]forwardingCase {
	return map[string]forwardingCase{"magic-1": {
		sourceSettings: settings{"message.format.version": "0.10.2"},
		produce: func(s *batchSource) {
			records := s.generateRecords(batchRecords)
			for _, record := range records {
				record.Headers = nil // v1 has none
			}
			s.produce(slices.Values(records), kgo.ProducerBatchCompression(s.codec), kgo.DisableIdempotentWrite())
		},
	}}
}

func produceSmallBatchesBetweenLarge(s *batchSource) {
	for range 2 {
		s.produceBatch(s.generateRecords(smallBatchRecords))
		s.produceBatch(s.generateRecords(smallBatchRecords))
		s.produceBatches(1)
	}
}

// produceInterleavedTransactions commits one transaction and aborts two, in the opposite order of their first offsets.
func produceInterleavedTransactions(s *batchSource) {
	plain := s.producer
	producers := []*kafkatest.BatchProducer{s.newProducer(), s.newProducer(), s.newProducer()}
	committed := producers[1]
	for _, producer := range producers {
		s.requireNoError(producer.BeginTransaction(s.newContext()))
	}
	for range 2 {
		for _, s.producer = range producers {
			if s.producer == committed {
				s.produceBatches(1)
			} else {
				s.produceBatch(s.generateRecords(batchRecords))
			}
		}
	}
	s.producer = plain
	s.produceBatches(1)
	for _, producer := range slices.Backward(producers) {
		s.requireNoError(producer.EndTransaction(s.newContext(), producer == committed))
	}
	s.waitUntil("every transaction has its marker", func() bool {
		stable, err := s.source.Admin.ListCommittedOffsets(s.Context(), s.topic)
		return err == nil && stable[s.topic][0].Offset == int64(s.recordCount+len(producers))
	})
}

// generateRows returns count records with consecutive keys from firstKey, and no tombstone. Their timestamps are
// recent, since a broker expires producers by timestamp.
func (s *batchSource) generateRows(firstKey, count int) []*kgo.Record {
	rows := s.generateRecords(count)
	for index, row := range rows {
		row.Key = fmt.Append(nil, firstKey+index)
		row.Value = append(row.Value, '.')
		row.Timestamp = time.Now().Add(-time.Hour)
	}
	return rows
}

// produceAndCompact has the log cleaner leave a batch with gaps, an empty batch and a batch with a delete horizon.
func produceAndCompact(s *batchSource) {
	s.produceBatch(s.generateRows(0, 2*batchRecords))
	s.produceBatch(s.generateRows(2*batchRecords, batchRecords))
	s.producer = s.newProducer() // the cleaner keeps the header of the previous producer's last batch
	s.produceForwardedBatch(s.generateRows(batchRecords/2, batchRecords))
	withTombstone := s.generateRows(2*batchRecords, batchRecords)
	withTombstone[7].Value = nil
	s.produceForwardedBatch(withTombstone)
	nextSegment := s.generateRows(3*batchRecords, 1)
	nextSegment[0].Timestamp = time.Now()
	s.produceBatch(nextSegment)

	var batches []kafkatest.Batch
	s.waitUntil("the source is compacted", func() bool {
		batches, _ = s.source.FetchBatches(s.Context(), s.topic) // can fail while the cleaner replaces the segment
		return len(batches) == 5 && batches[0].HasGaps() && batches[1].NumRecords == 0
	})
	if s.source == shared.source && batches[3].Flags() != kafkatest.DeleteHorizonFlag { // Kafka 2.7 has no such flag
		s.Fatalf("flags of the batch with a tombstone = %#x, expected the delete horizon", batches[3].Flags())
	}
}
