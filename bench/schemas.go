package main

import (
	"context"

	"github.com/kafkarelay/kafka-relay/bench/masking"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// measureSchemas compares a copy that translates the schema id of every value with a re-encoding copy.
func (b *benchmark) measureSchemas(ctx context.Context) error {
	w := workload{name: "schemas", format: schema.Avro, outputCompression: reencodingCodec}
	if len(b.selectClients(w.name, false)) == 0 {
		return nil
	}
	registry, err := kafkatest.StartRegistry(ctx)
	if err != nil {
		return err
	}
	defer registry.Close()
	// The first schema makes the event schema's id at the destination differ from its id at the source.
	for _, text := range []string{`{"type":"record","name":"First","fields":[]}`, masking.AvroSchema} {
		if w.translatedSchemaID, err = registry.Register(ctx, "earlier", kafkatest.Schema{Text: text}); err != nil {
			return err
		}
	}
	return b.measureCPUOverhead(ctx, w, func(in *input, client string) program {
		relay := b.newRelay(client, settings{
			"source.registry.url": in.registryURL, "destination.registry.url": registry.URL,
		})
		relay.outputEdits.translatesSchemaIDs = true
		return relay
	})
}
