package jsondoc

import (
	"encoding/binary"
	"encoding/json/jsontext"
	"hash/fnv"
	"slices"
)

// Name is a member name, prepared for comparison and for writing.
type Name struct {
	Text   string
	quoted []byte
	tag    uint16
	hash   uint64 // of quoted
}

// NewName quotes text once, so that edits need not.
func NewName(text string) (Name, error) {
	quoted, err := AppendString(nil, []byte(text))
	name := newQuotedName(quoted, len(text))
	name.Text = text
	return name, err
}

// newQuotedName returns a Name without Text. quoted is the result of AppendString for textLength bytes.
func newQuotedName(quoted []byte, textLength int) Name {
	hash := fnv.New64a()
	hash.Write(quoted)
	name := Name{quoted: quoted, tag: escapedTag, hash: hash.Sum64()}
	if len(quoted) == textLength+2 {
		name.tag = computeTag(len(quoted), quoted[1])
	}
	return name
}

// Quoted returns the name as a JSON string.
func (n Name) Quoted() []byte { return n.quoted }

// AppendString appends text as a JSON string.
func AppendString(out, text []byte) ([]byte, error) {
	if isPlainASCII(text) {
		return append(append(append(out, '"'), text...), '"'), nil
	}
	out, err := jsontext.AppendQuote(out, text)
	if err != nil {
		return out, ErrInvalidUnicode
	}
	return out, nil
}

// isPlainASCII is the fast path for text that needs no escapes, such as a hash.
func isPlainASCII(text []byte) bool {
	if len(text) < 8 {
		return !slices.ContainsFunc(text, func(c byte) bool { return c-' ' >= 0x60 || c == '"' || c == '\\' })
	}
	flagBytes := func(word uint64) uint64 { return findSpecialByte(word) | word }
	found := flagBytes(binary.LittleEndian.Uint64(text[len(text)-8:]))
	for ; len(text) > 8; text = text[8:] {
		found |= flagBytes(binary.LittleEndian.Uint64(text))
	}
	return found&highBits == 0
}

// markAncestorsDirty sets the dirty flag of all ancestors of n.
func (d *Document) markAncestorsDirty(n Node) {
	for n = d.nodes[n].parent; n != 0 && d.nodes[n].flags&dirty == 0; n = d.nodes[n].parent {
		d.nodes[n].flags |= dirty
	}
}

// Remove removes a member or element from its parent. NextSibling remains valid for it, so a loop can continue.
func (d *Document) Remove(n Node) {
	d.nodes[n].flags |= removed
	d.structure = d.structure.derive(editRemove, n, 0)
	d.markAncestorsDirty(n)
}

// RemoveMembers removes all members of object with this name.
func (d *Document) RemoveMembers(object Node, name *Name) {
	n := d.findNamedSibling(d.findFirstCandidate(object, name), name)
	for n != 0 {
		d.Remove(n)
		n = d.findNamedSibling(d.findNextCandidate(object, n, name), name)
	}
}

// Move replaces the value of n by that of from, which must not be used afterwards.
func (d *Document) Move(n, from Node) {
	const valueFlags = dirty | escaped
	to, source := &d.nodes[n], &d.nodes[from]
	if source.kind.isContainer() {
		d.structure = 0
	} else if to.kind.isContainer() {
		d.structure = d.structure.derive(editReplace, n, 0)
	}
	to.kind, to.start, to.end, to.first = source.kind, source.start, source.end, source.first
	to.initials = source.initials
	to.flags = to.flags&^valueFlags | source.flags&valueFlags
	for child := to.first; child != 0; child = d.nodes[child].next {
		d.nodes[child].parent = n
	}
	d.markAncestorsDirty(n)
}

// SetJSON replaces the value of n by text, which is JSON.
func (d *Document) SetJSON(n Node, text []byte) error {
	holderNode, err := d.Parse(text)
	if err != nil {
		return err
	}
	d.Move(n, d.FirstChild(holderNode))
	if d.nodes[n].first == 0 {
		d.nodes = d.nodes[:holderNode] // free the nodes of a scalar, so that edits do not count against MaxValues
	}
	return nil
}

// SetString replaces the value of n by a string with the content text.
func (d *Document) SetString(n Node, text []byte) (err error) {
	start := len(d.text)
	if err = d.checkCapacity(len(text)); err != nil {
		return err
	}
	if d.text, err = AppendString(d.text, text); err != nil {
		return err
	}
	value := &d.nodes[n]
	if value.kind.isContainer() {
		d.structure = d.structure.derive(editReplace, n, 0)
	}
	value.kind, value.start, value.end, value.first = String, uint32(start), uint32(len(d.text)), 0
	value.flags &^= dirty | escaped
	if len(d.text)-start != len(text)+2 {
		value.flags |= escaped
	}
	d.markAncestorsDirty(n)
	return nil
}

// Rename changes the name of member n, and preserves its position and the white space around it.
func (d *Document) Rename(n Node, name *Name) {
	member := &d.nodes[n]
	gap := len(d.text)
	d.text = append(d.text, d.text[member.gap:member.name]...)
	start := len(d.text)
	d.text = append(append(d.text, name.quoted...), d.text[member.nameEnd:member.body]...)
	member.gap, member.name = uint32(gap), uint32(start)
	member.nameEnd, member.body = uint32(start+len(name.quoted)), uint32(len(d.text))
	member.tag = name.tag
	d.addInitial(member.parent, name)
	d.structure = d.structure.derive(editRename, n, name.hash)
	d.markAncestorsDirty(n)
}

// AddMember appends a member with the value null to object.
func (d *Document) AddMember(object Node, name *Name) Node {
	return d.addMemberAfter(object, d.findLastChild(object), name)
}

// findLastChild does not skip removed children.
func (d *Document) findLastChild(container Node) (last Node) {
	for n := d.nodes[container].first; n != 0; n = d.nodes[n].next {
		last = n
	}
	return last
}

// addMemberAfter is AddMember, given the result of findLastChild as previous.
func (d *Document) addMemberAfter(object, previous Node, name *Name) Node {
	gap := uint32(len(d.text))
	d.text = append(append(append(d.text, ','), name.quoted...), ":null"...)
	n := Node(len(d.nodes))
	nameEnd := gap + 1 + uint32(len(name.quoted))
	d.nodes = append(d.nodes, node{
		gap: gap, name: gap + 1, nameEnd: nameEnd, body: nameEnd + 1, start: nameEnd + 1, end: uint32(len(d.text)),
		parent: object, tag: name.tag,
	})
	d.addInitial(object, name)
	if previous == 0 {
		d.nodes[object].first = n
	} else {
		d.nodes[previous].next = n
	}
	d.structure = d.structure.derive(editAdd, n, name.hash).derive(editAdd, object, 0)
	d.markAncestorsDirty(n)
	return n
}
