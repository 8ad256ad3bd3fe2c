package chain

import (
	"errors"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/step"
)

var (
	// ErrStepsApply means that a step receives the records of a topic.
	ErrStepsApply = errors.New("a step reads the records")
	// ErrRoutesVary means that the routes do not deliver all records of a topic alike.
	ErrRoutesVary = errors.New("the routes read the records, or deliver none")
)

// TopicRoutes are the routes that all records of one topic take, unchanged.
type TopicRoutes struct {
	// Numbers has the route number of each delivered copy. Without routes, it is only 0.
	Numbers []int

	counters []*step.Counters // of the matching routes
	router   *step.Counters   // nil without routes
	skipped  []*step.Counters // of the steps whose when is false for the topic
}

// RouteTopic returns an error unless the plan can be applied to topic without reading any record.
// If only the steps of a route prevent that, it still returns the routes.
func (p Plan) RouteTopic(topic string) (routes TopicRoutes, err error) {
	applying, skipped := p.splitSteps(topic)
	routes.addSkipped(skipped, 0)
	if len(applying) == 0 {
		routes.Numbers = []int{0}
		return routes, nil
	}
	router := applying[0] // any common step would precede it
	if router.RouteTopic == nil {
		return routes, ErrStepsApply
	}
	matched, delivering := router.RouteTopic(topic)
	if delivering == 0 {
		return routes, ErrRoutesVary
	}
	routes.router = router.counters
	for index, route := range p.routes {
		if matched>>index&1 == 1 {
			routes.counters = append(routes.counters, route.Counters)
		}
		if delivering>>index&1 == 0 {
			continue
		}
		if slices.ContainsFunc(applying, func(s plannedStep) bool { return s.routeNumber == index+1 }) {
			err = ErrStepsApply
		}
		routes.addSkipped(skipped, index+1)
		routes.Numbers = append(routes.Numbers, index+1)
	}
	return routes, err
}

func (r *TopicRoutes) addSkipped(skipped []plannedStep, routeNumber int) {
	for _, planned := range skipped {
		if planned.routeNumber == routeNumber {
			r.skipped = append(r.skipped, planned.counters)
		}
	}
}

// Count updates the counters as if a chain had routed recordCount records.
func (r TopicRoutes) Count(recordCount int) {
	if r.router != nil {
		r.router.Add(step.Counts{Seen: int64(recordCount), Matched: int64(recordCount)})
	}
	for _, counters := range r.skipped {
		counters.Add(step.Counts{Seen: int64(recordCount)})
		counters.When.SetSearched() // so that a misspelt topic name in when is still reported
	}
	for _, counters := range r.counters {
		counters.Add(step.Counts{Matched: int64(recordCount)})
	}
}
