// Package step declares what the settings, the built-in steps and package chain share about a step: its specification,
// its traits, the interfaces of its instances, and its counters.
//
// A [Definition] validates a [Spec] into a [Stage], which builds one [Instance] per worker.
package step

import (
	"context"

	"github.com/kafkarelay/kafka-relay/internal/record"
)

// Definition is a named step. transform.Def has the same underlying type, without the Configure method.
type Definition struct {
	// Name is matched case-insensitively.
	Name      string
	configure func(Spec) (Stage, error)
	syntax    Syntax
}

// NewDefinition returns a Definition whose Configure calls configure.
func NewDefinition(name string, configure func(Spec) (Stage, error)) Definition {
	return Definition{Name: name, configure: configure}
}

// Configure validates one use of the step.
func (d Definition) Configure(spec Spec) (Stage, error) { return d.configure(spec) }

// Stage is one validated use of a step.
type Stage struct {
	Traits         Traits
	Nondeterminism Nondeterminism
	// Build is called once per worker.
	Build func() (Instance, error)
	// IsReadOnly is set for a stage of the runtime that assigns to no field of a record. A chain of only such stages
	// does not copy its inputs.
	IsReadOnly bool
	// RouteTopic is set for the router. It returns bit masks of the routes that all records of a topic match, and of
	// those that deliver a copy. Both are 0 if a condition reads more than the topic, or no route matches.
	RouteTopic func(topic string) (matched, delivering uint64)
	// Fields are the paths and header names in the step's options and expressions, for display.
	Fields []string
	// SkipsTopic reports whether the step's when is false for every record of a source topic. It is nil unless when
	// depends only on the topic. It is safe for concurrent use.
	SkipsTopic func(topic string) bool
	// IsCustom is set for a plug-in's step.
	IsCustom bool
}

// Instance is one worker's instance of a step. It has the contract of transform.Transform, on the runtime's Batch.
// It may also implement io.Closer and any of the interfaces below.
type Instance interface {
	Apply(ctx context.Context, batch *record.Batch) error
}

// Fuser is an Instance that can run the next step in its own pass over a batch. It must be [SelfCounting].
type Fuser interface {
	// Fuse reports whether the Fuser will run next, in which case the chain does not.
	Fuse(next Instance) bool
}

// Standalone is an Instance that has a cheaper form for the topics to which no other step applies.
type Standalone interface {
	// NewStandalone returns that form. It must be read-only, as [Stage.IsReadOnly] defines it, and need no closing.
	NewStandalone() Instance
}

// SelfCounting is an Instance that updates its counters itself. It gets no per-record heartbeat, so it must not hang.
type SelfCounting interface{ SetCounters(counters *Counters) }

// Conditional is an Instance that tracks whether its when condition has ever been true.
type Conditional interface{ SetWhenTracker(tracker *PathTracker) }

// ChainAware is a built-in step that depends on what the other steps do to its records.
type ChainAware interface {
	// SetRouteSteps receives all steps, in order, of each route that the step's records can take.
	// Routes with a custom step are omitted, because its effect is unknown.
	SetRouteSteps(routes [][]Instance)
}

// PathReporter is an Instance that tracks which paths in its options have matched.
type PathReporter interface {
	// UnmatchedPaths returns the paths that have not matched in any record so far.
	UnmatchedPaths() []string
}

// Func is an Instance for one record at a time.
type Func func(*record.Record) error

// Apply calls f for each record, and fails those for which f returns an error. It stops at an outage.
func (f Func) Apply(ctx context.Context, batch *record.Batch) error {
	for record := range batch.All() {
		if err := ctx.Err(); err != nil { // so that a slow step does not delay shutdown
			return err
		}
		if err := f(record); err != nil {
			record.Fail(err)
			if batch.HasOutage() {
				break
			}
		}
	}
	return nil
}
