package builtin

import (
	"sync"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/step"
)

// newTopicSkipper returns [step.Stage.SkipsTopic] for a step with the condition when, which may be empty.
func newTopicSkipper(when string) func(topic string) bool {
	guard, err := newGuard(step.Spec{When: when})
	if err != nil || guard.when == nil || !guard.when.DependsOnlyOn("topic") {
		return nil
	}
	var mutex sync.Mutex // an expression keeps state
	return func(topic string) bool {
		mutex.Lock()
		defer mutex.Unlock()
		var w workspace
		w.Begin(newEmptyRecord(topic))
		isTrue, err := guard.when.EvaluateCondition(&w.Editor)
		return err == nil && !isTrue // after an error, the step must run in order to fail each record
	}
}

// newEmptyRecord returns an input for conditions that read only the topic.
func newEmptyRecord(topic string) *record.Record {
	var batch record.Batch
	batch.Reset(topic, 0)
	batch.AddInput(0, nil, nil, nil, time.Time{})
	return &batch.Inputs()[0]
}
