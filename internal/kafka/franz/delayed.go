package franz

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
	"github.com/kafkarelay/kafka-relay/internal/memory"
)

// FindDelayed implements client.FindDelayed. It reads with read_uncommitted and retains no records.
func FindDelayed(
	ctx context.Context, cluster adapter.Cluster, starts, ends kafka.Offsets, until time.Time,
) (kafka.Offsets, error) {
	client, err := newUncommittedReader(cluster, starts)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	scans := make(map[kafka.TopicPartition]*delayScan)
	for partition := range starts {
		scans[partition] = &delayScan{until: until, openEnds: make(map[int64]int64)}
	}
	delayedEnds := make(kafka.Offsets)
	for unfinished := maps.Clone(scans); len(unfinished) > 0; {
		fetches, err := pollWithTimeout(ctx, client)
		if err != nil {
			return nil, fmt.Errorf("read past an open transaction on the source: %w", err)
		}
		for record := range fetches.RecordsAll() {
			partition := kafka.TopicPartition{Topic: record.Topic, Partition: record.Partition}
			scan := scans[partition]
			if record.Offset < ends[partition] && scan.observeRecord(record) {
				delayedEnds[partition] = scan.committedEnd
			}
			if record.Offset+1 >= ends[partition] {
				delete(unfinished, partition)
				client.PauseFetchPartitions(map[string][]int32{record.Topic: {record.Partition}})
			}
		}
	}
	return delayedEnds, nil
}

// newUncommittedReader returns a client that consumes from starts with read_uncommitted, including control records.
func newUncommittedReader(cluster adapter.Cluster, starts kafka.Offsets) (*kgo.Client, error) {
	client, err := newClient(cluster, kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(memory.MaxInitialFetch), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()))
	if err == nil {
		client.AddConsumePartitions(groupByTopic(starts, kgo.NewOffset().At))
	}
	return client, err
}

func pollWithTimeout(ctx context.Context, client *kgo.Client) (kgo.Fetches, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	fetches := client.PollFetches(ctx)
	return fetches, fetches.Err()
}

// delayScan finds the end of one partition's committed records, among those of open and aborted transactions.
type delayScan struct {
	until        time.Time // zero for none
	passedUntil  bool
	openEnds     map[int64]int64 // by producer id, the offset after its open transaction's last record
	committedEnd int64
}

// observeRecord must be called in offset order. It reports whether any record so far is committed.
func (s *delayScan) observeRecord(record *kgo.Record) bool {
	switch {
	case record.Attrs.IsControl():
		var key kmsg.ControlRecordKey
		if key.ReadFrom(record.Key) == nil && key.Type == kmsg.ControlRecordKeyTypeCommit {
			s.committedEnd = max(s.committedEnd, s.openEnds[record.ProducerID])
		}
		delete(s.openEnds, record.ProducerID)
	case s.passedUntil || !s.until.IsZero() && !record.Timestamp.Before(s.until):
		s.passedUntil = true
	case record.Attrs.IsTransactional():
		s.openEnds[record.ProducerID] = record.Offset + 1
	default:
		s.committedEnd = record.Offset + 1
	}
	return s.committedEnd > 0
}
