package jsondoc

// initialSet is a filter over the first characters of an object's member names. A search skips an object that lacks
// an initial, and stops at the only member that has it. It has false positives, but no false negatives.
type initialSet struct{ present, repeated uint32 }

// computeInitialBit maps each letter to its own bit, regardless of case.
func computeInitialBit(tag uint16) uint32 { return 1 << (tag & 31) }

func (set initialSet) withTag(tag uint16) initialSet {
	bit := computeInitialBit(tag)
	if tag == escapedTag {
		bit = ^uint32(0)
	}
	return initialSet{present: set.present | bit, repeated: set.repeated | set.present&bit}
}

func (d *Document) addInitial(object Node, name *Name) {
	d.nodes[object].initials = d.nodes[object].initials.withTag(name.tag)
}

// findUniqueMember is the fast path of a search. It returns the member of object that has this name, unless another
// may match too as a duplicate, a dotted name or an escaped name. Zero means that the general search must decide.
func (d *Document) findUniqueMember(object Node, name *Name) (found Node) {
	nodes, tag := d.nodes, name.tag
	parent := &nodes[object]
	initialBit := computeInitialBit(tag)
	// An escaped member name sets all bits.
	if parent.kind != Object || parent.initials.present&initialBit == 0 || parent.initials.present == ^uint32(0) {
		return 0
	}
	isRepeated := parent.initials.repeated&initialBit != 0
	for n := parent.first; n != 0; {
		current, member := n, &nodes[n]
		n = member.next
		switch {
		case uint8(member.tag) != uint8(tag), member.flags&removed != 0:
		case member.tag == tag && found == 0:
			found = current
			if !isRepeated {
				n = 0
			}
		case member.tag == tag:
			return 0
		case int(member.nameEnd-member.name) > len(name.quoted) &&
			isSeparator(d.text[int(member.name)+1+len(name.Text)]):
			return 0
		}
	}
	if string(d.text[nodes[found].name:nodes[found].nameEnd]) != string(name.quoted) {
		return 0
	}
	return found
}

// findFirstCandidate returns the first member of object whose name may have the first character of name.
func (d *Document) findFirstCandidate(object Node, name *Name) Node {
	if d.nodes[object].initials.present&computeInitialBit(name.tag) == 0 {
		return 0
	}
	return d.findSiblingByInitial(d.nodes[object].first, uint8(name.tag))
}

// findNextCandidate continues findFirstCandidate after member n.
func (d *Document) findNextCandidate(object, n Node, name *Name) Node {
	if d.nodes[object].initials.repeated&computeInitialBit(name.tag) == 0 {
		return 0
	}
	return d.findSiblingByInitial(d.nodes[n].next, uint8(name.tag))
}

func (d *Document) findSiblingByInitial(n Node, initial uint8) Node {
	for n != 0 {
		member := &d.nodes[n]
		first := uint8(member.tag)
		if (first == initial || first == escapedTag) && member.flags&removed == 0 {
			break
		}
		n = member.next
	}
	return n
}

// findNamedSibling returns the first member from n on with this name, however it is escaped. It compares tags first.
func (d *Document) findNamedSibling(n Node, name *Name) Node {
	for nodes, tag := d.nodes, name.tag; n != 0; {
		member := &nodes[n]
		if (member.tag == tag || member.tag == escapedTag) && member.flags&removed == 0 && d.hasName(member, name) {
			return n
		}
		n = member.next
	}
	return 0
}
