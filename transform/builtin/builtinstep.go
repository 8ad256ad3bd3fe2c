package builtin

import (
	"errors"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/expression"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/lookup"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/internal/yamlschema"
	"github.com/kafkarelay/kafka-relay/transform/schema/connect"
)

// edit transforms the workspace's current record. Its errors never contain record data.
type edit func(*workspace) error

// builtinStep is one worker's instance of a built-in step.
type builtinStep struct {
	optionsSchema *yamlschema.Schema

	name, label string
	part        lazyrecord.Part // the part that the step changes; Value if it only filters or routes
	hasInOption bool
	when        *expression.Expression
	tombstones  string // "pass", "drop" or empty
	edit        edit
	// validationErr is the first error of the option helpers, so that constructors need not check each call.
	validationErr error

	fields      []*field
	expressions []*expression.Expression // including when
	// otherRowConditions are the when conditions of any step, which an otherRowCheck evaluates in this one.
	otherRowConditions []*expression.Expression

	// Properties that the step's constructor declares.
	selectsRecords     bool // it filters or routes
	selectsByField     bool // a field's value determines whether the record passes, or its topic or key
	onlyAddsMetadata   bool // it adds a header or a timestamp, which a tombstone does not need
	emitsRecords       bool // it replaces a record with any number of records
	setsTopic          bool
	readsValue         bool
	testsTombstone     bool    // an expression reads the variable tombstone before any reads value
	isNondeterministic bool    // its result may depend on the clock, the hostname, random numbers or a file
	usesWholePart      [3]bool // indexed by Part: it reads or replaces that part without a path
	// schemaEdit is the step's effect on the Kafka Connect schema of part. It is nil if the step changes neither
	// key nor value, or maintains the schema itself.
	schemaEdit *connect.Edit

	// Properties of a single kind of step.
	flattenSeparator   string           // flatten
	stampHeaders       []string         // stamp
	lookupFile         *lookup.File     // lookup
	keepsDeletedRows   bool             // debezium with deletes: flag
	projections        *projectionCache // decode, if connectProjection has paired it with an encode
	supportsProjection bool             // encode with the record's own schema
	mayUseLatestSchema bool             // encode without a fixed version
	earlierPathNames   []string         // for encode's errors: the names in the paths of the pass's earlier steps

	// State for reporting the paths that never match and a when that is never true.
	hasSearched               bool // the edit has searched at least one record for all its fields
	whenWasTrue, whenWasFalse bool
	whenTracker               *step.PathTracker

	counters      *step.Counters
	batchCounts   step.Counts
	tracksPaths   bool // the step has a field that a record may lack
	hasFoundField bool // the current record has such a field, or tracksPaths is false
}

// newStep parses the in, tombstones and when of spec. parts are the valid choices for in.

func newStep(spec step.Spec, parts []lazyrecord.Part) (*builtinStep, error) {
	s := &builtinStep{name: strings.ToLower(spec.Name), label: spec.Label(), hasInOption: spec.In != ""}
	if spec.In != "" {
		if len(parts) == 0 {
			return nil, errors.New("takes no in")
		}
		choices := formatParts(parts)
		s.part = parts[slices.Index(choices, s.chooseAmong("in", spec.In, choices...))]
	}
	if spec.Tombstones != "" {
		s.tombstones = s.chooseAmong("tombstones", spec.Tombstones, "pass", "drop")
	}
	if spec.When != "" {
		s.when = s.compileExpression("when", spec.When, expression.CompileCondition)
	}
	return s, s.validationErr
}

// run applies the step to the current record and updates batchCounts.
func (s *builtinStep) run(w *workspace) {
	s.hasFoundField = !s.tracksPaths
	w.hasEmitted = false
	applies, err := s.evaluateWhen(w)
	if applies {
		err = s.edit(w)
		if !s.hasSearched && err == nil {
			s.hasSearched = !w.IsTombstone() ||
				!slices.ContainsFunc(s.fields, func(f *field) bool { return f.part != lazyrecord.Key })
		}
	}
	if err != nil {
		s.handleError(w, err)
	}
	s.batchCounts.Seen++
	if w.Record.Dropped() && (!w.hasEmitted || err != nil) {
		s.batchCounts.Dropped++
	} else if applies && s.hasFoundField {
		s.batchCounts.Matched++
	}
}

// evaluateWhen reports whether the step applies to the current record. Under tombstones: drop, it returns
// lazyrecord.ErrTombstone for a tombstone, so that the edit never receives one.
func (s *builtinStep) evaluateWhen(w *workspace) (bool, error) {
	if s.when != nil {
		isTrue, err := s.when.EvaluateCondition(&w.Editor)
		if err == nil && !s.canSkipTombstones() {
			err = s.checkOldRow(w, s.when)
		}
		if err != nil || !isTrue {
			s.whenWasFalse = s.whenWasFalse || err == nil
			return false, err
		}
		s.whenWasTrue = true
	}
	if w.IsTombstone() && s.tombstones == "drop" {
		return false, lazyrecord.ErrTombstone
	}
	return true, nil
}

// handleError applies the tombstones option if err is lazyrecord.ErrTombstone, and otherwise fails the record.
func (s *builtinStep) handleError(w *workspace, err error) {
	tombstone := errors.Is(err, lazyrecord.ErrTombstone)
	switch {
	case tombstone && s.tombstones == "drop":
		w.Record.Drop()
	case tombstone && (s.tombstones == "pass" || s.canSkipTombstones()):
	default:
		w.Record.Fail(&record.StepError{Step: s.label, Err: err})
		w.totals.hasFailed = true
		s.batchCounts.Failed++
	}
}

// publishMatches updates the shared trackers of the step's when and paths. It is called once per batch.
func (s *builtinStep) publishMatches() {
	if s.whenWasTrue {
		s.whenTracker.SetMatched()
	} else if s.whenWasFalse {
		s.whenTracker.SetSearched()
	}
	for _, f := range s.fields {
		switch {
		case f.tracker == nil:
		case f.hasMatched:
			f.tracker.SetMatched()
			f.tracker = nil
		case s.hasSearched:
			f.tracker.SetSearched()
		}
	}
}

// listFields returns the paths of the step's options, and then those of its expressions, without duplicates.
func (s *builtinStep) listFields() (paths []string) {
	addPath := func(path string) {
		if path != "" && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	for _, field := range s.fields {
		addPath(field.text)
	}
	for _, compiled := range s.expressions {
		for _, path := range compiled.ListPaths() {
			addPath(path)
		}
	}
	return paths
}

func (s *builtinStep) listUnmatchedPaths() (paths []string) {
	for _, compiled := range s.expressions {
		paths = append(paths, compiled.UnmatchedPaths()...)
	}
	for _, field := range s.fields {
		if s.hasSearched && !field.hasMatched {
			paths = append(paths, field.text)
		}
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)
	if s.whenWasFalse && !s.whenWasTrue {
		paths = append(paths, "when (never true)")
	}
	for i, path := range paths {
		paths[i] = s.label + ": " + path
	}
	return paths
}
