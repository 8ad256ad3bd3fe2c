// Package schema defines Schema Registry schemas, Confluent's wire format, and the helpers that the codecs share.
// Each subpackage converts one format to JSON and back without loss.
//
// No error message contains record data.
package schema

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
)

// Format is a schema language, as the schemaType member of the registry API names it.
type Format string

// The supported formats.
const (
	Avro     Format = "AVRO"
	Protobuf Format = "PROTOBUF"
	JSON     Format = "JSON"
)

// Definition is a schema as a registry stores it.
type Definition struct {
	Format     Format
	Text       string
	References []Reference
	File       string // the path that Text was read from, if the schema is not in a registry
	// Metadata and RuleSet are Confluent's data contract, each as JSON or empty.
	Metadata, RuleSet string
}

// Reference maps a type name or import path that a schema uses to the subject version that defines it.
type Reference struct {
	Name string
	Version
}

// Version identifies one version of a subject.
type Version struct {
	Subject string
	Number  int // 0 for the latest
}

func (v Version) String() string {
	if v.Number == 0 {
		return "subject " + v.Subject
	}
	return fmt.Sprintf("version %d of subject %s", v.Number, v.Subject)
}

// Schema is a definition with its references resolved.
type Schema struct {
	Definition
	RegistryAddress string // of the registry that assigned ID
	Context         string // the schema context of ID, such as ":.lkc-1:"; empty for the default context
	ID              uint32
	Dependencies    []*Schema // one for each element of References
	// Codec compiles the schema on the first call, and returns the same result afterwards.
	Codec func() (Codec, error)
}

// Codec is a compiled schema. A Codec and the types that it returns are safe for concurrent use.
type Codec interface {
	// ResolveType takes the data after the schema ID, and returns its type and the payload after any message indexes.
	ResolveType(data []byte) (_ *Type, payload []byte, _ error)
	// FindType returns the type with a fully qualified or unqualified name, or the first type if name is empty.
	FindType(name string) (*Type, error)
}

// Type is the type of a key or value: a whole Avro or JSON schema, or one message of a Protobuf file.
type Type struct {
	Schema         *Schema
	Name           string // fully qualified; empty for an unnamed type
	MessageIndexes []byte // Protobuf's encoded message indexes, which are between the schema ID and the payload
	// IsText is true if the whole value is one string, which steps see without JSON quotes.
	IsText bool
	Converter
}

// Converter converts the payloads of one type to JSON and back.
type Converter interface {
	// Decode appends payload to out as JSON. It returns [ErrTooLarge] if out exceeds maxBytes. That limit is checked
	// only between nested values, where the JSON can grow much larger than payload.
	Decode(out, payload []byte, unknown UnknownFields, maxBytes int) ([]byte, error)
	// Encode appends the payload for the JSON value to out.
	Encode(out []byte, document *jsondoc.Document, value jsondoc.Node) ([]byte, error)
}

// UnknownFields is the policy for Protobuf fields that are in a payload but not in its schema.
type UnknownFields string

// The policies. Steps cannot inspect or mask unknown fields, so the default is FailUnknown.
const (
	FailUnknown UnknownFields = "fail"
	KeepUnknown UnknownFields = "keep"
	DropUnknown UnknownFields = "drop"
)

// PrefixLength is the length of the wire-format prefix: a zero magic byte and a 4-byte big-endian schema ID.
// Data that has this prefix is called framed.
const PrefixLength = 5

// ParseID returns the schema ID in the prefix of data. Plain binary data can also have a valid prefix by chance.
func ParseID(data []byte) (id uint32, hasPrefix bool) {
	if len(data) < PrefixLength || data[0] != 0 {
		return 0, false
	}
	return binary.BigEndian.Uint32(data[1:]), true
}

// AppendID appends the wire-format prefix for id to out.
func AppendID(out []byte, id uint32) []byte { return binary.BigEndian.AppendUint32(append(out, 0), id) }

func (s *Schema) String() string {
	if s.File != "" {
		return "schema " + s.File
	}
	return fmt.Sprint("schema ", s.ID)
}

// ContainsText reports whether text occurs in the text of s or of one of its direct dependencies.
func (s *Schema) ContainsText(text string) bool {
	hasText := func(candidate *Schema) bool { return strings.Contains(candidate.Text, text) }
	return hasText(s) || slices.ContainsFunc(s.Dependencies, hasText)
}

// ResolveType returns the type and the payload of framed data.
func (s *Schema) ResolveType(framed []byte) (*Type, []byte, error) {
	codec, err := s.Codec()
	if err != nil {
		return nil, nil, err
	}
	return codec.ResolveType(framed[PrefixLength:])
}

// FindType compiles s and calls [Codec.FindType].
func (s *Schema) FindType(name string) (*Type, error) {
	codec, err := s.Codec()
	if err != nil {
		return nil, err
	}
	return codec.FindType(name)
}

// AppendFramed appends the prefix, the message indexes and the payload for the JSON value to out.
func (t *Type) AppendFramed(out []byte, document *jsondoc.Document, value jsondoc.Node) ([]byte, error) {
	return t.Encode(t.AppendFraming(out), document, value)
}

// AppendFraming appends the prefix and the message indexes to out.
func (t *Type) AppendFraming(out []byte) []byte {
	return append(AppendID(out, t.Schema.ID), t.MessageIndexes...)
}

// SingleTypeCodec is the Codec of a schema that has one type.
type SingleTypeCodec struct{ *Type }

// ResolveType returns the only type, and all of data as its payload.
func (c SingleTypeCodec) ResolveType(data []byte) (*Type, []byte, error) { return c.Type, data, nil }

// FindType returns the only type. name must be empty.
func (c SingleTypeCodec) FindType(name string) (*Type, error) {
	if name != "" {
		return nil, errors.New("the schema is not Protobuf, so message must not be set")
	}
	return c.Type, nil
}
