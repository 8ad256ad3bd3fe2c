package builtin_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/schemaregistry"
	"github.com/kafkarelay/kafka-relay/internal/testrunner"
	"github.com/kafkarelay/kafka-relay/transform/builtin"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// fullEncode disables the projection, so that a chain which ends in it is the reference for one that ends in encode.
const fullEncode = "{encode: {}, when: 'true'}"

func (g *generator) pickPath() string {
	path := pick(g, g.paths...)
	names := strings.Split(path, ".")
	switch g.IntN(14) {
	case 0:
		return path + "." + g.pickName()
	case 1:
		names[g.IntN(len(names))] = "*"
	case 2:
		names[len(names)-1] = g.pickName()
	case 3:
		return "**." + pick(g, "ssn", "email", g.pickName())
	case 4:
		names = slices.Insert(names, g.IntN(len(names)), "**")
	case 5:
		return pick(g, "ssn", "email", "*.ssn", "*."+g.pickName(), path+"[0]", path+".**", `"@type"`)
	}
	return strings.Join(names, ".")
}

// pickStep also returns the paths that the step uses.
func (g *generator) pickStep() (step string, usedPaths []string) {
	path, other := g.pickPath(), g.pickPath()
	sibling := path[:strings.LastIndexByte(path, '.')+1] + g.pickName()
	step = pick(g,
		"{mask: 'PATH?'}", "{mask: 'PATH'}", "{mask: ['PATH?', 'OTHER?']}", "{remove: 'PATH'}", "{remove: 'PATH'}",
		"{hash: {fields: 'PATH?', secret: s}}", "{replace: {fields: 'PATH', pattern: x, with: y}}",
		"{set: {field: 'PATH', value: "+pick(g, "x", "1", "null", "{}", "[]", "{a: x}")+"}}",
		"{set: {field: 'PATH', expr: 'value.OTHER'}}", "{set: {field: h, expr: 'value.PATH'}, in: headers}",
		"{rename: {from: 'PATH', to: 'SIBLING'}}", "{rename: {from: 'PATH', to: 'OTHER'}}",
		"{rename: {from: 'PATH', to: 'SIBLING'}}, {mask: 'OTHER?'}, {rename: {from: 'SIBLING', to: 'PATH'}}",
		"{remove: 'PATH'}, {mask: 'PATH?'}", "{remove: 'PATH'}, {set: {field: 'PATH', value: x}}",
		"{cast: {fields: 'PATH', to: "+pick(g, "string", "json", "integer")+"}}",
		"{filter: 'value.PATH != null'}", `{filter: 'value.PATH != "x"'}`, "{key: 'PATH'}",
		"{sample: {rate: 80%, field: 'PATH'}}", "{mask: 'PATH?', when: 'value.OTHER != null'}",
	)
	for placeholder, replacement := range map[string]string{"PATH": path, "OTHER": other, "SIBLING": sibling} {
		if strings.Contains(step, placeholder) {
			step = strings.ReplaceAll(step, placeholder, replacement)
			usedPaths = append(usedPaths, replacement)
		}
	}
	return step, usedPaths
}

// generateValues returns framed records: regular ones, irregular ones, and damaged ones.
func (g *generator) generateValues(appendRoot appendPayload) (values [][]byte) {
	for index := range 12 {
		g.isIrregular = index >= 5
		value := appendRoot(schema.AppendID(nil, 1), 0)
		offset := schema.PrefixLength + g.IntN(len(value)-schema.PrefixLength+1)
		switch {
		case index == 10:
			value = value[:offset]
		case index == 11 && offset < len(value):
			value[offset] ^= 1 << g.IntN(8)
		}
		values = append(values, value)
	}
	return values
}

// applyChain returns the outcome for each of values, which form one batch.
func applyChain(t *testing.T, steps *chain.Chain, values ...[]byte) []testrunner.Outcome {
	t.Helper()
	var batch record.Batch
	batch.Reset("test", 0)
	for offset, value := range values {
		batch.AddInput(int64(offset), nil, value, nil, time.Time{})
	}
	kafkatest.RequireNoError(t, steps.Apply(t.Context(), &batch))
	outcomes := make([]testrunner.Outcome, len(values))
	for _, output := range batch.Outputs() {
		outcomes[batch.InputOffset(output)].Outputs = []testrunner.Record{testrunner.CopyRecord(output)}
	}
	for _, failure := range batch.Failures() {
		outcomes[failure.Offset].Failure = &record.Failure{Step: failure.Step, Reason: failure.Reason}
	}
	return outcomes
}

// differentialTest compares chains with and without a projection, on the records of one schema.
type differentialTest struct {
	*testing.T
	schemas     builtin.Schemas
	definition  schema.Definition
	toJSON      *chain.Chain
	values      [][]byte
	isCanonical []bool
	*outcomeCounts
}

type outcomeCounts struct {
	changed, failed int
	spliced         int // outputs that keep a non-canonical encoding, which only a projection does
	unvalidated     int // records with invalid content in an unused field, which only a projection accepts
}

func newDifferentialTest(t *testing.T, definition schema.Definition, counts *outcomeCounts) *differentialTest {
	t.Helper()
	schemas := schemaregistry.NewStandalone(new(config.Default()), newRegistry(t, definition)).NewScope("")
	d := &differentialTest{T: t, schemas: schemas, definition: definition, outcomeCounts: counts}
	d.toJSON = d.buildChain("{decode: {unknown_fields: keep}}")
	return d
}

// newRegistry gives the definitions the IDs from 1.
func newRegistry(t *testing.T, definitions ...schema.Definition) *schemaregistry.InMemoryClient {
	t.Helper()
	registry := new(schemaregistry.InMemoryClient)
	for _, definition := range definitions {
		kafkatest.RequireNoError(t, registry.Register(t.Context(), "test-value", definition))
	}
	return registry
}

// addValues also adds the canonical form of the first few values that have another.
func (d *differentialTest) addValues(values ...[]byte) {
	canonicalize := d.buildChain("{decode: {unknown_fields: keep}}, " + fullEncode)
	for index, value := range values {
		canonical := d.convertValue(canonicalize, value)
		d.values = append(d.values, value)
		d.isCanonical = append(d.isCanonical, bytes.Equal(canonical, value))
		if canonical != nil && !bytes.Equal(canonical, value) && index < 5 {
			d.values = append(d.values, canonical)
			d.isCanonical = append(d.isCanonical, true)
		}
	}
}

// convertValue returns nil if steps reject value.
func (d *differentialTest) convertValue(steps *chain.Chain, value []byte) []byte {
	for _, output := range applyChain(d.T, steps, value)[0].Outputs {
		return output.Value
	}
	return nil
}

// buildChain returns nil if list is invalid.
func (d *differentialTest) buildChain(list string) *chain.Chain {
	plan, err := parsePlanWithSchemas(d.T, "["+list+"]", d.schemas)
	if err != nil {
		return nil
	}
	built, err := plan.Build()
	kafkatest.RequireNoError(d.T, err)
	return built
}

var (
	indexPattern = regexp.MustCompile(`\[[^]]*]`)
	// mismatchPattern captures the path and the reason of a schema.MismatchError in a failure of decode or encode.
	mismatchPattern = regexp.MustCompile(`^the value (?:is not a record of|does not fit) .*?: (\S+) (.*)`)
)

func splitPath(path string) []string {
	return strings.Split(indexPattern.ReplaceAllString(path, ""), ".")
}

// mayOverlap reports whether stepPath may lead to or into the field at fieldPath, or to an ancestor of it.
func mayOverlap(stepPath, fieldPath string) bool {
	stepNames, fieldNames := splitPath(stepPath), splitPath(fieldPath)
	for i, name := range stepNames[:min(len(stepNames), len(fieldNames))] {
		if name == "**" {
			break
		}
		if name != fieldNames[i] && name != "*" && fieldNames[i] != schema.EntrySegment {
			return false
		}
	}
	return true
}

// isInUnusedContent reports whether failure, from the full conversion, is about the content of a field that none of
// usedPaths reaches, rather than about the framing of a value or an unknown field.
func (d *differentialTest) isInUnusedContent(failure *record.Failure, list string, usedPaths []string) bool {
	match := mismatchPattern.FindStringSubmatch(failure.Reason)
	if match == nil || match[1] == "it" { // the root has no path
		return false
	}
	fieldPath, reason := match[1], match[2]
	if slices.ContainsFunc(usedPaths, func(stepPath string) bool { return mayOverlap(stepPath, fieldPath) }) {
		return false
	}
	if d.definition.Format == schema.Protobuf && strings.Contains(list, "unknown_fields: keep") {
		return true // an unused message has a length, and is not searched for unknown fields
	}
	return !strings.Contains(reason, "corrupt") && !strings.Contains(reason, "unknown_fields")
}

// compareChain does nothing if list is invalid. usedPaths are the paths in list.
func (d *differentialTest) compareChain(list string, usedPaths ...string) {
	reference := d.buildChain(list + ", " + fullEncode)
	if reference == nil {
		return
	}
	references := applyChain(d.T, reference, d.values...)
	for i, actual := range applyChain(d.T, d.buildChain(list+", encode"), d.values...) {
		expected := references[i]
		if expected.Failure != nil {
			if !reflect.DeepEqual(actual, expected) && d.isInUnusedContent(expected.Failure, list, usedPaths) {
				d.unvalidated++
				continue
			}
			d.failed++
		}
		if len(actual.Outputs) == 1 && len(expected.Outputs) == 1 {
			actualValue, expectedValue := &actual.Outputs[0].Value, &expected.Outputs[0].Value
			if d.isCanonical[i] && !bytes.Equal(*expectedValue, d.values[i]) {
				d.changed++
			}
			if !d.isCanonical[i] && !bytes.Equal(*actualValue, *expectedValue) {
				d.spliced++
				*actualValue = d.convertValue(d.toJSON, *actualValue)
				*expectedValue = d.convertValue(d.toJSON, *expectedValue)
				if *expectedValue == nil {
					d.Fatalf(
						"schema %s\nsteps %s\nvalue %q: the output cannot be decoded",
						d.definition.Text,
						list,
						d.values[i],
					)
				}
			}
		}
		if !reflect.DeepEqual(actual, expected) {
			d.Fatalf("schema %s\nsteps %s\nvalue    %q\ngot      %s\nexpected %s",
				d.definition.Text, list, d.values[i], formatOutcome(actual), formatOutcome(expected))
		}
	}
}

func formatOutcome(outcome testrunner.Outcome) string {
	text := fmt.Sprint(outcome.Failure)
	for _, output := range outcome.Outputs {
		text += fmt.Sprintf(" %q key=%q %q", output.Value, output.Key, output.Headers)
	}
	return text
}

// compareRandomChains checks that a projection gives the same failures and outputs as the full conversion: the same
// bytes for a canonical input, and otherwise the same values. Only invalid content in an unused field may differ.
func compareRandomChains(t *testing.T, format schema.Format, seed uint64, counts *outcomeCounts) {
	t.Helper()
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 1))}
	definition := schema.Definition{Format: format}
	var appendRoot appendPayload
	if format == schema.Avro {
		definition.Text, appendRoot = g.newAvroRecord("", 0)
	} else {
		definition.Text, appendRoot = g.newProtobufSchema()
	}
	d := newDifferentialTest(t, definition, counts)
	d.addValues(g.generateValues(appendRoot)...)
	for range 6 {
		list := "{decode: {unknown_fields: " + pick(g, "fail", "keep", "drop") + "}}"
		var usedPaths []string
		for range pick(g, 0, 1, 1, 1, 1, 2, 2, 3) {
			step, paths := g.pickStep()
			list += ", " + step
			usedPaths = append(usedPaths, paths...)
		}
		d.compareChain(list, usedPaths...)
	}
}

func TestProjectionEqualsFullConversion(t *testing.T) {
	const schemaCount = 80
	for _, format := range []schema.Format{schema.Avro, schema.Protobuf} {
		var counts outcomeCounts
		for seed := range uint64(schemaCount) {
			compareRandomChains(t, format, seed, &counts)
		}
		if min(counts.changed, counts.failed, counts.spliced, counts.unvalidated) < schemaCount {
			t.Errorf("%s: outcomes = %+v, expected at least %d of each", format, counts, schemaCount)
		}
	}
}

// FuzzProjection tries further seeds under go test -fuzz.
func FuzzProjection(f *testing.F) {
	f.Fuzz(func(t *testing.T, seed uint64) {
		compareRandomChains(t, schema.Avro, seed, new(outcomeCounts))
		compareRandomChains(t, schema.Protobuf, seed, new(outcomeCounts))
	})
}

// These searches read a member that their path does not name, in layouts that random schemas rarely have.
func TestProjectionIncludesWhatFailClosedChecksRead(t *testing.T) {
	const types = `message Person { string ssn = 1; } message Row { Person person = 1; }`
	for _, test := range []struct{ step, fields, value string }{
		{"mask: '*.ssn?'", "Row after = 1; string op = 2;", `{"after":{"person":{"ssn":"1"}},"op":"c"}`},
		{"mask: '*.ssn?'", "string patch = 1; string op = 2;", `{"patch":"ssn: 1","op":"u"}`},
		{"mask: '*.ssn?'", "Row Branch = 1;", `{"Branch":{"person":{"ssn":"1"}}}`},
		{"filter: value.after.ssn == '1'", "Person before = 1; Person after = 2; string op = 3;", `{"before":{},"op":"d"}`},
		{
			"remove: 'person[*]'}, {mask: 'person.ssn?'", "Person person = 1; Row after = 2; string op = 3;",
			`{"person":{},"after":{"person":{"ssn":"1"}},"op":"c"}`,
		},
		{"mask: ['row.**.email', row2.ssn]", "Row row = 1; Person row2 = 2;", `{"row":{},"row2":{"ssn":"1"}}`},
	} {
		text := `syntax = "proto3"; message M {` + test.fields + "} " + types
		d := newDifferentialTest(t, schema.Definition{Format: schema.Protobuf, Text: text}, new(outcomeCounts))
		d.addValues(d.convertValue(d.buildChain("encode"), []byte(test.value)))
		d.compareChain("decode, {"+test.step+"}", "**")
		if d.changed+d.failed == 0 {
			t.Errorf("%s on %s: the record passed unchanged", test.step, test.value)
		}
	}
}

// checkInvalidField checks that a record whose field "other" is invalid passes only while no path reaches that field.
// prefix precedes the one-byte length of the field "email", and suffix follows its content.
func checkInvalidField(t *testing.T, definition schema.Definition, prefix, suffix string, lengthFactor byte) {
	t.Helper()
	registry := newRegistry(t, definition)
	encodeRecord := func(email string) []byte {
		return fmt.Appendf(schema.AppendID(nil, 1), "%s%c%s%s", prefix, byte(len(email))*lengthFactor, email, suffix)
	}
	for step, isRejected := range map[string]bool{
		"{mask: email}":      false,
		"{mask: '**.email'}": true,
		"{set: {field: h, expr: 'value.other != null'}, in: headers}": true,
	} {
		outcome := applyChain(t, buildChain(t, registry, "decode, "+step+", encode"), encodeRecord("a"))[0]
		expected := encodeRecord("****")
		switch {
		case !isRejected && (len(outcome.Outputs) != 1 || !bytes.Equal(outcome.Outputs[0].Value, expected)):
			t.Errorf("%s: got %s, expected %q", definition.Text, formatOutcome(outcome), expected)
		case isRejected && outcome.Failure == nil:
			t.Errorf("%s, %s: got %s, expected a failure", definition.Text, step, formatOutcome(outcome))
		}
	}
}

func TestProjectionCopiesInvalidUnusedAvroFields(t *testing.T) {
	for fieldType, content := range map[string]string{
		`"string"`:  "\x02\xff",
		`"boolean"`: "\x02",
		`"int"`:     "\x80\x80\x80\x80\x10",
		`{"type":"enum","name":"E","symbols":["a"]}`:             "\x02",
		`{"type":"string","logicalType":"uuid"}`:                 "\x02x",
		`{"type":"bytes","logicalType":"decimal","precision":2}`: "\x02\x64",
		`{"type":"map","values":"null"}`:                         "\x02\x02\xff\x00",
	} {
		text := `{"type":"record","name":"R","fields":[{"name":"email","type":"string"},{"name":"other","type":` +
			fieldType + `}]}`
		checkInvalidField(t, schema.Definition{Format: schema.Avro, Text: text}, "", content, 2)
	}
}

func TestProjectionCopiesInvalidUnusedProtobufFields(t *testing.T) {
	for declaration, occurrence := range map[string]string{
		"optional string other = 2":                "\x12\x01\xff",
		"optional string other = 300":              "\xe2\x12\x01\xff",
		"required string other = 2":                "",
		"optional Inner other = 2":                 "\x12\x00",
		"repeated fixed32 other = 2":               "\x12\x01\x00",
		"optional google.protobuf.Value other = 2": "\x12\x00",
	} {
		text := `syntax = "proto2"; import "google/protobuf/struct.proto";
			message M { optional string email = 1; ` + declaration + `; } message Inner { required string id = 1; }`
		checkInvalidField(t, schema.Definition{Format: schema.Protobuf, Text: text}, "\x00\x0a", occurrence, 1)
	}
}

// A reader may skip a block by its size, which decode itself ignores.
func TestProjectionLeavesNoStaleAvroBlockSize(t *testing.T) {
	const text = `{"type":"record","name":"R","fields":[{"name":"users","type":{"type":"array","items":
		{"type":"record","name":"U","fields":[{"name":"ssn","type":"string"},{"name":"age","type":"int"}]}}}]}`
	const value = "\x00\x00\x00\x00\x01\x01\x06\x02a\x0e\x01\x06\x02b\x10\x00"
	const expected = "\x00\x00\x00\x00\x01\x04\x08****\x0e\x08****\x10\x00"
	steps := buildChain(
		t,
		newRegistry(t, schema.Definition{Format: schema.Avro, Text: text}),
		"decode, mask: users.ssn, encode",
	)
	outcome := applyChain(t, steps, []byte(value))[0]
	if len(outcome.Outputs) != 1 || string(outcome.Outputs[0].Value) != expected {
		t.Errorf("got %s, expected %q", formatOutcome(outcome), expected)
	}
}

// A reader ignores an overwritten occurrence, so comparing decoded values would not detect that it is still there.
func TestProjectionDropsOverwrittenOccurrencesOfSelectedFields(t *testing.T) {
	const text = `syntax = "proto3"; message M { U user = 1; }
		message U { string email = 1; oneof contact { string phone = 2; string fax = 3; } }`
	const prefix = "\x00\x00\x00\x00\x01\x00"
	registry := newRegistry(t, schema.Definition{Format: schema.Protobuf, Text: text})
	for _, test := range []struct{ paths, payload, expected string }{
		{"user.email", "\x0a\x0b\x0a\x06CANARY\x0a\x01x", "\x0a\x03\x0a\x01x"},
		{"user.email", "\x0a\x08\x0a\x06CANARY\x0a\x03\x0a\x01x", "\x0a\x03\x0a\x01x"},
		{"user.phone", "\x0a\x0b\x12\x06CANARY\x1a\x01x", "\x0a\x03\x1a\x01x"},
		{"user.**", "\x0a\x0b\x0a\x06CANARY\x0a\x01x", "\x0a\x03\x0a\x01x"},
	} {
		steps := "decode, {replace: {fields: '" + test.paths + "', pattern: CANARY, with: y}}, encode"
		outcome := applyChain(t, buildChain(t, registry, steps), []byte(prefix+test.payload))[0]
		if len(outcome.Outputs) != 1 || string(outcome.Outputs[0].Value) != prefix+test.expected {
			t.Errorf("%s on %q: got %s, expected %q", test.paths, test.payload, formatOutcome(outcome), test.expected)
		}
	}
}

// The condition of a step after encode decides whether the other row is redacted, so its fields must be decoded.
func TestProjectionIncludesTheConditionsOfAnOtherRowCheck(t *testing.T) {
	const text = `{"type":"record","name":"E","fields":[{"name":"region","type":"string"},{"name":"op","type":"string"},
		{"name":"before","type":{"type":"record","name":"V","fields":[{"name":"ssn","type":"string"}]}},
		{"name":"after","type":"V"}]}`
	const steps = `decode, {mask: after.ssn}, encode, decode, {mask: before.ssn, when: 'value.region != "us"'}, encode`
	registry := newRegistry(t, schema.Definition{Format: schema.Avro, Text: text})
	outcomes := applyChain(t, buildChain(t, registry, steps),
		[]byte("\x00\x00\x00\x00\x01\x04eu\x02u\x02a\x02b"), []byte("\x00\x00\x00\x00\x01\x04us\x02u\x02a\x02b"))
	if outcomes[0].Failure != nil || outcomes[1].Failure == nil {
		t.Errorf("failures = %v and %v, expected only the second", outcomes[0].Failure, outcomes[1].Failure)
	}
}

// Each version has the field at another position, and one batch alternates between them.
func TestProjectionFollowsTheWriterSchemaOfEachRecord(t *testing.T) {
	const email, note = `{"name":"email","type":"string"}`, `{"name":"note","type":"string","default":""}`
	registry := new(schemaregistry.InMemoryClient)
	for _, fields := range []string{email + "," + note, note + "," + email, note} {
		definition := schema.Definition{
			Format: schema.Avro,
			Text:   `{"type":"record","name":"R","fields":[` + fields + `]}`,
		}
		kafkatest.RequireNoError(t, registry.Register(t.Context(), "test-value", definition))
	}
	var values, expected [][]byte
	for _, id := range []uint32{1, 2, 3, 2, 1} {
		values = append(
			values,
			append(schema.AppendID(nil, id), []string{1: "\x02a\x02b", "\x02a\x02b", "\x02a"}[id]...),
		)
		expected = append(expected,
			append(schema.AppendID(nil, id), []string{1: "\x08****\x02b", "\x02a\x08****", "\x02a"}[id]...))
	}
	for i, outcome := range applyChain(t, buildChain(t, registry, "decode, {mask: 'email?'}, encode"), values...) {
		if len(outcome.Outputs) != 1 || !bytes.Equal(outcome.Outputs[0].Value, expected[i]) {
			t.Errorf("record %d: got %s, expected %q", i, formatOutcome(outcome), expected[i])
		}
	}
}
