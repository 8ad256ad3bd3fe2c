// Package adapter holds the options that the confluent and franz adapters accept, and the code that they share.
package adapter

import (
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/auth"
	"github.com/kafkarelay/kafka-relay/internal/memory"
	"github.com/kafkarelay/kafka-relay/producerpool"
)

const (
	// ClientID is the client.id of every connection.
	ClientID = "kafka-relay"
	// MaxMessageBytes is a producer's message size limit. It leaves 1 MiB of framing above the pool's own limit.
	MaxMessageBytes = producerpool.MaxRecordBytes + 1<<20
	// RetriableReadMessage is logged for a consumer error that the library retries by itself.
	RetriableReadMessage = "consumer request failed; retrying"
)

// Cluster is the state that all clients of one cluster share.
type Cluster struct {
	// CredentialProvider also has the cluster's connection settings.
	*auth.CredentialProvider
	// Throttle is shared because a quota applies to all clients with the same user or client.id.
	Throttle       *kafka.ThrottleTracker
	MetadataMaxAge time.Duration
	Log            *zap.Logger
}

// GroupOptions configure a [kafka.GroupMember].
type GroupOptions struct {
	Group          string
	InstanceID     string // empty for a dynamic member
	SessionTimeout time.Duration
	// UsesConsumerProtocol selects the KIP-848 group protocol instead of the classic one.
	UsesConsumerProtocol bool
	// NeedsRebalance, unless it is nil, is called before a static member first joins. If it returns true, the member
	// must cause a rebalance instead of keeping the assignment that the coordinator has stored for its InstanceID.
	NeedsRebalance func(topics []string) bool
}

// FetcherOptions configure a [kafka.Fetcher].
type FetcherOptions struct {
	// Group is the group.id that librdkafka requires. A fetcher never joins it.
	Group  string
	Rack   string // source.rack
	Limits memory.Limits
	// FetcherCount is the number of fetchers from one factory that are open at a time.
	FetcherCount int
}

// ProducerOptions configure a [producerpool.Producer].
type ProducerOptions struct {
	Compression string // a compression.type, or auto
	BatchSize   int    // destination.batch_size
	// MaxBatchBytes is BatchSize, reduced to what memory_limit allows.
	MaxBatchBytes int
	// TransactionTimeout applies only to transactional producers.
	TransactionTimeout time.Duration
}

// WrapError returns an error that matches both sentinel and err, or nil if err is nil.
func WrapError(sentinel, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", sentinel, err)
}

// FailBatches reports err as the result of each of batches.
func FailBatches(batches []producerpool.ProducerBatch, err error, report func(producerpool.DeliveryReport)) {
	for _, batch := range batches {
		report(producerpool.DeliveryReport{TopicPartition: batch.TopicPartition, Err: err})
	}
}
