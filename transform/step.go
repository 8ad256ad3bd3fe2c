package transform

import (
	"context"
	"errors"
	"io"

	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
	"github.com/kafkarelay/kafka-relay/internal/yamlschema"
)

// A Transform edits a batch in place. Each worker has its own instance, so it needs no locks.
// An instance that implements io.Closer is closed at shutdown.
type Transform interface {
	// Apply returns an error only for a failure that no record caused, such as an outage of a dependency. The relay
	// then sends none of the batch, backs off, and retries it from the first step. To reject one record, call its
	// Fail method. ctx is canceled when the relay no longer needs the result.
	Apply(ctx context.Context, batch *Batch) error
}

// Func is a Transform for one record at a time. An error fails only that record, unless it is marked [Unavailable].
type Func func(record *Record) error

// Apply calls f for each record of batch.
func (f Func) Apply(ctx context.Context, batch *Batch) error {
	return step.Func(f).Apply(ctx, (*record.Batch)(batch))
}

// Def is a named step that the transforms setting can enable. Create one with [Each] or [Define], and pass it to
// cli.Main. Its only field, Name, is matched case-insensitively.
type Def step.Definition

// PluginName implements cli.Plugin.
func (d Def) PluginName() string { return d.Name }

// Each defines a step that calls f for each record. All workers share f, so it must be safe for concurrent use.
func Each(name string, f Func) Def {
	return Define(name, struct{}{}, func(struct{}) (Transform, error) { return f, nil }).OneToOne()
}

// Define defines a step with options. They are decoded over defaults according to their yaml tags, and unknown options
// are rejected. If O has a Validate() error method, it is called. build is called once per worker, and never by
// kafka-relay check.
func Define[O any](name string, defaults O, build func(options O) (Transform, error)) Def {
	return Def(step.NewDefinition(name, func(spec step.Spec) (step.Stage, error) {
		// Package builtin implements when and tombstones for custom steps, and removes them from spec.
		if spec.When != "" || spec.In != "" || spec.Tombstones != "" {
			return step.Stage{}, errors.New("takes no in; it receives the whole record")
		}
		options, err := strictyaml.DecodeAndValidate(defaults, spec.Options)
		return step.Stage{
			Nondeterminism: step.Nondeterminism{SetsTimestamp: true},
			Build: func() (step.Instance, error) {
				instance, err := build(options)
				return adapter{instance}, err
			},
		}, err
	}).WithSyntax(step.Syntax{Options: yamlschema.Reflect(defaults)}))
}

// KeepsKeys returns d with the declaration that it never changes a key, so that auto partitioning can preserve
// partition numbers.
func (d Def) KeepsKeys() Def {
	return d.withTraits(func(traits *step.Traits) { traits.KeepsKeys = true })
}

// OneToOne returns d with the declaration that it never calls [Batch.Emit]. Together with KeepsKeys, that lets a
// created topic inherit compaction.
func (d Def) OneToOne() Def {
	return d.withTraits(func(traits *step.Traits) { traits.OneToOne = true })
}

func (d Def) withTraits(setTraits func(*step.Traits)) Def {
	return Def(step.NewDefinition(d.Name, func(spec step.Spec) (step.Stage, error) {
		stage, err := step.Definition(d).Configure(spec)
		setTraits(&stage.Traits)
		return stage, err
	}).WithSyntax(step.Definition(d).Syntax()))
}

// adapter makes a plug-in's Transform a step.Instance.
type adapter struct{ transform Transform }

func (a adapter) Apply(ctx context.Context, batch *record.Batch) error {
	return a.transform.Apply(ctx, (*Batch)(batch))
}

func (a adapter) Close() error {
	if closer, ok := a.transform.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
