package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/suggest"
)

// This file finds the entries of topics that do not apply where their author probably meant them to. Such an entry
// would leave records unmasked.

// alternative is one of the patterns that a match lists.
type alternative string

// listAlternatives returns the whole pattern as one alternative if it has syntax in which | may be nested or literal.
func (e TopicEntry) listAlternatives() (alternatives []alternative) {
	pattern := e.Pattern()
	if strings.Contains(pattern, "(") || strings.Contains(pattern, `\Q`) {
		return []alternative{alternative(pattern)}
	}
	for text := range strings.SplitSeq(pattern, "|") {
		if validatePattern(text) != nil { // the | was in a character class
			return []alternative{alternative(pattern)}
		}
		alternatives = append(alternatives, alternative(text))
	}
	return alternatives
}

func (e TopicEntry) listsOnlyNames() bool {
	return !slices.ContainsFunc(e.listAlternatives(), func(a alternative) bool { return a.parseName() == "" })
}

func (a alternative) matchesAll() bool { return a == ".*" || a == ".+" }

// parseName returns the topic name that a spells out, or "". An unescaped dot counts as a literal one.
func (a alternative) parseName() string {
	name := strings.TrimSuffix(strings.TrimPrefix(string(a), "^"), "$")
	name = strings.NewReplacer(`\.`, ".", `\-`, "-").Replace(name)
	if kafka.CheckTopicName(name) != nil {
		return ""
	}
	return name
}

// findSimilarTopics returns the topics that a may have been meant to match: those that it matches in part or in another
// case, and those whose names differ from it by a few characters.
func (a alternative) findSimilarTopics(topics []string) []string {
	partial := regexp.MustCompile(`(?i)` + string(a))
	spelling := strings.NewReplacer(".*", "", ".+", "", `\`, "").Replace(string(a))
	hasTrailingWildcard := strings.HasSuffix(string(a), ".*") || strings.HasSuffix(string(a), ".+")
	return slices.DeleteFunc(slices.Clone(topics), func(topic string) bool {
		spellings := []string{topic}
		// A shorter prefix, such as eu, is within two edits of every other one.
		const minPrefixLength = 5
		if hasTrailingWildcard && len(spelling) >= minPrefixLength {
			spellings = append(spellings, topic[:min(len(topic), len(spelling))])
		}
		_, isMisspelt := suggest.FindClosest(spelling, spellings)
		return !isMisspelt && !partial.MatchString(topic)
	})
}

// TopicReview is the result of comparing the entries of topics with the selected source topics.
type TopicReview struct {
	Warnings []string
	// Rejections has, by source topic, the reason why it must not be relayed.
	Rejections map[string]error
}

// Review compares the entries with the names of all selected source topics.
func (e TopicEntries) Review(selected []string) TopicReview {
	review := TopicReview{Rejections: make(map[string]error)}
	topicsByIndex := make(map[int][]string)
	var unnamedTopics []string // that no entry lists by name
	hasOnlyNames := make(map[int]bool)
	for index, entry := range e {
		hasOnlyNames[index] = entry.listsOnlyNames()
	}
	for _, topic := range selected {
		index := e.FindIndex(topic)
		topicsByIndex[index] = append(topicsByIndex[index], topic)
		if !hasOnlyNames[index] {
			unnamedTopics = append(unnamedTopics, topic)
		}
	}
	for index, entry := range e {
		for _, unused := range entry.listUnusedAlternatives(topicsByIndex[index]) {
			review.Warnings = append(review.Warnings, fmt.Sprintf("%s: %s %s; patterns match whole names, "+
				"and the first entry that matches applies", entry.Label(index), unused, logevent.TopicEntryUnused))
			if len(entry.Transforms) == 0 {
				continue
			}
			for _, topic := range unused.findSimilarTopics(unnamedTopics) {
				if !e.overridesSteps(topic, index) {
					review.Rejections[topic] = fmt.Errorf("%s has transforms, but %s applies to no selected topic, "+
						"and topic %s would be relayed without them; correct the match or the order of the entries, "+
						"or add the entry {match: %[3]s} if that is intended", entry.formatLabel(index), unused, topic)
				}
			}
		}
		review.Warnings = append(review.Warnings, e.listBypassWarnings(index, topicsByIndex[index])...)
	}
	return review
}

// overridesSteps reports whether the entry at index, or an earlier one that sets transforms, applies to topic.
func (e TopicEntries) overridesSteps(topic string, index int) bool {
	applying := e[:index+1].FindIndex(topic)
	return applying >= 0 && e[applying].setsTransforms
}

// listUnusedAlternatives returns the alternatives that match none of topics, except a catch-all.
func (e TopicEntry) listUnusedAlternatives(topics []string) []alternative {
	return slices.DeleteFunc(e.listAlternatives(), func(a alternative) bool {
		return a.matchesAll() || slices.ContainsFunc(topics, regexp.MustCompile(`^(?:`+string(a)+`)$`).MatchString)
	})
}

// listBypassWarnings returns a warning for each later entry with transforms that matches one of topics, if the entry at
// index applies to them and does not set transforms, even to an empty list.
func (e TopicEntries) listBypassWarnings(index int, topics []string) (warnings []string) {
	for later := index + 1; later < len(e) && !e[index].setsTransforms; later++ {
		position := slices.IndexFunc(topics, e[later].Match.MatchString)
		if position >= 0 && len(e[later].Transforms) > 0 {
			warnings = append(warnings, fmt.Sprintf(
				"topic %s %s %s, because %s matches first; repeat them there, or set transforms: [] there to confirm",
				topics[position], logevent.TopicStepsBypassed, e[later].Label(later), e[index].formatLabel(index)))
		}
	}
	return warnings
}

// ReviewListedTopics reviews the entries against source.topics. The result is empty if source.topic_pattern is set,
// because the selected topics are then known only from the source cluster.
func (c *Config) ReviewListedTopics() TopicReview {
	if c.Source.TopicPattern != nil || len(c.Source.Topics) == 0 {
		return TopicReview{}
	}
	return c.Topics.Review(c.Source.Topics)
}

// validateTopicEntries reports the errors that do not depend on the source cluster.
func (l *loader) validateTopicEntries() {
	if l.errs.hasKey(topicsKey) {
		return
	}
	for index, entry := range l.Topics {
		for _, err := range []error{
			l.Topics.validateMatch(index), l.Topics.validateMerge(index), l.validateKafkaOverrides(entry),
		} {
			if err != nil {
				l.errs.AddError(&l.Config, topicsKey, fmt.Errorf("%s %w", entry.formatLabel(index), err))
			}
		}
	}
	if l.errs.hasKey(topicsKey) {
		return
	}
	rejections := l.ReviewListedTopics().Rejections
	for _, topic := range slices.Sorted(maps.Keys(rejections)) {
		l.errs.AddError(&l.Config, topicsKey, rejections[topic])
	}
}

// validateMatch rejects a glob, and an alternative that an earlier entry is certain to match first.
func (e TopicEntries) validateMatch(index int) error {
	// This matches a * that repeats one literal character, as in orders* or orders\.*.
	globPattern := regexp.MustCompile(`(?:(?:^|[^\\])[\w-]|\\[.-])\*`)
	if globPattern.MatchString(e[index].Pattern()) {
		return errors.New("has a match in which * repeats only the character before it; use .* to match any text")
	}
	for _, current := range e[index].listAlternatives() {
		name := current.parseName()
		coversCurrent := func(earlier alternative) bool { return earlier == current || earlier.matchesAll() }
		for earlierIndex, earlier := range e[:index] {
			if name != "" && earlier.Match.MatchString(name) ||
				slices.ContainsFunc(earlier.listAlternatives(), coversCurrent) {
				return fmt.Errorf("is unreachable for %s, because %s matches first; reorder or combine them",
					current, earlier.formatLabel(earlierIndex))
			}
		}
	}
	return nil
}

// validateMerge rejects an entry that would create the same topic as an earlier one, with other settings.
func (e TopicEntries) validateMerge(index int) error {
	entry := e[index]
	for earlierIndex, earlier := range e[:index] {
		isSameTopic := entry.To != "" && entry.To == earlier.To && entry.To.MergesTopics()
		if isSameTopic && (entry.Partitions != earlier.Partitions || !maps.Equal(entry.Config, earlier.Config)) {
			return fmt.Errorf("has the same to as %s, but other partitions or config; make them equal",
				earlier.formatLabel(earlierIndex))
		}
	}
	return nil
}

func (c *Config) validateKafkaOverrides(entry TopicEntry) error {
	hasKafka := slices.ContainsFunc(c.AllDestinations(), func(d *Destination) bool { return d.Kind() == KindKafka })
	if !hasKafka && (entry.To != "" || entry.Partitions > 0 || len(entry.Config) > 0) {
		return errors.New("sets to, partitions or config, which have no effect without a Kafka destination")
	}
	return nil
}
