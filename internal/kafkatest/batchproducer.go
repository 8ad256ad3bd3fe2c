package kafkatest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
)

// MinUnassignedProducerID is the lower bound of the producer ids of non-transactional BatchProducers. No test broker
// assigns one this high, so such an id at a destination was copied from the source.
const MinUnassignedProducerID = 1 << 40

// BatchProducer is an idempotent producer for partition 0 of one topic. Unlike with a client library, the caller
// decides the batch boundaries.
type BatchProducer struct {
	cluster         *Cluster
	client          *kgo.Client
	topic           string
	transactionalID *string
	id              int64
	epoch           int16
	sequence        int32
}

// NewBatchProducer returns a non-transactional producer, which the caller must close.
func (c *Cluster) NewBatchProducer(topic string) (*BatchProducer, error) {
	client, err := c.newRawClient()
	id := MinUnassignedProducerID + mathrand.Int64N(MinUnassignedProducerID)
	return &BatchProducer{cluster: c, client: client, topic: topic, id: id}, err
}

// Close closes the producer's connections.
func (p *BatchProducer) Close() { p.client.Close() }

// BeginTransaction gives the producer a new identity, and opens a transaction for its further batches.
func (p *BatchProducer) BeginTransaction(ctx context.Context) error {
	p.transactionalID = new(rand.Text())
	p.sequence = 0
	initialize := kmsg.NewPtrInitProducerIDRequest()
	initialize.TransactionalID = p.transactionalID
	initialize.TransactionTimeoutMillis = int32(polling.Timeout.Milliseconds())
	err := retryKafkaRequest(ctx, func() error {
		response, err := initialize.RequestWith(ctx, p.client)
		if err != nil {
			return err
		}
		p.id = response.ProducerID
		p.epoch = response.ProducerEpoch
		return kerr.ErrorForCode(response.ErrorCode)
	})
	if err != nil {
		return fmt.Errorf("initialize a transactional producer for %s: %w", p.topic, err)
	}
	add := kmsg.AddPartitionsToTxnRequest{
		TransactionalID: *p.transactionalID,
		ProducerID:      p.id,
		ProducerEpoch:   p.epoch,
		Topics:          []kmsg.AddPartitionsToTxnRequestTopic{{Topic: p.topic, Partitions: []int32{0}}},
	}
	return retryKafkaRequest(ctx, func() error {
		response, err := add.RequestWith(ctx, p.client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	})
}

// EndTransaction commits or aborts. The broker appends the marker asynchronously.
func (p *BatchProducer) EndTransaction(ctx context.Context, commit kgo.TransactionEndTry) error {
	request := kmsg.EndTxnRequest{
		TransactionalID: *p.transactionalID,
		ProducerID:      p.id,
		ProducerEpoch:   p.epoch,
		Commit:          bool(commit),
	}
	return retryKafkaRequest(ctx, func() error {
		response, err := request.RequestWith(ctx, p.client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
}

// ProduceBatch appends records as one batch, and returns its base offset.
func (p *BatchProducer) ProduceBatch(
	ctx context.Context, codec kgo.CompressionCodec, records []*kgo.Record,
) (baseOffset int64, err error) {
	batch, err := encodeBatch(codec, records)
	if err != nil {
		return 0, err
	}
	batch.ProducerID = p.id
	batch.ProducerEpoch = p.epoch
	batch.FirstSequence = p.sequence
	if p.transactionalID != nil {
		batch.Attributes |= TransactionalFlag
	}
	batch.UpdateChecksum()
	request := kmsg.NewPtrProduceRequest()
	request.TransactionID = p.transactionalID
	request.Acks = -1
	request.Topics = []kmsg.ProduceRequestTopic{
		{Topic: p.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch.AppendTo(nil)}}},
	}
	err = retryKafkaRequest(ctx, func() error {
		leader, err := p.cluster.FetchLeader(ctx, p.topic)
		if err != nil {
			return err
		}
		response, err := request.RequestWith(ctx, p.client.Broker(int(leader)))
		if err != nil {
			return err
		}
		result := response.Topics[0].Partitions[0]
		baseOffset = result.BaseOffset
		return kerr.ErrorForCode(result.ErrorCode)
	})
	if err != nil {
		return 0, fmt.Errorf("produce a batch of %d records to %s: %w", len(records), p.topic, err)
	}
	p.sequence += batch.NumRecords
	return baseOffset, nil
}

// retryKafkaRequest calls send until it succeeds, returns a non-retriable Kafka error, or ctx ends.
func retryKafkaRequest(ctx context.Context, send func() error) (err error) {
	_ = polling.Poll(ctx, func() bool { // on a timeout, err is the last failure
		err = send()
		kafkaError, ok := errors.AsType[*kerr.Error](err)
		return err == nil || ok && !kafkaError.Retriable
	})
	return err
}
