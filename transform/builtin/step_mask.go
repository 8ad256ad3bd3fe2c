package builtin

import (
	"errors"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/transform/schema/connect"
)

type maskOptions struct {
	Fields   stringList `help:"Paths of fields, or names of headers. Without them, the whole key or value."`
	KeepLast uint16     `yaml:"keep_last" help:"The number of trailing characters to leave unmasked."`
	With     yaml.Node  `help:"A constant replacement."`
}

func newMaskEdit(options maskOptions, s *builtinStep) (edit, error) {
	rule := connect.TypeRule{To: connect.String}
	switch {
	case options.With.Kind != 0 && options.KeepLast > 0:
		return nil, errors.New("takes with or keep_last, not both")
	case options.With.Kind != 0:
		constant := s.parseConstant("with", &options.With)
		replace := func(content, []byte) (content, error) { return constant, nil }
		return s.newRewriteEdit(options.Fields, chooseConstantTypeRule(&options.With), replace), nil
	case options.KeepLast > 0:
		return s.newRewriteEdit(options.Fields, rule, newPartialMask(int(options.KeepLast))), nil
	case len(options.Fields.items) > 0:
		rule.Preserves = func(t *connect.Type) bool { return !isString(t) && t.Kind() != connect.Bytes }
	}
	// The replacements have a fixed length, so that they do not reveal the length of the value.
	replacements := [...]string{
		jsondoc.String: "****", jsondoc.Number: "0", jsondoc.Boolean: "false", jsondoc.Object: "{}",
	}
	return s.newRewriteEdit(options.Fields, rule, func(old content, buffer []byte) (content, error) {
		return content{old.kind, append(buffer, replacements[old.kind]...)}, nil
	}), nil
}

// newPartialMask returns a function that replaces all but the last visibleCount characters with *.
func newPartialMask(visibleCount int) rewriteFunc {
	return func(old content, buffer []byte) (content, error) {
		if old.kind != jsondoc.String && old.kind != jsondoc.Number {
			return old, newTypeError(old.kind, "text or a number")
		}
		rest := old.text
		maskedCount := utf8.RuneCount(rest)
		if maskedCount > visibleCount { // a shorter value is masked completely, or all of it would be visible
			maskedCount -= visibleCount
		}
		for range maskedCount {
			_, size := utf8.DecodeRune(rest)
			rest = rest[size:]
			buffer = append(buffer, '*')
		}
		return content{jsondoc.String, append(buffer, rest...)}, nil
	}
}
