package chain

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/memory"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/internal/suggest"
)

// Plan is a validated list of steps: the top-level ones, those of each entry of topics and, with routes, the router
// and the steps of each route in turn. The zero Plan copies records unchanged.
type Plan struct {
	steps       []plannedStep
	entries     entrySelector
	routes      []Route
	recordLimit int
}

type plannedStep struct {
	step.Stage
	scope
	label, name, position string
	topicMatch            string // of its entry, if any
	counters              *step.Counters
}

// Route is a validated route with its own steps.
type Route struct {
	step.CheckedRoute
	Plan Plan
}

// NewPlan finds the definition of each spec and validates its options. It reports all validation errors, joined.
func NewPlan(specs []step.Spec, definitions ...step.Definition) (plan Plan, _ error) {
	var errs []error
	byName := make(map[string]step.Definition)
	for _, definition := range definitions {
		name := strings.ToLower(definition.Name)
		if _, ok := byName[name]; ok {
			errs = append(errs, fmt.Errorf("this binary has two steps named %q; rename one", definition.Name))
		}
		byName[name] = definition
	}
	for i, spec := range specs {
		spec.Position = i + 1
		name := strings.ToLower(spec.Name)
		definition, found := byName[name]
		if !found {
			hint := suggest.FormatHint(spec.Name, slices.Sorted(maps.Keys(byName)))
			errs = append(errs, fmt.Errorf("%s is unknown; %s", spec.Label(), hint))
			continue
		}
		stage, err := definition.Configure(spec)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", spec.Label(), err))
			continue
		}
		plan = plan.withNamedStep(name, spec.Label(), stage)
	}
	return plan, errors.Join(errs...)
}

func (p Plan) withNamedStep(name, label string, stage step.Stage) Plan {
	position := 1
	for _, earlier := range p.steps {
		if earlier.entryNumber == 0 { // so that an entry's steps do not change the metric labels of the others
			position++
		}
	}
	p.steps = append(slices.Clip(p.steps), plannedStep{
		Stage: stage, label: label, name: name, position: fmt.Sprint(position), counters: new(step.Counters),
	})
	return p
}

// WithStep returns p followed by a step of the runtime.
func (p Plan) WithStep(label string, stage step.Stage) Plan {
	return p.withNamedStep(label, label, stage)
}

// WithFirstStep returns p preceded by a step of the runtime, at position 0, so that the other positions stay the same.
func (p Plan) WithFirstStep(label string, stage step.Stage) Plan {
	first := Plan{}.WithStep(label, stage).steps
	first[0].position = "0"
	p.steps = slices.Concat(first, p.steps)
	return p
}

// WithOuterSteps returns p between two steps of the runtime. All workers share first and last, which must not change
// keys or emit records.
func (p Plan) WithOuterSteps(label string, first, last step.Instance) Plan {
	newStage := func(instance step.Instance) step.Stage {
		return step.Stage{
			Traits: step.Traits{KeepsKeys: true, OneToOne: true},
			Build:  func() (step.Instance, error) { return instance, nil },
		}
	}
	p.steps = append(Plan{}.WithStep(label, newStage(first)).steps, p.steps...)
	return p.WithStep(label, newStage(last))
}

// WithRoutes returns p followed by router, which sets each record's route number, and then by the steps of each route.
func (p Plan) WithRoutes(router step.Stage, routes []Route) Plan {
	p = p.WithStep("routes", router)
	p.routes = routes
	for i, route := range routes {
		for _, planned := range route.Plan.steps {
			planned.routeNumber = i + 1
			planned.position = fmt.Sprintf("route %d.%s", i+1, planned.position)
			p.steps = append(p.steps, planned)
		}
	}
	return p
}

// WithMemoryLimit returns p with the per-record memory limit that results from a memory_limit of bytes.
func (p Plan) WithMemoryLimit(bytes int) Plan {
	p.recordLimit = memory.RecordLimit(bytes)
	return p
}

// IsEmpty reports whether the plan has no steps.
func (p Plan) IsEmpty() bool { return len(p.steps) == 0 }

// Routes returns the routes, if any. A record's route number is its index here plus 1.
func (p Plan) Routes() []Route { return p.routes }

// Snapshots returns the counters of each step, totaled over all chains built from the plan.
func (p Plan) Snapshots() (snapshots []step.Snapshot) {
	for _, planned := range p.steps {
		snapshot := planned.counters.Snapshot()
		snapshot.Position, snapshot.Name, snapshot.Label = planned.position, planned.name, planned.label
		snapshot.Fields = planned.Fields
		snapshot.TopicMatch = planned.topicMatch
		snapshots = append(snapshots, snapshot)
	}
	return snapshots
}
