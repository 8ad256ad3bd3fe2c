package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/internal/yamlschema"
)

// SplitGroupPatterns splits a comma-separated list of group names and patterns. A comma inside braces is part of a
// regular expression, and not a separator.
func SplitGroupPatterns(text string) (patterns []string) {
	for _, item := range regexp.MustCompile(`(?:\{[^}]*\}|[^,])+`).FindAllString(text, -1) {
		if strings.TrimSpace(item) != "" {
			patterns = append(patterns, strings.TrimSpace(item))
		}
	}
	return patterns
}

// MatchGroups returns pattern if it is one of names, and otherwise the names that it matches whole as a regular
// expression. It fails if pattern is neither.
func MatchGroups(pattern string, names []string) ([]string, error) {
	if slices.Contains(names, pattern) {
		return []string{pattern}, nil
	}
	if _, err := regexp.Compile(pattern); err != nil { // an unbalanced parenthesis could pair with those added below
		return nil, err
	}
	anchored, err := regexp.Compile(`^(?:` + pattern + `)$`)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !anchored.MatchString(name) }), nil
}

// IsOwnGroup reports whether name is the relay's consumer group, or its replay group or lease group.
func (s Source) IsOwnGroup(name string) bool {
	return name == s.Group || name == s.Group+".replay" || strings.HasPrefix(name, s.Group+".lease.")
}

// bindGroupPatterns binds a list of group names and patterns, in the syntax of offsets --groups.
func bindGroupPatterns(field *[]string) binding {
	return binding{
		schema:    yamlschema.NewList(yamlschema.NewScalar()),
		parseText: parsePatternList,
		format:    func() string { return strings.Join(*field, ", ") },
		set: func(node *yaml.Node) error {
			for _, item := range node.Content {
				if item.Kind != yaml.ScalarNode {
					return errors.New("must be a list of names or patterns; quote one that begins with { or [")
				}
				for _, pattern := range SplitGroupPatterns(item.Value) {
					if _, err := MatchGroups(pattern, nil); err != nil {
						return fmt.Errorf("has %q, which is not a regular expression (%w); use .* to match any text",
							pattern, err)
					}
					*field = append(*field, pattern)
				}
			}
			return nil
		},
	}
}
