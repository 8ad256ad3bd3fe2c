package test

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
)

// Record counts of batches of a batchSource. A batch is forwarded only from 4 KiB on the wire.
const (
	smallBatchRecords = 3
	batchRecords      = 40 // about 7.5 KiB compressed, and 11 KiB uncompressed
)

// unmergedBatchSize is a batch_size of less than two such batches, so the relay does not merge them when they queue up.
const unmergedBatchSize = "16KiB"

// batchSource writes a stream to a source topic of one partition, in batches whose boundaries the test chooses.
type batchSource struct {
	*fixture
	stream      history.Stream
	producer    *kafkatest.BatchProducer
	codec       kgo.CompressionCodec
	recordCount int
	// forwardedOffsets holds the base offsets of the batches that the relay must forward whole.
	forwardedOffsets []int64
}

// createBatchSource creates the fixture's source topic.
func (f *fixture) createBatchSource(topicSettings settings) *batchSource {
	f.Helper()
	f.createTopic(f.source, f.topic, 1, topicSettings)
	source := &batchSource{
		fixture: f,
		stream:  history.Stream{Partitions: 1, RandomPadding: 200, ZeroPadding: 100},
		// The relay never compresses at this level, which the gzip header records. So it cannot reproduce a payload.
		codec: kgo.GzipCompression().WithLevel(9),
	}
	source.producer = source.newProducer()
	return source
}

func (s *batchSource) newProducer() *kafkatest.BatchProducer {
	s.Helper()
	producer, err := s.source.NewBatchProducer(s.topic)
	s.requireNoError(err)
	s.Cleanup(producer.Close)
	return producer
}

// generateRecords returns the next count records of the stream.
func (s *batchSource) generateRecords(count int) []*kgo.Record {
	s.recordCount += count
	return slices.Collect(s.stream.Records(s.recordCount-count, s.recordCount))
}

func (s *batchSource) produceBatch(records []*kgo.Record) (baseOffset int64) {
	s.Helper()
	baseOffset, err := s.producer.ProduceBatch(s.newContext(), s.codec, records)
	s.requireNoError(err)
	return baseOffset
}

// produceForwardedBatch produces a batch that assertForwardedBatches expects at the destination.
func (s *batchSource) produceForwardedBatch(records []*kgo.Record) {
	s.Helper()
	s.forwardedOffsets = append(s.forwardedOffsets, s.produceBatch(records))
}

// produceBatches produces count batches that are expected to be forwarded.
func (s *batchSource) produceBatches(count int) {
	s.Helper()
	for range count {
		s.produceForwardedBatch(s.generateRecords(batchRecords))
	}
}

func (s *batchSource) newVerifier() *history.Verifier {
	return s.stream.NewVerifier(s.recordCount, nil)
}

func (f *fixture) fetchBatches(cluster *kafkatest.Cluster, topic string) []kafkatest.Batch {
	f.Helper()
	batches, err := cluster.FetchBatches(f.newContext(), topic)
	f.requireNoError(err)
	return batches
}

// countForwardedRecords returns the number of records in the batches of forwardedOffsets, and in those of them whose
// payload topic does not store.
func (s *batchSource) countForwardedRecords(cluster *kafkatest.Cluster, topic string) (totalCount, missingCount int) {
	s.Helper()
	if len(s.forwardedOffsets) == 0 {
		return 0, 0
	}
	originals := s.fetchBatches(s.source, s.topic)
	copies := s.fetchBatches(cluster, topic)
	for _, offset := range s.forwardedOffsets {
		index := slices.IndexFunc(originals, func(batch kafkatest.Batch) bool { return batch.FirstOffset == offset })
		if index < 0 {
			s.Fatalf("source topic %s has no batch at offset %d", s.topic, offset)
		}
		totalCount += int(originals[index].NumRecords)
		if !slices.ContainsFunc(copies, originals[index].HasSamePayload) {
			missingCount += int(originals[index].NumRecords)
		}
	}
	return totalCount, missingCount
}

func (p process) fetchForwardingCounts(source *batchSource) kafkatest.ForwardingCounts {
	p.fixture.Helper()
	counts, err := p.FetchForwardingCounts(p.fixture.newContext(), source.topic)
	p.fixture.requireNoError(err)
	return counts
}

// assertForwardedBatches checks that topic stores the payload of each batch in source.forwardedOffsets, and returns
// their record count. It allows those that the relay reports as re-encoded for a slow link, as on a loaded machine.
func (p process) assertForwardedBatches(source *batchSource, cluster *kafkatest.Cluster, topic string) int {
	p.fixture.Helper()
	totalCount, missingCount := source.countForwardedRecords(cluster, topic)
	counts := p.fetchForwardingCounts(source)
	if missingCount > counts.CountSlowLink() {
		p.fixture.Errorf("%s lacks the source payload of %d of %d records; the relay reports %+v",
			topic, missingCount, totalCount, counts)
	}
	return totalCount
}

// assertForwardedCount checks the relay's counter, with the same allowance as assertForwardedBatches.
func (p process) assertForwardedCount(source *batchSource, expected int) {
	p.fixture.Helper()
	counts := p.fetchForwardingCounts(source)
	if counts.Forwarded < expected-counts.CountSlowLink() || counts.Forwarded > expected {
		p.fixture.Errorf("the relay reports %+v for %s, expected %d forwarded records", counts, source.topic, expected)
	}
}

// cloneForSourceTopic returns a fixture for one of several source topics, which f's relay reads in f's group.
func (f *fixture) cloneForSourceTopic(suffix string) *fixture {
	clone := f.cloneFixture("-"+suffix, f.client)
	clone.settings["source.group"] = f.settings["source.group"]
	f.settings["source.topics"] = ""
	f.settings["source.topic_pattern"] = f.topic + "-[a-z0-9-]+"
	return clone
}
