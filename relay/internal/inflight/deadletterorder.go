package inflight

import (
	"sync"

	"github.com/kafkarelay/kafka-relay/internal/record"
)

// deadLetterSequencer keeps a partition's dead letters in offset order, so that a replay preserves each key's order.
// A batch's bad records are known only once its outputs are complete, and batches complete in any order.
type deadLetterSequencer struct {
	mutex   sync.Mutex
	batches resequencer[*Batch] // nil for a batch without errors, which does not wait
	halted  bool                // an earlier batch will be fetched again, and so will all later ones
}

// CompleteWithDeadLetters replaces CompleteDelivery under on_error: dead_letter. It calls write in sequence
// order for each batch that has bad records. write must not block, and must arrange for CompleteDelivery.
func (b *Batch) CompleteWithDeadLetters(write func(*Batch, []record.Failure)) {
	if b.abandonIfDiscarded() { // it must not wait for an earlier batch, which may be stalled
		b.CompleteDelivery()
		return
	}
	sequencer := &b.Assignment.deadLetters
	sequencer.mutex.Lock()
	defer sequencer.mutex.Unlock()
	sequenceNumber := b.SequenceNumber
	waiting := b
	if !b.hasErrors() {
		waiting = nil
		b.CompleteDelivery()
	}
	sequencer.batches.add(sequenceNumber, waiting, func(batch *Batch) {
		if batch == nil {
			return
		}
		if sequencer.halted {
			batch.AbandonFrom(0)
		}
		sequencer.halted = batch.hasUndelivered()
		failures := batch.ListBadRecords()
		owner := batch.Assignment.Owner
		if owner.FilterDeadLetters != nil {
			failures = owner.FilterDeadLetters(batch.Assignment.Partition, failures)
		}
		if len(failures) > 0 {
			write(batch, failures)
		} else {
			batch.CompleteDelivery()
		}
	})
}
