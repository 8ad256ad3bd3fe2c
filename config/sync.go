package config

import (
	"slices"
	"time"
)

// Sync holds the settings for disaster recovery.
type Sync struct {
	Groups        []string // names or patterns, for [MatchGroups]
	ExcludeGroups []string
	Interval      time.Duration
	TopicConfigs  bool
	ACLs          bool
}

// HasGroups reports whether sync.groups is set.
func (s Sync) HasGroups() bool { return len(s.Groups) > 0 }

// UsesStateTopic reports whether the relay keeps a state topic on the destination, and so can be fenced.
func (s Sync) UsesStateTopic() bool { return s.HasGroups() || s.ACLs }

// SelectsGroup reports whether an entry of sync.groups equals or matches name, and none of sync.exclude_groups.
// [Config.SelectSyncedGroups] is stricter, since it has the names of all groups.
func (s Sync) SelectsGroup(name string) bool { return len(s.matchGroups([]string{name})) > 0 }

// SelectSyncedGroups returns, sorted, those of the source's groups that sync.groups selects, except the relay's own.
func (c *Config) SelectSyncedGroups(names []string) []string {
	return c.Sync.matchGroups(slices.DeleteFunc(slices.Clone(names), c.Source.IsOwnGroup))
}

func (s Sync) matchGroups(names []string) []string {
	excluded := matchGroupPatterns(s.ExcludeGroups, names)
	return slices.DeleteFunc(matchGroupPatterns(s.Groups, names), func(name string) bool {
		_, isExcluded := slices.BinarySearch(excluded, name)
		return isExcluded
	})
}

// matchGroupPatterns returns, sorted, the names that one of patterns selects.
func matchGroupPatterns(patterns, names []string) (selected []string) {
	for _, pattern := range patterns {
		matches, _ := MatchGroups(pattern, names) // bindGroupPatterns has validated pattern
		selected = append(selected, matches...)
	}
	slices.Sort(selected)
	return slices.Compact(selected)
}

func (s *Sync) settings() []setting {
	return []setting{
		newSetting("sync.groups", bindGroupPatterns(&s.Groups),
			"Consumer groups whose offsets are continuously translated and committed on the destination: "+
				"names, or regular expressions that match whole names."),
		newSetting("sync.exclude_groups", bindGroupPatterns(&s.ExcludeGroups),
			"Consumer groups to omit from `sync.groups`, in the same syntax."),
		newSetting("sync.interval", bindDuration(&s.Interval, 100*time.Millisecond, time.Hour),
			"Interval between syncs."),
		newSetting("sync.topic_configs", bindBool(&s.TopicConfigs),
			"Apply changes of the source topics' configs to the destination topics."),
		newSetting("sync.acls", bindBool(&s.ACLs),
			"Copy the ACLs of the relayed topics and synced groups. Write access is withheld until a failover."),
	}
}

// validateSync rejects the settings that make every destination topic unsuitable for sync.
// Package topics rejects single topics.
func (l *loader) validateSync() {
	if len(l.Sync.ExcludeGroups) > 0 && !l.IsSet("sync.groups") {
		l.rejectSetting("sync.exclude_groups", "has no effect without RELAY_SYNC_GROUPS")
	}
	if l.Source.Start.Failover && l.TwoWay {
		l.rejectSetting(
			"source.start",
			"is failover, but two_way already relays in both directions; remove one of them",
		)
	}
	isKafka := len(l.Destinations) <= 1 && l.AllDestinations()[0].Kind() == KindKafka
	if l.Source.Start.Failover && !isKafka {
		l.rejectSetting("source.start", "is failover, which needs one Kafka destination: the former primary")
	}
	var key string
	switch {
	case l.Sync.HasGroups():
		key = "sync.groups"
	case l.Sync.ACLs:
		key = "sync.acls"
	case l.Sync.TopicConfigs:
		key = "sync.topic_configs"
	default:
		return
	}
	destination := l.AllDestinations()[0]
	notKafka := findFirst(l.Destinations, func(d *Destination) bool { return d.Kind() != KindKafka })
	isRepartitioned := destination.Partitioning == PartitionKey || destination.Partitioning == PartitionSpread
	switch {
	case notKafka != nil:
		l.rejectSetting(key, "needs one Kafka destination, but %s is a %s destination; run a separate relay for it",
			notKafka.Side, notKafka.Kind())
	case len(l.Destinations) > 1:
		l.rejectSetting(key, "needs one Kafka destination, but there are %d; run a relay for each", len(l.Destinations))
	case destination.Shared:
		l.rejectSetting(key, "cannot be used with %s, because a shared topic is not a copy of one source topic",
			destination.SettingKey("shared"))
	case !l.Sync.HasGroups():
	case l.Ordering == OrderNone:
		l.rejectSetting(key, "cannot translate offsets with ordering: none, which reorders records; remove ordering")
	case isRepartitioned:
		l.rejectSetting(key, "cannot translate offsets, because %s is %s, which moves records between partitions; "+
			"set it to preserve", destination.SettingKey("partitioning"), destination.Partitioning)
	}
}
