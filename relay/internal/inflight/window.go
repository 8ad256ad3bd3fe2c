package inflight

import (
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

// fetchWindow limits a partition's in-flight bytes until its destinations have acknowledged some of its records, like
// TCP's slow start. A batch that has been sent cannot be discarded, so without a window each further partition
// that writes to a failed destination would retain a full batch until the outage ends.
type fetchWindow struct {
	isLimited      bool
	completedBytes int
	epoch          uint64 // the holdTracker.windowEpoch that isLimited reflects
}

// A window's initial size and the completedBytes that end it are fractions of the budget.
const (
	initialWindowDivisor = maxBatchCount / 2
	finalWindowDivisor   = 128
	windowGrowth         = 16 // bytes for each completed byte
	// windowBytesPerRecord estimates a record's reservation, in addition to its size.
	windowBytesPerRecord = 512
)

// IsWindowLimited reports whether ApplyWindow may cut the batches of assignment. Those should not be forwarded.
func (q *Queue) IsWindowLimited(assignment *Assignment) bool {
	_, isLimited := q.computeFreeWindow(assignment)
	return isLimited
}

func (q *Queue) computeFreeWindow(a *Assignment) (freeBytes int, isLimited bool) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	epoch := q.holds.windowEpoch.Load()
	if a.window.epoch != epoch {
		a.window = fetchWindow{isLimited: epoch != 0, epoch: epoch}
	}
	budgetBytes := q.options.BudgetBytes
	if a.window.completedBytes >= budgetBytes/finalWindowDivisor {
		a.window.isLimited = false
	}
	windowBytes := budgetBytes/initialWindowDivisor + windowGrowth*a.window.completedBytes
	return windowBytes - int(a.reservedBytes.Load()), a.window.isLimited
}

// ApplyWindow returns fetched and result, if they fit the window of assignment. Otherwise it returns a new batch with
// copies of the records that do. If that omits any, it sets isCut, and the caller must pause the assignment after
// Enqueue.
func (q *Queue) ApplyWindow(
	assignment *Assignment, fetched *Batch, result kafka.FetchResult,
) (_ *Batch, _ kafka.FetchResult, isCut bool) {
	freeBytes, isLimited := q.computeFreeWindow(assignment)
	inputs := fetched.Inputs()
	if !isLimited || fetched.Forwarded != nil || fetched.measureMemory(len(inputs)) <= freeBytes {
		return fetched, result, false
	}
	prefix := q.newBatch() // a recycled batch may have more storage than the window allows
	prefix.Reset(fetched.Partition())
	prefix.SetFetchResult(result)
	isIdle := assignment.reservedBytes.Load() == 0
	for index := range inputs {
		input := &inputs[index]
		freeBytes -= input.Size() + windowBytesPerRecord
		isCut = freeBytes < 0 && (index > 0 || !isIdle)
		if isCut {
			result.Next = kafka.NewPosition(fetched.InputOffset(input))
			break
		}
		headers := prefix.AllocateHeaders(len(input.Headers))
		for headerIndex, header := range input.Headers {
			headers[headerIndex] = record.Header{Key: strings.Clone(header.Key), Value: header.Value}
		}
		prefix.AddInput(fetched.InputOffset(input), input.Key, input.Value, headers, input.Timestamp)
	}
	_, byteCount := prefix.InputTotals()
	prefix.MoveInputsTo(make([]byte, 0, byteCount))
	if result.Release != nil {
		result.Release()
		result.Release = nil
	}
	return prefix, result, isCut
}
