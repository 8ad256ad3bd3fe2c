// Package chain plans the steps and routes of the settings, and runs them on batches.
//
// A [Plan] is immutable and shared, and owns the step counters. Each worker builds its own [Chain] from it.
package chain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/step"
)

// Chain runs the steps of a Plan in order. Only Heartbeat is safe for concurrent use.
// The zero Chain passes records through unchanged.
type Chain struct {
	steps       []*runningStep
	entries     entrySelector
	sequences   []sequence // by entry number
	recordLimit int
	document    jsondoc.Document

	currentStep atomic.Pointer[runningStep] // nil outside Apply
	heartbeat   atomic.Int64
}

// sequence is the steps that one source topic's records pass through.
type sequence struct {
	steps      []*runningStep
	copyInputs bool // some step is not read-only
}

// runningStep is an instance of a step, together with any steps that it has fused.
type runningStep struct {
	step.Instance
	scope
	label      string
	counters   *step.Counters // nil if the instance is step.SelfCounting
	isReadOnly bool
}

// Apply turns the inputs of batch into its outputs and failures. An error means that a step's dependency is
// unavailable. Calling Apply again restarts from the inputs.
func (c *Chain) Apply(ctx context.Context, batch *record.Batch) error {
	batch.ResetOutputs()
	batch.SetMemoryLimit(c.recordLimit)
	selected := c.selectSequence(batch)
	if len(selected.steps) == 0 {
		batch.PassThrough()
		return nil
	}
	crash, err := c.runSteps(ctx, selected, batch, batch.Inputs())
	if crash == nil {
		return err
	}
	return c.runInputsSeparately(ctx, selected, batch)
}

func (c *Chain) selectSequence(batch *record.Batch) sequence {
	if len(c.sequences) == 0 {
		return sequence{}
	}
	topic, _ := batch.Partition()
	return c.sequences[c.entries.findNumber(topic)]
}

// runInputsSeparately retries batch one input at a time, because a panic does not identify the record that caused it.
func (c *Chain) runInputsSeparately(ctx context.Context, selected sequence, batch *record.Batch) error {
	batch.ResetOutputs()
	var outputs []*record.Record
	var failures []record.Failure
	inputs := batch.Inputs()
	for i := range inputs {
		crash, err := c.runSteps(ctx, selected, batch, inputs[i:i+1])
		switch {
		case err != nil:
			return err
		case crash != nil:
			crash.Offset = batch.InputOffset(&inputs[i])
			failures = append(failures, *crash)
		default:
			outputs = append(outputs, batch.Outputs()...)
			failures = append(failures, batch.Failures()...)
		}
	}
	batch.SetResults(outputs, failures)
	return nil
}

// runSteps returns crash, without an Offset, if a step panicked or overwrote a record. The outputs are then invalid.
func (c *Chain) runSteps(
	ctx context.Context, selected sequence, batch *record.Batch, inputs []record.Record,
) (crash *record.Failure, _ error) {
	var current *runningStep
	defer func() {
		c.currentStep.Store(nil)
		batch.EndRun()
		value := recover()
		if value != nil {
			crash = &record.Failure{Step: current.label, Reason: describePanic(value)}
		}
	}()
	batch.BeginRun(inputs, selected.copyInputs, &c.document)
	for i := 0; i < len(selected.steps) && len(batch.Outputs()) > 0; i++ {
		current = selected.steps[i]
		if err := errors.Join(c.runStep(ctx, current, batch), batch.Outage()); err != nil {
			label := current.label
			if stepErr, ok := errors.AsType[*record.StepError](err); ok {
				label = stepErr.Step
			}
			return nil, errors.New(label + ": " + batch.RedactPayloads(err.Error()))
		}
		if err := batch.EndStep(current.label); err != nil {
			return &record.Failure{Step: current.label, Reason: err.Error()}, nil
		}
	}
	return nil, nil
}

// runStep applies current to the records of its route, if there are any, and updates its counters.
func (c *Chain) runStep(ctx context.Context, current *runningStep, batch *record.Batch) error {
	c.heartbeat.Add(1)
	c.currentStep.Store(current)
	var heartbeat *atomic.Int64
	if current.counters != nil {
		heartbeat = &c.heartbeat
	}
	counts := step.Counts{Seen: batch.BeginStep(current.routeNumber, heartbeat)}
	if counts.Seen == 0 {
		return nil
	}
	if current.counters == nil {
		return current.Apply(ctx, batch)
	}
	previousFailureCount := len(batch.Failures())
	start := time.Now()
	err := current.Apply(ctx, batch)
	counts.Time = time.Since(start)
	counts.Matched, counts.Dropped = batch.CountStepResults()
	counts.Failed = min(int64(len(batch.Failures())-previousFailureCount), counts.Dropped)
	if batch.HasOutage() { // which adds no failure
		counts.Failed = counts.Dropped
	}
	current.counters.Add(counts)
	return err
}

// Heartbeat returns the label of the running step, or "" outside Apply. count increases with each step, and with each
// record that a custom step iterates over, so a constant count under a label means that the step hangs.
func (c *Chain) Heartbeat() (label string, count int64) {
	current := c.currentStep.Load()
	if current != nil {
		label = current.label
	}
	return label, c.heartbeat.Load()
}

// UnmatchedPaths returns the paths in the steps' options that have not matched in any record so far.
func (c *Chain) UnmatchedPaths() (paths []string) {
	for _, running := range c.steps {
		if reporter, ok := running.Instance.(step.PathReporter); ok {
			paths = append(paths, reporter.UnmatchedPaths()...)
		}
	}
	return paths
}

// Close closes the steps that implement io.Closer.
func (c *Chain) Close() error {
	var errs []error
	for _, running := range c.steps {
		if closer, ok := running.Instance.(io.Closer); ok {
			if err := closer.Close(); err != nil {
				errs = append(errs, fmt.Errorf("close %s: %w", running.label, err))
			}
		}
	}
	return errors.Join(errs...)
}
