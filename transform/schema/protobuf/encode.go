package protobuf

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// encoder writes fields in the order of their numbers. After an error, out is undefined.
type encoder struct {
	*jsondoc.Document
	out []byte
}

func (m *message) Encode(out []byte, document *jsondoc.Document, value jsondoc.Node) ([]byte, error) {
	e := encoder{document, out}
	err := e.encodeObject(m, value)
	return e.out, err
}

// beginDelimited appends the tag of a length-delimited field and reserves one byte for its length.
func (e *encoder) beginDelimited(number protowire.Number) (start int) {
	e.out = append(protowire.AppendTag(e.out, number, protowire.BytesType), 0)
	return len(e.out)
}

// endDelimited writes the length of e.out[start:] into the reserved byte, and inserts more bytes if it needs them.
func (e *encoder) endDelimited(start int) {
	var buffer [10]byte
	length := protowire.AppendVarint(buffer[:0], uint64(len(e.out)-start))
	e.out[start-1] = length[0]
	if len(length) > 1 {
		e.out = slices.Insert(e.out, start, length[1:]...)
	}
}

func (e *encoder) encodeObject(m *message, object jsondoc.Node) error {
	if e.Kind(object) != jsondoc.Object {
		return schema.NewKindError(e.Document, object, "a message")
	}
	var buffer [32]jsondoc.Node
	members, err := m.fieldNames.MatchMembers(buffer[:0], e.Document, object)
	if err != nil {
		return err
	}
	var oneofBuffer [8]*field
	oneofs := append(setOneofFields(oneofBuffer[:0]), make(setOneofFields, m.oneofCount+1)...)
	for i := range m.fields {
		f := &m.fields[i]
		err = e.checkPresence(f, members[i], oneofs)
		if err == nil {
			err = e.encodeMember(f, members[i])
		}
		if err != nil {
			return schema.PrependPath(f.name, err)
		}
	}
	return schema.PrependPath(unknownMember, e.encodeUnknownFields(m, members[len(m.fields)]))
}

// setOneofFields has, by oneofNumber, the field that is set in each oneof of a message, or nil.
type setOneofFields []*field

func (e *encoder) isAbsent(f *field, member jsondoc.Node) bool {
	return member == 0 || e.Kind(member) == jsondoc.Null && !f.acceptsNull()
}

// checkPresence returns an error if f is required but absent, or is the second field of its oneof. It updates oneofs.
func (e *encoder) checkPresence(f *field, member jsondoc.Node, oneofs setOneofFields) error {
	switch {
	case f.isRequired && e.isAbsent(f, member):
		return schema.Mismatchf("is required, but is missing; mask it instead, or encode with another subject")
	case f.oneofNumber == 0 || e.isAbsent(f, member):
		return nil
	case oneofs[f.oneofNumber] != nil:
		return schema.Mismatchf("is set, and so is %s of the same oneof", oneofs[f.oneofNumber].name)
	}
	oneofs[f.oneofNumber] = f
	return nil
}

// encodeMember appends all occurrences of f. member is 0 if the object lacks it.
func (e *encoder) encodeMember(f *field, member jsondoc.Node) error {
	switch {
	case e.isAbsent(f, member):
		return nil
	case f.isMap:
		return e.encodeMap(f, member)
	case f.isRepeated:
		return e.encodeRepeated(f, member)
	}
	return e.encodeField(f, member, f.hasPresence)
}

// encodeUnknownFields appends the base64 data in value. It rejects a field that m declares, because that field's value
// would reach consumers without passing through the steps.
func (e *encoder) encodeUnknownFields(m *message, value jsondoc.Node) error {
	if value == 0 {
		return nil
	}
	data, err := schema.ReadBytes(e.Document, value)
	e.out = append(e.out, data...)
	for err == nil && len(data) > 0 {
		number, wireType, size := protowire.ConsumeField(data)
		if size < 0 {
			return schema.NewCorruptError()
		}
		index := m.findField(number, wireType)
		if index < len(m.fields) {
			return schema.Mismatchf("contains a field with the number of %s", m.fields[index].name)
		}
		data = data[size:]
	}
	return err
}

func (e *encoder) encodeRepeated(f *field, array jsondoc.Node) (err error) {
	if e.Kind(array) != jsondoc.Array {
		return schema.NewKindError(e.Document, array, "a repeated field")
	}
	element := e.FirstChild(array)
	if f.isPacked && element != 0 {
		defer e.endDelimited(e.beginDelimited(f.number))
	}
	for ; element != 0 && err == nil; element = e.NextSibling(element) {
		if f.isPacked {
			var number uint64
			number, err = e.readNumber(f, element)
			e.appendNumber(f, number)
		} else {
			err = e.encodeField(f, element, true)
		}
	}
	return schema.PrependPath(schema.ElementSegment, err)
}

func (e *encoder) encodeMap(f *field, object jsondoc.Node) error {
	if e.Kind(object) != jsondoc.Object {
		return schema.NewKindError(e.Document, object, "a map")
	}
	for member := range e.Children(object) {
		start := e.beginDelimited(f.number)
		err := e.encodeMapKey(&f.message.fields[0], member)
		if err == nil {
			err = e.encodeField(&f.message.fields[1], member, true)
		}
		e.endDelimited(start)
		if err != nil {
			return schema.PrependPath(schema.EntrySegment, err)
		}
	}
	return nil
}

func (e *encoder) encodeMapKey(f *field, member jsondoc.Node) error {
	name, err := schema.ReadMemberName(e.Document, member)
	if err != nil || f.kind == protoreflect.StringKind {
		e.out = protowire.AppendBytes(protowire.AppendTag(e.out, f.number, f.wireType), name)
		return err
	}
	key, err := e.ParseRoot(name)
	if err != nil || e.encodeField(f, key, true) != nil {
		return schema.Mismatchf("has a key that is not of the map's key type %s", f.kind)
	}
	return nil
}

// encodeField appends one value of f with its tag. It omits a zero value unless writesZero is true.
func (e *encoder) encodeField(f *field, value jsondoc.Node, writesZero bool) (err error) {
	var data []byte
	switch f.kind {
	case protoreflect.MessageKind:
		defer e.endDelimited(e.beginDelimited(f.number))
		return e.encodeMessage(f.message, value)
	case protoreflect.GroupKind:
		e.out = protowire.AppendTag(e.out, f.number, protowire.StartGroupType)
		err = e.encodeMessage(f.message, value)
		e.out = protowire.AppendTag(e.out, f.number, protowire.EndGroupType)
		return err
	case protoreflect.StringKind:
		data, err = schema.ReadString(e.Document, value, "a string")
	case protoreflect.BytesKind:
		data, err = schema.ReadBytes(e.Document, value)
	default:
		number, err := e.readNumber(f, value)
		if writesZero || number != 0 {
			e.out = protowire.AppendTag(e.out, f.number, f.wireType)
			e.appendNumber(f, number)
		}
		return err
	}
	if writesZero || len(data) > 0 {
		e.out = protowire.AppendBytes(protowire.AppendTag(e.out, f.number, f.wireType), data)
	}
	return err
}

func (e *encoder) appendNumber(f *field, number uint64) {
	switch f.wireType {
	case protowire.Fixed32Type:
		e.out = protowire.AppendFixed32(e.out, uint32(number))
	case protowire.Fixed64Type:
		e.out = protowire.AppendFixed64(e.out, number)
	default:
		e.out = protowire.AppendVarint(e.out, number)
	}
}

// readNumber returns the wire representation of value, for a field with a varint or fixed-size wire type.
func (e *encoder) readNumber(f *field, value jsondoc.Node) (uint64, error) {
	switch f.kind {
	case protoreflect.BoolKind:
		bit, err := schema.ReadBoolean(e.Document, value)
		return uint64(bit), err
	case protoreflect.FloatKind:
		return schema.ReadFloatBits(e.Document, value, 32)
	case protoreflect.DoubleKind:
		return schema.ReadFloatBits(e.Document, value, 64)
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return schema.ReadInteger(e.Document, value, 32, false)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return schema.ReadInteger(e.Document, value, 64, false)
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		return schema.ReadInteger(e.Document, value, 64, true)
	case protoreflect.Sint32Kind:
		number, err := schema.ReadInteger(e.Document, value, 32, true)
		return protowire.EncodeZigZag(int64(number)), err
	case protoreflect.Sint64Kind:
		number, err := schema.ReadInteger(e.Document, value, 64, true)
		return protowire.EncodeZigZag(int64(number)), err
	}
	if f.kind == protoreflect.EnumKind && e.Kind(value) == jsondoc.String {
		name, _ := e.Text(value)
		if number, found := f.enum.numbers[string(name)]; found {
			return uint64(number), nil
		}
		return 0, schema.Mismatchf("is not a symbol of its enum")
	}
	return schema.ReadInteger(e.Document, value, 32, true)
}
