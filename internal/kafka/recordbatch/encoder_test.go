package recordbatch_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

func allocateBuffer(byteCount int) []byte { return make([]byte, 0, byteCount) }

func generateRandomBytes(count int) []byte {
	data := make([]byte, count)
	requireValue(rand.NewChaCha8([32]byte{}).Read(data))
	return data
}

// assertSealsCorrectly seals batch, and checks that a broker would accept it and a consumer would read records from it.
func assertSealsCorrectly(t *testing.T, reference oracle, batch recordbatch.Batch, records []consumedRecord) {
	t.Helper()
	producer := recordbatch.Producer{ID: 1<<40 + 7, Epoch: 300, IsTransactional: len(records)%2 == 0}
	batch.Seal(recordbatch.Producer{ID: 2, IsTransactional: true}, 1) // a retry with a new epoch seals again
	batch.Seal(producer, 70_000)
	for index := range records {
		records[index].offset = int64(index)
	}
	assertSameConsumption(t, consumption{records, int64(len(records)), nil}, reference.consume(fetch{data: batch.Data}))

	var header kmsg.RecordBatch
	requireNoError(header.ReadFrom(batch.Data))
	attributes := int16(batch.Codec())
	if producer.IsTransactional {
		attributes |= transactionalFlag
	}
	if header.PartitionLeaderEpoch != -1 || header.Attributes != attributes || header.FirstSequence != 70_000 ||
		header.ProducerID != producer.ID || header.ProducerEpoch != producer.Epoch ||
		header.MaxTimestamp != batch.MaxTimestamp || int(header.Length) != len(batch.Data)-lengthEnd {
		header.Records = nil
		t.Fatalf("the header is %+v, expected attributes %#x and %+v", header, attributes, producer)
	}
}

func TestEncoderMatchesFranzGo(t *testing.T) {
	reference := newOracle()
	var encoder recordbatch.Encoder
	for seed := range uint64(25) {
		t.Run("seed="+strconv.FormatUint(seed, 10), func(t *testing.T) {
			generator := newLogGenerator(seed, []compression{noCompression()}, 20_000)
			records := reference.consume(generator.generateFetch(20)).records
			last := consumedRecord{timestamp: math.MaxInt64, value: make([]byte, 1000)}
			if seed < 5 { // several blocks, of which one is incompressible
				last.key = generateRandomBytes(140_000)
			}
			records = append(records, last, consumedRecord{timestamp: -1})
			codec := recordbatch.Codec(seed % 5)
			batch := encoder.Encode(convertToOutputs(records), codec, allocateBuffer)
			if batch.Codec() != codec || batch.MaxTimestamp != last.timestamp || len(batch.Data) != cap(batch.Data) {
				t.Fatalf("codec %s, MaxTimestamp %d, %d of %d bytes used; expected %s, %d and all",
					batch.Codec(), batch.MaxTimestamp, len(batch.Data), cap(batch.Data), codec, last.timestamp)
			}
			assertSealsCorrectly(t, reference, batch, records)
		})
	}
}

func TestIncompressibleRecordsAreLeftUncompressed(t *testing.T) {
	var encoder recordbatch.Encoder
	records := []consumedRecord{{value: generateRandomBytes(200)}}
	for codec := range recordbatch.Zstd + 1 {
		batch := encoder.Encode(convertToOutputs(records), codec, allocateBuffer)
		if batch.Codec() != recordbatch.None {
			t.Errorf("the codec is %s, expected none", batch.Codec())
		}
		assertSealsCorrectly(t, newOracle(), batch, records)
	}
}

func TestZeroTimestampBecomesTheCurrentTime(t *testing.T) {
	var encoder recordbatch.Encoder
	before := time.Now().UnixMilli()
	batch := encoder.Encode([]*record.Record{{}}, recordbatch.None, allocateBuffer)
	if batch.MaxTimestamp < before || batch.MaxTimestamp > time.Now().UnixMilli() {
		t.Fatalf("MaxTimestamp is %d, expected about %d", batch.MaxTimestamp, before)
	}
	assertSealsCorrectly(t, newOracle(), batch, []consumedRecord{{timestamp: batch.MaxTimestamp}})
}

func TestForwardedBatchKeepsItsRecords(t *testing.T) {
	reference := newOracle()
	decoder := recordbatch.NewDecoder(maxDecompressedBytes)
	forwardedCount := 0
	for _, batch := range scanBatches(newLogGenerator(1, listCompressions(), 200).generateFetch(200).data) {
		original := bytes.Clone(batch.Data)
		source := reference.consume(fetch{data: original})
		var header kmsg.RecordBatch
		isFinal := original[magicIndex] == 2 && header.ReadFrom(original) == nil &&
			header.NumRecords == header.LastOffsetDelta+1 && header.Attributes&logAppendTimeFlag == 0
		if batch.HasFinalRecords() != isFinal {
			t.Fatalf("HasFinalRecords is %t for %x", !isFinal, original)
		}
		if !isFinal {
			continue
		}
		forwardedCount++
		assertSealsCorrectly(t, reference, batch, reference.consume(fetch{data: original}).records)
		if !bytes.Equal(batch.Data[headerSize:], original[headerSize:]) {
			t.Fatal("Seal changed the bytes of the records")
		}
		// A batch that the destination rejects is decoded after Seal.
		var target record.Batch
		requireNoError(decoder.Open(batch, 0))
		requireNoError(decoder.ReadRecords(&target, noLimits().maxRecords, noLimits().maxBytes))
		assertSameRecords(t, convertInputs(&target), source.records)
	}
	if forwardedCount < 20 {
		t.Fatalf("forwarded %d batches, expected at least 20", forwardedCount)
	}
}

func TestSelectCodec(t *testing.T) {
	for _, test := range []struct {
		setting  string
		source   recordbatch.Codec
		expected string
	}{
		{"none", recordbatch.Zstd, "none"},
		{"lz4", recordbatch.Gzip, "lz4"},
		{"auto", recordbatch.None, "snappy"},
		{"auto", recordbatch.LZ4, "snappy"},
		{"auto", recordbatch.Gzip, "gzip"},
		{"auto", recordbatch.Zstd, "zstd"},
	} {
		actual := recordbatch.SelectCodec(test.setting, test.source)
		if actual.String() != test.expected {
			t.Errorf("SelectCodec(%q, %s) is %s, expected %s", test.setting, test.source, actual, test.expected)
		}
	}
}
