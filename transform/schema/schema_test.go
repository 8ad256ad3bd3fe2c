package schema_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dlclark/regexp2/v2"
	"go.uber.org/goleak"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/schemaregistry"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// loadSchema registers and loads the schema text. references alternates the name and the text of each dependency.
func loadSchema(t testing.TB, format schema.Format, text string, references ...string) *schema.Schema {
	t.Helper()
	registry := new(schemaregistry.InMemoryClient)
	definition := schema.Definition{Format: format, Text: text}
	for pair := range slices.Chunk(references, 2) {
		name := pair[0]
		dependency := schema.Definition{Format: format, Text: pair[1]}
		kafkatest.RequireNoError(t, registry.Register(t.Context(), name, dependency))
		version := schema.Version{Subject: name, Number: 1}
		definition.References = append(definition.References, schema.Reference{Name: name, Version: version})
	}
	kafkatest.RequireNoError(t, registry.Register(t.Context(), "main", definition))
	loaded, err := schemaregistry.NewCachingClient(registry, "test").LoadSchema(t.Context(), registry.LastID)
	kafkatest.RequireNoError(t, err)
	return loaded
}

// compileType returns the type named message in the result of loadSchema.
func compileType(t testing.TB, format schema.Format, message, text string, references ...string) *schema.Type {
	t.Helper()
	found, err := loadSchema(t, format, text, references...).FindType(message)
	kafkatest.RequireNoError(t, err)
	return found
}

func encodeJSON(schemaType *schema.Type, text []byte) ([]byte, error) {
	var document jsondoc.Document
	document.Reset()
	top, err := document.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("parse the JSON: %w", err)
	}
	return schemaType.Encode(nil, &document, document.FirstChild(top))
}

func decodePayload(schemaType *schema.Type, payload []byte, unknown schema.UnknownFields) ([]byte, error) {
	return schemaType.Decode(nil, payload, unknown, schema.MaxJSONBytes)
}

// assertMismatch checks that err is a MismatchError at path whose message contains value. Tests use the word "canary"
// for record data, which the message must not contain.
func assertMismatch(t *testing.T, err error, path, value string) {
	t.Helper()
	mismatch, found := errors.AsType[*schema.MismatchError](err)
	if !found || mismatch.Path() != path || !strings.Contains(mismatch.Reason, value) {
		t.Errorf("error = %v, expected a MismatchError at path %q that names %q", err, path, value)
	}
	if strings.Contains(fmt.Sprint(err), "canary") {
		t.Errorf("the error contains record data: %v", err)
	}
}

// assertRoundTrip encodes the JSON text and decodes the payload. expected is the resulting JSON. If encoding must fail,
// expected is "!PATH" or "!PATH|VALUE", with the arguments of assertMismatch.
func assertRoundTrip(t *testing.T, schemaType *schema.Type, text, expected string) {
	t.Helper()
	actual, err := encodeJSON(schemaType, []byte(text))
	if mismatch, ok := strings.CutPrefix(expected, "!"); ok {
		path, value, _ := strings.Cut(mismatch, "|")
		t.Run(text, func(t *testing.T) { assertMismatch(t, err, path, value) })
		return
	}
	if err == nil {
		actual, err = decodePayload(schemaType, actual, schema.KeepUnknown)
	}
	if err != nil || string(actual) != expected {
		t.Errorf("round trip of %s = %s, error %v; expected %s", text, actual, err, expected)
	}
}

// assertStableRoundTrip checks that a decodable payload gives valid JSON, which is unchanged by a round trip unless
// encoding rejects it.
func assertStableRoundTrip(t *testing.T, schemaType *schema.Type, payload []byte) {
	t.Helper()
	text, err := decodePayload(schemaType, payload, schema.KeepUnknown)
	if err != nil {
		return
	}
	if !json.Valid(text) {
		t.Fatalf("payload %x decoded to invalid JSON: %s", payload, text)
	}
	if _, err := encodeJSON(schemaType, text); err == nil {
		assertRoundTrip(t, schemaType, string(text), string(text))
	}
}

// stopRegexpClock stops the goroutine that regexp2 starts for match timeouts, which would otherwise outlive the tests.
func stopRegexpClock(t *testing.T) { t.Cleanup(regexp2.StopTimeoutClock) }

func TestJSONSchemaPatternTimeoutIsAMismatch(t *testing.T) {
	stopRegexpClock(t)
	// Every string without a "b" matches, but the lookahead backtracks exponentially in the count of "a".
	schemaType := compileType(t, schema.JSON, "", `{"pattern":"^(?!(a|aa)+b)"}`)
	assertRoundTrip(t, schemaType, `"aaaa"`, `"aaaa"`)
	assertRoundTrip(t, schemaType, `"`+strings.Repeat("a", 200)+`"`, "!|#/pattern")
}

func TestJSONSchemaValidationHidesRecordDataAndReadsNoFile(t *testing.T) {
	const user = `{"type":"object","required":["age"],"additionalProperties":false,"properties":{"age":{"$ref":"age.json"},"name":{"pattern":"^a"}}}`
	schemaType := compileType(t, schema.JSON, "", user, "age.json", `{"type":"integer","maximum":9007199254740993}`)
	for text, expected := range map[string]string{
		`{ "age": 9007199254740993 }`: `{ "age": 9007199254740993 }`,
		`{"age":9007199254740994}`:    "!|age.json#/maximum",
		`{"name":"a"}`:                "!|#/required: missing age",
		`{"age":1,"name":"canary"}`:   "!|#/properties/name/pattern",
		`{"age":1,"canary":1}`:        "!|#/additionalProperties",
		`{"age":1e999999999}`:         fmt.Sprint("!|", schema.MaxDigits),
	} {
		assertRoundTrip(t, schemaType, text, expected)
	}
	// Reading this file would make every record invalid.
	path := filepath.Join(t.TempDir(), "other.json")
	kafkatest.RequireNoError(t, os.WriteFile(path, []byte("false"), 0o600))
	assertRoundTrip(t, compileType(t, schema.JSON, "", `{"$ref":"file://`+path+`"}`), "1", "1")
}
