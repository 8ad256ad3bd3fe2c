package producerpool

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/mapsweep"
	"github.com/kafkarelay/kafka-relay/transform"
)

// instantProducer acknowledges each batch synchronously.
type instantProducer func(DeliveryReport)

func (p instantProducer) Produce(batches []ProducerBatch) {
	for _, batch := range batches {
		p(DeliveryReport{TopicPartition: batch.TopicPartition, AckedCount: len(batch.Records)})
	}
}

func (instantProducer) Close() {}

func TestPartitionsOfShortLivedTopicsAreEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const topicCount = 10 * mapsweep.MinSize
		newProducer := func(report func(DeliveryReport)) (Producer, error) { return instantProducer(report), nil }
		pool, err := New(Options{ProducerCount: 2, Ordered: true}, newProducer, zap.NewNop())
		if err != nil {
			t.Fatal(err)
		}
		var ackedCount atomic.Int64
		for index := range topicCount {
			pool.Submit(&PartitionRecords{
				TopicPartition: TopicPartition{Topic: fmt.Sprint("topic-", index)}, Records: []*transform.Record{{}},
				Limits: new(TopicLimits), Owner: t.Context(),
				OnComplete: func(entry *PartitionRecords) { ackedCount.Add(int64(entry.CompletedCount)) },
			})
			time.Sleep(time.Minute) // on synctest's clock
		}
		pool.Close()
		selector, _ := pool.selector.(*stickySelector)
		sizes := []int{len(selector.assignments), len(pool.senders[0].queues), len(pool.senders[1].queues)}
		for _, size := range sizes {
			if size > mapsweep.MinSize || ackedCount.Load() != topicCount {
				t.Fatalf("the partition maps have %v entries after %d acknowledgements", sizes, ackedCount.Load())
			}
		}
	})
}
