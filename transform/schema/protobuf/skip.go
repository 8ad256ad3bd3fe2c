package protobuf

import (
	"math"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// invalidOffset is the result of a scan that has found data which a projection cannot process.
const invalidOffset = schema.InvalidOffset

type opcode uint8

const (
	skipOther opcode = iota // needs scanner.skipOccurrence
	skipString
	skipBytes
	skipMessage
	skipVarint
	skipFixed32
	skipFixed64
)

// operation is how to skip the occurrences that have one tag.
type operation struct {
	opcode     opcode
	fieldIndex int32
}

// maxTableNumber is the highest field number in message.operations. Its tag has two bytes.
const maxTableNumber = 255

// compileOperations sets m.operations, which is indexed by tag. The kinds of m.fields must be resolved.
func (m *message) compileOperations() {
	for index, f := range m.fields {
		m.hasRequiredFields = m.hasRequiredFields || f.isRequired
		if f.number > maxTableNumber {
			continue
		}
		code := map[protowire.Type]opcode{
			protowire.VarintType: skipVarint, protowire.Fixed32Type: skipFixed32, protowire.Fixed64Type: skipFixed64,
		}[f.wireType]
		if f.wireType == protowire.BytesType {
			code = map[protoreflect.Kind]opcode{
				protoreflect.StringKind:  skipString,
				protoreflect.BytesKind:   skipBytes,
				protoreflect.MessageKind: skipMessage,
			}[f.kind]
		}
		tag := int(protowire.EncodeTag(f.number, f.wireType))
		m.operations = append(m.operations, make([]operation, tag+1-len(m.operations))...)
		m.operations[tag] = operation{code, int32(index)}
	}
}

// scanner skips the fields of one payload. Outside a guarded scope, it checks only what determines their ends, and
// searches for unknown fields unless they are kept.
type scanner struct {
	schema.Payload
	unknownFields schema.UnknownFields
	// isIrregular is set if the scan has failed for a reason that appendNormalized removes.
	isIrregular bool
}

// scope is the context in which fields are skipped.
type scope struct {
	depth int32
	// isGuarded is set if an implicit search reaches the fields. They must then be ones that Decode and Encode both
	// accept, and that the search would ignore.
	isGuarded bool
}

// readBytes returns the range of the length-prefixed value at offset. end is invalidOffset if there is none.
func readBytes(data []byte, offset int) (start, end int) {
	size, start := schema.ReadVarint(data, offset)
	if start < 0 || size > uint64(len(data)-start) {
		return 0, invalidOffset
	}
	return start, start + int(size)
}

// skipFields skips the fields of m in Data[offset:end]. It stops at the first whose index is true in stops, and returns
// its offset and index. Otherwise it returns end or invalidOffset, and math.MaxInt. stops may be nil.
//
//nolint:gocognit,cyclop,funlen // a call for each field would double the time
func (s *scanner) skipFields(m *message, stops []bool, offset, end int, within scope) (_, fieldIndex int) {
	data := s.Data[:end]
	for uint(offset) < uint(len(data)) {
		tag, valueOffset := uint64(data[offset]), offset+1
		if tag >= 0x80 {
			tag, valueOffset = schema.ReadVarint(data, offset)
		}
		var current operation
		if tag < uint64(len(m.operations)) {
			current = m.operations[tag]
		}
		fieldIndex = int(current.fieldIndex)
		if current.opcode == skipOther {
			number, wireType, size := protowire.ConsumeTag(data[offset:])
			if size < 0 {
				return invalidOffset, math.MaxInt
			}
			fieldIndex = m.findField(number, wireType)
		}
		if fieldIndex < len(stops) && stops[fieldIndex] {
			return offset, fieldIndex
		}
		// Most tags are followed by a varint of one byte: the value, or its length.
		number, start := uint64(0x80), valueOffset+1
		if uint(valueOffset) < uint(len(data)) {
			number = uint64(data[valueOffset])
		}
		if number >= 0x80 && current.opcode <= skipVarint {
			number, start = schema.ReadVarint(data, valueOffset)
		}
		if current.opcode >= skipString && current.opcode <= skipMessage {
			if start < 0 || number > uint64(len(data)-start) {
				return invalidOffset, math.MaxInt
			}
			offset = start + int(number)
		}
		isValid := true
		switch current.opcode {
		case skipString:
			isValid = !within.isGuarded || s.IsPlainText(start, offset)
		case skipBytes:
			isValid = !within.isGuarded || !schema.MayEncodeMembers(data[start:offset])
		case skipMessage:
			isValid = s.skipMessage(&m.fields[fieldIndex], start, offset, within)
		case skipVarint:
			offset = start
		case skipFixed32:
			offset = valueOffset + 4
		case skipFixed64:
			offset = valueOffset + 8
		case skipOther:
			offset = s.skipOccurrence(m, offset, end, within)
		}
		if !isValid {
			return invalidOffset, math.MaxInt
		}
	}
	if offset != end {
		return invalidOffset, math.MaxInt
	}
	return end, math.MaxInt
}

// skipMessage reports whether Data[start:end] can be skipped as a value of f, a message, group or map entry.
func (s *scanner) skipMessage(f *field, start, end int, within scope) bool {
	if !within.isGuarded && s.unknownFields == schema.KeepUnknown {
		return true
	}
	m := f.message
	within.depth++
	if within.depth > schema.MaxProjectedDepth {
		return false
	}
	offset, _ := s.skipFields(m, nil, start, end, within)
	return offset == end && (!within.isGuarded || m.containsRequiredFields(s.Data[start:end]))
}

// containsRequiredFields reports whether data, which must be well-formed, has every required field of m.
func (m *message) containsRequiredFields(data []byte) bool {
	for i := 0; m.hasRequiredFields && i < len(m.fields); i++ {
		if m.fields[i].isRequired && !m.containsField(data, i) {
			return false
		}
	}
	return true
}

func (m *message) containsField(data []byte, fieldIndex int) bool {
	for len(data) > 0 {
		number, wireType, size := protowire.ConsumeField(data)
		if m.findField(number, wireType) == fieldIndex {
			return true
		}
		data = data[size:]
	}
	return false
}

// readOccurrence returns the occurrence at offset, and the offset after it or invalidOffset.
func (s *scanner) readOccurrence(m *message, offset, end int) (occurrence, int) {
	d := decoder{unknownFields: schema.KeepUnknown}
	next, size, err := d.readOccurrence(m, s.Data[offset:end])
	if err != nil {
		return next, invalidOffset
	}
	return next, offset + size
}

// findRange returns the offsets of data, a slice of Data whose capacity has not been limited.
func (s *scanner) findRange(data []byte) (start, end int) {
	start = cap(s.Data) - cap(data)
	return start, start + len(data)
}

// skipOccurrence skips one occurrence of any kind, and returns the offset after it or invalidOffset.
func (s *scanner) skipOccurrence(m *message, offset, end int, within scope) int {
	next, offset := s.readOccurrence(m, offset, end)
	if offset < 0 || !s.checkOccurrence(m, &next, within) {
		return invalidOffset
	}
	return offset
}

func (s *scanner) checkOccurrence(m *message, o *occurrence, within scope) bool {
	if o.fieldIndex == len(m.fields) {
		s.isIrregular = s.unknownFields == schema.DropUnknown
		return s.unknownFields == schema.KeepUnknown && !within.isGuarded
	}
	f := &m.fields[o.fieldIndex]
	start, end := s.findRange(o.data)
	switch {
	case f.message != nil:
		return s.skipMessage(f, start, end, within)
	case !within.isGuarded:
		return true
	case f.kind == protoreflect.StringKind:
		return s.IsPlainText(start, end)
	case f.kind == protoreflect.BytesKind:
		return !schema.MayEncodeMembers(o.data)
	}
	return o.wireType == f.wireType || isPacked(o.data, f.wireType)
}

// isPacked reports whether data is a sequence of values of wireType.
func isPacked(data []byte, wireType protowire.Type) bool {
	switch wireType {
	case protowire.Fixed32Type:
		return len(data)%4 == 0
	case protowire.Fixed64Type:
		return len(data)%8 == 0
	}
	offset := 0
	for uint(offset) < uint(len(data)) {
		_, offset = schema.ReadVarint(data, offset)
	}
	return offset >= 0
}
