package destination

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/partitioner"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

var errKeyRequired = errors.New("it has no key, and the topic is compacted")

// kafkaEndpoint is a Kafka cluster.
type kafkaEndpoint struct {
	baseEndpoint
	topics *topics.DestinationTopics
}

// Connect has nothing to check, since the metadata cache has already contacted the cluster.
func (e *kafkaEndpoint) Connect(context.Context) error { return nil }

func (e *kafkaEndpoint) Start(cleanup *runstate.Cleanup) error {
	return e.openPool(e.newPoolOptions(), e.topics.RedactLogger(e.options.Run.Log), cleanup)
}

func (e *kafkaEndpoint) Validate(ctx context.Context, batch *Batch) error {
	clear(batch.mappings)
	e.validateForwarded(batch)
	return e.resolveAndValidate(ctx, batch)
}

func (e *kafkaEndpoint) TryValidate(batch *Batch) bool {
	clear(batch.mappings)
	e.validateForwarded(batch)
	_, sourcePartition := batch.parent.Partition()
	for records := range groupByTopic(batch.Records) {
		mapping, found := e.topics.LookUpMapping(batch.parent.Source, records[0].Topic)
		if !found || mapping.LacksPartition(sourcePartition) {
			return false
		}
		batch.mappings[records[0].Topic] = mapping
	}
	return e.resolveAndValidate(context.Background(), batch) == nil
}

// resolveAndValidate makes requests only for the topics that batch.mappings lacks.
func (e *kafkaEndpoint) resolveAndValidate(ctx context.Context, batch *Batch) error {
	parent := batch.parent
	_, sourcePartition := parent.Partition()
	topicErrors := make(map[string]error)
	for records := range groupByTopic(batch.Records) {
		topic := records[0].Topic
		if _, resolved := batch.mappings[topic]; !resolved {
			topicErrors[topic] = parent.Retry(ctx, func() (err error) {
				batch.mappings[topic], err = e.topics.ResolveMapping(ctx, parent.Source, topic, sourcePartition)
				return err
			})
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
		if err := topicErrors[topic]; err != nil {
			for _, output := range records {
				parent.ApplyErrorPolicy(batch.newFailure(e, output, err.Error()))
			}
		} else {
			e.validateForCompaction(batch, records, batch.mappings[topic].Target)
		}
		if parent.IsUndelivered(records[len(records)-1]) {
			break
		}
	}
	return nil
}

// validateForCompaction fails records without a key here, since each would otherwise fail a whole producer batch.
func (e *kafkaEndpoint) validateForCompaction(batch *Batch, records []*record.Record, topic *partitioner.Target) {
	limits := topic.Limits.Load()
	if limits.Compacted || limits.Assumed {
		if err := e.options.CheckCompactedTopic(e.topics, topic.Name); err != nil {
			batch.parent.StopAt(batch.parent.InputOffset(records[0]), err)
		}
	}
	if !limits.Compacted {
		return
	}
	for _, output := range records {
		if output.Key == nil {
			batch.parent.ApplyErrorPolicy(batch.newFailure(e, output, e.formatRejection(topic.Name, errKeyRequired)))
		}
	}
}

func (e *kafkaEndpoint) Partition(batch *Batch, recordPartitioner *partitioner.Partitioner) int {
	sourceHash := batch.parent.SourceHash()
	deliverable := batch.bindTo(e)
	if batch.forwarded != nil {
		recordBytes := batch.parent.Forwarded.RecordBytes
		batch.partitioned.SetForwarded(batch.forwarded, recordBytes, batch.mappings[""], sourceHash)
		return recordBytes
	}
	for records := range groupByTopic(deliverable) {
		recordPartitioner.Add(records, batch.mappings[records[0].Topic], sourceHash)
	}
	return recordPartitioner.Finish(&batch.partitioned)
}

// groupByTopic yields each run of consecutive records that have the same Topic.
func groupByTopic(records []*record.Record) iter.Seq[[]*record.Record] {
	return func(yield func([]*record.Record) bool) {
		for start, end := 0, 0; start < len(records); start = end {
			for end < len(records) && records[end].Topic == records[start].Topic {
				end++
			}
			if !yield(records[start:end]) {
				return
			}
		}
	}
}

func (e *kafkaEndpoint) Diagnose(ctx context.Context) error {
	return client.CheckConnection(ctx, e.clients.Admin)
}

func (e *kafkaEndpoint) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return e.topics.Probe(ctx)
}

// lastWriteError is nil because Kafka clients retry without reporting. Diagnose finds the cause.
func (e *kafkaEndpoint) lastWriteError() error { return nil }

func (e *kafkaEndpoint) describeRejection(batch *Batch, output *record.Record, topic string, cause error) string {
	mapping, found := batch.mappings[output.Topic]
	if found && output.Key == nil && mapping.Target.Limits.Load().Compacted { // Validate saw no forwarded record
		cause = errKeyRequired
	}
	return e.formatRejection(topic, cause)
}

func (e *kafkaEndpoint) formatRejection(topic string, cause error) string {
	return fmt.Sprintf("topic %s rejected the record: %s", e.topics.Redact(topic), e.topics.Redact(cause.Error()))
}
