package franz

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/transaction"
	"github.com/kafkarelay/kafka-relay/producerpool"
)

// transactionalProducer implements [transaction.Client]. It keeps its epoch and sequence numbers between transactions.
type transactionalProducer struct{ *producer }

// NewTransactionalFactory returns a function that returns the constructor of the producers with transactional id id.
func NewTransactionalFactory(
	cluster adapter.Cluster, options adapter.ProducerOptions,
) func(id string) transaction.Open {
	factory := newProducerFactory(cluster, options)
	return func(id string) transaction.Open {
		return func(report func(producerpool.DeliveryReport)) (transaction.Client, error) {
			idempotent, err := factory.newProducer(report, &id)
			return &transactionalProducer{producer: idempotent}, err
		}
	}
}

func (t *transactionalProducer) Commit(
	ctx context.Context, committer kafka.GroupMember, offsets kafka.CommittedOffsets,
) error {
	member, _ := committer.(*groupMember) // the factory never mixes libraries
	request := kmsg.NewPtrTxnOffsetCommitRequest()
	request.TransactionalID = *t.session.transactionalID
	request.Group = member.options.Group
	if member.options.InstanceID != "" {
		request.InstanceID = &member.options.InstanceID
	}
	// Brokers treat a commit without a member id as coming from a client too old for fencing, and accept it.
	request.MemberID, request.Generation = member.client.GroupMetadata()
	if request.MemberID == "" || request.Generation < 1 {
		return transaction.ErrFenced
	}
	identity, hasRecords, err := t.session.beginCommit(ctx)
	if err != nil {
		return err
	}
	request.ProducerID = identity.ID
	request.ProducerEpoch = identity.Epoch
	if len(offsets) > 0 {
		err = t.commitOffsets(ctx, request, offsets)
	}
	if err == nil && (hasRecords || len(offsets) > 0) {
		err = t.endTransaction(ctx, identity, true)
	}
	if err == nil {
		t.session.finishCommit()
	}
	return err
}

// commitOffsets adds offsets to the transaction. request has all fields but its topics.
func (t *transactionalProducer) commitOffsets(
	ctx context.Context, request *kmsg.TxnOffsetCommitRequest, offsets kafka.CommittedOffsets,
) error {
	addRequest := kmsg.AddOffsetsToTxnRequest{
		TransactionalID: request.TransactionalID, Group: request.Group,
		ProducerID: request.ProducerID, ProducerEpoch: request.ProducerEpoch,
	}
	err := retryRequest(ctx, func() error {
		response, err := addRequest.RequestWith(ctx, t.client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
	for chunk := range kafka.ChunkCommits(request.Group, offsets) {
		if err == nil {
			request.Topics = newCommitTopics(chunk)
			err = retryRequest(ctx, func() error { return t.sendOffsets(ctx, request) })
		}
	}
	return err
}

func newCommitTopics(offsets kafka.CommittedOffsets) (topics []kmsg.TxnOffsetCommitRequestTopic) {
	byTopic := make(map[string][]kmsg.TxnOffsetCommitRequestTopicPartition)
	for partition, offset := range offsets {
		byTopic[partition.Topic] = append(byTopic[partition.Topic], kmsg.TxnOffsetCommitRequestTopicPartition{
			Partition: partition.Partition, Offset: offset.Offset,
			LeaderEpoch: offset.LeaderEpoch, Metadata: &offset.Metadata,
		})
	}
	for topic, partitions := range byTopic {
		topics = append(topics, kmsg.TxnOffsetCommitRequestTopic{Topic: topic, Partitions: partitions})
	}
	return topics
}

func (t *transactionalProducer) sendOffsets(ctx context.Context, request *kmsg.TxnOffsetCommitRequest) error {
	response, err := request.RequestWith(ctx, t.client)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(partition.ErrorCode))
		}
	}
	return err
}

func (t *transactionalProducer) endTransaction(ctx context.Context, identity recordbatch.Producer, commits bool) error {
	request := kmsg.EndTxnRequest{
		TransactionalID: *t.session.transactionalID,
		ProducerID:      identity.ID,
		ProducerEpoch:   identity.Epoch,
		Commit:          commits,
	}
	return retryRequest(ctx, func() error {
		response, err := request.RequestWith(ctx, t.client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
}

// Close sends EndTxn only once every batch has had its response: on older brokers, a batch that arrives after the
// marker opens a transaction that never ends. Otherwise it aborts through InitProducerId, which raises the epoch and
// so fences such a batch. If that fails too, the next producer with the same id or the timeout aborts.
func (t *transactionalProducer) Close() {
	const responseTimeout = 100 * time.Millisecond
	ctx, cancel := context.WithTimeout(context.Background(), transaction.AbortTimeout)
	defer cancel()
	timer := time.AfterFunc(responseTimeout, t.cancel)
	t.tasks.Wait()
	isSettled := timer.Stop()
	identity, isOpen := t.session.findOpenTransaction()
	if isOpen && isSettled {
		_ = t.endTransaction(ctx, identity, false)
	} else if isOpen {
		_, _ = t.session.requestProducerID(ctx)
	}
	t.producer.Close()
}

// beginCommit requires that no batch is in flight.
func (s *producerSession) beginCommit(ctx context.Context) (_ recordbatch.Producer, hasRecords bool, _ error) {
	s.setupMutex.Lock()
	defer s.setupMutex.Unlock()
	identity, err := s.loadIdentity(ctx)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.isCommitting = true
	return identity, len(s.transaction) > 0, err
}

// OnBrokerE2E is a hook of franz-go, which retries an unanswered request without reporting it.
func (s *producerSession) OnBrokerE2E(_ kgo.BrokerMetadata, apiKey int16, result kgo.BrokerE2E) {
	if kmsg.Key(apiKey) == kmsg.EndTxn && result.Err() != nil {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.hasUnansweredEnd = true
	}
}

// finishCommit gives the next transaction a new epoch if a delayed EndTxn could otherwise commit part of it.
func (s *producerSession) finishCommit() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.isCommitting = false
	clear(s.transaction)
	if s.hasUnansweredEnd {
		s.hasUnansweredEnd = false
		s.identity = nil
		clear(s.partitions) // and with them the sequence numbers
	}
}

func (s *producerSession) findOpenTransaction() (_ recordbatch.Producer, isOpen bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.identity == nil {
		return recordbatch.Producer{}, false
	}
	return *s.identity, s.isCommitting || len(s.transaction) > 0
}
