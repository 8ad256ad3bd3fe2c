package protobuf

import (
	"math"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// projection implements [schema.Projection]. It needs the selected fields in the order of their numbers, with at most
// one occurrence of each singular field and of each oneof, and normalizes a payload that has another layout.
type projection struct {
	root *plan

	// The state for the current payload.
	scanner
	builder     *jsondoc.Builder
	maxBytes    int
	spans       []span // in pre-order
	text        []byte // a buffer for the JSON of one value
	occurrences []occurrence
	normalized  []byte
	splicer     schema.Splicer
	encoder     encoder
}

// span is the range of the payload from which a value of the document was decoded, including tags.
// For an absent field, it is the empty range at which the field belongs.
type span struct {
	start, end int
	body       int // for a partial message, the offset of its first field
	next       int // the index of the first span after the descendants of this one
	value      jsondoc.Node
	isPartial  bool // the value is a message or a repeated field whose children have spans
}

func (p *projection) Decode(builder *jsondoc.Builder, payload []byte, maxBytes int) bool {
	p.builder, p.maxBytes = builder, maxBytes
	if p.decodeRoot(payload) {
		return true
	}
	if !p.isIrregular {
		return false
	}
	n := normalizer{decoder{unknownFields: p.unknownFields}, encoder{out: p.normalized[:0]}}
	err := n.appendNormalized(p.root.message, payload, 1)
	p.normalized = n.encoder.out
	builder.Restart()
	return err == nil && p.decodeRoot(p.normalized)
}

func (p *projection) decodeRoot(payload []byte) bool {
	p.Payload, p.isIrregular, p.spans = schema.Payload{Data: payload}, false, p.spans[:0]
	return p.decodeMessage(p.root, nil, 0, 0, len(payload), 1)
}

func (p *projection) Release() {
	clear(p.occurrences[:cap(p.occurrences)])
	*p = projection{
		root:        p.root,
		scanner:     scanner{unknownFields: p.unknownFields},
		spans:       schema.TrimBuffer(p.spans),
		text:        schema.TrimBuffer(p.text),
		occurrences: schema.TrimBuffer(p.occurrences),
		normalized:  schema.TrimBuffer(p.normalized),
	}
}

// addSpan appends the span of a value whose descendants, if any, follow.
func (p *projection) addSpan(value jsondoc.Node, start, end int) *span {
	p.spans = append(p.spans, span{})
	added := &p.spans[len(p.spans)-1]
	added.start, added.end, added.next, added.value = start, end, len(p.spans), value
	return added
}

// decodeMessage adds the partial message in Data[body:end], whose tag is at start.
func (p *projection) decodeMessage(m *plan, name *jsondoc.Name, start, body, end int, depth int32) bool {
	if depth > schema.MaxProjectedDepth || p.builder.Len() > p.maxBytes {
		return false
	}
	index := len(p.spans)
	added := p.addSpan(p.builder.Open(name, jsondoc.Object), start, end)
	added.body, added.isPartial = body, true
	isValid := p.decodeFields(m, body, end, depth)
	p.builder.Close()
	p.spans[index].next = len(p.spans)
	return isValid && (!m.isGuarded || m.containsRequiredFields(p.Data[body:end]))
}

func (p *projection) decodeFields(m *plan, offset, end int, depth int32) bool {
	within := scope{depth: depth, isGuarded: m.isGuarded}
	var seenOneofs uint64
	for i := range m.selected {
		f := &m.selected[i]
		start, fieldIndex := p.skipFields(m.message, f.stops, offset, end, within)
		isPresent := fieldIndex == f.index
		oneofBit := uint64(1) << f.oneofNumber &^ 1
		switch {
		case start < 0:
			return false
		case fieldIndex < f.index, isPresent && seenOneofs&oneofBit != 0:
			p.isIrregular = true
			return false
		case isPresent:
			seenOneofs |= oneofBit
			offset = p.decodeField(m.message, f, start, end, depth)
		default:
			offset = p.decodeWhole(f, nil, start, start)
		}
		if offset < 0 {
			return false
		}
	}
	offset, fieldIndex := p.skipFields(m.message, m.isSelected, offset, end, within)
	if fieldIndex != math.MaxInt {
		p.isIrregular = fieldIndex < len(m.fields) || p.unknownFields == schema.DropUnknown
		return false
	}
	return offset == end
}

// decodeField adds the value of f from its adjacent occurrences at start. It returns the offset after them, or
// invalidOffset.
func (p *projection) decodeField(m *message, f *selectedField, start, end int, depth int32) int {
	if f.isRepeated && f.plan != nil {
		return p.decodeElements(f, start, end, depth)
	}
	if !f.isRepeated && (f.plan != nil || f.kind == protoreflect.StringKind) {
		_, offset := schema.ReadVarint(p.Data, start)
		body, offset := readBytes(p.Data[:end], offset)
		switch {
		case offset < 0:
		case f.plan != nil:
			if p.decodeMessage(f.plan, &f.member, start, body, offset, depth+1) {
				return offset
			}
		case p.addSpan(p.builder.AddString(&f.member, p.Data[body:offset]), start, offset).value != 0:
			return offset
		}
		return invalidOffset
	}
	p.occurrences = p.occurrences[:0]
	offset := start
	for offset < end && (f.isRepeated || offset == start) {
		next, nextOffset := p.readOccurrence(m, offset, end)
		if nextOffset < 0 || len(p.occurrences) > jsondoc.MaxValues {
			return invalidOffset
		}
		if next.fieldIndex != f.index {
			break
		}
		p.occurrences = append(p.occurrences, next)
		offset = nextOffset
	}
	return p.decodeWhole(f, p.occurrences, start, offset)
}

// decodeWhole adds the complete value of f, whose occurrences are in Data[start:end]. It returns end or invalidOffset.
func (p *projection) decodeWhole(f *selectedField, occurrences []occurrence, start, end int) int {
	if len(occurrences) == 0 && f.acceptsNull() {
		p.addSpan(0, start, end)
		return end
	}
	d := decoder{out: p.text[:0], maxBytes: p.maxBytes - p.builder.Len(), unknownFields: p.unknownFields}
	if d.decodeField(f.field, occurrences, schema.MaxProjectedDepth+1) != nil {
		return invalidOffset
	}
	p.text = d.out
	if p.addSpan(p.builder.AddJSON(&f.member, d.out), start, end).value == 0 {
		return invalidOffset
	}
	return end
}

// decodeElements is decodeField for a repeated field of partial messages.
func (p *projection) decodeElements(f *selectedField, start, end int, depth int32) int {
	index := len(p.spans)
	p.addSpan(p.builder.Open(&f.member, jsondoc.Array), start, start).isPartial = true
	data := p.Data[:end]
	fieldTag, _ := schema.ReadVarint(data, start)
	for {
		tag, offset := schema.ReadVarint(data, start)
		if tag != fieldTag {
			break
		}
		body, offset := readBytes(data, offset)
		if offset < 0 || !p.decodeMessage(f.plan, nil, start, body, offset, depth+2) {
			start = invalidOffset
			break
		}
		start = offset
	}
	p.builder.Close()
	p.spans[index].end, p.spans[index].next = start, len(p.spans)
	return start
}

func (p *projection) Encode(out []byte, document *jsondoc.Document) ([]byte, error) {
	p.encoder = encoder{document, out}
	p.splicer = schema.Splicer{Source: p.Data}
	err := p.encodeFields(p.root, 0)
	return p.splicer.Splice(p.encoder.out, len(p.Data), len(p.Data)), err
}

// splice copies the payload up to start, and skips it from there up to end.
func (p *projection) splice(start, end int) {
	p.encoder.out = p.splicer.Splice(p.encoder.out, start, end)
}

// encodeFields writes the edits inside the partial message of spans[index].
func (p *projection) encodeFields(m *plan, index int) error {
	e := &p.encoder
	var buffer [32]jsondoc.Node
	members, err := m.fieldNames.MatchEditedMembers(buffer[:0], e.Document, p.spans[index].value)
	if err != nil {
		return err
	}
	var oneofBuffer [8]*field
	oneofs := append(setOneofFields(oneofBuffer[:0]), make(setOneofFields, m.oneofCount+1)...)
	index++
	for i := range m.selected {
		f := &m.selected[i]
		child := &p.spans[index]
		member, isOriginal := members.FindMember(e.Document, f.index, child.value)
		err = e.checkPresence(f.field, member, oneofs)
		switch {
		case err != nil:
		case isOriginal && child.isPartial:
			err = p.encodePartial(f, index)
		// A message is encoded even if it is unchanged, to drop the overwritten occurrences that no step has seen.
		case !isOriginal || f.message != nil || f.isRepeated:
			p.splice(child.start, child.end)
			err = e.encodeMember(f.field, member)
		}
		if err != nil {
			return schema.PrependPath(f.name, err)
		}
		index = child.next
	}
	return nil
}

// encodePartial writes the edits inside spans[index], the value of f. Steps cannot add or remove its elements.
func (p *projection) encodePartial(f *selectedField, index int) (err error) {
	if !f.isRepeated {
		return p.encodeMessage(f, index)
	}
	for element := index + 1; element < p.spans[index].next && err == nil; element = p.spans[element].next {
		err = p.encodeMessage(f, element)
	}
	return schema.PrependPath(schema.ElementSegment, err)
}

func (p *projection) encodeMessage(f *selectedField, index int) error {
	value := &p.spans[index]
	p.splice(value.start, value.body)
	start := p.encoder.beginDelimited(f.number)
	err := p.encodeFields(f.plan, index)
	p.splice(value.end, value.end)
	p.encoder.endDelimited(start)
	return err
}
