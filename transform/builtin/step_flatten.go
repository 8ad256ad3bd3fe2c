package builtin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/transform/schema/connect"
)

type flattenOptions struct {
	Separator string `default:"." help:"The text between joined names."`
}

func newFlattenEdit(options flattenOptions, s *builtinStep) (edit, error) {
	isAlphanumeric := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	if strings.ContainsFunc(options.Separator, isAlphanumeric) {
		return nil, errors.New("takes a separator such as . or _, and flattens the whole " + s.part.String())
	}
	s.flattenSeparator = cmp.Or(options.Separator, ".")
	s.schemaEdit = connect.FlattenStructs(s.flattenSeparator)
	separator, err := jsondoc.NewName(s.flattenSeparator)
	quoted := separator.Quoted()
	f := &flattener{separator: quoted[1 : len(quoted)-1]}
	return func(w *workspace) error {
		root, err := w.ContainerRoot(s.part)
		kind := w.Kind(root)
		switch {
		case kind == jsondoc.Null:
			return err
		case kind != jsondoc.Object:
			return wrapPartError(s.part, newTypeError(kind, "an object"))
		}
		f.out = append(f.out[:0], '{')
		f.prefix = f.prefix[:0]
		f.hasNestedObject = false
		f.maxBytes = w.maxOutputBytes(w.Record.Size())
		f.appendMembers(w, root)
		if len(f.out) > f.maxBytes {
			return w.newLimitError()
		}
		if !f.hasNestedObject {
			return nil
		}
		f.out[len(f.out)-1] = '}'
		return w.SetJSON(root, f.out)
	}, err
}

// flattener serializes an object with its nested names joined. It preserves the escapes in the names.
type flattener struct {
	separator, prefix, out []byte
	hasNestedObject        bool
	maxBytes               int // of out
}

func (f *flattener) appendMembers(w *workspace, object jsondoc.Node) {
	prefixLength := len(f.prefix)
	for member := w.FirstChild(object); member != 0 && len(f.out) <= f.maxBytes; member = w.NextSibling(member) {
		f.prefix = append(f.prefix[:prefixLength], w.RawName(member)...)
		if w.Kind(member) == jsondoc.Object && w.FirstChild(member) != 0 {
			f.prefix = append(f.prefix, f.separator...)
			f.hasNestedObject = true
			f.appendMembers(w, member)
			continue
		}
		f.out = append(append(append(f.out, '"'), f.prefix...), '"', ':')
		f.out = append(append(f.out, w.Raw(member)...), ',')
	}
}

// flattenValidator rejects a nested path in a step that follows a flatten, where it would silently match nothing.
type flattenValidator struct {
	outputs map[stepPosition]flatOutput // of each step whose output is known to be flat
}

type stepPosition struct {
	scope  string
	number int
}

type flatOutput struct {
	part      lazyrecord.Part
	separator string
}

func (v *flattenValidator) checkStep(s *builtinStep, spec step.Spec) error {
	if v.outputs == nil {
		v.outputs = make(map[stepPosition]flatOutput)
	}
	position := stepPosition{spec.Scope, spec.Position}
	if s.flattenSeparator != "" && s.when == nil {
		v.outputs[position] = flatOutput{s.part, s.flattenSeparator}
		return nil
	}
	previous := stepPosition{spec.Scope, spec.Position - 1}
	if spec.Position == 1 {
		previous = stepPosition{"", spec.CommonStepCount}
	}
	f, isFlat := v.outputs[previous]
	neverNesting := []string{"remove", "keep", "hash", "mask", "replace", "convert_time", "filter", "sample"}
	if !isFlat || !slices.Contains(neverNesting, s.name) {
		return nil
	}
	v.outputs[position] = f
	for _, field := range s.fields {
		if field.part == f.part && f.isNested(field.path) {
			return fmt.Errorf(`%s is nested, but follows a flatten; move this step before the flatten, `+
				`or write the flat name in double quotes, as in '"a.b"'`, field.text)
		}
	}
	return nil
}

// isNested reports whether path cannot match in a flat object. If the separator is a dot, a wildcard can, because it
// matches the segments of dotted names.
func (f flatOutput) isNested(path jsondoc.Path) bool {
	if len(path) < 2 {
		return false
	}
	return path[:2].HasOnlyNames() || path[:2].HasWildcard() && f.separator != "."
}
