package confluent

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// mergeChunkResults calls request for each chunk, and merges the results. It stops at the first error.
// A few requests are concurrent, so that a high-latency link does not add a round trip for each chunk.
func mergeChunkResults[Chunk any, Key comparable, Value any](
	ctx context.Context, chunks iter.Seq[Chunk], request func(context.Context, Chunk) (map[Key]Value, error),
) (map[Key]Value, error) {
	const maxConcurrentRequests = 4
	var mutex sync.Mutex
	merged := make(map[Key]Value)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentRequests)
	for chunk := range chunks {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			result, err := request(ctx, chunk)
			mutex.Lock()
			defer mutex.Unlock()
			maps.Copy(merged, result)
			return err
		})
	}
	err := group.Wait()
	return merged, err
}

// chunkPartitions splits partitions into the lists of consecutive requests, each with as few topics as possible.
// librdkafka searches a request's list once for each of its partitions, so a request's cost is quadratic in its length.
func chunkPartitions(partitions []kafka.TopicPartition) iter.Seq[[]kafka.TopicPartition] {
	const maxPartitionsPerRequest = 250
	sorted := slices.SortedFunc(slices.Values(partitions), kafka.TopicPartition.Compare)
	return slices.Chunk(sorted, maxPartitionsPerRequest)
}

// chunkNewTopics splits topics into the lists of consecutive requests. A KRaft controller writes a metadata record for
// each topic, partition and setting, and rejects all topics of a request that needs more than 10,000.
func chunkNewTopics(topics []kafka.NewTopic) iter.Seq[[]kafka.NewTopic] {
	const maxRecordsPerRequest = 5000
	return func(yield func([]kafka.NewTopic) bool) {
		var start, recordCount int
		for index, topic := range topics {
			topicRecordCount := 1 + int(topic.PartitionCount) + len(topic.Config)
			if index > start && recordCount+topicRecordCount > maxRecordsPerRequest {
				if !yield(topics[start:index]) {
					return
				}
				start = index
				recordCount = 0
			}
			recordCount += topicRecordCount
		}
		if start < len(topics) {
			yield(topics[start:])
		}
	}
}
