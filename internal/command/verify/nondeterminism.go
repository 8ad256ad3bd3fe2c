package verify

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/command/migration"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// mayReachAnyTopic reports whether a step, which may be a custom one, can choose the topic of the records of plan.
func mayReachAnyTopic(plan *migration.TopicPlan) bool {
	return plan.Nondeterminism.MaySetTopic || plan.Traits.TopicsFromData
}

// excludeIrreproducibleTopics removes from pair the source topics whose records are filtered or routed differently in
// each run, and returns a reason for each. It fails if no topic would remain, or if such records can reach the
// destination topic of another source.
func excludeIrreproducibleTopics(pair *migration.ClusterPair) (reasons []string, _ error) {
	for _, name := range slices.Sorted(maps.Keys(pair.TopicPlans)) {
		plan := pair.TopicPlans[name]
		if plan.Nondeterminism.SelectionStep == "" {
			continue
		}
		reason := plan.Nondeterminism.SelectionStep + " depends on the time, the host name, a random value " +
			"or a lookup file, so its output cannot be reproduced"
		if len(pair.TopicPlans) == 1 || plan.IsMerged || mayReachAnyTopic(plan) {
			return nil, topics.NewConfigErrorf("%s", reason)
		}
		reasons = append(reasons, fmt.Sprintf("Topic %s was not compared: %s.", name, reason))
		delete(pair.TopicPlans, name)
	}
	isExcluded := func(partition kafka.TopicPartition) bool { return pair.TopicPlans[partition.Topic] == nil }
	pair.Partitions = slices.DeleteFunc(pair.Partitions, isExcluded)
	return reasons, nil
}

// nondeterminismIndex combines the nondeterminism of the source topics that can reach each destination topic.
type nondeterminismIndex struct {
	byDefaultTopic map[string]step.Nondeterminism
	// dynamic combines the source topics that can reach any topic, and all combines every source topic.
	dynamic, all step.Nondeterminism
}

func newNondeterminismIndex(pair *migration.ClusterPair) nondeterminismIndex {
	identity := step.Nondeterminism{StampsOrigin: true} // of mergeSources
	index := nondeterminismIndex{make(map[string]step.Nondeterminism), identity, identity}
	for _, plan := range pair.TopicPlans {
		merged, found := index.byDefaultTopic[plan.DefaultTopic]
		if !found {
			merged = identity
		}
		index.byDefaultTopic[plan.DefaultTopic] = mergeSources(merged, plan.Nondeterminism)
		index.all = mergeSources(index.all, plan.Nondeterminism)
		if mayReachAnyTopic(plan) {
			index.dynamic = mergeSources(index.dynamic, plan.Nondeterminism)
		}
	}
	return index
}

func (n nondeterminismIndex) forTarget(name string) step.Nondeterminism {
	if merged, found := n.byDefaultTopic[name]; found {
		return mergeSources(merged, n.dynamic)
	}
	return n.dynamic
}

// mergeSources sets StampsOrigin only if both sources do, since a record of the other could not be identified.
func mergeSources(first, second step.Nondeterminism) step.Nondeterminism {
	first.StampsOrigin = first.StampsOrigin && second.StampsOrigin
	return first.Merge(second)
}
