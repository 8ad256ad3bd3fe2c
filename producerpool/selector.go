package producerpool

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/mapsweep"
)

// partitionIdleTimeout is how long the state of an unused partition is kept.
const partitionIdleTimeout = 10 * time.Minute

// producerSelector passes each entry to a sender.
type producerSelector interface {
	submit(entry *PartitionRecords)
}

// indexSelector selects by PartitionRecords.ProducerIndex.
type indexSelector []*sender

func (s indexSelector) submit(entry *PartitionRecords) { s[entry.ProducerIndex].submit(entry) }

// stickySelector keeps each partition on one sender at a time, since producers run
// concurrently. A new partition goes to the sender with the fewest, and the controller moves it if loads differ.
type stickySelector struct {
	senders    []*sender
	isBalanced bool // a controller samples it

	mutex           sync.Mutex
	assignments     map[TopicPartition]*assignment
	sampled         []*assignment // those in recent use, so that the others cost the controller nothing
	partitionCounts []int         // by target, for each enabled sender
	sweeper         mapsweep.Sweeper[TopicPartition, *assignment]
}

func (s *stickySelector) submit(entry *PartitionRecords) {
	now := time.Now()
	s.mutex.Lock()
	a := s.assignments[entry.TopicPartition]
	if a == nil {
		s.evictIdleAssignments(now)
		index := slices.Index(s.partitionCounts, slices.Min(s.partitionCounts))
		a = &assignment{partition: entry.TopicPartition, owner: s.senders[index]}
		a.target.Store(a.owner)
		s.assignments[entry.TopicPartition] = a
		s.partitionCounts[index]++
	}
	if !a.isSampled && s.isBalanced {
		a.isSampled = true
		s.sampled = append(s.sampled, a)
	}
	a.usedAt = now
	a.load.addedBytes += entry.EncodedBytes
	s.mutex.Unlock()
	a.submit(entry)
}

func (s *stickySelector) evictIdleAssignments(now time.Time) {
	s.sweeper.Sweep(s.assignments, func(a *assignment) bool {
		isIdle := !a.isSampled && a.pending.entryCount.Load() == 0 && now.Sub(a.usedAt) > partitionIdleTimeout
		if isIdle {
			s.partitionCounts[a.target.Load().index]--
		}
		return isIdle
	})
}

// roundRobinSelector selects the next enabled sender, unless another has fewer bytes queued.
type roundRobinSelector struct {
	senders []*sender
	size    *atomic.Int32 // the pool's
	counter atomic.Uint64
}

func (s *roundRobinSelector) submit(entry *PartitionRecords) {
	enabled := s.senders[:s.size.Load()]
	selected := enabled[(s.counter.Add(1)-1)%uint64(len(enabled))]
	for _, candidate := range enabled {
		if candidate.pending.encoded.Load() < selected.pending.encoded.Load() {
			selected = candidate
		}
	}
	selected.submit(entry)
}
