package builtin

import (
	"context"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/step"
)

// pass is a step.Instance that applies consecutive built-in steps to one record at a time.
type pass struct {
	steps        []*builtinStep
	workspace    workspace
	untimedCount int // records since the last timed record
}

// Fuse appends next, if it is a built-in step. A step that emits records ends the pass, because Apply does not
// iterate over emitted records.
func (p *pass) Fuse(next step.Instance) bool {
	other, isBuiltin := next.(*pass)
	last := p.steps[len(p.steps)-1]
	if !isBuiltin || last.emitsRecords {
		return false
	}
	names := slices.Clone(last.earlierPathNames)
	for _, segment := range slices.Concat(last.listPaths()...) {
		names = append(names, segment.Name.Text)
	}
	other.steps[0].earlierPathNames = names
	p.steps = append(p.steps, other.steps...)
	connectProjection(p.steps)
	return true
}

// SetCounters must be called before Fuse and Apply: it relies on p having one step, and on hasMatched being true
// only for fields that the step's constructor exempts from tracking.
func (p *pass) SetCounters(counters *step.Counters) {
	s := p.steps[0]
	s.counters = counters
	if s.lookupFile != nil {
		counters.SetTableSource(s.readTableStatus)
	}
	for _, f := range s.fields {
		if !f.hasMatched && (f.part == lazyrecord.Headers || len(f.path) > 0) {
			s.tracksPaths = true
			f.tracker = counters.TrackPath(f.text)
		}
	}
}

func (p *pass) SetWhenTracker(tracker *step.PathTracker) { p.steps[0].whenTracker = tracker }

// timingSampleInterval is the number of records per timed record, since reading the clock costs as much as a small
// step. It is prime, so that the sample does not correlate with periodic data.
const timingSampleInterval = 61

func (p *pass) Apply(ctx context.Context, batch *record.Batch) error {
	w := &p.workspace
	w.ctx = ctx
	w.batch = batch
	w.batchCount++
	w.totals = outputTotals{}
	if slices.ContainsFunc(p.steps, func(s *builtinStep) bool { return s.readsValue }) {
		batch.Prefetch()
	}
	for record := range batch.All() {
		w.totals.selectInput(batch, record)
		if w.totals.hasFailed {
			record.Drop()
			continue
		}
		var clock stopwatch
		p.untimedCount++
		if p.untimedCount == timingSampleInterval {
			p.untimedCount = 0
			clock.last = time.Now()
		}
		w.Begin(record)
		clear(w.projections[:])
		clear(w.hasUnwrapped[:])
		for _, s := range p.steps {
			s.run(w)
			clock.addElapsed(s)
			if record.Dropped() {
				break
			}
		}
		if w.failedRowCheck != nil {
			w.failExposedRecord()
		}
		w.checkPayloadEdits()
		if !record.Dropped() {
			last := p.steps[len(p.steps)-1]
			w.Flush()
			if err := w.addOutputBytes(retainedSize(record)); err != nil {
				last.handleError(w, err)
				last.batchCounts.Dropped++
			}
			clock.addElapsed(last)
		} else if batch.HasOutage() {
			break
		}
	}
	for _, s := range p.steps {
		s.counters.Add(s.batchCounts)
		s.batchCounts = step.Counts{}
		s.publishMatches()
		s.projections.release()
	}
	return ctx.Err()
}

// stopwatch attributes elapsed time to steps. The zero value is stopped, and measures nothing.
type stopwatch struct{ last time.Time }

// addElapsed is separate from addLapTime so that the compiler inlines the check.
func (c *stopwatch) addElapsed(s *builtinStep) {
	if c.last != (time.Time{}) {
		c.addLapTime(s)
	}
}

func (c *stopwatch) addLapTime(s *builtinStep) {
	now := time.Now()
	s.batchCounts.Time += timingSampleInterval * now.Sub(c.last)
	c.last = now
}

func (p *pass) Close() error {
	p.workspace.Shapes.Clear()
	for _, s := range p.steps {
		if s.lookupFile != nil {
			s.lookupFile.Unwatch()
		}
	}
	return nil
}

func (p *pass) UnmatchedPaths() (paths []string) {
	for _, s := range p.steps {
		paths = append(paths, s.listUnmatchedPaths()...)
	}
	return paths
}
