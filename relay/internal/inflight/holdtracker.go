package inflight

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

const (
	// StallTimeout is how long a destination may leave a batch without a response before its partition can be held.
	// It exceeds the duration for which producer batches are sized.
	StallTimeout       = 3 * time.Second
	stallCheckInterval = 250 * time.Millisecond
	// holdAllowanceDivisor gives the fraction of the budget that held partitions may retain in addition to it.
	holdAllowanceDivisor = 2
)

// holdTracker is the state of the held partitions that all assignments share. Its mutex is a leaf.
type holdTracker struct {
	// windowEpoch is 0 while fetch windows are off. Each other value restarts the window of every partition.
	windowEpoch atomic.Uint64
	// allowanceBytes is by how much the budget's limit is raised.
	allowanceBytes atomic.Int64

	mutex          sync.Mutex
	newlyHeld      map[*Assignment]int // the bytes that each had reserved before it discarded any batch
	preparingSince map[*Assignment]time.Time
}

func newHoldTracker() *holdTracker {
	return &holdTracker{newlyHeld: make(map[*Assignment]int), preparingSince: make(map[*Assignment]time.Time)}
}

func (t *holdTracker) add(assignment *Assignment) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.newlyHeld[assignment] = int(assignment.reservedBytes.Load())
}

func (t *holdTracker) takeNewlyHeld() map[*Assignment]int {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	newlyHeld := maps.Clone(t.newlyHeld)
	clear(t.newlyHeld)
	return newlyHeld
}

// runPrepare calls batch.Prepare, during which listStalledPreparations can find its assignment.
func (t *holdTracker) runPrepare(batch *Batch) {
	t.mutex.Lock()
	t.preparingSince[batch.Assignment] = time.Now()
	t.mutex.Unlock()
	batch.Prepare()
	t.mutex.Lock()
	defer t.mutex.Unlock()
	delete(t.preparingSince, batch.Assignment)
}

func (t *holdTracker) listStalledPreparations() (assignments []*Assignment) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for assignment, startedAt := range t.preparingSince {
		if time.Since(startedAt) >= StallTimeout {
			assignments = append(assignments, assignment)
		}
	}
	return assignments
}

// BudgetLimit returns the current limit of Budget.
func (q *Queue) BudgetLimit() int { return q.options.BudgetBytes + int(q.holds.allowanceBytes.Load()) }

// RunIsolationLoop keeps stalled partitions from delaying the others, until ctx ends. reportStalls must call
// [Batch.ReportStall] for the stalled batches at all destinations, and complete those that are then discarded.
func (q *Queue) RunIsolationLoop(ctx context.Context, reportStalls func(context.Context)) {
	loop := isolationLoop{queue: q, held: make(map[*Assignment]bool)}
	for retry.Sleep(ctx, stallCheckInterval) {
		// A stall delays no other partition while memory is plentiful, and discarding would only cost fetches.
		if len(loop.held) > 0 || q.Budget.Used() >= q.options.BudgetBytes/2 {
			for _, assignment := range q.holds.listStalledPreparations() {
				assignment.hold(q)
			}
			reportStalls(ctx)
		}
		loop.update(time.Now())
	}
}

// isolationLoop is the state of RunIsolationLoop.
type isolationLoop struct {
	queue *Queue
	held  map[*Assignment]bool
	// lastHeldAt is when a partition was last found held. It is zero from 2*StallTimeout after that.
	lastHeldAt time.Time
	// stalledBytes is what partitions had reserved when they were held, since the windows were last restarted.
	stalledBytes int
}

// update adjusts the fetch windows and then the budget, so that no stalled partition can take the allowance.
func (l *isolationLoop) update(now time.Time) {
	queue := l.queue
	isFirstStall := l.lastHeldAt.IsZero()
	hasNewHolds := l.addNewlyHeld()
	heldBytes := l.measureHeldBytes()
	if hasNewHolds || len(l.held) > 0 {
		l.lastHeldAt = now
	}
	budgetBytes := queue.options.BudgetBytes
	switch {
	case now.Sub(l.lastHeldAt) > 2*StallTimeout:
		l.lastHeldAt = time.Time{}
		queue.holds.windowEpoch.Store(0)
	case isFirstStall && heldBytes < budgetBytes/8: // windows cost fetches, and are not needed for a few partitions
		l.stalledBytes = 0
	case isFirstStall, l.stalledBytes >= budgetBytes/4:
		l.stalledBytes = 0
		queue.holds.windowEpoch.Store(uint64(now.UnixNano()))
	}
	queue.holds.allowanceBytes.Store(int64(min(heldBytes, budgetBytes/holdAllowanceDivisor)))
	queue.Budget.SetLimit(queue.BudgetLimit())
	queue.transformedBudget.SetLimit(queue.BudgetLimit())
}

func (l *isolationLoop) addNewlyHeld() (anyAdded bool) {
	var names []kafka.TopicPartition
	for assignment, reservedBytes := range l.queue.holds.takeNewlyHeld() {
		l.held[assignment] = true
		l.stalledBytes += reservedBytes
		names = append(names, assignment.Partition)
	}
	if len(names) > 0 {
		LogHeldPartitions(l.queue.run.Log, names)
	}
	return len(names) > 0
}

// LogHeldPartitions reports newly held partitions, under either guarantee.
func LogHeldPartitions(log *zap.Logger, names []kafka.TopicPartition) {
	log.Warn(logevent.PartitionsHeld,
		zap.Int("partitions", len(names)), zap.String("among_them", kafka.FormatPartitions(names)))
}

// measureHeldBytes also removes the assignments that have resumed or ended.
func (l *isolationLoop) measureHeldBytes() (heldBytes int) {
	for assignment := range l.held {
		byteCount, isHeld := assignment.measureHeldBytes()
		if isHeld {
			heldBytes += byteCount
		} else {
			delete(l.held, assignment)
		}
	}
	return heldBytes
}
