package builtin

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/internal/expression"
	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
	"github.com/kafkarelay/kafka-relay/internal/suggest"
)

// stringList is an option that is a single string or a list of strings.
type stringList struct {
	items  []string
	isList bool
}

func (l *stringList) UnmarshalYAML(node *yaml.Node) error {
	items := []*yaml.Node{node}
	l.isList = node.Kind == yaml.SequenceNode
	if l.isList {
		items = node.Content
	}
	for _, item := range items {
		if item.Kind != yaml.ScalarNode {
			return errors.New("must be a name or a list of names; quote those that contain [, ? or *")
		}
		l.items = append(l.items, strings.TrimSpace(item.Value))
	}
	if len(l.items) == 0 {
		return errors.New("is an empty list")
	}
	return nil
}

type fieldsOptions struct {
	Fields stringList `help:"Paths of fields, or names of headers."`
}

// recordError stores err in validationErr, unless that is already set. err may be nil.
func (s *builtinStep) recordError(err error) { s.validationErr = cmp.Or(s.validationErr, err) }

// recordErrorf is recordError for a formatted message.
func (s *builtinStep) recordErrorf(format string, arguments ...any) {
	s.recordError(fmt.Errorf(format, arguments...))
}

func (s *builtinStep) requireOption(option string, isSet bool) {
	if !isSet {
		s.recordErrorf("%s is required", option)
	}
}

// chooseOption is chooseAmong for the choices in the enum tag of option.
func (s *builtinStep) chooseOption(option, text string) string {
	return s.chooseAmong(option, text, s.listChoices(option)...)
}

func (s *builtinStep) listChoices(option string) []string {
	return s.optionsSchema.Properties[option].ListChoices()
}

// chooseAmong returns the element of choices that equals text, case-insensitively. choices[0] is the default.
func (s *builtinStep) chooseAmong(option, text string, choices ...string) string {
	text = cmp.Or(strings.ToLower(strings.TrimSpace(text)), choices[0])
	if slices.Contains(choices, text) {
		return text
	}
	s.recordErrorf("%s is %q; %s", option, text, suggest.FormatHint(text, choices))
	return choices[0]
}

// compileExpression compiles source and declares what it reads. It returns nil if source is invalid.
func (s *builtinStep) compileExpression(
	option, source string, compile func(string) (*expression.Expression, error),
) *expression.Expression {
	s.requireOption(option, source != "")
	compiled, err := compile(source)
	if err != nil {
		s.recordErrorf("%s %w", option, err)
		return nil
	}
	s.expressions = append(s.expressions, compiled)
	s.testsTombstone = s.testsTombstone || !s.readsValue && compiled.ReadsBefore("tombstone", "value")
	s.readsValue = s.readsValue || compiled.Reads("value")
	s.isNondeterministic = s.isNondeterministic || compiled.IsNondeterministic
	return compiled
}

// compilePattern returns the empty pattern if source is invalid.
func (s *builtinStep) compilePattern(source string) *regexp.Regexp {
	s.requireOption("pattern", source != "")
	compiled, err := regexp.Compile(source)
	if err != nil {
		s.recordErrorf("pattern is not a regular expression: %w", err)
		return regexp.MustCompile("")
	}
	return compiled
}

// checkGroupReferences rejects a reference in template to a capture group that pattern lacks.
// Package regexp would expand it to the empty string.
func (s *builtinStep) checkGroupReferences(option, template string, pattern *regexp.Regexp) {
	if regexp.MustCompile(`\\\d`).MatchString(template) {
		s.recordErrorf("%s has a backslash before a digit; a group is written $1", option)
	}
	for _, reference := range regexp.MustCompile(`\$\$|\$\{(\w+)\}|\$(\w+)`).FindAllStringSubmatch(template, -1) {
		name := reference[1] + reference[2]
		number, err := strconv.Atoi(name)
		if name != "" && pattern.SubexpIndex(name) < 0 && (err != nil || number > pattern.NumSubexp()) {
			s.recordErrorf("%s has %s, but the pattern has no such group; "+
				"write ${1} before a letter or underscore, and $$ for a dollar sign", option, reference[0])
		}
	}
}

// parseConstant converts a YAML value to JSON. For a header, a scalar other than null is taken as text.
func (s *builtinStep) parseConstant(option string, node *yaml.Node) content {
	if node.Kind == yaml.ScalarNode && s.part == lazyrecord.Headers && !strictyaml.IsNull(node) {
		return content{jsondoc.String, []byte(node.Value)}
	}
	text, err := jsondoc.AppendYAML(nil, node)
	if err != nil {
		s.recordErrorf("%s %w", option, err)
		return content{}
	}
	var document jsondoc.Document
	root, err := document.Load(text)
	s.recordError(err)
	text, err = document.Text(root)
	s.recordError(err)
	return content{document.Kind(root), text}
}

// takeInputPart is for a step whose in selects the part to read, not the part to change. It returns that part and
// resets s.part to Value. If field is empty, the step reads the whole key.
func (s *builtinStep) takeInputPart(field string) lazyrecord.Part {
	part := s.part
	s.part = lazyrecord.Value
	if field != "" {
		return part
	}
	if s.hasInOption && part != lazyrecord.Key {
		s.recordErrorf("field is required with in: %s", part)
	}
	return lazyrecord.Key
}

// normalizer implements the normalize option, so that identifiers that differ in case or whitespace still join.
type normalizer struct {
	isLowerCase bool
	buffer      []byte
}

func (s *builtinStep) newNormalizer(option string) normalizer {
	return normalizer{isLowerCase: s.chooseOption("normalize", option) == "lower"}
}

// normalize trims text and converts it to lower case, if isLowerCase is set. The result is valid until the next call.
// Like bytes.ToLower, it maps each rune independently of locale. Unlike it, it preserves invalid UTF-8, so that
// distinct inputs stay distinct.
func (n *normalizer) normalize(text []byte) []byte {
	if !n.isLowerCase {
		return text
	}
	n.buffer = n.buffer[:0]
	for text = bytes.TrimSpace(text); len(text) > 0; {
		character, size := utf8.DecodeRune(text)
		if character == utf8.RuneError {
			n.buffer = append(n.buffer, text[:size]...)
		} else {
			n.buffer = utf8.AppendRune(n.buffer, unicode.ToLower(character))
		}
		text = text[size:]
	}
	return n.buffer
}
