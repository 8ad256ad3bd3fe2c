package jsondoc

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// This file predicts from a schema which values searches can read, so that a decoder can omit all others. It must
// account for every check of the other files that reads a member which the path does not name.

// Selector is one path that steps use.
type Selector struct {
	Path Path
	// RemovedNames are the names of the members that earlier steps may have removed or renamed.
	RemovedNames []string
	// IsDirect is set if the last member of Path is read without a search, so that its absence starts no check.
	IsDirect bool
}

// Selection is the set of path suffixes that apply to one value. No search reaches a value whose Selection is empty.
// A value that is not selected whole is never the match of a path, so steps cannot replace, move or remove it.
type Selection []suffix

type suffix struct {
	*Selector
	start      int  // the index in Path
	isProbe    bool // see search.probe
	isImplicit bool // see Selection.IsImplicit
}

func (s suffix) segments() Path { return s.Path[s.start:] }

func (s suffix) skip(segmentCount int) suffix {
	return suffix{Selector: s.Selector, start: s.start + segmentCount, isProbe: s.isProbe}
}

// NewSelection returns the Selection of a root.
func NewSelection(selectors []Selector) (selection Selection) {
	for i := range selectors {
		selection = append(selection, suffix{Selector: &selectors[i]})
	}
	return selection
}

// Key returns a string that is equal for equal selections that derive from the same root.
func (s Selection) Key() string {
	keys := make([]string, len(s))
	for i, item := range s {
		keys[i] = fmt.Sprintf("%p:%d:%t:%t", item.Selector, item.start, item.isProbe, item.isImplicit)
	}
	slices.Sort(keys)
	return strings.Join(keys, " ")
}

// IsWhole reports whether a path ends at the value.
func (s Selection) IsWhole() bool {
	return slices.ContainsFunc(s, func(item suffix) bool {
		path := item.segments()
		return len(path) == 0 || len(path) == 1 && path[0].Kind == AnyDepth
	})
}

func (s suffix) isDescent() bool { return len(s.segments()) > 1 && s.segments()[0].Kind == AnyDepth }

// IsImplicit reports whether the value is only searched for names, by ** or by a probe, and not named by a path.
// Such searches ignore a number, a boolean and null, and a string unless [MayEncodeMembers] is true for it.
func (s Selection) IsImplicit() bool {
	return !slices.ContainsFunc(s, func(item suffix) bool { return !item.isImplicit })
}

// HasName reports whether a path names a member of the value as name. s may be whole.
func (s Selection) HasName(name string) bool {
	return slices.ContainsFunc(s, func(item suffix) bool {
		if item.isDescent() {
			item = item.skip(1)
		}
		return len(item.segments()) > 0 && item.segments()[0].Name.Text == name
	})
}

// MayEncodeMembers reports whether an implicit search may find data inside a string with the content text.
func MayEncodeMembers(text []byte) bool {
	return len(text) > 0 && MayBeginEncodedMembers(text[0]) && beginsWithEncodedMembers(trimText(text)) ||
		bytes.IndexByte(text, '{') >= 0
}

func beginsWithEncodedMembers(text []byte) bool {
	return startsLikeJSON(text) || findEncoding(text) != noEncoding
}

// MayBeginEncodedMembers is a filter for [MayEncodeMembers], which is false for a text without { if this is false for
// its first byte.
func MayBeginEncodedMembers(first byte) bool {
	const lowCharacters = 1<<'!' - 1 | 1<<'"' | 1<<'%'
	const highCharacters = 1<<('['-64) | 1<<('e'-64) | 1<<('W'-64) | 1<<('H'-64)
	characters := uint64(lowCharacters)
	if first >= 64 {
		characters = highCharacters
	}
	return characters>>(first&63)&1 != 0 || first >= utf8.RuneSelf // it may begin Unicode white space
}

func (s Selection) with(item suffix) Selection {
	if slices.Contains(s, item) {
		return s
	}
	return append(s, item)
}

// SelectMember returns the Selection of the member with name. [Selection.ClassifyObject] must not be ReadsWhole.
func (s Selection) SelectMember(name string) (member Selection) {
	for _, item := range s {
		if item.isDescent() {
			item.isImplicit = true
			member = member.with(item)
			item = item.skip(1)
		}
		segment := item.segments()[0]
		if segment.Kind == AnyMember || segment.Name.Text == name {
			rest := item.skip(1)
			rest.isImplicit = item.isProbe && segment.Kind == AnyMember && len(rest.segments()) > 0 &&
				rest.segments()[0].Kind == ByName
			member = member.with(rest)
		}
		if segment.Kind != AnyMember {
			continue
		}
		switch name { // see checkChangeEvent
		case "before", "after":
			member = member.with(suffix{Selector: item.Selector, start: item.start, isProbe: true})
		case opMember, "updateDescription", "patch":
			member = member.with(item.skip(len(item.segments())))
		}
	}
	return member
}

// SelectElements returns the Selection of each element of an array. s must not be whole, and the elements must not be
// arrays, since those are checked for being key-value pairs.
func (s Selection) SelectElements() (elements Selection) {
	for _, item := range s {
		kind := item.segments()[0].Kind
		if kind == ByIndex || kind == AnyElement {
			item = item.skip(1)
		}
		elements = elements.with(item)
	}
	return elements
}

// ObjectAccess is the extent to which searches read an object.
type ObjectAccess uint8

// The kinds of access.
const (
	// ReadsNamed means that searches read only the members that SelectMember selects.
	ReadsNamed ObjectAccess = iota
	// ReadsUnknown is ReadsNamed, except that searches also react to Protobuf's unknown fields.
	ReadsUnknown
	// ReadsWhole means that the object must be complete.
	ReadsWhole
)

// ClassifyObject returns the access to an object whose members have names. Those in optionalNames may be absent.
func (s Selection) ClassifyObject(names, optionalNames []string) ObjectAccess {
	if s.IsWhole() {
		return ReadsWhole
	}
	possibleNames := slices.Clone(names) // with those that steps may add
	var hasWildcard, mayLackName bool
	for _, item := range s {
		segment := item.segments()[0]
		name := segment.Name.Text
		switch segment.Kind {
		case ByIndex, AnyElement:
			return ReadsWhole
		case AnyMember:
			hasWildcard = true
		case AnyDepth:
			possibleNames = append(possibleNames, item.segments()[1].Name.Text)
		case ByName:
			possibleNames = append(possibleNames, name)
			mayBeMissing := !slices.Contains(names, name) || slices.Contains(optionalNames, name) ||
				slices.Contains(item.RemovedNames, name)
			mayLackName = mayLackName || mayBeMissing && (!item.IsDirect || len(item.segments()) > 1)
		}
	}
	has := func(name string) bool { return slices.Contains(possibleNames, name) }
	hasDescent := slices.ContainsFunc(s, suffix.isDescent)
	isContainerName := func(name string) bool { return isStructuralName(name) && name != opMember }
	switch {
	case slices.ContainsFunc(possibleNames, isIrregularName),
		has("schema") && has(payloadMember), // see FindConnectWrapper
		mayLackName && slices.ContainsFunc(possibleNames, isStructuralName),
		hasWildcard && slices.ContainsFunc(possibleNames, isContainerName), // SelectMember covers change events
		hasDescent && (has(valueMember) || has("Value") || has(dataMember) && has("type")):
		return ReadsWhole
	case hasWildcard, mayLackName, hasDescent:
		return ReadsUnknown
	}
	return ReadsNamed
}

// isIrregularName is true for a dotted name, an index, @type and the like, and for the name in Debezium's placeholder.
func isIrregularName(name string) bool {
	return name == "" || isDigit(name[0]) || strings.HasPrefix(name, "__debezium") ||
		strings.ContainsAny(name, ".[@")
}
