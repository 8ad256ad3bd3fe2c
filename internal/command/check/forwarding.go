package check

import (
	"cmp"
	"context"
	"slices"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/forwarding"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// Forwarding says whether a source topic is eligible for forwarding. A running relay also checks each batch.
type Forwarding struct {
	Topic       string
	Destination string                // empty if the settings rule forwarding out for all destinations
	Reason      status.ReencodeReason // empty if the topic is eligible
}

// planKey identifies a [topics.TopicPlan].
type planKey struct{ topic, destination string }

type plansByKey map[planKey]topics.TopicPlan

// predictForwarding returns a result for each of sourceTopics and each destination that it can be routed to.
func (c checker) predictForwarding(
	ctx context.Context, sourceTopics []kafka.Topic, plans []topics.TopicPlan,
) (results []Forwarding) {
	resolvedPlans := c.resolvePlans(ctx, plans)
	for _, topic := range sourceTopics {
		routeTargets, reason := c.listRouteTargets(topic.Name)
		if reason != "" {
			results = append(results, Forwarding{Topic: topic.Name, Reason: reason})
			continue
		}
		// A batch that one route needs decoded is decoded for all.
		for _, candidates := range routeTargets {
			reason = cmp.Or(reason, resolvedPlans.checkFirstReady(topic.Name, candidates))
		}
		for _, destination := range listDistinct(routeTargets) {
			destinationReason := cmp.Or(reason, resolvedPlans.checkDestination(topic.Name, destination))
			results = append(results, Forwarding{topic.Name, destination.Name, destinationReason})
		}
	}
	return results
}

// listRouteTargets returns the candidate destinations of each route that topic takes, or a reason from the settings.
func (c checker) listRouteTargets(topic string) (routeTargets [][]*config.Destination, _ status.ReencodeReason) {
	routes, reason := forwarding.RouteTopic(&c.config, c.plan, topic)
	for _, routeNumber := range routes.Numbers {
		routeTargets = append(routeTargets, forwarding.ListCandidates(&c.config, c.plan, routeNumber))
	}
	return routeTargets, reason
}

func listDistinct(routeTargets [][]*config.Destination) (destinations []*config.Destination) {
	for _, destination := range slices.Concat(routeTargets...) {
		if !slices.Contains(destinations, destination) {
			destinations = append(destinations, destination)
		}
	}
	return destinations
}

// resolvePlans indexes plans. It replaces those that are OnDemand, which lack a partitioning, where that matters.
func (c checker) resolvePlans(ctx context.Context, plans []topics.TopicPlan) plansByKey {
	resolved := make(plansByKey)
	onDemand := make(map[string][]kafka.Topic) // by destination
	for _, plan := range plans {
		if !plan.OnDemand {
			resolved[planKey{plan.Source.Name, plan.Destination}] = plan
			continue
		}
		routeTargets, _ := c.listRouteTargets(plan.Source.Name)
		isPlanned := func(destination *config.Destination) bool { return destination.Name == plan.Destination }
		if slices.ContainsFunc(listDistinct(routeTargets), isPlanned) {
			onDemand[plan.Destination] = append(onDemand[plan.Destination], plan.Source)
		}
	}
	for destination, sourceTopics := range onDemand {
		for _, plan := range c.cache.Destination(destination).PreviewOnDemand(ctx, sourceTopics) {
			resolved[planKey{plan.Source.Name, destination}] = plan
		}
	}
	return resolved
}

// checkFirstReady checks the destination by which a running relay decides for a whole group.
func (p plansByKey) checkFirstReady(topic string, candidates []*config.Destination) status.ReencodeReason {
	for _, destination := range candidates {
		reason := p.checkDestination(topic, destination)
		if reason != status.ReasonNewTopic {
			return reason
		}
	}
	return status.ReasonNewTopic
}

func (p plansByKey) checkDestination(topic string, destination *config.Destination) status.ReencodeReason {
	plan, found := p[planKey{topic, destination.Name}]
	switch {
	case destination.Kind() != config.KindKafka:
		return status.ReasonSink
	case !found:
		return status.ReasonNewTopic
	}
	return forwarding.CheckPartitioning(plan.Rule, cmp.Or(plan.HashPartitionCount, plan.PartitionCount))
}
