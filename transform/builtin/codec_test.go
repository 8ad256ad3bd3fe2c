package builtin_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/schemaregistry"
	"github.com/kafkarelay/kafka-relay/internal/testrunner"
	"github.com/kafkarelay/kafka-relay/transform/schema"
	"github.com/kafkarelay/kafka-relay/transform/transformtest"
)

func TestDecodeAndEncode(t *testing.T) {
	const pair = `{"type":"record","name":"P","fields":[{"name":"a","type":{"type":"array","items":"int"}},{"name":"b","type":{"type":"array","items":"int"}},{"name":"c","type":["null","double"]}]}`
	directory := t.TempDir()
	for name, text := range map[string]string{
		"pair.avsc": pair, "text.avsc": `"string"`, "narrow.avsc": `{"type":"record","name":"N","fields":[{"name":"a","type":{"type":"array","items":"double"}}]}`,
		"two.proto": "\ufeffsyntax = \"proto3\";\r\nmessage First {} message Second { repeated int32 a = 1; }",
	} {
		writeFile(t, filepath.Join(directory, name), text)
	}
	const input = "input: {value_schema: test-value, value: {a: [1], b: [2, 3], c: 0.5}}, "
	const schemas = "schemas: {test-value: pair.avsc, text: text.avsc, narrow: narrow.avsc, two: two.proto}"
	for _, test := range []struct{ steps, caseYAML string }{
		{"[decode]", input + "output: {value_schema: none}"},
		{
			"[encode]",
			"input: {value: {a: [], b: []}}, output: {value_schema: test-value, value: {a: [], b: [], c: null}}",
		},
		{
			"[decode, {rename: {from: a, to: x}}, {rename: {from: b, to: a}}, {rename: {from: x, to: b}}, encode]",
			input + "output: {value: {a: [2, 3], b: [1], c: 0.5}}",
		},
		{
			"[decode, {remove: ['b[0]', c]}, encode, decode, {set: {field: 'a[0]', value: 7}}, encode]",
			input + "output: {value: {a: [7], b: [3], c: null}}",
		},
		{"[decode, {keep: a}, {encode: narrow}]", input + "output: {value_schema: narrow, value: {a: [1]}}"},
		{
			"[decode, {keep: a}, {encode: {subject: two, message: Second}}]",
			input + "output: {value_schema: {subject: two, message: Second}, value: {a: [1]}}",
		},
		{
			"[decode, {encode: narrow}]",
			input + "failure: 'does not fit subject narrow: it has a field that the schema lacks: b'",
		},
		{"[decode, {set: {field: dc, value: eu}}, encode]", input + "failure: 'schema lacks: dc'"},
		{"[decode, {jq: '{from_payload: 1}'}, encode]", input + "failure: 'schema lacks (from_payload)'"},
		{"[decode, {remove: a}, encode]", input + "failure: 'a is missing, and the schema has no default'"},
		{"[decode, {filter: value.c > 1}, encode]", input + "output: []"},
		{"[{remove: a}]", input + "failure: a decode step must come first"},
		{"[{stamp: origin}, {remove: relay.origin, in: headers}]", input + "output: {}"},
		{"[decode, {remove: c}, encode]", "input: {value_schema: test-value, value: null}, output: {}"},
		{
			"[{decode: {}, in: key}, {filter: key == 'k'}, {mask: {}, in: key}, {encode: {}, in: key}]",
			"input: {key_schema: text, key: k, value: v}, output: {key: '****'}",
		},
		{"[decode, {jq: '., .c = 1'}, encode]", input + "output: [{}, {value: {a: [1], b: [2, 3], c: 1}}]"},
	} {
		path := filepath.Join(directory, "cases.yaml")
		writeFile(t, path, schemas+"\ntransforms: "+test.steps+"\ncases: [{"+test.caseYAML+"}]")
		t.Run(test.steps, func(t *testing.T) { transformtest.Cases(t, path) })
	}
}

func TestNullKeyGetsNoProjectedFieldsFromThePreviousRecord(t *testing.T) {
	local := new(schemaregistry.InMemoryClient)
	kafkatest.RequireNoError(t, local.Register(t.Context(), "test-key", schema.Definition{
		Format: schema.Avro,
		Text:   `{"type":"record","name":"K","fields":[{"name":"tenant","type":"string"},{"name":"email","type":"string","default":""}]}`,
	}))
	var batch record.Batch
	batch.Reset("test", 0)
	batch.AddInput(0, []byte("\x00\x00\x00\x00\x01\x02a\x0ccanary"), []byte("{}"), nil, time.Time{})
	batch.AddInput(1, nil, []byte("{}"), nil, time.Time{})
	const steps = "{decode: {}, in: key}, {set: {field: tenant, value: b}, in: key}, {encode: {}, in: key}"
	kafkatest.RequireNoError(t, buildChain(t, local, steps).Apply(t.Context(), &batch))
	var keys []string
	for _, output := range batch.Outputs() {
		keys = append(keys, string(output.Key))
	}
	if !slices.Equal(keys, []string{"\x00\x00\x00\x00\x01\x02b\x0ccanary", ""}) {
		t.Errorf("keys = %q, failures = %v", keys, batch.Failures())
	}
}

// The reference is the same chain with a when on encode, which disables the projection.
func TestProjectionChangesNoResultOfAnyStep(t *testing.T) {
	steps := []string{
		"{filter: value.id != 3}",
		"{filter: 'value contains \"t1\"'}",
		"{filter: 'len(value[\"ta\" + \"gs\"]) > 0'}",
		"{mask: user.name}",
		"{remove: note}",
		"{remove: id}",
		"{keep: id}",
		"{rename: {from: note, to: text}}",
		"{set: {field: note, expr: value.user.name}}",
		"{set: {field: other, value: 1}}",
		"{key: user.name}",
		"{topic: 'to.{value.id}'}",
		"{replace: {pattern: t1, with: x}}",
		"{replace: {fields: tags, pattern: t1, with: x}}",
		"{capture: '(?P<tag>t[0-9])'}",
		"{jq: '.text = .tags[0]'}",
		"{stamp: origin, when: value.text == 'b'}",
		"{hash: {fields: ['user.name'], secret: s}}",
		"{cast: {fields: id, to: string}}",
		"{set: {field: ., expr: value.user}}",
		"{mask: '**.name'}",
		"{mask: '*.name'}",
		"{mask: 'user.*'}",
		"{remove: 'others.**.name'}",
		"{remove: absent}",
		"{hash: {fields: '**.text', secret: s}}",
	}
	random := rand.New(rand.NewPCG(5, 9))
	for _, definition := range []schema.Definition{
		{Format: schema.Avro, Text: `{"type":"record","name":"R","fields":[
			{"name":"id","type":"long"},
			{"name":"note","type":["null","string"]},
			{"name":"text","type":"string","default":""},
			{"name":"user","type":{"type":"record","name":"U","fields":[{"name":"name","type":"string"}]}},
			{"name":"tags","type":{"type":"array","items":"string"}},
			{"name":"ratio","type":"float"},
			{"name":"others","type":{"type":"array","items":"U"}}]}`},
		{Format: schema.Protobuf, Text: `syntax = "proto3"; message R { message U { string name = 1; } int64 id = 1; oneof x { string note = 2; string text = 3; } U user = 4; repeated string tags = 5; float ratio = 6; repeated U others = 7; }`},
	} {
		local := new(schemaregistry.InMemoryClient)
		kafkatest.RequireNoError(t, local.Register(t.Context(), "test-value", definition))
		run := func(list string, input testrunner.Record) testrunner.Outcome {
			var batch record.Batch
			testrunner.LoadBatch(&batch, input)
			kafkatest.RequireNoError(t, buildChain(t, local, list).Apply(t.Context(), &batch))
			var outcome testrunner.Outcome
			for _, output := range batch.Outputs() {
				outcome.Outputs = append(outcome.Outputs, testrunner.CopyRecord(output))
			}
			failures := batch.Failures()
			if len(failures) > 0 {
				outcome.Failure = &record.Failure{Step: failures[0].Step}
			}
			return outcome
		}
		const format = `{"id":%d,%s,"user":{"name":"n"},"tags":["t%d"],"ratio":0.1,"others":[{"name":"o"},{"name":""},{"name":"p"}]}`
		input := testrunner.DefaultRecord()
		passed := 0
		for id := range 400 {
			input.Value = fmt.Appendf(nil, format, id%5, []string{`"note":"a"`, `"text":"b"`}[id%2], id%3)
			framed := run("encode", input).Outputs[0]
			list := "decode"
			for range random.IntN(4) {
				list += ", " + steps[random.IntN(len(steps))]
			}
			actual := run(list+", encode", framed)
			expected := run(list+", "+fullEncode, framed)
			passed += len(actual.Outputs)
			if !reflect.DeepEqual(actual, expected) {
				t.Fatalf("%s on %s\ngot      %+v\nexpected %+v", list, input.Value, actual, expected)
			}
		}
		if passed < 150 {
			t.Errorf("only %d records passed", passed)
		}
	}
}
