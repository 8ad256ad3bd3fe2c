package relaytest

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/kafkafake"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/internal/syncstate/statetest"
)

// Gap is the value of an offset that has no readable record.
const Gap = "<gap>"

// Cluster is an in-memory Kafka cluster that stores record values.
type Cluster struct {
	*kafkafake.Admin
	// State has the records of the state topics.
	State *statetest.Topics
	// Paused delays all writes until it is cleared.
	Paused atomic.Bool
	// RejectsBeforeAppend makes the producers report a [producerpool.Rejection], as those of client: franz do.
	RejectsBeforeAppend atomic.Bool
	// HasTransactionGaps gives aborted records and transaction markers an offset each, whose value is Gap.
	HasTransactionGaps atomic.Bool
	// FetchDelay is the duration of a fetch that returns records, in nanoseconds.
	FetchDelay atomic.Int64
	// CreateDelay is the duration of CreateTopics in nanoseconds.
	CreateDelay atomic.Int64
	// CommitHook, if set, is called with a function that applies an offset commit or a transaction.
	CommitHook atomic.Pointer[func(apply func()) error]
	// FetchedWatermarks, if set, is what a fetcher's recent responses have reported for every partition.
	FetchedWatermarks atomic.Pointer[kafka.Watermarks]

	mutex  sync.Mutex
	values map[kafka.TopicPartition][]string
	faults map[kafka.TopicPartition]Fault
	// unfinished has the partitions of each transactional id's aborted transaction, which may lack its marker.
	unfinished map[string][]kafka.TopicPartition
}

// Fault is how a partition handles writes. The zero value is healthy.
type Fault struct {
	// Delay precedes each response. From a minute on, it also blocks transaction markers.
	Delay time.Duration
	// Err fails each write.
	Err error
}

// SetFault also applies to the writes that are being delayed.
func (c *Cluster) SetFault(partition kafka.TopicPartition, fault Fault) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.faults[partition] = fault
}

func (c *Cluster) getFault(partition kafka.TopicPartition) Fault {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.faults[partition]
}

func (c *Cluster) abortTransaction(transactionalID string, partitions []kafka.TopicPartition) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.unfinished[transactionalID] = append(c.unfinished[transactionalID], partitions...)
}

// isWaitingForMarkers reports whether a coordinator would answer CONCURRENT_TRANSACTIONS.
func (c *Cluster) isWaitingForMarkers(transactionalID string) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.ContainsFunc(c.unfinished[transactionalID], func(partition kafka.TopicPartition) bool {
		return c.faults[partition].Delay >= time.Minute
	})
}

// Append adds records to a partition of Topic.
func (c *Cluster) Append(partition int32, values ...string) {
	c.appendValues(kafka.TopicPartition{Topic: Topic, Partition: partition}, values)
}

// SetValues replaces the values of a partition from offset on, as compaction does with Gap.
func (c *Cluster) SetValues(partition kafka.TopicPartition, offset int64, values ...string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.values[partition] = slices.Clone(c.values[partition]) // ListValues shares the array
	copy(c.values[partition][offset:], values)
}

// RecreateTopic replaces Topic by an empty one with another id.
func (c *Cluster) RecreateTopic() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.DeleteTopic(Topic)
	topic := c.PutTopic(kafka.Topic{Name: Topic, PartitionCount: PartitionCount}, nil)
	for _, partition := range topic.ListPartitions() {
		delete(c.values, partition)
	}
}

func (c *Cluster) appendValues(partition kafka.TopicPartition, values []string) (endOffset int64) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.values[partition] = append(c.values[partition], values...)
	end := int64(len(c.values[partition]))
	c.SetPartition(partition, kafkafake.PartitionState{LastStableOffset: end, HighWatermark: end})
	return end
}

// CreateTopics implements [kafka.Admin].
func (c *Cluster) CreateTopics(ctx context.Context, topics []kafka.NewTopic) error {
	if !retry.Sleep(ctx, time.Duration(c.CreateDelay.Load())) {
		return ctx.Err()
	}
	return c.Admin.CreateTopics(ctx, topics)
}

// ListValues returns the committed records of a partition. The caller must not modify them.
func (c *Cluster) ListValues(topic string, partition int32) []string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.Clip(c.values[kafka.TopicPartition{Topic: topic, Partition: partition}])
}

func (c *Cluster) commit(apply func()) error {
	if hook := c.CommitHook.Load(); hook != nil {
		return (*hook)(apply)
	}
	apply()
	return nil
}
