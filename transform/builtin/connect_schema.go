package builtin

import (
	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/transform/schema/connect"
)

// addConnectEffects wraps the edit of a step that changes the key or value, so that it also applies schemaEdit to the
// Kafka Connect schema of that part, and removes the headers in which Debezium copies a key.
func (s *builtinStep) addConnectEffects() {
	if s.part == lazyrecord.Headers || s.schemaEdit == nil {
		return
	}
	editRecord := s.edit
	part := s.part
	source := part
	if s.name == "key" {
		source = lazyrecord.Value
	}
	mayEditPayload := s.mayEditPayload()
	inferred := connect.NewInferredSchema()
	s.edit = func(w *workspace) error {
		if mayEditPayload && !w.isAbsent(part) {
			w.addPayloadEdit(s)
		}
		if part == lazyrecord.Key {
			deleteKeyHeaders(w.Record)
		}
		// This must precede editRecord, which may emit records that share the metadata.
		if step.Metadata(w.Record).HasConnectSchema() && !w.isAbsent(source) {
			metadata := w.readMetadata(part)
			derived := deriveMetadata(w.readMetadata(source), metadata, s.schemaEdit, inferred)
			if derived != metadata {
				w.setMetadata(part, derived)
			}
		}
		return editRecord(w)
	}
}

// deriveMetadata returns target with the Connect schema that edit derives from that of source.
// If only target has a Connect schema, inferred replaces it.
func deriveMetadata(source, target step.PartMetadata, edit *connect.Edit, inferred *connect.Schema) step.PartMetadata {
	switch {
	case source.Connect != nil && target.Type == nil:
		target.Connect = source.Connect.Apply(edit)
		target.RestoresWrapper = target.RestoresWrapper || source.RestoresWrapper
	case target.Connect != nil:
		target.Connect = inferred
	}
	return target
}

func isNumber(t *connect.Type) bool { return t.Kind().IsNumber() }

func isInteger(t *connect.Type) bool { return t.Kind().IsInteger() }

func isString(t *connect.Type) bool { return t.Kind() == connect.String }

func isNotString(t *connect.Type) bool { return !isString(t) }

// chooseConstantTypeRule returns the rule for a field that is overwritten with constant.
func chooseConstantTypeRule(constant *yaml.Node) connect.TypeRule {
	switch constant.ShortTag() {
	case "!!null":
		return connect.TypeRule{Preserves: func(*connect.Type) bool { return true }}
	case "!!bool":
		return connect.TypeRule{To: connect.Boolean}
	case "!!int":
		return connect.TypeRule{To: connect.Int64, Preserves: isNumber}
	case "!!float":
		return connect.TypeRule{To: connect.Double, Preserves: isNumber}
	case "!!map", "!!seq":
		return connect.TypeRule{To: connect.Inferred}
	}
	return connect.TypeRule{To: connect.String}
}
