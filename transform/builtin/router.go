package builtin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/transform"
)

// ConfigureRouter validates the conditions of routes, and returns the stage that assigns records to them.
func ConfigureRouter(routes []step.Route) (step.Stage, []step.CheckedRoute, error) {
	var checkedRoutes []step.CheckedRoute
	for _, route := range routes {
		checkedRoutes = append(checkedRoutes, step.CheckedRoute{Route: route, Counters: new(step.Counters)})
	}
	checked, err := newRouter(checkedRoutes)
	stage := step.Stage{
		Traits:     step.Traits{KeepsKeys: true, TombstoneFailingStep: checked.findTombstoneFailingRoute()},
		IsReadOnly: true,
		Build:      func() (step.Instance, error) { return newRouter(checkedRoutes) },
		RouteTopic: func(topic string) (matched, delivering uint64) { return routeTopic(checkedRoutes, topic) },
	}
	anyReadsTopic := slices.ContainsFunc(checked.matchers, routeMatcher.readsTopic)
	for i, matcher := range checked.matchers {
		selectionStep := matcher.guard.nondeterminism().SelectionStep
		stage.Nondeterminism.SelectionStep = cmp.Or(stage.Nondeterminism.SelectionStep, selectionStep)
		checkedRoutes[i].FiltersByTopic = matcher.readsTopic() || matcher.isOtherwise && anyReadsTopic
	}
	return stage, checkedRoutes, err
}

// router assigns each record to every route that it matches, with a copy for each route after the first.
type router struct {
	matchers     []routeMatcher
	routes       []step.CheckedRoute
	workspace    workspace
	counters     *step.Counters
	prefetchSink byte // keeps the compiler from eliminating the prefetching loads in Apply
}

// routeMatcher is one worker's instance of a route.
type routeMatcher struct {
	guard       *builtinStep
	isOtherwise bool
	// duplicateMask has a bit for each earlier route that would deliver an identical record to the same destination.
	// A route with drop: true also has its own bit set, so that it never delivers.
	duplicateMask uint64
	matchCount    int64 // in the current batch
}

func (m routeMatcher) readsTopic() bool { return m.guard.when != nil && m.guard.when.Reads("topic") }

func (m routeMatcher) readsRecord() bool {
	return m.guard.tombstones == "drop" || m.guard.when != nil && !m.guard.when.DependsOnlyOn("topic")
}

// routeTopic implements [step.Stage.RouteTopic].
func routeTopic(routes []step.CheckedRoute, topic string) (matched, delivering uint64) {
	r, err := newRouter(routes)
	if err != nil || slices.ContainsFunc(r.matchers, routeMatcher.readsRecord) {
		return 0, 0
	}
	r.workspace.Begin(newEmptyRecord(topic))
	matched, _ = r.matchRoutes() // after an error, the chain fails each record with it
	for index, matcher := range r.matchers {
		if matched&matcher.duplicateMask == 0 {
			delivering |= matched & (1 << index)
		}
	}
	return matched, delivering
}

func newRouter(routes []step.CheckedRoute) (*router, error) {
	r := &router{routes: routes}
	var errs []error
	for i, route := range routes {
		guard, err := newGuard(step.Spec{When: route.When, Tombstones: route.Tombstones})
		guard.label = route.Label(i)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", guard.label, err))
		}
		next := routeMatcher{guard: guard, isOtherwise: route.Otherwise}
		for j, other := range routes[:i+1] {
			if j == i && route.Drop || j < i && other.To == route.To && other.Steps == nil && route.Steps == nil {
				next.duplicateMask |= 1 << j
			}
		}
		r.matchers = append(r.matchers, next)
	}
	return r, errors.Join(errs...)
}

// findTombstoneFailingRoute returns the label of the first route that would fail a tombstone, or "".
// That includes an otherwise route without tombstones, if the condition of another route needs the value.
func (r *router) findTombstoneFailingRoute() string {
	needsValue := slices.ContainsFunc(r.matchers, func(m routeMatcher) bool {
		return m.guard.readsValue && !m.guard.testsTombstone
	})
	for _, m := range r.matchers {
		if m.guard.traits().TombstoneFailingStep != "" || m.isOtherwise && needsValue && m.guard.tombstones == "" {
			return m.guard.label
		}
	}
	return ""
}

func (r *router) SetCounters(counters *step.Counters) { r.counters = counters }

func (r *router) Apply(_ context.Context, batch *record.Batch) error {
	start := time.Now()
	var counts step.Counts
	// Prefetch the header values, which are scattered in memory. The CPU overlaps the cache misses of this loop,
	// whereas the next loop would stall on each.
	for record := range batch.All() {
		last := len(record.Headers) - 1
		if last >= 0 && len(record.Headers[last].Value) > 0 {
			r.prefetchSink += record.Headers[last].Value[0]
		}
	}
	for record := range batch.All() {
		counts.Seen++
		r.workspace.Begin(record)
		matched, err := r.matchRoutes()
		if err != nil {
			record.Fail(err)
			counts.Failed++
			continue
		}
		var next *transform.Record
		for rest := matched; rest != 0; rest &= rest - 1 {
			index := bits.TrailingZeros64(rest)
			r.matchers[index].matchCount++
			if matched&r.matchers[index].duplicateMask != 0 {
				continue
			}
			if next == nil {
				next = record
			} else {
				next = batch.Emit(record)
			}
			batch.SetRouteNumber(next, index+1)
		}
		if next == nil {
			record.Drop()
		} else {
			counts.Matched++
		}
	}
	counts.Dropped = counts.Seen - counts.Matched
	counts.Time = time.Since(start)
	r.counters.Add(counts)
	for i := range r.matchers {
		r.routes[i].Counters.Add(step.Counts{Matched: r.matchers[i].matchCount})
		r.matchers[i].matchCount = 0
	}
	return nil
}

// matchRoutes returns a bit mask of the routes that the current record matches.
// It evaluates the otherwise routes only if no other route's condition is true.
func (r *router) matchRoutes() (matched uint64, _ error) {
	anyIsTrue := false
	anyIsUnknown := false // a condition needs the value of a tombstone
	for _, isOtherwise := range [...]bool{false, true} {
		for i := range r.matchers {
			if r.matchers[i].isOtherwise != isOtherwise {
				continue
			}
			guard := r.matchers[i].guard
			isTrue, err := guard.evaluateWhen(&r.workspace)
			if isOtherwise && anyIsUnknown && err == nil {
				err = lazyrecord.ErrTombstone
			}
			switch {
			case err == nil && isTrue:
				matched |= 1 << i
				anyIsTrue = true
			case err == nil:
			case !errors.Is(err, lazyrecord.ErrTombstone) || guard.tombstones == "":
				return 0, &record.StepError{Step: guard.label, Err: err}
			case guard.tombstones == "pass":
				matched |= 1 << i
				anyIsUnknown = true
			default:
				anyIsUnknown = true
			}
		}
		if anyIsTrue {
			return matched, nil
		}
	}
	if anyIsUnknown {
		return matched, nil
	}
	const hint = "; add one with otherwise: true, and either to or drop: true"
	return 0, &record.StepError{Step: "routes", Err: errors.New("the record " + logevent.NoMatchingRoute + hint)}
}

func (r *router) UnmatchedPaths() (paths []string) {
	for _, matcher := range r.matchers {
		paths = append(paths, matcher.guard.listUnmatchedPaths()...)
	}
	return paths
}
