// Package statetest adds the records of state topics to an in-memory cluster, for unit tests.
package statetest

import (
	"bytes"
	"maps"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/kafkafake"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/producerpool"
)

// Topics holds the state topics of one cluster. It is safe for concurrent use.
type Topics struct {
	admin *kafkafake.Admin

	mutex sync.Mutex
	logs  map[kafka.TopicPartition][]entry
}

type entry struct{ key, value []byte }

// New returns no topics. It keeps admin's end offsets current.
func New(admin *kafkafake.Admin) *Topics {
	return &Topics{admin: admin, logs: make(map[kafka.TopicPartition][]entry)}
}

// Append appends the records of batch, and returns its report.
func (t *Topics) Append(batch producerpool.ProducerBatch) producerpool.DeliveryReport {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	partition := batch.TopicPartition
	for _, output := range batch.Records {
		t.logs[partition] = append(t.logs[partition], entry{bytes.Clone(output.Key), bytes.Clone(output.Value)})
	}
	end := int64(len(t.logs[partition]))
	t.admin.SetPartition(partition, kafkafake.PartitionState{LastStableOffset: end, HighWatermark: end})
	return producerpool.DeliveryReport{TopicPartition: partition, AckedCount: len(batch.Records)}
}

// OpenProducer is a [producerpool.ProducerFactory].
func (t *Topics) OpenProducer(report func(producerpool.DeliveryReport)) (producerpool.Producer, error) {
	return producer{t, report}, nil
}

// OpenFetcher opens a fetcher of the state topics.
func (t *Topics) OpenFetcher() (kafka.Fetcher, error) {
	return fetcher{t, make(map[kafka.TopicPartition]kafka.Position)}, nil
}

// Write creates the state topic of sourceGroup if necessary, and appends changes.
func (t *Topics) Write(test testing.TB, sourceGroup string, changes ...syncstate.Change) {
	test.Helper()
	store := t.newStore(sourceGroup)
	defer store.Close()
	if err := t.admin.CreateTopics(
		test.Context(),
		[]kafka.NewTopic{{Name: store.Topic(), PartitionCount: 1}},
	); err != nil {
		test.Fatal(err)
	}
	if err := store.Write(test.Context(), changes...); err != nil {
		test.Fatal(err)
	}
}

// Read returns the current view of the state topic of sourceGroup, which is empty if that does not exist.
func (t *Topics) Read(test testing.TB, sourceGroup string) *syncstate.Store {
	test.Helper()
	store := t.newStore(sourceGroup)
	defer store.Close()
	if err := store.RefreshIfExists(test.Context()); err != nil {
		test.Fatal(err)
	}
	return store
}

func (t *Topics) newStore(sourceGroup string) *syncstate.Store {
	clients := syncstate.Clients{Admin: t.admin, Fetcher: t.OpenFetcher, Producer: t.OpenProducer}
	return syncstate.NewStore(syncstate.FormatTopicName(sourceGroup), clients, zap.NewNop())
}

type producer struct {
	topics *Topics
	report func(producerpool.DeliveryReport)
}

func (p producer) Produce(batches []producerpool.ProducerBatch) {
	for _, batch := range batches {
		p.report(p.topics.Append(batch))
	}
}

func (producer) Close() {}

type fetcher struct {
	topics    *Topics
	positions map[kafka.TopicPartition]kafka.Position
}

func (f fetcher) Assign(starts map[kafka.TopicPartition]kafka.Position) {
	maps.Copy(f.positions, starts)
}

func (f fetcher) Unassign(partitions []kafka.TopicPartition) {
	for _, partition := range partitions {
		delete(f.positions, partition)
	}
}

// Fetch does not wait, since a Store fetches only below the end offset.
func (f fetcher) Fetch(batch *record.Batch, _ kafka.BatchLimits, _ time.Duration) (kafka.FetchResult, bool, error) {
	f.topics.mutex.Lock()
	defer f.topics.mutex.Unlock()
	for partition, position := range f.positions {
		log := f.topics.logs[partition]
		if position.Offset < int64(len(log)) {
			batch.Reset(partition.Topic, partition.Partition)
			batch.AddInput(position.Offset, log[position.Offset].key, log[position.Offset].value, nil, time.Now())
			f.positions[partition] = kafka.NewPosition(position.Offset + 1)
			return kafka.FetchResult{Partition: partition, Next: f.positions[partition]}, true, nil
		}
	}
	return kafka.FetchResult{}, false, nil
}

func (fetcher) Idle() {}

func (fetcher) Close() {}
