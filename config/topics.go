package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
	"github.com/kafkarelay/kafka-relay/internal/suggest"
)

const topicEntryExample = "{match: orders, to: orders-v2, transforms: [{mask: email}]}"

// TopicEntry is one entry of the topics setting. A zero field overrides nothing.
type TopicEntry struct {
	Match      *regexp.Regexp // of whole source topic names
	To         TopicTemplate
	Partitions int
	Config     map[string]string // an empty value removes the key
	Transforms []step.Spec
	Paused     bool

	setsTransforms bool // even to an empty list
}

// TopicEntries is the topics setting. The first entry that matches a source topic applies to it.
type TopicEntries []TopicEntry

// FindIndex returns the index of the entry that applies to sourceTopic, or -1. It evaluates regular expressions, so
// call it once per topic or partition, not per record.
func (e TopicEntries) FindIndex(sourceTopic string) int {
	return slices.IndexFunc(e, func(entry TopicEntry) bool { return matchesPattern(entry.Match, sourceTopic) })
}

// Find returns the entry that applies to sourceTopic, or the zero TopicEntry.
func (e TopicEntries) Find(sourceTopic string) TopicEntry {
	index := e.FindIndex(sourceTopic)
	if index < 0 {
		return TopicEntry{}
	}
	return e[index]
}

// Pattern returns Match as the user wrote it.
func (e TopicEntry) Pattern() string { return bindPatterns(&e.Match).format() }

// Label returns the name of the entry at index in messages, such as "topics entry 2 (orders)".
func (e TopicEntry) Label(index int) string { return topicsKey + " " + e.formatLabel(index) }

// formatLabel is Label for a message that already names the setting.
func (e TopicEntry) formatLabel(index int) string {
	return strings.TrimSuffix(fmt.Sprintf("entry %d (%s)", index+1, e.Pattern()), " ()")
}

// settings returns the keys of an entry. docs/topics.md describes them.
func (e *TopicEntry) settings() []setting {
	return []setting{
		newSetting("match", bindPatterns(&e.Match), "Regular expressions that match whole source topic names."),
		newSetting("to", bindText(&e.To, validateTopicTemplate),
			"Template of the destination topic name, used instead of `destination.topic`."),
		newSetting("partitions", bindCount(&e.Partitions, maxPartitions),
			"Partition count of the created topic, used instead of `destination.new_topics.partitions`."),
		newSetting("config", bindTopicConfig(&e.Config),
			"Topic configs of the created topic, which override `destination.new_topics.config`."),
		newSetting(stepsKey, bindSteps(&e.Transforms), "Steps to run after the top-level ones."),
		newSetting("paused", bindBool(&e.Paused), "Do not read the topic, but keep reporting its lag."),
	}
}

func bindTopicEntries(field *TopicEntries) binding {
	return bindSequence((*[]TopicEntry)(field), "["+topicEntryExample+"]; to select topics, set source.topics",
		parseTopicEntries, TopicEntry.Pattern).withSchema(newTopicEntriesSchema())
}

// parseTopicEntries reports the errors of all entries, each prefixed with the entry's label.
func parseTopicEntries(list *yaml.Node) ([]TopicEntry, error) {
	entries := make([]TopicEntry, len(list.Content))
	var errs []error
	for index, node := range list.Content {
		for _, err := range entries[index].parseNode(node) {
			errs = append(errs, fmt.Errorf("%s %w", entries[index].formatLabel(index), err))
		}
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return entries, nil
}

func (e *TopicEntry) parseNode(mapping *yaml.Node) (errs []error) {
	if mapping.Kind != yaml.MappingNode {
		return []error{errors.New("must have the form " + topicEntryExample + "; to select topics, set source.topics")}
	}
	var seenKeys []string
	for name, node := range strictyaml.Entries(mapping) {
		key := strictyaml.NormalizeKey(name)
		if slices.Contains(seenKeys, key) {
			errs = append(errs, fmt.Errorf("sets %s twice; begin each entry with a dash", key))
			continue
		}
		seenKeys = append(seenKeys, key)
		errs = append(errs, e.parseKey(key, node)...)
	}
	if e.Match == nil && len(errs) == 0 {
		errs = append(errs, errors.New("has no match; set it to a source topic name or a regular expression"))
	}
	return errs
}

// parseKey parses node as the setting key, or as one entry of a map setting.
func (e *TopicEntry) parseKey(key string, node *yaml.Node) (errs []error) {
	isEmpty := strictyaml.IsNull(node) || isBlank(node)
	var knownKeys []string
	for _, setting := range e.settings() {
		knownKeys = append(knownKeys, setting.key)
		name, isEntry := strings.CutPrefix(key, setting.key+".")
		switch {
		case isEntry && setting.isMap:
			node = newEntryNode(name, node)
		case key != setting.key:
			continue
		case isEmpty && key == stepsKey: // typically an empty template variable, which would leave the topic unmasked
			return []error{errors.New("has transforms without a value; list its steps, or write transforms: []")}
		case isEmpty:
			return nil
		}
		e.setsTransforms = e.setsTransforms || key == stepsKey
		for _, err := range splitErrors(setting.parseAndSet(node)) {
			errs = append(errs, fmt.Errorf("has an invalid setting: %s %w", setting.key, err))
		}
		return errs
	}
	if strings.ContainsAny(key, ":= ") || strictyaml.IsNull(node) { // key may contain a value, which may be a secret
		return []error{errors.New("has a malformed key; put a space after each colon, and quote values with a comma")}
	}
	return []error{fmt.Errorf("has the unknown key %q; %s", key, suggest.FormatHint(key, knownKeys))}
}

// parseAndSet stores node, whose references are already expanded.
func (b binding) parseAndSet(node *yaml.Node) (err error) {
	if b.parseText != nil {
		if node, err = b.parseText(node); err != nil {
			return err
		}
	}
	return b.set(node)
}
