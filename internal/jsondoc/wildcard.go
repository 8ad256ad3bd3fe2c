package jsondoc

import (
	"bytes"
	"errors"
	"slices"
)

// The cost of a search is bounded, since each additional wildcard can multiply the number of visited values.
const (
	baseSearchCost    = 1_000_000
	searchCostPerByte = 4
)

var errSearchCost = errors.New("exceeds the search cost limit for this record; use fewer wildcards")

// typeMember names the record type of a decoded Avro union branch. It is schema, not data.
const typeMember = "@type"

// addCost adds to the cost of the search. It returns false, and fails the search, once that exceeds the limit.
func (s *search) addCost(cost int) bool {
	s.cost += cost
	if s.cost > baseSearchCost+searchCostPerByte*len(s.text) {
		s.err = errSearchCost
		return false
	}
	return true
}

// enterWildcard returns the scope to restore afterwards.
func (s *search) enterWildcard(kind SegmentKind) (outer scope) {
	outer = s.scope
	s.isInWildcard, s.dependsOnScalar = true, true
	s.cost++
	if kind == AnyDepth {
		s.isImplicit = true
		if s.isAdding() {
			s.mode = ModeFind
		}
	}
	return outer
}

// followAnyMember applies the * at path[0] to an object.
func (s *search) followAnyMember(object Node, path Path) {
	outer := s.enterWildcard(AnyMember)
	scratchLength := len(s.scratch)
	defer func() { s.scope, s.scratch = outer, s.scratch[:scratchLength] }()
	s.nodes[object].flags |= matchedAsMap
	hints := s.scanFormatHints(object)
	if hints.wrapper {
		s.checkConnectWrapper(object, path)
	}
	if hints.opaque {
		s.checkOpaque(object, path)
	}
	branch := s.findUnionBranch(object, path)
	if branch != 0 {
		s.followUnionBranch(branch, path)
		if len(path) == 1 && string(s.NameBytes(branch)) == "map" && s.Kind(branch) == Object {
			return // the entries are the members, and encode needs the branch name
		}
	}
	matchCount := len(s.matches)
	for n := s.FirstChild(object); n != 0 && s.addCost(1); n = s.NextSibling(n) {
		name := s.NameBytes(n)
		if string(name) == typeMember && s.mode != ModeKeep {
			continue
		}
		if len(path) > 1 {
			s.matchAtComponents(n, name, path)
		}
		s.follow(n, path[1:])
	}
	if hints.event && len(s.matches) == matchCount { // otherwise * has matched before and after
		s.checkChangeEvent(object, path)
	}
}

// followAnyDepth applies the ** at path[0]. ParsePath ensures that a name or nothing follows it.
func (s *search) followAnyDepth(n Node, path Path) {
	outer := s.enterWildcard(AnyDepth)
	if len(path) == 1 {
		s.addScalars(n)
	} else {
		s.descend(n, path)
	}
	s.scope = outer
}

// addScalars matches every scalar in the subtree of n.
func (s *search) addScalars(n Node) {
	kind := s.Kind(n)
	if !kind.isContainer() {
		s.addMatch(n)
		return
	}
	for child := s.FirstChild(n); child != 0 && s.addCost(1); child = s.NextSibling(child) {
		if kind == Array || string(s.NameBytes(child)) != typeMember {
			s.addScalars(child)
		}
	}
}

// descendObject is the inner loop of **.name. It visits every member, so it filters by tag and flags where it can.
func (s *search) descendObject(object Node, path Path) {
	name := &path[1].Name
	initial := uint8(name.tag)
	quotedLength := uint32(len(name.Text) + 2)
	count := 0
	mayBeOpaque := false
	for n := s.nodes[object].first; n != 0; count++ {
		member := &s.nodes[n]
		current := n
		n = member.next
		if member.flags&removed != 0 {
			continue
		}
		// A name can match only if it has the same initial, or is long enough to contain name after a dot.
		first := uint8(member.tag)
		if first == initial || first == escapedTag || member.nameEnd-member.name > quotedLength+1 {
			s.followAnyDepthMember(current, path)
		}
		mayBeOpaque = mayBeOpaque || first|0x20 == 'v' || first == unknownMember[0] || first == escapedTag
		if member.kind.isContainer() || member.kind == String && s.mayBeEncoded(member) {
			s.descend(current, path)
		}
	}
	if s.addCost(count) && mayBeOpaque {
		s.checkOpaque(object, path)
	}
}

func (s *search) followAnyDepthMember(member Node, path Path) {
	scratchLength := len(s.scratch)
	name := path[1].Name.Text
	text := s.NameBytes(member)
	if string(text) == name {
		s.follow(member, path[2:])
	} else if extendsName(text, name) || bytes.IndexByte(text, '.') >= 0 {
		s.matchAtComponents(member, text, path)
	}
	s.scratch = s.scratch[:scratchLength]
}

func (s *search) descendArray(array Node, path Path) {
	s.checkPair(array, path)
	parent := s.Parent(array)
	if s.Kind(s.FirstChild(array)) == Number && s.Kind(parent) == Object && string(s.NameBytes(array)) == dataMember {
		s.checkBuffer(parent, path)
	}
	for n := s.FirstChild(array); n != 0 && s.addCost(1); n = s.NextSibling(n) {
		element := &s.nodes[n]
		if element.kind.isContainer() || element.kind == String && s.mayBeEncoded(element) {
			s.descend(n, path)
		}
	}
}

// descend applies **.name to the subtree of n.
func (s *search) descend(n Node, path Path) {
	kind := s.nodes[n].kind
	switch {
	case s.err != nil:
	case kind == Object:
		s.descendObject(n, path)
	case kind == Array:
		s.descendArray(n, path)
	default:
		s.checkString(n, path)
	}
}

// removeNestedMatches drops the matches that are inside another, since an edit of the outer one would detach them.
// It also clears the selected flags.
func (s *search) removeNestedMatches() {
	if len(s.matches) > 1 && s.mode != ModeRename && s.mode != ModeKeep {
		s.matches = slices.DeleteFunc(s.matches, func(n Node) bool {
			isNested := s.isWithinSelected(s.Parent(n))
			if isNested {
				s.nodes[n].flags &^= selected
			}
			return isNested
		})
	}
	s.clearSelected()
}

func (d *Document) clearSelected() {
	for _, n := range d.matches {
		d.nodes[n].flags &^= selected
	}
}

// isWithinSelected reports whether n or one of its ancestors has the selected flag.
func (d *Document) isWithinSelected(n Node) bool {
	for n != 0 && d.nodes[n].flags&selected == 0 {
		n = d.nodes[n].parent
	}
	return n != 0
}
