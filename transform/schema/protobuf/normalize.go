package protobuf

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// normalizer rewrites a payload into the layout that a projection needs, without converting its values. Valid writers
// use other layouts: Google's Go library puts oneofs last, and concatenating two payloads merges them.
type normalizer struct {
	decoder decoder
	encoder encoder
}

// appendNormalized appends the fields in data in the order of their numbers, without the occurrences that later ones
// overwrite. It drops unknown fields under DropUnknown.
func (n *normalizer) appendNormalized(m *message, data []byte, depth int) error {
	var buffer [16]occurrence
	occurrences, err := n.decoder.splitMessage(buffer[:0], m, data, depth)
	for err == nil && len(occurrences) > 0 {
		var matching []occurrence
		fieldIndex := occurrences[0].fieldIndex
		matching, occurrences = cutField(occurrences, fieldIndex)
		if fieldIndex < len(m.fields) {
			err = n.appendField(&m.fields[fieldIndex], matching, depth)
		} else if n.decoder.unknownFields == schema.KeepUnknown {
			n.encoder.out = append(n.encoder.out, joinData(matching)...)
		}
	}
	return err
}

func (n *normalizer) appendField(f *field, occurrences []occurrence, depth int) (err error) {
	if !f.isRepeated {
		last := occurrences[len(occurrences)-1]
		if f.message != nil {
			last.data = joinData(occurrences)
		}
		return n.appendOccurrence(f, &last, depth)
	}
	for i := 0; i < len(occurrences) && err == nil; i++ {
		err = n.appendOccurrence(f, &occurrences[i], depth)
	}
	return err
}

func (n *normalizer) appendOccurrence(f *field, o *occurrence, depth int) (err error) {
	e := &n.encoder
	switch {
	case f.kind == protoreflect.GroupKind:
		e.out = protowire.AppendTag(e.out, f.number, protowire.StartGroupType)
		err = n.appendNormalized(f.message, o.data, depth+1)
		e.out = protowire.AppendTag(e.out, f.number, protowire.EndGroupType)
	// The JSON form of a well-known type can depend on its unknown fields, so such a value is copied.
	case f.message != nil && f.message.wellKnown == ordinaryMessage:
		start := e.beginDelimited(f.number)
		err = n.appendNormalized(f.message, o.data, depth+1)
		e.endDelimited(start)
	case o.wireType == protowire.BytesType:
		e.out = protowire.AppendBytes(protowire.AppendTag(e.out, f.number, o.wireType), o.data)
	default:
		e.out = protowire.AppendTag(e.out, f.number, o.wireType)
		e.appendNumber(f, o.number)
	}
	return err
}
