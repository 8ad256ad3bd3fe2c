package jsondoc

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
)

// A dotted name is a member name that contains a path, as flattening produces: "user.ssn", "cards.0.number" or
// "cards[0].number". Its parts are called components here, to distinguish them from the segments of a Path.

var errComponentCount = fmt.Errorf("reaches a member name with more than %d segments", MaxDepth)

func isSeparator(c byte) bool { return c == '.' || c == '[' }

// IsDottedName reports whether a path can match a member with this name by one of its components.
func IsDottedName(name string) bool { return strings.ContainsAny(name, ".[") }

// extendsName reports whether text is name followed by further components.
func extendsName(text []byte, name string) bool {
	return len(text) > len(name) && isSeparator(text[len(name)]) && string(text[:len(name)]) == name
}

// followDottedMembers follows path through the members whose names extend its first name, and reports whether any
// matched. If so, members that are missing from the nested form do not count: isIncomplete reverts to wasIncomplete.
func (s *search) followDottedMembers(object Node, path Path, wasIncomplete bool) (matched bool) {
	name := &path[0].Name
	isNestedIncomplete := s.isIncomplete
	s.hasDottedName = true
	s.isIncomplete = wasIncomplete
	for n := s.findFirstCandidate(object, name); n != 0; n = s.findNextCandidate(object, n, name) {
		text := s.NameBytes(n)
		if extendsName(text, name.Text) && s.checkComponentCount(text) && s.matchComponents(n, text, path) {
			matched = true
		}
	}
	if !matched {
		s.isIncomplete = isNestedIncomplete
	}
	return matched
}

// checkComponentCount bounds the recursion of matchComponents.
func (s *search) checkComponentCount(name []byte) bool {
	if len(name) > MaxDepth && bytes.Count(name, []byte("."))+bytes.Count(name, []byte("[")) > MaxDepth {
		s.err = errComponentCount
		return false
	}
	return true
}

// matchComponents matches a prefix of path against name, which begins at a component, and follows the remaining
// segments into member.
func (s *search) matchComponents(member Node, name []byte, path Path) bool {
	segment := &path[0]
	if segment.isWildcard() {
		return s.matchWildcardComponents(member, name, path)
	}
	text := segment.Name.Text
	if segment.Kind == ByName && (string(name) == text || extendsName(name, text)) {
		return s.matchAfterSegment(member, name[len(text):], path)
	}
	index, rest, isIndex := cutIndex(name)
	switch {
	case !isIndex:
		return segment.matchesNonArray() && s.mode != modeLookup && s.matchRest(member, name, path[1:])
	case s.mode == modeLookup && segment.Kind != ByIndex:
		return false
	case segment.Kind == ByName: // a name applies to each element
		return s.matchRest(member, rest, path)
	case segment.Kind == AnyElement, segment.Index == index, segment.Index < 0 && s.mode == ModeRedact:
		// A negative index cannot be resolved here, so redaction assumes that it selects every element.
		return s.matchAfterSegment(member, rest, path)
	}
	return false
}

// matchAfterSegment continues after path[0] has consumed the name up to rest.
func (s *search) matchAfterSegment(member Node, rest []byte, path Path) bool {
	if len(path) == 1 && len(rest) > 0 && path[0].Quoted {
		return false
	}
	return s.matchRest(member, rest, path[1:])
}

// matchRest matches path against rest, the part of a name after the end of a component.
func (s *search) matchRest(member Node, rest []byte, path Path) bool {
	switch {
	case len(rest) == 0:
		s.follow(member, path)
		return true
	case len(path) > 0:
		return s.matchComponents(member, bytes.TrimPrefix(rest, []byte(".")), path)
	case s.mode == ModeRedact:
		s.addMatch(member)
		return true
	}
	return false
}

// matchWildcardComponents lets * consume one or more components, since a map key may contain dots, and ** any number.
func (s *search) matchWildcardComponents(member Node, name []byte, path Path) bool {
	outer := s.enterWildcard(path[0].Kind)
	if len(path) > 1 {
		s.matchAtComponents(member, name, path)
	}
	if path[0].Kind == AnyMember {
		path = path[1:]
	}
	s.follow(member, path) // the wildcard consumes the whole name
	s.scope = outer
	return true
}

// matchAtComponents tries the segments after the wildcard at path[0] from each component of name at which it can end.
func (s *search) matchAtComponents(member Node, name []byte, path Path) {
	if !s.checkComponentCount(name) || !s.addCost(1+len(name)/4) {
		return
	}
	if path[0].Kind == AnyDepth {
		s.matchComponents(member, name, path[1:])
	}
	for end := 1; end < len(name); end++ {
		if isSeparator(name[end]) {
			s.matchRest(member, name[end:], path[1:])
		}
	}
}

// cutIndex removes a first component such as 0 or [0] from name.
func cutIndex(name []byte) (index int, rest []byte, found bool) {
	const maxDigits = 9
	digits, hasBracket := bytes.CutPrefix(name, []byte("["))
	rest = bytes.TrimLeft(digits, "0123456789")
	digits = digits[:len(digits)-len(rest)]
	isClosed := true
	if hasBracket {
		rest, isClosed = bytes.CutPrefix(rest, []byte("]"))
	}
	if len(digits) == 0 || len(digits) > maxDigits || !isClosed || len(rest) > 0 && !isSeparator(rest[0]) {
		return 0, nil, false
	}
	index, _ = strconv.Atoi(string(digits)) // at most maxDigits digits
	return index, rest, true
}

// RenameSuffix replaces the suffix from of member n's dotted name by to, and removes other members with the new name.
func (d *Document) RenameSuffix(n Node, from, to *Name) error {
	old := d.NameBytes(n)
	text := append(append(d.Allocate(len(old)+len(to.Text)), old[:len(old)-len(from.Text)]...), to.Text...)
	for other := range d.Children(d.Parent(n)) {
		if bytes.Equal(d.NameBytes(other), text) {
			d.Remove(other)
		}
	}
	quoted, err := AppendString(d.Allocate(len(text)+2), text)
	if err != nil {
		return err
	}
	name := newQuotedName(quoted, len(text))
	d.Rename(n, &name)
	return nil
}
