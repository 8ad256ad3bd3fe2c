// Package jsondoc edits JSON without decoding it. Parsing records the offsets of each value in a node, edits modify
// the nodes, and encoding copies all other bytes unchanged. A reused Document does not allocate.
//
// A Document is not safe for concurrent use. No error quotes the JSON, which is record data. Error messages have no
// subject, such as "is not valid JSON": the caller prefixes them with the path or with the part of the record.
package jsondoc

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"iter"
	"slices"
)

// Kind is the type of a JSON value.
type Kind uint8

// The kinds of value.
const (
	Null Kind = iota
	Boolean
	Number
	String
	Object
	Array
	holder // the parent of a root, so that a root can be replaced like any other value
)

func (k Kind) String() string {
	return [...]string{"null", "a boolean", "a number", "a string", "an object", "an array", "a document"}[k]
}

func (k Kind) isContainer() bool { return k >= Object }

func (k Kind) closingBracket() byte {
	if k == Object {
		return '}'
	}
	return ']'
}

// Node is the index of a value in a Document, valid until Reset. The zero Node means no value.
type Node int32

// node holds offsets into Document.text. The text of a child consists of these consecutive ranges:
//
//	[gap, name)      the preceding comma and white space
//	[name, nameEnd)  the quoted name, if it is a member
//	[nameEnd, body)  the colon and white space
//
// The original value begins at body. An edit may point start and end to appended text instead.
type node struct {
	gap, name, nameEnd, body uint32
	start, end               uint32 // of the current value
	parent, first, next      Node
	initials                 initialSet // of an object's member names
	tag                      uint16     // of the name; see computeTag
	kind                     Kind
	flags                    flags
}

type flags uint8

const (
	dirty   flags = 1 << iota // a descendant has changed, so the text cannot be copied in one piece
	escaped                   // the string has a backslash
	removed
	kept         // see Prune
	onPath       // see Prune
	selected     // by the current search
	marked       // see Mark
	matchedAsMap // see MatchedAsMap
)

// Document holds any number of parsed texts. Its zero value is ready after Reset.
type Document struct {
	text    []byte // copies of the parsed texts, and the text that edits have appended
	nodes   []node
	scratch []byte // decoded strings and encoded values, valid until Reset
	matches []Node // the matches of the current search

	marks       []Node             // see Mark
	unreachable []unreachableValue // empty between searches

	structure structureID // set by ParseCached, and derived by each edit
	additions []addition  // by the current search
	traversed []Node      // by the current search, in ModeKeep

	inputBytes, growthLimit int // see LimitGrowth
}

// Reset discards all nodes. It also releases the storage if an unusually large record has grown it.
func (d *Document) Reset() {
	const maxRetainedBytes, maxRetainedNodes = 8 << 20, 1 << 18
	if cap(d.text) > maxRetainedBytes || cap(d.nodes) > maxRetainedNodes {
		*d = Document{}
	}
	d.text, d.scratch, d.marks = d.text[:0], d.scratch[:0], d.marks[:0]
	d.nodes = append(d.nodes[:0], node{})
	d.structure = 0
}

// Kind returns the type of n, which is Null for the zero Node.
func (d *Document) Kind(n Node) Kind { return d.nodes[n].kind }

// CheckContainer returns an error if n is a string, number or boolean, in which a path cannot match.
func (d *Document) CheckContainer(n Node) error {
	kind := d.Kind(n)
	if kind != Null && !kind.isContainer() {
		return fmt.Errorf("is %s, which has no fields", kind)
	}
	return nil
}

// FirstChild returns an object's first member or an array's first element.
func (d *Document) FirstChild(n Node) Node { return d.skipRemoved(d.nodes[n].first) }

// NextSibling returns the member or element after n.
func (d *Document) NextSibling(n Node) Node { return d.skipRemoved(d.nodes[n].next) }

// Children yields an object's members or an array's elements. The loop body may remove the current child.
func (d *Document) Children(parent Node) iter.Seq[Node] {
	return func(yield func(Node) bool) {
		for child := d.FirstChild(parent); child != 0 && yield(child); {
			child = d.NextSibling(child)
		}
	}
}

// CountChildren returns the number of an object's members or an array's elements.
func (d *Document) CountChildren(parent Node) (count int) {
	for child := d.FirstChild(parent); child != 0; child = d.NextSibling(child) {
		count++
	}
	return count
}

// Parent returns the object, array or holder that contains n.
func (d *Document) Parent(n Node) Node { return d.nodes[n].parent }

// skipRemoved returns the first of n and its following siblings that has not been removed.
func (d *Document) skipRemoved(n Node) Node {
	for d.nodes[n].flags&removed != 0 {
		n = d.nodes[n].next
	}
	return n
}

// escapedTag is the tag of a name with a backslash, which must be decoded before it is compared.
const escapedTag = 0

// computeTag packs a quoted name's length and first character, so that most comparisons need not read the name.
func computeTag(quotedLength int, initial byte) uint16 {
	return uint16(quotedLength)<<8 | uint16(initial)
}

func (d *Document) hasName(member *node, name *Name) bool {
	quoted := d.text[member.name:member.nameEnd]
	if member.tag != escapedTag {
		return string(quoted[1:len(quoted)-1]) == name.Text
	}
	decoded, _ := jsontext.AppendUnquote(d.scratch, quoted)
	isEqual := string(decoded[len(d.scratch):]) == name.Text
	d.scratch = decoded[:len(d.scratch)]
	return isEqual
}

// RawName returns the name of member n as written, without the quotes.
func (d *Document) RawName(n Node) []byte { return d.text[d.nodes[n].name+1 : d.nodes[n].nameEnd-1] }

// NameBytes returns the name of member n with its escapes decoded. The caller must not modify it.
func (d *Document) NameBytes(n Node) []byte {
	member := &d.nodes[n]
	if member.tag == escapedTag {
		return d.unquote(d.text[member.name:member.nameEnd])
	}
	return d.text[member.name+1 : member.nameEnd-1]
}

// unquote decodes a JSON string into scratch, and replaces invalid Unicode by U+FFFD.
func (d *Document) unquote(quoted []byte) []byte {
	start := len(d.scratch)
	d.scratch, _ = jsontext.AppendUnquote(d.scratch, quoted)
	return d.scratch[start:]
}

// Mark marks n, and reports whether it was unmarked, so that overlapping paths can edit each value once.
func (d *Document) Mark(n Node) (isNew bool) {
	if d.nodes[n].flags&marked != 0 {
		return false
	}
	d.nodes[n].flags |= marked
	d.marks = append(d.marks, n)
	return true
}

// ClearMarks undoes every Mark.
func (d *Document) ClearMarks() {
	for _, n := range d.marks {
		d.nodes[n].flags &^= marked
	}
	d.marks = d.marks[:0]
}

// Member returns the member of object with this name. Among duplicates it returns the last, as most parsers do.
func (d *Document) Member(object Node, name *Name) (last Node) {
	if d.Kind(object) != Object {
		return 0
	}
	n := d.findNamedSibling(d.findFirstCandidate(object, name), name)
	for n != 0 {
		last = n
		n = d.findNamedSibling(d.findNextCandidate(object, n, name), name)
	}
	return last
}

// FindMember is Member for a name that has not been prepared with NewName.
func (d *Document) FindMember(object Node, name string) (last Node) {
	if d.Kind(object) != Object {
		return 0
	}
	for n := d.FirstChild(object); n != 0; n = d.NextSibling(n) {
		if string(d.NameBytes(n)) == name {
			last = n
		}
	}
	return last
}

// Raw returns n as JSON. The caller must not modify it.
func (d *Document) Raw(n Node) []byte {
	value := &d.nodes[n]
	if value.flags&dirty == 0 {
		return d.text[value.start:value.end:value.end]
	}
	start := len(d.scratch)
	d.scratch = d.appendValue(d.scratch, n)
	return d.scratch[start:]
}

// ErrInvalidUnicode is returned if bytes cannot be converted to or from a JSON string without loss.
var ErrInvalidUnicode = errors.New("is not valid Unicode text")

// Text returns the content of a string, and any other value as JSON. The caller must not modify it.
func (d *Document) Text(n Node) ([]byte, error) {
	raw := d.Raw(n)
	value := &d.nodes[n]
	switch {
	case value.kind != String:
		return raw, nil
	case value.flags&escaped == 0:
		return raw[1 : len(raw)-1], nil
	}
	start := len(d.scratch)
	var err error
	if d.scratch, err = jsontext.AppendUnquote(d.scratch, raw); err != nil {
		return nil, ErrInvalidUnicode
	}
	return d.scratch[start:], nil
}

// Allocate returns an empty slice of capacity size, which is valid until Reset.
func (d *Document) Allocate(size int) []byte {
	start := len(d.scratch)
	d.scratch = slices.Grow(d.scratch, size)[:start+size]
	return d.scratch[start : start : start+size]
}

// CopyString returns text as bytes that are valid until Reset. The result is never nil.
func (d *Document) CopyString(text string) []byte {
	start := len(d.scratch)
	d.scratch = append(append(d.scratch, text...), 0)
	return d.scratch[start : start+len(text)]
}
