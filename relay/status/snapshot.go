// Package status defines the counters of a relay and the snapshot of them that monitoring reads.
package status

import (
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/step"
)

// Snapshot is the state of a relay at one instant. Its counters are monotonic, except that a reload resets those
// in Forwarding, Steps, Routes and Destinations.
type Snapshot struct {
	Counts                               // summed over Topics
	Topics       map[string]Counts       // by source topic
	Forwarding   map[string]Forwarding   // by source topic
	BadRecords   map[FailureOrigin]int64 // skipped and dead-lettered records
	Latencies    LatencyHistograms
	Partitions   []Partition // sorted by topic and partition
	Steps        []step.Snapshot
	Routes       []Route
	Destinations []Destination // excludes failover and balance groups, but includes the destinations in them
	GroupSync    GroupSync
	Health       Health
	Reload       Reload
	MetadataSync MetadataSync
	Config       *config.Config // the running settings

	// BufferedBytes is the part of BufferLimit that records use between being read and being acknowledged.
	BufferedBytes, BufferLimit int
	WorkersInSteps             int // workers that are running a step
	// Total time that readers were blocked by backpressure, by rate_limit, and by ending transactions.
	MemoryWait, RateLimitWait, TransactionWait time.Duration

	AssignmentCount, RevocationCount, LossCount int64 // rebalance events
	StepRetries, CommitRetries                  int64
	CommittedTransactions, AbortedTransactions  int64 // zero unless the guarantee is exactly_once
	LostOffsets                                 int64 // deleted by the source before they were read
}

// Route is a snapshot of a route. To is empty if the route drops its records.
type Route struct {
	To      string `json:"to"`
	Matched int64  `json:"matched"`
}

// Destination is a snapshot of a destination.
type Destination struct {
	Settings *config.Destination
	Group    string // name of its failover or balance group, or empty
	DestinationHealth
	Producers []Producer // its length is the pool's current size
	Sizing    PoolSizing
	// MaxResponseWait is the longest time that a partition with queued records has had no response.
	MaxResponseWait time.Duration
	// SpooledBytes is the size of the acknowledged data that has yet to be uploaded.
	SpooledBytes int64
}

// PoolSizing is the state of a producer pool's growth.
type PoolSizing struct {
	MaxSize int // equals the size of a fixed pool
	// FailedSize is the size of the latest trial if that added too little throughput, and otherwise 0.
	FailedSize int
}

// DestinationHealth is the failover state of a destination. One that is in no group is up unless it blocks the relay.
type DestinationHealth struct {
	Up           bool   `json:"up"`       // eligible for records
	Active       bool   `json:"active"`   // currently selected for at least some records
	FailureCount int64  `json:"failures"` // times that it was marked down
	LastError    string `json:"problem,omitempty"`
}

// Producer is a snapshot of one producer of a pool.
type Producer struct {
	QueuedBytes      int
	RetainedBytes    int   // memory that its queued records keep from being freed
	AckedCount       int64 // acknowledged records
	RetryCount       int64 // retried batches, excluding the client library's own retries
	ReplacementCount int64 // times that its client was replaced
}

// Partition is a snapshot of a partition that is assigned to the relay.
type Partition struct {
	kafka.TopicPartition
	// File is the path of a partition of source.files, whose offsets and lags are in bytes. It is otherwise empty.
	File string
	Lag  int64         // offsets not yet completed
	Age  time.Duration // of the oldest record not yet completed
	// UnstableLag is the part of Lag beyond the last stable offset, which an open transaction makes unreadable.
	UnstableLag int64
	// Offset is the first offset that is not yet completed.
	Offset int64
	// WatermarkAge is the time since the high watermark behind Lag was requested. While IsLagUnmeasured is set, the
	// source has reported none, Lag is only a lower bound, and WatermarkAge is the time since the assignment.
	WatermarkAge    time.Duration
	IsLagUnmeasured bool
	Pause           *Pause // nil unless the partition is paused
}
