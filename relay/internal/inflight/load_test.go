package inflight_test

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/kafkafake"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/relay/internal/relaytest"
)

const (
	recordBytes     = 16 << 10
	recordsPerBatch = 16
	// sinkName is the destination that is a sink, in the settings that have one.
	sinkName = "sink"
)

var errRejected = errors.New("invalid record")

// output is a partition of a destination. The dead-letter topic's destination has no name.
type output struct {
	destination string
	kafka.TopicPartition
}

// load replaces a fixture's fetcher and producers by ones that store no record, so that a test can relay gigabytes.
// A record's key holds its source partition and offset, and its header "affected" marks the first affectedCount
// partitions.
type load struct {
	*relaytest.Fixture
	affectedCount int
	latency       time.Duration
	isAffected    func(output) bool
	isDown        atomic.Bool               // the outputs for which isAffected is true do not respond
	isRejected    func(*record.Record) bool // may be nil
	value         []byte
	throttle      kafka.ThrottleTracker // of every destination
	// onEmptyFetch, if set, replaces each fetch that finds no record.
	onEmptyFetch func() (kafka.FetchResult, bool, error)

	mutex       sync.Mutex
	random      *rand.Rand
	writeCounts [][]uint8 // by source partition and offset, for all records of the source
	ackedCounts []int     // by source partition
	lastOffsets map[stream]int64
}

// stream is the records whose order the relay must keep.
type stream struct {
	output
	sourcePartition int32
}

func newLoad(f *relaytest.Fixture, s scenario, seed uint64) *load {
	l := &load{
		Fixture:       f,
		affectedCount: s.affectedCount,
		latency:       s.latency,
		isAffected:    s.isAffected,
		isRejected:    s.isRejected,
		value:         make([]byte, recordBytes),
		random:        rand.New(rand.NewPCG(seed, 0)),
		writeCounts:   make([][]uint8, s.partitionCount),
		ackedCounts:   make([]int, s.partitionCount),
		lastOffsets:   make(map[stream]int64),
	}
	f.Source.PutTopic(kafka.Topic{Name: relaytest.Topic, PartitionCount: int32(s.partitionCount)}, nil)
	f.EditClients = func(clients *client.Factory) {
		clients.Fetcher = func() (kafka.Fetcher, error) {
			return &loadFetcher{load: l, positions: make(map[int32]int64)}, nil
		}
		clients.DeadLetterProducer = l.newProducerFactory("")
		clients.Destinations[sinkName] = client.DestinationFactory{Probe: func(context.Context) error { return nil }}
		for name, destination := range clients.Destinations {
			destination.Producer = l.newProducerFactory(name)
			destination.Throttle = &l.throttle
			clients.Destinations[name] = destination
		}
	}
	return l
}

// appendRecords adds recordCount records to a source partition.
func (l *load) appendRecords(partition, recordCount int) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.writeCounts[partition] = append(l.writeCounts[partition], make([]uint8, recordCount)...)
	end := int64(len(l.writeCounts[partition]))
	l.Source.SetPartition(kafka.TopicPartition{Topic: relaytest.Topic, Partition: int32(partition)},
		kafkafake.PartitionState{LastStableOffset: end, HighWatermark: end})
}

// countRecords returns the sums over the source partitions in [first, end).
func (l *load) countRecords(first, end int) (sourceCount, ackedCount int) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for partition := first; partition < end; partition++ {
		sourceCount += len(l.writeCounts[partition])
		ackedCount += l.ackedCounts[partition]
	}
	return sourceCount, ackedCount
}

func (l *load) pickPartition() int {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.random.IntN(len(l.writeCounts))
}

// loadFetcher returns several consecutive batches of one partition, as a fetch response does.
type loadFetcher struct {
	*load
	positions          map[int32]int64
	current            int32
	remainingOfCurrent int
}

func (f *loadFetcher) Assign(starts map[kafka.TopicPartition]kafka.Position) {
	for name, start := range starts {
		if _, isAssigned := f.positions[name.Partition]; isAssigned {
			f.Errorf("Assign(%s), which is assigned already", name)
		}
		f.positions[name.Partition] = start.Offset
	}
}

func (f *loadFetcher) Unassign(names []kafka.TopicPartition) {
	for _, name := range names {
		delete(f.positions, name.Partition)
	}
}

func (f *loadFetcher) Idle() {}

func (f *loadFetcher) Close() {}

func (f *loadFetcher) Fetch(
	batch *record.Batch, _ kafka.BatchLimits, timeout time.Duration,
) (kafka.FetchResult, bool, error) {
	offset, end := f.selectRange()
	if offset == end && f.onEmptyFetch != nil {
		return f.onEmptyFetch()
	}
	if offset == end {
		time.Sleep(timeout)
		return kafka.FetchResult{}, false, nil
	}
	batch.Reset(relaytest.Topic, f.current)
	for ; offset < end; offset++ {
		var headers []record.Header
		if int(f.current) < f.affectedCount {
			headers = []record.Header{{Key: "affected", Value: []byte("yes")}}
		}
		key := binary.BigEndian.AppendUint64(nil, uint64(f.current)<<32|uint64(offset))
		batch.AddInput(offset, key, f.value, headers, time.Now())
	}
	f.positions[f.current] = end
	name := kafka.TopicPartition{Topic: relaytest.Topic, Partition: f.current}
	return kafka.FetchResult{Partition: name, Next: kafka.NewPosition(end)}, true, nil
}

// selectRange sets current, and returns the offsets of its next batch.
func (f *loadFetcher) selectRange() (offset, end int64) {
	const maxConsecutiveBatches = 8
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for range len(f.writeCounts) + 1 {
		offset, isAssigned := f.positions[f.current]
		end := min(offset+recordsPerBatch, int64(len(f.writeCounts[f.current])))
		if isAssigned && offset < end && f.remainingOfCurrent > 0 {
			f.remainingOfCurrent--
			return offset, end
		}
		f.current = (f.current + 1) % int32(len(f.writeCounts))
		f.remainingOfCurrent = 1 + f.random.IntN(maxConsecutiveBatches)
	}
	return 0, 0
}

// loadProducer appends a batch at once, also to a Kafka partition that is down, and delays only its report.
// So a relay that sends a record again without knowing its outcome duplicates it.
type loadProducer struct {
	*load
	destination string
	report      func(producerpool.DeliveryReport)
	isClosed    atomic.Bool
}

func (l *load) newProducerFactory(destination string) producerpool.ProducerFactory {
	return func(report func(producerpool.DeliveryReport)) (producerpool.Producer, error) {
		return &loadProducer{load: l, destination: destination, report: report}, nil
	}
}

func (p *loadProducer) Close() { p.isClosed.Store(true) }

func (p *loadProducer) Produce(batches []producerpool.ProducerBatch) {
	for _, batch := range batches {
		target := output{p.destination, batch.TopicPartition}
		if p.destination == sinkName && p.isDown.Load() {
			p.report(producerpool.DeliveryReport{TopicPartition: target.TopicPartition, Err: errors.New("disk full")})
			continue
		}
		if p.rejectBatch(batch) {
			continue
		}
		go p.acknowledge(target, p.appendBatch(target, batch.Records))
	}
}

// rejectBatch reports a batch that has a record for which isRejected is true, with a rule that matches all of those.
func (p *loadProducer) rejectBatch(batch producerpool.ProducerBatch) (wasRejected bool) {
	if p.isRejected == nil || batch.TopicPartition.Topic == relaytest.DeadLetterTopic ||
		!slices.ContainsFunc(batch.Records, p.isRejected) {
		return false
	}
	matches := func(output *record.Record, _ *producerpool.PartitionRecords) bool { return p.isRejected(output) }
	p.report(producerpool.DeliveryReport{
		TopicPartition: batch.TopicPartition, Err: errRejected, Rejected: true,
		Rejection: &producerpool.Rejection{Rules: []producerpool.RejectionRule{{Err: errRejected, Matches: matches}}},
	})
	return true
}

// appendBatch returns the source partition of each record.
func (p *loadProducer) appendBatch(target output, records []*record.Record) (sourcePartitions []int32) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, each := range records {
		key := binary.BigEndian.Uint64(each.Key)
		partition, offset := int32(key>>32), int64(uint32(key))
		lastOffset, found := p.lastOffsets[stream{target, partition}]
		isFirstWrite := p.writeCounts[partition][offset] == 0
		if found && offset <= lastOffset && isFirstWrite {
			p.Errorf("%v has offset %d of source partition %d after offset %d", target, offset, partition, lastOffset)
		}
		p.lastOffsets[stream{target, partition}] = max(offset, lastOffset)
		p.writeCounts[partition][offset]++
		sourcePartitions = append(sourcePartitions, partition)
	}
	return sourcePartitions
}

func (p *loadProducer) acknowledge(target output, sourcePartitions []int32) {
	time.Sleep(p.latency)
	for p.isDown.Load() && p.isAffected(target) && !p.isClosed.Load() {
		time.Sleep(2 * time.Second)
	}
	if p.isClosed.Load() {
		return
	}
	p.mutex.Lock()
	for _, partition := range sourcePartitions {
		p.ackedCounts[partition]++
	}
	p.mutex.Unlock()
	p.report(producerpool.DeliveryReport{TopicPartition: target.TopicPartition, AckedCount: len(sourcePartitions)})
}

// waitForCommit waits until the source group has committed all records of the source partitions in [first, end).
func (l *load) waitForCommit(first, end int) {
	l.Helper()
	for partition := first; partition < end; partition++ {
		sourceCount, _ := l.countRecords(partition, partition+1)
		// Each commit restarts the timeout, which a backlog on a slow link would exceed.
		for offset := l.CommittedOffset(int32(partition)); offset != int64(sourceCount); {
			previous := offset
			l.WaitUntil("the committed offset advances", func() bool {
				offset = l.CommittedOffset(int32(partition))
				return offset != previous
			})
		}
	}
}

// assertWriteCounts checks that each record of the source partitions in [first, end) was written minCount to maxCount
// times.
func (l *load) assertWriteCounts(first, end int, minCount, maxCount uint8) {
	l.Helper()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for partition := first; partition < end; partition++ {
		counts := l.writeCounts[partition]
		offset := slices.IndexFunc(counts, func(count uint8) bool { return count < minCount || count > maxCount })
		if offset >= 0 {
			l.Fatalf("offset %d of source partition %d was written %d times, expected %d to %d",
				offset, partition, counts[offset], minCount, maxCount)
		}
	}
}
