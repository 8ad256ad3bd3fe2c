package recordbatch_test

import (
	"bytes"
	"errors"
	"math"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

func TestScannerAndDecoderMatchFranzGo(t *testing.T) {
	compressions := listCompressions()
	reference := newOracle()
	decoder := recordbatch.NewDecoder(maxDecompressedBytes)
	for seed := range uint64(60) {
		t.Run("seed="+strconv.FormatUint(seed, 10), func(t *testing.T) {
			generator := newLogGenerator(seed, compressions, 20_000)
			input := generator.generateFetch(16)
			expected := reference.consume(input)
			assertSameConsumption(t, consume(t, decoder, input, noLimits()), expected)
			limits := readLimits{1 + generator.random.IntN(4), 1 + generator.random.IntN(400)}
			assertSameConsumption(t, consume(t, decoder, input, limits), expected)
		})
	}
}

func TestDecoderAcceptsExactlyMaxBytes(t *testing.T) {
	// The zeros and the random bytes give compressed and stored blocks, and a compression ratio near the maximum.
	records := []kmsg.Record{{Key: make([]byte, 140_000), Value: generateRandomBytes(70_000)}}
	size := len(buildDenseBatch(0, records, noCompression())) - headerSize
	reference := newOracle()
	for _, format := range listCompressions()[1:] {
		t.Run(format.name, func(t *testing.T) {
			// The limit applies to each batch, not to their sum.
			input := fetch{data: append(buildDenseBatch(0, records, format), buildDenseBatch(1, records, format)...)}
			assertSameConsumption(
				t,
				consume(t, recordbatch.NewDecoder(size), input, noLimits()),
				reference.consume(input),
			)
			assertTooLarge(t, consume(t, recordbatch.NewDecoder(size-1), input, noLimits()).err, size-1)
		})
	}
}

func assertTooLarge(t *testing.T, err error, maxBytes int) {
	t.Helper()
	if !errors.Is(err, recordbatch.TooLargeError{MaxBytes: maxBytes}) {
		t.Fatalf("the error is %v, expected a TooLargeError with MaxBytes %d", err, maxBytes)
	}
}

func assertAllocatesAtMost(t *testing.T, maxBytes uint64, operation func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	operation()
	runtime.ReadMemStats(&after)
	if after.TotalAlloc-before.TotalAlloc > maxBytes {
		t.Errorf("allocated %d bytes, expected at most %d", after.TotalAlloc-before.TotalAlloc, maxBytes)
	}
}

func TestDecompressionAllocatesLittleMoreThanMaxBytes(t *testing.T) {
	const maxBytes = 2 << 20
	for _, format := range listCompressions()[1:] {
		t.Run(format.name, func(t *testing.T) {
			maxAllocatedBytes := uint64(maxBytes * 3 / 2)
			if isRaceDetectorEnabled() { // slices.Grow then allocates twice
				maxAllocatedBytes *= 2
			}
			bomb := scanBatches(buildDenseBatch(0, []kmsg.Record{{Value: make([]byte, maxBytes)}}, format))[0]
			assertAllocatesAtMost(t, maxAllocatedBytes-maxBytes/2, func() {
				assertTooLarge(t, recordbatch.NewDecoder(maxBytes).Open(bomb, 0), maxBytes)
			})
			largest := scanBatches(buildDenseBatch(0, []kmsg.Record{{Value: make([]byte, maxBytes-100)}}, format))[0]
			assertAllocatesAtMost(t, maxAllocatedBytes, func() {
				requireNoError(recordbatch.NewDecoder(maxBytes).Open(largest, 0))
			})
		})
	}
}

// The sizes are on both sides of the one from which a batch is measured first, and of maxBytes.
func TestBatchIsDecodedExactlyIfItFitsMaxBytes(t *testing.T) {
	const maxBytes = 256 << 10
	for _, format := range listCompressions()[1:] {
		for _, size := range []int{maxBytes/16 - 1, maxBytes / 16, maxBytes/16 + 1, 100_000, maxBytes, maxBytes + 1} {
			value := make([]byte, size)
			copy(value[size/4:], generateRandomBytes(size/2))
			const batchHeaderSize = 61
			overhead := len(buildDenseBatch(0, []kmsg.Record{{Value: value}}, noCompression())) - batchHeaderSize - size
			value = value[overhead:]
			batch := scanBatches(buildDenseBatch(0, []kmsg.Record{{Value: value}}, format))[0]
			decoder := recordbatch.NewDecoder(maxBytes)
			for range 3 { // with an empty buffer, and after earlier batches
				err := decoder.Open(batch, 0)
				if size > maxBytes {
					assertTooLarge(t, err, maxBytes)
					continue
				}
				var target record.Batch
				if err == nil {
					err = decoder.ReadRecords(&target, math.MaxInt, math.MaxInt)
				}
				if err != nil || !bytes.Equal(target.Inputs()[0].Value, value) {
					t.Fatalf("%s, %d bytes: error %v, or a different value", format.name, size, err)
				}
			}
		}
	}
}

func TestZstdWindowAboveMaxBytesIsTooLarge(t *testing.T) {
	const maxBytes = 32 << 10
	compressions := listCompressions()
	batch := scanBatches(buildDenseBatch(0, make([]kmsg.Record, 1), compressions[len(compressions)-1]))[0]
	assertTooLarge(t, recordbatch.NewDecoder(maxBytes).Open(batch, 0), maxBytes)
}

func TestManySmallBatchesTakeLinearMemory(t *testing.T) {
	const batchCount, valueSize = 200, 2000
	for _, format := range listCompressions()[1 : recordbatch.Zstd+1] {
		t.Run(format.name, func(t *testing.T) {
			batch := scanBatches(buildDenseBatch(0, []kmsg.Record{{Value: make([]byte, valueSize)}}, format))[0]
			decoder := recordbatch.NewDecoder(maxDecompressedBytes)
			assertAllocatesAtMost(t, 10*batchCount*valueSize, func() {
				for range batchCount {
					requireNoError(decoder.Open(batch, 0))
				}
			})
		})
	}
}

func TestHeaderCountOfOneRecordIsLimited(t *testing.T) {
	const maxHeaderCount = maxDecompressedBytes >> 10
	decoder := recordbatch.NewDecoder(maxDecompressedBytes)
	records := []kmsg.Record{{Headers: make([]kmsg.Header, maxHeaderCount)}}
	input := fetch{data: buildDenseBatch(0, records, noCompression())}
	assertSameConsumption(t, consume(t, decoder, input, noLimits()), newOracle().consume(input))

	records[0].Headers = append(records[0].Headers, kmsg.Header{})
	input.data = buildDenseBatch(0, records, noCompression())
	assertAllocatesAtMost(t, uint64(len(input.data)), func() {
		err := consume(t, decoder, input, noLimits()).err
		expected := recordbatch.TooManyHeadersError{HeaderCount: maxHeaderCount + 1, MaxHeaderCount: maxHeaderCount}
		if !errors.Is(err, expected) {
			t.Errorf("the error is %v, expected %v", err, expected)
		}
	})
}

func TestHeaderMemoryOfOneTargetIsLimited(t *testing.T) {
	const maxBytes, headerCount, headerBytes = 128_000, 100, 40
	const expectedCount = maxBytes / headerBytes / headerCount
	records := make([]kmsg.Record, 2*expectedCount)
	for index := range records {
		records[index].Headers = make([]kmsg.Header, headerCount)
	}
	decoder := recordbatch.NewDecoder(maxBytes)
	// The ten skipped records must not allocate headers.
	requireNoError(decoder.Open(scanBatches(buildDenseBatch(0, records, noCompression()))[0], 10))
	var target record.Batch
	// The records have size 0, so they never reach the byte limit of 1.
	assertTooLarge(t, decoder.ReadRecords(&target, math.MaxInt, 1), maxBytes)
	if len(target.Inputs()) != expectedCount || decoder.NextOffset() != 10+expectedCount {
		t.Fatalf("read %d records up to offset %d, expected %d after offset 10",
			len(target.Inputs()), decoder.NextOffset(), expectedCount)
	}
}

func TestHeaderKeysOutliveTheBatch(t *testing.T) {
	headers := make([]kmsg.Header, 1500) // more than the decoder caches
	for index := range headers {
		headers[index].Key = strconv.Itoa(index)
	}
	headers[0].Key = string(generateRandomBytes(300))
	data := buildDenseBatch(0, []kmsg.Record{{Headers: headers}, {Headers: headers[1:]}}, noCompression())
	expected := newOracle().consume(fetch{data: data})
	actual := consume(t, recordbatch.NewDecoder(maxDecompressedBytes), fetch{data: data}, noLimits())
	clear(data)
	assertSameConsumption(t, actual, expected)
}

func TestFailedOpenKeepsNoStateOfThePreviousBatch(t *testing.T) {
	decoder := recordbatch.NewDecoder(maxDecompressedBytes)
	requireNoError(decoder.Open(scanBatches(buildDenseBatch(900, make([]kmsg.Record, 2), noCompression()))[0], 900))
	undecodable := compression{codec: recordbatch.LZ4, compress: noCompression().compress}
	err := decoder.Open(scanBatches(buildDenseBatch(5, make([]kmsg.Record, 2), undecodable))[0], 6)
	if err == nil || decoder.HasRecords() || decoder.NextOffset() != 6 {
		t.Fatalf("error %v, HasRecords %t, NextOffset %d; expected an error, false and 6",
			err, decoder.HasRecords(), decoder.NextOffset())
	}
}

func isRaceDetectorEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	records := workload{valueSize: 500, hasHeaders: true}.generateRecords(4 << 10)
	factories := map[string]operationFactory{"decode": newDecodeOperation, "encode": newEncodeOperation}
	for _, format := range listCompressions()[:recordbatch.Zstd+1] {
		for name, newOperation := range factories {
			t.Run(name+"/"+format.name, func(t *testing.T) {
				if format.codec == recordbatch.Zstd && isRaceDetectorEnabled() {
					t.Skip("the race detector discards items of sync.Pool, on which the zstd library depends")
				}
				operation := newOperation(records, format)
				operation()
				count := testing.AllocsPerRun(20, operation)
				if count != 0 {
					t.Errorf("%v allocations per batch, expected 0", count)
				}
			})
		}
	}
}
