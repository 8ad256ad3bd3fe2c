package franz

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
	"github.com/kafkarelay/kafka-relay/internal/kafka/auth"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
	"github.com/kafkarelay/kafka-relay/internal/memory"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

// fetchFixture is a fetcher of all partitions of topic t on one in-process broker.
type fetchFixture struct {
	*testing.T
	fake       *kfake.Cluster
	producer   *kgo.Client
	fetcher    *fetcher
	partitions []kafka.TopicPartition
}

func newFetchFixture(t *testing.T, partitionCount int32) *fetchFixture {
	t.Helper()
	f := &fetchFixture{
		T:          t,
		fake:       kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitionCount, "t")),
		partitions: kafka.Topic{Name: "t", PartitionCount: partitionCount}.ListPartitions(),
	}
	t.Cleanup(f.fake.Close)
	connection := config.Default().Source.Connection
	connection.Brokers = f.fake.ListenAddrs()
	cluster := adapter.Cluster{
		CredentialProvider: auth.NewCredentialProvider(connection, zap.NewNop()),
		Throttle:           new(kafka.ThrottleTracker),
		MetadataMaxAge:     time.Hour,
		Log:                zap.NewNop(),
	}
	options := adapter.FetcherOptions{Limits: memory.ComputeFranzLimits(256<<20, 1, 1), FetcherCount: 1}
	opened, err := NewFetcherFactory(cluster, options)()
	kafkatest.RequireNoError(t, err)
	t.Cleanup(opened.Close)
	f.fetcher = opened.(*fetcher)
	f.producer, err = newClient(cluster, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	kafkatest.RequireNoError(t, err)
	t.Cleanup(f.producer.Close)
	return f
}

func (f *fetchFixture) assignAll() {
	starts := make(map[kafka.TopicPartition]kafka.Position)
	for _, partition := range f.partitions {
		starts[partition] = kafka.NewPosition(0)
	}
	f.fetcher.Assign(starts)
}

func (f *fetchFixture) produceRecord(partition int32) {
	f.Helper()
	results := f.producer.ProduceSync(f.Context(), &kgo.Record{Topic: "t", Partition: partition})
	kafkatest.RequireNoError(f, results.FirstErr())
}

// fetchUntil polls the fetcher until condition holds. The result is zero after a poll without data.
func (f *fetchFixture) fetchUntil(description string, condition func(kafka.FetchResult) bool) {
	f.Helper()
	polling.WaitUntil(f, description, func() bool {
		result, _, err := f.fetcher.Fetch(new(record.Batch), kafka.MaxBatchLimits(), 10*time.Millisecond)
		kafkatest.RequireNoError(f, err)
		return condition(result)
	})
}

func (f *fetchFixture) fetchNextBatch() (next kafka.FetchResult) {
	f.Helper()
	f.fetchUntil("a batch is fetched", func(result kafka.FetchResult) bool {
		next = result
		return result.Partition.Topic != ""
	})
	return next
}

// findWatermark returns -1 if the partition has no high watermark from after since.
func (f *fetchFixture) findWatermark(index int, since time.Time) int64 {
	if watermarks, ok := f.fetcher.FindWatermarks(f.partitions[index], since); ok {
		return watermarks.High
	}
	return -1
}

func TestSteadyFetchingVisitsOnlyThePartitionsWithData(t *testing.T) {
	f := newFetchFixture(t, 300)
	f.assignAll()
	f.produceRecord(0)
	f.fetchNextBatch()
	var maxListedCount atomic.Int32
	f.fake.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		for _, topic := range request.(*kmsg.FetchRequest).Topics {
			maxListedCount.Store(max(maxListedCount.Load(), int32(len(topic.Partitions))))
		}
		return nil, nil, false
	})
	broker := f.fetcher.scheduler.partitions[f.partitions[0]].leader
	due := broker.due // each scan allocates another slice

	for round := range int32(10) {
		partition := 1 + round%5
		f.produceRecord(partition)
		result := f.fetchNextBatch()
		if result.Partition.Partition != partition || result.Next.Offset != int64(round/5+1) {
			t.Fatalf("round %d fetched %s up to offset %d", round, result.Partition, result.Next.Offset)
		}
	}
	if &broker.due[0] != &due[0] {
		t.Error("the scheduler scanned all partitions again")
	}
	if maxListedCount.Load() != 1 {
		t.Errorf("a request listed %d partitions, expected 1", maxListedCount.Load())
	}
}

func TestPartitionAboveItsShareOfMemoryYieldsUntilItIsReleased(t *testing.T) {
	f := newFetchFixture(t, 2)
	f.fetcher.scheduler.sizer.limits.Records = 1000
	var limits [2]atomic.Int32 // as the session has them
	f.fake.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		for _, topic := range request.(*kmsg.FetchRequest).Topics {
			for _, partition := range topic.Partitions {
				limits[partition.Partition].Store(partition.PartitionMaxBytes)
			}
		}
		return nil, nil, false
	})
	f.assignAll()
	results := f.producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: make([]byte, 2000)})
	kafkatest.RequireNoError(t, results.FirstErr())
	retained := f.fetchNextBatch()

	f.produceRecord(0) // the next request was sent before the first batch was returned
	f.fetchNextBatch()
	f.fetchUntil("the partition is over its share", func(kafka.FetchResult) bool { return limits[0].Load() == 1 })
	f.produceRecord(0)
	result := f.fetchNextBatch()
	if result.Next.Offset != 3 || limits[1].Load() <= 1 {
		t.Errorf("fetched up to offset %d, and partition 1 has the limit %d", result.Next.Offset, limits[1].Load())
	}
	retained.Release()
	f.fetchUntil("its limit is restored", func(kafka.FetchResult) bool { return limits[0].Load() > 1 })
}

func TestUnassignDiscardsTheRestOfAResponse(t *testing.T) {
	f := newFetchFixture(t, 5)
	for _, partition := range f.partitions {
		f.produceRecord(partition.Partition)
	}
	f.assignAll()
	f.fetchNextBatch()
	pending := f.fetcher.pending
	if len(pending) != 4 {
		t.Fatalf("%d partitions are pending, expected 4", len(pending))
	}
	expected := []kafka.TopicPartition{pending[0].partition.name, pending[3].partition.name}
	f.fetcher.Unassign([]kafka.TopicPartition{pending[1].partition.name, pending[2].partition.name})
	for _, partition := range expected {
		result := f.fetchNextBatch()
		if result.Partition != partition {
			t.Errorf("fetched %s, expected %s", result.Partition, partition)
		}
	}
}

func TestSessionConfirmsTheWatermarksOfOmittedPartitions(t *testing.T) {
	f := newFetchFixture(t, 3)
	f.produceRecord(1)
	f.assignAll()
	f.fetchNextBatch()
	since := time.Now()
	if f.findWatermark(1, since) != -1 {
		t.Error("a high watermark is newer than its response")
	}
	f.fetchUntil("a later request has its response", func(kafka.FetchResult) bool {
		f.produceRecord(0)
		return f.findWatermark(1, since) == 1 && f.findWatermark(2, since) == 0
	})
	f.fetcher.Unassign(f.partitions[1:2])
	if f.findWatermark(1, since) != -1 {
		t.Error("an unassigned partition has a high watermark")
	}
}

func TestFailedOrThrottledResponseConfirmsNoWatermark(t *testing.T) {
	for name, editResponse := range map[string]func(*kmsg.FetchResponse, [16]byte){
		"throttled": func(response *kmsg.FetchResponse, _ [16]byte) { response.ThrottleMillis = 1 },
		"session error": func(response *kmsg.FetchResponse, _ [16]byte) {
			response.ErrorCode = kerr.FetchSessionIDNotFound.Code
		},
		"partition error": func(response *kmsg.FetchResponse, topicID [16]byte) {
			entry := kmsg.NewFetchResponseTopicPartition()
			entry.ErrorCode = kerr.KafkaStorageError.Code
			response.Topics = []kmsg.FetchResponseTopic{
				{TopicID: topicID, Partitions: []kmsg.FetchResponseTopicPartition{entry}},
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFetchFixture(t, 1)
			f.produceRecord(0)
			f.assignAll()
			f.fetchNextBatch()
			topicID := f.fetcher.scheduler.partitions[f.partitions[0]].topicID
			var responseCount atomic.Int32
			f.fake.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
				f.fake.KeepControl()
				fetch := request.(*kmsg.FetchRequest)
				response := &kmsg.FetchResponse{Version: fetch.Version, SessionID: fetch.SessionID}
				editResponse(response, topicID)
				responseCount.Add(1)
				return response, nil, true
			})
			f.fetchUntil(
				"no unedited response remains",
				func(kafka.FetchResult) bool { return responseCount.Load() > 0 },
			)
			since := time.Now()
			// A request follows the previous response, so the second of these has been sent after since, and applied.
			minCount := responseCount.Load() + 3
			f.fetchUntil(
				"more responses arrive",
				func(kafka.FetchResult) bool { return responseCount.Load() >= minCount },
			)
			if f.findWatermark(0, since) != -1 {
				t.Error("the high watermark was confirmed")
			}
		})
	}
}

func TestTopicThatIsRecreatedDuringAPauseIsNotReadFromTheOldPosition(t *testing.T) {
	f := newFetchFixture(t, 1)
	f.produceRecord(0)
	f.assignAll()
	position := f.fetchNextBatch().Next
	f.fetcher.Unassign(f.partitions)

	admin := kadm.NewClient(f.producer)
	_, err := admin.DeleteTopic(f.Context(), "t")
	kafkatest.RequireNoError(t, err)
	_, err = admin.CreateTopic(f.Context(), 1, 1, nil, "t")
	kafkatest.RequireNoError(t, err)
	f.producer.PurgeTopicsFromClient("t")
	f.produceRecord(0)
	f.produceRecord(0)

	f.fetcher.Assign(map[kafka.TopicPartition]kafka.Position{f.partitions[0]: position})
	f.fetchUntil("the new topic id is rejected twice", func(result kafka.FetchResult) bool {
		if result.Partition.Topic != "" {
			t.Fatalf("the new topic was fetched from offset %d to %d", position.Offset, result.Next.Offset)
		}
		return f.fetcher.scheduler.partitions[f.partitions[0]].failureCount >= 2
	})
}
