package config

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
	"github.com/kafkarelay/kafka-relay/internal/yamlschema"
)

// internalTopicPattern matches the state topics of MirrorMaker 2, as its DefaultReplicationPolicy defines them, and
// those of Kafka Connect under the names in Kafka's, Strimzi's, Confluent's and Debezium's configurations.
// Few prefixes are accepted before connect-status, since an application could use such a name too.
var internalTopicPattern = regexp.MustCompile(`^(?:` + strings.Join([]string{
	`mm2.*\.internal`,
	`.*\.checkpoints\.internal`,
	`(.*[-._])?(connect|mirrormaker2)-cluster-(configs|offsets|status)`,
	`(.*[-._])?connect[-_](configs|offsets)`,
	`(docker-|kafka-|my_)?connect[-_]status(es)?`,
}, "|") + `)$`)

// SelectsTopic reports whether the settings select topic for relaying.
func (s Source) SelectsTopic(topic string) bool {
	if matchesPattern(s.ExcludePattern, topic) {
		return false
	}
	return slices.Contains(s.Topics, topic) || matchesPattern(s.TopicPattern, topic) && !isInternalTopic(topic)
}

// FindOmittedTopics returns, sorted, the names that are not selected only because they match an internal topic name.
// Kafka's own topics and lease topics are not reported.
func (s Source) FindOmittedTopics(names []string) []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool {
		isExcluded := matchesPattern(s.ExcludePattern, name)
		isReserved := strings.HasPrefix(name, "__") || strings.HasPrefix(name, "_kafka-relay-")
		return isExcluded || isReserved || !matchesPattern(s.TopicPattern, name) || s.SelectsTopic(name)
	})
}

func matchesPattern(pattern *regexp.Regexp, topic string) bool {
	return pattern != nil && pattern.MatchString(topic)
}

func isInternalTopic(name string) bool {
	return strings.HasPrefix(name, "_") || internalTopicPattern.MatchString(name)
}

// bindPatterns binds a list of regular expressions, compiled into one that matches whole topic names.
func bindPatterns(field **regexp.Regexp) binding {
	const prefix, suffix = `^(?:`, `)$`
	return binding{
		schema:    yamlschema.NewList(yamlschema.NewScalar()),
		parseText: parsePatternList,
		format: func() string {
			if *field == nil {
				return ""
			}
			return strings.TrimSuffix(strings.TrimPrefix((*field).String(), prefix), suffix)
		},
		set: func(node *yaml.Node) error {
			var alternatives []string
			for _, item := range node.Content {
				if item.Kind != yaml.ScalarNode {
					return errors.New("must be a pattern or a list of patterns; quote one that begins with { or [")
				}
				expression := replaceCommas(item.Value)
				if expression == "" {
					continue
				}
				// Validate each separately, so that unbalanced parentheses in two patterns cannot pair up.
				if err := validatePattern(expression); err != nil {
					return err
				}
				alternatives = append(alternatives, expression)
			}
			if len(node.Content) == 0 {
				return nil
			}
			if len(alternatives) == 0 {
				return errors.New("is an empty pattern; remove it, or use .* to match every topic")
			}
			compiled, err := regexp.Compile(prefix + strings.Join(alternatives, "|") + suffix)
			*field = compiled
			return err
		},
	}
}

// parsePatternList returns node as a sequence. Text such as [a-z] is a character class, not a YAML list.
func parsePatternList(node *yaml.Node) (*yaml.Node, error) {
	text := strings.TrimSpace(node.Value)
	if isBracketed(text) && strings.ContainsAny(text, `,"'*$`) {
		parsed, err := strictyaml.Parse(text)
		if err == nil {
			node = parsed
		}
	}
	return wrapInSequence(node), nil
}

// replaceCommas turns each comma outside brackets, braces and escapes into an alternation, as MirrorMaker does.
func replaceCommas(expression string) string {
	const (
		quoted    = `\\Q.*?(?:\\E|$)`
		escaped   = `\\.`
		class     = `\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]`
		repeat    = `\{[^}]*\}`
		separator = `\s*,[\s,]*`
	)
	tokens := regexp.MustCompile(strings.Join([]string{quoted, escaped, class, repeat, separator}, "|"))
	return tokens.ReplaceAllStringFunc(strings.Trim(expression, ", \t\r\n"), func(token string) string {
		if strings.HasPrefix(strings.TrimSpace(token), ",") {
			return "|"
		}
		return token
	})
}

func validatePattern(expression string) error {
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return fmt.Errorf("is not a regular expression (%w); use .* to match any text", err)
	}
	return validateLiterals(tree)
}

// validateLiterals rejects a literal that is illegal in topic names, such as a space or semicolon between two patterns.
// Such a pattern would silently match nothing.
func validateLiterals(tree *syntax.Regexp) error {
	if tree.Op == syntax.OpLiteral {
		for _, character := range tree.Rune {
			if kafka.CheckTopicName("t"+string(character)) != nil {
				return fmt.Errorf("requires %q, which is illegal in topic names; separate patterns with commas",
					string(character))
			}
		}
	}
	for _, child := range tree.Sub {
		if err := validateLiterals(child); err != nil {
			return err
		}
	}
	return nil
}
