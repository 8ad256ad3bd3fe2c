package protobuf

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// plan is the projection of a message of which only a part is selected. A nil plan converts its value whole.
type plan struct {
	*message
	selected []selectedField
	// isSelected is indexed by field, with one more element for unknown fields, which is true if steps would react
	// to them.
	isSelected []bool
	isGuarded  bool // an implicit search reaches a field that is not selected
}

type selectedField struct {
	*field
	index  int // in the message
	member jsondoc.Name
	plan   *plan // of the value, or of each element of a repeated field
	// stops is isSelected, and also true for all later fields, before which an absent value would be inserted.
	stops []bool
}

type planKey struct {
	*message
	selection string
}

type planCompiler map[planKey]*plan

// maxProjectedOneofs is the number of oneofs that fit in the bit set of projection.decodeFields.
const maxProjectedOneofs = 63

func (m *message) Project(selection jsondoc.Selection, unknown schema.UnknownFields) schema.Projection {
	root := make(planCompiler).compileMessage(m, selection)
	if root == nil {
		return nil
	}
	return &projection{root: root, scanner: scanner{unknownFields: unknown}}
}

func (c planCompiler) compileMessage(m *message, selection jsondoc.Selection) *plan {
	key := planKey{m, selection.Key()}
	if c[key] != nil || len(c) == schema.MaxProjectedTypes || m.wellKnown != ordinaryMessage {
		return c[key]
	}
	access := m.classifyAccess(selection)
	if access == jsondoc.ReadsWhole {
		return nil
	}
	p := &plan{message: m, isSelected: m.selectFields(selection)}
	p.isSelected = append(p.isSelected, access == jsondoc.ReadsUnknown)
	c[key] = p
	for i := range m.fields {
		f := &m.fields[i]
		if !p.isSelected[i] {
			p.isGuarded = p.isGuarded || len(selection.SelectMember(f.name)) > 0
			continue
		}
		name, _ := jsondoc.NewName(f.name) // names in a schema are valid UTF-8
		stops := slices.Concat(p.isSelected[:i], slices.Repeat([]bool{true}, len(p.isSelected)-i))
		p.selected = append(p.selected, selectedField{f, i, name, c.compileField(f, selection), stops})
	}
	return p
}

// compileField takes the selection of the message that declares f.
func (c planCompiler) compileField(f *field, selection jsondoc.Selection) *plan {
	selection = selection.SelectMember(f.name)
	if f.kind != protoreflect.MessageKind || f.isMap || selection.IsWhole() {
		return nil
	}
	if f.isRepeated {
		selection = selection.SelectElements()
	}
	return c.compileMessage(f.message, selection)
}

// selectFields returns whether each field must be decoded. That includes all members of a oneof if one is selected,
// since they exclude each other.
func (m *message) selectFields(selection jsondoc.Selection) []bool {
	isSelected := make([]bool, len(m.fields))
	selectedOneofs := make([]bool, m.oneofCount+1)
	for i := range m.fields {
		f := &m.fields[i]
		isSelected[i] = !isIgnored(f, selection.SelectMember(f.name), make(map[planKey]bool))
		selectedOneofs[f.oneofNumber] = selectedOneofs[f.oneofNumber] || isSelected[i]
	}
	for i, f := range m.fields {
		isSelected[i] = isSelected[i] || f.oneofNumber > 0 && selectedOneofs[f.oneofNumber]
	}
	return isSelected
}

func (m *message) classifyAccess(selection jsondoc.Selection) jsondoc.ObjectAccess {
	var optionalNames []string
	for _, f := range m.fields {
		if f.acceptsNull() {
			optionalNames = append(optionalNames, f.name)
		}
	}
	// A member that a step adds under an alias conflicts with the field of that alias.
	if m.oneofCount > maxProjectedOneofs || slices.ContainsFunc(m.fieldNames.ListAliases(), selection.HasName) {
		return jsondoc.ReadsWhole
	}
	return selection.ClassifyObject(m.fieldNames.Names()[:len(m.fields)], optionalNames)
}

// isIgnored reports whether selection is implicit for the value of f, and can find nothing in it but encoded
// strings and unknown fields, which a guarded scan detects.
func isIgnored(f *field, selection jsondoc.Selection, visited map[planKey]bool) bool {
	m := f.message
	key := planKey{m, selection.Key()}
	switch {
	case len(selection) == 0:
		return true
	case !selection.IsImplicit(), f.isMap:
		return false
	case f.enum != nil:
		mayEncodeMembers := func(symbol string) bool { return jsondoc.MayEncodeMembers([]byte(symbol)) }
		return !slices.ContainsFunc(slices.Collect(maps.Values(f.enum.names)), mayEncodeMembers)
	case m == nil, visited[key], m.wellKnown == wrapperType:
		return true
	case m.wellKnown == containerType, m.wellKnown == valueType:
		return false
	}
	visited[key] = true
	isUsed := func(inner field) bool { return !isIgnored(&inner, selection.SelectMember(inner.name), visited) }
	return m.classifyAccess(selection) != jsondoc.ReadsWhole && !slices.ContainsFunc(m.fields, isUsed)
}
