package topics

import (
	"fmt"
	"slices"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/step"
)

// sourceSettings is what the settings and the steps determine for one source topic at one destination.
type sourceSettings struct {
	config.TopicSettings
	entry        config.TopicEntry // zero if none applies
	entryLabel   string
	defaultTopic string

	// These describe the steps that can apply to the topic before the destination.
	traits         step.Traits
	setsTimestamps bool
	maySetTopic    bool
	// keyChangingStep and multiplyingStep are the labels of the first steps that lack KeepsKeys and OneToOne, if any.
	keyChangingStep, multiplyingStep string
}

// resolveSettings caches its result, since the record path calls it. It requires the source's cluster id.
func (d *DestinationTopics) resolveSettings(sourceTopic string) *sourceSettings {
	if cached, found := d.settingsBySource.Load(sourceTopic); found {
		return cached.(*sourceSettings)
	}
	cfg := &d.cache.config
	resolved := &sourceSettings{entry: cfg.Topics.Find(sourceTopic)}
	resolved.entryLabel = resolved.entry.Label(cfg.Topics.FindIndex(sourceTopic))
	resolved.TopicSettings = cfg.ResolveTopic(d.settings, resolved.entry)
	resolved.defaultTopic = resolved.Topic.Expand(sourceTopic, d.cache.SourceName())
	plan := d.cache.plan.ForTopic(sourceTopic)
	resolved.traits = plan.TraitsFor(d.routeTarget)
	nondeterminism := plan.NondeterminismFor(d.routeTarget)
	resolved.setsTimestamps = nondeterminism.SetsTimestamp
	resolved.maySetTopic = nondeterminism.MaySetTopic
	resolved.keyChangingStep = plan.FindStep(d.routeTarget, func(traits step.Traits) bool { return !traits.KeepsKeys })
	resolved.multiplyingStep = plan.FindStep(d.routeTarget, func(traits step.Traits) bool { return !traits.OneToOne })
	d.settingsBySource.Store(sourceTopic, resolved)
	return resolved
}

// DefaultTopic returns the topic that the records of sourceTopic go to, unless a step names another.
func (d *DestinationTopics) DefaultTopic(sourceTopic string) string {
	return d.resolveSettings(sourceTopic).defaultTopic
}

// StepsSetTopic reports whether a step chooses the topic of every record of sourceTopic.
func (d *DestinationTopics) StepsSetTopic(sourceTopic string) bool {
	return d.resolveSettings(sourceTopic).traits.SetsTopic
}

// mergeOverrides returns the overrides for a topic that is created for sources. Entries take precedence over
// new_topics, and the largest of their partition counts applies.
func (d *DestinationTopics) mergeOverrides(sources []kafka.Topic) config.NewTopics {
	overrides := d.settings.NewTopics
	maxPartitions := 0
	for _, source := range sources {
		entry := d.resolveSettings(source.Name).entry
		maxPartitions = max(maxPartitions, entry.Partitions)
		entry.Partitions = maxPartitions
		overrides = entry.OverrideNewTopics(overrides)
	}
	return overrides
}

// nameSetting returns the name of entryKey in the topic's entry if isSetInEntry, and otherwise destinationSetting.
func (s *sourceSettings) nameSetting(isSetInEntry bool, entryKey, destinationSetting string) string {
	if isSetInEntry {
		return entryKey + " in " + s.entryLabel
	}
	return destinationSetting
}

// indexDefaultTopics stores which of the selected source topics share a default topic.
func (d *DestinationTopics) indexDefaultTopics(selected []string) {
	index := make(map[string][]string)
	for _, sourceTopic := range selected {
		name := d.DefaultTopic(sourceTopic)
		index[name] = append(index[name], sourceTopic)
	}
	d.sourcesByDefaultTopic.Store(&index)
}

// findOtherSource returns a selected topic other than sourceTopic whose default topic is name, and for which matches
// returns true. It returns "" if there is none.
func (d *DestinationTopics) findOtherSource(name, sourceTopic string, matches func(other string) bool) string {
	sources := (*d.sourcesByDefaultTopic.Load())[name]
	index := slices.IndexFunc(sources, func(other string) bool { return other != sourceTopic && matches(other) })
	if index < 0 {
		return ""
	}
	return sources[index]
}

// isOneToOne reports whether sourceTopic is the only selected topic whose records can reach the topic name.
func (d *DestinationTopics) isOneToOne(name, sourceTopic string) bool {
	selection := d.cache.config.Source
	isOnlySource := len(selection.Topics) == 1 && selection.TopicPattern == nil
	settings := d.resolveSettings(sourceTopic)
	return isOnlySource || !settings.MayMerge && !settings.traits.SetsTopic && name == d.DefaultTopic(sourceTopic) &&
		d.findOtherSource(name, sourceTopic, func(string) bool { return true }) == ""
}

// receivesOtherSource reports whether a step sends all records of sourceTopic to topics of its choice, and name is the
// topic of another source without such a step. That source may have created it with compaction.
func (d *DestinationTopics) receivesOtherSource(name, sourceTopic string) bool {
	return d.StepsSetTopic(sourceTopic) && d.findOtherSource(name, sourceTopic, d.usesDefaultTopic) != ""
}

// listCollisionWarnings returns a warning if the to of an entry gives a source topic the name that another one gets
// from a different template. Equal templates are a deliberate merge.
func (d *DestinationTopics) listCollisionWarnings(pair *topicPair) []string {
	template := d.resolveSettings(pair.source.Name).Topic
	hasOtherTemplate := func(other string) bool { return d.resolveSettings(other).Topic != template }
	other := d.findOtherSource(pair.destination, pair.source.Name, hasOtherTemplate)
	if other == "" || pair.isDynamic {
		return nil
	}
	return []string{fmt.Sprintf("the destination topic %s %s; change a to in topics unless that is intended",
		logevent.TopicsCollide, other)}
}
