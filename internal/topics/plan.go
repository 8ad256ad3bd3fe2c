package topics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/partitioner"
)

// errTopicMissing marks a destination topic that does not exist while create_topics is false.
var errTopicMissing = errors.New("does not exist")

// TopicPlan describes how one source topic is relayed to one Kafka destination.
type TopicPlan struct {
	Source      kafka.Topic
	Destination string
	Topic       string // empty if steps name the topics
	// OnDemand means that Topic is described or created only when a record needs it. The fields below are then unset.
	OnDemand       bool
	PartitionCount int32           // of Topic, now or once it is created
	Create         *kafka.NewTopic // nil if Topic exists
	Warnings       []string
	// In the results of Preview, HashPartitionCount is set whenever Rule is key.
	partitioner.Mapping

	source *Source
	pair   *topicPair // nil if the mapping is already in use
}

// NeedsMorePartitions reports whether Topic lacks partitions that the preserve rule writes to.
func (p TopicPlan) NeedsMorePartitions() bool {
	return p.Rule == config.PartitionPreserve && p.PartitionCount < p.Source.PartitionCount
}

// sourcesByTopic has the source topics of each required destination topic.
type sourcesByTopic = map[string][]kafka.Topic

// Preview returns the source topics, the plans that Initialize would apply, and the errors that it would find.
// It changes nothing on any cluster, and omits the members of destination groups for which DescribeCluster has not
// succeeded.
func (c *MetadataCache) Preview(ctx context.Context) (topics []kafka.Topic, plans []TopicPlan, _ error) {
	c.refreshMutex.Lock()
	defer c.refreshMutex.Unlock()
	topics, errs, err := c.discoverTopics(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := c.detectNewGroup(ctx, topics); err != nil {
		return topics, nil, err
	}
	for _, destination := range c.destinations {
		if destination.ClusterInfo().ID != "" {
			destinationPlans, err := destination.previewPlans(ctx, topics)
			plans = append(plans, destinationPlans...)
			errs = errors.Join(errs, err)
		}
	}
	return topics, plans, errs
}

func (d *DestinationTopics) previewPlans(ctx context.Context, topics []kafka.Topic) (plans []TopicPlan, _ error) {
	for _, topic := range topics {
		if d.isEagerFor(topic.Name) {
			continue
		}
		plan := TopicPlan{Source: topic, Destination: d.settings.Name, OnDemand: true}
		if !d.StepsSetTopic(topic.Name) {
			plan.Topic = d.DefaultTopic(topic.Name)
		}
		plans = append(plans, plan)
	}
	sources := d.filterEagerSources(topics)
	targets := make(targetsByName)
	topicErrs := d.planTopics(ctx, targets, d.groupByDefaultTopic(sources))
	eagerPlans, mappingErrs := d.planMappings(ctx, targets, sources)
	for _, plan := range eagerPlans {
		if plan.Rule == config.PartitionKey {
			plan.HashPartitionCount = cmp.Or(plan.HashPartitionCount, plan.PartitionCount)
		}
		plan.Warnings = append(plan.Warnings, d.listHashingWarnings(plan)...)
		plans = append(plans, plan)
	}
	return plans, errors.Join(topicErrs, mappingErrs)
}

// filterEagerSources returns a temporary Source for each of topics whose default topic is created eagerly.
func (d *DestinationTopics) filterEagerSources(topics []kafka.Topic) (sources []*Source) {
	for _, topic := range topics {
		if d.isEagerFor(topic.Name) {
			sources = append(sources, &Source{Name: topic.Name, topic: topic})
		}
	}
	return sources
}

func (d *DestinationTopics) groupByDefaultTopic(sources []*Source) sourcesByTopic {
	required := make(sourcesByTopic)
	for _, source := range sources {
		name := d.DefaultTopic(source.Name)
		required[name] = append(required[name], source.Topic())
	}
	return required
}

// planTopics updates targets with the required topics: each existing one as it is described, and each missing one as
// it would be created, with pendingCreation set. It returns an error for each topic that it cannot add.
func (d *DestinationTopics) planTopics(ctx context.Context, targets targetsByName, required sourcesByTopic) error {
	topicErrs, err := d.describeTargets(ctx, targets, required)
	if err != nil {
		return errors.Join(topicErrs, err)
	}
	maps.DeleteFunc(required, func(name string, _ []kafka.Topic) bool { return targets[name] != nil })
	specs, brokerConfig, specErrs := d.buildTopicSpecs(ctx, required)
	if len(specs) == 0 {
		return errors.Join(topicErrs, specErrs)
	}
	accepted, rejections := d.newRelayedTopicCreator().negotiateSpecs(ctx, specs)

	// Overrides can make a new topic retain less than its source. Such a topic is rejected before it is created.
	var pairs []*topicPair
	for _, topic := range accepted {
		targets[topic.Name] = new(target)
		targets[topic.Name].predict(topic, brokerConfig)
		for _, source := range required[topic.Name] {
			pair := targets[topic.Name].newPair(source)
			pair.isMerged = len(required[topic.Name]) > 1
			pair.isDynamic = d.isDynamicTopic(topic.Name, source.Name)
			pairs = append(pairs, pair)
		}
	}
	mismatchErrs := d.checkPairs(ctx, pairs)
	for _, pair := range pairs {
		if pair.err != nil {
			delete(targets, pair.destination)
		}
	}
	return errors.Join(topicErrs, specErrs, rejections, mismatchErrs)
}

// describeTargets updates targets with the required topics that exist, and fails if one of targets has been deleted.
// A topic that cannot be described is removed from required, and has an error in topicErrs.
func (d *DestinationTopics) describeTargets(
	ctx context.Context, targets targetsByName, required sourcesByTopic,
) (topicErrs, err error) {
	names := slices.Sorted(maps.Keys(required))
	existing, err := d.admin.DescribeTopics(ctx, names)
	failures, err := kafka.SplitTopicErrors(err)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if failures[name] != nil {
			delete(required, name)
		} else if target, found := targets[name]; found {
			if err := target.checkNotDeleted(ctx, d.admin, existing); err != nil {
				return nil, fmt.Errorf("%s topic %s %w", d.settings.Side, name, err)
			}
		}
	}
	return wrapDescribeFailures(failures, d.settings.Side), d.updateTargets(ctx, targets, existing)
}

// updateTargets describes the configs of topics, and adds or updates their entries in targets.
func (d *DestinationTopics) updateTargets(
	ctx context.Context, targets targetsByName, topics map[string]kafka.Topic,
) error {
	configs, err := d.admin.DescribeTopicConfigs(ctx, slices.Sorted(maps.Keys(topics)))
	if err != nil {
		return err
	}
	for name, topic := range topics {
		if targets[name] == nil {
			targets[name] = &target{Name: name}
		}
		targets[name].update(topic, configs[name])
	}
	return nil
}

// buildTopicSpecs returns a spec for each missing topic that the relay may create, and an error for each other.
func (d *DestinationTopics) buildTopicSpecs(
	ctx context.Context, missing sourcesByTopic,
) (specs []topicSpec, brokerConfig configEntries, _ error) {
	var errs []error
	addError := func(format string, values ...any) {
		errs = append(errs, topicError{NewConfigErrorf(format, values...), fatalOnFirstStart})
	}
	names := slices.Sorted(maps.Keys(missing))
	if len(names) == 0 || !d.settings.CreateTopics {
		for _, name := range names {
			addError("topic %s %w on the %s; create it, or set %s=true",
				name, errTopicMissing, d.settings.Side, d.settings.EnvVariable("create_topics"))
		}
		return nil, nil, errors.Join(errs...)
	}
	sourceNames := ListNames(slices.Concat(slices.Collect(maps.Values(missing))...))
	slices.Sort(sourceNames)
	sourceConfigs, err := d.cache.source.DescribeTopicConfigs(ctx, slices.Compact(sourceNames))
	if err != nil {
		return nil, nil, err
	}
	defaults, err := d.newRelayedTopicCreator().describeDefaults(ctx)
	if err != nil {
		return nil, nil, err
	}
	lacksConfig := func(source kafka.Topic) bool { return sourceConfigs[source.Name] == nil }
	for _, name := range names {
		index := slices.IndexFunc(missing[name], lacksConfig)
		if index < 0 {
			specs = append(specs, d.inheritTopicSpec(name, missing[name], sourceConfigs, defaults))
		} else {
			addError("cannot create topic %s without the configuration of source topic %s; "+
				"allow DescribeConfigs on it, or create the destination topic yourself",
				name, missing[name][index].Name)
		}
	}
	return specs, defaults.brokerConfig, errors.Join(errs...)
}

// planMappings returns a plan for each of sources whose default topic is in targets. For a source that has no mapping
// yet, it chooses the partitioning and runs the mismatch checks, whose errors it returns with the plans.
func (d *DestinationTopics) planMappings(
	ctx context.Context, targets targetsByName, sources []*Source,
) (plans []TopicPlan, _ error) {
	var unmapped []*Source
	var pairs []*topicPair
	for _, source := range sources {
		target := targets[d.DefaultTopic(source.Name)]
		if target == nil {
			continue
		}
		mapping, isMapped := d.mappings.Load().bySource[source]
		plan := TopicPlan{
			Source:         source.Topic(),
			Destination:    d.settings.Name,
			Topic:          target.Name,
			PartitionCount: target.PartitionCount.Load(),
			Create:         target.pendingCreation,
			Mapping:        mapping,
			source:         source,
		}
		if !isMapped {
			plan.pair = target.newPair(plan.Source)
			pairs = append(pairs, plan.pair)
			unmapped = append(unmapped, source)
		}
		plans = append(plans, plan)
	}
	storedRules, err := d.cache.fetchStoredRules(ctx, unmapped)
	if err != nil {
		return nil, err
	}
	d.markMergedPairs(pairs, d.groupByDefaultTopic(sources), storedRules)
	err = d.checkPairs(ctx, pairs)
	for i, plan := range plans {
		if plan.pair != nil {
			plans[i].Mapping = d.planPartitioning(plan.Source, targets[plan.Topic], storedRules[plan.Source.Name])
			plans[i].Warnings = plan.pair.warnings
		}
	}
	return plans, err
}

// markMergedPairs sets isMerged in the pairs whose destination has other sources. It exempts the only source that the
// group has already relayed there, so that a colliding topic which appears later does not prevent a restart.
func (d *DestinationTopics) markMergedPairs(
	pairs []*topicPair, sources sourcesByTopic, storedRules map[string]checkpoint.CommitMetadata,
) {
	wasRelayed := func(pair *topicPair) bool {
		return storedRules[pair.source.Name].Rule(d.nameInMetadata(), pair.destination) != ""
	}
	newSourceCounts := make(map[string]int) // by destination topic
	for _, pair := range pairs {
		if !wasRelayed(pair) {
			newSourceCounts[pair.destination]++
		}
	}
	for _, pair := range pairs {
		sourceCount := len(sources[pair.destination])
		if wasRelayed(pair) {
			sourceCount -= newSourceCounts[pair.destination]
		}
		pair.isMerged = sourceCount > 1
	}
}
