package jsondoc

import "bytes"

// This file detects the envelopes of Kafka Connect and Debezium, which nest the row that a path was written for.

// findConnectSchema returns the member of object that can be the schema of Kafka Connect's wrapper, or zero.
// A row may have a column named schema, but a wrapper's schema is an object or null.
func (d *Document) findConnectSchema(object Node) Node {
	schema := d.FindMember(object, "schema")
	kind := d.Kind(schema)
	if kind != Object && kind != Null {
		return 0
	}
	return schema
}

// FindConnectWrapper returns the members of root if it is a wrapper that JsonConverter would read, or else zeros.
func (d *Document) FindConnectWrapper(root Node) (schema, payload Node) {
	if d.NextSibling(d.NextSibling(d.FirstChild(root))) != 0 {
		return 0, 0
	}
	schema = d.findConnectSchema(root)
	payload = d.FindMember(root, payloadMember)
	if schema == 0 || payload == 0 {
		return 0, 0
	}
	return schema, payload
}

// checkConnectWrapper also detects a wrapper that an earlier step has flattened or added members to.
func (s *search) checkConnectWrapper(object Node, path Path) {
	if s.findConnectSchema(object) != 0 {
		s.probeMembers(object, payloadMember, path, connectWrapper)
	}
}

func (s *search) checkChangeEvent(object Node, path Path) {
	op := s.FindMember(object, opMember)
	if s.Kind(op) != String || s.isAdding() { // adding a sibling of before and after is legitimate
		return
	}
	text, _ := s.Text(op)
	switch string(text) {
	case "c", "r", "u", "d":
		s.probeMembers(object, "before", path, changeEvent)
		s.probeMembers(object, "after", path, changeEvent)
		update := s.FindMember(object, "updateDescription")
		if s.Kind(update) == Object { // from MongoDB
			s.probeMembers(update, "updatedFields", path, changeEvent)
		}
		s.checkPatch(s.FindMember(object, "patch"), path)
	}
}

// checkPatch searches for the last name of path in the oplog entry that Debezium 1.x's MongoDB connector writes as a
// string. Its operators nest and join names in several ways, so the other names of path are not compared.
func (s *search) checkPatch(patch Node, path Path) {
	if s.Kind(patch) == Object {
		patch = s.FindMember(patch, "string") // an Avro union branch
	}
	if s.Kind(patch) != String || s.mode == ModeKeep {
		return
	}
	name := path.FindLastName()
	text, _ := s.Text(patch) // invalid text has no names
	// MongoDB 5 writes the changes below a field under its name with the prefix s.
	if containsKey(text, name) || name != "" && containsKey(text, "s"+name) {
		s.addUnreachable(patch, changeEvent)
	}
}

// probeMembers probes the members of object that have this name, or a dotted name that extends it.
func (s *search) probeMembers(object Node, name string, path Path, format containerFormat) {
	for n := range s.Children(object) {
		text := s.NameBytes(n)
		if string(text) == name {
			s.probe(n, path, format)
		} else if extendsName(text, name) {
			s.probeDottedName(n, bytes.TrimPrefix(text[len(name):], []byte(".")), path, format)
		}
	}
}
