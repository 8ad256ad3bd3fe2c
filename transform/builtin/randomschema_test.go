package builtin_test

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// generator creates random schemas, and payloads for them without the relay's encoders.
type generator struct {
	*rand.Rand
	typeCount    int
	declarations []string // of Protobuf messages
	paths        []string // of the fields in the schema
	// isIrregular allows encodings that are valid but not canonical, and values that violate their type.
	isIrregular bool
}

// appendPayload appends a random value. depth limits recursive types.
type appendPayload func(out []byte, depth int) []byte

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) isOneIn(count int) bool { return g.IntN(count) == 0 }

func (g *generator) deviatesOneIn(count int) bool { return g.isIrregular && g.isOneIn(count) }

// pickName includes the names that the fail-closed checks of a search react to.
func (g *generator) pickName() string {
	if g.isOneIn(12) {
		return pick(g, "value", "key", "name", "data", "type", "payload", "schema", "op", "before", "after", "map",
			"string", "User", "fields", "type_url", "first_name", "firstName")
	}
	return pick(g, "a", "b", "c", "d", "e", "id", "ssn", "email")
}

func (g *generator) pickFieldNames() (names []string) {
	if g.isOneIn(6) {
		names = pick(g, []string{"before", "after", "op"}, []string{"key", "value"}, []string{"schema", "payload"},
			[]string{"type_url", "value"}, []string{"first_name"})
	}
	for range 1 + g.IntN(5) {
		name := g.pickName()
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func (g *generator) pickText() string {
	const embedded = `{"ssn":1,"a":{"email":2}}`
	switch {
	case g.deviatesOneIn(60):
		return pick(g, "\xff", "long enough to be scanned in words \xc3")
	case g.isOneIn(10):
		return pick(g, embedded, " "+embedded, base64.StdEncoding.EncodeToString([]byte(embedded)), "%7B%22ssn%22:1}",
			`log {"ssn": 1`, `[["ssn",1]]`, "__debezium_unavailable_value", "Buffer", strings.Repeat("é", 70))
	}
	return pick(g, "", "x", "u", "d", "12", "ssn", "line\n", "größe", "user@mail.example")
}

func (g *generator) pickInteger() int64 {
	if g.deviatesOneIn(30) {
		return pick[int64](g, math.MinInt64, math.MaxInt32+1)
	}
	return pick[int64](g, 0, 1, -1, 63, 64, 300, math.MinInt32)
}

func (g *generator) pickCount(depth int) int { return g.IntN(max(4-depth, 1)) }

func (g *generator) appendAvroLong(out []byte, number int64) []byte {
	out = binary.AppendVarint(out, number)
	if g.deviatesOneIn(40) { // padded
		out[len(out)-1] |= 0x80
		out = append(out, 0)
	}
	return out
}

func (g *generator) appendAvroText(out []byte, text string) []byte {
	return append(g.appendAvroLong(out, int64(len(text))), text...)
}

// pickValid returns valid, or rarely invalid.
func (g *generator) pickValid(valid, invalid string) string {
	if g.deviatesOneIn(15) {
		return invalid
	}
	return valid
}

// newAvroScalar returns a type of the given kind, from 0 to 9. Different kinds can be branches of one union.
func (g *generator) newAvroScalar(kind int) (string, appendPayload) {
	g.typeCount++
	fixed := func(valid, invalid string) appendPayload {
		return func(out []byte, _ int) []byte { return append(out, g.pickValid(valid, invalid)...) }
	}
	appendText := func(out []byte, _ int) []byte { return g.appendAvroText(out, g.pickText()) }
	switch kind {
	case 0:
		return `"boolean"`, fixed("\x01", "\x02")
	case 1:
		return pick(
			g,
			`"int"`,
			`"long"`,
		), func(out []byte, _ int) []byte { return g.appendAvroLong(out, g.pickInteger()) }
	case 2:
		return `"float"`, fixed("\x00\x00\xc0\x3f", "\x01\x00\xc0\x7f")
	case 3:
		return fmt.Sprintf(`{"type":"enum","name":"E%d","symbols":["u","d"]}`, g.typeCount), fixed("\x02", "\x04")
	case 4:
		if g.isOneIn(2) {
			return `"bytes"`, appendText
		}
		return `{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}`,
			fixed("\x04\x27\x0f", pick(g, "\x04\x27\x10", "\x00", "\x04\x00\x01"))
	case 5:
		logicalType := pick(g, "uuid", "decimal", "none")
		return fmt.Sprintf(`{"type":"fixed","name":"F%d","size":16,"logicalType":%q,"precision":9}`,
			g.typeCount, logicalType), fixed(strings.Repeat("\x00", 15)+"\x07", `{"ssn":12345678}`)
	}
	if g.isOneIn(10) {
		return `{"type":"string","logicalType":"uuid"}`, fixed("\x48b68a35a7-17ad-45b3-af2a-ae46edb4545a", "\x02x")
	}
	return `"string"`, appendText
}

func (g *generator) newAvroType(path string, level int) (string, appendPayload) {
	choice := g.IntN(10)
	switch {
	case choice < 2 && level < 4:
		return g.newAvroRecord(path+".", level+1)
	case choice < 4 && level < 4:
		return g.newAvroCollection(path, level+1)
	case choice < 6 && level < 4:
		return g.newAvroUnion(path, level+1)
	}
	return g.newAvroScalar(g.IntN(10))
}

func (g *generator) newAvroUnion(path string, level int) (string, appendPayload) {
	var declarations []string
	var branches []appendPayload
	for _, kind := range g.Perm(8)[:pick(g, 1, 1, 1, 2, 3)] {
		var declaration string
		var branch appendPayload
		switch kind {
		case 0, 2, 5:
			declaration, branch = g.newAvroRecord(path+".", level)
		case 7:
			declaration, branch = g.newAvroCollection(path, level)
		default:
			declaration, branch = g.newAvroScalar(kind)
		}
		declarations = append(declarations, declaration)
		branches = append(branches, branch)
	}
	nullIndex := g.IntN(2)
	declarations = slices.Insert(declarations, nullIndex, `"null"`)
	branches = slices.Insert(branches, nullIndex, func(out []byte, _ int) []byte { return out })
	return "[" + strings.Join(declarations, ",") + "]", func(out []byte, depth int) []byte {
		index := g.IntN(len(branches))
		return branches[index](g.appendAvroLong(out, int64(index)), depth)
	}
}

func (g *generator) newAvroCollection(path string, level int) (string, appendPayload) {
	isMap := g.isOneIn(4)
	format, segment := `{"type":"array","items":%s}`, pick(g, "", "[*]", "[*]", "[0]", "[-1]")
	if isMap {
		format, segment = `{"type":"map","values":%s}`, pick(g, ".*", ".a")
	}
	newItem := pick(g, g.newAvroType, func(path string, level int) (string, appendPayload) {
		return g.newAvroRecord(path+".", level)
	})
	g.paths = append(g.paths, path+segment)
	declaration, item := newItem(path+segment, level)
	return fmt.Sprintf(format, declaration), func(out []byte, depth int) []byte {
		for count := g.pickCount(depth); count > 0; {
			var block []byte
			for range count {
				if isMap {
					block = g.appendAvroText(block, pick(g, "a", "ssn", "a.email"))
				}
				block = item(block, depth+1)
			}
			if g.deviatesOneIn(2) {
				out = g.appendAvroLong(g.appendAvroLong(out, -int64(count)), int64(len(block)))
			} else {
				out = g.appendAvroLong(out, int64(count))
			}
			out = append(out, block...)
			if !g.deviatesOneIn(3) {
				count = 0
			}
		}
		return g.appendAvroLong(out, 0)
	}
}

func (g *generator) newAvroRecord(prefix string, level int) (string, appendPayload) {
	g.typeCount++
	typeName := fmt.Sprint("R", g.typeCount)
	var declarations []string
	var fields []appendPayload
	appendRecord := func(out []byte, depth int) []byte {
		for _, field := range fields {
			out = field(out, depth)
		}
		return out
	}
	for _, name := range g.pickFieldNames() {
		g.paths = append(g.paths, prefix+name)
		declaration, field := `["null","`+typeName+`"]`, appendPayload(func(out []byte, depth int) []byte {
			if g.pickCount(depth+1) == 0 {
				return append(out, 0)
			}
			return appendRecord(append(out, 2), depth+1)
		})
		switch {
		case g.isOneIn(10), name == "before", name == "after":
			g.paths = append(g.paths, prefix+name+"."+g.pickName(), prefix+name+"."+g.pickName())
		case name == "op":
			declaration, field = g.newAvroScalar(3)
		default:
			declaration, field = g.newAvroType(prefix+name, level)
		}
		if g.isOneIn(50) {
			name += ".ssn"
		}
		defaultValue := pick(g, "", `,"default":"none"`, `,"default":7`, `,"default":[]`)
		declarations = append(declarations, fmt.Sprintf(`{"name":%q,"type":%s%s}`, name, declaration, defaultValue))
		fields = append(fields, field)
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, typeName, strings.Join(declarations, ",")),
		appendRecord
}

// protobufType generates values without their tag, and without the length of a length-delimited value.
type protobufType struct {
	name        string
	wireType    protowire.Type
	appendValue appendPayload
}

func (t protobufType) appendField(out []byte, number protowire.Number, depth int) []byte {
	out = protowire.AppendTag(out, number, t.wireType)
	if t.wireType == protowire.BytesType {
		return protowire.AppendBytes(out, t.appendValue(nil, depth))
	}
	return t.appendValue(out, depth)
}

func (g *generator) newProtobufScalar() protobufType {
	oneOf := func(name string, wireType protowire.Type, valid string, invalid ...string) protobufType {
		return protobufType{name, wireType, func(out []byte, _ int) []byte {
			return append(out, g.pickValid(valid, pick(g, invalid...))...)
		}}
	}
	text := protobufType{
		pick(g, "string", "string", "string", "bytes"), protowire.BytesType,
		func(out []byte, _ int) []byte { return append(out, g.pickText()...) },
	}
	switch g.IntN(12) {
	case 0, 1:
		return protobufType{
			pick(g, "int32", "sint64", "uint64", "bool", "Op"), protowire.VarintType,
			func(out []byte, _ int) []byte { return protowire.AppendVarint(out, uint64(g.pickInteger())) },
		}
	case 2:
		return oneOf(pick(g, "float", "fixed32"), protowire.Fixed32Type, "\x00\x00\xc0\x3f", "\x01\x00\xc0\x7f")
	case 3:
		return oneOf("double", protowire.Fixed64Type, "\x00\x00\x00\x00\x00\x00\xf8\x3f", "\x00")
	case 4:
		return oneOf(pick(g, "google.protobuf.Timestamp", "google.protobuf.Duration"), protowire.BytesType,
			"\x08\x05", "\x08\xff\xff\xff\xff\xff\xff\x7f", "\x18\x01")
	case 5:
		return protobufType{
			"google.protobuf.StringValue", protowire.BytesType,
			func(out []byte, _ int) []byte { return text.appendField(out, 1, 0) },
		}
	case 6:
		if g.isOneIn(2) {
			return oneOf("google.protobuf.Struct", protowire.BytesType,
				"\x0a\x0a\x0a\x03ssn\x12\x03\x1a\x01v", "\x0a\x03\x0a\x01k", "\x10\x01")
		}
		return oneOf(
			"google.protobuf.Value",
			protowire.BytesType,
			"\x1a\x01v",
			"",
			"\x11\x00\x00\x00\x00\x00\x00\xf0\x7f",
		)
	}
	return text
}

// newProtobufSchema returns a file whose first message is the root.
func (g *generator) newProtobufSchema() (string, appendPayload) {
	isProto2 := g.isOneIn(3)
	root := g.newProtobufMessage("", 0, isProto2)
	slices.Reverse(g.declarations)
	text := map[bool]string{false: `syntax = "proto3";`, true: `syntax = "proto2";`}[isProto2]
	for _, file := range []string{"timestamp", "duration", "wrappers", "struct"} {
		text += ` import "google/protobuf/` + file + `.proto";`
	}
	return text + strings.Join(g.declarations, "\n") + " enum Op { c = 0; u = 1; d = 64; }",
		func(out []byte, depth int) []byte { return root.appendValue(append(out, 0), depth) }
}

func (g *generator) newProtobufMessage(prefix string, level int, isProto2 bool) protobufType {
	g.typeCount++
	var fields []appendPayload
	message := protobufType{fmt.Sprint("M", g.typeCount), protowire.BytesType, func(out []byte, depth int) []byte {
		order := slices.Clone(fields)
		if g.deviatesOneIn(4) {
			order = append(order, pick(g, fields...))
			g.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		}
		for _, field := range order {
			out = field(out, depth)
			if g.deviatesOneIn(25) {
				out = append(out, pick(g, "\xf8\x07\x01", "\xfa\x07\x03ssn")...) // the unknown field 127
			}
		}
		return out
	}}
	var declarations, oneof string
	var number protowire.Number
	for _, name := range g.pickFieldNames() {
		number += pick[protowire.Number](g, 1, 1, 1, 1, 15, 300)
		label := pick(g, "", "", "", "optional", "repeated", "repeated", "map", "oneof")
		if isProto2 && label == "" {
			label = pick(g, "optional", "optional", "required")
		}
		path := prefix + name
		g.paths = append(g.paths, path)
		path += map[string]string{"repeated": pick(g, "", "[*]", "[0]"), "map": ".*"}[label]
		fieldType := g.newProtobufScalar()
		switch {
		case name == "op":
			fieldType.name, fieldType.wireType = "Op", protowire.VarintType
			fieldType.appendValue = func(out []byte, _ int) []byte { return append(out, pick[byte](g, 1, 64)) }
		case label != "required" && (g.isOneIn(10) || name == "before" || name == "after"):
			fieldType = message
			g.paths = append(g.paths, path+"."+g.pickName(), path+"."+g.pickName())
		case level < 3 && g.IntN(5) < 2:
			fieldType = g.newProtobufMessage(path+".", level+1, isProto2)
		}
		switch label {
		case "oneof":
			oneof += fmt.Sprintf("%s %s = %d; ", fieldType.name, name, number)
		case "map":
			declarations += fmt.Sprintf("map<string, %s> %s = %d; ", fieldType.name, name, number)
		default:
			declarations += fmt.Sprintf("%s %s %s = %d; ", label, fieldType.name, name, number)
		}
		fields = append(fields, g.newProtobufField(fieldType, label, number))
	}
	if oneof != "" {
		declarations += "oneof choice { " + oneof + "}"
	}
	g.declarations = append(g.declarations, "message "+message.name+" { "+declarations+"}")
	return message
}

func (g *generator) newProtobufField(fieldType protobufType, label string, number protowire.Number) appendPayload {
	return func(out []byte, depth int) []byte {
		count := g.pickCount(depth)
		if label == "required" && !g.deviatesOneIn(15) {
			count = 1
		} else if label != "repeated" && label != "map" {
			count = min(count, 1)
		}
		for range count {
			switch {
			case label == "map":
				entry := protowire.AppendString([]byte{0x0a}, pick(g, "a", "ssn", "a.email"))
				if !g.deviatesOneIn(8) {
					entry = fieldType.appendField(entry, 2, depth+1)
				}
				if g.deviatesOneIn(20) {
					entry = append(entry, "\x18\x01"...)
				}
				out = protowire.AppendBytes(protowire.AppendTag(out, number, protowire.BytesType), entry)
			case label == "repeated" && fieldType.wireType != protowire.BytesType && g.isOneIn(2):
				packed := fieldType.appendValue(fieldType.appendValue(nil, 0), 0)
				out = protowire.AppendBytes(protowire.AppendTag(out, number, protowire.BytesType), packed)
			default:
				out = fieldType.appendField(out, number, depth+1)
			}
		}
		return out
	}
}
