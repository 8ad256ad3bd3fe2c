package protobuf

import (
	"encoding/json/jsontext"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// wellKnownType identifies the google.protobuf types whose JSON form is not that of an ordinary message.
type wellKnownType uint8

const (
	ordinaryMessage wellKnownType = iota
	wrapperType                   // such as StringValue: the value of its only field
	timestampType                 // an RFC 3339 string, or an ordinary message if that cannot represent it
	durationType                  // a string such as "1.5s", or an ordinary message if that cannot represent it
	containerType                 // Struct and ListValue: any JSON object or array
	valueType                     // Value: any JSON value, including null
)

// classifyMessage returns the well-known type with name, and its generated Go type if protojson converts it.
func classifyMessage(name protoreflect.FullName) (wellKnownType, proto.Message) {
	if name.Parent() != "google.protobuf" {
		return ordinaryMessage, nil
	}
	switch name.Name() {
	case "Timestamp":
		return timestampType, nil
	case "Duration":
		return durationType, new(durationpb.Duration)
	case "Struct":
		return containerType, new(structpb.Struct)
	case "ListValue":
		return containerType, new(structpb.ListValue)
	case "Value":
		return valueType, new(structpb.Value)
	case "BoolValue", "BytesValue", "StringValue", "DoubleValue", "FloatValue",
		"Int32Value", "Int64Value", "UInt32Value", "UInt64Value":
		return wrapperType, nil
	}
	return ordinaryMessage, nil
}

// acceptsNull reports whether null is a value of f, so that only a missing JSON member means that f is unset.
func (f *field) acceptsNull() bool {
	return f.message != nil && !f.isRepeated && f.message.wellKnown == valueType
}

// decodeMessage decodes data, the value of a field of the type m.
func (d *decoder) decodeMessage(m *message, data []byte, depth int) error {
	if m.wellKnown == wrapperType {
		var buffer [1]occurrence
		occurrences, err := d.splitMessage(buffer[:0], m, data, depth)
		matching, unknown := cutField(occurrences, 0)
		if err == nil && len(unknown) == 0 {
			return d.decodeValue(&m.fields[0], matching, depth)
		}
	}
	if m.wellKnown == timestampType && d.decodeTimestamp(m, data) {
		return nil
	}
	if m.prototype == nil {
		return d.decodeObject(m, data, depth)
	}
	strictDecoder := decoder{unknownFields: schema.FailUnknown}
	err := strictDecoder.rejectUnknownFields(m, data, depth)
	switch {
	case err == nil, d.unknownFields == schema.DropUnknown:
	case m.wellKnown == durationType:
		return d.decodeObject(m, data, depth)
	case d.unknownFields == schema.KeepUnknown:
		return schema.Mismatchf(
			"is corrupt, or has unknown fields that its JSON form cannot keep; set decode's unknown_fields to drop")
	default:
		return err
	}
	generated := m.prototype.ProtoReflect().New().Interface()
	options := proto.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: 3 * jsondoc.MaxDepth}
	if options.Unmarshal(data, generated) != nil {
		return schema.Mismatchf("is not a valid %s", proto.MessageName(generated))
	}
	text, err := protojson.Marshal(generated)
	switch {
	case err == nil:
		d.out, err = jsontext.AppendFormat(d.out, text) // protojson deliberately randomizes whitespace
		return err
	case m.wellKnown == durationType: // an out-of-range Duration is written as {seconds, nanos}
		return d.decodeObject(m, data, depth)
	}
	return schema.Mismatchf("contains a value that JSON cannot represent")
}

// rejectUnknownFields returns an error if data has an unknown field at any depth. d.unknownFields must be FailUnknown.
func (d *decoder) rejectUnknownFields(m *message, data []byte, depth int) error {
	if err := schema.CheckDepth(depth); err != nil {
		return err
	}
	for len(data) > 0 {
		next, size, err := d.readOccurrence(m, data)
		if err != nil {
			return err
		}
		f := &m.fields[next.fieldIndex]
		if f.message != nil {
			if err := d.rejectUnknownFields(f.message, next.data, depth+1); err != nil {
				return schema.PrependPath(f.name, err)
			}
		}
		data = data[size:]
	}
	return nil
}

func (e *encoder) encodeMessage(m *message, value jsondoc.Node) error {
	isObject := e.Kind(value) == jsondoc.Object
	switch {
	case m.wellKnown == wrapperType && !isObject:
		return e.encodeField(&m.fields[0], value, false)
	case m.wellKnown == timestampType && !isObject:
		return e.encodeTimestamp(value)
	case m.prototype == nil, m.wellKnown == durationType && isObject:
		return e.encodeObject(m, value)
	}
	if err := e.checkNumbers(value); err != nil {
		return err
	}
	generated := m.prototype.ProtoReflect().New().Interface()
	err := protojson.Unmarshal(e.Raw(value), generated)
	if err == nil {
		e.out, err = proto.MarshalOptions{Deterministic: true}.MarshalAppend(e.out, generated)
	}
	if err != nil {
		return schema.Mismatchf("is not a %s; to mask it, set the option with", proto.MessageName(generated))
	}
	return nil
}

// checkNumbers returns an error if a double cannot hold some number in value. A Struct stores all numbers as doubles.
func (e *encoder) checkNumbers(value jsondoc.Node) (err error) {
	if e.Kind(value) == jsondoc.Number {
		_, err = schema.ReadFloatBits(e.Document, value, 64)
	}
	for inner := e.FirstChild(value); inner != 0 && err == nil; inner = e.NextSibling(inner) {
		err = e.checkNumbers(inner)
	}
	return err
}
