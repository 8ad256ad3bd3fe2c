package builtin

import (
	"fmt"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/transform"
	"github.com/kafkarelay/kafka-relay/transform/builtin/internal/fieldname"
	"github.com/kafkarelay/kafka-relay/transform/schema/connect"
)

type keepOptions struct {
	Fields  stringList `help:"Paths of fields, or names of headers."`
	Unknown string     `enum:"drop,report,fail" default:"drop" help:"The policy for a field that is not listed. report also removes it."`
}

// keepStep is one worker's keep step.
type keepStep struct {
	step          *builtinStep
	fields        []*field
	unknownPolicy string // "drop", "report" or "fail"
	redactor      fieldname.Redactor
	unlisted      []jsondoc.Node
}

func newKeepEdit(options keepOptions, s *builtinStep) (edit, error) {
	k := &keepStep{step: s, fields: s.addMemberFields(options.Fields.items...)}
	k.unknownPolicy = s.chooseOption("unknown", options.Unknown)
	if s.part == lazyrecord.Headers {
		return k.newHeaderEdit(), nil
	}
	s.setSearchMode(jsondoc.ModeKeep)
	s.schemaEdit = connect.KeepFields(s.listPaths())
	k.redactor = fieldname.NewRedactor(s.listPaths())
	return k.editJSON, nil
}

func (k *keepStep) newHeaderEdit() edit {
	isListed := newHeaderMatcher(k.fields)
	deleteUnlisted := newDeleteHeadersEdit(func(header transform.Header) bool { return !isListed(header) })
	if k.unknownPolicy == "drop" {
		return deleteUnlisted
	}
	return func(w *workspace) error {
		for _, header := range w.Record.Headers {
			if isListed(header) {
				continue
			}
			name := fieldname.AppendRedacted(w.emptyBuffer(), w.CopyString(header.Key), true)
			if err := k.handleUnknown(name, 0); err != nil {
				return err
			}
		}
		return deleteUnlisted(w)
	}
}

func (k *keepStep) editJSON(w *workspace) error {
	root, err := w.ContainerRoot(k.step.part)
	if root == 0 {
		return err
	}
	for _, f := range k.fields {
		matches, err := w.Search(root, &f.query)
		if err != nil {
			return f.wrapError(err)
		}
		f.recordMatch(len(matches.Nodes) > 0)
	}
	if k.unknownPolicy != "drop" {
		if err := k.checkUnlisted(w, root); err != nil {
			return err
		}
	}
	w.Prune(root)
	return nil
}

// checkUnlisted calls checkMembers for each object that has members that no field keeps.
func (k *keepStep) checkUnlisted(w *workspace, root jsondoc.Node) error {
	k.unlisted = w.AppendPrunable(k.unlisted[:0], root)
	for rest := k.unlisted; len(rest) > 0; {
		object := w.Parent(rest[0])
		count := slices.IndexFunc(rest, func(n jsondoc.Node) bool { return w.Parent(n) != object })
		if count < 0 {
			count = len(rest)
		}
		if err := k.checkMembers(w, root, rest[:count]); err != nil {
			return err
		}
		rest = rest[count:]
	}
	return nil
}

// checkMembers calls handleUnknown for members, which have the same parent. If the parent looks like a map, their
// names are record data, and are reported as a single *.
func (k *keepStep) checkMembers(w *workspace, root jsondoc.Node, members []jsondoc.Node) error {
	object := w.Parent(members[0])
	parent := k.redactor.AppendParentPath(w.emptyBuffer(), &w.Document, root, object)
	if w.MatchedAsMap(object) || object != root && len(members) >= step.MaxReportedFieldsPerParent {
		return k.handleUnknown(append(parent, '*'), len(parent))
	}
	for _, member := range members {
		if err := k.handleUnknown(k.redactor.AppendName(parent, w.NameBytes(member)), len(parent)); err != nil {
			return err
		}
	}
	return nil
}

func (k *keepStep) handleUnknown(path []byte, parentLength int) error {
	if k.unknownPolicy == "fail" {
		return fmt.Errorf("found the unknown field %s in the %s; list it in fields, or remove it in an earlier step",
			path, k.step.part)
	}
	k.step.counters.UnknownFields.Add(path, parentLength)
	return nil
}
