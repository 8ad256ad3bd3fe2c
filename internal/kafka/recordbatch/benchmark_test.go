package recordbatch_test

import (
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/datagen"
	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

type workload struct {
	name       string
	valueSize  int
	hasHeaders bool
}

func (w workload) generateRecords(totalBytes int) []kmsg.Record {
	records := make([]kmsg.Record, totalBytes/w.valueSize)
	for index := range records {
		event := datagen.NewEventOfSize(uint64(index), w.valueSize)
		records[index] = kmsg.Record{Key: event.Key, Value: event.Value, TimestampDelta64: int64(index / 10)}
		if w.hasHeaders {
			records[index].Headers = []kmsg.Header{
				{Key: "content-type", Value: []byte("application/json")},
				{Key: "event-type", Value: []byte("click")},
				{Key: "trace-id", Value: event.Key},
			}
		}
	}
	return records
}

// operationFactory returns a function that processes records once, and reuses its memory when it is called again.
type operationFactory func(records []kmsg.Record, format compression) func()

func newDecodeOperation(records []kmsg.Record, format compression) func() {
	data := buildDenseBatch(0, records, format)
	decoder := recordbatch.NewDecoder(maxDecompressedBytes)
	var target record.Batch
	return func() {
		scanner := recordbatch.NewScanner(data, nil, 0, -1)
		batch, _, err := scanner.Next()
		requireNoError(err)
		requireNoError(decoder.Open(batch, 0))
		requireNoError(decoder.ReadRecords(&target, math.MaxInt, math.MaxInt))
		target.Reset("", 0)
		decoder.Recycle()
	}
}

func newEncodeOperation(records []kmsg.Record, format compression) func() {
	outputs := convertToOutputs(newOracle().consume(fetch{data: buildDenseBatch(0, records, noCompression())}).records)
	var encoder recordbatch.Encoder
	buffer := make([]byte, 0, 1<<20)
	return func() {
		batch := encoder.Encode(outputs, format.codec, func(int) []byte { return buffer })
		batch.Seal(recordbatch.Producer{ID: 1}, 0)
	}
}

func BenchmarkDecode(b *testing.B) { runWorkloads(b, newDecodeOperation) }
func BenchmarkEncode(b *testing.B) { runWorkloads(b, newEncodeOperation) }

func runWorkloads(b *testing.B, newOperation operationFactory) {
	workloads := []workload{
		{"100B", 100, false},
		{"500B", 500, false},
		{"500B_headers", 500, true},
		{"10KB", 10000, false},
	}
	for _, load := range workloads {
		for _, format := range listCompressions()[:recordbatch.Zstd+1] {
			b.Run(load.name+"/"+format.name, func(b *testing.B) {
				records := load.generateRecords(256 << 10)
				operation := newOperation(records, format)
				operation()
				b.ReportAllocs()
				for b.Loop() {
					operation()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(records)), "ns/record")
			})
		}
	}
}
