package relaytest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/internal/transaction"
	"github.com/kafkarelay/kafka-relay/producerpool"
)

// RejectedValue is a record value that every cluster rejects, except in DeadLetterTopic.
const RejectedValue = "rejected"

// Member is a consumer group's only member. It is assigned all partitions of the topics that it subscribes to.
type Member struct {
	cluster    *Cluster
	group      string
	listener   kafka.RebalanceListener
	partitions []kafka.TopicPartition
	events     chan func() error
	// IsFenced fails its commits, as after a session timeout that it has not noticed.
	IsFenced atomic.Bool
}

// Rebalance calls event from the reader's next poll, with all subscribed partitions, and waits for it.
func (m *Member) Rebalance(event func(kafka.RebalanceListener, []kafka.TopicPartition)) {
	done := make(chan struct{})
	m.events <- func() error {
		defer close(done)
		event(m.listener, m.partitions)
		return nil
	}
	<-done
}

// Fail makes the reader's next poll return err.
func (m *Member) Fail(err error) { m.events <- func() error { return err } }

// Subscribe implements [kafka.GroupMember].
func (m *Member) Subscribe(names []string) error {
	found, err := m.cluster.DescribeTopics(context.Background(), names)
	m.events <- func() error {
		m.partitions = topics.ListPartitions(slices.Collect(maps.Values(found)))
		m.listener.OnGroupJoined()
		m.listener.OnPartitionsAssigned(m.partitions)
		return nil
	}
	return err
}

// PollGroupEvents implements [kafka.GroupMember].
func (m *Member) PollGroupEvents(timeout time.Duration) error {
	if len(m.events) > 0 {
		return (<-m.events)()
	}
	time.Sleep(timeout)
	return nil
}

// Commit implements [kafka.GroupMember].
func (m *Member) Commit(_ context.Context, commits kafka.CommittedOffsets) error {
	if m.IsFenced.Load() {
		return transaction.ErrFenced
	}
	return m.cluster.commit(func() { m.cluster.CommitOffsets(m.group, commits) })
}

// Close implements [kafka.GroupMember].
func (m *Member) Close() {}

// fetcher returns small batches, so that a partition has several in flight.
type fetcher struct {
	cluster   *Cluster
	positions map[kafka.TopicPartition]kafka.Position
}

func (f *fetcher) Assign(starts map[kafka.TopicPartition]kafka.Position) {
	maps.Copy(f.positions, starts)
}

func (f *fetcher) Unassign(partitions []kafka.TopicPartition) {
	for _, partition := range partitions {
		delete(f.positions, partition)
	}
}

func (f *fetcher) Fetch(
	batch *record.Batch, _ kafka.BatchLimits, timeout time.Duration,
) (kafka.FetchResult, bool, error) {
	const maxRecordCount = 3
	for partition, position := range f.positions {
		values := f.cluster.ListValues(partition.Topic, partition.Partition)
		end := min(position.Offset+maxRecordCount, int64(len(values)))
		if end <= position.Offset {
			continue
		}
		time.Sleep(time.Duration(f.cluster.FetchDelay.Load()))
		batch.Reset(partition.Topic, partition.Partition)
		for offset := position.Offset; offset < end; offset++ {
			if values[offset] != Gap {
				batch.AddInput(offset, nil, []byte(values[offset]), nil, time.Now())
			}
		}
		f.positions[partition] = kafka.NewPosition(end)
		return kafka.FetchResult{Partition: partition, Next: f.positions[partition]}, true, nil
	}
	time.Sleep(timeout)
	return kafka.FetchResult{}, false, nil
}

func (f *fetcher) FindWatermarks(kafka.TopicPartition, time.Time) (_ kafka.Watermarks, found bool) {
	watermarks := f.cluster.FetchedWatermarks.Load()
	if watermarks == nil {
		return kafka.Watermarks{}, false
	}
	return *watermarks, true
}

func (f *fetcher) Idle() {}

func (f *fetcher) Close() {}

// producer is idempotent, or transactional if uncommitted is not nil.
type producer struct {
	cluster     *Cluster
	report      func(producerpool.DeliveryReport)
	closed      atomic.Bool
	mutex       sync.Mutex
	uncommitted map[kafka.TopicPartition][]string

	transactionalID string
	added           []kafka.TopicPartition // to the open transaction
	reserved        []reservedBatch        // replaces uncommitted with Cluster.HasTransactionGaps
}

// reservedBatch has its offsets, and becomes readable at the commit.
type reservedBatch struct {
	partition kafka.TopicPartition
	offset    int64
	values    []string
}

func (p *producer) Produce(batches []producerpool.ProducerBatch) {
	for _, batch := range batches {
		if strings.HasPrefix(batch.TopicPartition.Topic, syncstate.TopicPrefix) {
			batch.Records = slices.Clone(batch.Records)
			go p.writeState(batch)
			continue
		}
		var values []string
		for _, output := range batch.Records {
			values = append(values, string(output.Value))
		}
		if p.uncommitted != nil {
			p.added = append(p.added, batch.TopicPartition)
		}
		go p.write(batch.TopicPartition, values)
	}
}

func (p *producer) writeState(batch producerpool.ProducerBatch) {
	for p.cluster.Paused.Load() && !p.closed.Load() {
		time.Sleep(10 * time.Millisecond)
	}
	faultErr := p.cluster.getFault(batch.TopicPartition).Err
	switch {
	case p.closed.Load():
	case faultErr != nil:
		p.report(producerpool.DeliveryReport{TopicPartition: batch.TopicPartition, Err: faultErr})
	default:
		p.report(p.cluster.State.Append(batch))
	}
}

func (p *producer) write(partition kafka.TopicPartition, values []string) {
	startTime := time.Now()
	isDelayed := func() bool {
		return p.cluster.Paused.Load() || time.Since(startTime) < p.cluster.getFault(partition).Delay ||
			p.cluster.isWaitingForMarkers(p.transactionalID)
	}
	for isDelayed() && !p.closed.Load() {
		time.Sleep(10 * time.Millisecond)
	}
	faultErr := p.cluster.getFault(partition).Err
	report := producerpool.DeliveryReport{TopicPartition: partition, AckedCount: len(values)}
	p.mutex.Lock()
	switch {
	case p.closed.Load():
		p.mutex.Unlock()
		return
	case faultErr != nil:
		report = producerpool.DeliveryReport{TopicPartition: partition, Err: faultErr}
	case slices.Contains(values, RejectedValue) && partition.Topic != DeadLetterTopic:
		report = producerpool.DeliveryReport{TopicPartition: partition, Err: errors.New("too large"), Rejected: true}
		if p.cluster.RejectsBeforeAppend.Load() {
			report.Rejection = new(producerpool.Rejection)
		}
	case p.uncommitted != nil && p.cluster.HasTransactionGaps.Load():
		report.EndOffset = p.cluster.appendValues(partition, slices.Repeat([]string{Gap}, len(values)))
		p.reserved = append(p.reserved, reservedBatch{partition, report.EndOffset - int64(len(values)), values})
	case p.uncommitted != nil:
		p.uncommitted[partition] = append(p.uncommitted[partition], values...)
	default:
		report.EndOffset = p.cluster.appendValues(partition, values)
	}
	p.mutex.Unlock()
	p.report(report)
}

func (p *producer) Commit(_ context.Context, member kafka.GroupMember, commits kafka.CommittedOffsets) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	defer clear(p.uncommitted)
	p.added = nil
	reserved := p.reserved
	p.reserved = nil
	if member.(*Member).IsFenced.Load() {
		return transaction.ErrFenced
	}
	return p.cluster.commit(func() {
		hasMarker := make(map[kafka.TopicPartition]bool)
		for _, batch := range reserved {
			p.cluster.SetValues(batch.partition, batch.offset, batch.values...)
			if !hasMarker[batch.partition] {
				hasMarker[batch.partition] = true
				p.cluster.appendValues(batch.partition, []string{Gap})
			}
		}
		for partition, values := range p.uncommitted {
			p.cluster.appendValues(partition, values)
		}
		p.cluster.CommitOffsets(member.(*Member).group, commits)
	})
}

func (p *producer) Close() {
	p.closed.Store(true)
	p.cluster.abortTransaction(p.transactionalID, p.added)
}
