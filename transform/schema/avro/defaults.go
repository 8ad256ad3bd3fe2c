package avro

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"

	"golang.org/x/text/encoding/charmap"
)

// maxDefaultValues bounds the expansion of one default, since the defaults of records can be cyclic.
const maxDefaultValues = 1 << 16

// defaultEncoder encodes a default from its JSON form in a schema. A bool result reports whether it matches its type.
type defaultEncoder struct {
	out        []byte
	valueCount int
}

// encodeDefault treats an invalid default as absent, so a nullable field gets null.
func encodeDefault(f *field) (_ []byte, isValid bool) {
	for _, value := range []any{f.defaultValue, nil} {
		var e defaultEncoder
		if e.appendValue(f.node, value) {
			return e.out, true
		}
	}
	return nil, false
}

func (e *defaultEncoder) appendLong(number int) { e.out = binary.AppendVarint(e.out, int64(number)) }

func (e *defaultEncoder) appendString(text string) {
	e.appendLong(len(text))
	e.out = append(e.out, text...)
}

func (e *defaultEncoder) appendValue(n *node, value any) bool {
	e.valueCount++
	if e.valueCount > maxDefaultValues {
		return false
	}
	if n.kind == kindUnion {
		start := len(e.out)
		for index, b := range n.branches {
			e.out = binary.AppendVarint(e.out[:start], int64(index))
			if e.appendValue(b.node, value) {
				return true
			}
		}
		return false
	}
	switch typed := value.(type) {
	case bool:
		e.out = append(e.out, map[bool]byte{true: 1}[typed])
		return n.kind == kindBoolean
	case json.Number:
		return e.appendNumber(n, string(typed))
	case string:
		return e.appendText(n, typed)
	case []any:
		appendItem := func(index int) bool { return e.appendValue(n.items, typed[index]) }
		return n.kind == kindArray && e.appendBlock(len(typed), appendItem)
	case attributes:
		return n.kind == kindRecord && e.appendRecord(n, typed) || n.kind == kindMap && e.appendMap(n, typed)
	}
	return n.kind == kindNull
}

func (e *defaultEncoder) appendNumber(n *node, text string) bool {
	float, err := strconv.ParseFloat(text, 64)
	switch n.kind {
	case kindFloat:
		e.out = binary.LittleEndian.AppendUint32(e.out, math.Float32bits(float32(float)))
	case kindDouble:
		e.out = binary.LittleEndian.AppendUint64(e.out, math.Float64bits(float))
	case kindInt, kindLong:
		if math.Abs(float) < 1<<53 {
			text = strconv.FormatFloat(float, 'f', -1, 64) // 1.0 and 1e3 are integers too
		}
		integer, err := strconv.ParseInt(text, 10, 64)
		e.out = binary.AppendVarint(e.out, integer)
		return err == nil && (n.kind == kindLong || integer == int64(int32(integer)))
	default:
		return false
	}
	return err == nil
}

func (e *defaultEncoder) appendText(n *node, text string) bool {
	switch n.kind {
	case kindString:
		e.appendString(text)
		return true
	case kindEnum:
		index, found := n.indexBySymbol[text]
		e.appendLong(index)
		return found
	case kindBytes, kindFixed:
		data, err := charmap.ISO8859_1.NewEncoder().String(text) // each code point encodes one byte
		if n.kind == kindBytes {
			e.appendLong(len(data))
		}
		e.out = append(e.out, data...)
		return err == nil && (n.kind == kindBytes || len(data) == n.size)
	case kindFloat, kindDouble:
		return e.appendNumber(n, text) // "NaN" and the infinities
	}
	return false
}

func (e *defaultEncoder) appendBlock(count int, appendItem func(index int) bool) bool {
	if count > 0 {
		e.appendLong(count)
	}
	for index := range count {
		if !appendItem(index) {
			return false
		}
	}
	e.appendLong(0)
	return true
}

func (e *defaultEncoder) appendMap(n *node, entries attributes) bool {
	keys := slices.Sorted(maps.Keys(entries))
	return e.appendBlock(len(keys), func(index int) bool {
		e.appendString(keys[index])
		return e.appendValue(n.items, entries[keys[index]])
	})
}

func (e *defaultEncoder) appendRecord(n *node, members attributes) bool {
	for _, f := range n.fields {
		value, isPresent := members[f.name]
		if !isPresent {
			value = f.defaultValue
		}
		if !e.appendValue(f.node, value) {
			return false
		}
	}
	return true
}
