// Package sink is the plug-in interface for a destination that is not Kafka.
//
// [Define] registers a sink under the name that a destination's custom setting selects. Delivery is at least once, so a
// sink must tolerate duplicates.
package sink

import (
	"context"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
	"github.com/kafkarelay/kafka-relay/internal/yamlschema"
	"github.com/kafkarelay/kafka-relay/transform"
)

// A Writer stores records. Each of the destination's producers has its own Writer, and calls it from one goroutine. All
// records of a source partition go to the same Writer. If a Writer implements io.Closer, the relay closes it.
type Writer interface {
	// Write returns nil only after all records are durable, because their offsets are then committed. The records are
	// in order, and are valid only during the call. Any error except that of [Refuse] is an outage: the relay backs off
	// and retries all records. ctx is cancelled when the relay abandons the write.
	Write(ctx context.Context, records []*transform.Record) error
}

// A Prober is a Writer with a health check that writes no record. The relay calls Probe at startup, in check --connect,
// and before a failover group fails back to the destination.
type Prober interface {
	Probe(ctx context.Context) error
}

// RefusedError is the error that [Refuse] returns.
type RefusedError struct {
	Index  int
	Reason error
}

func (e *RefusedError) Error() string { return e.Reason.Error() }
func (e *RefusedError) Unwrap() error { return e.Reason }

// Refuse rejects records[index] as a bad record. It declares that all earlier records are stored and that no later
// record was written. reason is logged.
func Refuse(index int, reason error) error { return &RefusedError{Index: index, Reason: reason} }

// Def is the definition of a named destination type.
type Def struct {
	// Name is matched case-insensitively.
	Name string
	// Configure decodes and validates one destination's options. [Define] sets it, and only the runtime calls it.
	Configure func(options *yaml.Node) (Build, error)
	// OptionsSchema is for kafka-relay schema. [Define] sets it.
	OptionsSchema *yamlschema.Schema
}

// PluginName implements cli.Plugin.
func (d Def) PluginName() string { return d.Name }

// Build creates a Writer. The relay handles its error as an outage.
type Build func() (Writer, error)

// Define returns the definition of the destination type called name. Its options are decoded over defaults, as in
// [transform.Define]. build runs once per producer and per probe, and never for kafka-relay check without --connect.
func Define[O any](name string, defaults O, build func(options O) (Writer, error)) Def {
	return Def{
		Name:          name,
		OptionsSchema: yamlschema.Reflect(defaults),
		Configure: func(node *yaml.Node) (Build, error) {
			options, err := strictyaml.DecodeAndValidate(defaults, node)
			return func() (Writer, error) { return build(options) }, err
		},
	}
}
