package test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// partitionFunc returns the expected partition, among count, of a record from partition source.
type partitionFunc func(record *kgo.Record, source, count int32) int32

func preservePartition(_ *kgo.Record, source, _ int32) int32 { return source }

// hashPartition uses franz-go's Java-compatible partitioner as the reference.
func hashPartition(record *kgo.Record, source, count int32) int32 {
	if record.Key == nil {
		return source % count
	}
	return int32(kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(record, int(count)))
}

func (f *fixture) assertPartitioning(stream history.Stream, count int32, expectedPartition partitionFunc) {
	f.Helper()
	for _, record := range f.consumeDestination(f.topic) {
		id := history.ID(record)
		expected := expectedPartition(record, stream.PartitionOf(id), count)
		if record.Partition != expected {
			f.Fatalf("record %d is in partition %d, expected %d", id, record.Partition, expected)
		}
	}
}

func TestPartitioningModes(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		settings                     settings
		existingCount, expectedCount int32 // destination partitions
		expectedPartition            partitionFunc
	}{
		"auto with equal counts":    {settings{"transforms": "[jitter]"}, 4, 4, preservePartition},
		"auto with other counts":    {settings{"transforms": "[jitter]", "workers": "4"}, 50, 50, hashPartition},
		"auto when keys may change": {settings{"transforms": "[may_change_keys]"}, 4, 4, hashPartition},
		"key with equal counts": {
			settings{"destination.partitioning": "key", "destination.compression": "zstd"}, 4, 4, hashPartition,
		},
		"preserve expands a smaller topic": {
			settings{"destination.partitioning": "preserve", "destination.compression": "lz4"}, 2, 4, preservePartition,
		},
		"preserve keeps a larger topic": {
			settings{"destination.partitioning": "preserve", "destination.compression": "gzip"},
			7, 7,
			preservePartition,
		},
	} {
		t.Run(name, func(t *testing.T) {
			runPerClient(t, func(f *fixture) {
				stream := f.createSourceWithStream(history.Stream{Partitions: 4}, 20_000)
				f.createTopic(f.destination, f.topic, test.existingCount, nil)
				f.relayToEnd(test.settings)
				f.assertExactCopy(stream.NewVerifier(20_000, nil))
				f.assertPartitioning(stream, test.expectedCount, test.expectedPartition)
			})
		})
	}
}

// countProducerIDs counts the distinct idempotent producer ids, one per producer of the pool.
func countProducerIDs(records []*kgo.Record) int {
	ids := make(map[int64]bool)
	for _, record := range records {
		ids[record.ProducerID] = true
	}
	return len(ids)
}

func TestSpreadUsesEveryPartitionAndProducer(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		stream := f.createSourceWithStream(history.Stream{Partitions: 1}, 30_000)
		f.relayToEnd(settings{"destination.partitioning": "spread", "destination.new_topics.partitions": "8"})
		f.assertExactCopy(stream.NewVerifier(30_000, nil))
		ends, err := f.destination.ListEndOffsets(f.newContext(), f.topic)
		f.requireNoError(err)
		for partition := range int32(8) {
			if ends[partition] < 30_000/8/3 {
				f.Errorf("records are spread unevenly: %v", ends)
			}
		}
		used := countProducerIDs(f.consumeDestination(f.topic))
		if used != 4 {
			f.Errorf("%d producers wrote, expected all 4", used)
		}
	})
}

func TestUnorderedPartitionUsesTheWholePool(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		stream := f.createSourceWithStream(history.Stream{Partitions: 1}, 30_000)
		// The records are encoded again, because the source has fewer batches than the pool has producers.
		f.relayToEnd(settings{"ordering": "none", "destination.producers": "5", "destination.compression": "snappy"})
		result := f.verifyDestination(stream.NewVerifier(30_000, nil))
		if result != (history.VerificationResult{Reordered: result.Reordered, Stale: result.Stale}) {
			f.Errorf("result = %+v, expected only reordering", result)
		}
		used := countProducerIDs(f.consumeDestination(f.topic))
		if used != 5 {
			f.Errorf("%d producers wrote, expected all 5", used)
		}
	})
}

func TestAutoKeepsItsRuleWhenCountsChange(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		stream := f.createSourceWithStream(history.Stream{Partitions: 3}, 3000)
		f.relayToEnd(nil)
		f.expandTopic(f.destination, 5)
		f.produce(stream.Records(3000, 6000))
		f.relayToEnd(nil)
		f.assertExactCopy(stream.NewVerifier(6000, nil))
		f.assertPartitioning(stream, 5, preservePartition)
	})
}

// expandSourceAndProduce expands the source from 2 to 6 partitions, and immediately produces to all of them.
func expandSourceAndProduce(f *fixture) history.Stream {
	f.expandTopic(f.source, 6)
	stream := history.Stream{Partitions: 6}
	f.produce(stream.Records(0, 600))
	return stream
}

func TestAddedPartitionsStartAtTheirBeginning(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.createSourceWithStream(history.Stream{Partitions: 2}, 0)
		f.startRelay(settings{"source.start": "latest", "source.refresh_interval": "1s"}).
			waitForOutput(logevent.PartitionsAssigned)
		stream := expandSourceAndProduce(f)
		f.waitForZeroLag()
		f.assertExactCopy(stream.NewVerifier(600, nil))
		f.assertPartitioning(stream, 6, preservePartition)
	})
}

func TestExpandedSourceWaitsForADestinationThatItMayNotExpand(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.createSourceWithStream(history.Stream{Partitions: 2}, 0)
		f.createTopic(f.destination, f.topic, 2, nil)
		relay := f.startRelay(settings{"destination.create_topics": "false", "source.refresh_interval": "1s"}).
			waitForOutput(logevent.PartitionsAssigned)
		stream := expandSourceAndProduce(f)
		relay.waitForOutput(logevent.MissingPartition)
		f.expandTopic(f.destination, 6)
		f.waitForZeroLag()
		f.assertExactCopy(stream.NewVerifier(600, nil))
		f.assertPartitioning(stream, 6, preservePartition)
	})
}
