package masking_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/avro"

	"github.com/kafkarelay/kafka-relay/bench/masking"
	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/datagen"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/pipeline"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/schemaregistry"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// prepareChain returns a batch of values, and a function that runs the steps on it.
func prepareChain(
	b *testing.B, definition schema.Definition, transforms string, values [][]byte,
) (*record.Batch, func()) {
	local := new(schemaregistry.InMemoryClient)
	cfg := config.Default()
	kafkatest.RequireNoError(b, local.Register(b.Context(), "clicks-value", definition))
	list, err := strictyaml.Parse(transforms)
	kafkatest.RequireNoError(b, err)
	specs, err := step.ParseSpecs(list)
	kafkatest.RequireNoError(b, err)
	plan, err := pipeline.NewPlan(specs, schemaregistry.NewStandalone(&cfg, local).NewScope(""))
	kafkatest.RequireNoError(b, err)
	chain, err := plan.Build()
	kafkatest.RequireNoError(b, err)
	batch := new(record.Batch)
	batch.Reset("clicks", 0)
	for offset, value := range values {
		batch.AddInput(int64(offset), nil, value, nil, time.Time{})
	}
	return batch, func() {
		if err := chain.Apply(b.Context(), batch); err != nil || len(batch.Failures()) > 0 {
			b.Fatal(err, batch.Failures())
		}
	}
}

func generateEncodedEvents(b *testing.B, definition schema.Definition, size int) (values [][]byte) {
	for id := range uint64(batchSize) {
		values = append(values, datagen.NewEventOfSize(id, size).Value)
	}
	return encodeValues(b, definition, values)
}

// encodeValues encodes JSON values in place.
func encodeValues(b *testing.B, definition schema.Definition, values [][]byte) [][]byte {
	batch, apply := prepareChain(b, definition, "[encode]", values)
	apply()
	for i, record := range batch.Outputs() {
		values[i] = record.Value
	}
	return values
}

// BenchmarkFormats runs decode, the masking steps and encode.
func BenchmarkFormats(b *testing.B) {
	for _, format := range []schema.Format{schema.Avro, schema.Protobuf, schema.JSON} {
		definition := schema.Definition{Format: format, Text: masking.SelectSchema(format)}
		for _, size := range []struct {
			name  string
			bytes int
		}{{"500B", 500}, {"10KB", 10_000}} {
			b.Run(string(definition.Format)+"/"+size.name, func(b *testing.B) {
				values := generateEncodedEvents(b, definition, size.bytes)
				_, apply := prepareChain(b, definition, masking.SelectSteps(format), values)
				runPerRecord(b, apply)
			})
		}
	}
}

// BenchmarkTimestamps converts ten google.protobuf.Timestamp values to JSON and back.
func BenchmarkTimestamps(b *testing.B) {
	definition := schema.Definition{
		Format: schema.Protobuf,
		Text:   `syntax = "proto3"; import "google/protobuf/timestamp.proto"; message M { repeated google.protobuf.Timestamp at = 1; }`,
	}
	value := []byte(`{"at":[` + strings.Repeat(`"2027-01-02T10:00:00.250Z",`, 9) + `"2027-01-02T10:00:00Z"]}`)
	values := encodeValues(b, definition, slices.Repeat([][]byte{value}, batchSize))
	_, apply := prepareChain(b, definition, "[decode, keep: at, encode]", values)
	runPerRecord(b, apply)
}

// BenchmarkAvroLibrary measures the approach that decode and encode avoid: converting to JSON and back through Go maps.
func BenchmarkAvroLibrary(b *testing.B) {
	parsed := avro.MustParse(masking.AvroSchema)
	values := generateEncodedEvents(b, schema.Definition{Format: schema.Avro, Text: masking.AvroSchema}, 500)
	var text, payload []byte
	runPerRecord(b, func() {
		for _, value := range values {
			var first, second map[string]any
			_, err := parsed.Decode(value[schema.PrefixLength:], &first)
			if err == nil {
				text, err = parsed.AppendEncodeJSON(text[:0], first)
			}
			if err == nil {
				err = parsed.DecodeJSON(text, &second)
			}
			if err == nil {
				payload, err = parsed.AppendEncode(payload[:0], second)
			}
			if err != nil {
				b.Fatal(err)
			}
		}
	})
}
