// Package testrunner runs steps on single records without a broker, for the test and preview commands and for package
// transformtest.
package testrunner

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/pipeline"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/transform"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// Record is a record that owns its bytes.
type Record struct {
	Key, Value []byte
	Headers    []transform.Header
	Timestamp  time.Time
	// Source is the position of an input. An output has that of its input, with the Topic that a step set, if any.
	transform.Source
	// To is the destination of an output's route, if any. File is the output's path at a file destination.
	To, File string
	// KeyType and ValueType are set if Key or Value holds the JSON that decode would produce from framed data.
	KeyType, ValueType *schema.Type
}

// Outcome is the result for one input.
type Outcome struct {
	Outputs []Record
	Failure *record.Failure // nil unless the input is a bad record
}

var errInputModified = errors.New("a step modified the bytes of its input in place, which would corrupt a retry; " +
	"build new bytes in record.Scratch")

// Runner applies one chain of a pipeline.
type Runner struct {
	*chain.Chain
	pipeline pipeline.Pipeline
	batch    record.Batch
}

// NewRunner builds the chain. The caller must close the runner.
func NewRunner(validated pipeline.Pipeline) (*Runner, error) {
	chain, err := validated.Plan.Build()
	return &Runner{Chain: chain, pipeline: validated}, err
}

// Run applies the chain to input. It returns an error if a step's dependency is unavailable, or if a step modified the
// bytes of its input.
func (r *Runner) Run(ctx context.Context, input Record) (Outcome, error) {
	inputCopy := input.Clone()
	LoadBatch(&r.batch, inputCopy)
	if err := r.Apply(ctx, &r.batch); err != nil {
		return Outcome{}, err
	}
	if len(expectation{Record: input}.listDifferences(inputCopy)) > 0 {
		return Outcome{}, errInputModified
	}
	var outcome Outcome
	for _, output := range r.batch.Outputs() {
		decoded, err := r.decodeRecord(ctx, output)
		if err != nil {
			return Outcome{}, err
		}
		routeNumber := r.batch.RouteNumber(output)
		if routeNumber > 0 {
			decoded.To = r.pipeline.Plan.Routes()[routeNumber-1].To
			decoded.File = r.pipeline.FileName(decoded.To, output)
		}
		outcome.Outputs = append(outcome.Outputs, decoded)
	}
	failures := r.batch.Failures()
	if len(failures) > 0 {
		outcome.Failure = &failures[0]
	}
	return outcome, nil
}

// LoadBatch resets batch to hold only input.
func LoadBatch(batch *record.Batch, input Record) {
	batch.Reset(input.Topic, input.Partition)
	batch.SetCluster(input.Cluster)
	batch.AddInput(input.Offset, input.Key, input.Value, input.Headers, input.Timestamp)
}

// CopyRecord returns a deep copy of original that is independent of its batch.
func CopyRecord(original *transform.Record) Record {
	source := original.Source()
	source.Topic = cmp.Or(original.Topic, source.Topic)
	return Record{
		Key: original.Key, Value: original.Value, Headers: original.Headers,
		Timestamp: original.Timestamp, Source: source,
	}.Clone()
}

// Clone returns a deep copy of r.
func (r Record) Clone() Record {
	r.Key, r.Value, r.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), slices.Clone(r.Headers)
	for i := range r.Headers {
		r.Headers[i].Value = bytes.Clone(r.Headers[i].Value)
	}
	return r
}

// DefaultRecord returns the values of the fields that a test case or a line of JSON does not specify.
func DefaultRecord() Record {
	return Record{
		Timestamp: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC),
		Source:    transform.Source{Cluster: "test", Topic: "test"},
	}
}
