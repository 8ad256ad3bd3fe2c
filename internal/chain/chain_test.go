package chain_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/transform"
)

// batchFunc is a custom step for whole batches.
type batchFunc func(*transform.Batch) error

func (f batchFunc) Apply(_ context.Context, batch *transform.Batch) error { return f(batch) }

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertEqual[T any](t *testing.T, name string, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("%s = %+v, expected %+v", name, actual, expected)
	}
}

// planCustomSteps names the steps s1, s2 and so on.
func planCustomSteps(t *testing.T, instances ...transform.Transform) chain.Plan {
	t.Helper()
	var specs []step.Spec
	var definitions []step.Definition
	for i, instance := range instances {
		name := fmt.Sprint("s", i+1)
		build := func(struct{}) (transform.Transform, error) { return instance, nil }
		specs = append(specs, step.Spec{Name: name})
		definitions = append(definitions, step.Definition(transform.Define(name, struct{}{}, build)))
	}
	plan, err := chain.NewPlan(specs, definitions...)
	requireNoError(t, err)
	return plan
}

func buildChain(t *testing.T, plan chain.Plan) *chain.Chain {
	t.Helper()
	steps, err := plan.Build()
	requireNoError(t, err)
	return steps
}

// fillBatch adds values at offsets 0, 1 and so on, each with the header h=1.
func fillBatch(batch *record.Batch, values ...string) *record.Batch {
	batch.Reset("in", 2)
	for offset, value := range values {
		headers := batch.AllocateHeaders(1)
		headers[0] = record.Header{Key: "h", Value: []byte("1")}
		batch.AddInput(int64(offset), nil, []byte(value), headers, time.UnixMilli(5))
	}
	return batch
}

// result is the values of a batch's outputs and the offsets of its failures.
type result struct {
	values        []string
	failedOffsets []int64
}

func applyChain(t *testing.T, steps *chain.Chain, batch *record.Batch) (actual result) {
	t.Helper()
	requireNoError(t, steps.Apply(t.Context(), batch))
	for _, output := range batch.Outputs() {
		actual.values = append(actual.values, string(output.Value))
	}
	for _, failure := range batch.Failures() {
		actual.failedOffsets = append(actual.failedOffsets, failure.Offset)
	}
	return actual
}

// action is what the random step does to a record.
type action struct {
	copyCount            int
	drops, fails, panics bool
}

// chooseAction depends only on its arguments, so that the model can predict it.
func chooseAction(seed uint64, value string) action {
	for _, character := range []byte(value) {
		seed = seed*131 + uint64(character)
	}
	random := rand.New(rand.NewPCG(seed, 0))
	return action{max(random.IntN(6)-3, 0), random.IntN(5) == 0, random.IntN(25) == 0, random.IntN(150) == 0}
}

func newRandomStep(seed uint64) batchFunc {
	return func(batch *transform.Batch) error {
		// The order of the calls must not matter.
		for _, output := range slices.Backward(slices.Collect(batch.All())) {
			chosen := chooseAction(seed, string(output.Value))
			if chosen.panics {
				panic("random")
			}
			for i := range chosen.copyCount {
				batch.Emit(output).Value = fmt.Appendf(output.Scratch(40), "%s/%d", output.Value, i)
			}
			output.Value = append(append(output.Scratch(40), output.Value...), '+')
			if chosen.fails {
				output.Fail(errors.New("random"))
			} else if chosen.drops {
				output.Drop()
			}
		}
		return nil
	}
}

// modelRandomSteps predicts the outputs of stepCount random steps for one input.
func modelRandomSteps(seed uint64, stepCount int, input string) (values []string, hasFailed bool) {
	values = []string{input}
	for range stepCount {
		var next []string
		for _, value := range values {
			chosen := chooseAction(seed, value)
			if chosen.fails || chosen.panics {
				return nil, true
			}
			if !chosen.drops {
				next = append(next, value+"+")
			}
			for i := range chosen.copyCount {
				next = append(next, fmt.Sprintf("%s/%d", value, i))
			}
		}
		values = next
	}
	return values, false
}

func TestChainMatchesAPerRecordModel(t *testing.T) {
	batch := new(record.Batch) // reused, as in the relay
	for seed := range uint64(300) {
		var inputs []string
		var expected result
		for offset := range int64(30) {
			inputs = append(inputs, fmt.Sprint(offset))
			values, hasFailed := modelRandomSteps(seed, 3, inputs[offset])
			expected.values = append(expected.values, values...)
			if hasFailed {
				expected.failedOffsets = append(expected.failedOffsets, offset)
			}
		}
		randomStep := newRandomStep(seed)
		steps := buildChain(t, planCustomSteps(t, randomStep, randomStep, randomStep))
		assertEqual(t, fmt.Sprint("seed ", seed), applyChain(t, steps, fillBatch(batch, inputs...)), expected)
	}
}

func TestZeroChainPassesInputsThroughWithoutCopies(t *testing.T) {
	batch := fillBatch(new(record.Batch), "a", "b")
	for range 2 {
		assertEqual(t, "result", applyChain(t, new(chain.Chain), batch), result{values: []string{"a", "b"}})
	}
	if batch.Outputs()[1] != &batch.Inputs()[1] {
		t.Error("the output is a copy of the input")
	}
}

func TestOutageFailsNoRecordAndTheRetryStartsFromTheInputs(t *testing.T) {
	isUnavailable := true
	edit := transform.Func(func(output *transform.Record) error {
		output.Value = append(append(output.Scratch(8), output.Value...), output.Headers[0].Value...)
		output.Headers[0].Value = []byte("edited")
		return nil
	})
	callDependency := transform.Func(func(output *transform.Record) error {
		if isUnavailable && output.Source().Offset == 1 {
			return fmt.Errorf("look up: %w", transform.Unavailable(errors.New("no route")))
		}
		return nil
	})
	steps := buildChain(t, planCustomSteps(t, edit, callDependency))
	batch := fillBatch(new(record.Batch), "a", "b")
	assertEqual(t, "error", fmt.Sprint(steps.Apply(t.Context(), batch)), "step 2 (s2): look up: no route")
	isUnavailable = false
	assertEqual(t, "result", applyChain(t, steps, batch), result{values: []string{"a1", "b1"}})
}

func TestFailureNamesTheStepAndRedactsThePayload(t *testing.T) {
	for expected, faultyStep := range map[string]transform.Func{
		"parsing [payload]": func(r *transform.Record) error {
			_, err := strconv.Atoi(string(r.Value))
			return err
		},
		"bad [payload]": func(r *transform.Record) error { return fmt.Errorf("bad %s", r.Value) },
		"type string":   func(r *transform.Record) error { panic(string(r.Value[1:])) },
		"chain_test.go:": func(r *transform.Record) error {
			r.Key[3] = 0
			return nil
		},
		record.ErrOverwritten.Error(): func(r *transform.Record) error {
			*r = transform.Record{}
			return nil
		},
	} {
		steps := buildChain(t, planCustomSteps(t, transform.Func(func(output *transform.Record) error {
			if output.Source().Offset == 1 {
				return faultyStep(output)
			}
			return nil
		})))
		batch := fillBatch(new(record.Batch), "first", "the\tcanary", "last")
		assertEqual(t, expected, applyChain(t, steps, batch), result{[]string{"first", "last"}, []int64{1}})
		for _, failure := range batch.Failures() {
			assertEqual(t, "step", failure.Step, "step 1 (s1)")
			if !strings.Contains(failure.Reason, expected) || strings.Contains(failure.Reason, "canary") {
				t.Errorf("reason = %q, expected it to contain %q and no payload", failure.Reason, expected)
			}
		}
	}
}

func TestOutageRedactsThePayload(t *testing.T) {
	lookUp := batchFunc(func(*transform.Batch) error { return fmt.Errorf("look up %q: timeout", "canary") })
	steps := buildChain(t, planCustomSteps(t, lookUp))
	err := steps.Apply(t.Context(), fillBatch(new(record.Batch), "other", "canary"))
	assertEqual(t, "error", fmt.Sprint(err), "step 1 (s1): look up [payload]: timeout")
}

func TestFuncStopsWhenTheContextIsCanceled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	callCount := 0
	steps := buildChain(t, planCustomSteps(t, transform.Func(func(*transform.Record) error {
		callCount++
		cancel()
		return nil
	})))
	if err := steps.Apply(ctx, fillBatch(new(record.Batch), "a", "b")); err == nil {
		t.Error("Apply succeeded although the step skipped a record")
	}
	assertEqual(t, "calls", callCount, 1)
}

func TestHeartbeatAdvancesWithEachRecordOfACustomStep(t *testing.T) {
	var steps *chain.Chain
	var heartbeats []string
	steps = buildChain(t, planCustomSteps(t, transform.Func(func(*transform.Record) error {
		label, count := steps.Heartbeat()
		heartbeats = append(heartbeats, fmt.Sprint(label, " ", count))
		return nil
	})))
	batch := fillBatch(new(record.Batch), "a", "b")
	applyChain(t, steps, batch)
	assertEqual(t, "heartbeats", heartbeats, []string{"step 1 (s1) 2", "step 1 (s1) 3"})

	assertEqual(t, "records", len(slices.Collect(batch.All())), 2) // must not advance it
	label, count := steps.Heartbeat()
	assertEqual(t, "label after Apply", label, "")
	assertEqual(t, "count after Apply", count, 3)
}

func TestCountersAreTotaledOverAllChains(t *testing.T) {
	plan := planCustomSteps(t, transform.Func(func(output *transform.Record) error {
		switch string(output.Value) {
		case "drop":
			output.Drop()
		case "fail":
			return errors.New("invalid")
		}
		return nil
	}))
	for range 2 {
		applyChain(t, buildChain(t, plan), fillBatch(new(record.Batch), "keep", "drop", "fail"))
	}
	snapshot := plan.Snapshots()[0]
	snapshot.Time = 0
	assertEqual(t, "snapshot", snapshot, step.Snapshot{
		Position: "1",
		Name:     "s1",
		Label:    "step 1 (s1)",
		Counts:   step.Counts{Seen: 6, Matched: 2, Dropped: 4, Failed: 2},
	})
}

func TestCustomStepDoesNotAllocate(t *testing.T) {
	steps := buildChain(t, planCustomSteps(t, batchFunc(func(batch *transform.Batch) error {
		for output := range batch.All() {
			output.SetHeader("new", append(output.Scratch(4), output.Value...))
			batch.Emit(output)
			output.Drop()
		}
		return nil
	})))
	batch := fillBatch(new(record.Batch), slices.Repeat([]string{"abc"}, 500)...)
	for range 3 {
		applyChain(t, steps, batch)
	}
	allocations := testing.AllocsPerRun(20, func() { _ = steps.Apply(t.Context(), batch) })
	assertEqual(t, "allocations per batch", allocations, 0)
}
