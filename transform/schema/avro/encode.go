package avro

import (
	"encoding/binary"
	"uuid"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

type encoder struct {
	*jsondoc.Document
	out []byte
}

func (n *node) Encode(out []byte, document *jsondoc.Document, value jsondoc.Node) ([]byte, error) {
	e := encoder{document, out}
	err := e.encodeValue(n, value)
	return e.out, err
}

func (e *encoder) appendBytes(data []byte) {
	e.out = append(binary.AppendVarint(e.out, int64(len(data))), data...)
}

// encodeValue encodes value as the type n. It treats the node 0 as null. After an error, e.out is undefined.
func (e *encoder) encodeValue(n *node, value jsondoc.Node) (err error) {
	var number uint64
	var data []byte
	switch n.kind {
	case kindNull:
		if e.Kind(value) != jsondoc.Null {
			return schema.NewKindError(e.Document, value, "null")
		}
	case kindBoolean:
		bit, err := schema.ReadBoolean(e.Document, value)
		e.out = append(e.out, bit)
		return err
	case kindInt:
		number, err = schema.ReadInteger(e.Document, value, 32, true)
		e.out = binary.AppendVarint(e.out, int64(number))
	case kindLong:
		number, err = schema.ReadInteger(e.Document, value, 64, true)
		e.out = binary.AppendVarint(e.out, int64(number))
	case kindFloat:
		number, err = schema.ReadFloatBits(e.Document, value, 32)
		e.out = binary.LittleEndian.AppendUint32(e.out, uint32(number))
	case kindDouble:
		number, err = schema.ReadFloatBits(e.Document, value, 64)
		e.out = binary.LittleEndian.AppendUint64(e.out, number)
	case kindString:
		data, err = schema.ReadString(e.Document, value, "a string")
		if err == nil && n.isUUID && len(data) > 0 {
			_, err = parseUUID(data)
		}
		e.appendBytes(data)
	case kindBytes:
		data, err = n.encodeBinary(e.Document, value)
		e.appendBytes(data)
	case kindFixed:
		data, err = n.encodeBinary(e.Document, value)
		if err == nil && len(data) != n.size {
			return schema.Mismatchf("does not have the %d bytes of its fixed type", n.size)
		}
		e.out = append(e.out, data...)
	case kindEnum:
		data, err = schema.ReadString(e.Document, value, "an enum")
		index, found := n.indexBySymbol[string(data)]
		e.out = binary.AppendVarint(e.out, int64(index))
		if err == nil && !found {
			return schema.Mismatchf("is not a symbol of enum %s", n.name)
		}
	case kindArray:
		return e.encodeCollection(n, value, jsondoc.Array, schema.ElementSegment)
	case kindMap:
		return e.encodeCollection(n, value, jsondoc.Object, schema.EntrySegment)
	case kindRecord:
		return e.encodeRecord(n, value)
	case kindUnion:
		return e.encodeUnion(n, value)
	}
	return err
}

func parseUUID(text []byte) (id uuid.UUID, _ error) {
	if id.UnmarshalText(text) != nil {
		return id, schema.Mismatchf("is not a UUID, as the schema requires; to hash it, set as: uuid")
	}
	return id, nil
}

// encodeBinary reverses appendBinary.
func (n *node) encodeBinary(document *jsondoc.Document, value jsondoc.Node) ([]byte, error) {
	switch {
	case n.isDecimal:
		return n.encodeDecimal(document, value)
	case n.isUUID:
		text, err := schema.ReadString(document, value, "a UUID")
		if err != nil {
			return nil, err
		}
		id, err := parseUUID(text)
		return append(document.Allocate(len(id)), id[:]...), err
	}
	return schema.ReadBytes(document, value)
}

func (e *encoder) encodeRecord(n *node, object jsondoc.Node) error {
	if e.Kind(object) != jsondoc.Object {
		return schema.NewKindError(e.Document, object, "a record")
	}
	var buffer [32]jsondoc.Node
	members, err := n.fieldNames.MatchMembers(buffer[:0], e.Document, object)
	if err != nil {
		return err
	}
	typeNode := members[len(n.fields)]
	if typeNode != 0 {
		name, _ := e.Text(typeNode)
		if string(name) != n.name {
			return schema.PrependPath(typeMember, schema.Mismatchf("is not %s", n.name))
		}
	}
	for i := range n.fields {
		if err := e.encodeField(&n.fields[i], members[i]); err != nil {
			return schema.PrependPath(n.fields[i].name, err)
		}
	}
	return nil
}

// encodeField encodes member, which is 0 if the object lacks it.
func (e *encoder) encodeField(f *field, member jsondoc.Node) error {
	switch {
	case member != 0, f.getEncodedDefault == nil && f.isNullable():
		return e.encodeValue(f.node, member)
	case f.getEncodedDefault != nil:
		encoded, isValid := f.getEncodedDefault()
		if !isValid { // a new error each time, since PrependPath modifies it
			return schema.Mismatchf(
				"is missing, and its default in the schema does not match its type; mask it instead",
			)
		}
		e.out = append(e.out, encoded...)
		return nil
	}
	return schema.Mismatchf(
		"is missing, and the schema has no default for it; mask it instead, or encode with another subject")
}

func (e *encoder) encodeCollection(n *node, value jsondoc.Node, kind jsondoc.Kind, pathSegment string) error {
	if e.Kind(value) != kind {
		return schema.NewKindError(e.Document, value, "the type "+n.name)
	}
	count := e.CountChildren(value)
	if count > 0 {
		e.out = binary.AppendVarint(e.out, int64(count))
	}
	for item := range e.Children(value) {
		if kind == jsondoc.Object {
			name, err := schema.ReadMemberName(e.Document, item)
			e.appendBytes(name)
			if err != nil {
				return err
			}
		}
		if err := e.encodeValue(n.items, item); err != nil {
			return schema.PrependPath(pathSegment, err)
		}
	}
	e.out = append(e.out, 0)
	return nil
}
