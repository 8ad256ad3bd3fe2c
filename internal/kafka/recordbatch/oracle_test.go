package recordbatch_test

import (
	"bytes"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

const maxDecompressedBytes = 4 << 20

// fetch is one partition of a fetch response, with the offset that was requested.
type fetch struct {
	data    []byte
	aborted []recordbatch.AbortedTransaction
	offset  int64
}

type consumedRecord struct {
	offset, timestamp int64
	key, value        []byte
	headers           []record.Header
}

// consumption is what a consumer has read from a fetch, up to err if that is not nil.
type consumption struct {
	records    []consumedRecord
	nextOffset int64
	err        error
}

type readLimits struct{ maxRecords, maxBytes int }

func noLimits() readLimits { return readLimits{math.MaxInt, math.MaxInt} }

// oracle reads a fetch with franz-go.
type oracle struct{ decompressor kgo.Decompressor }

func newOracle() oracle { return oracle{kgo.DefaultDecompressor()} }

func (o oracle) consume(input fetch) (result consumption) {
	// franz-go returns an error for a response with only a partial batch, which for a Scanner is the fetcher's concern.
	completeBytes := len(slices.Concat(splitEntries(input.data)...))
	partition := kmsg.FetchResponseTopicPartition{RecordBatches: input.data[:completeBytes]}
	for _, aborted := range input.aborted {
		partition.AbortedTransactions = append(partition.AbortedTransactions,
			kmsg.FetchResponseTopicPartitionAbortedTransaction{
				ProducerID:  aborted.ProducerID,
				FirstOffset: aborted.FirstOffset,
			})
	}
	options := kgo.ProcessFetchPartitionOpts{Offset: input.offset, IsolationLevel: kgo.ReadCommitted()}
	fetched, nextOffset := kgo.ProcessFetchPartition(options, &partition, o.decompressor, nil)
	for _, source := range fetched.Records {
		converted := consumedRecord{source.Offset, source.Timestamp.UnixMilli(), source.Key, source.Value, nil}
		if source.Attrs.TimestampType() < 0 {
			converted.timestamp = -1
		}
		for _, header := range source.Headers {
			converted.headers = append(converted.headers, record.Header(header))
		}
		result.records = append(result.records, converted)
	}
	result.nextOffset = nextOffset
	result.err = fetched.Err
	return result
}

// consume reads a fetch with a Scanner and decoder. The records are valid until the next call with that decoder.
func consume(t *testing.T, decoder *recordbatch.Decoder, input fetch, limits readLimits) (result consumption) {
	t.Helper()
	decoder.Recycle()
	scanner := recordbatch.NewScanner(input.data, slices.Clone(input.aborted), input.offset, -1)
	for {
		result.nextOffset = scanner.NextOffset
		batch, found, err := scanner.Next()
		if !found {
			return consumption{result.records, scanner.NextOffset, err}
		}
		result.err = decoder.Open(batch, scanner.NextOffset)
		for result.err == nil && decoder.HasRecords() {
			var target record.Batch
			result.err = decoder.ReadRecords(&target, limits.maxRecords, limits.maxBytes)
			assertRespectsLimits(t, &target, limits, decoder.HasRecords())
			result.records = append(result.records, convertInputs(&target)...)
			if decoder.HasRecords() && decoder.NextOffset() != result.records[len(result.records)-1].offset+1 {
				t.Fatalf("NextOffset is %d after %+v", decoder.NextOffset(), result.records[len(result.records)-1])
			}
		}
		if result.err != nil {
			return result
		}
		scanner.Advance(&batch)
	}
}

// assertRespectsLimits allows the last record to exceed maxBytes.
func assertRespectsLimits(t *testing.T, target *record.Batch, limits readLimits, hasUnreadRecords bool) {
	t.Helper()
	recordCount, byteCount := target.InputTotals()
	if hasUnreadRecords && recordCount < limits.maxRecords && byteCount < limits.maxBytes {
		t.Fatalf("stopped after %d records with %d bytes, expected to reach %+v", recordCount, byteCount, limits)
	}
	if recordCount > limits.maxRecords ||
		recordCount > 0 && byteCount-target.Inputs()[recordCount-1].Size() >= limits.maxBytes {
		t.Fatalf("read %d records with %d bytes, expected at most %+v", recordCount, byteCount, limits)
	}
}

func convertInputs(batch *record.Batch) (records []consumedRecord) {
	for index := range batch.Inputs() {
		input := &batch.Inputs()[index]
		records = append(
			records,
			consumedRecord{
				batch.InputOffset(input),
				input.Timestamp.UnixMilli(),
				input.Key,
				input.Value,
				input.Headers,
			},
		)
	}
	return records
}

func convertToOutputs(records []consumedRecord) (outputs []*record.Record) {
	for _, source := range records {
		outputs = append(outputs, &record.Record{
			Key:       source.key,
			Value:     source.value,
			Headers:   source.headers,
			Timestamp: time.UnixMilli(source.timestamp),
		})
	}
	return outputs
}

func isSameField(x, y []byte) bool { return bytes.Equal(x, y) && (x == nil) == (y == nil) }

func isSameRecord(x, y consumedRecord) bool {
	return x.offset == y.offset && x.timestamp == y.timestamp &&
		isSameField(x.key, y.key) && isSameField(x.value, y.value) &&
		slices.EqualFunc(x.headers, y.headers, func(x, y record.Header) bool {
			return x.Key == y.Key && isSameField(x.Value, y.Value)
		})
}

func assertSameRecords(t *testing.T, actual, expected []consumedRecord) {
	t.Helper()
	for index := range min(len(actual), len(expected)) {
		if !isSameRecord(actual[index], expected[index]) {
			t.Fatalf("record %d is %#v, expected %#v", index, actual[index], expected[index])
		}
	}
	if len(actual) != len(expected) {
		t.Fatalf("read %d records, expected %d", len(actual), len(expected))
	}
}

func assertSameConsumption(t *testing.T, actual, expected consumption) {
	t.Helper()
	if actual.err != nil || expected.err != nil {
		t.Fatalf("the error is %v, and that of franz-go %v", actual.err, expected.err)
	}
	assertSameRecords(t, actual.records, expected.records)
	if actual.nextOffset != expected.nextOffset {
		t.Fatalf("the next offset is %d, expected %d", actual.nextOffset, expected.nextOffset)
	}
}

// scanBatches returns the batches of valid data.
func scanBatches(data []byte) (batches []recordbatch.Batch) {
	scanner := recordbatch.NewScanner(data, nil, 0, -1)
	for {
		batch, found, err := scanner.Next()
		requireNoError(err)
		if !found {
			return batches
		}
		batches = append(batches, batch)
		scanner.Advance(&batch)
	}
}
