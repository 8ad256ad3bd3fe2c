package chain

import (
	"errors"
	"fmt"

	"github.com/kafkarelay/kafka-relay/internal/step"
)

// Build returns a chain with a new instance of every step. The caller must close it.
func (p Plan) Build() (*Chain, error) {
	chain := &Chain{entries: p.entries, recordLimit: p.recordLimit}
	var instances []step.Instance
	for _, planned := range p.steps {
		instance, err := planned.Build()
		if err != nil {
			return nil, errors.Join(fmt.Errorf("start %s: %w", planned.label, err), chain.Close())
		}
		instances = append(instances, instance)
		chain.addStep(planned, instance)
	}
	for i, instance := range instances {
		if aware, ok := instance.(step.ChainAware); ok {
			aware.SetRouteSteps(p.listRouteSteps(instances, p.steps[i].scope))
		}
	}
	for entryNumber := range p.entries.count + 1 {
		chain.sequences = append(chain.sequences, chain.newSequence(entryNumber))
	}
	return chain, nil
}

// addStep connects instance to the counters of planned, and appends it unless the previous step fuses it.
func (c *Chain) addStep(planned plannedStep, instance step.Instance) {
	counters := planned.counters
	if conditional, ok := instance.(step.Conditional); ok {
		conditional.SetWhenTracker(&counters.When)
	}
	if selfCounting, ok := instance.(step.SelfCounting); ok {
		selfCounting.SetCounters(counters)
		counters = nil
	}
	last := len(c.steps) - 1
	if last >= 0 && c.steps[last].scope == planned.scope {
		if fuser, ok := c.steps[last].Instance.(step.Fuser); ok && fuser.Fuse(instance) {
			return
		}
	}
	c.steps = append(c.steps, &runningStep{instance, planned.scope, planned.label, counters, planned.IsReadOnly})
}

// newSequence returns the steps for the topics of the entry with entryNumber.
func (c *Chain) newSequence(entryNumber int) (s sequence) {
	for _, running := range c.steps {
		if running.includesEntry(entryNumber) {
			s.steps = append(s.steps, running)
			s.copyInputs = s.copyInputs || !running.isReadOnly
		}
	}
	if len(s.steps) != 1 {
		return s
	}
	only := *s.steps[0]
	if standalone, ok := only.Instance.(step.Standalone); ok {
		only.Instance = standalone.NewStandalone()
		return sequence{steps: []*runningStep{&only}}
	}
	return s
}

// listRouteSteps returns the argument of SetRouteSteps for a step with stepScope: a list for each combination of an
// entry and a route that its records can take. instances is parallel to p.steps. A plan without routes counts as one.
func (p Plan) listRouteSteps(instances []step.Instance, stepScope scope) (routes [][]step.Instance) {
	for entryNumber := range p.entries.count + 1 {
		for routeIndex := range max(len(p.routes), 1) {
			taken := scope{entryNumber, routeIndex + 1}
			if !stepScope.includes(taken) || len(p.routes) > 0 && p.routes[routeIndex].Drop {
				continue
			}
			var route []step.Instance
			hasCustomStep := false
			for i, planned := range p.steps {
				if planned.includes(taken) {
					route = append(route, instances[i])
					hasCustomStep = hasCustomStep || planned.IsCustom
				}
			}
			if !hasCustomStep {
				routes = append(routes, route)
			}
		}
	}
	return routes
}
