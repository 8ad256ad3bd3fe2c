// Package destination writes transformed batches to Kafka clusters, sinks, and failover and balance groups,
// all behind the [Destination] interface.
package destination

import (
	"context"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/partitioner"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// Destination is a route target. Each batch passes TryValidate or Validate, and then Partition.
// Submit follows in sequence order.
type Destination interface {
	// Connect checks the destination before the relay starts. An error that is not permanent is retried.
	Connect(ctx context.Context) error
	// Start opens the producers, and pushes their shutdown onto cleanup.
	Start(cleanup *runstate.Cleanup) error

	// Validate resolves the batch's destination topics, and applies on_error to the records that are
	// certain to be rejected. It retries through outages, and returns an error only if ctx ends.
	Validate(ctx context.Context, batch *Batch) error
	// TryValidate is Validate without requests. It returns false, and applies on_error to no record, if one is needed.
	TryValidate(batch *Batch) bool
	// Partition assigns the batch's records to destination partitions, and returns their size.
	Partition(batch *Batch, recordPartitioner *partitioner.Partitioner) (encodedBytes int)
	// Submit writes the batch, and completes it once each record is acknowledged, rejected or abandoned.
	Submit(batch *Batch)
	// Purge returns once no record of an abandoned assignment can be sent any more, or when ctx ends.
	Purge(ctx context.Context)
	// ReportStalls calls [inflight.Batch.ReportStall] for the batches that have waited for [inflight.StallTimeout],
	// and completes those that are discarded.
	ReportStalls(ctx context.Context)

	// Diagnose looks for the cause of a stall, and returns nil if it finds none.
	Diagnose(ctx context.Context) error
	// SampleStatus may be called from any goroutine after Start.
	SampleStatus(now time.Time) Status
}

// Status is a snapshot of a Destination.
type Status struct {
	// Description is its name and address, for messages.
	Description string
	// Endpoints has one element, or one for each destination of a group.
	Endpoints []EndpointStatus
}

// EndpointStatus is a snapshot of a Kafka cluster or a sink.
type EndpointStatus struct {
	status.Destination
	Throttled bool
	// UploadError is set once acknowledged records have failed to become durable for one ProgressInterval.
	UploadError error
}

// IsThrottled reports whether a quota delays a client. It allows the first request after a delay one ProgressInterval.
func IsThrottled(throttle *kafka.ThrottleTracker, now time.Time) bool {
	return throttle.ActiveSince(now.Add(-runstate.ProgressInterval))
}
