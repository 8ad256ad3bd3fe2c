package topics

import (
	"context"
	"errors"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/partitioner"
)

// refreshMappings plans and applies the topics, mappings and partitions of sources. It skips the unmapped sources
// whose default topic is created on demand, except for requested, which may be nil.
func (d *DestinationTopics) refreshMappings(ctx context.Context, sources []*Source, requested *Source) error {
	if err := d.refreshLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.refreshLock.Release(1)
	defer d.pruneTargets()
	allSources := d.groupByDefaultTopic(sources)
	sources = slices.DeleteFunc(slices.Clone(sources), func(source *Source) bool {
		_, isMapped := d.mappings.Load().bySource[source]
		return !isMapped && source != requested && !d.isEagerFor(source.Name)
	})
	if requested != nil && !slices.Contains(sources, requested) { // it was deleted after its records were read
		sources = append(sources, requested)
	}
	required := d.groupByDefaultTopic(sources)
	for name, target := range d.targets {
		if target.firstDynamicSource != nil && required[name] == nil {
			required[name] = []kafka.Topic{*target.firstDynamicSource}
		}
	}
	topicErrs := d.redactor.redactError(d.ensureTopics(ctx, required))
	if errors.Is(topicErrs, ErrDestinationDeleted) && d.isInGroup { // the cluster was rebuilt during a failover
		d.resetMappings()
		return errors.New("topics were deleted on this destination, and will be created again")
	}
	plans, mappingErrs := d.planMappings(ctx, d.targets, sources)
	errs := []error{topicErrs, mappingErrs}
	plans = slices.DeleteFunc(plans, func(plan TopicPlan) bool { return plan.pair != nil && plan.pair.err != nil })
	d.publishMappings(sources, plans)
	for _, plan := range plans {
		if plan.NeedsMorePartitions() {
			errs = append(errs, d.addPartitions(ctx, plan, d.canAddPartitions(len(allSources[plan.Topic]))))
		}
	}
	return errors.Join(errs...)
}

// ensureTopics plans the required topics, creates the missing ones, and updates d.targets.
func (d *DestinationTopics) ensureTopics(ctx context.Context, required sourcesByTopic) error {
	planErrs := d.planTopics(ctx, d.targets, required)
	if d.cache.isDryRun {
		return planErrs
	}
	var missing []kafka.NewTopic
	for _, name := range slices.Sorted(maps.Keys(d.targets)) {
		if d.targets[name].pendingCreation != nil {
			missing = append(missing, *d.targets[name].pendingCreation)
			delete(d.targets, name) // the prediction is wrong if another client creates the topic first
		}
	}
	created, err := d.newRelayedTopicCreator().Create(ctx, missing)
	return errors.Join(planErrs, err, d.updateTargets(ctx, d.targets, created))
}

// publishMappings adds the new mappings of plans, and removes those of sources that the cache has replaced or evicted.
func (d *DestinationTopics) publishMappings(sources []*Source, plans []TopicPlan) {
	mappings := *d.mappings.Load()
	mappings.bySource = maps.Clone(mappings.bySource)
	maps.DeleteFunc(mappings.bySource, func(source *Source, _ partitioner.Mapping) bool {
		return d.cache.Source(source.Name) != source && !slices.Contains(sources, source)
	})
	for _, plan := range plans {
		if plan.pair != nil {
			d.logWarnings(plan.pair)
			d.logMapping(plan)
			d.storeRule(plan.source, plan.Mapping)
			mappings.bySource[plan.source] = plan.Mapping
		}
	}
	d.mappings.Store(&mappings)
}

// canAddPartitions is false for a merged topic, where more partitions would move the keys of the other source topics.
func (d *DestinationTopics) canAddPartitions(sourceCount int) bool {
	return d.settings.CreateTopics && sourceCount <= 1
}

// addPartitions expands plan.Topic to the partition count of its source, or only warns if that is not allowed.
func (d *DestinationTopics) addPartitions(ctx context.Context, plan TopicPlan, isAllowed bool) error {
	count := plan.Source.PartitionCount
	if !isAllowed {
		d.log.Warn("the destination topic has too few partitions; add them, or records that need them will wait",
			zap.String("topic", plan.Topic), zap.Int32("partitions", plan.PartitionCount), zap.Int32("needed", count))
		return nil
	}
	if !d.cache.isDryRun {
		if err := d.admin.CreatePartitions(ctx, plan.Topic, count); err != nil {
			return topicError{err, fatalOnFirstStart}
		}
		d.log.Info(logevent.TopicExpanded, zap.String("topic", plan.Topic), zap.Int32("partitions", count))
	}
	plan.Target.PartitionCount.Store(max(count, plan.Target.PartitionCount.Load()))
	return nil
}

// pruneTargets deletes the targets without a mapping: nothing was relayed to them, or their sources were evicted.
func (d *DestinationTopics) pruneTargets() {
	isMapped := make(map[string]bool)
	for _, mapping := range d.mappings.Load().bySource {
		isMapped[mapping.Target.Name] = true
	}
	maps.DeleteFunc(d.targets, func(name string, target *target) bool {
		return !isMapped[name] && target.firstDynamicSource == nil
	})
}
