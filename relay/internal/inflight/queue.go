package inflight

import (
	"context"
	"sync"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/memory"
	"github.com/kafkarelay/kafka-relay/internal/offsetmap"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

const (
	// maxBatchCount bounds the in-flight batches, so that the queue never blocks a reader.
	maxBatchCount = 16384
	// maxPooledBytes bounds the storage that a recycled batch keeps, which no budget counts.
	maxPooledBytes = 4 << 20
	// bytesPerBadRecord estimates a bad record's reason and dead letter, in Go and in a client.
	bytesPerBadRecord = 2048
)

// QueueOptions configure a [Queue] and its batches.
type QueueOptions struct {
	BudgetBytes int
	// OneToOne is true if no step emits additional records.
	OneToOne bool
	// AllowBadRecord counts a bad record against error_limit, and returns false if that is exceeded.
	AllowBadRecord func(record.Source) bool
	// ReportBadRecords receives the skipped or dead-lettered records of one batch, in offset order.
	ReportBadRecords func(kafka.TopicPartition, []record.Failure)
	// HashSource, unless it is nil, returns a non-negative value that replaces a batch's partition index in
	// [Batch.SourceHash].
	HashSource func(*record.Batch) int32
}

// Queue passes batches from the readers to the workers. It also recycles them, and accounts for their memory.
type Queue struct {
	// Budget counts the memory of all in-flight batches. Readers wait for it.
	Budget *memory.Budget

	run     *runstate.Run
	options QueueOptions
	// transformedBudget is the part of Budget that has passed the steps.
	// Steps can enlarge records after a reader has checked Budget, so workers wait for this one.
	transformedBudget *memory.Budget
	growth            *growthEstimator
	closed            context.Context //nolint:containedctx // ends the workers' wait for transformedBudget
	markClosed        context.CancelFunc
	batches           chan *Batch
	recycled          sync.Pool
	holds             *holdTracker
	dispatchers       sync.WaitGroup // see Assignment.dispatchFrom
}

// NewQueue returns an empty queue.
func NewQueue(run *runstate.Run, options QueueOptions) *Queue {
	const overdraft = maxBatchCount/holdAllowanceDivisor + 2*64 // also two batches for each of at most 64 readers
	queue := &Queue{
		Budget:            memory.NewBudget(options.BudgetBytes),
		run:               run,
		options:           options,
		transformedBudget: memory.NewBudget(options.BudgetBytes),
		growth:            newGrowthEstimator(options.BudgetBytes, run.Config.Workers),
		batches:           make(chan *Batch, maxBatchCount+overdraft),
		holds:             newHoldTracker(),
	}
	queue.closed, queue.markClosed = context.WithCancel(context.Background())
	return queue
}

// AllocateBatch returns an empty batch.
func (q *Queue) AllocateBatch() *Batch {
	if batch, found := q.recycled.Get().(*Batch); found {
		return batch
	}
	return q.newBatch()
}

func (q *Queue) newBatch() *Batch {
	return &Batch{queue: q, batchErrors: batchErrors{firstUndeliveredOffset: allDelivered}}
}

// ReduceLimits lowers limits where the steps enlarge or multiply records.
func (q *Queue) ReduceLimits(limits kafka.BatchLimits) kafka.BatchLimits {
	return q.growth.reduceLimits(limits)
}

func (q *Queue) enqueue(batch *Batch) {
	q.addCounts(batch, status.Counts{Read: batch.CountInputs()})
	recordCount, byteCount := batch.InputTotals()
	batch.inputBytes = batch.measureMemory(recordCount)
	q.reserve(batch, batch.inputBytes+q.growth.predictGrowth(recordCount, byteCount))
	q.batches <- batch
}

func (q *Queue) addCounts(batch *Batch, counts status.Counts) {
	q.run.Counters.Topics.Add(batch.Assignment.Partition.Topic, counts, nil)
}

// Dequeue returns the next batch for a worker, or nil once the queue is closed and empty.
//
// It waits for capacity before it takes a batch, never after: a waiting batch would keep later batches, and their
// memory, in the resequencer indefinitely. So everything that transformedBudget counts can complete without a waiting
// worker, and each worker overdraws by at most one batch.
func (q *Queue) Dequeue() *Batch {
	for !q.transformedBudget.WaitForCapacity(q.closed, time.Hour) && q.closed.Err() == nil {
		continue
	}
	return <-q.batches
}

// ReserveOutputs replaces the predicted growth of a transformed batch with its measured growth.
// It can be called again after EncodedBytes has changed.
func (q *Queue) ReserveOutputs(batch *Batch) {
	if batch.Forwarded == nil {
		recordCount, byteCount := batch.InputTotals()
		addedBytes := max(batch.EncodedBytes-byteCount, 0)
		retainedBytes := batch.measureMemory(max(recordCount, len(batch.Deliverable))) + addedBytes
		q.growth.observeGrowth(recordCount, byteCount, retainedBytes-batch.inputBytes)
		q.reserve(batch, retainedBytes)
	}
	q.transformedBudget.Add(batch.reservedBytes - batch.transformedBytes)
	batch.transformedBytes = batch.reservedBytes
}

// measureMemory includes what the clients retain for recordCount records.
func (b *Batch) measureMemory(recordCount int) int {
	if b.Forwarded != nil {
		return max(b.measureForwardedMemory(), b.RetainedBytes())
	}
	clientBytes := recordCount*memory.ClientBytesPerRecord + b.InputHeaderCount()*memory.ClientBytesPerHeader
	return b.RetainedBytes() + clientBytes + len(b.failedRecords)*bytesPerBadRecord
}

// ProrateMemory returns the part of the batch's reservation that belongs to outputCount of its outputs.
func (b *Batch) ProrateMemory(outputCount int) int {
	if b.Forwarded != nil {
		return b.reservedBytes / len(b.Assignment.Forwarding.Routes.Numbers)
	}
	return b.reservedBytes * outputCount / len(b.Deliverable)
}

// reserve sets the batch's reservation. Its minimum enforces maxBatchCount.
func (q *Queue) reserve(batch *Batch, byteCount int) {
	byteCount = max(byteCount, q.options.BudgetBytes/maxBatchCount+1)
	q.addToBudgets(batch.Assignment, byteCount-batch.reservedBytes)
	batch.reservedBytes = byteCount
}

func (q *Queue) addToBudgets(assignment *Assignment, byteCount int) {
	assignment.reservedBytes.Add(int64(byteCount))
	q.Budget.Add(byteCount)
	assignment.Owner.Budget.Add(byteCount)
}

// abandon recycles a batch that has not reached a destination.
func (q *Queue) abandon(batch *Batch) {
	q.addCounts(batch, status.Counts{Abandoned: batch.CountInputs()})
	q.recycle(batch)
}

// recycle releases the budget last, so that a reader which was waiting for it reuses this batch.
func (q *Queue) recycle(batch *Batch) {
	defer q.addToBudgets(batch.Assignment, -batch.reservedBytes-batch.excessBytes)
	defer q.transformedBudget.Add(-batch.transformedBytes)
	batch.Assignment.saveCountedOffsets(batch)
	batch.Reset("", 0)
	if batch.release != nil {
		batch.release()
	}
	if batch.Delivery != nil {
		batch.Delivery.Reset()
	}
	batch.Assignment = nil
	batch.Isolated = false
	batch.forwardedState = forwardedState{}
	batch.Deliverable = nil
	batch.Prepare = nil
	batch.Segment = offsetmap.Segment{}
	batch.release = nil
	batch.skipped = nil
	batch.tokens = nil
	batch.reservedBytes = 0
	batch.transformedBytes = 0
	batch.batchErrors = batchErrors{firstUndeliveredOffset: allDelivered}
	if batch.RetainedBytes() <= maxPooledBytes {
		q.recycled.Put(batch)
	}
}

// Close lets the workers exit once the queue is empty. All readers must have stopped.
func (q *Queue) Close() {
	q.markClosed()
	close(q.batches)
}

// WaitForDispatchers returns once no batch is being dispatched. All workers must have exited.
func (q *Queue) WaitForDispatchers() { q.dispatchers.Wait() }
