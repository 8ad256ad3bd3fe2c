// Package builtin implements the built-in steps, which docs/transforms.md describes.
//
// Each step has a constructor that validates its options, declares its traits on a builtinStep, and returns an edit:
// a function that transforms one record. Consecutive steps are fused into one pass over a [lazyrecord.Editor], so a
// record is parsed once and serialized once. Edits keep state, so each worker builds its own.
//
// The files are grouped by prefix:
//
//   - step_*.go: one step each, except that step_time.go has convert_time and timestamp.
//   - connect_*.go: Kafka Connect's {schema, payload} wrapper, and the effect of steps on its schema.
//   - debezium_*.go: the fail-closed checks that other steps apply to change events.
//   - The other files: the framework. Start with definition.go, builtinstep.go, pass.go and field.go.
package builtin

import (
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/transform"
)

// ListDefinitions returns the definitions of the built-in steps and of custom, which gain support for when and
// tombstones. schemas is nil if there is no Schema Registry.
func ListDefinitions(schemas Schemas, custom ...transform.Def) []step.Definition {
	anywhere := []lazyrecord.Part{lazyrecord.Value, lazyrecord.Key, lazyrecord.Headers}
	json := anywhere[:2]
	all := []definition{
		defineStep("set", "", anywhere, newSetEdit),
		defineStep("remove", "fields", anywhere, newRemoveEdit),
		defineStep("keep", "fields", anywhere, newKeepEdit),
		defineStep("rename", "", anywhere, newRenameEdit),
		defineStep("hash", "", anywhere, make(hashSecrets).newHashEdit),
		defineStep("mask", "fields", anywhere, newMaskEdit),
		defineStep("replace", "", anywhere, newReplaceEdit),
		defineStep("convert_time", "", anywhere, newConvertTimeEdit),
		defineStep("cast", "", json, newCastEdit),
		defineStep("flatten", "separator", json, newFlattenEdit),
		defineStep("extract", "field", json, newExtractEdit),
		defineStep("wrap", "field", json, newWrapEdit),
		defineStep("debezium", "", json, newDebeziumEdit),
		defineStep("jq", "program", json, newJQEdit),
		defineStep("decode", "", json, codecFactory{schemas}.newDecodeEdit),
		defineStep("encode", "subject", json, codecFactory{schemas}.newEncodeEdit),

		defineStep("filter", "expr", nil, newFilterEdit),
		defineStep("sample", "rate", json, newSampleEdit),
		defineStep("lookup", "", anywhere, make(lookupFiles).newLookupEdit),
		defineStep("key", "fields", nil, newKeyEdit),
		defineStep("split", "field", nil, newSplitEdit),
		defineStep("topic", "to", nil, newTopicEdit),
		defineStep("timestamp", "field", nil, newTimestampEdit),
		defineStep("capture", "pattern", nil, newCaptureEdit),
		defineStep("stamp", "headers", nil, newStampEdit),
	}
	var defs []step.Definition
	var validator flattenValidator
	var shapeBudget jsondoc.ShapeBudget
	for _, builtIn := range all {
		// A custom step overrides a built-in one of the same name, so a new built-in never breaks a user's binary.
		overrides := func(def transform.Def) bool { return strings.EqualFold(builtIn.name, def.Name) }
		if !slices.ContainsFunc(custom, overrides) {
			defs = append(defs, builtIn.toStepDefinition(&validator, &shapeBudget).WithSyntax(builtIn.syntax))
		}
	}
	for _, def := range custom {
		defs = append(defs, wrapCustomStep(step.Definition(def)).WithSyntax(step.Definition(def).Syntax()))
	}
	return defs
}
