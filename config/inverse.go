package config

import (
	"slices"
	"strings"
)

// MapTopic returns the default topic of sourceTopic at the first destination. sourceName is the value of {source}.
func (c *Config) MapTopic(sourceTopic, sourceName string) string {
	return c.ResolveTopic(c.AllDestinations()[0], c.Topics.Find(sourceTopic)).Topic.Expand(sourceTopic, sourceName)
}

// IsDestinationTopic reports whether MapTopic can return name for a selected topic. It needs no list of source topics.
func (c *Config) IsDestinationTopic(name, sourceName string) bool {
	candidates := slices.Clone(c.Source.Topics)
	templates := []TopicTemplate{c.AllDestinations()[0].Topic}
	for _, entry := range c.Topics {
		templates = append(templates, entry.To)
		if entry.IsRename() {
			candidates = append(candidates, entry.listAlternatives()[0].parseName())
		}
	}
	for _, template := range templates {
		prefix, suffix, _ := strings.Cut(template.Expand(topicPlaceholder, sourceName), topicPlaceholder)
		candidates = append(candidates, strings.TrimSuffix(strings.TrimPrefix(name, prefix), suffix))
	}
	return slices.ContainsFunc(candidates, func(candidate string) bool {
		return c.Source.SelectsTopic(candidate) && c.MapTopic(candidate, sourceName) == name
	})
}
