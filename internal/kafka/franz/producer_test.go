package franz

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
	"github.com/kafkarelay/kafka-relay/internal/kafka/auth"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/transform"
)

// producerFixture is a producer on one fake broker, which has the topics healthy and faulty.
type producerFixture struct {
	*testing.T
	broker     *kfake.Cluster
	producer   producerpool.Producer
	ackedCount atomic.Int64 // in healthy
}

func newProducerFixture(t *testing.T) *producerFixture {
	t.Helper()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "healthy", "faulty"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(broker.Close)
	f := &producerFixture{T: t, broker: broker}
	connection := config.Default().Destination.Connection
	connection.Brokers = broker.ListenAddrs()
	cluster := adapter.Cluster{
		CredentialProvider: auth.NewCredentialProvider(connection, zap.NewNop()),
		Throttle:           new(kafka.ThrottleTracker),
		MetadataMaxAge:     time.Minute,
		Log:                zap.NewNop(),
	}
	f.producer, err = NewProducerFactory(cluster, adapter.ProducerOptions{})(func(report producerpool.DeliveryReport) {
		if report.TopicPartition.Topic == "healthy" {
			f.ackedCount.Add(int64(report.AckedCount))
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(f.producer.Close)
	return f
}

// produceWithHealthy writes a record to each of topics and to healthy, and waits for the latter.
func (f *producerFixture) produceWithHealthy(topics ...string) {
	f.Helper()
	expectedCount := f.ackedCount.Load() + 1
	var batches []producerpool.ProducerBatch
	for _, topic := range append(topics, "healthy") {
		batches = append(batches, producerpool.ProducerBatch{
			TopicPartition: kafka.TopicPartition{Topic: topic}, Records: []*transform.Record{{}},
		})
	}
	f.producer.Produce(batches)
	polling.WaitUntil(f, "healthy is acknowledged", func() bool { return f.ackedCount.Load() == expectedCount })
}

func TestPartitionThatWaitsForReplicasMovesToAnotherConnection(t *testing.T) {
	f := newProducerFixture(t)
	var blockedCount atomic.Int32
	f.broker.ControlKey(kmsg.Produce.Int16(), func(generic kmsg.Request) (kmsg.Response, error, bool) {
		f.broker.KeepControl()
		request := generic.(*kmsg.ProduceRequest)
		if !slices.ContainsFunc(request.Topics, func(t kmsg.ProduceRequestTopic) bool { return t.Topic == "faulty" }) {
			return nil, nil, false
		}
		if request.TimeoutMillis > 1000 {
			blockedCount.Add(1)
			f.broker.SleepControl(func() { <-t.Context().Done() })
		}
		response := &kmsg.ProduceResponse{Version: request.Version}
		for _, topic := range request.Topics {
			result := kmsg.NewProduceResponseTopicPartition()
			result.ErrorCode = kerr.RequestTimedOut.Code
			if topic.Topic == "healthy" {
				result.ErrorCode = kerr.NotLeaderForPartition.Code
			}
			response.Topics = append(response.Topics, kmsg.ProduceResponseTopic{
				Topic: topic.Topic, Partitions: []kmsg.ProduceResponseTopicPartition{result},
			})
		}
		return response, nil, true
	})
	f.produceWithHealthy("faulty")
	polling.WaitUntil(t, "faulty is retried", func() bool { return blockedCount.Load() > 0 })
	for range 5 {
		f.produceWithHealthy()
	}
	if blockedCount.Load() != 1 {
		t.Errorf("%d requests have waited for replicas, expected 1", blockedCount.Load())
	}
}

func TestHangingMetadataRequestDelaysOnlyItsTopic(t *testing.T) {
	f := newProducerFixture(t)
	f.produceWithHealthy()
	var requestCount atomic.Int32
	f.broker.ControlKey(kmsg.Metadata.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		f.broker.KeepControl()
		requestCount.Add(1)
		f.broker.SleepControl(func() { <-t.Context().Done() })
		return nil, nil, false
	})
	f.produceWithHealthy("faulty")
	// hedgeRequest soon uses the connections to both the broker and the seed. A third request follows their timeout.
	if requestCount.Load() > 2 {
		t.Errorf("healthy has waited for %d Metadata requests, expected at most 2", requestCount.Load())
	}
}

func TestHedgedRequestDoesNotWaitForAHangingBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var callCount atomic.Int32
		startTime := time.Now()
		callNumber, err := hedgeRequest(t.Context(), func(context.Context) (int32, error) {
			number := callCount.Add(1)
			if number == 1 {
				time.Sleep(10 * time.Second)
			}
			return number, nil
		})
		if err != nil || callNumber != 2 || time.Since(startTime) > time.Second {
			t.Errorf("call %d returned %v after %s, expected call 2 within 1s", callNumber, err, time.Since(startTime))
		}
		time.Sleep(time.Minute)
	})
}

func TestRetryNeedsThePermitAndKeepsItsSequenceNumbers(t *testing.T) {
	f := newProducerFixture(t)
	var requestCount, denialCount atomic.Int32
	const expectedDenialCount = 3
	producerpool.TrySetPermit(f.producer, func() (context.Context, error) {
		if requestCount.Load() == 1 && denialCount.Load() < expectedDenialCount {
			denialCount.Add(1)
			return nil, errors.New("denied")
		}
		return t.Context(), nil
	})
	var firstBatch []byte
	f.broker.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		f.broker.KeepControl()
		batch := request.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records
		if requestCount.Add(1) == 1 {
			firstBatch = slices.Clone(batch)
			return nil, errors.New("connection closed"), true
		}
		if denialCount.Load() != expectedDenialCount || !slices.Equal(batch, firstBatch) {
			t.Errorf("after %d denials, the retry has %x, expected %x", denialCount.Load(), batch, firstBatch)
		}
		return nil, nil, false
	})
	f.produceWithHealthy()
}
