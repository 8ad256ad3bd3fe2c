package builtin

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

type topicOptions struct {
	To      string `help:"The template of the topic name."`
	Pattern string `help:"Rename only the topics whose whole name matches this RE2 regular expression."`
}

// topicStep is one worker's topic step.
type topicStep struct {
	pattern        *regexp.Regexp // nil if every topic is renamed
	segments       []templateSegment
	allowsInternal bool              // the template itself begins with an underscore
	validNames     map[string]string // interned, so that a known name needs no allocation
	name           []byte

	// The last input topic and its match of pattern, which usually stay the same for a whole batch.
	lastTopic      string
	lastSubmatches []int
}

func newTopicEdit(options topicOptions, s *builtinStep) (edit, error) {
	s.selectsRecords = true
	s.selectsByField = true
	s.setsTopic = true
	s.schemaEdit = nil
	s.requireOption("to", options.To != "")
	t := &topicStep{validNames: make(map[string]string), allowsInternal: strings.HasPrefix(options.To, "_")}
	unanchored := regexp.MustCompile("")
	if options.Pattern != "" {
		unanchored = s.compilePattern(options.Pattern)
		t.pattern = s.compilePattern(`^(?:` + unanchored.String() + `)$`)
	}
	s.checkGroupReferences("to", options.To, unanchored)
	tokenPattern := regexp.MustCompile(`(\$\{\w+\}|\$\w+)|\{([^{}]+)\}|[\w.-]+|(?s:(.))`)
	for _, token := range tokenPattern.FindAllStringSubmatch(strings.TrimSpace(options.To), -1) {
		whole, group, placeholder, invalid := token[0], token[1], token[2], token[3]
		switch {
		case invalid != "" || group != "" && t.pattern == nil:
			return nil, fmt.Errorf("to has %q; a topic name has only ASCII letters, digits, dots, "+
				"underscores and hyphens", whole)
		case group != "":
			t.segments = append(t.segments, func(_ *workspace, name []byte) ([]byte, error) {
				return t.pattern.ExpandString(name, group, t.lastTopic, t.lastSubmatches), nil
			})
		case placeholder != "":
			const missingSuffix = "topic; add a when condition to keep the default topic for such records"
			t.segments = append(t.segments, s.parsePlaceholder("to", placeholder, missingSuffix))
		default:
			t.segments = append(t.segments, newLiteralSegment(whole))
		}
	}
	return t.edit, nil
}

func (t *topicStep) edit(w *workspace) (err error) {
	current := cmp.Or(w.Record.Topic, w.Record.Source().Topic)
	if t.pattern != nil {
		if current != t.lastTopic {
			t.lastTopic = current
			t.lastSubmatches = t.pattern.FindStringSubmatchIndex(current)
		}
		if t.lastSubmatches == nil {
			return nil
		}
	}
	if t.name, err = expandSegments(t.segments, w, t.name[:0]); err != nil {
		return err
	}
	name, isKnown := t.validNames[string(t.name)]
	if !isKnown {
		name = string(t.name)
		err := kafka.CheckTopicName(name)
		switch {
		case err != nil:
			return fmt.Errorf("the generated topic name is not valid: %w", err)
		case strings.HasPrefix(name, "_") && !t.allowsInternal:
			return errors.New("the generated topic name begins with an underscore, as internal topics do")
		case len(t.validNames) >= kafka.MaxDynamicTopics:
			return fmt.Errorf("has generated more than %d topic names", kafka.MaxDynamicTopics)
		}
		t.validNames[name] = name
	}
	w.Record.Topic = name
	return nil
}
