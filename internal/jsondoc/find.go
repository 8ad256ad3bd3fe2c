package jsondoc

import (
	"errors"
	"fmt"
)

// Mode is the purpose of a search.
type Mode uint8

// The modes. Only ModeRename and ModeKeep return a match that is a descendant of another match.
const (
	ModeFind Mode = iota
	// ModeRedact also matches dotted names that extend the path: user matches a member named user.ssn.
	ModeRedact
	ModeRename
	// ModeKeep marks the matches for Prune.
	ModeKeep
	// ModeAdd adds missing members as null, together with their parent objects.
	ModeAdd
	// ModeOverwrite is ModeAdd, but fails if the old value would remain in a container that the path cannot enter.
	ModeOverwrite
	modeLookup
)

// Query is the input of Search.
type Query struct {
	Path Path
	Mode Mode
	// SiblingPaths are the paths that receive the same edit. A container that Path cannot enter is not an error
	// if they match the data in it, as payload.ssn does for ssn.
	SiblingPaths []Path
	// Cache is optional. With one, the other fields must not change after the first search.
	Cache *SearchCache
}

// Matches is the result of a search. Nodes is read-only, and valid until the next search.
type Matches struct {
	Nodes []Node
	// HasMissingMember is set if some object along the path lacked the named member.
	// Null, an empty array and values below a wildcard do not count.
	HasMissingMember bool
	// HasDottedName is set if the search visited a member whose name extends one of the path's names after a dot.
	HasDottedName bool
}

// search is the state of one search. It prefers false matches to misses, so that no data layout hides a field: a name
// matches all duplicate members, and is applied to each element of an array; [*] and [0] match a value that is not in
// an array.
type search struct {
	*Document
	scope
	isIncomplete, hasDottedName bool
	dependsOnScalar             bool // the result may differ for a text of the same shape
	cost                        int  // positive once a wildcard has been entered; see addCost
	err                         error
}

// scope is the state that applies to one subtree.
type scope struct {
	mode         Mode
	isInWildcard bool            // below * or **
	isImplicit   bool            // below a member that no segment of the path names
	probedFormat containerFormat // if set, matches are reported as unreachable for this reason
}

// Find is Search in ModeFind.
func (d *Document) Find(n Node, path Path) (Matches, error) { return d.Search(n, &Query{Path: path}) }

// Search returns each value that query.Path matches from n, once.
// It fails if the path may match inside a container that it cannot enter.
func (d *Document) Search(n Node, query *Query) (Matches, error) {
	if n == shapeRoot && d.structure != 0 && query.Cache != nil {
		return d.searchCached(query)
	}
	matches, _, err := d.searchUncached(n, query)
	return matches, err
}

func (d *Document) searchUncached(n Node, query *Query) (_ Matches, dependsOnScalar bool, _ error) {
	d.matches, d.additions, d.traversed = d.matches[:0], d.additions[:0], d.traversed[:0]
	s := search{Document: d}
	s.mode = query.Mode
	s.follow(n, query.Path)
	if s.cost > 0 {
		s.removeNestedMatches()
	}
	if len(d.unreachable) > 0 {
		s.checkUnreachable(n, query.SiblingPaths)
	}
	if query.Mode == ModeKeep {
		d.markKept(d.matches)
	}
	matches := Matches{Nodes: d.matches, HasMissingMember: s.isIncomplete, HasDottedName: s.hasDottedName}
	return matches, s.dependsOnScalar, s.err
}

func (s *search) addMatch(n Node) {
	switch {
	case s.probedFormat != 0:
		s.addUnreachable(n, s.probedFormat)
	case !s.isInWildcard:
		s.matches = append(s.matches, n)
	case s.nodes[n].flags&selected == 0:
		s.nodes[n].flags |= selected
		s.matches = append(s.matches, n)
	}
}

func (s *search) setIncomplete() { s.isIncomplete = s.isIncomplete || !s.isInWildcard }

func (s *search) isAdding() bool { return s.mode == ModeAdd || s.mode == ModeOverwrite }

// follow matches path from n.
func (s *search) follow(n Node, path Path) {
	for index := range path {
		kind := s.nodes[n].kind
		if s.mode == ModeKeep && !s.isImplicit && (kind.isContainer() || kind == Null) {
			s.markTraversed(n)
		}
		var member Node
		if path[index].Kind == ByName {
			member = s.findUniqueMember(n, &path[index].Name)
		}
		if member == 0 {
			s.followSegment(n, path[index:])
			return
		}
		n = member
	}
	s.addMatch(n)
}

// followSegment is the general case of follow, for a path that is not empty.
func (s *search) followSegment(n Node, path Path) {
	segment := &path[0]
	kind := s.nodes[n].kind
	s.dependsOnScalar = s.dependsOnScalar || !kind.isContainer()
	switch {
	case kind == Object && segment.Kind == ByName:
		s.followName(n, path)
	case segment.Kind == AnyDepth:
		s.followAnyDepth(n, path)
	case kind == Array:
		s.followElements(n, path)
	case kind == Object && segment.Kind == AnyMember:
		s.followAnyMember(n, path)
	case kind == Null:
		s.followNull(n, path)
	case kind == Object && segment.Kind == AnyElement && s.isIndexedObject(n, path[1:]):
		s.followElements(n, path)
	case segment.matchesNonArray() && s.mode != modeLookup:
		s.follow(n, path[1:])
	case kind == Object:
		s.followMissing(n, path)
	case s.isAdding() && segment.Kind == ByName && !s.isInWildcard:
		s.err = fmt.Errorf("reaches %s", kind)
	default:
		s.checkString(n, path)
		s.setIncomplete()
	}
}

func (s *search) followName(object Node, path Path) {
	name := &path[0].Name
	wasIncomplete := s.isIncomplete
	var matched, dotted bool
	for n := s.findFirstCandidate(object, name); n != 0; n = s.findNextCandidate(object, n, name) {
		text := s.NameBytes(n)
		switch {
		case string(text) != name.Text:
			dotted = dotted || extendsName(text, name.Text)
		case s.mode != modeLookup || s.findNamedSibling(s.nodes[n].next, name) == 0:
			matched = true
			s.follow(n, path[1:])
		}
	}
	if dotted && s.followDottedMembers(object, path, wasIncomplete) {
		return
	}
	if !matched {
		s.followMissing(object, path)
	}
}

// followMissing handles an object that has no member for the first segment of path.
func (s *search) followMissing(object Node, path Path) {
	branch := s.findUnionBranch(object, path)
	if branch != 0 && s.followUnionBranch(branch, path) {
		return
	}
	if s.mode != ModeAdd {
		s.checkFormats(object, path)
	}
	if s.isAdding() && s.err == nil && path.HasOnlyNames() {
		outer := s.scope
		s.isInWildcard = false // a new member can be matched only once, and its null must become an object
		added := addition{object: object, previous: s.findLastChild(object), name: &path[0].Name}
		s.additions = append(s.additions, added)
		s.follow(s.addMemberAfter(added.object, added.previous, added.name), path[1:])
		s.scope = outer
		return
	}
	s.setIncomplete()
}

// followNull replaces null by an object if the search adds members.
func (s *search) followNull(n Node, path Path) {
	if !s.isAdding() || s.isInWildcard || path[0].Kind != ByName || path.HasWildcard() {
		return
	}
	if s.err == nil {
		s.err = s.SetJSON(n, []byte("{}"))
	}
	s.followName(n, path)
}

var errUnexpectedArray = errors.New("reaches an array where an object was expected")

func (s *search) followElements(array Node, path Path) {
	segment := &path[0]
	switch {
	case segment.Kind == ByIndex:
		element := s.findElement(array, segment.Index)
		if element != 0 {
			s.follow(element, path[1:])
		} else {
			s.setIncomplete()
		}
		return
	case s.mode == modeLookup:
		s.err = errUnexpectedArray
		return
	case segment.Kind == AnyElement:
		path = path[1:]
	default:
		s.checkPair(array, path)
	}
	for element := s.FirstChild(array); element != 0; element = s.NextSibling(element) {
		s.follow(element, path)
	}
}

// findElement returns the element at index, which counts from the end if negative, or zero.
func (d *Document) findElement(array Node, index int) Node {
	if index < 0 {
		index += d.CountChildren(array)
	}
	n := d.FirstChild(array)
	for ; n != 0 && index != 0; n = d.NextSibling(n) {
		index--
	}
	return n
}

// Lookup returns the one value that a singular path matches, or zero if there is none.
// An array in place of an object is an error, since the result would be ambiguous.
func (d *Document) Lookup(root Node, path Path) (Node, error) {
	n := root
	for i := range path {
		segment := &path[i]
		kind := d.Kind(n)
		switch {
		case kind == Object && segment.Kind == ByName:
			n = d.Member(n, &segment.Name)
		case kind == Array && segment.Kind == ByIndex:
			n = d.findElement(n, segment.Index)
		case kind == Array:
			return 0, errUnexpectedArray
		case kind == Object:
			return 0, errors.New("reaches an object where an array was expected")
		default:
			return d.lookupIndirect(root, path)
		}
	}
	if n == 0 {
		return d.lookupIndirect(root, path)
	}
	return n, nil
}

// lookupIndirect is the slow path of Lookup, for dotted names and containers. It leaves earlier Matches valid.
func (d *Document) lookupIndirect(root Node, path Path) (last Node, _ error) {
	start := len(d.matches)
	s := search{Document: d}
	s.mode = modeLookup
	s.follow(root, path)
	if len(d.matches) > start {
		last = d.matches[len(d.matches)-1]
	}
	d.matches = d.matches[:start]
	if len(d.unreachable) > 0 {
		s.err = UnreachableError{d.unreachable[0]}
		d.unreachable = d.unreachable[:0]
	}
	if s.err != nil {
		return 0, s.err
	}
	return last, nil
}
