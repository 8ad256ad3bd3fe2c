package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/bench/job"
	"github.com/kafkarelay/kafka-relay/bench/masking"
	"github.com/kafkarelay/kafka-relay/internal/datagen"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/partitioner"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// reencodingCodec is an output codec that differs from the default source codec, so that no batch is forwarded.
const reencodingCodec = "snappy"

// workload describes a source topic, or log files, and the job to run on it.
type workload struct {
	name                 string // also the name of the source topic
	recordCount          int
	valueSize            int
	partitionCount       int32
	outputPartitionCount int32
	fileCount            int // if not 0, the source is this many log files, and the peer is Flume
	hasHeaders           bool
	distValues           []string // values of the dist header, assigned pseudo-randomly
	sourceCodec          *kgo.CompressionCodec
	sourceBatchBytes     int32 // the maximum, before compression
	transform            job.Transform
	outputCompression    string    // if empty, the relay has its default and the peers have -peer-compression
	minLead              float64   // target for client franz: records per CPU-second, relative to the faster peer
	variants             []variant // compared with the same runs of the peers
	isQuick              bool      // included in -quick

	format             schema.Format // of the values; empty for plain JSON
	registryURL        string        // set by runWithInput, like schemaID
	schemaID           uint32
	translatedSchemaID uint32 // the id in the destination's registry, if there is one
}

// variant is a configuration of the relay. The zero value is the default configuration.
type variant struct {
	nameSuffix  string // appended to the workload's name
	overrides   settings
	outputEdits outputEdits
	minLead     float64
}

// listWorkloads returns the workloads on which all programs are compared. Zero fields take their defaults.
func listWorkloads() []workload {
	snappy := new(kgo.SnappyCompression())
	zstd := new(kgo.ZstdCompression())
	copyVariants := []variant{
		{nameSuffix: "-exactly-once", overrides: settings{"guarantee": "exactly_once"}, minLead: 5},
		{
			nameSuffix: "-stamp", overrides: settings{"transforms": "[stamp: origin]"}, minLead: 2,
			outputEdits: outputEdits{addsOrigin: true},
		},
	}
	return []workload{
		{name: "copy", minLead: 10, variants: copyVariants, isQuick: true},
		{name: "copy-headers", hasHeaders: true, minLead: 10, isQuick: true},
		{name: "copy-snappy", sourceCodec: snappy, minLead: 10},
		{name: "copy-snappy-headers", sourceCodec: snappy, hasHeaders: true, minLead: 10},
		{name: "copy-zstd", sourceCodec: zstd, minLead: 10},
		{name: "copy-zstd-headers", sourceCodec: zstd, hasHeaders: true, minLead: 10},
		{name: "copy-10KB", valueSize: 10_000, minLead: 5},
		{name: "copy-1-partition", partitionCount: 1, minLead: 5},
		{name: "copy-200-partitions", partitionCount: 200, minLead: 5},
		{name: "copy-uncompressed", sourceCodec: new(kgo.NoCompression()), recordCount: 4_000_000, minLead: 2},
		{name: "copy-small-batches", sourceBatchBytes: 3000, recordCount: 4_000_000, minLead: 2}, // five records
		// About 16 KiB after compression, which is the default batch.size of Apache's Java producer.
		{name: "copy-16KiB-batches", sourceBatchBytes: 55 << 10},
		{name: "100B", valueSize: 100, recordCount: 16_000_000},
		{name: "reencoding", outputCompression: reencodingCodec},
		{name: "masking", transform: job.Mask, minLead: 3, isQuick: true},
		{name: "masking-100B-headers", transform: job.Mask, valueSize: 100, hasHeaders: true, minLead: 2.5},
		{name: "masking-10KB", transform: job.Mask, valueSize: 10_000, minLead: 2.5},
		{name: "filter", transform: job.Filter, minLead: 2.5},
		{name: "reshape", transform: job.Reshape, minLead: 2.5},
		{name: "avro-masking", transform: job.Mask, format: schema.Avro, minLead: 2.5},
		{name: "avro-masking-10KB", transform: job.Mask, format: schema.Avro, valueSize: 10_000, minLead: 2.5},
		{name: "protobuf-masking", transform: job.Mask, format: schema.Protobuf, minLead: 2},
		{name: "protobuf-masking-10KB", transform: job.Mask, format: schema.Protobuf, valueSize: 10_000, minLead: 2},
		// snappy is the relay's default for lines, and none is Flume's.
		{name: "tail", fileCount: 12, outputCompression: "snappy", minLead: 3},
		{name: "tail-uncompressed", fileCount: 12, outputCompression: "none", minLead: 3},
		{
			name: "tail-100B-1000-files", fileCount: 1000, valueSize: 100, recordCount: 16_000_000,
			outputCompression: "snappy", minLead: 3,
		},
	}
}

func (w workload) withDefaults() workload {
	w.valueSize = cmp.Or(w.valueSize, 500)
	w.recordCount = cmp.Or(w.recordCount, min(6_000_000, 4_000_000_000/w.valueSize))
	w.partitionCount = cmp.Or(w.partitionCount, 12)
	w.outputPartitionCount = cmp.Or(w.outputPartitionCount, w.partitionCount)
	w.sourceCodec = cmp.Or(w.sourceCodec, new(kgo.Lz4Compression()))
	w.sourceBatchBytes = cmp.Or(w.sourceBatchBytes, 1_000_000)
	return w
}

// computeCycleLength returns the number of distinct events in the input. The cycle is far larger than any codec's
// window or CPU cache, so the repetition benefits no program.
func (w workload) computeCycleLength() int { return min(w.recordCount, 100<<20/w.valueSize, 300_000) }

// input is a workload that has been loaded. Its topic repeats one cycle of distinct records.
type input struct {
	workload
	meanRecordBytes    float64
	keptFraction       float64 // of the records, after the filter
	expected           expectedOutput
	expectedTranslated expectedOutput // with translatedSchemaID in each value
	logFiles           *logFiles      // nil if the source is a topic
}

// runWithInput loads w into a new source topic or new log files, with a new registry if w has a format, and calls
// measure. It deletes them afterwards.
func (b *benchmark) runWithInput(ctx context.Context, w workload, measure func(*input) error) error {
	in := &input{workload: w.withDefaults(), expected: expectedOutput{}, expectedTranslated: expectedOutput{}}
	if in.fileCount > 0 {
		return in.runWithLogFiles(measure)
	}
	if in.format != "" {
		registry, err := kafkatest.StartRegistry(ctx)
		if err != nil {
			return err
		}
		defer registry.Close()
		in.registryURL = registry.URL
		definition := kafkatest.Schema{Type: string(in.format), Text: masking.SelectSchema(in.format)}
		in.schemaID, err = registry.Register(ctx, in.name+"-value", definition)
		if err != nil {
			return err
		}
	}
	defer deleteTopic(ctx, b.source, in.name)
	if err := in.loadTopic(ctx, b.source); err != nil {
		return err
	}
	return measure(in)
}

func (in *input) runWithLogFiles(measure func(*input) error) error {
	return runInTemporaryDirectory(func(directory string) (err error) {
		in.logFiles = newLogFiles(in.workload, directory)
		in.keptFraction = 1
		if in.meanRecordBytes, err = in.logFiles.writeFiles(); err != nil {
			return err
		}
		return measure(in)
	})
}

// loadTopic creates the source topic and produces recordCount records to it.
func (in *input) loadTopic(ctx context.Context, source *kafkatest.Cluster) error {
	cycle, err := in.generateCycle(ctx, time.Now().Add(-time.Hour).Truncate(time.Millisecond))
	if err != nil {
		return err
	}
	return in.produceCycles(ctx, source, cycle)
}

// produceCycles creates the source topic, and repeats cycle in it up to recordCount records.
func (in *input) produceCycles(ctx context.Context, source *kafkatest.Cluster, cycle []kgo.Record) error {
	options := []kgo.Opt{
		kgo.ProducerLinger(100 * time.Millisecond),
		kgo.ProducerBatchCompression(*in.sourceCodec),
		kgo.ProducerBatchMaxBytes(in.sourceBatchBytes),
	}
	if err := source.CreateTopic(ctx, in.name, in.partitionCount, nil); err != nil {
		return err
	}
	return source.ProduceRecords(ctx, in.name, func(yield func(*kgo.Record) bool) {
		for i := range in.recordCount {
			record := cycle[i%len(cycle)]
			if !yield(&record) {
				return
			}
		}
	}, options...)
}

// generateCycle returns the distinct records of the input, and sets the fields of in that derive from them.
func (in *input) generateCycle(ctx context.Context, startTime time.Time) ([]kgo.Record, error) {
	cycle := make([]kgo.Record, in.computeCycleLength())
	transformEvent := newReferenceTransform(in.transform)
	encodeEvent, err := masking.NewEncoder(ctx, in.format, in.schemaID)
	if err != nil {
		return nil, err
	}
	for id := range cycle {
		cycle[id] = in.newRecord(uint64(id), startTime)
		output := cycle[id]
		output.Value, err = transformEvent(output.Value)
		if err == nil {
			cycle[id].Value, err = encodeEvent(cycle[id].Value)
		}
		if err == nil && output.Value != nil {
			output.Value, err = encodeEvent(output.Value)
		}
		if err != nil {
			return nil, err
		}
		in.meanRecordBytes += float64(len(output.Key)+len(cycle[id].Value)) / float64(len(cycle))
		if output.Value != nil {
			in.addExpectedOutput(output)
			in.keptFraction += 1 / float64(len(cycle))
		}
	}
	return cycle, nil
}

// newRecord partitions the record by key, so that a program that hashes keys selects the same partition.
func (w workload) newRecord(id uint64, startTime time.Time) kgo.Record {
	event := datagen.NewEventOfSize(id, w.valueSize)
	record := kgo.Record{
		Partition: partitioner.PartitionForKey(event.Key, 0, w.partitionCount),
		Key:       event.Key,
		Value:     event.Value,
		Timestamp: startTime.Add(time.Duration(id/100) * time.Millisecond),
	}
	hash := id * 0x9e3779b97f4a7c15 // Fibonacci hashing
	if len(w.distValues) > 0 {
		dist := w.distValues[hash>>40%uint64(len(w.distValues))]
		record.Headers = []kgo.RecordHeader{{Key: "dist", Value: []byte(dist)}}
	}
	if w.hasHeaders {
		record.Headers = []kgo.RecordHeader{
			{Key: "trace-id", Value: fmt.Appendf(nil, "%016x", hash)},
			{Key: "content-type", Value: []byte("application/json")},
			{Key: "origin", Value: []byte("web")},
		}
	}
	return record
}
