package builtin

import (
	"context"
	"errors"
	"fmt"

	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

type decodeOptions struct {
	UnknownFields string `yaml:"unknown_fields" enum:"fail,keep,drop" default:"fail" help:"The policy for Protobuf fields that the schema lacks."`
}

func (c codecFactory) newDecodeEdit(options decodeOptions, s *builtinStep) (edit, error) {
	s.schemaEdit = nil
	registryErr := errNoRegistry
	if c.Schemas != nil {
		registryErr = c.ValidateDecode()
	}
	if registryErr != nil && options.UnknownFields != "" {
		return nil, registryErr
	}
	wrappers := newWrapperDecoder(s.part)
	unknown := schema.UnknownFields(s.chooseOption("unknown_fields", options.UnknownFields))
	cache := writerSchemaCache{Schemas: c.Schemas, part: s.part}
	var text []byte
	return func(w *workspace) error {
		framed, err := w.Bytes(s.part)
		if framed == nil {
			return err
		}
		header := lazyrecord.FindSchemaIDHeader(w.Record.Headers, s.part)
		if header != "" {
			return fmt.Errorf("the %s has its schema id in a header, %s; decode needs it before the payload",
				s.part, header)
		}
		id, hasID := schema.ParseID(framed)
		if !hasID {
			return wrappers.decode(w)
		}
		if registryErr != nil {
			return fmt.Errorf("the %s begins with a schema id, so decode %w", s.part, registryErr)
		}
		var writerSchema *schema.Schema
		metadata := w.readMetadata(s.part)
		if metadata.Encoded && metadata.Type.Schema.ID == id {
			writerSchema = metadata.Type.Schema // from an earlier encode, so id may be of the destination's registry
		} else if writerSchema, err = cache.getSchema(w.ctx, w.Record.Source().Topic, id); err != nil {
			return wrapPartError(s.part, err)
		}
		recordType, payload, err := writerSchema.ResolveType(framed)
		if err == nil && w.project(s.part, s.projections.getProjection(recordType, unknown), payload) {
			w.setMetadata(s.part, step.PartMetadata{Type: recordType})
			return nil
		}
		decoded := payload // JSON needs no conversion, and ReplaceJSON checks its syntax
		if err == nil && writerSchema.Format != schema.JSON {
			text, err = recordType.Decode(resetBuffer(text), payload, unknown, maxDecodedBytes(w, payload))
			decoded = text
		}
		if errors.Is(err, schema.ErrTooLarge) {
			return fmt.Errorf("the %s, as JSON, %w", s.part, w.newLimitError())
		}
		if err != nil {
			return fmt.Errorf("the %s is not a record of %s: %w", s.part, writerSchema, err)
		}
		if err := w.ReplaceJSON(s.part, decoded); err != nil {
			return err
		}
		w.setMetadata(s.part, step.PartMetadata{Type: recordType})
		if !recordType.IsText {
			return nil
		}
		return w.unquoteRoot(s.part)
	}, nil
}

// project replaces part by the values that projection selects from payload. It returns false, and changes nothing, if
// projection is nil or does not apply to payload.
func (w *workspace) project(part lazyrecord.Part, projection schema.Projection, payload []byte) bool {
	if projection == nil {
		return false
	}
	isDecoded := projection.Decode(w.BeginBuild(), payload, maxDecodedBytes(w, payload))
	if !w.EndBuild(part, isDecoded) {
		return false
	}
	w.projections[part] = projection
	return true
}

func maxDecodedBytes(w *workspace, payload []byte) int {
	const typicalExpansion = 8 // JSON adds the field names
	return min(w.maxOutputBytes(typicalExpansion*len(payload)), schema.MaxJSONBytes)
}

// writerSchemaCache is a per-worker cache in front of the registry's shared caches, which take a lock.
type writerSchemaCache struct {
	Schemas
	part    lazyrecord.Part
	schemas map[writerSchemaKey]*schema.Schema

	lastKey    writerSchemaKey
	lastSchema *schema.Schema
}

// writerSchemaKey includes the topic, because that selects the schema context in which id is unique.
type writerSchemaKey struct {
	topic string
	id    uint32
}

func (c *writerSchemaCache) getSchema(ctx context.Context, topic string, id uint32) (*schema.Schema, error) {
	const maxEntries = 256
	key := writerSchemaKey{topic, id}
	if c.lastSchema != nil && key == c.lastKey {
		return c.lastSchema, nil
	}
	found := c.schemas[key]
	if found == nil {
		var err error
		if found, err = c.WriterSchema(ctx, topic, c.part, id); err != nil {
			return nil, err
		}
		if c.schemas == nil || len(c.schemas) == maxEntries {
			c.schemas = make(map[writerSchemaKey]*schema.Schema)
		}
		c.schemas[key] = found
	}
	c.lastKey = key
	c.lastSchema = found
	return found, nil
}
