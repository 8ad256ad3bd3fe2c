package builtin

import (
	"context"
	"io"

	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/step"
)

// wrapCustomStep adds support for when and tombstones to def.
func wrapCustomStep(def step.Definition) step.Definition {
	return step.NewDefinition(def.Name, func(spec step.Spec) (step.Stage, error) {
		unconditional := spec
		unconditional.When = ""
		unconditional.Tombstones = ""
		stage, err := def.Configure(unconditional)
		stage.Traits.TopicsFromData = true // a custom step may derive a topic name from record data
		stage.IsCustom = true
		if err != nil || unconditional == spec {
			return stage, err
		}
		checked, err := newGuard(spec)
		if err != nil {
			return stage, err
		}
		build := stage.Build
		stage.Traits.TombstoneFailingStep = checked.traits().TombstoneFailingStep
		stage.Nondeterminism.SelectionStep = checked.nondeterminism().SelectionStep
		stage.SkipsTopic = newTopicSkipper(spec.When)
		stage.Build = func() (step.Instance, error) {
			guard, _ := newGuard(spec) // validated above
			inner, err := build()
			return &guardedStep{guard: guard, inner: inner}, err
		}
		return stage, nil
	})
}

// newGuard returns a step without an edit, which evaluates the when and tombstones of a custom step or a route.
func newGuard(spec step.Spec) (*builtinStep, error) {
	guard, err := newStep(spec, nil)
	if guard != nil {
		guard.selectsRecords = true // a route does, and a custom step may
	}
	return guard, err
}

// guardedStep runs a custom step on only the records that satisfy its guard.
type guardedStep struct {
	guard     *builtinStep
	inner     step.Instance
	workspace workspace
}

func (g *guardedStep) Apply(ctx context.Context, batch *record.Batch) error {
	for record := range batch.All() {
		g.workspace.Begin(record)
		applies, err := g.guard.evaluateWhen(&g.workspace)
		if err != nil {
			g.guard.handleError(&g.workspace, err)
		}
		if !applies {
			batch.Hide(record)
		}
	}
	g.guard.publishMatches()
	return g.inner.Apply(ctx, batch)
}

func (g *guardedStep) SetWhenTracker(tracker *step.PathTracker) { g.guard.whenTracker = tracker }

func (g *guardedStep) UnmatchedPaths() []string { return g.guard.listUnmatchedPaths() }

func (g *guardedStep) Close() error {
	if closer, ok := g.inner.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
