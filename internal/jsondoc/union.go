package jsondoc

import (
	"bytes"
	"strings"
)

// A path passes through the wrapper object with which Avro's JSON encoding and DynamoDB tag the type of a value.

// findUnionBranch returns the only member of object if it is named like an Avro union branch, as in {"map": {…}}.
func (s *search) findUnionBranch(object Node, path Path) Node {
	member := s.nodes[object].first
	if member == 0 || s.nodes[member].next != 0 || s.nodes[member].flags&removed != 0 {
		return 0
	}
	s.dependsOnScalar = true
	name := s.NameBytes(member)
	kind := s.Kind(member)
	switch string(name) {
	case "map", "array", "string", "bytes":
		if kind != Null {
			return member
		}
	case "L", "M": // DynamoDB's list and map
		if kind.isContainer() {
			return member
		}
	}
	if kind == Object && s.isRecordTypeName(name, object, &path[0]) {
		return member
	}
	return 0
}

// isRecordTypeName reports whether name, that of the only member of object, is more likely a type than a field.
func (s *search) isRecordTypeName(name []byte, object Node, segment *Segment) bool {
	typeName := name[bytes.LastIndexByte(name, '.')+1:]
	hasNamespace := len(typeName) < len(name)
	if isCapitalized(typeName) {
		// If field names are capitalized too, only a namespace distinguishes a record type from a field.
		return hasNamespace || !isCapitalized(segment.Name.Text)
	}
	// A lower-case type looks like a dotted name, so it counts only in an object that the path has named.
	return hasNamespace && segment.Kind == ByName && !s.isInWildcard && s.Kind(s.Parent(object)) == Object
}

func isCapitalized[Text string | []byte](name Text) bool {
	return len(name) > 0 && name[0] >= 'A' && name[0] <= 'Z'
}

// IsScalarBranchName reports whether name can be that of an Avro union branch with a scalar, as in {"long": 5}.
func IsScalarBranchName(name string) bool {
	switch name {
	case "boolean", "int", "long", "float", "double", "string", "bytes":
		return true
	}
	return isCapitalized(name[strings.LastIndexByte(name, '.')+1:]) // an enum or a fixed
}

// followUnionBranch follows path inside branch, but adds no member there.
// It returns false if the caller should add one as a sibling of branch instead.
func (s *search) followUnionBranch(branch Node, path Path) bool {
	outer := s.scope
	isAdding := s.isAdding()
	matchCount := len(s.matches)
	s.isImplicit = true
	if isAdding {
		s.mode = ModeFind
	}
	s.follow(branch, path)
	s.scope = outer
	return !isAdding || len(s.matches) > matchCount
}
