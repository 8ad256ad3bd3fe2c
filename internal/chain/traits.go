package chain

import (
	"cmp"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/step"
)

// Traits combines the traits of all steps.
func (p Plan) Traits() step.Traits {
	combined := step.Traits{KeepsKeys: true, OneToOne: true}
	for _, planned := range p.steps {
		traits := planned.Traits
		combined.KeepsKeys = combined.KeepsKeys && traits.KeepsKeys
		combined.OneToOne = combined.OneToOne && traits.OneToOne
		combined.SetsTopic = combined.SetsTopic || traits.SetsTopic
		combined.TopicsFromData = combined.TopicsFromData || traits.TopicsFromData
		combined.DecodesValues = combined.DecodesValues || traits.DecodesValues
		combined.TombstoneFailingStep = cmp.Or(combined.TombstoneFailingStep, traits.TombstoneFailingStep)
	}
	return combined
}

// TraitsFor combines the traits of the routes to destination, each including the common steps.
func (p Plan) TraitsFor(destination string) step.Traits {
	if len(p.routes) == 0 {
		return p.Traits()
	}
	common := slices.DeleteFunc(slices.Clone(p.steps), func(s plannedStep) bool { return s.routeNumber > 0 })
	common = common[:len(common)-1] // the router emits copies, but at most one per route
	combined := step.Traits{KeepsKeys: true, OneToOne: true, SetsTopic: true, FiltersByTopic: true}
	copyCount := 0 // of a record that matches every route
	hasSharedCopy := false
	for index, route := range p.routes {
		if route.To != destination {
			continue
		}
		isInOtherRoute := func(s plannedStep) bool { return s.routeNumber != index+1 }
		routeSteps := slices.DeleteFunc(slices.Clone(p.steps), isInOtherRoute)
		traits := Plan{steps: slices.Concat(common, routeSteps)}.Traits()
		combined.KeepsKeys = combined.KeepsKeys && traits.KeepsKeys
		// The router sends one copy for all matching routes that have the same destination and no steps.
		if route.Steps != nil || !hasSharedCopy {
			copyCount++
		}
		hasSharedCopy = hasSharedCopy || route.Steps == nil
		combined.OneToOne = combined.OneToOne && traits.OneToOne && copyCount == 1
		combined.SetsTopic = combined.SetsTopic && traits.SetsTopic
		combined.TopicsFromData = combined.TopicsFromData || traits.TopicsFromData
		combined.FiltersByTopic = combined.FiltersByTopic && route.FiltersByTopic
	}
	return combined
}

// FindStep returns the label of the first step before destination whose traits satisfy matches, or "".
// It ignores the router.
func (p Plan) FindStep(destination string, matches func(step.Traits) bool) string {
	for _, planned := range p.steps {
		if planned.RouteTopic == nil && p.leadsTo(planned, destination) && matches(planned.Traits) {
			return planned.label
		}
	}
	return ""
}

// leadsTo reports whether planned is a common step, or in a route to destination.
func (p Plan) leadsTo(planned plannedStep, destination string) bool {
	return planned.routeNumber == 0 || p.routes[planned.routeNumber-1].To == destination
}

// HasOnlySteps reports whether every step has one of names.
func (p Plan) HasOnlySteps(names ...string) bool {
	return !slices.ContainsFunc(p.steps, func(s plannedStep) bool { return !slices.Contains(names, s.name) })
}

// NondeterminismFor combines the nondeterminism of the common steps and those of the routes to destination.
// Call it on the result of ForTopic.
func (p Plan) NondeterminismFor(destination string) (combined step.Nondeterminism) {
	stampsOrigin := make(map[int]bool) // by route number
	for _, planned := range p.steps {
		if !p.leadsTo(planned, destination) {
			continue
		}
		current := planned.Nondeterminism
		if combined.Value && current.ReadsValue || combined.Key && current.ReadsKey {
			current.SelectionStep = planned.label // it reads what an earlier step made nondeterministic
		}
		combined = combined.Merge(current)
		stampsOrigin[planned.routeNumber] = stampsOrigin[planned.routeNumber] || current.StampsOrigin
	}
	allRoutesStamp := len(p.routes) > 0
	for i, route := range p.routes {
		allRoutesStamp = allRoutesStamp && (stampsOrigin[i+1] || route.To != destination)
	}
	combined.StampsOrigin = stampsOrigin[0] || allRoutesStamp
	return combined
}
