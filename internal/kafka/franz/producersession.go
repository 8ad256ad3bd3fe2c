package franz

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/producerpool"
)

// setupTimeout bounds each attempt at what must precede a Produce request.
const setupTimeout = 30 * time.Second

// producerSession is what one producer knows of its cluster: its producer id, its partitions' leaders and sequence
// numbers, and which partitions its transaction includes. It is safe for concurrent use.
type producerSession struct {
	client             *kgo.Client
	transactionalID    *string // nil for a producer that is only idempotent
	transactionTimeout time.Duration

	// These two are held during requests, so that one of each serves all waiting batches. They precede mutex.
	// They are separate, since a partition without a leader requests metadata for as long as that lasts.
	metadataMutex, setupMutex sync.Mutex

	mutex      sync.Mutex
	identity   *recordbatch.Producer // nil until InitProducerId has succeeded
	topics     map[string]*producerTopic
	partitions map[kafka.TopicPartition]*producerPartition
	// transaction has the partitions with batches in the open transaction, and whether the coordinator knows each.
	transaction  map[*producerPartition]bool
	isCommitting bool // the transaction may include offsets
	// hasUnansweredEnd means that an EndTxn request may still arrive, although a retry has succeeded.
	hasUnansweredEnd bool
}

type producerTopic struct {
	topicMetadata
	requestedAt time.Time // zero until the metadata has been loaded
}

type producerPartition struct {
	name  kafka.TopicPartition
	topic *producerTopic
	// addErr is why the coordinator last refused to add this partition to a transaction.
	addErr error

	// These belong to the partition's in-flight batch.
	nextSequence int32
	isLagging    bool // its latest request timed out, or took longer than promptProduceTimeout
}

// advanceSequence wraps from MaxInt32 to 0, as brokers do.
func (p *producerPartition) advanceSequence(recordCount int) {
	p.nextSequence = int32((int64(p.nextSequence) + int64(recordCount)) & math.MaxInt32)
}

func newProducerSession(transactionalID *string, timeout time.Duration) *producerSession {
	return &producerSession{
		transactionalID:    transactionalID,
		transactionTimeout: timeout,
		topics:             make(map[string]*producerTopic),
		partitions:         make(map[kafka.TopicPartition]*producerPartition),
		transaction:        make(map[*producerPartition]bool),
	}
}

// addPartitions returns the partition of each batch.
func (s *producerSession) addPartitions(batches []producerpool.ProducerBatch) []*producerPartition {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	partitions := make([]*producerPartition, len(batches))
	for index, batch := range batches {
		name := batch.TopicPartition
		partition := s.partitions[name]
		if partition == nil {
			if s.topics[name.Topic] == nil {
				s.topics[name.Topic] = new(producerTopic)
			}
			partition = &producerPartition{name: name, topic: s.topics[name.Topic]}
			s.partitions[name] = partition
		}
		if s.transactionalID != nil && !s.transaction[partition] {
			s.transaction[partition] = false
		}
		partitions[index] = partition
	}
	return partitions
}

// prepareBatches seals the batches that can be sent now, and returns them by route.
func (s *producerSession) prepareBatches(
	ctx context.Context, batches []*outgoingBatch,
) (byRoute map[brokerRoute][]*outgoingBatch, failed []attemptResult) {
	var err error
	if slices.ContainsFunc(batches, s.needsMetadata) {
		err = s.refreshLeaders(ctx, batches)
	}
	if err == nil && s.needsSetup(batches) {
		err = s.setUp(ctx)
	}
	byRoute = make(map[brokerRoute][]*outgoingBatch)
	s.mutex.Lock()
	identity := s.identity
	for _, batch := range batches {
		partition := batch.partition
		leader := partition.topic.findLeader(partition.name.Partition).brokerID
		if identity != nil && leader != noLeader && (s.transactionalID == nil || s.transaction[partition]) {
			route := brokerRoute{brokerID: leader, isLagging: partition.isLagging}
			byRoute[route] = append(byRoute[route], batch)
		} else {
			cause := cmp.Or[error](err, partition.topic.err, partition.addErr, kerr.LeaderNotAvailable)
			failed = append(failed, attemptResult{batch: batch, err: cause})
		}
	}
	s.mutex.Unlock()
	for _, group := range byRoute {
		for _, batch := range group {
			if batch.attemptCount == 0 {
				batch.Seal(*identity, batch.partition.nextSequence)
			}
		}
	}
	return byRoute, failed
}

func (s *producerSession) needsSetup(batches []*outgoingBatch) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.identity == nil || slices.ContainsFunc(batches, func(batch *outgoingBatch) bool {
		return s.transactionalID != nil && !s.transaction[batch.partition]
	})
}

func (s *producerSession) needsMetadata(batch *outgoingBatch) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return batch.hasStaleMetadata()
}

// hasStaleMetadata requires the session's mutex. After an error, a new batch must not fail without a new request.
func (b *outgoingBatch) hasStaleMetadata() bool {
	topic := b.partition.topic
	return !topic.requestedAt.After(b.failedAt) || topic.err != nil && b.failureCount == 0
}

func (s *producerSession) setUp(ctx context.Context) error {
	s.setupMutex.Lock()
	defer s.setupMutex.Unlock()
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	identity, err := s.loadIdentity(ctx)
	if err != nil || s.transactionalID == nil {
		return err
	}
	return s.addPartitionsToTransaction(ctx, identity)
}

// refreshLeaders also loads the topics that other batches are waiting for.
func (s *producerSession) refreshLeaders(ctx context.Context, batches []*outgoingBatch) error {
	s.metadataMutex.Lock()
	defer s.metadataMutex.Unlock()
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	staleTopics := make(map[string]bool)
	s.mutex.Lock()
	for _, batch := range batches {
		if batch.hasStaleMetadata() {
			staleTopics[batch.partition.name.Topic] = true
		}
	}
	for name, topic := range s.topics {
		if topic.requestedAt.IsZero() {
			staleTopics[name] = true
		}
	}
	s.mutex.Unlock()
	if len(staleTopics) == 0 {
		return nil
	}
	requestedAt := time.Now()
	metadata, err := hedgeRequest(ctx, func(ctx context.Context) (map[string]topicMetadata, error) {
		return fetchMetadata(ctx, s.client, staleTopics)
	})
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for name := range staleTopics {
		s.topics[name].requestedAt = requestedAt // also after a failure, which the waiting batches need not repeat
		if err == nil {
			s.topics[name].topicMetadata = metadata[name]
		}
	}
	return err
}

// loadIdentity requires setupMutex. With a transactional id, its request fences the previous producer of that id.
func (s *producerSession) loadIdentity(ctx context.Context) (recordbatch.Producer, error) {
	if s.identity != nil {
		return *s.identity, nil
	}
	identity := recordbatch.Producer{IsTransactional: s.transactionalID != nil}
	err := retryRequest(ctx, func() error {
		var response *kmsg.InitProducerIDResponse
		var err error
		if identity.IsTransactional {
			response, err = s.requestProducerID(ctx)
		} else {
			response, err = hedgeRequest(ctx, s.requestProducerID)
		}
		if err != nil {
			return err
		}
		identity.ID = response.ProducerID
		identity.Epoch = response.ProducerEpoch
		return kerr.ErrorForCode(response.ErrorCode)
	})
	if err == nil {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.identity = &identity
	}
	return identity, err
}

func (s *producerSession) requestProducerID(ctx context.Context) (*kmsg.InitProducerIDResponse, error) {
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID = s.transactionalID
	request.TransactionTimeoutMillis = int32(s.transactionTimeout.Milliseconds())
	return request.RequestWith(ctx, s.client)
}

// addPartitionsToTransaction requires setupMutex. It omits partitions without a leader, which may not exist yet.
func (s *producerSession) addPartitionsToTransaction(ctx context.Context, identity recordbatch.Producer) error {
	pending := make(map[kafka.TopicPartition]*producerPartition)
	s.mutex.Lock()
	for partition, isKnown := range s.transaction {
		if !isKnown && partition.topic.findLeader(partition.name.Partition).brokerID != noLeader {
			pending[partition.name] = partition
		}
	}
	s.mutex.Unlock()
	for len(pending) > 0 {
		if err := retryRequest(ctx, func() error { return s.sendAddPartitions(ctx, identity, pending) }); err != nil {
			return err
		}
	}
	return nil
}

// sendAddPartitions removes from pending the partitions that were added, or else those that are denied or unknown.
// The coordinator adds none if there is one of those, so the others need a second request.
func (s *producerSession) sendAddPartitions(
	ctx context.Context, identity recordbatch.Producer, pending map[kafka.TopicPartition]*producerPartition,
) error {
	request := kmsg.NewPtrAddPartitionsToTxnRequest()
	request.TransactionalID = *s.transactionalID
	request.ProducerID = identity.ID
	request.ProducerEpoch = identity.Epoch
	byTopic := make(map[string][]int32)
	for name := range pending {
		byTopic[name.Topic] = append(byTopic[name.Topic], name.Partition)
	}
	for topic, indexes := range byTopic {
		request.Topics = append(request.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: topic, Partitions: indexes})
	}
	response, err := request.RequestWith(ctx, s.client)
	if err != nil {
		return err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	requestedCount := len(pending)
	for _, topic := range response.Topics {
		for _, result := range topic.Partitions {
			partition := pending[kafka.TopicPartition{Topic: topic.Topic, Partition: result.Partition}]
			code := result.ErrorCode
			switch {
			case partition == nil, code == kerr.OperationNotAttempted.Code:
			case code == 0, code == kerr.TopicAuthorizationFailed.Code, code == kerr.UnknownTopicOrPartition.Code:
				partition.addErr = kerr.ErrorForCode(code)
				s.transaction[partition] = code == 0
				delete(pending, partition.name)
			default:
				err = cmp.Or(err, kerr.ErrorForCode(code))
			}
		}
	}
	if len(pending) == requestedCount {
		return cmp.Or(err, errMissingResult)
	}
	return err
}

// retryRequest calls sendRequest until it returns no retriable error code, or ctx ends. The usual one is
// CONCURRENT_TRANSACTIONS, which lasts a few milliseconds, while the coordinator writes the previous one's markers.
func retryRequest(ctx context.Context, sendRequest func() error) error {
	const minDelay, maxDelay = 2 * time.Millisecond, 100 * time.Millisecond
	for delay := minDelay; ; delay = min(2*delay, maxDelay) {
		err := sendRequest()
		canRetry := kerr.IsRetriable(err) || errors.Is(err, kerr.ConcurrentTransactions)
		if !canRetry || !retry.Sleep(ctx, delay) {
			return err
		}
	}
}
