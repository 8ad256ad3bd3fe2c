package builtin_test

import (
	"strings"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/schemaregistry"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

func TestWildcardsAreRejectedWhereUnsupported(t *testing.T) {
	assertRejected(t, map[string]string{
		`key: '**.id'`:                            "one value is needed",
		`extract: 'a.*'`:                          "one value is needed",
		`split: '*.items'`:                        "one value is needed",
		`topic: '{value.*}'`:                      "one value is needed",
		`timestamp: '**.at'`:                      "one value is needed",
		`wrap: 'a.*'`:                             "names only",
		`remove: 'a.**'`:                          "ends in **",
		`set: {field: '**', value: 1}`:            "ends in **",
		`mask: '**.*'`:                            "needs a name after **",
		`mask: '*_email'`:                         "stand only for whole names",
		`remove: 'x-*', in: headers`:              "headers take no wildcards",
		`rename: {from: '**.a', to: b}`:           "must share every [*], * and **",
		`rename: {from: '**.a.b', to: '**.c'}`:    "may differ only in their last name",
		`flatten: _}, {remove: '**.email'`:        "follows a flatten",
		`keep: {fields: a, unknown: reprot}`:      "did you mean report?",
		`keep: {fields: 'a.**', unknown: report}`: "ends in **",
	})
}

func TestWildcardsAndContainersDoNotAllocate(t *testing.T) {
	const steps = `
- mask: ['**.email', 'users.*.ssn']
- rename: {from: '**.mail', to: '**.address'}
- remove: [absent, detail.ssn]
- keep: {fields: ['**.email', users], unknown: report}`
	input := parseRecord(
		`{"user.email":"a","users":{"b":{"ssn":1,"em\u0061il":"c"}},"to.mail":"d","detail":{"map":{"ssn":2}},` +
			`"extra":"{\"id\":1}","log":"[INFO] \"ok\" sent","word":"eye","token":"eyJpZCI6MX0=","jwt":"eyJpZCI6MX0.e30.AA"}`,
	)
	assertNoAllocations(t, steps, input, 1)
}

func TestSearchBeyondALimitIsRejected(t *testing.T) {
	nested := strings.Repeat(`{"a":`, 400) + "1" + strings.Repeat("}", 400)
	for _, test := range []struct{ steps, value, expected string }{
		{"[remove: '**.a.**.b']", nested, ""},
		{"[remove: '**.a.**.a.**.a.**.a.**.b']", nested, "search cost limit"},
		{"[remove: '*.*.*.*.*.b']", `{"a` + strings.Repeat(".a", 400) + `":1}`, "search cost limit"},
		{"[remove: a.b]", `{"a` + strings.Repeat(".0", 501) + `":1}`, "more than 500 segments"},
		{"[rename: {from: a.b, to: a.c}]", "[" + strings.Repeat(`{"a.b":1},`, 1001) + "{}]", "more than 1000 dotted"},
	} {
		assertFailure(t, test.steps, test.value, test.expected)
	}
}

// Each schema has the canary in a top-level field that the path does not begin with, so an incorrect projection
// would copy it to the output.
func TestProjectionSkipsNoFieldThatAPathCanMatch(t *testing.T) {
	const person = `{"type":"record","name":"Person","fields":[{"name":"ssn","type":"string"}]}`
	for _, test := range []struct{ path, fields, value string }{
		{"**.ssn", `{"name":"user","type":` + person + `}`, `{"user":{"ssn":"CANARY"}}`},
		{"*.ssn", `{"name":"user","type":` + person + `}`, `{"user":{"ssn":"CANARY"}}`},
		{"user.ssn?", `{"name":"user.ssn","type":"string"}`, `{"user.ssn":"CANARY"}`},
		{"ssn?", `{"name":"op","type":"string"},{"name":"after","type":` + person + `}`, `{"op":"c","after":{"ssn":"CANARY"}}`},
	} {
		local := new(schemaregistry.InMemoryClient)
		text := `{"type":"record","name":"Event","fields":[` + test.fields + `]}`
		kafkatest.RequireNoError(t,
			local.Register(t.Context(), "test-value", schema.Definition{Format: schema.Avro, Text: text}))
		var batch record.Batch
		batch.Reset("test", 0)
		batch.AddInput(0, nil, []byte(test.value), nil, time.Time{})
		kafkatest.RequireNoError(t,
			buildChain(t, local, "encode, decode, {mask: '"+test.path+"'}, encode").Apply(t.Context(), &batch))
		var result string
		for _, output := range batch.Outputs() {
			result += string(output.Value)
		}
		for _, failure := range batch.Failures() {
			result += failure.Reason
		}
		isMaskedOrFailed := strings.Contains(result, "****") || strings.Contains(result, "inside a row")
		if !isMaskedOrFailed || strings.Contains(result, canary) {
			t.Errorf("%s on %s: got %q", test.path, test.value, result)
		}
	}
}
