package producerpool_test

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/relay/status"
	"github.com/kafkarelay/kafka-relay/transform"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errRejected = errors.New("invalid record")

// fakeBroker holds the partition logs that all fake producers write to. Tests run on synctest's clock.
type fakeBroker struct {
	t                *testing.T
	mutex            sync.Mutex
	random           *rand.Rand
	isFlaky          bool
	isUnordered      bool // a partition may have a batch in flight on each producer
	isPaused         bool
	rejectedIDs      []int // IDs of the records that are always rejected
	batchSizes       []int // record count of each batch
	logs             map[producerpool.TopicPartition][]int
	writers          map[producerpool.TopicPartition]map[*fakeProducer]bool
	maxBatchBytes    int     // of a batch with more than one record
	downPartitions   []int32 // their batches get no response
	producers        []*fakeProducer
	produceCallCount int
	link             simulatedLink
	lastWriters      map[producerpool.TopicPartition]*fakeProducer // took the partition's latest batch
	moveCount        int                                           // changes of lastWriters
}

type fakeProducer struct {
	*fakeBroker
	report   func(producerpool.DeliveryReport)
	inFlight map[producerpool.TopicPartition]bool
	// established has the partitions that have had a batch without LikelyRejected, which may use another producer id.
	established map[producerpool.TopicPartition]bool
	closed      bool
	busyUntil   time.Time // of its connection
}

func newPool(t *testing.T, seed uint64, options producerpool.Options) (*producerpool.Pool, *fakeBroker) {
	t.Helper()
	b := &fakeBroker{
		t:           t,
		random:      rand.New(rand.NewPCG(seed, 0)),
		lastWriters: map[producerpool.TopicPartition]*fakeProducer{},
		logs:        map[producerpool.TopicPartition][]int{},
		writers:     map[producerpool.TopicPartition]map[*fakeProducer]bool{},
	}
	pool, err := producerpool.New(
		options,
		func(report func(producerpool.DeliveryReport)) (producerpool.Producer, error) {
			b.mutex.Lock()
			defer b.mutex.Unlock()
			producer := &fakeProducer{fakeBroker: b, report: report, inFlight: map[producerpool.TopicPartition]bool{}}
			producer.established = map[producerpool.TopicPartition]bool{}
			b.producers = append(b.producers, producer)
			return producer, nil
		},
		zap.NewNop(),
	)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return pool, b
}

func (b *fakeBroker) withLock(change func()) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	change()
}

func (b *fakeBroker) countOpenProducers() (count int) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, producer := range b.producers {
		if !producer.closed {
			count++
		}
	}
	return count
}

func (p *fakeProducer) Close() { p.withLock(func() { p.closed = true }) }

func (p *fakeProducer) Produce(batches []producerpool.ProducerBatch) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.produceCallCount++
	for _, batch := range batches {
		p.checkSequence(batch)
		p.inFlight[batch.TopicPartition] = true
		var ids []int
		size := 0
		for _, record := range batch.Records {
			ids = append(ids, int(binary.BigEndian.Uint32(record.Value)))
			size += producerpool.WireSize(record)
		}
		for index := 0; batch.Forwarded != nil && index < len(batch.Forwarded.Data); index += 4 {
			ids = append(ids, int(binary.BigEndian.Uint32(batch.Forwarded.Data[index:])))
		}
		p.batchSizes = append(p.batchSizes, len(ids))
		if len(ids) > 1 {
			p.maxBatchBytes = max(p.maxBatchBytes, size)
		}
		delay := p.computeDelay(len(ids))
		time.AfterFunc(delay, func() { p.respond(batch.TopicPartition, ids, batch.Forwarded != nil) })
	}
}

// checkSequence verifies what keeps a partition in order on a real broker, also when it changes producers.
func (p *fakeProducer) checkSequence(batch producerpool.ProducerBatch) {
	previous := p.lastWriters[batch.TopicPartition]
	if p.isUnordered {
		previous = p
	}
	if previous != nil && !previous.closed && previous.inFlight[batch.TopicPartition] {
		p.t.Errorf("partition %s has two batches in flight", batch.TopicPartition)
	}
	if (previous != p || !p.established[batch.TopicPartition] && !p.isUnordered) && len(batch.Records) > 1 {
		p.t.Errorf(
			"partition %s began with %d records on a producer, expected 1",
			batch.TopicPartition,
			len(batch.Records),
		)
	}
	if previous != p && previous != nil {
		p.moveCount++
	}
	p.lastWriters[batch.TopicPartition] = p
	if !batch.LikelyRejected {
		p.established[batch.TopicPartition] = true
	}
}

func (p *fakeProducer) respond(partition producerpool.TopicPartition, ids []int, isForwarded bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	report := producerpool.DeliveryReport{TopicPartition: partition, AckedCount: len(ids)}
	rejectedIndex := slices.IndexFunc(ids, func(id int) bool { return slices.Contains(p.rejectedIDs, id) })
	switch {
	case p.closed:
		return
	case p.isPaused, slices.Contains(p.downPartitions, partition.Partition):
		time.AfterFunc(time.Second, func() { p.respond(partition, ids, isForwarded) })
		return
	case rejectedIndex >= 0: // a client may split the batch, so earlier records can be appended
		report.AckedCount = p.random.IntN(rejectedIndex + 1)
		report.Err = errRejected
		report.Rejected = true
		report.Fatal = p.random.IntN(2) == 0
	case p.isFlaky && p.random.IntN(5) == 0:
		report.AckedCount = p.random.IntN(len(ids))
		report.Err = errors.New("denied")
		report.Fatal = p.random.IntN(3) == 0
	}
	if isForwarded && report.Err != nil { // it is one Kafka batch
		report.AckedCount = 0
	}
	p.logs[partition] = append(p.logs[partition], ids[:report.AckedCount]...)
	if p.writers[partition] == nil {
		p.writers[partition] = map[*fakeProducer]bool{}
	}
	p.writers[partition][p] = true
	delete(p.inFlight, partition)
	p.report(report)
}

// submitter submits records with consecutive IDs, starting at 1.
type submitter struct {
	pool               *producerpool.Pool
	lastID             int
	submittedIDs       map[producerpool.TopicPartition][]int
	pending            sync.WaitGroup
	onRejected         func(producerpool.TopicPartition, *transform.Record, error) bool
	maxBatchBytes      int
	forwardedPartition int32
	hasFutureTimestamp func(id int) bool
}

func newSubmitter(pool *producerpool.Pool) *submitter {
	return &submitter{pool: pool, maxBatchBytes: 2000, submittedIDs: map[producerpool.TopicPartition][]int{}}
}

func (s *submitter) submit(owner context.Context, partition int32, count int) *producerpool.PartitionRecords {
	entry := s.newEntry(owner, partition, count)
	s.pending.Add(1)
	s.pool.Submit(entry)
	return entry
}

func (s *submitter) newEntry(owner context.Context, partition int32, count int) *producerpool.PartitionRecords {
	entry := &producerpool.PartitionRecords{
		TopicPartition: producerpool.TopicPartition{Topic: "t", Partition: partition},
		Owner:          owner,
		Limits: &producerpool.TopicLimits{
			BatchBytes:           s.maxBatchBytes,
			TimestampBeforeMaxMs: math.MaxInt64,
			TimestampAfterMaxMs:  1000,
		},
		OnComplete: func(*producerpool.PartitionRecords) { s.pending.Done() },
		OnRejected: s.onRejected,
	}
	for range count {
		s.lastID++
		record := &transform.Record{Value: binary.BigEndian.AppendUint32(nil, uint32(s.lastID))}
		if s.hasFutureTimestamp != nil && s.hasFutureTimestamp(s.lastID) {
			record.Timestamp = time.Now().Add(time.Hour)
		}
		entry.Records = append(entry.Records, record)
		entry.EncodedBytes += producerpool.WireSize(record)
		s.submittedIDs[entry.TopicPartition] = append(s.submittedIDs[entry.TopicPartition], s.lastID)
	}
	return entry
}

func newOrderedOptions(producers int) producerpool.Options {
	return producerpool.Options{
		ProducerCount: producers,
		Ordered:       true,
		BatchBytes:    1 << 20,
		Linger:        5 * time.Millisecond,
	}
}

func newPartition(index int32) producerpool.TopicPartition {
	return producerpool.TopicPartition{Topic: "t", Partition: index}
}

func TestPartitionsKeepOrderThroughFailuresAndReplacements(t *testing.T) {
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			pool, broker := newPool(t, seed, newOrderedOptions(3))
			broker.withLock(func() { broker.isFlaky = true })
			submitter := newSubmitter(pool)
			random := rand.New(rand.NewPCG(seed, 1))
			for range 200 {
				submitter.submit(t.Context(), random.Int32N(7), 1+random.IntN(80))
			}
			submitter.pending.Wait()
			for partition, expected := range submitter.submittedIDs {
				if !slices.Equal(broker.logs[partition], expected) {
					t.Fatalf("seed %d: partition %s lost, duplicated or reordered records", seed, partition)
				}
			}
			if broker.maxBatchBytes > 2000 || broker.maxBatchBytes < 1500 || len(broker.producers) == 3 {
				t.Errorf("seed %d: max batch bytes = %d of 2000, producer count = %d",
					seed, broker.maxBatchBytes, len(broker.producers))
			}
		})
	}
}

func TestBisectionFindsRejectedRecordAndHaltsOnlyItsOwner(t *testing.T) {
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			pool, broker := newPool(t, seed, newOrderedOptions(2))
			rejectedIDs := 1 + int(seed*7%100)
			broker.withLock(func() { broker.rejectedIDs = []int{rejectedIDs} })
			other, cancel := context.WithCancel(t.Context())
			defer cancel()
			submitter := newSubmitter(pool)
			first := submitter.submit(t.Context(), 0, 100)
			second := submitter.submit(t.Context(), 0, 10)
			unrelated := submitter.submit(other, 0, 10)
			submitter.pending.Wait()
			late := submitter.submit(t.Context(), 0, 10)
			submitter.pending.Wait()

			if first.CompletedCount != rejectedIDs-1 || !errors.Is(first.Err, errRejected) {
				t.Errorf("seed %d: completed %d with %v, expected %d with errRejected",
					seed, first.CompletedCount, first.Err, rejectedIDs-1)
			}
			if !errors.Is(second.Err, producerpool.ErrAbandoned) || !errors.Is(late.Err, producerpool.ErrAbandoned) ||
				unrelated.Err != nil {
				t.Errorf("seed %d: outcomes = %v, %v, %v", seed, second.Err, late.Err, unrelated.Err)
			}
			all := submitter.submittedIDs[newPartition(0)]
			expected := slices.Concat(all[:rejectedIDs-1], all[110:120])
			if !slices.Equal(broker.logs[newPartition(0)], expected) {
				t.Errorf("seed %d: log = %v", seed, broker.logs[newPartition(0)])
			}
		})
	}
}

func TestPartitionAssignmentIsBalancedAndSticky(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, broker := newPool(t, 1, newOrderedOptions(4))
		submitter := newSubmitter(pool)
		for i := range int32(80) {
			submitter.submit(t.Context(), i%8*4, 10) // partition modulo 4 would select one producer for all
		}
		submitter.pending.Wait()
		for partition, writers := range broker.writers {
			if len(writers) != 1 {
				t.Errorf("partition %s had %d producers", partition, len(writers))
			}
		}
		for index, stats := range pool.Stats() {
			if stats != (status.Producer{AckedCount: 200}) {
				t.Errorf("producer %d: %+v, expected 200 records acknowledged and none queued", index, stats)
			}
		}
	})
}

func TestUnorderedEntriesAreQueuedEvenlyWithoutBlocking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := newOrderedOptions(4)
		options.Ordered = false
		pool, broker := newPool(t, 1, options)
		broker.withLock(func() {
			broker.isPaused = true
			broker.isUnordered = true
		})
		submitter := newSubmitter(pool)
		var totalBytes int
		for range 100 {
			totalBytes += submitter.submit(t.Context(), 0, 50).EncodedBytes
		}
		for index, stats := range pool.Stats() {
			if stats.QueuedBytes != totalBytes/4 {
				t.Errorf("producer %d has %d queued bytes, expected %d", index, stats.QueuedBytes, totalBytes/4)
			}
		}
		broker.withLock(func() { broker.isPaused = false })
		submitter.pending.Wait()
		got := slices.Sorted(slices.Values(broker.logs[newPartition(0)]))
		if !slices.Equal(got, submitter.submittedIDs[newPartition(0)]) {
			t.Errorf("%d of 5000 records arrived", len(got))
		}
	})
}

func TestPurgePreventsLateAppendOfAbandonedRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, broker := newPool(t, 1, newOrderedOptions(2))
		broker.withLock(func() { broker.isPaused = true })
		abandonedOwner, abandon := context.WithCancel(t.Context())
		submitter := newSubmitter(pool)
		inFlight := submitter.submit(abandonedOwner, 0, 10)
		submitter.submit(t.Context(), 1, 10)
		queued := submitter.submit(abandonedOwner, 1, 10)
		submitter.submit(t.Context(), 0, 10)
		time.Sleep(time.Second)
		abandon()
		pool.Purge(t.Context())
		broker.withLock(func() { broker.isPaused = false })
		submitter.pending.Wait()
		time.Sleep(time.Minute)

		if !errors.Is(inFlight.Err, producerpool.ErrAbandoned) || !errors.Is(queued.Err, producerpool.ErrAbandoned) {
			t.Errorf("outcomes = %v, %v", inFlight.Err, queued.Err)
		}
		if !slices.Equal(broker.logs[newPartition(0)], submitter.submittedIDs[newPartition(0)][10:]) ||
			!slices.Equal(broker.logs[newPartition(1)], submitter.submittedIDs[newPartition(1)][:10]) {
			t.Errorf("logs = %v", broker.logs)
		}
		if len(broker.producers) != 3 {
			t.Errorf("producer count = %d, expected 3: only the producer with abandoned records is replaced",
				len(broker.producers))
		}
	})
}

func TestQueueLingersUnlessBatchIsFullOrLingerIsSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := newOrderedOptions(1)
		options.Linger = time.Second
		var isSkipped atomic.Bool
		options.ShouldSkipLinger = isSkipped.Load
		pool, _ := newPool(t, 1, options)
		submitter := newSubmitter(pool)
		measureLatency := func(records int) time.Duration {
			startTime := time.Now()
			submitter.submit(t.Context(), 0, records)
			submitter.pending.Wait()
			return time.Since(startTime)
		}
		lingerLatency := measureLatency(2)
		fullBatchLatency := measureLatency(200)
		if lingerLatency < time.Second || lingerLatency > 1100*time.Millisecond ||
			fullBatchLatency > 200*time.Millisecond {
			t.Errorf("latency = %s for 2 records and %s for 200", lingerLatency, fullBatchLatency)
		}
		isSkipped.Store(true)
		skippedLatency := measureLatency(2)
		if skippedLatency > 200*time.Millisecond {
			t.Errorf("latency = %s with ShouldSkipLinger", skippedLatency)
		}
	})
}

func TestRejectedRecordsAreSkippedIfOnRejectedReturnsTrue(t *testing.T) {
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			pool, broker := newPool(t, seed, newOrderedOptions(2))
			submitter := newSubmitter(pool)
			random := rand.New(rand.NewPCG(seed, 2))
			var rejectedIDs, reportedIDs []int
			for id := 1; id <= 400; id++ {
				if random.IntN(1+int(seed)) == 0 {
					rejectedIDs = append(rejectedIDs, id)
				}
			}
			broker.withLock(func() {
				broker.isFlaky = true
				broker.rejectedIDs = rejectedIDs
			})
			submitter.onRejected = func(_ producerpool.TopicPartition, record *transform.Record, _ error) bool {
				reportedIDs = append(reportedIDs, int(binary.BigEndian.Uint32(record.Value)))
				return true
			}
			for range 10 {
				submitter.submit(t.Context(), 0, 40)
			}
			submitter.pending.Wait()
			acceptedIDs := slices.DeleteFunc(
				submitter.submittedIDs[newPartition(0)],
				func(id int) bool { return slices.Contains(rejectedIDs, id) },
			)
			if !slices.Equal(reportedIDs, rejectedIDs) || !slices.Equal(broker.logs[newPartition(0)], acceptedIDs) {
				t.Errorf("seed %d: rejected %v of %v, and wrote %v",
					seed, reportedIDs, rejectedIDs, broker.logs[newPartition(0)])
			}
		})
	}
}

func TestInvalidTimestampsAreIsolatedUntilBrokerAcceptsOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, broker := newPool(t, 1, newOrderedOptions(1))
		broker.withLock(func() { broker.rejectedIDs = []int{1, 20, 21} })
		submitter := newSubmitter(pool)
		submitter.onRejected = func(producerpool.TopicPartition, *transform.Record, error) bool { return true }
		submitter.hasFutureTimestamp = func(id int) bool { return id == 20 || id == 21 || id > 30 }
		submitter.submit(t.Context(), 0, 60)
		submitter.pending.Wait()
		// After each rejection, a single record establishes the sequence again.
		expected := []int{1, 1, 17, 1, 1, 1, 8, 1, 29}
		if !slices.Equal(broker.batchSizes, expected) {
			t.Errorf("batch sizes = %v, expected %v", broker.batchSizes, expected)
		}
	})
}
