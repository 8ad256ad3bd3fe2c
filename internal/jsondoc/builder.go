package jsondoc

import "bytes"

// Builder adds a value to a Document piece by piece, with the same result as Parse but without scanning the text.
// The Document must not be edited between Begin and Finish or Discard. Each name is nil for a root or an element.
type Builder struct {
	document         *Document
	holder           Node
	parent, previous Node // the open container, and its last child so far
	depth            int
	// structure derives from seed and from each node so far, so that a SearchCache applies to the value.
	seed, structure structureID
}

// Begin starts a new value in document.
func (b *Builder) Begin(document *Document) {
	n := Node(len(document.nodes))
	document.nodes = append(document.nodes, node{kind: holder, start: uint32(len(document.text))})
	if b.seed == 0 {
		b.seed = newStructureID()
	}
	b.document, b.structure = document, b.seed
	b.holder, b.parent, b.previous, b.depth = n, n, 0, 0
}

// Len returns the length of the JSON so far.
func (b *Builder) Len() int { return len(b.document.text) - int(b.document.nodes[b.holder].start) }

// addChild appends a child to the open container, and the text that precedes its value.
func (b *Builder) addChild(name *Name, kind Kind) *node {
	d := b.document
	n := Node(len(d.nodes))
	d.nodes = append(d.nodes, node{})
	child := &d.nodes[n]
	text := d.text
	child.gap, child.parent, child.kind = uint32(len(text)), b.parent, kind
	if b.previous == 0 {
		d.nodes[b.parent].first = n
	} else {
		d.nodes[b.previous].next = n
		text = append(text, ',')
	}
	child.name = uint32(len(text))
	var nameHash uint64
	if name != nil {
		text = append(append(text, name.quoted...), ':')
		child.nameEnd, child.tag = uint32(len(text)-1), name.tag
		d.addInitial(b.parent, name)
		nameHash = name.hash
	}
	b.structure = b.structure.derive(editAdd, b.parent, nameHash)
	child.body, child.start = uint32(len(text)), uint32(len(text))
	d.text, b.previous = text, n
	return child
}

// Open adds an object or an array, which receives the following values until Close.
func (b *Builder) Open(name *Name, kind Kind) Node {
	b.addChild(name, kind)
	openingBracket := byte('[')
	if kind == Object {
		openingBracket = '{'
	}
	b.document.text = append(b.document.text, openingBracket)
	b.structure = b.structure.derive(editReplace, b.previous, uint64(kind))
	b.parent, b.previous = b.previous, 0
	b.depth++
	return b.parent
}

// Close completes the innermost open container.
func (b *Builder) Close() {
	d := b.document
	container := &d.nodes[b.parent]
	d.text = append(d.text, container.kind.closingBracket())
	container.end = uint32(len(d.text))
	b.parent, b.previous = container.parent, b.parent
	b.depth--
}

// AddString adds a string with the content text. It returns zero if text is not UTF-8.
func (b *Builder) AddString(name *Name, text []byte) Node {
	d := b.document
	child := b.addChild(name, String)
	var err error
	if d.text, err = AppendString(d.text, text); err != nil {
		return 0
	}
	child.end = uint32(len(d.text))
	if int(child.end-child.start) != len(text)+2 {
		child.flags = escaped
	}
	return b.previous
}

// AddJSON adds text, which must be valid JSON without white space. It returns zero if text exceeds a limit of Parse.
func (b *Builder) AddJSON(name *Name, text []byte) Node {
	d := b.document
	child := b.addChild(name, Number)
	d.text = append(d.text, text...)
	end := len(d.text)
	child.end = uint32(end)
	switch text[0] {
	case 'n':
		child.kind = Null
	case 't', 'f':
		child.kind = Boolean
	case '"':
		child.kind = String
		if bytes.IndexByte(text, '\\') >= 0 {
			child.flags = escaped
		}
	case '{':
		child.kind = Object
	case '[':
		child.kind = Array
	}
	if !child.kind.isContainer() {
		return b.previous
	}
	b.structure = 0
	d.text = appendPadding(d.text)
	_, status := d.parseChildren(b.previous, int(child.start)+1, b.depth+1)
	d.text = d.text[:end]
	if status != parseOK {
		return 0
	}
	return b.previous
}

// Finish returns the holder of the completed value, or zero if the Document has exceeded a limit of Parse.
func (b *Builder) Finish() Node {
	d := b.document
	if d.checkCapacity(0) != nil || len(d.nodes) > MaxValues {
		return 0
	}
	d.nodes[b.holder].body, d.nodes[b.holder].end = uint32(len(d.text)), uint32(len(d.text))
	if b.holder == shapeHolder {
		d.structure = b.structure
	}
	return b.holder
}

// Discard removes everything since Begin from the Document.
func (b *Builder) Discard() {
	d := b.document
	d.text, d.nodes = d.text[:d.nodes[b.holder].start], d.nodes[:b.holder]
}

// Restart is Discard followed by Begin.
func (b *Builder) Restart() {
	b.Discard()
	b.Begin(b.document)
}

// The following methods rely on edits appending their text after that of the original value.

// IsOriginal reports whether n, a child of a container that has not been replaced, is present and has not been
// replaced either. Its descendants may have changed.
func (d *Document) IsOriginal(n Node) bool {
	child := &d.nodes[n]
	return child.flags&removed == 0 && child.start == child.body && child.start < d.nodes[child.parent].end
}

// IsRemoved reports whether n has been removed from its parent.
func (d *Document) IsRemoved(n Node) bool { return d.nodes[n].flags&removed != 0 }

// HasNewNames reports whether a member of object, which has not been replaced, has been added or renamed.
func (d *Document) HasNewNames(object Node) bool {
	container := &d.nodes[object]
	if container.flags&dirty == 0 {
		return false
	}
	for n := container.first; n != 0; n = d.nodes[n].next {
		if d.nodes[n].name >= container.end {
			return true
		}
	}
	return false
}
