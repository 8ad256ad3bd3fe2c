package testrunner

import (
	"context"
	"errors"
	"fmt"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/transform"
	"github.com/kafkarelay/kafka-relay/transform/schema"
	"github.com/kafkarelay/kafka-relay/transform/schema/connect"
)

// Test cases and previews represent framed keys and values, which begin with a schema id, as the JSON that decode
// produces. This file converts between the two.

// recordPart points to the key or value of a Record.
type recordPart struct {
	name       lazyrecord.Part
	data       *[]byte
	schemaType **schema.Type
}

func (r *Record) listParts() []recordPart {
	return []recordPart{{lazyrecord.Key, &r.Key, &r.KeyType}, {lazyrecord.Value, &r.Value, &r.ValueType}}
}

func (p recordPart) isDecoded() bool { return *p.schemaType != nil && *p.data != nil }

// encode returns r as it would be stored in Kafka.
func (r Record) encode() (_ Record, err error) {
	for _, part := range r.listParts() {
		if part.isDecoded() {
			if *part.data, err = encodeJSON(*part.schemaType, *part.data); err != nil {
				return r, fmt.Errorf("%s does not match its schema: %w", part.name, err)
			}
		}
		*part.schemaType = nil
	}
	return r, nil
}

// encodeJSON returns text as framed data. For a string type, text has no quotes.
func encodeJSON(schemaType *schema.Type, text []byte) (_ []byte, err error) {
	if schemaType.IsText {
		if text, err = jsondoc.AppendString(nil, text); err != nil {
			return nil, fmt.Errorf("it %w", err)
		}
	}
	document := new(jsondoc.Document)
	root, err := document.Load(text)
	if err != nil {
		return nil, fmt.Errorf("it %w", err)
	}
	framed, err := schemaType.AppendFramed(nil, document, root)
	if mismatch, ok := errors.AsType[*schema.MismatchError](err); ok && mismatch.DataExcerpt != "" {
		err = fmt.Errorf("%w (%s)", err, QuoteIfUnprintable(mismatch.DataExcerpt))
	}
	return framed, err
}

// decode replaces framed data by its JSON. It changes nothing if the data is not valid for writerSchema.
func (p recordPart) decode(writerSchema *schema.Schema) {
	schemaType, payload, err := writerSchema.ResolveType(*p.data)
	if err != nil {
		return
	}
	text, err := schemaType.Decode(nil, payload, schema.KeepUnknown, schema.MaxJSONBytes)
	if err == nil && schemaType.IsText {
		var document jsondoc.Document
		root, _ := document.Load(text) // Decode produces valid JSON
		text, err = document.Text(root)
	}
	if err == nil {
		*p.data, *p.schemaType = text, schemaType
	}
}

// decodeRecord returns a copy of original whose framed key and value are decoded.
func (r *Runner) decodeRecord(ctx context.Context, original *transform.Record) (Record, error) {
	decoded := CopyRecord(original)
	for _, part := range decoded.listParts() {
		id, hasID := schema.ParseID(*part.data)
		metadata := step.Metadata(original).Part(part.name == lazyrecord.Key)
		if hasID && metadata.Encoded && metadata.Type.Schema.ID == id {
			part.decode(metadata.Type.Schema)
		} else if hasID && r.pipeline.Registries != nil {
			writerSchema, err := r.pipeline.Registries.DetectSchema(ctx, original, part.name, *part.data)
			if writerSchema != nil {
				part.decode(writerSchema)
			} else if record.IsUnavailable(err) {
				return decoded, err
			}
		}
	}
	return decoded, nil
}

// DecodeInput returns a copy of input whose framed key and value are decoded.
func (r *Runner) DecodeInput(ctx context.Context, input Record) (Record, error) {
	var batch record.Batch
	LoadBatch(&batch, input)
	return r.decodeRecord(ctx, &batch.Inputs()[0])
}

// EncodeInput encodes the JSON value of input with the latest schema of its topic, if the steps expect a schema id.
func (r *Runner) EncodeInput(ctx context.Context, input Record) (Record, error) {
	hasRegistry := r.pipeline.Registries != nil && r.pipeline.Registries.Source() != nil
	if !hasRegistry || !r.pipeline.Plan.ForTopic(input.Topic).Traits().DecodesValues || connect.IsWrapper(input.Value) {
		return input, nil
	}
	version := schema.Version{Subject: input.Topic + "-value"}
	latest, err := r.pipeline.Registries.Source().LoadVersion(ctx, version)
	if latest == nil && err == nil {
		err = fmt.Errorf("the steps decode values, so each line needs the schema of %s, "+
			"which is not in the source registry", version)
	}
	if err == nil {
		input.ValueType, err = latest.FindType("")
	}
	if err != nil {
		return input, err
	}
	return input.encode()
}
