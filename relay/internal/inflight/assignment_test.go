package inflight

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/memory"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// manualDelivery collects started batches for the test to complete.
type manualDelivery struct {
	DeliveryHooks
	started []*Batch
}

func (d *manualDelivery) Start() {}

func (d *manualDelivery) Reset() {}

func (d *manualDelivery) Dispatch(batch *Batch) {
	batch.Delivery = d
	if batch.StartDelivery() {
		d.started = append(d.started, batch)
	}
}

type fixture struct {
	*Assignment
	queue    *Queue
	delivery *manualDelivery
}

func newFixture(startOffset, stopOffset int64) fixture {
	const budgetBytes = 1 << 30
	delivery := new(manualDelivery)
	owner := &Owner{Budget: memory.NewBudget(budgetBytes), Hooks: delivery, CommitRequested: runstate.NewSignal()}
	return fixture{
		Assignment: NewAssignment(AssignmentOptions{Owner: owner, StopOffset: stopOffset},
			kafka.NewPosition(startOffset), 0),
		queue: NewQueue(runstate.New(&config.Config{Workers: 100}, zap.NewNop()),
			QueueOptions{BudgetBytes: budgetBytes}),
		delivery: delivery,
	}
}

// fetch enqueues the offsets in [from, to), and returns the batch as a worker receives it, or nil if it is not
// accepted.
func (f fixture) fetch(from, to int64) *Batch {
	batch := f.queue.AllocateBatch()
	for offset := from; offset < to; offset++ {
		batch.AddInput(offset, nil, nil, nil, time.Now())
	}
	if !f.Enqueue(batch, kafka.FetchResult{Next: kafka.NewPosition(to)}) {
		return nil
	}
	return f.queue.Dequeue()
}

// The model scans all batches from the first, after each completion.
func TestBatchesAreDispatchedInOrderAndOnlyTheirCompletePrefixIsCommittable(t *testing.T) {
	type modelBatch struct {
		next            int64
		complete, halts bool
	}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		const startOffset, batchCount = 40, 60
		f := newFixture(startOffset, math.MaxInt64)
		var batches []*Batch
		var model []modelBatch
		for range batchCount {
			batches = append(batches, f.fetch(f.Position(), f.Position()+2+random.Int64N(5)))
			model = append(model, modelBatch{next: f.Position()})
		}
		for _, index := range random.Perm(batchCount) {
			f.DispatchInOrder(batches[index])
		}
		if !slices.Equal(f.delivery.started, batches) {
			t.Fatalf("seed %d: the batches were dispatched out of order", seed)
		}

		for _, index := range random.Perm(batchCount) {
			model[index].complete = true
			if random.IntN(batchCount) == 0 {
				model[index].halts = true
				model[index].next--
				batches[index].AbandonFrom(model[index].next)
			}
			batches[index].Complete()
			expected := modelBatch{next: startOffset}
			for each := 0; each < batchCount && model[each].complete && !expected.halts; each++ {
				expected = model[each]
			}
			position, halted := f.Delivered()
			if position.Offset != expected.next || halted != expected.halts {
				t.Fatalf("seed %d: Committable = %d, %v, expected %+v", seed, position.Offset, halted, expected)
			}
		}
		if f.queue.Budget.Used() != 0 || f.Owner.Budget.Used() != 0 || f.Delivering.Count() != 0 {
			t.Fatalf("seed %d: %d bytes and %d batches remain", seed, f.queue.Budget.Used(), f.Delivering.Count())
		}
	}
}

func TestDrainDiscardsUndispatchedBatchesAndWaitsForTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(0, math.MaxInt64)
		dispatched := f.fetch(0, 5)
		undispatched := f.fetch(5, 10)
		f.DispatchInOrder(dispatched)
		f.StopAccepting()
		f.DispatchInOrder(undispatched)
		time.AfterFunc(time.Second, dispatched.Complete)
		drained := f.Delivering.WaitForZero(t.Context())
		position, _ := f.Delivered()
		if !drained || position.Offset != 5 || len(f.delivery.started) != 1 || f.fetch(10, 15) != nil {
			t.Errorf("offset %d is committable after %d deliveries, expected 5 and 1",
				position.Offset, len(f.delivery.started))
		}
	})
}

func TestBatchIsTruncatedAtTheStopOffset(t *testing.T) {
	f := newFixture(0, 3)
	batch := f.fetch(0, 5)
	if len(batch.Inputs()) != 3 || f.fetch(5, 10) != nil {
		t.Fatalf("the batch has %d records, expected 3 and no further batch", len(batch.Inputs()))
	}
	f.DispatchInOrder(batch)
	batch.Complete()
	if len(f.Owner.CommitRequested) != 1 {
		t.Error("reaching the stop offset requested no commit")
	}
}

func TestFetchThatArrivesAfterASkipDoesNotMoveThePositionBack(t *testing.T) {
	f := newFixture(100, math.MaxInt64)
	if previous, moved := f.SkipTo(250); !moved || previous != 100 {
		t.Fatalf("SkipTo = %d, %v, expected 100, true", previous, moved)
	}
	for _, fetch := range []struct {
		offset, expectedNext int64
		isTruncation         bool
	}{{120, 250, false}, {250, 251, false}, {7, 8, true}} {
		isTruncation := f.DetectTruncation(fetch.offset)
		next := f.fetch(fetch.offset, fetch.offset+1).next.Offset
		if next != fetch.expectedNext || isTruncation != fetch.isTruncation {
			t.Errorf("next offset %d and truncation %v, expected %+v", next, isTruncation, fetch)
		}
	}
	if _, moved := f.SkipTo(1000); moved {
		t.Error("SkipTo passed in-flight batches")
	}
}
