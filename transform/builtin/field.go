package builtin

import (
	"errors"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/step"
)

// field is a path in the key or value, or the name of a header, from a step's options.
type field struct {
	part       lazyrecord.Part
	text       string // as configured, without the ? suffix
	path       jsondoc.Path
	query      jsondoc.Query // for path
	isOptional bool
	// hasMatched is true once any record has had the field. A constructor sets it to exempt a field from tracking.
	hasMatched bool
	step       *builtinStep
	tracker    *step.PathTracker // nil once a match has been published
}

// addField parses text as a field of part, and appends it to s.fields.
func (s *builtinStep) addField(part lazyrecord.Part, text string) *field {
	s.requireOption("field", text != "")
	f := &field{part: part, step: s}
	f.text, f.isOptional = strings.CutSuffix(strings.TrimSpace(text), "?")
	s.fields = append(s.fields, f)
	s.readsValue = s.readsValue || part == lazyrecord.Value

	var err error
	switch {
	case part == lazyrecord.Headers && (f.text == "" || strings.ContainsAny(f.text, ",*")):
		err = errors.New("is not a single header name; headers take no wildcards, so list several as [a, b]")
	case part == lazyrecord.Headers:
	default:
		f.path, err = jsondoc.ParseFieldPath(f.text)
		f.query = jsondoc.Query{Path: f.path, Cache: new(jsondoc.SearchCache)}
	}
	if err != nil {
		s.recordErrorf("the field %s %w", text, err)
	}
	return f
}

// addSingularField is addField for a path that must match at most one value.
func (s *builtinStep) addSingularField(part lazyrecord.Part, text string) *field {
	f := s.addField(part, text)
	if !f.path.IsSingular() {
		s.recordErrorf("the field %s has [*], * or **, but one value is needed here", text)
	}
	return f
}

// addMemberFields adds the fields of a step that cannot operate on a whole key or value, and returns s.fields.
func (s *builtinStep) addMemberFields(texts ...string) []*field {
	s.requireOption("fields", len(texts) > 0)
	for _, text := range texts {
		f := s.addField(s.part, text)
		if s.part != lazyrecord.Headers && len(f.path) == 0 {
			s.recordErrorf("needs a field inside the %s", s.part)
		}
		s.rejectTrailingAnyDepth(f)
	}
	return s.fields
}

// rejectTrailingAnyDepth is for steps that operate on members, since a path that ends in ** matches only scalars.
func (s *builtinStep) rejectTrailingAnyDepth(f *field) {
	if len(f.path) > 0 && f.path[len(f.path)-1].Kind == jsondoc.AnyDepth {
		s.recordErrorf("the field %s ends in **, which this step does not support; end it in a name or in *", f.text)
	}
}

func (s *builtinStep) listPaths() (paths []jsondoc.Path) {
	for _, f := range s.fields {
		paths = append(paths, f.path)
	}
	return paths
}

// setSearchMode configures the queries of a step that applies the same edit to all its fields.
func (s *builtinStep) setSearchMode(mode jsondoc.Mode) {
	paths := s.listPaths()
	for _, f := range s.fields {
		f.query.Mode = mode
		f.query.SiblingPaths = paths
	}
}

func (f *field) equals(other *field) bool {
	return f.text == other.text ||
		f.part != lazyrecord.Headers && slices.EqualFunc(f.path, other.path, jsondoc.Segment.Equal)
}

// overlaps is equals without regard to [*], since a path descends into arrays with or without it.
func (f *field) overlaps(other *field) bool {
	return f.text == other.text || f.part != lazyrecord.Headers &&
		slices.EqualFunc(removeAnyElements(f.path), removeAnyElements(other.path), jsondoc.Segment.Equal)
}
