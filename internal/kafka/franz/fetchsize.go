package franz

import (
	"time"

	"github.com/kafkarelay/kafka-relay/internal/memory"
)

// fetchSizer computes fetch.max.bytes and max.partition.fetch.bytes, which count compressed bytes.
type fetchSizer struct {
	limits memory.Limits
	// bandwidthLimit keeps a response on a slow link well below the request timeout and the stall check interval.
	bandwidthLimit int

	compressionRatio              float64
	compressedBytes, decodedBytes int // since compressionRatio was updated
}

func newFetchSizer(limits memory.Limits) fetchSizer {
	return fetchSizer{
		limits:           limits,
		bandwidthLimit:   limits.InitialFetch,
		compressionRatio: memory.AssumedCompressionRatio,
	}
}

func (s *fetchSizer) observeResponse(byteCount int, duration time.Duration) {
	const targetDuration = 2 * time.Second
	minFetchBytes := s.limits.InitialFetch
	if byteCount >= minFetchBytes/2 { // the duration of a small response is mostly the broker's wait for records
		limit := float64(byteCount) * float64(targetDuration) / float64(duration+1)
		s.bandwidthLimit = max(int(min(limit, maxResponseBytes)), minFetchBytes)
	}
}

// observeCompressed takes the size of a source batch, and precedes the calls of observeDecoded for its records.
func (s *fetchSizer) observeCompressed(byteCount int) {
	const sampleBytes = 4 << 20
	if s.decodedBytes >= sampleBytes {
		s.compressionRatio = float64(s.decodedBytes) / float64(s.compressedBytes+1)
		s.compressedBytes = 0
		s.decodedBytes = 0
	}
	s.compressedBytes += byteCount
}

func (s *fetchSizer) observeDecoded(recordCount, byteCount int) {
	s.decodedBytes += byteCount + recordCount*memory.ClientBytesPerRecord
}

// computeResponseBytes allows for a waiting response from each broker, and one that is being read.
func (s *fetchSizer) computeResponseBytes(brokerCount int) int {
	const fullResponseCount, minBytes = 3, 256 << 10
	share := s.limits.Fetch * fullResponseCount / max(brokerCount+1, fullResponseCount)
	return min(max(share, minBytes), s.limits.Fetch, s.bandwidthLimit)
}

// computePartitionBytes returns a size for a whole number of the partition's batches, since the broker fills the
// remainder with part of a batch, which is discarded. backlogCount partitions compete for responseBytes.
func (s *fetchSizer) computePartitionBytes(partition *fetchPartition, responseBytes, backlogCount int) int {
	const minBatchCount = 4 // bounds the share of such remainders
	_, limit := s.limits.ScaleFetchSizes(s.compressionRatio)
	limit = min(limit, responseBytes)
	batchBytes := partition.maxBatchBytes
	if batchBytes == 0 {
		return limit
	}
	if partition.isForwarded {
		// A Produce request takes one such batch of each partition, so many partitions must be in memory at once.
		limit = min(limit, max(responseBytes/max(backlogCount, 1), minBatchCount*batchBytes))
	}
	return max(limit/batchBytes, 1)*batchBytes + batchBytes/64
}
