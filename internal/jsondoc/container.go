package jsondoc

import (
	"bytes"
	"strings"
)

// Member names that identify containers.
const (
	payloadMember = "payload"
	opMember      = "op"
	valueMember   = "value"
	unknownMember = "@unknown"
	dataMember    = "data"
	fieldsMember  = "fields"
)

// isStructuralName reports whether a member of this name can affect a search for other names in its object.
func isStructuralName(name string) bool {
	switch name {
	case "map", "array", "string", "bytes", payloadMember, opMember, valueMember, dataMember, fieldsMember,
		"structValue", "struct_value", "listValue", "list_value":
		return true
	}
	return isCapitalized(name) || IsDottedName(name)
}

// formatHints are the groups of formats that an object may have, judging only by the tags of its member names.
type formatHints struct{ wrapper, event, opaque, serialized bool }

func (s *search) scanFormatHints(object Node) (hints formatHints) {
	for nodes, n := s.nodes, s.nodes[object].first; n != 0; n = nodes[n].next {
		switch int(nodes[n].tag) { // each case is computeTag as a constant
		case len(`"payload"`)<<8 | 'p':
			hints.wrapper = true
		case len(`"op"`)<<8 | 'o':
			hints.event = true
		case len(`"value"`)<<8 | 'v', len(`"Value"`)<<8 | 'V', len(`"@unknown"`)<<8 | '@':
			hints.opaque = true
		case len(`"data"`)<<8 | 'd', len(`"fields"`)<<8 | 'f',
			len(`"structValue"`)<<8 | 's', len(`"struct_value"`)<<8 | 's',
			len(`"listValue"`)<<8 | 'l', len(`"list_value"`)<<8 | 'l':
			hints.serialized = true
		case escapedTag:
			return formatHints{true, true, true, true}
		}
	}
	return hints
}

// checkFormats checks whether object is a container that may hold the member which it lacks.
func (s *search) checkFormats(object Node, path Path) {
	hints := s.scanFormatHints(object)
	s.dependsOnScalar = s.dependsOnScalar || hints != formatHints{}
	if hints.serialized && s.mode != ModeKeep {
		s.checkBuffer(object, path)
		s.checkStruct(object, path)
	}
	if hints.wrapper {
		s.checkConnectWrapper(object, path)
	}
	if hints.event {
		s.checkChangeEvent(object, path)
	}
	if hints.opaque {
		s.checkOpaque(object, path)
	}
}

// probeEntry probes the value of a key-value entry whose key matches the start of path, which may begin with **.
func (s *search) probeEntry(key, value Node, path Path) {
	namedPath := path
	if path[0].Kind == AnyDepth {
		namedPath = path[1:]
	}
	if s.Kind(key) != String || namedPath[0].Kind != ByName {
		return
	}
	text, _ := s.Text(key) // invalid text matches no path
	if string(text) == namedPath[0].Name.Text {
		s.probe(value, namedPath[1:], keyValueEntry)
	} else if bytes.IndexByte(text, '.') >= 0 {
		s.probeDottedName(value, text, path, keyValueEntry)
	}
}

// checkOpaque checks object for Protobuf bytes, and for being an entry {"key": name, "value": …} that path names.
func (s *search) checkOpaque(object Node, path Path) {
	if s.mode == ModeKeep {
		return // nothing in it is marked, so Prune removes it
	}
	var key, name, value, typeURL Node
	var isAny bool
	for n := range s.Children(object) {
		switch string(s.NameBytes(n)) {
		case valueMember, "Value":
			value = n
		case "key", "Key":
			key = n
		case "name", "Name":
			name = n
		case "type_url", "typeUrl":
			isAny = true
		case typeMember:
			typeURL = n
		case unknownMember:
			s.addUnreachable(n, unknownFields)
		}
	}
	if isAny && s.Kind(value) == String && len(s.Raw(value)) > len(`""`) {
		s.addUnreachable(value, protobufAny)
	}
	if value != 0 && s.Kind(typeURL) == String {
		s.checkTypedAny(typeURL, value, path)
	}
	if value != 0 && s.Kind(s.Parent(object)) == Array {
		s.probeEntry(key, value, path)
		s.probeEntry(name, value, path)
	}
}

// checkPair checks whether array is an entry [name, value], as Connect writes a map whose keys are not plain strings.
func (s *search) checkPair(array Node, path Path) {
	if s.Kind(s.Parent(array)) != Array || s.mode == ModeKeep {
		return
	}
	s.dependsOnScalar = true
	key := s.FirstChild(array)
	value := s.NextSibling(key)
	if value == 0 || s.NextSibling(value) != 0 || s.Kind(key) != String {
		return
	}
	if path[0].Kind == AnyMember {
		s.probe(value, path[1:], keyValueEntry)
	} else {
		s.probeEntry(key, value, path)
	}
}

// isIndexedObject reports whether object is a sparse array in the form {"0": …, "2": …}, as PHP writes it,
// and rest is a path into its elements.
func (d *Document) isIndexedObject(object Node, rest Path) bool {
	if len(rest) == 0 || strings.Trim(rest[0].Name.Text, "0123456789") == "" {
		return false
	}
	for n := range d.Children(object) {
		_, suffix, isIndex := cutIndex(d.NameBytes(n))
		if !isIndex || len(suffix) > 0 {
			return false
		}
	}
	return d.FirstChild(object) != 0
}
