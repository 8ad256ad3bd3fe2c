package jsondoc

// IsChanged reports whether any value in a parsed text has been edited.
func (d *Document) IsChanged(holderNode Node) bool { return d.nodes[holderNode].flags&dirty != 0 }

// MarkChanged makes IsChanged true, for a parsed text that replaces another.
func (d *Document) MarkChanged(holderNode Node) { d.nodes[holderNode].flags |= dirty }

// encoder merges adjacent ranges of the text into one copy.
type encoder struct {
	text, out []byte
	nodes     []node
	from, to  uint32 // the range of text that has not been copied yet
}

func (d *Document) appendValue(out []byte, n Node) []byte {
	e := encoder{text: d.text, nodes: d.nodes, out: out}
	e.encodeValue(&d.nodes[n])
	e.flush()
	return e.out
}

func (e *encoder) flush() { e.out = append(e.out, e.text[e.from:e.to]...) }

func (e *encoder) copyRange(from, to uint32) {
	if from != e.to {
		e.flush()
		e.from = from
	}
	e.to = to
}

func (e *encoder) encodeValue(value *node) {
	switch {
	case value.flags&dirty == 0:
		e.copyRange(value.start, value.end)
	case value.kind == holder:
		root := &e.nodes[value.first]
		e.copyRange(value.start, root.body)
		e.encodeValue(root)
		e.copyRange(value.body, value.end)
	default:
		e.encodeContainer(value)
	}
}

func (e *encoder) encodeContainer(container *node) {
	nodes := e.nodes
	n := container.first
	for nodes[n].flags&removed != 0 {
		n = nodes[n].next
	}
	isEmpty := n == 0
	if isEmpty {
		e.copyRange(container.start, container.start+1)
	} else {
		spaceEnd, _ := peekToken(e.text, int(container.start+1))
		e.copyRange(container.start, uint32(spaceEnd))
	}
	// The first remaining child omits its comma. No other lacks one, since no edit inserts before a child.
	for from := nodes[n].name; n != 0; from = nodes[n].gap {
		child := &nodes[n]
		if child.flags&removed == 0 {
			e.copyRange(from, child.body)
			if child.flags&dirty == 0 {
				e.copyRange(child.start, child.end)
			} else {
				e.encodeContainer(child)
			}
		}
		n, e.to = skipUnchanged(nodes, child.next, e.to)
	}
	closingBracket := container.end - 1
	for !isEmpty && isSpace(e.text[closingBracket-1]) {
		closingBracket--
	}
	e.copyRange(closingBracket, container.end)
}

// skipUnchanged passes the siblings from n on whose text continues the range that ends at end.
// It returns the first other sibling, and the new end.
func skipUnchanged(nodes []node, n Node, end uint32) (Node, uint32) {
	for n != 0 {
		child := &nodes[n]
		if child.gap != end || child.start != child.body || child.flags&(dirty|removed) != 0 {
			break
		}
		n, end = child.next, child.end
	}
	return n, end
}
