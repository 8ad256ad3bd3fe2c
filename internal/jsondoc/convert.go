package jsondoc

import (
	"encoding/json/jsontext"
	"fmt"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Decode converts n to maps, slices, strings, booleans and nil, and each number with parseNumber.
// It is for libraries that need such values: it allocates, and loses the order of members.
func (d *Document) Decode(n Node, parseNumber func(text string) any) (any, error) {
	if d.nodes[n].flags&dirty != 0 {
		var err error
		if n, err = d.ParseRoot(d.Raw(n)); err != nil {
			return nil, err
		}
	}
	decoder := decoder{Document: d, copied: string(d.Raw(n)), base: d.nodes[n].start, parseNumber: parseNumber}
	if !utf8.ValidString(decoder.copied) {
		return nil, ErrInvalidUnicode
	}
	decoded := decoder.decodeValue(n)
	return decoded, decoder.err
}

// decoder slices all strings from one copy of an unedited value's text.
type decoder struct {
	*Document
	copied      string
	base        uint32 // the offset of copied in the text
	parseNumber func(string) any
	err         error
}

func (d *decoder) unquote(start, end uint32, hasEscapes bool) string {
	quoted := d.copied[start-d.base : end-d.base]
	if !hasEscapes {
		return quoted[1 : len(quoted)-1]
	}
	text, err := jsontext.AppendUnquote(nil, quoted)
	if err != nil {
		d.err = ErrInvalidUnicode
	}
	return string(text)
}

func (d *decoder) decodeValue(n Node) any {
	value := &d.nodes[n]
	switch value.kind {
	case Boolean:
		return d.text[value.start] == 't'
	case Number:
		return d.parseNumber(d.copied[value.start-d.base : value.end-d.base])
	case String:
		return d.unquote(value.start, value.end, value.flags&escaped != 0)
	case Array:
		elements := make([]any, 0, d.CountChildren(n))
		for child := value.first; child != 0; child = d.nodes[child].next {
			elements = append(elements, d.decodeValue(child))
		}
		return elements
	case Object:
		members := make(map[string]any, d.CountChildren(n))
		for child := value.first; child != 0; child = d.nodes[child].next {
			member := &d.nodes[child]
			members[d.unquote(member.name, member.nameEnd, member.tag == escapedTag)] = d.decodeValue(child)
		}
		return members
	default:
		return nil
	}
}

// Name returns the name of member n, or its raw form if that is not valid Unicode.
func (d *Document) Name(n Node) string {
	name, err := jsontext.AppendUnquote(nil, d.text[d.nodes[n].name:d.nodes[n].nameEnd])
	if err != nil {
		return string(d.RawName(n))
	}
	return string(name)
}

// AppendYAML appends a YAML value as JSON. It preserves the order of members and the notation of numbers.
func AppendYAML(out []byte, value *yaml.Node) (_ []byte, err error) {
	tag := value.ShortTag()
	switch {
	case value.Kind == yaml.MappingNode, value.Kind == yaml.SequenceNode:
		brackets := "[]"
		if value.Kind == yaml.MappingNode {
			brackets = "{}"
		}
		out = append(out, brackets[0])
		for i, child := range value.Content {
			isName := value.Kind == yaml.MappingNode && i%2 == 0
			if i > 0 && (isName || value.Kind == yaml.SequenceNode) {
				out = append(out, ',')
			}
			if isName {
				out, err = AppendString(out, []byte(child.Value))
				out = append(out, ':')
			} else {
				out, err = AppendYAML(out, child)
			}
			if err != nil {
				return nil, err
			}
		}
		return append(out, brackets[1]), nil
	case tag == "!!null":
		return append(out, "null"...), nil
	case tag == "!!bool":
		return append(out, strings.ToLower(value.Value)...), nil
	case value.Style == 0 && IsNumber([]byte(value.Value)):
		return append(out, value.Value...), nil
	case tag == "!!int", tag == "!!float":
		return nil, fmt.Errorf("has a number at line %d that is not in JSON notation; "+
			"write it as a plain decimal, or quote it as text", value.Line)
	}
	return AppendString(out, []byte(value.Value))
}

// IsNumber reports whether text is exactly one JSON number.
func IsNumber(text []byte) bool {
	var buffer [48]byte
	end, kind := scanLiteral(appendPadding(append(buffer[:0], text...)), 0)
	return kind == Number && end == len(text)
}
