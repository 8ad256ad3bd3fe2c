package step

import (
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/transform/schema"
	"github.com/kafkarelay/kafka-relay/transform/schema/connect"
)

// SchemaMetadata is the per-record state that the built-in schema steps pass to each other.
type SchemaMetadata struct {
	Key, Value PartMetadata
	// OriginalKey is the key before its schema id was translated, or nil.
	OriginalKey []byte
}

// PartMetadata describes a key or value. It is zero unless a step has decoded or encoded that part.
type PartMetadata struct {
	Type    *schema.Type
	Encoded bool
	Subject string // from which encode took Type, if any
	// Connect is the schema of a payload whose Kafka Connect wrapper has been stripped. Type is then nil.
	Connect *connect.Schema
	// RestoresWrapper is set if decode stripped the wrapper, so that encode restores it instead of using a registry.
	RestoresWrapper bool
	// IsDelete is set if the value is a deleted row that the debezium step has flagged.
	IsDelete bool
	// IsEmptyRow is set if the value represents a deleted row whose change event had no columns.
	IsEmptyRow bool
}

// Part returns the metadata of the key or of the value. m may be nil.
func (m *SchemaMetadata) Part(isKey bool) PartMetadata {
	switch {
	case m == nil:
		return PartMetadata{}
	case isKey:
		return m.Key
	}
	return m.Value
}

// HasConnectSchema reports whether the key or the value has one. m may be nil.
func (m *SchemaMetadata) HasConnectSchema() bool {
	return m != nil && (m.Key.Connect != nil || m.Value.Connect != nil)
}

// Metadata returns nil for a record without any. The result is read-only, since records share it.
func Metadata(r *record.Record) *SchemaMetadata { return record.Metadata[SchemaMetadata](r) }

// SetPartMetadata replaces the metadata of the key or of the value of r.
func SetPartMetadata(r *record.Record, isKey bool, part PartMetadata) {
	var next SchemaMetadata
	current := Metadata(r)
	if current != nil {
		next = *current
	}
	if isKey {
		next.Key = part
	} else {
		next.Value = part
	}
	isEqual := func(other *SchemaMetadata) bool {
		return other.Value == next.Value && other.Key == next.Key && other.OriginalKey == nil
	}
	if next.OriginalKey != nil || !record.ReuseMetadata(r, isEqual) {
		*record.EditMetadata[SchemaMetadata](r) = next
	}
}

// SetOriginalKey saves the key of r before the runtime translates its schema id.
func SetOriginalKey(r *record.Record, key []byte) {
	record.EditMetadata[SchemaMetadata](r).OriginalKey = key
}

// OriginalKey returns the key of r as it was before the runtime translated its schema id.
func OriginalKey(r *record.Record) []byte {
	metadata := Metadata(r)
	if metadata != nil && metadata.OriginalKey != nil {
		return metadata.OriginalKey
	}
	return r.Key
}
