package replay

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/command/deadletters"
	"github.com/kafkarelay/kafka-relay/internal/deadletter"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/transform"
)

// staticFetcher returns its records in one batch, and then nothing.
type staticFetcher struct {
	kafka.Fetcher
	records []*transform.Record
}

func (*staticFetcher) Unassign([]kafka.TopicPartition) {}

func (f *staticFetcher) Fetch(
	batch *record.Batch, _ kafka.BatchLimits, _ time.Duration,
) (kafka.FetchResult, bool, error) {
	batch.Reset("dead", 0)
	for offset, stored := range f.records {
		batch.AddInput(int64(offset), stored.Key, stored.Value, stored.Headers, stored.Timestamp)
	}
	count := int64(len(f.records))
	f.records = nil
	result := kafka.FetchResult{Partition: kafka.TopicPartition{Topic: "dead"}, Next: kafka.Position{Offset: count}}
	return result, count > 0, nil
}

func newTestFetcher() *deadLetterFetcher {
	encode := func(group string, partition int32, offset int64) *transform.Record {
		deadLetter := deadletter.Record{
			Group: group, Origin: transform.Source{Topic: "orders", Partition: partition, Offset: offset},
			Input: transform.Record{Value: []byte("value"), Timestamp: time.UnixMilli(1)},
		}
		return deadLetter.Encode()
	}
	return &deadLetterFetcher{
		group: "relay", deduplicator: deadletter.NewDeduplicator(1 << 20), counters: new(counters),
		progress: new(deadletters.Progress), filter: new(filterState),
		Fetcher: &staticFetcher{records: []*transform.Record{
			encode("relay", 1, 10),
			encode("relay", 1, 10),
			encode("other", 1, 11),
			deadletter.ReplayCheckpoint{Group: "relay"}.Encode(time.Now()),
			encode("relay", 1, 12),
			encode("relay", 2, 10),
		}},
	}
}

// fetchBatches describes up to maxCount batches by source partition, record count and next offset.
func fetchBatches(fetcher *deadLetterFetcher, maxCount int) (descriptions []string) {
	for range maxCount {
		var batch record.Batch
		result, found, _ := fetcher.Fetch(&batch, kafka.MaxBatchLimits(), 0)
		if found {
			topic, partition := batch.Partition()
			description := fmt.Sprint(topic, "/", partition, len(batch.Inputs()), result.Next.Offset)
			descriptions = append(descriptions, description)
		}
	}
	return descriptions
}

func TestFetcherSplitsBySourcePartitionAndSkipsOtherRecords(t *testing.T) {
	fetcher := newTestFetcher()
	batches := fetchBatches(fetcher, 3)
	expected := []string{"orders/1 2 5", "orders/2 1 6"}
	if !slices.Equal(batches, expected) {
		t.Errorf("batches = %q, expected %q", batches, expected)
	}
	counts := []int64{fetcher.counters.duplicateCount.Load(), fetcher.counters.foreignCount.Load()}
	if !slices.Equal(counts, []int64{1, 1}) {
		t.Errorf("duplicate and foreign counts = %v, expected 1 and 1", counts)
	}
}

func TestUnassignDiscardsPendingDeadLetters(t *testing.T) {
	fetcher := newTestFetcher()
	fetchBatches(fetcher, 1)
	fetcher.Unassign([]kafka.TopicPartition{{Topic: "dead"}})
	batches := fetchBatches(fetcher, 1)
	if len(batches) > 0 {
		t.Errorf("batches after Unassign = %q, expected none", batches)
	}
}
