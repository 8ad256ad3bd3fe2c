package avro

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// typeMember is the JSON member that names the record type of a union value. Unlike a wrapper object, it does not
// change the paths of the record's fields.
const typeMember = "@type"

// branch is one type of a union.
type branch struct {
	*node
	// label is the JSON that precedes the value of an ambiguous branch: typeMember for a record, and otherwise the
	// start of a wrapper such as `{"long":`. It is nil if the JSON kind identifies the branch.
	label []byte
}

// getJSONKinds returns the JSON kinds that values of n can have, as a bit set.
func (n *node) getJSONKinds() (kinds uint8) {
	switch {
	case n.kind == kindNull:
		return 1 << jsondoc.Null
	case n.kind == kindBoolean:
		return 1 << jsondoc.Boolean
	case n.kind == kindInt, n.kind == kindLong, n.isDecimal:
		return 1 << jsondoc.Number
	case n.kind == kindFloat, n.kind == kindDouble:
		return 1<<jsondoc.Number | 1<<jsondoc.String // NaN and the infinities are strings
	case n.kind == kindArray:
		return 1 << jsondoc.Array
	case n.kind == kindMap, n.kind == kindRecord:
		return 1 << jsondoc.Object
	}
	return 1 << jsondoc.String
}

// labelAmbiguousBranches sets the label of each branch that shares a JSON kind with another branch.
// A string is never wrapped, so that text steps apply to it.
func labelAmbiguousBranches(branches []branch) {
	var seen, shared uint8
	for _, b := range branches {
		shared |= seen & b.getJSONKinds()
		seen |= b.getJSONKinds()
	}
	if shared != 0 {
		shared |= 1 << jsondoc.Object // wrappers are objects
	}
	for i, b := range branches {
		name, _ := jsondoc.AppendString(nil, []byte(b.name)) // names in a schema are valid UTF-8
		switch {
		case b.getJSONKinds()&shared == 0, b.kind == kindString:
		case b.kind == kindRecord:
			branches[i].label = slices.Concat([]byte(`,"`+typeMember+`":`), name)
		default:
			branches[i].label = slices.Concat([]byte("{"), name, []byte(":"))
		}
	}
}

func (d *decoder) decodeUnion(n *node, depth int) error {
	index, err := d.readIndex(len(n.branches))
	if err != nil {
		return err
	}
	b := &n.branches[index]
	switch {
	case b.label == nil:
		return d.decodeValue(b.node, depth)
	case b.kind == kindRecord:
		return d.decodeRecord(b.node, b.label, depth+1)
	}
	d.out = append(d.out, b.label...)
	err = d.decodeValue(b.node, depth+1)
	d.out = append(d.out, '}')
	return err
}

func (e *encoder) encodeUnion(n *node, value jsondoc.Node) error {
	start := len(e.out)
	encodeBranch := func(index int, value jsondoc.Node) error {
		e.out = binary.AppendVarint(e.out[:start], int64(index))
		return e.encodeValue(n.branches[index].node, value)
	}
	kind := e.Kind(value)
	if kind == jsondoc.Object {
		index, inner := e.findObjectBranch(n, value)
		if index >= 0 {
			return encodeBranch(index, inner)
		}
		return schema.Mismatchf(`is an object that does not match exactly one of %s; name the branch, as in `+
			`{"long": 0} or {"%s": "a.Record"}, and list that member in any keep step`,
			n.formatBranchNames(), typeMember)
	}
	// Unlabeled branches take precedence. Labeled ones accept unwrapped values in JSON that was not decoded from Avro.
	var lastErr error
	for _, isLabeled := range [...]bool{false, true} {
		for index := range n.branches {
			b := &n.branches[index]
			if b.getJSONKinds()&(1<<kind) != 0 && isLabeled == (b.label != nil) && !n.hasWiderBranch(b) {
				lastErr = encodeBranch(index, value)
				if lastErr == nil {
					return nil
				}
			}
		}
	}
	if lastErr != nil {
		return lastErr
	}
	for index := 0; kind == jsondoc.String && index < len(n.branches); index++ { // a quoted number
		if n.branches[index].getJSONKinds() == 1<<jsondoc.Number && encodeBranch(index, value) == nil {
			return nil
		}
	}
	return schema.NewKindError(e.Document, value, n.formatBranchNames())
}

// findObjectBranch returns the index of the branch of n for object, or -1, and the value without its wrapper.
// It compares only names, because trying to encode each record branch could take exponential time.
func (e *encoder) findObjectBranch(n *node, object jsondoc.Node) (index int, value jsondoc.Node) {
	isObject := func(b branch) bool { return b.getJSONKinds() == 1<<jsondoc.Object }
	index = slices.IndexFunc(n.branches, isObject)
	if index >= 0 && n.branches[index].label == nil {
		return index, object
	}
	first := e.FirstChild(object)
	for member := first; member != 0; member = e.NextSibling(member) {
		if string(e.RawName(member)) == typeMember {
			name, _ := e.Text(member)
			isNamedRecord := func(b branch) bool { return b.kind == kindRecord && b.name == string(name) }
			return slices.IndexFunc(n.branches, isNamedRecord), object
		}
	}
	if first != 0 && e.NextSibling(first) == 0 {
		index = slices.IndexFunc(n.branches, func(b branch) bool { return b.name == string(e.RawName(first)) })
		if index >= 0 {
			return index, first
		}
	}
	// Without typeMember, exactly one record must accept all members: the wrong record would change their meaning.
	acceptsAllMembers := func(b branch) bool {
		_, err := b.fieldNames.MatchMembers(nil, e.Document, object)
		return b.kind == kindRecord && err == nil
	}
	index = slices.IndexFunc(n.branches, acceptsAllMembers)
	if index < 0 {
		return slices.IndexFunc(n.branches, func(b branch) bool { return b.kind == kindMap }), object
	}
	if slices.ContainsFunc(n.branches[index+1:], acceptsAllMembers) {
		return -1, 0
	}
	return index, object
}

// hasWiderBranch reports whether candidate is a float and n also has a double, which rounds an unwrapped number less.
func (n *node) hasWiderBranch(candidate *branch) bool {
	return candidate.kind == kindFloat &&
		slices.ContainsFunc(n.branches, func(b branch) bool { return b.kind == kindDouble })
}

func (n *node) isNullable() bool {
	return n.kind == kindNull || slices.ContainsFunc(n.branches, func(b branch) bool { return b.kind == kindNull })
}

func (n *node) formatBranchNames() string {
	var names []string
	for _, b := range n.branches {
		names = append(names, b.name)
	}
	return "[" + strings.Join(names, ", ") + "]"
}
