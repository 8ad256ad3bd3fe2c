package schema

import "github.com/kafkarelay/kafka-relay/internal/jsondoc"

// FieldNames maps the field names of an Avro record or a Protobuf message to field indexes.
type FieldNames struct {
	names       []string
	indexByName map[string]int
}

// AddField appends a field with name and aliases. It returns the JSON that precedes the field's value: `,"name":`.
func (f *FieldNames) AddField(name string, aliases ...string) (label []byte) {
	if f.indexByName == nil {
		f.indexByName = make(map[string]int)
	}
	for _, alias := range aliases {
		if _, exists := f.indexByName[alias]; !exists {
			f.indexByName[alias] = len(f.names)
		}
	}
	f.indexByName[name] = len(f.names)
	f.names = append(f.names, name)
	label, _ = jsondoc.AppendString([]byte{','}, []byte(name)) // names in a schema are valid UTF-8
	return append(label, ':')
}

// Names returns the name of each field. The caller must not modify the result.
func (f *FieldNames) Names() []string { return f.names }

// ListAliases returns the aliases that are not also the name of a field.
func (f *FieldNames) ListAliases() (aliases []string) {
	for alias, index := range f.indexByName {
		if alias != f.names[index] {
			aliases = append(aliases, alias)
		}
	}
	return aliases
}

// MatchMembers fills the empty buffer with one node for each field: the member of object with that name, or 0.
// It returns an error if a member is a duplicate or matches no field.
func (f *FieldNames) MatchMembers(
	buffer []jsondoc.Node, document *jsondoc.Document, object jsondoc.Node,
) ([]jsondoc.Node, error) {
	buffer = append(buffer, make([]jsondoc.Node, len(f.names))...)
	index := 0
	for member := document.FirstChild(object); member != 0; member = document.NextSibling(member) {
		name := document.RawName(member)
		if index == len(f.names) || string(name) != f.names[index] { // members are usually in field order
			var found bool
			index, found = f.indexByName[string(name)]
			if !found { // the name may contain escape sequences
				index, found = f.indexByName[document.Name(member)]
			}
			if !found {
				return nil, &MismatchError{
					Reason:      "has a field that the schema lacks",
					DataExcerpt: document.Name(member),
				}
			}
		}
		if buffer[index] != 0 {
			return nil, PrependPath(f.names[index], Mismatchf("is a duplicate member"))
		}
		buffer[index] = member
		index++
	}
	return buffer, nil
}

// CloseContainer completes the JSON object or array in out[start:], in which a comma precedes each item.
// It replaces the first comma by brackets[0], and appends brackets[1].
func CloseContainer(out []byte, start int, brackets string) []byte {
	if len(out) == start {
		return append(out, brackets...)
	}
	out[start] = brackets[0]
	return append(out, brackets[1])
}
