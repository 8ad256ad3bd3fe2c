package builtin

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/transform/schema/connect"
)

type renameOptions struct {
	From string `help:"The current path or header name."`
	To   string `help:"The new path or header name."`
}

func newRenameEdit(options renameOptions, s *builtinStep) (edit, error) {
	s.requireOption("from", options.From != "")
	s.requireOption("to", options.To != "")
	fields := s.addMemberFields(options.From, options.To)
	from, to := fields[0], fields[1]
	to.hasMatched = true
	s.schemaEdit = connect.RenameField(from.path, to.path)
	switch {
	case s.validationErr != nil || from.equals(to):
		return nil, errors.New("from and to are the same")
	case s.part == lazyrecord.Headers:
		return newHeaderRenameEdit(from, to), nil
	}
	shared := 0
	for shared < min(len(from.path), len(to.path))-1 && from.path[shared].Equal(to.path[shared]) {
		shared++
	}
	fromRest, toRest := from.path[shared:], to.path[shared:]
	switch {
	case !fromRest.IsSingular() || !toRest.HasOnlyNames():
		return nil, errors.New("from and to must share every [*], * and **, and to must end in a name, " +
			"as in items[*].a to items[*].b")
	case len(fromRest) == 1 && len(toRest) == 1 && fromRest[0].Kind == jsondoc.ByName:
		from.query.Mode = jsondoc.ModeRename
		return newInPlaceRenameEdit(from, &toRest[0].Name), nil
	case slices.ContainsFunc(from.path, func(segment jsondoc.Segment) bool { return segment.Kind == jsondoc.AnyDepth }):
		return nil, errors.New("with **, from and to may differ only in their last name, as in **.a to **.b")
	}
	m := &fieldMover{from: from, to: to, sharedSegmentCount: shared}
	return m.edit, nil
}

func newHeaderRenameEdit(from, to *field) edit {
	return func(w *workspace) error {
		if _, found := w.Record.Header(from.text); found {
			from.recordMatch(true)
			w.Record.DeleteHeader(to.text)
			for i, header := range w.Record.Headers {
				if header.Key == from.text {
					w.Record.Headers[i].Key = to.text
				}
			}
		}
		return nil
	}
}

// maxDottedRenames bounds the time per record, since renaming a dotted name scans its object for the new name.
const maxDottedRenames = 1000

func newInPlaceRenameEdit(from *field, name *jsondoc.Name) edit {
	oldName := &from.path[len(from.path)-1].Name
	return func(w *workspace) error {
		matches, err := from.findAll(w)
		if err != nil {
			return err
		}
		w.ClearMarks()
		dottedCount := 0
		for _, n := range matches.Nodes {
			if len(w.NameBytes(n)) == len(oldName.Text) {
				parent := w.Parent(n)
				if w.Mark(parent) {
					w.RemoveMembers(parent, name)
				}
				w.Rename(n, name)
				continue
			}
			dottedCount++
			if dottedCount > maxDottedRenames {
				return fmt.Errorf("%s matches more than %d dotted member names", from.text, maxDottedRenames)
			}
			if err := w.RenameSuffix(n, oldName, name); err != nil {
				return from.wrapError(err)
			}
		}
		return nil
	}
}

// fieldMover moves a field to another object. A scope is a node that the common prefix of the two paths matches.
type fieldMover struct {
	from, to           *field
	sharedSegmentCount int
	scopes             []jsondoc.Node
	// unmovedCount counts the remaining matches of from. A dotted name can match from outside every scope.
	unmovedCount int
}

func (m *fieldMover) edit(w *workspace) error {
	root, err := w.ContainerRoot(m.from.part)
	if root == 0 {
		return err
	}
	scopes, err := w.Find(root, m.from.path[:m.sharedSegmentCount])
	if err != nil {
		return m.from.wrapError(err)
	}
	m.scopes = append(m.scopes[:0], scopes.Nodes...)
	m.unmovedCount = 0
	if scopes.HasDottedName || m.from.path.HasWildcard() {
		matches, err := m.from.findAll(w)
		if err != nil {
			return err
		}
		m.unmovedCount = len(matches.Nodes)
	}
	for _, scope := range m.scopes {
		if err := m.moveWithinScope(w, scope); err != nil {
			return err
		}
	}
	if m.unmovedCount > 0 {
		return fmt.Errorf("%s is part of a dotted member name; to move it, write that name in double quotes",
			m.from.text)
	}
	return nil
}

func (m *fieldMover) moveWithinScope(w *workspace, scope jsondoc.Node) error {
	if w.Kind(scope) == jsondoc.Array && m.from.path[m.sharedSegmentCount].Kind == jsondoc.ByName {
		for element := range w.Children(scope) {
			if err := m.moveWithinScope(w, element); err != nil {
				return err
			}
		}
		return nil
	}
	path := m.from.path[m.sharedSegmentCount:]
	n, err := w.Lookup(scope, path)
	if err != nil {
		return m.from.wrapError(err)
	}
	duplicates, err := w.Find(scope, path)
	if n == 0 && len(duplicates.Nodes) > 0 && path.HasOnlyNames() {
		n = duplicates.Nodes[len(duplicates.Nodes)-1] // the field is only under an earlier duplicate of its parent
	}
	if n == 0 || err != nil {
		return m.from.wrapError(err)
	}
	m.from.recordMatch(true)
	m.unmovedCount -= len(duplicates.Nodes)
	moved := content{jsondoc.Object, w.Raw(n)} // stored as JSON, so that a string keeps its escapes
	for _, duplicate := range duplicates.Nodes {
		w.Remove(duplicate)
	}
	matchCount, err := setAtPath(w, scope, m.to.path[m.sharedSegmentCount:], moved)
	if err == nil && matchCount == 0 {
		err = errors.New("cannot be set inside an empty array")
	}
	return m.to.wrapError(err)
}
