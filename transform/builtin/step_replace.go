package builtin

import (
	"bytes"
	"errors"
	"regexp"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/transform/schema/connect"
)

type replaceOptions struct {
	Fields  stringList `help:"Paths of fields, or names of headers. Without them, the whole key or value."`
	Pattern string     `help:"An RE2 regular expression."`
	With    *string    `help:"The replacement, in which $1 is a capture group."`
}

func newReplaceEdit(options replaceOptions, s *builtinStep) (edit, error) {
	if options.With == nil {
		return nil, errors.New("with is required; to delete what matches, write with: ''")
	}
	pattern := s.compilePattern(options.Pattern)
	with := []byte(*options.With)
	s.checkGroupReferences("with", *options.With, pattern)
	referenceCount := bytes.Count(with, []byte("$"))
	var current *workspace
	rule := connect.TypeRule{To: connect.String, Preserves: isNotString}
	replaceFields := s.newRewriteEdit(options.Fields, rule, func(old content, _ []byte) (content, error) {
		if old.kind == jsondoc.Object {
			return old, newTypeError(old.kind, "text")
		}
		if replacementExceeds(pattern, old.text, len(with), referenceCount, current.maxOutputBytes(len(old.text))) {
			return old, current.newLimitError()
		}
		replaced := pattern.ReplaceAll(old.text, with)
		if bytes.Equal(replaced, old.text) {
			return old, errUnchanged
		}
		return content{jsondoc.String, replaced}, nil
	})
	if len(s.fields) == 0 {
		s.schemaEdit = connect.DropDefaults() // a pattern on the raw text may change any field
	}
	return func(w *workspace) error {
		current = w
		return replaceFields(w)
	}, nil
}

// replacementExceeds reports whether replacing every match of pattern in text could produce more than maxBytes.
// It assumes that each reference in the template expands to the whole match.
func replacementExceeds(pattern *regexp.Regexp, text []byte, templateBytes, referenceCount, maxBytes int) bool {
	if (len(text)+1)*(1+templateBytes+referenceCount) <= maxBytes {
		return false
	}
	total := len(text)
	pattern.ReplaceAllFunc(text, func(match []byte) []byte {
		total += templateBytes + (referenceCount-1)*len(match)
		return nil
	})
	return total > maxBytes
}
