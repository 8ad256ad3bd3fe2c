package worker

import (
	"errors"
	"fmt"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/deadletter"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/partitioner"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
)

// writeDeadLetters submits a dead letter for each failure, and completes the batch's delivery when they are complete.
func (o *Options) writeDeadLetters(batch *inflight.Batch, failures []record.Failure) {
	batch.RevertPatches() // safe, since no output is in flight any more
	assignment := batch.Assignment
	topic := o.Topics.DeadLetterTarget()
	partition := partitioner.PartitionForKey(nil, assignment.Partition.Partition, topic.PartitionCount.Load())
	deadLetters := &producerpool.PartitionRecords{
		TopicPartition: kafka.TopicPartition{Topic: topic.Name, Partition: partition},
		Limits:         topic.Limits.Load(),
		Owner:          assignment.Context,
		Source:         batch,
	}
	now := time.Now()
	for _, failure := range failures {
		deadLetter := o.encodeDeadLetter(batch, failure, now)
		deadLetters.Records = append(deadLetters.Records, deadLetter)
		deadLetters.EncodedBytes += producerpool.WireSize(deadLetter)
	}
	deadLetters.OnComplete = func(*producerpool.PartitionRecords) {
		assignment.DeadLettering.Add(-1)
		if errors.Is(deadLetters.Err, producerpool.ErrAbandoned) {
			batch.AbandonFrom(failures[deadLetters.CompletedCount].Offset)
		} else if deadLetters.Err != nil {
			failure := failures[deadLetters.CompletedCount]
			const format = "%w; dead-letter topic %s also rejected it: %w"
			batch.StopAt(failure.Offset, fmt.Errorf(format, failure, topic.Name, deadLetters.Err))
		}
		batch.CompleteDelivery()
	}
	assignment.DeadLettering.Add(1)
	o.Topology.DeadLetterPool.Submit(deadLetters)
}

func (o *Options) encodeDeadLetter(batch *inflight.Batch, failure record.Failure, now time.Time) *record.Record {
	input := batch.FindInput(failure.Offset)
	deadLetter := deadletter.Record{
		Input:  *input,
		Origin: input.Source(),
		Time:   now,
		Step:   failure.Step,
		Reason: failure.Reason,
	}
	if failure.Detail != "" { // it may quote the record, which the dead letter contains anyway
		deadLetter.Reason += " (" + failure.Detail + ")"
	}
	o.LabelDeadLetter(&deadLetter, batch.Assignment.Partition.Partition, failure.Offset)
	return deadLetter.Encode()
}
