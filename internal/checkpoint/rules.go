package checkpoint

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
)

// A partitioning rule applies to one destination and topic. In these methods, the single destination's name is empty.

// maxEarlierRules keeps CommitMetadata.EarlierRules to about 250 bytes of the 4 KiB limit on commit metadata.
const maxEarlierRules = 8

// formatSuffix returns the suffix that identifies the name of a topic or a destination in a stored rule.
func formatSuffix(name string) string {
	return fmt.Sprintf(" %08x", crc32.ChecksumIEEE([]byte(name)))
}

// Rule returns the stored rule for destination and topic, or "". When the settings change between the single
// destination and named ones, a topic of the same name keeps its rule, so that its keys do not move.
func (m CommitMetadata) Rule(destination, topic string) string {
	if m.Destination == topic && (destination == "" || len(m.Rules) == 0) {
		return m.Partitioning
	}
	for _, name := range slices.Sorted(maps.Keys(m.Rules)) {
		rule, isForTopic := strings.CutSuffix(m.Rules[name], formatSuffix(topic))
		if isForTopic && (name == destination || destination == "") {
			return rule
		}
	}
	return ""
}

// EarlierRule returns the rule that destination had for topic before the settings named another topic, or "".
func (m CommitMetadata) EarlierRule(destination, topic string) string {
	for _, earlier := range m.EarlierRules {
		if rule, ok := strings.CutSuffix(earlier, formatSuffix(topic)+formatSuffix(destination)); ok {
			return rule
		}
	}
	return ""
}

// listEarlierRules returns the EarlierRules for when destination writes to topic. They include its rule for any other
// topic, so that keys do not move if the change is reverted.
func (m CommitMetadata) listEarlierRules(destination, topic string) []string {
	current := m.Rules[destination]
	if m.Destination != "" {
		current = cmp.Or(current, m.Partitioning+formatSuffix(m.Destination))
	}
	rules := slices.Clone(m.EarlierRules)
	if current != "" {
		rules = slices.Insert(rules, 0, current+formatSuffix(destination))
	}
	suffix := formatSuffix(topic) + formatSuffix(destination)
	rules = slices.DeleteFunc(rules, func(rule string) bool { return strings.HasSuffix(rule, suffix) })
	return rules[:min(len(rules), maxEarlierRules)]
}

// WithRule returns the TopicID, SourceName and rules of m, with rule set for destination and topic.
// A rule for the single destination replaces those of named ones, and vice versa.
func (m CommitMetadata) WithRule(destination, topic, rule string) CommitMetadata {
	result := CommitMetadata{TopicID: m.TopicID, SourceName: m.SourceName}
	result.EarlierRules = m.listEarlierRules(destination, topic)
	if destination == "" {
		return result.WithRulesOf(CommitMetadata{Destination: topic, Partitioning: rule})
	}
	result.Rules = map[string]string{destination: rule + formatSuffix(topic)}
	return result.WithRulesOf(CommitMetadata{Rules: m.Rules})
}

// WithRulesOf returns a copy of m with the rules of other that m lacks.
func (m CommitMetadata) WithRulesOf(other CommitMetadata) CommitMetadata {
	m.Destination = cmp.Or(m.Destination, other.Destination)
	m.Partitioning = cmp.Or(m.Partitioning, other.Partitioning)
	if len(m.EarlierRules) == 0 {
		m.EarlierRules = other.EarlierRules
	}
	rules := make(map[string]string)
	maps.Copy(rules, other.Rules)
	maps.Copy(rules, m.Rules)
	m.Rules = rules
	return m
}

// FilterRules returns a copy of m without the rules of the named destinations for which exists returns false.
func (m CommitMetadata) FilterRules(exists func(destination string) bool) CommitMetadata {
	m.Rules = maps.Clone(m.Rules)
	maps.DeleteFunc(m.Rules, func(name, _ string) bool { return !exists(name) })
	return m
}
