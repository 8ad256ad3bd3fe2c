package schemaregistry

import (
	"errors"
	"unicode/utf8"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// maxPlausibleID is the highest unknown ID that suggests a wrong registry rather than plain data. IDs count up from 1,
// or from 100,001 in Confluent Cloud, whereas random bytes rarely begin with so many zero bits.
const maxPlausibleID = 1 << 21

// payloadChecker tests keys and values against schemas, and against the rest of their batch. Each worker has its own.
type payloadChecker struct {
	decoded  []byte
	document jsondoc.Document

	batch *record.Batch // nil for a single record
	// By part, computed at the first use in a batch.
	isScanned, isPlain [2]bool
}

func (c *payloadChecker) reset(batch *record.Batch) {
	c.batch = batch
	c.isScanned = [2]bool{}
}

// checkPayload reports whether data is exactly one record of expected, which is nil for an unknown ID. Almost any
// payload parses as Protobuf with unknown fields, and any JSON decodes, so isStrict rejects unknown fields and
// validates JSON. An error means that expected cannot be compiled.
func (c *payloadChecker) checkPayload(data []byte, expected *schema.Schema, isStrict bool) (matches bool, _ error) {
	if expected == nil {
		return false, nil
	}
	found, payload, err := expected.ResolveType(data)
	_, isMismatch := errors.AsType[*schema.MismatchError](err)
	if err != nil && !isMismatch {
		return false, err
	}
	unknownFields := schema.KeepUnknown
	if isStrict {
		unknownFields = schema.FailUnknown
	}
	if err == nil {
		c.decoded, err = found.Decode(c.decoded[:0], payload, unknownFields, schema.MaxJSONBytes)
	}
	if err == nil && isStrict && expected.Format == schema.JSON {
		err = c.validateJSON(found, payload)
	}
	return err == nil, nil
}

func (c *payloadChecker) validateJSON(expected *schema.Type, payload []byte) error {
	root, err := c.document.Load(payload)
	if err == nil {
		c.decoded, err = expected.Encode(c.decoded[:0], &c.document, root)
	}
	return err
}

// hasIntegerLength reports whether data could be a 64-bit integer or, in a key, a UUID or a tuple of integers.
func hasIntegerLength(data []byte, part lazyrecord.Part) bool {
	return len(data) == 8 || part == lazyrecord.Key && len(data)%4 == 0
}

// isPlainBinary reports whether the batch's keys or values are binary data that begins with a zero byte by chance:
// either all that have a prefix have an integer's length, or the batch also has non-UTF-8 data without a prefix.
func (c *payloadChecker) isPlainBinary(part lazyrecord.Part) bool {
	if c.batch == nil {
		return true
	}
	if c.isScanned[part] {
		return c.isPlain[part]
	}
	allIntegers := true
	hasOtherBinary := false
	for _, record := range c.batch.Outputs() {
		data := record.Value
		if part == lazyrecord.Key {
			data = record.Key
		}
		_, hasPrefix := schema.ParseID(data)
		if hasPrefix {
			allIntegers = allIntegers && hasIntegerLength(data, part)
		} else {
			hasOtherBinary = hasOtherBinary || !utf8.Valid(data)
		}
	}
	c.isScanned[part] = true
	c.isPlain[part] = allIntegers || hasOtherBinary
	return c.isPlain[part]
}
