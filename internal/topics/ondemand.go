package topics

import (
	"context"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/partitioner"
)

// PreviewOnDemand returns the plans that the first record of each of topics would apply, where
// [MetadataCache.Preview] has only set OnDemand. It changes nothing, and omits the topics that cannot be planned.
func (d *DestinationTopics) PreviewOnDemand(ctx context.Context, topics []kafka.Topic) []TopicPlan {
	d.cache.refreshMutex.Lock()
	defer d.cache.refreshMutex.Unlock()
	var sources []*Source
	for _, topic := range topics {
		sources = append(sources, &Source{Name: topic.Name, topic: topic})
	}
	// The errors do not prevent startup. A running relay reports them when a record needs the topic.
	targets := make(targetsByName)
	_ = d.planTopics(ctx, targets, d.groupByDefaultTopic(sources))
	plans, _ := d.planMappings(ctx, targets, sources)
	for index, plan := range plans {
		if d.isDynamicTopic(plan.Topic, plan.Source.Name) {
			plans[index].Mapping = d.newDynamicMapping(targets[plan.Topic])
		}
	}
	return plans
}

// newDynamicMapping resolves auto to key, which needs no stored state: no commit metadata has a dynamic topic's rule.
func (d *DestinationTopics) newDynamicMapping(target *target) partitioner.Mapping {
	return d.newMapping(target, partitioner.ResolveRule(d.settings.Partitioning, "", false, false))
}
