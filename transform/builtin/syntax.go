package builtin

import (
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/internal/yamlschema"
)

// newSyntax takes the schema of a step's options struct, and the other arguments of defineStep.
func newSyntax(name, shorthand string, parts []lazyrecord.Part, options *yamlschema.Schema) step.Syntax {
	if shorthand != "" {
		options = &yamlschema.Schema{AnyOf: []*yamlschema.Schema{options, options.Properties[shorthand]}}
	}
	return step.Syntax{Options: options.WithDescription(describeStep(name)), Parts: formatParts(parts)}
}

func formatParts(parts []lazyrecord.Part) (names []string) {
	for _, part := range parts {
		names = append(names, part.String())
	}
	return names
}

// CustomizeSchema implements [yamlschema.Customizer].
func (*stringList) CustomizeSchema(scalar *yamlschema.Schema) *yamlschema.Schema {
	return yamlschema.NewList(scalar)
}

func describeStep(name string) string {
	return map[string]string{
		"capture":      "Sets a header for each named group of a pattern.",
		"cast":         "Converts fields to another JSON type.",
		"convert_time": "Converts timestamps and dates between formats.",
		"debezium":     "Unwraps a Debezium change event to its row.",
		"decode":       "Converts Schema Registry data, or Kafka Connect's wrapper, to JSON.",
		"encode":       "Converts JSON to Schema Registry data, or to Kafka Connect's wrapper.",
		"extract":      "Replaces the value or key with one of its fields.",
		"filter":       "Keeps the records for which an expression is true.",
		"flatten":      "Joins the names of nested objects with a separator.",
		"hash":         "Pseudonymizes fields with HMAC-SHA-256.",
		"jq":           "Runs a jq program, and emits one record for each result.",
		"keep":         "Keeps the listed fields or headers, and removes the rest.",
		"key":          "Sets the key from fields of the value.",
		"lookup":       "Enriches or filters records with a row of a CSV or JSON Lines file.",
		"mask":         "Redacts fields.",
		"remove":       "Deletes the listed fields or headers.",
		"rename":       "Renames or moves a field or header.",
		"replace":      "Replaces each match of a regular expression.",
		"sample":       "Keeps a fraction of the keys, deterministically.",
		"set":          "Sets a field or header to a constant, or to the result of an expression.",
		"split":        "Emits one record for each element of an array.",
		"stamp":        "Adds provenance headers.",
		"timestamp":    "Sets the record's Kafka timestamp from a field.",
		"topic":        "Sets the record's destination topic.",
		"wrap":         "Nests the whole value or key under a field.",
	}[name]
}
