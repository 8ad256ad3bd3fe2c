package lease

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/producerpool"
)

func TestLeaseTopicIsPreviewedCreatedAndExpanded(t *testing.T) {
	const storedName = "_kafka-relay-lease-bc1388f9a8e5-52e6a2be5fa09557"
	f := newFixture(t, "id")
	assertPartitionCount := func(expected int32) {
		t.Helper()
		existing, err := f.destination.DescribeTopics(t.Context(), []string{storedName})
		if err != nil || existing[storedName].PartitionCount != expected {
			t.Errorf("lease topics = %v, error = %v; expected %d partitions", existing, err, expected)
		}
	}
	leases, err := f.store.Preview(
		t.Context(),
		f.destinationTopics,
		[]kafka.Topic{{Name: "orders", ID: "id", PartitionCount: 2}},
	)
	if err != nil || len(leases) != 1 || leases[0].Name != storedName || leases[0].Exists {
		t.Errorf("Preview = %+v, %v; expected the missing topic %s", leases, err, storedName)
	}
	assertPartitionCount(0)
	f.refresh()
	assertPartitionCount(2)
	f.requireNoError(f.source.CreatePartitions(t.Context(), "orders", 5))
	f.refresh()
	assertPartitionCount(5)

	sources := f.store.SourcePartitions([]kafka.TopicPartition{{Topic: storedName}, {Topic: "unknown"}})
	if !slices.Equal(sources, f.partitions) {
		t.Errorf("SourcePartitions = %v, expected %v", sources, f.partitions)
	}
}

func TestSourceTopicIsReadyOnlyWhileItsLeaseTopicExists(t *testing.T) {
	f := newFixture(t, "id").refresh()
	f.source.PutTopic(kafka.Topic{Name: "invoices", PartitionCount: 1}, nil)
	f.requireNoError(f.cache.Refresh(t.Context()))
	errDenied := errors.New("denied")
	for _, method := range []string{"DescribeTopics", "ValidateTopics", "CreateTopics"} {
		f.destination.SetError(method, errDenied)
		err := f.store.EnsureLeaseTopics(t.Context(), f.cache, f.destinationTopics)
		if !errors.Is(err, errDenied) || !slices.Equal(f.store.ReadyTopicNames(), []string{"orders"}) {
			t.Errorf("while %s fails: ready topics = %q, error = %v", method, f.store.ReadyTopicNames(), err)
		}
		f.destination.SetError(method, nil)
	}
	names := f.refresh().store.ReadyTopicNames()
	if !slices.Equal(names, []string{"invoices", "orders"}) {
		t.Errorf("ready topics = %q, expected both", names)
	}
}

func TestLeaseTopicSurvivesAnUpgradeToTopicIDsButNotARecreation(t *testing.T) {
	f := newFixture(t, kafka.UnknownTopicID).refresh()
	original := f.store.LeasePartition(f.partition)
	f.putSourceTopic("first-id")
	f.refresh().commitLeaseOffset(5, "first-id")
	if f.connect().refresh().store.LeasePartition(f.partition) != original {
		t.Error("the lease topic changed when the source topic got an id")
	}
	f.putSourceTopic("second-id")
	if f.refresh().store.LeasePartition(f.partition) == original {
		t.Error("a recreated source topic kept its lease topic")
	}
	f.assertOffset(f.store, noOffset)
}

// recordingProducer acknowledges every batch, and records it as "PARTITION KEY VALUE".
type recordingProducer struct {
	report  func(producerpool.DeliveryReport)
	written []string
}

func (p *recordingProducer) Produce(batches []producerpool.ProducerBatch) {
	for _, batch := range batches {
		for _, record := range batch.Records {
			p.written = append(p.written, fmt.Sprintf("%s %s %s", batch.TopicPartition, record.Key, record.Value))
		}
		p.report(producerpool.DeliveryReport{TopicPartition: batch.TopicPartition, AckedCount: len(batch.Records)})
	}
}

func (*recordingProducer) Close() {}

func TestWriteMarkersWritesOnlyTheMissingOnes(t *testing.T) {
	f := newFixture(t, "id").refresh()
	f.addMarker()
	producer := new(recordingProducer)
	partitions := f.cache.ReadyPartitions()
	f.requireNoError(f.store.WriteMarkers(t.Context(), partitions,
		func(report func(producerpool.DeliveryReport)) (producerpool.Producer, error) {
			producer.report = report
			return producer, nil
		}, zap.NewNop()))
	expected := []string{fmt.Sprintf("%s %s orders", f.store.LeasePartition(partitions[1]), leaseGroup)}
	if !slices.Equal(producer.written, expected) {
		t.Errorf("markers = %q, expected %q", producer.written, expected)
	}
}

func TestShortLivedTopicsAreEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const topicCount, maxCachedCount = 1000, 120
		formatName := func(index int) string { return fmt.Sprint("t", index) }
		f := newFixture(t, "id")
		f.cache.OnEvict(f.store.RemoveSources)
		for i := range topicCount {
			f.source.DeleteTopic(formatName(i - 1))
			f.source.PutTopic(kafka.Topic{Name: formatName(i), PartitionCount: 1}, nil)
			f.refresh()
			time.Sleep(time.Minute)
		}
		cachedCount := 0
		for i := range topicCount {
			if f.cache.Source(formatName(i)) != nil {
				cachedCount++
			}
		}
		if max(cachedCount, len(f.store.bindings), len(f.store.sourceTopics)) > maxCachedCount {
			t.Errorf("the cache has %d topics, and the store %d bindings and %d lease topics; expected at most %d",
				cachedCount, len(f.store.bindings), len(f.store.sourceTopics), maxCachedCount)
		}
		for _, name := range []string{"orders", formatName(topicCount - 5)} {
			if f.cache.Source(name) == nil || f.store.LeasePartition(kafka.TopicPartition{Topic: name}).Topic == "" {
				t.Errorf("topic %s was evicted too early", name)
			}
		}
	})
}
