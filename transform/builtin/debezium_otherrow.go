package builtin

import (
	"fmt"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/expression"
	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/transform/builtin/internal/debezium"
)

// otherRowCheck rejects a change event in which a step redacts a field in one row (before or after), while the other
// row has the same field and no step redacts it there.
type otherRowCheck struct {
	field    *field
	path     jsondoc.Path // of the field in the other row
	rowIndex int          // the index of the before or after segment in path
	// coverages has, for each event kind, one entry for each route that does not redact path unconditionally.
	coverages map[debezium.EventKind][]coverage
}

// coverage lists the when conditions of the steps that redact a path.
type coverage []*expression.Expression

// SetRouteSteps wraps the step's edit in an otherRowCheck for each field that needs one. routes has the complete
// sequence of steps for each route. A step that needs no check keeps its edit, and so has no overhead.
func (p *pass) SetRouteSteps(routes [][]step.Instance) {
	s := p.steps[0]
	if s.part != lazyrecord.Value || s.name == "lookup" {
		return
	}
	for _, f := range s.fields {
		if f.query.Mode != jsondoc.ModeRedact && f.query.Mode != jsondoc.ModeOverwrite {
			continue
		}
		check := newOtherRowCheck(f, routes)
		if check == nil {
			continue
		}
		for _, coverages := range check.coverages {
			s.otherRowConditions = append(s.otherRowConditions, slices.Concat(coverages...)...)
		}
		editRecord := s.edit
		s.edit = func(w *workspace) error {
			if w.failedRowCheck == nil && check.isExposed(w) {
				w.failedRowCheck = check
			}
			return editRecord(w)
		}
	}
}

// newOtherRowCheck returns nil if f is not in a row, or if every route redacts it in the other row.
func newOtherRowCheck(f *field, routes [][]step.Instance) *otherRowCheck {
	index := findRowIndex(f.path)
	if index < 0 {
		return nil
	}
	check := &otherRowCheck{field: f, path: slices.Clone(f.path), rowIndex: index}
	check.coverages = make(map[debezium.EventKind][]coverage)
	other := beforeMember
	if f.path[index].Name.Text == beforeMember {
		other = afterMember
	}
	check.path[index].Name, _ = jsondoc.NewName(other) // plain ASCII
	for _, route := range routes {
		for _, kind := range []debezium.EventKind{debezium.Upsert, debezium.EmptyUpdate, debezium.Delete} {
			conditions, isUnconditional := check.findCoverage(route, kind)
			if !isUnconditional {
				check.coverages[kind] = append(check.coverages[kind], conditions)
			}
		}
	}
	if len(check.coverages) == 0 {
		return nil
	}
	return check
}

// findCoverage traces c.path through the steps of route, for an event of the given kind. It returns the conditions
// under which a step redacts or discards the value, or true if a step does so unconditionally.
func (c *otherRowCheck) findCoverage(route []step.Instance, kind debezium.EventKind) (conditions coverage, _ bool) {
	path := normalizePath(c.path)
	isLater := false // than the checked step
	for _, instance := range route {
		p, isBuiltin := instance.(*pass)
		if !isBuiltin || p.steps[0].part != lazyrecord.Value {
			continue
		}
		s := p.steps[0]
		isRedacted := s.redactsPath(path)
		if isLater && !isRedacted {
			moved := s.movePath(path, kind)
			isRedacted = moved == nil
			if moved != nil && s.when == nil {
				path = moved
			}
		}
		isLater = isLater || s == c.field.step
		switch {
		case !isRedacted:
		// Steps change the rows, so a condition that reads a row cannot be evaluated early. It is assumed to be true.
		case s.when == nil || slices.ContainsFunc(s.when.Paths("value"), isInRow):
			return nil, true
		default:
			conditions = append(conditions, s.when)
		}
	}
	return conditions, false
}

func isInRow(path jsondoc.Path) bool { return findRowIndex(path) >= 0 }

// redactsPath reports whether the step removes or overwrites the value at path. A jq program is assumed to do so.
func (s *builtinStep) redactsPath(path jsondoc.Path) bool {
	switch s.name {
	case "jq":
		return true
	case "remove", "hash", "mask", "replace", "set":
		return len(s.fields) == 0 || s.coversPath(path)
	}
	return false
}

// movePath returns the path that the value at path has after the step, or nil if the step discards it.
func (s *builtinStep) movePath(path jsondoc.Path, kind debezium.EventKind) jsondoc.Path {
	isBelowPath := func(f *field) bool { return matchesPrefix(path, normalizePath(f.path)) }
	switch s.name {
	case "keep", "extract", "split":
		if !s.coversPath(path) && !slices.ContainsFunc(s.fields, isBelowPath) {
			return nil
		}
	case "debezium":
		index := findRowIndex(path)
		if index < 0 {
			return path
		}
		if path[index].Name.Text == beforeMember && (kind != debezium.Delete || !s.keepsDeletedRows) {
			return nil
		}
		return path[index+1:]
	}
	if s.name != "extract" && s.name != "split" && s.name != "rename" {
		return path
	}
	from := normalizePath(s.fields[0].path)
	if from.HasWildcard() || !matchesPrefix(from, path) {
		return path
	}
	if s.name == "rename" {
		return slices.Concat(normalizePath(s.fields[1].path), path[len(from):])
	}
	return path[len(from):]
}

// isExposed reports whether the current record has a non-null value at c.path that some route will not redact.
func (c *otherRowCheck) isExposed(w *workspace) bool {
	// The step's own edit reports both errors: invalid JSON, and an unsupported container around the event.
	root, _ := w.Root(lazyrecord.Value)
	rows, _ := w.Find(root, c.path[:c.rowIndex+1])
	isNotNull := func(n jsondoc.Node) bool { return w.Kind(n) != jsondoc.Null }
	w.rows = append(w.rows[:0], rows.Nodes...)
	for _, row := range w.rows {
		coverages := c.coverages[debezium.ReadEvent(&w.Document, w.Parent(row)).Kind]
		if len(coverages) == 0 {
			continue
		}
		matches, err := w.Search(row, &jsondoc.Query{Path: c.path[c.rowIndex+1:], Mode: jsondoc.ModeRedact})
		if err == nil && !slices.ContainsFunc(matches.Nodes, isNotNull) {
			continue
		}
		if slices.ContainsFunc(coverages, func(conditions coverage) bool { return !conditions.appliesTo(w) }) {
			return true
		}
	}
	return false
}

func (c coverage) appliesTo(w *workspace) bool {
	return slices.ContainsFunc(c, func(when *expression.Expression) bool {
		isTrue, _ := when.EvaluateCondition(&w.Editor) // the step that owns when reports the error
		return isTrue
	})
}

// failExposedRecord fails the record for failedRowCheck. It runs at the end of the pass, since a later step may
// filter the record out.
func (w *workspace) failExposedRecord() {
	check := w.failedRowCheck
	w.failedRowCheck = nil
	if w.Record.Dropped() && !w.hasEmitted {
		return
	}
	s := check.field.step
	s.handleError(w, check.field.wrapError(fmt.Errorf("is also in the other row of a Debezium change event; "+
		"add %s to the step, or remove %s", check.path, check.path[:check.rowIndex+1])))
	s.batchCounts.Dropped++
}
