package producerpool_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// simulatedLink is the path to a fakeBroker. With its zero value each batch takes 1 to 20 ms.
type simulatedLink struct {
	roundTrip time.Duration
	// The transmission time of a record on one connection, and on a segment that all connections share.
	recordTime, sharedRecordTime time.Duration
	busyUntil                    time.Time // of that segment
}

// computeDelay returns the time until the response to a batch of recordCount records that is sent now.
func (p *fakeProducer) computeDelay(recordCount int) time.Duration {
	if p.link.roundTrip == 0 {
		return time.Duration(1+p.random.IntN(20)) * time.Millisecond
	}
	transmit := func(busyUntil *time.Time, recordTime time.Duration) time.Duration {
		duration := time.Duration(float64(recordCount) * float64(recordTime) * (0.8 + 0.4*p.random.Float64()))
		delay := max(time.Until(*busyUntil), 0) + duration
		*busyUntil = time.Now().Add(delay)
		return delay
	}
	return p.link.roundTrip +
		max(transmit(&p.busyUntil, p.link.recordTime), transmit(&p.link.busyUntil, p.link.sharedRecordTime))
}

const (
	entryRecordCount = 10
	// maxEntryCount is the simulated memory budget.
	maxEntryCount = 60
	// connectionRate is the records per second of one connection over newSlowLink.
	connectionRate = 100
)

func newSlowLink() simulatedLink {
	return simulatedLink{roundTrip: 50 * time.Millisecond, recordTime: time.Second / connectionRate}
}

// simulation feeds a pool of 4 to 16 producers within a memory budget, as a relay does.
type simulation struct {
	*submitter
	t      *testing.T
	broker *fakeBroker
	owner  context.Context //nolint:containedctx // of the entries
	budget chan struct{}   // has an element for each incomplete entry

	mutex sync.Mutex
	sizes []int // after each resize
}

func newSimulation(t *testing.T, seed uint64, link simulatedLink, edit func(*producerpool.Options)) *simulation {
	s := &simulation{t: t, owner: t.Context(), budget: make(chan struct{}, maxEntryCount)}
	options := newOrderedOptions(4)
	options.Growth = producerpool.Growth{MaxProducerCount: 16, BacklogBytes: maxEntryCount / 3, OnResize: s.recordSize}
	if edit != nil {
		edit(&options)
	}
	pool, broker := newPool(t, seed, options)
	broker.withLock(func() { broker.link = link })
	s.submitter = newSubmitter(pool)
	s.maxBatchBytes = 600 // about one entry
	s.broker = broker
	return s
}

func (s *simulation) recordSize(size int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.sizes = append(s.sizes, size)
}

func (s *simulation) assertSizes(expected ...int) {
	s.t.Helper()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !slices.Equal(s.sizes, expected) {
		s.t.Errorf("sizes = %v, expected %v", s.sizes, expected)
	}
}

// feed submits an entry per interval, as the budget allows, and returns each producer's records per second.
func (s *simulation) feed(duration, interval time.Duration, selectPartition func() int32) (rates []float64) {
	before := s.pool.Stats()
	ctx, cancel := context.WithTimeout(s.t.Context(), duration)
	defer cancel()
	for ctx.Err() == nil {
		select {
		case s.budget <- struct{}{}:
			entry := s.newEntry(s.owner, selectPartition(), entryRecordCount)
			entry.RetainedBytes = 1
			entry.OnComplete = func(*producerpool.PartitionRecords) {
				<-s.budget
				s.pending.Done()
			}
			s.pending.Add(1)
			s.pool.Submit(entry)
			time.Sleep(interval)
		case <-ctx.Done():
		}
	}
	after := s.pool.Stats()
	before = append(before, make([]status.Producer, len(after))...)
	for index, producer := range after {
		rates = append(rates, float64(producer.AckedCount-before[index].AckedCount)/duration.Seconds())
	}
	return rates
}

// cyclePartitions returns a function that returns each of partitions in turn.
func cyclePartitions(partitions ...int32) func() int32 {
	index := -1
	return func() int32 {
		index++
		return partitions[index%len(partitions)]
	}
}

func cycleFirstPartitions(count int32) func() int32 {
	var partitions []int32
	for partition := range count {
		partitions = append(partitions, partition)
	}
	return cyclePartitions(partitions...)
}

func (s *simulation) countMoves() (count int) {
	s.broker.withLock(func() { count = s.broker.moveCount })
	return count
}

func (s *simulation) assertExactLogs() {
	s.t.Helper()
	s.pending.Wait()
	for partition, expected := range s.submittedIDs {
		if !slices.Equal(s.broker.logs[partition], expected) {
			s.t.Errorf("partition %s lost, duplicated or reordered records", partition)
		}
	}
}

func sumRates(rates []float64) (sum float64) {
	for _, rate := range rates {
		sum += rate
	}
	return sum
}

// runSeeds calls test in a bubble and a subtest of its own for each seed, which is the subtest's number.
func runSeeds(t *testing.T, seedCount uint64, test func(t *testing.T, seed uint64)) {
	for seed := range seedCount {
		t.Run("", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, seed) }) })
	}
}

func TestPoolReachesNineConnectionsWithin30SecondsAndThenRests(t *testing.T) {
	runSeeds(t, 4, func(t *testing.T, seed uint64) {
		isOrdered := seed > 0
		s := newSimulation(t, seed, newSlowLink(), func(options *producerpool.Options) { options.Ordered = isOrdered })
		selectPartition := cycleFirstPartitions(20)
		if !isOrdered {
			s.broker.withLock(func() { s.broker.isUnordered = true })
			selectPartition = cyclePartitions(0)
		}
		s.feed(25*time.Second, 0, selectPartition)
		rate := sumRates(s.feed(5*time.Second, 0, selectPartition))
		if rate < 9*connectionRate {
			t.Errorf("rate = %.0f records/s, expected at least %d", rate, 9*connectionRate)
		}
		moveCount := s.countMoves()
		s.feed(40*time.Second, 0, selectPartition)
		s.assertSizes(8, 16)
		if isOrdered {
			s.assertExactLogs()
		}
		if s.countMoves() != moveCount {
			t.Errorf("%d partitions moved under a constant load", s.countMoves()-moveCount)
		}
	})
}

func TestPoolKeepsItsSizeWhereMoreProducersWouldNotHelp(t *testing.T) {
	sharedLink := newSlowLink()
	sharedLink.sharedRecordTime = time.Second / (3 * connectionRate)
	for name, test := range map[string]struct {
		link               simulatedLink
		partitionCount     int32
		interval           time.Duration
		isLimitedElsewhere bool
		isDown             bool
		expectedSizes      []int
	}{
		"rate limit":       {link: newSlowLink(), partitionCount: 20, interval: 30 * time.Millisecond},
		"nearly idle":      {link: newSlowLink(), partitionCount: 20, interval: 5 * time.Second},
		"quota or CPU":     {link: newSlowLink(), partitionCount: 20, isLimitedElsewhere: true},
		"outage":           {link: newSlowLink(), partitionCount: 20, isDown: true},
		"four partitions":  {link: newSlowLink(), partitionCount: 4},
		"short round trip": {link: simulatedLink{roundTrip: 4 * time.Millisecond}, partitionCount: 5},
		"shared bandwidth": {link: sharedLink, partitionCount: 20, expectedSizes: []int{8, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSimulation(t, 1, test.link, func(options *producerpool.Options) {
					options.Growth.IsLimitedElsewhere = func() bool { return test.isLimitedElsewhere }
				})
				s.broker.withLock(func() { s.broker.isPaused = test.isDown })
				s.feed(30*time.Second, test.interval, cycleFirstPartitions(test.partitionCount))
				s.assertSizes(test.expectedSizes...)
				if len(s.pool.Stats()) != 4 || s.broker.countOpenProducers() != 4 {
					t.Errorf("%d producers are listed and %d are open, expected 4",
						len(s.pool.Stats()), s.broker.countOpenProducers())
				}
				s.broker.withLock(func() { s.broker.isPaused = false })
				s.assertExactLogs()
			})
		})
	}
}

func TestPoolBecomesEvenAfterItsPartitionsChange(t *testing.T) {
	// The partitions 0 to 15 are assigned in turn, so those with the same remainder modulo 4 share a producer.
	for name, partitions := range map[string][]int32{
		"rebalance":       {0, 4, 8, 12, 1, 5, 9, 13},
		"unequal volumes": {0, 0, 0, 0, 4, 4, 4, 4, 1, 2, 3, 5, 6, 7, 9, 10},
	} {
		// Without a backlog, the pool leaves a difference that noise can explain. So each sample gets the same load,
		// and no submission is at the instant of a sample.
		for _, interval := range []time.Duration{0, time.Second/16 + time.Nanosecond} {
			t.Run(name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s := newSimulation(t, 1, newSlowLink(), func(options *producerpool.Options) {
						options.Growth.MaxProducerCount = 0
					})
					s.feed(10*time.Second, interval, cycleFirstPartitions(16))
					selectPartition := cyclePartitions(partitions...)
					s.feed(90*time.Second, interval, selectPartition)
					moveCount := s.countMoves()
					rates := s.feed(time.Minute, interval, selectPartition)
					if slices.Min(rates) < 0.9*slices.Max(rates) || s.countMoves() != moveCount {
						t.Errorf("interval %s: rates = %.0f with %d further moves, expected equal rates and none",
							interval, rates, s.countMoves()-moveCount)
					}
					s.assertExactLogs()
				})
			})
		}
	}
}

func TestRandomArrivalsMoveFewPartitions(t *testing.T) {
	runSeeds(t, 6, func(t *testing.T, seed uint64) {
		s := newSimulation(t, seed, newSlowLink(), nil)
		random := rand.New(rand.NewPCG(seed, 3))
		partitionCount := []int32{8, 200}[seed%2]
		interval := []time.Duration{50 * time.Millisecond, 300 * time.Millisecond, 2 * time.Second}[seed%3]
		s.feed(3*time.Minute, interval, func() int32 { return random.Int32N(partitionCount) })
		if s.countMoves() > 2 {
			t.Errorf("%d moves among %d partitions with equal mean loads", s.countMoves(), partitionCount)
		}
	})
}

func TestOrderHoldsThroughGrowthMovesFailuresAndPurges(t *testing.T) {
	var moveCount, grownCount int
	runSeeds(t, 8, func(t *testing.T, seed uint64) {
		s := newSimulation(t, seed, newSlowLink(), nil)
		random := rand.New(rand.NewPCG(seed, 4))
		for phase := range 12 {
			s.broker.withLock(func() { s.broker.isFlaky = phase > 2 && random.IntN(2) == 0 })
			// Another owner writes one partition, and is then abandoned.
			owner, abandon := context.WithCancel(t.Context())
			other := newSubmitter(s.pool)
			for range 30 {
				other.submit(owner, int32(100+phase), entryRecordCount)
			}
			firstPartition := random.Int32N(20)
			duration := time.Duration(1+random.IntN(6)) * time.Second
			s.feed(duration, 0, func() int32 { return firstPartition + random.Int32N(12) })
			abandon()
			s.pool.Purge(t.Context())
			s.assertNoLateAppend(newPartition(int32(100+phase)), other)
		}
		s.assertExactLogs()
		moveCount += s.countMoves()
		if len(s.pool.Stats()) > 4 {
			grownCount++
		}
	})
	if moveCount == 0 || grownCount == 0 {
		t.Errorf("%d moves and %d grown pools, expected some of each", moveCount, grownCount)
	}
}

// assertNoLateAppend follows a purge of the records that other submitted to partition.
func (s *simulation) assertNoLateAppend(partition producerpool.TopicPartition, other *submitter) {
	s.t.Helper()
	var purgedCount int
	s.broker.withLock(func() { purgedCount = len(s.broker.logs[partition]) })
	other.pending.Wait()
	time.Sleep(time.Second)
	s.broker.withLock(func() {
		if !slices.Equal(s.broker.logs[partition], other.submittedIDs[partition][:purgedCount]) {
			s.t.Errorf("partition %s is not the prefix of %d records that it had at the purge", partition, purgedCount)
		}
	})
}
