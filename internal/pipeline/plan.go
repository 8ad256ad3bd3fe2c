package pipeline

import (
	"errors"
	"slices"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/transform"
	"github.com/kafkarelay/kafka-relay/transform/builtin"
)

// NewPlan is [chain.NewPlan] for the built-in steps and the custom ones. schemas may be nil.
func NewPlan(specs []step.Spec, schemas builtin.Schemas, custom ...transform.Def) (chain.Plan, error) {
	return chain.NewPlan(specs, builtin.ListDefinitions(schemas, custom...)...)
}

// withTopicSteps returns plan followed by the steps of cfg.Topics. It reports all validation errors, joined.
func withTopicSteps(plan chain.Plan, cfg *config.Config, definitions []step.Definition) (chain.Plan, error) {
	entries := make([]chain.TopicEntry, len(cfg.Topics))
	errs := make([]error, len(cfg.Topics))
	for index, entry := range cfg.Topics {
		specs := slices.Clone(entry.Transforms)
		for i := range specs {
			specs[i].Scope = entry.Label(index)
			specs[i].CommonStepCount = len(cfg.Transforms)
		}
		entries[index].Match = entry.Pattern()
		entries[index].Plan, errs[index] = chain.NewPlan(specs, definitions...)
	}
	return plan.WithTopicSteps(entries, cfg.Topics.NewCachedFinder()), errors.Join(errs...)
}

// RoutePlanner validates the steps of a route to destination.
type RoutePlanner func(destination string, specs []step.Spec) (chain.Plan, error)

// WithRoutes returns plan followed by routes. It reports all validation errors, joined.
func WithRoutes(plan chain.Plan, routes []step.Route, planRoute RoutePlanner) (chain.Plan, error) {
	if len(routes) == 0 {
		return plan, nil
	}
	router, checkedRoutes, err := builtin.ConfigureRouter(routes)
	errs := []error{err}
	plannedRoutes := make([]chain.Route, len(routes))
	for i, route := range checkedRoutes {
		specs := slices.Clone(route.Steps)
		for j := range specs {
			specs[j].Scope = route.Label(i)
		}
		routePlan, err := planRoute(route.To, specs)
		errs = append(errs, err)
		plannedRoutes[i] = chain.Route{CheckedRoute: route, Plan: routePlan}
	}
	return plan.WithRoutes(router, plannedRoutes), errors.Join(errs...)
}
