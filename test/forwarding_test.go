package test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

func TestBatchesAreForwardedOnlyIfTheCopyIsExact(t *testing.T) {
	t.Parallel()
	t.Run("at_least_once", func(t *testing.T) { assertForwardingCases(newFixture(t, "franz"), listCodecCases()) })
	t.Run("exactly_once", func(t *testing.T) {
		f := newFixture(t, "franz")
		f.enableExactlyOnce()
		assertForwardingCases(f, listCodecCases())
	})
	// A broker validates uncompressed batches differently, and accepts some with offset gaps.
	t.Run("uncompressed", func(t *testing.T) {
		f := newFixture(t, "franz")
		f.settings["destination.compression"] = "none"
		assertForwardingCases(f, nil)
	})
}

func TestBatchAcrossTheStopOffsetIsTrimmed(t *testing.T) {
	assertLastBatchIsTrimmed(newFixture(t, "franz"))
}

func TestCorruptBatchStopsOnlyItsPartition(t *testing.T) {
	assertCorruptBatchesAreNotRelayed(newFixture(t, "franz"))
}

// testForwardingOnOldBroker repeats this file's tests with Kafka 2.7 on one side.
func testForwardingOnOldBroker(t *testing.T, old *kafkatest.Cluster) {
	var running sync.WaitGroup
	runOnSide := func(side, name string, test func(*fixture)) {
		running.Go(func() {
			t.Run(side+" "+name, func(t *testing.T) {
				f := newSerialFixture(t, "franz")
				f.useCluster(side, old)
				test(f)
			})
		})
	}
	runOnSide("source", "cases", func(f *fixture) { assertForwardingCases(f, listOldFormatCases()) })
	runOnSide("source", "stop offset", assertLastBatchIsTrimmed)
	runOnSide("destination", "cases", func(f *fixture) { assertForwardingCases(f, listCodecCases()) })
	runOnSide("destination", "corruption", assertCorruptBatchesAreNotRelayed)
	runOnSide("destination", "exactly_once", func(f *fixture) {
		f.enableExactlyOnce()
		assertForwardingCases(f, nil)
	})
	running.Wait()
}

// assertForwardingCases relays the topics of listForwardingCases and extraCases with one process.
func assertForwardingCases(f *fixture, extraCases map[string]forwardingCase) {
	cases := listForwardingCases()
	maps.Copy(cases, extraCases)
	sources := make(map[string]*batchSource)
	for name, test := range cases {
		source := f.cloneForSourceTopic(name).createBatchSource(test.sourceSettings)
		if f.settings["destination.compression"] == "none" {
			source.codec = kgo.NoCompression()
		}
		f.createTopic(f.destination, source.topic, 1, test.destinationSettings)
		test.produce(source)
		sources[name] = source
	}
	relay := f.startRelay(settings{
		"source.start":               "earliest",
		"on_error":                   "skip",
		"destination.allow_mismatch": "retention,timestamp_type",
		"destination.batch_size":     unmergedBatchSize,
	})
	for _, source := range sources {
		source.waitForZeroLag()
	}
	for name, test := range cases {
		source := sources[name]
		test.assertRecords(source)
		test.assertBatchHeaders(source)
		relay.assertForwardedCount(source, relay.assertForwardedBatches(source, f.destination, source.topic))
	}
}

func (f *fixture) isExactlyOnce() bool { return f.settings["guarantee"] == "exactly_once" }

// assertRecords compares the destination with what a read_committed consumer of the source receives.
func (c forwardingCase) assertRecords(s *batchSource) {
	s.Helper()
	var expected []*kgo.Record
	s.requireNoError(s.source.ConsumeRecords(s.newContext(), s.topic, func(record *kgo.Record) {
		if c.isOmitted == nil || !c.isOmitted(record) {
			expected = append(expected, record)
		}
	}))
	actual := s.consumeDestination(s.topic)
	if c.destinationSettings[timestampTypeKey] == logAppendTime {
		for _, record := range slices.Concat(actual, expected) {
			record.Timestamp = time.Time{}
		}
	}
	if len(expected) == 0 || !slices.EqualFunc(actual, expected, history.EqualRecords) {
		s.Errorf("the %d records of %s differ from the %d expected", len(actual), s.topic, len(expected))
	}
}

// assertBatchHeaders checks that no flag, offset gap or producer id of the source has reached the destination.
func (c forwardingCase) assertBatchHeaders(s *batchSource) {
	s.Helper()
	var expectedFlags int16
	if c.destinationSettings[timestampTypeKey] == logAppendTime {
		expectedFlags |= kafkatest.LogAppendTimeFlag
	}
	if s.isExactlyOnce() {
		expectedFlags |= kafkatest.TransactionalFlag
	}
	for _, batch := range s.fetchBatches(s.destination, s.topic) {
		if s.isExactlyOnce() && batch.Flags()&kafkatest.ControlFlag != 0 {
			continue // a marker of the relay's own transaction
		}
		hasOwnProducerID := batch.ProducerID >= 0 && batch.ProducerID < kafkatest.MinUnassignedProducerID
		if batch.Flags() != expectedFlags || batch.HasGaps() || !hasOwnProducerID {
			batch.Records = nil
			s.Errorf("%s has the batch %+v, expected flags %#x, no offset gaps and the relay's producer id",
				s.topic, batch, expectedFlags)
		}
	}
}

func assertLastBatchIsTrimmed(f *fixture) {
	const stopOffset = 2*batchRecords - 5
	source := f.createBatchSource(nil)
	source.produceBatches(1)
	source.produceBatch(source.generateRecords(batchRecords))
	f.relayToEnd(settings{"source.until": source.stream.Record(stopOffset).Timestamp.Format(time.RFC3339Nano)})
	f.assertExactCopy(source.stream.NewVerifier(stopOffset, nil))
	// A producer's first batch is forwarded however slow the link is.
	_, missingCount := source.countForwardedRecords(f.destination, f.topic)
	if missingCount > 0 {
		f.Errorf("the first batch, of %d records, was not forwarded", missingCount)
	}
}

func assertCorruptBatchesAreNotRelayed(f *fixture) {
	// Each edit is its own inverse, so a second call restores the batch.
	edits := map[string]func(*kafkatest.Batch){
		// The destination would accept this batch with a new checksum, and every timestamp would be wrong.
		"wrong-crc": func(batch *kafkatest.Batch) { batch.FirstTimestamp ^= 1 },
		"undecodable": func(batch *kafkatest.Batch) {
			batch.Records[0] ^= 0xff // in the magic number of the lz4 frame
			batch.UpdateChecksum()
		},
	}
	corrupt := make(map[string]*batchSource)
	for name, edit := range edits {
		source := f.cloneForSourceTopic(name).createBatchSource(nil)
		source.codec = kgo.Lz4Compression()
		source.produceBatches(3)
		f.requireNoError(f.source.EditStoredBatch(source.topic, 1, edit))
		corrupt[name] = source
	}
	intact := f.cloneForSourceTopic("intact").createBatchSource(nil)
	f.settings["on_error"] = "skip" // which must not apply to a corrupt batch
	relay := f.startRelay(nil)
	for _, source := range corrupt {
		relay.waitForResponse("/readyz", http.StatusServiceUnavailable,
			fmt.Sprintf("%s in %s[0] at offset %d", logevent.CorruptBatch, source.topic, batchRecords))
	}
	intact.produceBatches(2)
	intact.waitForZeroLag()
	intact.assertExactCopy(intact.newVerifier())
	relay.stopGracefully()

	f.startRelay(settings{"stop_at_end": "true"}).assertExitCode(1)
	for name, source := range corrupt {
		source.assertExactCopy(source.stream.NewVerifier(batchRecords, nil))
		committed := source.fetchCommitted()[0]
		if committed != batchRecords {
			f.Errorf("committed offset of %s = %d, expected %d", source.topic, committed, batchRecords)
		}
		f.requireNoError(f.source.EditStoredBatch(source.topic, 1, edits[name]))
	}
	f.relayToEnd(nil)
	for _, source := range corrupt {
		source.assertExactCopy(source.newVerifier())
	}
}
