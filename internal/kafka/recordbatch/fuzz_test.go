package recordbatch_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
)

func FuzzConsume(f *testing.F) {
	for index, format := range listCompressions() {
		for seed := range 3 {
			input := newLogGenerator(uint64(3*index+seed), []compression{format}, 24).generateFetch(2 + 2*seed)
			aborted := append(input.aborted, recordbatch.AbortedTransaction{ProducerID: -2})[0]
			f.Add(input.data, input.offset, aborted.ProducerID, aborted.FirstOffset, uint8(seed))
		}
	}
	reference := newOracle()
	decoder := recordbatch.NewDecoder(maxDecompressedBytes)
	f.Fuzz(func(t *testing.T, data []byte, offset, abortedProducerID, abortedOffset int64, maxRecords uint8) {
		input := fetch{
			data:    bytes.Clone(data),
			aborted: []recordbatch.AbortedTransaction{{ProducerID: abortedProducerID, FirstOffset: abortedOffset}},
			offset:  max(offset, 0),
		}
		assertConsistentWithOracle(t, reference, decoder, input, readLimits{1 + int(maxRecords), 200})
	})
}

func TestMutatedBatchIsRejectedOrReadLikeFranzGo(t *testing.T) {
	reference := newOracle()
	decoder := recordbatch.NewDecoder(maxDecompressedBytes)
	records := []kmsg.Record{
		{Key: []byte("k"), Headers: []kmsg.Header{{Key: "h"}, {Value: []byte("v")}}},
		{Value: make([]byte, 64), TimestampDelta64: math.MinInt64},
	}
	for _, entry := range [][]byte{
		buildDenseBatch(4, records, noCompression()),
		buildDenseBatch(4, records, listCompressions()[recordbatch.LZ4]),
		buildLegacyMessage(kmsg.MessageV1{Offset: 4, Magic: 1, Value: []byte("v")}),
	} {
		for bit := range 8 * len(entry) {
			input := fetch{data: bytes.Clone(entry), offset: 4}
			input.data[bit/8] ^= 1 << (bit % 8)
			assertConsistentWithOracle(t, reference, decoder, input, noLimits())
		}
	}
}

// assertConsistentWithOracle repairs the checksums of input, so that its records are reached. It allows an error where
// franz-go has none, but no different or skipped records.
func assertConsistentWithOracle(
	t *testing.T,
	reference oracle,
	decoder *recordbatch.Decoder,
	input fetch,
	limits readLimits,
) {
	t.Helper()
	for _, entry := range splitEntries(input.data) {
		completeEntry(entry)
	}
	actual := consume(t, decoder, input, limits)
	if actual.err != nil {
		// Compare the entries up to the one that failed, so that franz-go does not decompress what follows it.
		input.data = truncateAfterFailure(t, input)
	}
	if _, ok := errors.AsType[recordbatch.TooLargeError](actual.err); ok || hasKnownDifference(reference, input) {
		return
	}
	expected := reference.consume(input)
	if actual.err != nil {
		count := min(len(actual.records), len(expected.records))
		assertSameRecords(t, actual.records, expected.records[:count])
		if count < len(expected.records) && expected.records[count].offset < actual.nextOffset {
			t.Fatalf("the next offset %d skips offset %d", actual.nextOffset, expected.records[count].offset)
		}
		return
	}
	if actual.nextOffset == input.offset {
		expected.err = nil // franz-go reports a response without progress as an error
	}
	assertSameConsumption(t, actual, expected)
}

// truncateAfterFailure returns the shortest sequence of entries on which consume fails.
func truncateAfterFailure(t *testing.T, input fetch) []byte {
	t.Helper()
	decoder := recordbatch.NewDecoder(maxDecompressedBytes)
	entries := splitEntries(input.data)
	input.data = nil
	for _, entry := range entries {
		input.data = append(input.data, entry...)
		if consume(t, decoder, input, noLimits()).err != nil {
			break
		}
	}
	return input.data
}

// hasKnownDifference reports whether input has a malformed entry that the package deliberately reads unlike franz-go.
func hasKnownDifference(reference oracle, input fetch) bool {
	return slices.ContainsFunc(splitEntries(input.data), func(entry []byte) bool {
		err := reference.consume(fetch{data: entry}).err
		if errors.Is(err, lz4.ErrInvalidHeaderChecksum) || errors.Is(err, lz4.ErrInvalidFrameChecksum) {
			return true // the checksum of the batch replaces those of LZ4
		}
		var header kmsg.RecordBatch
		if header.ReadFrom(entry) != nil || header.Magic != 2 {
			// A message of an old format is not decompressed if it ends before the fetch offset.
			return err != nil && int64(binary.BigEndian.Uint64(entry)) < input.offset
		}
		if header.Attributes&0x80 != 0 {
			return true // Kafka ignores this bit, with which franz-go marks a record that has no timestamp
		}
		// A control batch is not decoded. As in Kafka's Java client, an abort covers the batch that it begins in.
		return header.Attributes&controlFlag != 0 && err != nil ||
			slices.ContainsFunc(input.aborted, func(aborted recordbatch.AbortedTransaction) bool {
				delta := aborted.FirstOffset - header.FirstOffset
				return delta > 0 && delta <= int64(header.LastOffsetDelta)
			})
	})
}
