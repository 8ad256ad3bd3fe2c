package migration

import (
	"context"
	"fmt"
	"slices"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// TopicPlan adds to a [topics.TopicPlan] what the settings and the steps determine for its source topic.
type TopicPlan struct {
	topics.TopicPlan
	// DefaultTopic receives the records for which no step sets a topic. Unlike Topic, it is never empty.
	DefaultTopic string
	// Steps are those that can apply to the topic. Traits and Nondeterminism cover the ones that precede To.
	Steps          chain.Plan
	Traits         step.Traits
	Nondeterminism step.Nondeterminism
	// IsMerged is true if another source topic has the same DefaultTopic.
	IsMerged bool
	// MayShare is [config.TopicSettings.MayShare].
	MayShare bool
}

func (p *ClusterPair) newTopicPlan(plan topics.TopicPlan, destination *topics.DestinationTopics) *TopicPlan {
	steps := p.Plan.ForTopic(plan.Source.Name)
	return &TopicPlan{
		TopicPlan:      plan,
		DefaultTopic:   destination.DefaultTopic(plan.Source.Name),
		Steps:          steps,
		Traits:         steps.TraitsFor(p.To.Name),
		Nondeterminism: steps.NondeterminismFor(p.To.Name),
		MayShare:       p.Config.ResolveTopic(p.To, p.Config.Topics.Find(plan.Source.Name)).MayShare,
	}
}

func (p *ClusterPair) markMergedTopics() {
	sourceCounts := make(map[string]int) // by destination topic
	for _, plan := range p.TopicPlans {
		sourceCounts[plan.DefaultTopic]++
	}
	for _, plan := range p.TopicPlans {
		plan.IsMerged = sourceCounts[plan.DefaultTopic] > 1
	}
}

// DestinationTopic is the metadata of a destination topic. The zero value means that the topic does not exist.
type DestinationTopic struct {
	kafka.Topic
	IsCompacted       bool
	UsesLogAppendTime bool
}

// ListDefaultTopics returns the sorted names of the destination topics that receive records unless a step sets another.
func (p *ClusterPair) ListDefaultTopics() (names []string) {
	for _, plan := range p.TopicPlans {
		if plan.Topic != "" {
			names = append(names, plan.Topic)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// DescribeDestinationTopics omits the topics that do not exist. It must not be called concurrently.
func (p *ClusterPair) DescribeDestinationTopics(
	ctx context.Context, names []string,
) (map[string]DestinationTopic, error) {
	metadata, err := p.Destination.DescribeTopics(ctx, names)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return metadata[name].PartitionCount == 0 })
	configs, err := p.Destination.DescribeTopicConfigs(ctx, names)
	result := make(map[string]DestinationTopic)
	for _, name := range names {
		entries := configs[name]
		if entries == nil && err == nil {
			err = topics.NewConfigErrorf(
				"cannot read the configs of %s topic %s; allow DescribeConfigs on it", p.To.Side, name)
		}
		result[name] = DestinationTopic{metadata[name], topics.IsCompacted(entries), topics.UsesLogAppendTime(entries)}
		p.describedTopics = append(p.describedTopics, metadata[name])
	}
	return result, err
}

// CheckTopicIDs fails if a source topic or a described destination topic has been deleted or recreated,
// which invalidates the offsets that the command has used.
func (p *ClusterPair) CheckTopicIDs(ctx context.Context) error {
	var sources []kafka.Topic
	for _, plan := range p.TopicPlans {
		sources = append(sources, plan.Source)
	}
	if err := checkTopicIDs(ctx, p.Source, p.Config.Source.Side, sources); err != nil {
		return err
	}
	return checkTopicIDs(ctx, p.Destination, p.To.Side, p.describedTopics)
}

func checkTopicIDs(ctx context.Context, admin kafka.Admin, side config.Side, expected []kafka.Topic) error {
	current, err := admin.DescribeTopics(ctx, topics.ListNames(expected))
	if err != nil {
		return err
	}
	for _, topic := range expected {
		if actual, exists := current[topic.Name]; !exists || !kafka.SameTopicID(actual.ID, topic.ID) {
			return fmt.Errorf("%s topic %s "+logevent.TopicDeletedDuringCommand+"; run it again", side, topic.Name)
		}
	}
	return nil
}
