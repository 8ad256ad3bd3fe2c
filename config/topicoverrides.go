package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// This file combines a destination's settings with the entry of topics that applies to a source topic.

// TopicSettings are the settings with which one Kafka destination receives one source topic.
type TopicSettings struct {
	Topic     TopicTemplate
	NewTopics NewTopics
	// MayMerge is true if source topics that are created later can have the same destination topic.
	MayMerge bool
	// MayShare is true if the settings resemble those of one region in a fan-in, with destination.shared unset.
	// In that case only stored state or the destination's records show whether other relays write to the same topic.
	MayShare bool
}

// ResolveTopic returns the settings of d with the overrides of entry, which may be the zero TopicEntry.
func (c *Config) ResolveTopic(d *Destination, entry TopicEntry) TopicSettings {
	template := cmp.Or(entry.To, d.Topic)
	hasListedSources := entry.To != "" && entry.listsOnlyNames()
	return TopicSettings{
		Topic:     template,
		NewTopics: entry.OverrideNewTopics(d.NewTopics),
		MayMerge:  template.MergesTopics() && c.Source.TopicPattern != nil && !hasListedSources,
		MayShare: c.Source.Name != "" && !strings.Contains(string(template), sourcePlaceholder) &&
			!c.IsSet(d.SettingKey("shared")) && !c.Source.ReadsFiles(),
	}
}

// OverrideNewTopics returns a copy of defaults with the entry's partitions and config.
func (e TopicEntry) OverrideNewTopics(defaults NewTopics) NewTopics {
	defaults.Partitions = cmp.Or(e.Partitions, defaults.Partitions)
	if len(e.Config) > 0 {
		merged := make(map[string]string)
		maps.Copy(merged, defaults.Config)
		maps.Copy(merged, e.Config)
		defaults.Config = merged
	}
	return defaults
}

// IsRename reports whether the entry maps exactly one source topic to its To.
func (e TopicEntry) IsRename() bool {
	return e.To != "" && e.listsOnlyNames() && len(e.listAlternatives()) == 1
}

// HasSteps reports whether any entry has transforms.
func (e TopicEntries) HasSteps() bool {
	return slices.ContainsFunc(e, func(entry TopicEntry) bool { return len(entry.Transforms) > 0 })
}

// NewCachedFinder returns a FindIndex that caches its results, for the record path. It is safe for concurrent use.
func (e TopicEntries) NewCachedFinder() func(sourceTopic string) (index int) {
	const maxCachedTopics = 100_000 // so that the names of deleted topics do not accumulate
	if len(e) == 0 {
		return e.FindIndex
	}
	var indexes sync.Map
	var missCount atomic.Int64
	return func(sourceTopic string) int {
		if index, found := indexes.Load(sourceTopic); found {
			return index.(int)
		}
		if missCount.Add(1)%maxCachedTopics == 0 {
			indexes.Clear()
		}
		index := e.FindIndex(sourceTopic)
		indexes.Store(strings.Clone(sourceTopic), index)
		return index
	}
}
