// Package jsonschema is the codec for JSON Schema. Decoding copies the JSON payload, and encoding validates it.
package jsonschema

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	library "github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// converter compiles its validator at the first call of Encode, since decoding needs none.
type converter struct {
	getValidator func() (*validator, error)
}

// validator accepts most valid values with rule. All others go to the library, which alone rejects a value.
type validator struct {
	library *library.Schema
	rule    *rule
}

func (converter) Decode(out, payload []byte, _ schema.UnknownFields, _ int) ([]byte, error) {
	if !json.Valid(payload) {
		return nil, schema.Mismatchf("is not valid JSON")
	}
	return append(out, payload...), nil
}

func (s converter) Encode(out []byte, document *jsondoc.Document, value jsondoc.Node) ([]byte, error) {
	v, err := s.getValidator()
	if err != nil {
		return nil, fmt.Errorf("the schema cannot be used for validation: %w", err)
	}
	raw := document.Raw(value)
	if !v.rule.isCertainlyValid(document, value, raw) {
		if err := v.validateWithLibrary(document, value); err != nil {
			return nil, err
		}
	}
	return append(out, raw...), nil
}

func (v *validator) validateWithLibrary(document *jsondoc.Document, value jsondoc.Node) error {
	isTooLong := false
	decoded, err := document.Decode(value, func(text string) any {
		isTooLong = isTooLong || exceedsDigitLimit([]byte(text))
		return json.Number(text)
	})
	switch {
	case err != nil:
		return schema.Mismatchf("%v", err)
	case isTooLong:
		return schema.Mismatchf("has a number of more than %d digits", schema.MaxDigits)
	}
	if err := v.library.Validate(decoded); err != nil {
		return convertValidationError(err)
	}
	return nil
}

// convertValidationError identifies the violated keyword by its location in the schema, because the library's own
// message contains record data.
func convertValidationError(err error) error {
	violation, found := errors.AsType[*library.ValidationError](err)
	if !found {
		return schema.Mismatchf("cannot be validated")
	}
	for len(violation.Causes) == 1 || len(violation.Causes) > 1 && len(violation.ErrorKind.KeywordPath()) == 0 {
		violation = violation.Causes[0]
	}
	location := strings.TrimPrefix(strings.TrimPrefix(violation.SchemaURL, mainURL), baseURL)
	rule := strings.Join(append([]string{location}, violation.ErrorKind.KeywordPath()...), "/")
	if required, isRequiredError := violation.ErrorKind.(*kind.Required); isRequiredError {
		rule += ": missing " + strings.Join(required.Missing, " and ")
	}
	return &schema.MismatchError{Reason: "violates the schema at " + rule, DataExcerpt: violation.Error()}
}
