package kafkatest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
)

// CreateTopic creates a topic and waits until every partition has a leader. retention.ms defaults to -1, because test
// records have old timestamps.
func (c *Cluster) CreateTopic(ctx context.Context, name string, partitions int32, settings map[string]string) error {
	all := map[string]*string{"retention.ms": new("-1")}
	for key, value := range settings {
		all[key] = new(value)
	}
	if _, err := c.Admin.CreateTopic(ctx, partitions, int16(max(len(c.Brokers), 1)), all, name); err != nil {
		return fmt.Errorf("create topic %s: %w", name, err)
	}
	err := polling.Poll(ctx, func() bool {
		ends, err := c.ListEndOffsets(ctx, name)
		return err == nil && len(ends) == int(partitions)
	})
	if err != nil {
		return fmt.Errorf("wait for topic %s: %w", name, err)
	}
	return nil
}

// Offsets maps partitions to offsets.
type Offsets map[int32]int64

// Sum is the total over all partitions.
func (o Offsets) Sum() (sum int64) {
	for _, offset := range o {
		sum += offset
	}
	return sum
}

// ListEndOffsets returns a topic's end offsets.
func (c *Cluster) ListEndOffsets(ctx context.Context, topic string) (Offsets, error) {
	listed, err := c.Admin.ListEndOffsets(ctx, topic)
	if err != nil {
		return nil, err
	}
	ends := make(Offsets)
	listed.Each(func(end kadm.ListedOffset) { ends[end.Partition] = end.Offset })
	return ends, listed.Error()
}

// SumEndOffsets returns the sum of the end offsets of all partitions of topics.
func (c *Cluster) SumEndOffsets(ctx context.Context, topics ...string) (sum int, _ error) {
	ends, err := c.Admin.ListEndOffsets(ctx, topics...)
	ends.Each(func(end kadm.ListedOffset) { sum += int(end.Offset) })
	return sum, errors.Join(err, ends.Error())
}

// FetchGroupOffsets returns all committed offsets of group. Use it instead of Admin.FetchOffsets: franz-go resolves the
// response's topic ids from a cache, which another test's concurrent request on Admin can clear.
func (c *Cluster) FetchGroupOffsets(ctx context.Context, group string) (kadm.OffsetResponses, error) {
	fetched, err := c.offsetsClient.FetchOffsets(ctx, group)
	return fetched, errors.Join(err, fetched.Error())
}

// FetchCommittedOffsets returns a group's offsets on a topic.
func (c *Cluster) FetchCommittedOffsets(ctx context.Context, group, topic string) (Offsets, error) {
	fetched, err := c.FetchGroupOffsets(ctx, group)
	offsets := make(Offsets)
	for partition, commit := range fetched[topic] {
		offsets[partition] = commit.At
	}
	return offsets, err
}

// ProduceRecords produces each record to its Partition, and waits until all are acknowledged.
// If topic is empty, each record names its own.
func (c *Cluster) ProduceRecords(
	ctx context.Context, topic string, records iter.Seq[*kgo.Record], options ...kgo.Opt,
) error {
	client, err := kgo.NewClient(append([]kgo.Opt{
		c.seedBrokers(), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.MaxBufferedRecords(50_000), kgo.MaxBufferedBytes(64 << 20),
	}, options...)...)
	if err != nil {
		return err
	}
	defer client.Close()
	var failure atomic.Pointer[error]
	for record := range records {
		record.Topic = cmp.Or(topic, record.Topic)
		client.Produce(ctx, record, func(_ *kgo.Record, err error) {
			if err != nil {
				failure.CompareAndSwap(nil, new(err))
			}
		})
	}
	if err := client.Flush(ctx); err != nil || failure.Load() == nil {
		return err
	}
	return fmt.Errorf("write to %s: %w", topic, *failure.Load())
}

// ConsumeRecords calls visit for every committed record below the current end offsets, in offset order within each
// partition. It waits for open transactions to end.
func (c *Cluster) ConsumeRecords(ctx context.Context, topic string, visit func(*kgo.Record)) error {
	ends, err := c.ListEndOffsets(ctx, topic)
	if err != nil {
		return err
	}
	maps.DeleteFunc(ends, func(_ int32, end int64) bool { return end == 0 })
	client, err := kgo.NewClient(c.seedBrokers(),
		kgo.ConsumeTopics(topic), kgo.KeepControlRecords(), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer client.Close()
	for len(ends) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read %s: %w", topic, err)
		}
		for record := range fetches.RecordsAll() {
			end, open := ends[record.Partition]
			if open && !record.Attrs.IsControl() {
				visit(record)
			}
			if record.Offset+1 >= end {
				delete(ends, record.Partition)
			}
		}
	}
	return nil
}
