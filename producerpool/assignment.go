package producerpool

import (
	"sync"
	"sync/atomic"
	"time"
)

// pendingBytes sums the incomplete entries of a sender or of a partition.
type pendingBytes struct{ entryCount, encoded, retained atomic.Int64 }

// add adds entry if sign is 1, and subtracts it if sign is -1.
func (p *pendingBytes) add(entry *PartitionRecords, sign int64) {
	p.entryCount.Add(sign)
	p.encoded.Add(sign * int64(entry.EncodedBytes))
	p.retained.Add(sign * int64(entry.RetainedBytes))
}

func (p *pendingBytes) addAll(other *pendingBytes, sign int64) {
	p.entryCount.Add(sign * other.entryCount.Load())
	p.encoded.Add(sign * other.encoded.Load())
	p.retained.Add(sign * other.retained.Load())
}

// assignment binds a partition to one sender at a time. Entries pass through its inbox
// instead of a sender's event queue, so a move cannot leave one behind or reorder them.
type assignment struct {
	partition   TopicPartition
	target      atomic.Pointer[sender] // differs from owner until the owner has handed the partition over
	pending     pendingBytes
	hasResponse atomic.Bool // since the controller's last sample

	mutex     sync.Mutex
	owner     *sender
	inbox     []*PartitionRecords
	movedLink linkEstimator   // the previous owner's
	moved     *scheduledQueue // from handOver until the new owner takes it

	// Guarded by stickySelector.mutex.
	load                         loadEstimator
	isSampled                    bool // listed in stickySelector.sampled
	usedAt, respondedAt, movedAt time.Time
}

func (a *assignment) submit(entry *PartitionRecords) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	entry.assignment = a
	a.pending.add(entry, 1)
	a.owner.pending.add(entry, 1)
	a.inbox = append(a.inbox, entry)
	if len(a.inbox) == 1 {
		a.owner.events.Push(event{assignment: a})
	}
}

// requestMove returns at once. The owner hands the partition over between two of its batches.
func (a *assignment) requestMove(target *sender) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.target.Store(target)
	a.owner.events.Push(event{assignment: a})
}

// receiveEntries takes the inbox of a, and its queue after a move. It ignores an event that preceded a move away.
func (s *sender) receiveEntries(a *assignment, now time.Time) {
	a.mutex.Lock()
	if a.owner != s {
		a.mutex.Unlock()
		return
	}
	entries := a.inbox
	moved := a.moved
	if moved != nil && a.movedLink.maxForwardedBytes > s.link.maxForwardedBytes {
		s.link = a.movedLink // a producer that has not measured the link would decode large forwarded batches
	}
	a.inbox = nil
	a.moved = nil
	a.mutex.Unlock()

	if moved != nil {
		moved.lastResponseTime = now
		s.addQueue(moved, now)
		moved.dropAbandoned() // a purge may have passed this sender before the queue arrived
	}
	queue := s.loadQueue(a.partition, now)
	queue.assignment = a
	for _, entry := range entries {
		queue.add(entry, now)
	}
	s.scheduleQueue(queue, now)
}

// shouldHandOver requires a queue with no batch in flight. One that has entries
// moves only after a success, when no earlier attempt can still be appended after the new producer's records.
func (s *sender) shouldHandOver(queue *scheduledQueue) bool {
	return queue.assignment != nil && queue.assignment.target.Load() != s &&
		(queue.state == stateStreaming || len(queue.entries) == 0)
}

// handOver passes queue, with its entries and its halted owners, to the target of its assignment.
func (s *sender) handOver(queue *scheduledQueue) {
	delete(s.queues, queue.partition)
	queue.producer = nil
	a := queue.assignment
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.owner = a.target.Load()
	a.moved = queue
	a.movedLink = s.link
	s.pending.addAll(&a.pending, -1)
	a.owner.pending.addAll(&a.pending, 1)
	a.owner.events.Push(event{assignment: a})
}
