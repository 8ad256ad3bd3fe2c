package topics

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/partitioner"
)

// A stored rule is the name of a partitioning, or "key/N" if keys are hashed over a fixed count of N partitions.

func (d *DestinationTopics) newMapping(target *target, rule config.Partitioning) partitioner.Mapping {
	return partitioner.Mapping{
		Target:            &target.Target,
		TopicID:           target.topicID,
		Rule:              rule,
		HashesOriginalKey: d.settings.Partitioning == config.PartitionAuto,
	}
}

// nameInMetadata returns the destination's name in commit metadata, which is empty for the single destination.
func (d *DestinationTopics) nameInMetadata() string {
	if len(d.cache.config.Destinations) == 0 {
		return ""
	}
	return d.settings.Name
}

// resolveRule returns the partitioning from source to the topic name, and the count in its stored rule, if any.
func (d *DestinationTopics) resolveRule(
	source kafka.Topic, name string, partitionCount int32, stored checkpoint.CommitMetadata,
) (_ config.Partitioning, countText string) {
	storedText := cmp.Or(stored.Rule(d.nameInMetadata(), name), stored.EarlierRule(d.nameInMetadata(), name))
	storedRule, countText, _ := strings.Cut(storedText, "/")
	keepsKeys := d.resolveSettings(source.Name).traits.KeepsKeys
	// A failback's source topic is a copy by partition number, which may have been expanded since the failover.
	isAligned := source.PartitionCount == partitionCount || d.cache.config.Source.Start.Failover
	rule := partitioner.ResolveRule(d.settings.Partitioning, config.Partitioning(storedRule), keepsKeys, isAligned)
	return rule, countText
}

// planPartitioning returns the mapping from source to its default topic, given the group's stored rules.
func (d *DestinationTopics) planPartitioning(
	source kafka.Topic, target *target, stored checkpoint.CommitMetadata,
) partitioner.Mapping {
	setting := d.settings.Partitioning
	settings := d.resolveSettings(source.Name)
	partitionCount := target.PartitionCount.Load()
	rule, countText := d.resolveRule(source, target.Name, partitionCount, stored)
	mapping := d.newMapping(target, rule)

	// With a fixed count, keys do not move when another relay adds partitions.
	// A relay that has stored a count without destination.shared keeps it for the same reason.
	hasFixedCount := setting == config.PartitionAuto || d.settings.Shared || countText != "" && settings.MayShare
	if rule != config.PartitionKey || !hasFixedCount {
		return mapping
	}
	mapping.HashPartitionCount = partitionCount
	if count, err := strconv.Atoi(countText); err == nil && count > 0 {
		mapping.HashPartitionCount = int32(min(max(count, settings.NewTopics.Partitions), int(partitionCount)))
	}
	return mapping
}

// storeRule adds the rule of mapping to the metadata of source's future commits.
func (d *DestinationTopics) storeRule(source *Source, mapping partitioner.Mapping) {
	rule := string(mapping.Rule)
	if mapping.HashPartitionCount > 0 {
		rule += fmt.Sprint("/", mapping.HashPartitionCount)
	}
	source.update(func() { source.metadata = source.metadata.WithRule(d.nameInMetadata(), mapping.Target.Name, rule) })
}

// logMapping logs a new mapping, and warns if its keys may not be partitioned as the user expects.
func (d *DestinationTopics) logMapping(plan TopicPlan) {
	log := d.log.With(zap.String("from", plan.Source.Name), zap.String("to", plan.Topic),
		zap.String("partitioning", string(plan.Rule)))
	settings := d.resolveSettings(plan.Source.Name)
	if settings.entry.Match != nil {
		log = log.With(zap.String("settings", settings.entryLabel))
	}
	log.Info("relaying topic")
	isAuto := d.settings.Partitioning == config.PartitionAuto
	switch {
	case plan.Rule == config.PartitionPreserve && isAuto && !settings.traits.KeepsKeys:
		log.Warn(settings.keyChangingStep + " may change keys, but " +
			"the group's stored partitioning is preserve; set " +
			d.settings.SettingKey("partitioning") + " to key to hash them")
	case plan.Rule == config.PartitionKey && plan.HashPartitionCount == 0 && settings.MayShare:
		log.Warn("keys will move if the topic grows; set " + d.settings.SettingKey("shared") +
			" to true if other regions write to it, and otherwise to false")
	case plan.HashPartitionCount > 0 && plan.HashPartitionCount < plan.PartitionCount:
		setting := d.settings.SettingKey("new_topics.partitions")
		log.Warn("the topic has grown, but keys are still hashed over the stored partition count; raise "+
			settings.nameSetting(settings.entry.Partitions > 0, "partitions", setting)+" to rehash them",
			zap.Int32("partitions", plan.HashPartitionCount))
	}
}

// listHashingWarnings returns a warning if partitioning: auto hashes keys only because an existing topic's partition
// count differs from the source's.
func (d *DestinationTopics) listHashingWarnings(plan TopicPlan) []string {
	source := plan.Source
	isHashed := d.settings.Partitioning == config.PartitionAuto && plan.Rule == config.PartitionKey
	if !isHashed || plan.Create != nil || plan.PartitionCount == source.PartitionCount ||
		!d.resolveSettings(source.Name).traits.KeepsKeys || !d.isOneToOne(plan.Topic, source.Name) {
		return nil
	}
	return []string{fmt.Sprintf("the destination topic has %d partitions and the source %d, so keys are hashed, "+
		"and the offsets command cannot translate a group that has lag; "+
		"before the first start, give the topic %[2]d partitions or set %s=preserve",
		plan.PartitionCount, source.PartitionCount, d.settings.EnvVariable("partitioning"))}
}
