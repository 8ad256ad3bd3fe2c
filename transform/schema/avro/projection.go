package avro

import (
	"encoding/binary"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// projection implements [schema.Projection].
type projection struct {
	root     *node
	rootPlan *plan

	// The state for the current payload.
	scanner
	builder  *jsondoc.Builder
	maxBytes int
	spans    []span // in pre-order
	text     []byte // a buffer for the JSON of one value
	splicer  schema.Splicer
	encoder  encoder
}

// span is the range of the payload from which a value of the document was decoded.
type span struct {
	start, end int
	next       int // the index of the first span after the descendants of this one
	value      jsondoc.Node
	isPartial  bool // the value is a record or an array whose children have spans
	isReusable bool // the value is a scalar that needs no encoding while it is unchanged
	hasSizes   bool // the value is an array whose blocks state their size in bytes
}

func (p *projection) Decode(builder *jsondoc.Builder, payload []byte, maxBytes int) bool {
	p.scanner = scanner{Payload: schema.Payload{Data: payload}}
	p.builder, p.maxBytes, p.spans = builder, maxBytes, p.spans[:0]
	return p.decodeValue(p.root, p.rootPlan, nil, 0, 1) == len(payload)
}

func (p *projection) Release() {
	*p = projection{
		root:     p.root,
		rootPlan: p.rootPlan,
		spans:    schema.TrimBuffer(p.spans),
		text:     schema.TrimBuffer(p.text),
	}
}

// resolveBranch returns the type and the plan of the value at offset, and the offset after its union index, if any.
// For a value that must be converted together with its union index, it returns n, nil and offset.
func (p *projection) resolveBranch(n *node, valuePlan *plan, offset int) (*node, *plan, int) {
	if n.kind != kindUnion {
		return n, valuePlan, offset
	}
	index, end := readLong(p.Data, offset)
	switch {
	case end < 0 || uint64(index) >= uint64(len(n.branches)):
	case valuePlan != nil && valuePlan.branches[index] != nil:
		return n.branches[index].node, valuePlan.branches[index], end
	case n.branches[index].label == nil:
		return n.branches[index].node, nil, end
	}
	return n, nil, offset
}

// decodeValue adds the value at start and its span. It returns the offset after the value, or invalidOffset.
func (p *projection) decodeValue(n *node, valuePlan *plan, name *jsondoc.Name, start, depth int) int {
	index := len(p.spans)
	p.spans = append(p.spans, span{})
	n, valuePlan, offset := p.resolveBranch(n, valuePlan, start)
	var value jsondoc.Node
	var hasSizes bool
	switch {
	case valuePlan == nil:
		value, offset = p.decodeWhole(n, name, offset)
	case depth > schema.MaxProjectedDepth || p.builder.Len() > p.maxBytes:
	case n.kind == kindRecord:
		value = p.builder.Open(name, jsondoc.Object)
		offset = p.decodeFields(valuePlan, offset, depth)
		p.builder.Close()
	default:
		value = p.builder.Open(name, jsondoc.Array)
		offset, hasSizes = p.decodeItems(n, valuePlan, offset, depth)
		p.builder.Close()
	}
	if value == 0 {
		return invalidOffset
	}
	result := &p.spans[index]
	result.start, result.end, result.next, result.value = start, offset, len(p.spans), value
	result.isPartial, result.hasSizes = valuePlan != nil, hasSizes
	result.isReusable = n.kind < kindArray && !n.isUUID && !n.isDecimal
	return offset
}

// decodeWhole adds the complete value at offset. value is 0 on an error.
func (p *projection) decodeWhole(n *node, name *jsondoc.Name, offset int) (value jsondoc.Node, end int) {
	if n.kind == kindString {
		start, end := readBytes(p.Data, offset)
		if end < 0 {
			return 0, invalidOffset
		}
		return p.builder.AddString(name, p.Data[start:end]), end
	}
	d := decoder{out: p.text[:0], remaining: p.Data[offset:], maxBytes: p.maxBytes - p.builder.Len()}
	if d.decodeValue(n, schema.MaxProjectedDepth+1) != nil {
		return 0, invalidOffset
	}
	p.text = d.out
	return p.builder.AddJSON(name, d.out), len(p.Data) - len(d.remaining)
}

func (p *projection) decodeFields(recordPlan *plan, offset, depth int) int {
	for i := range recordPlan.fields {
		f := &recordPlan.fields[i]
		offset = p.skipFields(&f.preceding, offset, depth)
		if offset < 0 {
			return invalidOffset
		}
		offset = p.decodeValue(f.node, f.plan, &f.member, offset, depth+1)
		if offset < 0 {
			return invalidOffset
		}
	}
	return p.skipFields(&recordPlan.trailing, offset, depth)
}

func (p *projection) skipFields(program *skipProgram, offset, depth int) int {
	if len(program.operations) == 0 && program.height <= 1 {
		return offset
	}
	return p.skip(program, offset, 1, depth)
}

func (p *projection) decodeItems(n *node, arrayPlan *plan, offset, depth int) (end int, hasSizes bool) {
	for {
		count, end, hasSize := p.readBlockHeader(offset)
		if count == 0 {
			return end, hasSizes
		}
		hasSizes = hasSizes || hasSize
		for offset = end; count > 0 && offset >= 0; count-- {
			offset = p.decodeValue(n.items, arrayPlan.items, nil, offset, depth+1)
		}
	}
}

func (p *projection) Encode(out []byte, document *jsondoc.Document) ([]byte, error) {
	p.encoder = encoder{document, out}
	p.splicer = schema.Splicer{Source: p.Data}
	err := p.encodeFields(p.root, p.rootPlan, 0)
	return p.splicer.Splice(p.encoder.out, len(p.Data), len(p.Data)), err
}

// splice copies the payload up to start, and skips it from there up to end.
func (p *projection) splice(start, end int) {
	p.encoder.out = p.splicer.Splice(p.encoder.out, start, end)
}

// encodePartial writes the edits inside the record or array of spans[index], whose declared type is n.
func (p *projection) encodePartial(n *node, valuePlan *plan, index int) error {
	n, valuePlan, offset := p.resolveBranch(n, valuePlan, p.spans[index].start)
	if n.kind == kindRecord {
		return p.encodeFields(n, valuePlan, index)
	}
	return schema.PrependPath(schema.ElementSegment, p.encodeItems(n, valuePlan, index, offset))
}

func (p *projection) encodeFields(n *node, recordPlan *plan, index int) error {
	e := &p.encoder
	var buffer [32]jsondoc.Node
	members, err := n.fieldNames.MatchEditedMembers(buffer[:0], e.Document, p.spans[index].value)
	if err != nil {
		return err
	}
	index++
	for i := range recordPlan.fields {
		f := &recordPlan.fields[i]
		child := &p.spans[index]
		member, isOriginal := members.FindMember(e.Document, f.index, child.value)
		if isOriginal && child.isPartial {
			err = p.encodePartial(f.node, f.plan, index)
		} else if !isOriginal || !child.isReusable {
			p.splice(child.start, child.end)
			err = e.encodeField(f.field, member)
		}
		if err != nil {
			return schema.PrependPath(f.name, err)
		}
		index = child.next
	}
	return nil
}

// encodeItems writes the edits of an array whose first block is at offset. Steps cannot add or remove its items.
func (p *projection) encodeItems(n *node, arrayPlan *plan, index, offset int) (err error) {
	e := &p.encoder
	array := &p.spans[index]
	if array.hasSizes { // edits would invalidate the sizes, so write one block without a size
		p.splice(offset, offset)
		e.out = binary.AppendVarint(e.out, int64(e.CountChildren(array.value)))
	}
	for index++; index < array.next && err == nil; index = p.spans[index].next {
		item := &p.spans[index]
		if array.hasSizes {
			p.splicer.Offset = item.start
		}
		if item.isPartial {
			err = p.encodePartial(n.items, arrayPlan.items, index)
		} else {
			p.splice(item.start, item.end)
			err = e.encodeValue(n.items, item.value)
		}
		if array.hasSizes {
			p.splice(item.end, array.end-1) // the last byte of the array is its terminator
		}
	}
	return err
}
