package exactlyonce

import (
	"maps"
	"slices"
	"sync"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/internal/reader"
)

// rejectedOffsetCache remembers the uncommitted bad records, which are fetched again after an abort.
// on_error then applies to a rejected one before it is produced, and no dead letter is written twice.
type rejectedOffsetCache struct {
	mutex      sync.Mutex
	partitions map[kafka.TopicPartition]*rejectedOffsets
}

type rejectedOffsets struct {
	failures     map[int64]record.Failure // by offset
	maxOffset    int64                    // of failures
	deadLettered map[int64]bool
}

// findOrAdd requires the mutex.
func (c *rejectedOffsetCache) findOrAdd(partition kafka.TopicPartition) *rejectedOffsets {
	if c.partitions[partition] == nil {
		c.partitions[partition] = &rejectedOffsets{
			failures: make(map[int64]record.Failure), deadLettered: make(map[int64]bool),
		}
	}
	return c.partitions[partition]
}

func (c *rejectedOffsetCache) add(partition kafka.TopicPartition, failure record.Failure) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	offsets := c.findOrAdd(partition)
	offsets.failures[failure.Offset] = failure
	offsets.maxOffset = max(offsets.maxOffset, failure.Offset)
}

// addDeadLettered takes a batch whose dead letters are complete.
func (c *rejectedOffsetCache) addDeadLettered(batch *inflight.Batch) {
	failures := batch.ListBadRecords()
	if failures == nil {
		return
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	offsets := c.findOrAdd(batch.Assignment.Partition)
	for _, failure := range failures {
		offsets.deadLettered[failure.Offset] = true
	}
}

// removeDeadLettered deletes from failures those that addDeadLettered has seen.
func (c *rejectedOffsetCache) removeDeadLettered(
	partition kafka.TopicPartition, failures []record.Failure,
) []record.Failure {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	offsets := c.partitions[partition]
	return slices.DeleteFunc(failures, func(failure record.Failure) bool {
		return offsets != nil && offsets.deadLettered[failure.Offset]
	})
}

// applyErrorPolicy applies on_error to the cached inputs of batch.
func (c *rejectedOffsetCache) applyErrorPolicy(batch *inflight.Batch) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	offsets := c.partitions[batch.Assignment.Partition]
	inputs := batch.Inputs()
	for index := 0; offsets != nil && index < len(inputs); index++ {
		offset := batch.InputOffset(&inputs[index])
		if offset > offsets.maxOffset {
			return
		}
		if failure, found := offsets.failures[offset]; found {
			batch.ApplyErrorPolicy(failure)
		}
	}
}

// removeCommitted keeps only the uncommitted offsets of the assigned partitions.
func (c *rejectedOffsetCache) removeCommitted(assigned []*reader.Partition) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	previous := c.partitions
	if len(previous) == 0 {
		return
	}
	c.partitions = make(map[kafka.TopicPartition]*rejectedOffsets)
	for _, partition := range assigned {
		offsets := previous[partition.Partition]
		if offsets == nil {
			continue
		}
		committed := partition.Committed.Offset
		maps.DeleteFunc(offsets.failures, func(offset int64, _ record.Failure) bool { return offset < committed })
		maps.DeleteFunc(offsets.deadLettered, func(offset int64, _ bool) bool { return offset < committed })
		if len(offsets.failures)+len(offsets.deadLettered) > 0 {
			c.partitions[partition.Partition] = offsets
		}
	}
}
