package producerpool

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/transform"
)

// WriteOnce writes each of records to its partition through a temporary producer, and waits for the results.
func WriteOnce(
	ctx context.Context, records map[TopicPartition]*transform.Record, newProducer ProducerFactory, log *zap.Logger,
) error {
	if len(records) == 0 {
		return nil
	}
	pool, err := New(Options{ProducerCount: 1, Ordered: true}, newProducer, log)
	if err != nil {
		return err
	}
	defer pool.Close()
	results := make(chan error, len(records))
	for partition, record := range records {
		pool.Submit(&PartitionRecords{
			TopicPartition: partition, Records: []*transform.Record{record}, Limits: new(TopicLimits), Owner: ctx,
			OnComplete: func(entry *PartitionRecords) { results <- entry.Err },
		})
	}
	for range records {
		select {
		case result := <-results:
			err = errors.Join(err, result)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}
