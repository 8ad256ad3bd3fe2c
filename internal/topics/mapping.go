package topics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/partitioner"
)

// mappingSnapshot is immutable, so the record path reads it without a lock.
type mappingSnapshot struct {
	bySource map[*Source]partitioner.Mapping // to each source's default topic
	dynamic  map[string]dynamicMapping       // by destination topic
}

type dynamicMapping struct {
	partitioner.Mapping
	target *target
}

func (d *DestinationTopics) resetMappings() {
	d.targets = make(targetsByName)
	d.mappings.Store(&mappingSnapshot{
		bySource: make(map[*Source]partitioner.Mapping),
		dynamic:  make(map[string]dynamicMapping),
	})
}

// LookUpMapping returns the cached mapping for a record of source, and sends no request.
// stepTopic is the topic that a step named for the record, or empty.
func (d *DestinationTopics) LookUpMapping(source *Source, stepTopic string) (_ partitioner.Mapping, found bool) {
	mappings := d.mappings.Load()
	if mapping, found := mappings.bySource[source]; found && (stepTopic == "" || stepTopic == mapping.Target.Name) {
		return mapping, true
	}
	if stepTopic == "" && d.StepsSetTopic(source.Name) {
		stepTopic = d.DefaultTopic(source.Name)
	}
	mapping, found := mappings.dynamic[stepTopic]
	if found {
		_, found = mapping.target.checkedSources.Load(source.Name)
	}
	return mapping.Mapping, found && d.isDynamicTopic(stepTopic, source.Name)
}

// isDynamicTopic reports whether the records of sourceTopic reach the topic name through a dynamic mapping.
func (d *DestinationTopics) isDynamicTopic(name, sourceTopic string) bool {
	return d.StepsSetTopic(sourceTopic) || name != d.DefaultTopic(sourceTopic)
}

// ResolveMapping is LookUpMapping, but creates the mapping, the topic and its partitions if they are missing.
// An [UnusableTopicError] means that the record is a bad record. Every other error is retriable.
func (d *DestinationTopics) ResolveMapping(
	ctx context.Context, source *Source, stepTopic string, sourcePartition int32,
) (partitioner.Mapping, error) {
	mapping, found := d.LookUpMapping(source, stepTopic)
	if !found {
		err := d.addMapping(ctx, source, cmp.Or(stepTopic, d.DefaultTopic(source.Name)))
		mapping, found = d.LookUpMapping(source, stepTopic)
		if _, isBadRecord := errors.AsType[UnusableTopicError](err); isBadRecord && !found {
			return mapping, err
		}
		if !found {
			return mapping, eraseErrorType(cmp.Or(err, errors.New("a concurrent refresh removed the topic mapping")))
		}
	}
	if mapping.LacksPartition(sourcePartition) {
		// These errors may concern other topics. The periodic refresh or probe reports them.
		_ = d.cache.Refresh(ctx)
		_ = d.refreshMappings(ctx, d.cache.snapshot.Load().ready, nil)
	}
	if mapping.LacksPartition(sourcePartition) {
		return mapping, fmt.Errorf("partitioning is preserve, and %s topic %s %s %d; add partitions to it",
			d.settings.Side, d.Redact(mapping.Target.Name), logevent.MissingPartition, sourcePartition)
	}
	return mapping, nil
}

func (d *DestinationTopics) addMapping(ctx context.Context, source *Source, name string) error {
	if d.isDynamicTopic(name, source.Name) {
		return d.addDynamicMapping(ctx, source, name)
	}
	if err := d.validateDefaultTopic(source.Name); err != nil {
		return err
	}
	return d.refreshMappings(ctx, d.cache.snapshot.Load().ready, source)
}

// addDynamicMapping maps source to the topic name, which a step named for one of its records.
func (d *DestinationTopics) addDynamicMapping(ctx context.Context, source *Source, name string) error {
	if err := d.validateTopicName(name, source.Name); err != nil {
		return newUnusableTopicError(fmt.Errorf("a step chose a topic that cannot be used: %w", err))
	}
	if err := d.refreshLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.refreshLock.Release(1)
	if d.redactsNames && name != d.DefaultTopic(source.Name) && d.cache.Source(name) == nil {
		d.redactor.names.Store(name, nil)
	}
	err := d.redactor.redactError(d.addDynamicMappingLocked(ctx, source, name))
	d.pruneTargets()
	if d.targets[name] == nil {
		d.redactor.names.Delete(name) // so that names from bad records do not accumulate
	}
	return err
}

func (d *DestinationTopics) addDynamicMappingLocked(ctx context.Context, source *Source, name string) error {
	mappings := *d.mappings.Load()
	if d.targets[name] == nil {
		if len(mappings.dynamic) >= kafka.MaxDynamicTopics {
			return newUnusableTopicError(fmt.Errorf("steps have chosen more than %d topics", kafka.MaxDynamicTopics))
		}
		err := d.ensureTopics(ctx, sourcesByTopic{name: {source.Topic()}})
		rejection, isRejected := errors.AsType[*kafka.RejectedError](err)
		isUnusable := errors.Is(err, errTopicMissing) || isRejected && rejection.InvalidTopicName
		if isUnusable && name != d.DefaultTopic(source.Name) { // the default topic comes from the settings
			return newUnusableTopicError(err)
		}
		if err != nil {
			return err
		}
	}
	target := d.targets[name]
	pair := target.newPair(source.Topic())
	pair.isDynamic = true
	pair.isMerged = d.receivesOtherSource(name, source.Name)
	if err := d.checkPairs(ctx, []*topicPair{pair}); err != nil {
		return err
	}
	d.logWarnings(pair)
	target.checkedSources.Store(source.Name, nil)
	if target.firstDynamicSource != nil {
		return nil
	}
	target.firstDynamicSource = &pair.source
	mappings.dynamic = maps.Clone(mappings.dynamic)
	mappings.dynamic[name] = dynamicMapping{d.newDynamicMapping(target), target}
	d.mappings.Store(&mappings)
	return nil
}
