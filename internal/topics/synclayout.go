package topics

import (
	"cmp"
	"context"
	"fmt"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// This file rejects the topics that sync does not support. An ACL needs a destination topic that has the records of
// only one source topic. An offset also needs the same for each partition. Package config rejects the settings that
// rule that out for every topic.

// checksSyncLayouts is false for the commands that relay no source topic.
func (c *MetadataCache) checksSyncLayouts() bool {
	return c.sample != nil && c.config.Sync.UsesStateTopic()
}

// checkSyncedRouting fails if steps or routes decide which destination topic the records of source go to.
func (c *MetadataCache) checkSyncedRouting(ctx context.Context, source kafka.Topic) error {
	if !c.checksSyncLayouts() {
		return nil
	}
	for _, destination := range c.destinations {
		settings := destination.resolveSettings(source.Name)
		switch {
		case settings.traits.SetsTopic || settings.maySetTopic:
			return c.newLayoutError(
				ctx,
				source,
				"a step in transforms, topics or routes chooses its destination topic; "+
					"rename it with to in topics instead",
			)
		case !destination.usesDefaultTopic(source.Name):
			return c.newLayoutError(ctx, source, "routes decide by topic whether it is relayed; "+
				"select the topics with source.topics, source.topic_pattern and source.exclude_pattern instead")
		}
	}
	return nil
}

// checkSyncedPairs sets err in each of pairs that is merged or, with sync.groups, repartitioned.
func (d *DestinationTopics) checkSyncedPairs(ctx context.Context, pairs []*topicPair) {
	if !d.cache.checksSyncLayouts() {
		return
	}
	var sources []*Source
	for _, pair := range pairs {
		sources = append(sources, &Source{Name: pair.source.Name, topic: pair.source})
	}
	storedRules, err := d.cache.fetchStoredRules(ctx, sources)
	for _, pair := range pairs {
		pair.err = err
		cause := cmp.Or(d.explainMerge(pair), d.explainRepartitioning(pair, storedRules[pair.source.Name]))
		if cause != "" && err == nil {
			pair.err = d.cache.newLayoutError(ctx, pair.source, cause)
		}
	}
}

func (d *DestinationTopics) explainMerge(pair *topicPair) string {
	if !pair.isMerged {
		return ""
	}
	settings := d.resolveSettings(pair.source.Name)
	other := d.findOtherSource(pair.destination, pair.source.Name, func(string) bool { return true })
	return fmt.Sprintf("it is merged with %s into %s; change %s", cmp.Or(other, "other topics"), pair.destination,
		settings.nameSetting(settings.entry.To != "", "to", d.settings.SettingKey("topic")))
}

func (d *DestinationTopics) explainRepartitioning(pair *topicPair, stored checkpoint.CommitMetadata) string {
	rule, _ := d.resolveRule(pair.source, pair.destination, pair.partitionCount, stored)
	if !d.cache.config.Sync.HasGroups() || rule == config.PartitionPreserve {
		return ""
	}
	settings := d.resolveSettings(pair.source.Name)
	cause := "the group has stored that partitioning for it"
	switch {
	case !settings.traits.KeepsKeys:
		cause = settings.keyChangingStep + " may change keys"
	case pair.partitionCount != pair.source.PartitionCount:
		cause = fmt.Sprintf("it has %d partitions and %s has %d",
			pair.source.PartitionCount, pair.destination, pair.partitionCount)
	}
	return fmt.Sprintf("its records would be repartitioned by %s, because %s; set %s to preserve, "+
		"which moves any keys that have been hashed", rule, cause, d.settings.SettingKey("partitioning"))
}

func (c *MetadataCache) newLayoutError(ctx context.Context, source kafka.Topic, cause string) error {
	setting := "sync.acls"
	if c.config.Sync.HasGroups() {
		setting = "sync.groups"
	}
	err := NewConfigErrorf("topic %s "+logevent.UntranslatableLayout+" %s: %s", source.Name, setting, cause)
	return c.wrapRejection(ctx, source, err)
}
