// Package yamlschema builds the JSON Schema of the YAML configuration file, for editors. It uses draft 7, which they
// support best.
//
// A schema accepts the documented spelling of each value, a null, which leaves it unset, and a string with an
// ${env:NAME} reference. The loader also ignores case, and has many checks that a schema cannot express.
package yamlschema

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"
)

// Dialect is the value of $schema.
const Dialect = "http://json-schema.org/draft-07/schema#"

const referencePattern = `\$\{env:`

// Schema is a JSON Schema. The zero Schema accepts everything.
type Schema struct {
	Dialect     string         `json:"$schema,omitzero"`
	Ref         string         `json:"$ref,omitzero"`
	Title       string         `json:"title,omitzero"`
	Description string         `json:"description,omitzero"`
	Default     jsontext.Value `json:"default,omitzero"`

	Types   []string `json:"type,omitzero"`
	Enum    []string `json:"enum,omitzero"`
	Pattern string   `json:"pattern,omitzero"`
	Minimum *int64   `json:"minimum,omitzero"`
	Maximum *int64   `json:"maximum,omitzero"`
	Items   *Schema  `json:"items,omitzero"`

	Required             []string           `json:"required,omitzero"`
	Properties           map[string]*Schema `json:"properties,omitzero"`
	PatternProperties    map[string]*Schema `json:"patternProperties,omitzero"`
	AdditionalProperties *Schema            `json:"additionalProperties,omitzero"`
	Dependencies         map[string]*Schema `json:"dependencies,omitzero"`

	AllOf []*Schema `json:"allOf,omitzero"`
	AnyOf []*Schema `json:"anyOf,omitzero"`
	OneOf []*Schema `json:"oneOf,omitzero"`
	If    *Schema   `json:"if,omitzero"`
	Then  *Schema   `json:"then,omitzero"`

	Definitions map[string]*Schema `json:"definitions,omitzero"`

	rejectsAll bool
}

// MarshalJSONTo implements [json.MarshalerTo].
func (s *Schema) MarshalJSONTo(encoder *jsontext.Encoder) error {
	if s.rejectsAll {
		return encoder.WriteToken(jsontext.False)
	}
	type plain Schema
	return json.MarshalEncode(encoder, (*plain)(s))
}

// WithDescription returns a copy of s that has description.
func (s *Schema) WithDescription(description string) *Schema {
	described := *s
	if s.Ref != "" { // draft 7 ignores the siblings of $ref
		described = Schema{AllOf: []*Schema{s}}
	}
	described.Description = description
	return &described
}

// SetDefault sets the default to the value that text is in YAML.
func (s *Schema) SetDefault(text string) {
	s.Default = jsontext.Value(text)
	kind := s.Default.Kind()
	isLiteral := s.Default.IsValid() && (kind == 't' || kind == 'f' || kind == '0')
	if !isLiteral {
		s.Default, _ = jsontext.AppendQuote(nil, text) // it replaces invalid UTF-8
	}
}

// ListChoices returns the values of a result of [NewEnum] or of [NewList] with such items, and otherwise nil.
func (s *Schema) ListChoices() []string {
	for _, alternative := range s.AnyOf {
		if choices := alternative.ListChoices(); choices != nil {
			return choices
		}
	}
	return s.Enum
}

// NewFalse returns the schema that rejects everything.
func NewFalse() *Schema { return &Schema{rejectsAll: true} }

// NewRef returns a reference to one of the root's Definitions.
func NewRef(name string) *Schema { return &Schema{Ref: "#/definitions/" + name} }

// NewScalar accepts any scalar, since each can be read as text.
func NewScalar() *Schema { return &Schema{Types: []string{"string", "number", "boolean", "null"}} }

// NewText accepts a string that matches pattern as a whole, and any value of otherTypes.
func NewText(pattern string, otherTypes ...string) *Schema {
	return &Schema{
		Types:   slices.Concat(otherTypes, []string{"string", "null"}),
		Pattern: "^(" + pattern + ")$|" + referencePattern,
	}
}

// NewEnum accepts one of choices.
func NewEnum[Choice ~string](choices ...Choice) *Schema {
	enum := new(Schema)
	for _, choice := range choices {
		enum.Enum = append(enum.Enum, string(choice))
	}
	return &Schema{AnyOf: []*Schema{enum, NewText("")}}
}

// NewBoolean accepts the booleans of YAML 1.1 and 1.2.
func NewBoolean() *Schema { return NewText("true|false|yes|no|on|off", "boolean") }

// NewInteger accepts an integer from minimum to maximum.
func NewInteger(minimum, maximum int64) *Schema {
	integer := NewText("[0-9]+", "integer")
	integer.Minimum = &minimum
	integer.Maximum = &maximum
	return integer
}

// NewDuration accepts a Go duration, in which only 0 needs no unit.
func NewDuration() *Schema {
	duration := NewText("0|([0-9.]+ ?(ns|us|µs|ms|s|m|h) ?)+", "integer")
	duration.Maximum = new(int64(0))
	return duration
}

// NewArray accepts a list of items.
func NewArray(items *Schema) *Schema { return &Schema{Types: []string{"array", "null"}, Items: items} }

// NewList accepts one scalar item, or a list of them.
func NewList(item *Schema) *Schema { return &Schema{AnyOf: []*Schema{item, NewArray(item)}} }

// NewMap accepts a map with any keys.
func NewMap(values *Schema) *Schema {
	return &Schema{Types: []string{"object", "null"}, AdditionalProperties: values}
}

// NewObject accepts a map with only the keys that the caller adds to Properties.
func NewObject() *Schema {
	object := NewMap(NewFalse())
	object.Properties = make(map[string]*Schema)
	return object
}
