package avro

import (
	"encoding/binary"
	"math"
	"strconv"
	"uuid"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

type decoder struct {
	out        []byte
	remaining  []byte // the unread part of the payload
	maxBytes   int    // the limit on len(out)
	valueCount int64  // of values that can have an empty encoding, so that the payload size does not limit them
}

func (n *node) Decode(out, payload []byte, _ schema.UnknownFields, maxBytes int) ([]byte, error) {
	d := decoder{out: out, maxBytes: maxBytes, remaining: payload}
	if err := d.decodeValue(n, 0); err != nil {
		return nil, err
	}
	if len(d.remaining) > 0 {
		return nil, schema.Mismatchf("has %d trailing bytes after the last value of the schema", len(d.remaining))
	}
	return d.out, nil
}

func (d *decoder) readLong() (int64, error) {
	if len(d.remaining) > 0 && d.remaining[0] < 0x80 {
		number := int64(d.remaining[0])
		d.remaining = d.remaining[1:]
		return number>>1 ^ -(number & 1), nil
	}
	number, size := binary.Varint(d.remaining)
	if size <= 0 {
		return 0, schema.NewCorruptError()
	}
	d.remaining = d.remaining[size:]
	return number, nil
}

// readIndex reads a union index, which must be less than count.
func (d *decoder) readIndex(count int) (int, error) {
	number, err := d.readLong()
	if err != nil || number < 0 || number >= int64(count) {
		return 0, schema.NewCorruptError()
	}
	return int(number), nil
}

func (d *decoder) readFixed(size int) ([]byte, error) {
	if size > len(d.remaining) {
		return nil, schema.NewCorruptError()
	}
	data := d.remaining[:size]
	d.remaining = d.remaining[size:]
	return data, nil
}

func (d *decoder) readBytes() ([]byte, error) {
	size, err := d.readLong()
	if err != nil || uint64(size) > uint64(len(d.remaining)) {
		return nil, schema.NewCorruptError()
	}
	data := d.remaining[:size]
	d.remaining = d.remaining[size:]
	return data, nil
}

func (d *decoder) decodeString() error {
	text, err := d.readBytes()
	if err == nil {
		d.out, err = schema.AppendString(d.out, text)
	}
	return err
}

// decodeVarint decodes an int, a long or an enum.
func (d *decoder) decodeVarint(n *node) error {
	number, err := d.readLong()
	switch {
	case err != nil:
	case n.kind == kindInt && number != int64(int32(number)):
		err = schema.Mismatchf("does not fit an integer of 32 bits")
	case n.kind != kindEnum:
		d.out = strconv.AppendInt(d.out, number, 10)
	case uint64(number) >= uint64(len(n.symbols)):
		err = schema.Mismatchf("is not an index into the enum's %d symbols", len(n.symbols))
	default:
		d.out, err = schema.AppendString(d.out, []byte(n.symbols[number]))
	}
	return err
}

func (d *decoder) decodeValue(n *node, depth int) (err error) {
	var data []byte
	switch n.kind {
	case kindNull:
		d.out = append(d.out, "null"...)
	case kindBoolean:
		data, err = d.readFixed(n.size)
		if err != nil {
			return err
		}
		if data[0] > 1 {
			return schema.Mismatchf("is neither 0 nor 1, where the schema has a boolean")
		}
		d.out = strconv.AppendBool(d.out, data[0] == 1)
	case kindInt, kindLong, kindEnum:
		return d.decodeVarint(n)
	case kindFloat:
		if data, err = d.readFixed(n.size); err == nil {
			d.out = schema.AppendFloat(d.out, float64(math.Float32frombits(binary.LittleEndian.Uint32(data))), 32)
		}
	case kindDouble:
		if data, err = d.readFixed(n.size); err == nil {
			d.out = schema.AppendFloat(d.out, math.Float64frombits(binary.LittleEndian.Uint64(data)), 64)
		}
	case kindString:
		return d.decodeString()
	case kindBytes:
		if data, err = d.readBytes(); err == nil {
			d.out, err = n.appendBinary(d.out, data)
		}
	case kindFixed:
		if data, err = d.readFixed(n.size); err == nil {
			d.out, err = n.appendBinary(d.out, data)
		}
	case kindArray:
		return schema.PrependPath(schema.ElementSegment, d.decodeCollection(n, "[]", depth+1))
	case kindMap:
		return schema.PrependPath(schema.EntrySegment, d.decodeCollection(n, "{}", depth+1))
	case kindRecord:
		return d.decodeRecord(n, nil, depth+1)
	case kindUnion:
		return d.decodeUnion(n, depth)
	}
	return err
}

// appendBinary appends data, the content of a bytes or fixed value, as JSON according to the logical type of n.
func (n *node) appendBinary(out, data []byte) ([]byte, error) {
	switch {
	case n.isDecimal:
		return schema.AppendDecimal(out, data, n.scale)
	case n.isUUID:
		out, _ = uuid.UUID(data).AppendText(append(out, '"'))
		return append(out, '"'), nil
	}
	return schema.AppendBytes(out, data), nil
}

// decodeRecord decodes the record n. label is its typeMember as JSON, or nil.
func (d *decoder) decodeRecord(n *node, label []byte, depth int) error {
	if err := schema.CheckLimits(d.out, d.maxBytes, depth); err != nil {
		return err
	}
	start := len(d.out)
	d.out = append(d.out, label...)
	for i := range n.fields {
		f := &n.fields[i]
		d.out = append(d.out, f.label...)
		if err := d.decodeValue(f.node, depth); err != nil {
			return schema.PrependPath(f.name, err)
		}
	}
	d.out = schema.CloseContainer(d.out, start, "{}")
	return nil
}

func (d *decoder) decodeCollection(n *node, brackets string, depth int) error {
	start := len(d.out)
	err := d.readBlocks(func() error { return d.decodeItem(n, depth) })
	if err == nil {
		d.out = schema.CloseContainer(d.out, start, brackets)
	}
	return err
}

// readBlocks calls readItem for each item in the blocks of an array or map.
func (d *decoder) readBlocks(readItem func() error) error {
	for {
		count, err := d.readLong()
		if count < 0 { // the block's size in bytes follows
			count = -max(count, -math.MaxInt64)
			_, err = d.readLong()
		}
		if err != nil || count == 0 {
			return err
		}
		err = d.countValues(count)
		for ; err == nil && count > 0; count-- {
			err = readItem()
		}
		if err != nil {
			return err
		}
	}
}

func (d *decoder) countValues(count int64) error {
	if count > jsondoc.MaxValues-d.valueCount {
		return schema.Mismatchf("is corrupt, or has more than %d JSON values", jsondoc.MaxValues)
	}
	d.valueCount += count
	return nil
}

func (d *decoder) decodeItem(n *node, depth int) error {
	if err := schema.CheckLimits(d.out, d.maxBytes, depth); err != nil {
		return err
	}
	d.out = append(d.out, ',')
	if n.kind == kindMap {
		if err := d.decodeString(); err != nil {
			return err
		}
		d.out = append(d.out, ':')
	}
	return d.decodeValue(n.items, depth)
}

// rawBytesConverter converts the schema "bytes". Confluent's serializers write its values without a length prefix.
type rawBytesConverter struct{ *node }

func (b rawBytesConverter) Decode(out, payload []byte, _ schema.UnknownFields, _ int) ([]byte, error) {
	return b.appendBinary(out, payload)
}

func (b rawBytesConverter) Encode(out []byte, document *jsondoc.Document, value jsondoc.Node) ([]byte, error) {
	data, err := b.encodeBinary(document, value)
	return append(out, data...), err
}
