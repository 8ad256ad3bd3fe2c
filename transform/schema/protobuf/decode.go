package protobuf

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

type decoder struct {
	out           []byte
	maxBytes      int // the limit on len(out)
	unknownFields schema.UnknownFields
	valueCount    int
}

// occurrence is one tagged value in an encoded message. Fields can occur in any order, and more than once.
type occurrence struct {
	fieldIndex int // len(message.fields) for an unknown field
	wireType   protowire.Type
	number     uint64 // the value of a numeric wire type
	data       []byte // the value of another wire type; for an unknown field, the tag and the value
}

func (m *message) Decode(out, payload []byte, unknown schema.UnknownFields, maxBytes int) ([]byte, error) {
	d := decoder{out: out, maxBytes: maxBytes, unknownFields: unknown}
	err := d.decodeObject(m, payload, 1)
	return d.out, err
}

// readValue reads a value of o.wireType from data. It returns the encoded size, which is negative if data is corrupt.
func (o *occurrence) readValue(number protowire.Number, data []byte) (size int) {
	switch o.wireType {
	case protowire.VarintType:
		o.number, size = protowire.ConsumeVarint(data)
	case protowire.Fixed32Type:
		var bits uint32
		bits, size = protowire.ConsumeFixed32(data)
		o.number = uint64(bits)
	case protowire.Fixed64Type:
		o.number, size = protowire.ConsumeFixed64(data)
	case protowire.BytesType:
		o.data, size = protowire.ConsumeBytes(data)
	case protowire.StartGroupType:
		o.data, size = protowire.ConsumeGroup(number, data)
	default:
		size = -1
	}
	return size
}

// splitMessage appends the field occurrences in data to occurrences, sorted by fieldIndex.
func (d *decoder) splitMessage(occurrences []occurrence, m *message, data []byte, depth int) ([]occurrence, error) {
	if err := schema.CheckLimits(d.out, d.maxBytes, depth); err != nil {
		return nil, err
	}
	isSorted := true
	for len(data) > 0 {
		next, size, err := d.readOccurrence(m, data)
		if err != nil {
			return nil, err
		}
		taggedData := data[:size]
		last := len(occurrences) - 1
		data = data[size:]
		if next.fieldIndex == len(m.fields) {
			if last >= 0 && occurrences[last].fieldIndex == next.fieldIndex { // adjacent in data, so merge them
				occurrences[last].data = occurrences[last].data[:len(occurrences[last].data)+size]
				continue
			}
			next.data = taggedData
		}
		isSorted = isSorted && (last < 0 || occurrences[last].fieldIndex <= next.fieldIndex)
		occurrences = append(occurrences, next)
	}
	if m.oneofCount > 0 {
		occurrences = m.dropReplacedOneofMembers(occurrences)
	}
	if !isSorted {
		slices.SortStableFunc(occurrences, func(a, b occurrence) int { return cmp.Compare(a.fieldIndex, b.fieldIndex) })
	}
	return occurrences, nil
}

// readOccurrence reads the first field occurrence in data. size includes the tag.
func (d *decoder) readOccurrence(m *message, data []byte) (o occurrence, size int, _ error) {
	number, wireType, tagSize := protowire.ConsumeTag(data)
	if tagSize < 0 {
		return o, 0, schema.NewCorruptError()
	}
	o.wireType = wireType
	o.fieldIndex = m.findField(number, wireType)
	size = o.readValue(number, data[tagSize:])
	d.valueCount++
	switch {
	case size < 0:
		return o, 0, schema.NewCorruptError()
	case d.valueCount > jsondoc.MaxValues:
		return o, 0, schema.Mismatchf("has more than %d JSON values", jsondoc.MaxValues)
	case o.fieldIndex == len(m.fields) && d.unknownFields == schema.FailUnknown:
		return o, 0, schema.Mismatchf("has a field number %d that is not in the schema, so steps cannot mask it; "+
			"set decode's unknown_fields to keep or drop", number)
	}
	return o, tagSize + size, nil
}

// findField returns the index of the field with number, or len(m.fields) for an unknown field. As in Google's
// libraries, a field with the wrong wire type is unknown.
func (m *message) findField(number protowire.Number, wireType protowire.Type) int {
	index := int(number) - 1
	if index >= len(m.fields) || m.fields[index].number != number {
		index, _ = slices.BinarySearchFunc(m.fields, number, func(f field, number protowire.Number) int {
			return cmp.Compare(f.number, number)
		})
	}
	if index < len(m.fields) {
		f := &m.fields[index]
		// A repeated scalar field may be packed, whatever the schema declares.
		if f.number == number &&
			(f.wireType == wireType || f.isRepeated && f.message == nil && wireType == protowire.BytesType) {
			return index
		}
	}
	return len(m.fields)
}

// dropReplacedOneofMembers removes the occurrences that a later member of the same oneof replaces.
func (m *message) dropReplacedOneofMembers(occurrences []occurrence) []occurrence {
	const unseen, replaced = 0, -1
	var buffer [8]int
	last := append(buffer[:0], make([]int, m.oneofCount+1)...) // by oneofNumber: the last member's fieldIndex plus 1
	firstKept := len(occurrences)
	for _, o := range slices.Backward(occurrences) {
		if o.fieldIndex < len(m.fields) && m.fields[o.fieldIndex].oneofNumber > 0 {
			member := &last[m.fields[o.fieldIndex].oneofNumber]
			if *member != unseen && *member != o.fieldIndex+1 {
				*member = replaced
				continue
			}
			*member = o.fieldIndex + 1
		}
		firstKept--
		occurrences[firstKept] = o
	}
	return occurrences[firstKept:]
}

// cutField splits the sorted occurrences after the leading ones that have fieldIndex.
func cutField(occurrences []occurrence, fieldIndex int) (matching, rest []occurrence) {
	count := 0
	for count < len(occurrences) && occurrences[count].fieldIndex == fieldIndex {
		count++
	}
	return occurrences[:count], occurrences[count:]
}

// joinData concatenates the data of occurrences. Concatenating encoded messages merges them.
func joinData(occurrences []occurrence) (data []byte) {
	if len(occurrences) == 1 {
		return occurrences[0].data
	}
	for _, o := range occurrences {
		data = append(data, o.data...)
	}
	return data
}

func (d *decoder) decodeObject(m *message, data []byte, depth int) error {
	var buffer [16]occurrence
	occurrences, err := d.splitMessage(buffer[:0], m, data, depth)
	if err != nil {
		return err
	}
	start := len(d.out)
	for i := range m.fields {
		var matching []occurrence
		f := &m.fields[i]
		matching, occurrences = cutField(occurrences, i)
		if len(matching) == 0 && f.acceptsNull() {
			continue
		}
		d.out = append(d.out, f.label...)
		if err := d.decodeField(f, matching, depth); err != nil {
			return schema.PrependPath(f.name, err)
		}
	}
	if len(occurrences) > 0 && d.unknownFields == schema.KeepUnknown {
		d.out = schema.AppendBytes(append(d.out, `,"`+unknownMember+`":`...), joinData(occurrences))
	}
	d.out = schema.CloseContainer(d.out, start, "{}")
	return nil
}

// decodeField appends the value that f has after all its occurrences in a message.
func (d *decoder) decodeField(f *field, occurrences []occurrence, depth int) error {
	switch {
	case f.isMap:
		return schema.PrependPath(schema.EntrySegment, d.decodeMap(f, occurrences, depth+1))
	case f.isRepeated:
		return schema.PrependPath(schema.ElementSegment, d.decodeRepeated(f, occurrences, depth+1))
	case f.isRequired && len(occurrences) == 0:
		return schema.Mismatchf("is required, but is missing")
	case f.hasPresence && len(occurrences) == 0:
		d.out = append(d.out, "null"...)
		return nil
	}
	return d.decodeValue(f, occurrences, depth)
}

func (d *decoder) decodeRepeated(f *field, occurrences []occurrence, depth int) error {
	start := len(d.out)
	for i, o := range occurrences {
		if o.wireType == f.wireType {
			d.out = append(d.out, ',')
			if err := d.decodeValue(f, occurrences[i:i+1], depth); err != nil {
				return err
			}
			continue
		}
		for packed := o.data; len(packed) > 0; {
			element := occurrence{wireType: f.wireType}
			size := element.readValue(f.number, packed)
			if size < 0 {
				return schema.Mismatchf("is not a valid packed value")
			}
			if err := schema.CheckLimits(d.out, d.maxBytes, depth); err != nil {
				return err
			}
			d.out = f.appendNumber(append(d.out, ','), element.number)
			packed = packed[size:]
		}
	}
	d.out = schema.CloseContainer(d.out, start, "[]")
	return nil
}

func (d *decoder) decodeMap(f *field, entries []occurrence, depth int) error {
	start := len(d.out)
	key := &f.message.fields[0]
	value := &f.message.fields[1]
	for _, entry := range entries {
		var buffer [2]occurrence
		occurrences, err := d.splitMessage(buffer[:0], f.message, entry.data, depth)
		if err != nil {
			return err
		}
		keys, occurrences := cutField(occurrences, 0)
		values, _ := cutField(occurrences, 1) // Google's libraries also drop the unknown fields of a map entry
		quote := `"`
		if key.kind == protoreflect.StringKind {
			quote = ""
		}
		d.out = append(append(d.out, ','), quote...)
		if err := d.decodeValue(key, keys, depth); err != nil {
			return err
		}
		d.out = append(append(d.out, quote...), ':')
		if err := d.decodeValue(value, values, depth); err != nil {
			return err
		}
	}
	d.out = schema.CloseContainer(d.out, start, "{}")
	return nil
}

// decodeValue decodes one value of f: the last or the merge of occurrences, or the zero value if there are none.
func (d *decoder) decodeValue(f *field, occurrences []occurrence, depth int) (err error) {
	var last occurrence
	if len(occurrences) > 0 {
		last = occurrences[len(occurrences)-1]
	}
	switch f.kind {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return d.decodeMessage(f.message, joinData(occurrences), depth+1)
	case protoreflect.StringKind:
		d.out, err = schema.AppendString(d.out, last.data)
	case protoreflect.BytesKind:
		d.out = schema.AppendBytes(d.out, last.data)
	default:
		d.out = f.appendNumber(d.out, last.number)
	}
	return err
}

// appendNumber appends the JSON for number, the value of a field with a varint or fixed-size wire type.
func (f *field) appendNumber(out []byte, number uint64) []byte {
	signed := int64(number)
	switch f.kind {
	case protoreflect.BoolKind:
		return strconv.AppendBool(out, number != 0)
	case protoreflect.FloatKind:
		return schema.AppendFloat(out, float64(math.Float32frombits(uint32(number))), 32)
	case protoreflect.DoubleKind:
		return schema.AppendFloat(out, math.Float64frombits(number), 64)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return strconv.AppendUint(out, number, 10)
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		signed = int64(uint32(number))
	case protoreflect.Sint32Kind:
		signed = protowire.DecodeZigZag(number & math.MaxUint32)
	case protoreflect.Sint64Kind:
		signed = protowire.DecodeZigZag(number)
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind:
		signed = int64(int32(number))
	case protoreflect.EnumKind:
		signed = int64(int32(number))
		if symbol, found := f.enum.names[int32(signed)]; found {
			return append(append(append(out, '"'), symbol...), '"')
		}
	}
	return strconv.AppendInt(out, signed, 10)
}
