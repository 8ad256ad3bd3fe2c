// Package memory divides memory_limit among the relay's components, and applies backpressure
// to readers when buffered records reach their limit.
package memory

const (
	// ClientBytesPerRecord is the approximate overhead of each buffered record, in either client library or in a
	// decoded batch.
	ClientBytesPerRecord = 200
	// ClientBytesPerHeader is the corresponding overhead for each header.
	ClientBytesPerHeader = 100
	// AssumedCompressionRatio is the ratio of a fetch's size in memory to its compressed size that [Limits] allow for.
	AssumedCompressionRatio = 6
	// MinRatioSampleBytes is the decompressed size from which a measured compression ratio is significant.
	MinRatioSampleBytes = 64 << 10
	// MaxInitialFetch is the upper bound of Limits.InitialFetch.
	MaxInitialFetch = 64 << 10
)

// Limits is the division of memory_limit. All values are in bytes.
type Limits struct {
	// Records bounds the records that have been fetched and not yet acknowledged.
	Records int
	// Fetch bounds one reader's fetch response from one broker. It counts compressed bytes.
	Fetch int
	// InitialFetch replaces Fetch until the compression ratio has been measured.
	InitialFetch int
	// SourceBatch bounds the decompressed size of one source batch under client: franz.
	SourceBatch int
	// PartitionFetch bounds one partition's data in a fetch response. A partition's records all go to one
	// producer, so Records must hold this much, decompressed, for each producer, or some producers would be idle.
	PartitionFetch int
	// CountProducers, if set, returns the current size of the largest pool. PartitionFetch scales down as it grows.
	CountProducers func() int
	// Prefetch bounds one reader's other client buffers: librdkafka's fetch queue, or the franz adapter's buffer pool.
	Prefetch int
	// ProducerBatch bounds one batch of one producer.
	ProducerBatch int
	// GoRuntime is the soft memory limit of the Go runtime.
	GoRuntime int
}

const (
	baselineBytes = 48 << 20 // resident code, thread stacks and idle clients
	// Larger buffers add no throughput, only more duplicates after a crash.
	maxRecordsBytes = 1 << 30
	maxFetchBytes   = 48 << 20
	// A broker fills each partition's limit with a partial batch, which the client discards,
	// so small limits waste bandwidth.
	efficientChunkBytes = 1 << 20
	minChunkBytes       = 128 << 10
	// minSourceBatchBytes fits the largest record that a broker accepts by default, at any memory_limit.
	minSourceBatchBytes = 128 << 20
)

// ComputeFranzLimits divides limit for client: franz.
func ComputeFranzLimits(limit, readerCount, producerCount int) Limits {
	available := limit - baselineBytes
	limits := Limits{
		Records:       min(available/5, maxRecordsBytes),
		InitialFetch:  computeInitialFetch(available),
		SourceBatch:   max(limit/2, minSourceBatchBytes),
		Prefetch:      min(available/12/readerCount, maxRecordsBytes),
		ProducerBatch: limit,
		GoRuntime:     available * 17 / 20,
	}
	totalFetch := min(available/56, maxFetchBytes)
	// A reader that is limited by the source's latency may use up to three times its fraction of totalFetch.
	latencyBoundFetch := min(efficientChunkBytes, totalFetch, 3*totalFetch/readerCount)
	limits.Fetch = max(totalFetch/readerCount, latencyBoundFetch, minChunkBytes)
	limits.PartitionFetch = min(limits.Fetch, limits.computeFetchPerProducer(producerCount))
	return limits
}

// ComputeLibrdkafkaLimits divides limit for client: confluent. librdkafka keeps its own copy
// of fetched and produced records outside the Go heap, so the other limits are lower.
func ComputeLibrdkafkaLimits(limit, readerCount, producerCount int) Limits {
	const (
		// The Go runtime's own memory and the idle heap count toward GoRuntime. The binding allocates
		// every fetched record, so without this allowance a small limit keeps the collector running continuously.
		goBaselineBytes = 11 << 20
		mallocOverhead  = 14 << 20 // free memory that malloc retains in the arenas of librdkafka's threads
	)
	available := limit - baselineBytes - mallocOverhead
	limits := Limits{
		Records:      min(available*3/20, maxRecordsBytes),
		InitialFetch: computeInitialFetch(available),
		Prefetch:     min(available/20/readerCount, maxRecordsBytes),
		GoRuntime:    available/3 + goBaselineBytes,
	}
	// For each producer, malloc retains about three times its largest batch. A partition has one batch in
	// flight, so smaller batches would reduce the throughput on a high-latency link.
	limits.ProducerBatch = max(limits.Records/producerCount/2, minChunkBytes)
	// Under backpressure librdkafka always fills a response from the same first partitions,
	// so a response must have capacity for one partition per producer.
	maxPartitionFetch := min(max(available/340, minChunkBytes), maxFetchBytes)
	limits.PartitionFetch = min(limits.computeFetchPerProducer(producerCount), maxPartitionFetch)
	totalFetch := min(limits.PartitionFetch*producerCount, available/40, maxFetchBytes)
	limits.Fetch = max(totalFetch/readerCount, limits.PartitionFetch)
	return limits
}

// computeInitialFetch returns a size that decompresses to at most a quarter of available at a ratio of 512.
func computeInitialFetch(available int) int { return min(available/4/512, MaxInitialFetch) }

func (l Limits) computeFetchPerProducer(producerCount int) int {
	return max(l.Records/producerCount/(AssumedCompressionRatio+1), minChunkBytes)
}

// ScaleFetchSizes returns Fetch and PartitionFetch, reduced in proportion
// if compressionRatio exceeds [AssumedCompressionRatio].
func (l Limits) ScaleFetchSizes(compressionRatio float64) (fetch, partitionFetch int) {
	const minFetchBytes = 1000 // librdkafka's minimum; a broker returns one whole batch at any limit
	scale := min(AssumedCompressionRatio/compressionRatio, 1)
	if l.CountProducers != nil {
		l.PartitionFetch = min(l.PartitionFetch, l.computeFetchPerProducer(l.CountProducers()))
	}
	return max(int(float64(l.Fetch)*scale), minFetchBytes), max(int(float64(l.PartitionFetch)*scale), minFetchBytes)
}
