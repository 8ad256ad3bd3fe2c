package relay

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

var (
	errConnecting     = errors.New("the new settings are being checked against the clusters")
	errStandbyStopped = errors.New("the relay with the new settings stopped before the switch")
)

// standby holds a relay between its startup checks and its first fetch, until the relay that it replaces has stopped.
type standby struct {
	previous            *pipeline           // nil if that has not started, and after the checks
	cause               runstate.ErrorState // of the wait; never nil
	prepared, activated chan struct{}
}

func newStandby(previous *pipeline) *standby {
	s := &standby{previous: previous, prepared: make(chan struct{}), activated: make(chan struct{})}
	s.cause.Set(errConnecting)
	return s
}

func (s *standby) setStartupError(err error) {
	if err != nil {
		s.cause.Set(err)
	}
}

func (s *standby) activate() { close(s.activated) }

// waitForActivation is stricter than a start, which tolerates a topic that cannot be relayed so that the others are.
// Here the previous settings can do that instead.
func (s *standby) waitForActivation(next *pipeline) error {
	previous := s.previous
	s.previous = nil // otherwise each relay would retain all earlier ones
	if previous != nil {
		if err := findNewTopicErrors(previous, next); err != nil {
			return err
		}
		if err := checkNewAccess(next.run.Context, previous, next); err != nil {
			return err
		}
	}
	close(s.prepared)
	select {
	case <-s.activated:
		next.run.RefreshRequested.Notify() // the wait may have been long
		return nil
	case <-next.run.Context.Done():
		return context.Canceled
	}
}

// findNewTopicErrors returns the errors of next's topics, other than those that previous has too.
func findNewTopicErrors(previous, next *pipeline) error {
	splitLines := func(err error) []string {
		if err == nil {
			return nil
		}
		return strings.Split(err.Error(), "\n")
	}
	known := splitLines(previous.source.RefreshError.Err())
	var errs []error
	for _, line := range splitLines(next.source.RefreshError.Err()) {
		if !slices.Contains(known, line) {
			errs = append(errs, errors.New(line))
		}
	}
	return errors.Join(errs...)
}

// checkNewAccess checks the ACLs of the topics that only next uses. A denied write would also block the reload that
// reverts it. The other topics are not checked, since a reload may be meant to pause one that is down.
func checkNewAccess(ctx context.Context, previous, next *pipeline) error {
	isKnownSource := func(topic kafka.Topic) bool { return previous.routing.Source(topic.Name) != nil }
	isKnownPlan := func(plan topics.TopicPlan) bool {
		destination := previous.routing.Destination(plan.Destination)
		return isKnownSource(plan.Source) && destination.DefaultTopic(plan.Source.Name) == plan.Topic
	}
	sources, plans, _ := next.routing.Preview(ctx) // findNewTopicErrors has dealt with its errors
	sources = slices.DeleteFunc(sources, func(topic kafka.Topic) bool {
		return isKnownSource(topic) || next.routing.Source(topic.Name) == nil
	})
	plans = slices.DeleteFunc(plans, func(plan topics.TopicPlan) bool {
		return plan.OnDemand || isKnownPlan(plan) || next.routing.Source(plan.Source.Name) == nil
	})
	if len(sources) == 0 && len(plans) == 0 && previous.run.Config.DeadLetter == next.run.Config.DeadLetter {
		return nil
	}
	return next.routing.CheckAccess(ctx, sources, plans)
}
