package avro

import (
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// plan is the projection of a record, array or union of which only a part is selected. A nil plan converts its
// value whole.
type plan struct {
	fields   []selectedField // of a record
	trailing skipProgram     // the fields after the last of fields
	items    *plan           // of an array
	branches []*plan         // of a union
}

type selectedField struct {
	*field
	preceding skipProgram // the fields since the previous selected one
	index     int         // in the record
	member    jsondoc.Name
	plan      *plan
}

type planKey struct {
	*node
	selection string
}

type planCompiler struct {
	plans    map[planKey]*plan
	programs skipCompiler
}

func (n *node) Project(selection jsondoc.Selection, _ schema.UnknownFields) schema.Projection {
	c := planCompiler{make(map[planKey]*plan), make(skipCompiler)}
	if n.kind != kindRecord || c.compilePlan(n, selection) == nil {
		return nil
	}
	return &projection{root: n, rootPlan: c.compilePlan(n, selection)}
}

func (c planCompiler) compilePlan(n *node, selection jsondoc.Selection) *plan {
	if selection.IsWhole() {
		return nil
	}
	switch n.kind {
	case kindRecord:
		return c.compileRecord(n, selection)
	case kindArray:
		if n.items.mayBeArray() {
			return nil
		}
		items := c.compilePlan(n.items, selection.SelectElements())
		if items != nil {
			return &plan{items: items}
		}
	case kindUnion:
		branches := make([]*plan, len(n.branches))
		for i, b := range n.branches {
			if !b.isWrapped() {
				branches[i] = c.compilePlan(b.node, selection)
			}
		}
		if slices.ContainsFunc(branches, func(p *plan) bool { return p != nil }) {
			return &plan{branches: branches}
		}
	}
	return nil
}

func (c planCompiler) compileRecord(n *node, selection jsondoc.Selection) *plan {
	key := planKey{n, selection.Key()}
	if c.plans[key] != nil || len(c.plans) == schema.MaxProjectedTypes || n.needsAllFields(selection) {
		return c.plans[key]
	}
	p := new(plan)
	c.plans[key] = p
	var skipped skipProgram
	for i := range n.fields {
		f := &n.fields[i]
		member := selection.SelectMember(f.name)
		if isIgnored(f.node, member, make(map[planKey]bool)) {
			skipped.appendProgram(c.programs.compileType(f.node, len(member) > 0))
			continue
		}
		name, _ := jsondoc.NewName(f.name) // names in a schema are valid UTF-8
		p.fields = append(p.fields, selectedField{f, skipped, i, name, c.compilePlan(f.node, member)})
		skipped = skipProgram{}
	}
	p.trailing = skipped
	return p
}

func (n *node) needsAllFields(selection jsondoc.Selection) bool {
	return selection.ClassifyObject(n.fieldNames.Names()[:len(n.fields)], nil) == jsondoc.ReadsWhole
}

func (n *node) mayBeArray() bool {
	return n.kind == kindArray || slices.ContainsFunc(n.branches, func(b branch) bool { return b.kind == kindArray })
}

// isWrapped reports whether the JSON of the branch's value is inside an object that names the branch.
func (b branch) isWrapped() bool { return b.label != nil && b.kind != kindRecord }

// isIgnored reports whether selection is implicit for a value of the type n, and can find nothing in it but
// encoded strings, which a guarded skip program detects.
func isIgnored(n *node, selection jsondoc.Selection, visited map[planKey]bool) bool {
	if !selection.IsImplicit() {
		return false
	}
	key := planKey{n, selection.Key()}
	if len(selection) == 0 || visited[key] {
		return true
	}
	visited[key] = true
	switch n.kind {
	case kindRecord:
		isUsed := func(f field) bool { return !isIgnored(f.node, selection.SelectMember(f.name), visited) }
		return !n.needsAllFields(selection) && !slices.ContainsFunc(n.fields, isUsed)
	case kindUnion:
		isUsed := func(b branch) bool { return b.isWrapped() || !isIgnored(b.node, selection, visited) }
		return !slices.ContainsFunc(n.branches, isUsed)
	case kindArray:
		return !n.items.mayBeArray() && isIgnored(n.items, selection, visited)
	case kindMap:
		return false
	}
	return !slices.ContainsFunc(n.symbols, func(symbol string) bool { return jsondoc.MayEncodeMembers([]byte(symbol)) })
}
