package kafka

import (
	"context"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

// GroupMember is one member of a consumer group. It fetches no records and never commits automatically.
// Commit may be called concurrently with the other methods, which must be called from one goroutine.
type GroupMember interface {
	// Subscribe replaces the list of subscribed topics. Its errors are those of PollGroupEvents.
	Subscribe(topics []string) error
	// PollGroupEvents runs the pending [RebalanceListener] callbacks, and waits up to timeout if there are none.
	// The client retries through outages, so every error is fatal to this member. A new member may succeed
	// after [ErrClientFailed] or [ErrInstanceFenced].
	PollGroupEvents(timeout time.Duration) error
	// Commit returns an error unless every offset was stored.
	Commit(ctx context.Context, offsets CommittedOffsets) error
	// Close leaves the group without calling the listener.
	Close()
}

// RebalanceListener receives a [GroupMember]'s assignment changes. The OnPartitions methods run only inside
// PollGroupEvents, so a goroutine that also fetches sees rebalances and batches in one serial order.
type RebalanceListener interface {
	// OnGroupJoined reports that the coordinator has accepted the member, with or without partitions.
	// It may be called from any goroutine, and repeatedly.
	OnGroupJoined()
	// OnPartitionsAssigned reports the partitions that were added to the assignment.
	OnPartitionsAssigned(partitions []TopicPartition)
	// OnPartitionsRevoked is the last opportunity to commit partitions. The rebalance waits for it to return.
	OnPartitionsRevoked(partitions []TopicPartition)
	// OnPartitionsLost reports partitions that another member may already own.
	OnPartitionsLost(partitions []TopicPartition)
}

// Fetcher reads manually assigned partitions with read_committed isolation, outside any consumer group.
// Its methods must be called from one goroutine.
type Fetcher interface {
	// Assign starts fetching each partition at its position. The partitions must not be assigned already.
	// It does not retain starts.
	Assign(starts map[TopicPartition]Position)
	// Unassign stops fetching partitions and discards their prefetched records. It ignores unassigned partitions.
	Unassign(partitions []TopicPartition)
	// Fetch resets batch and fills it with the next records of one partition, up to limits. found is false if nothing
	// arrived within timeout. The position can advance without records, for example past a transaction marker.
	// The client retries through outages, so every error but [UnreadableBatchError] is fatal to this fetcher.
	// A new fetcher may succeed after [ErrClientFailed].
	Fetch(batch *record.Batch, limits BatchLimits, timeout time.Duration) (_ FetchResult, found bool, _ error)
	// Idle is called in place of Fetch under backpressure, and while no partition is assigned. It does not block.
	Idle()
	Close()
}

// OrderedFetcher is a [Fetcher] that returns the records of some partitions only after those of others are delivered.
type OrderedFetcher interface {
	Fetcher
	// SetProgressFinder makes Fetch call find. Until then, no partition waits for another.
	SetProgressFinder(find func(TopicPartition) DeliveryProgress)
}

// DeliveryProgress is how far the destinations have acknowledged a partition. Its commit can be much later.
type DeliveryProgress struct {
	Offset int64
	// CanAdvance is true also during an outage. It is false if the partition is not assigned, is paused at a bad record
	// or by a setting, or has reached its stop offset.
	CanAdvance bool
}

// WatermarkFetcher is a [Fetcher] that retains the watermarks of its responses, which saves listing them.
type WatermarkFetcher interface {
	Fetcher
	// FindWatermarks returns what partition's leader has reported or confirmed after since. Any goroutine may call it.
	FindWatermarks(partition TopicPartition, since time.Time) (_ Watermarks, found bool)
}

// Watermarks are a partition's end offsets at one instant, with and without the records of open transactions.
type Watermarks struct{ High, LastStable int64 }

// FetchResult describes the batch that [Fetcher.Fetch] has filled.
type FetchResult struct {
	Partition TopicPartition
	// Next is the position to commit once this batch and all earlier batches of Partition are complete.
	Next Position
	// LogStartOffset is the partition's log start offset at the time of the fetch, or not positive if unknown.
	// It is never above the batch's first offset.
	LogStartOffset int64
	// Codec is that of the last source batch, if the fetcher knows it.
	Codec recordbatch.Codec
	// Forwarded, if not nil, is the result in place of records. Only a [ForwardingFetcher] sets it.
	Forwarded *ForwardedBatch
	// Release, if not nil, returns the records' memory to the fetcher for reuse.
	// Until then the records count against their partition's share of the fetches.
	Release func()
}

// Both adapters use these timings, so that the settings have the same effect under either client.
const (
	// RebalanceTimeout is how long the coordinator waits for a member. It exceeds the maximum drain_timeout.
	RebalanceTimeout = 5 * time.Minute
	// FetchMaxWait is fetch.max.wait.ms. A newly assigned partition can wait this long for its first fetch.
	FetchMaxWait = 500 * time.Millisecond
)

// HeartbeatInterval returns heartbeat.interval.ms, which also bounds how long a member takes to detect a rebalance.
func HeartbeatInterval(sessionTimeout time.Duration) time.Duration {
	return min(sessionTimeout/3, time.Second)
}

// BatchLimits bounds the batch of one Fetch call. A batch may exceed Bytes by one record.
type BatchLimits struct{ Records, Bytes int }

// MaxBatchLimits returns limits at which the cost of passing a batch between goroutines is negligible per record.
// Larger batches would leave workers idle and would not fit the CPU cache.
func MaxBatchLimits() BatchLimits { return BatchLimits{Records: 1024, Bytes: 256 << 10} }

// IsReached reports whether batch is full.
func (l BatchLimits) IsReached(batch *record.Batch) bool {
	records, bytes := batch.InputTotals()
	return records >= l.Records || bytes >= l.Bytes
}

// NoTimestamp returns Kafka's timestamp -1, which marks a record without a timestamp.
func NoTimestamp() time.Time { return time.UnixMilli(-1) }
