package pipeline

import (
	"context"
	"fmt"

	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/internal/tail"
)

const lineCheckLabel = "source.files"

// lineCheck fails the lines that package tail has truncated. As a step, it also applies to a preview and a replay.
type lineCheck struct{}

func newLineCheckStage() step.Stage {
	return step.Stage{
		Traits: step.Traits{KeepsKeys: true, OneToOne: true}, IsReadOnly: true,
		Build: func() (step.Instance, error) { return lineCheck{}, nil },
	}
}

func (lineCheck) Apply(_ context.Context, batch *record.Batch) error {
	for _, line := range batch.Outputs() { // cheaper than All, and the same before any other step
		if byteCount, isTruncated := line.Header(tail.OversizeHeader); isTruncated {
			err := fmt.Errorf("the line has %s bytes, which exceeds source.files.max_record_size", byteCount)
			line.Fail(&record.StepError{Step: lineCheckLabel, Err: err})
		}
	}
	return nil
}
