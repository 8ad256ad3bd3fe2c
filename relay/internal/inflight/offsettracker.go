package inflight

import (
	"github.com/kafkarelay/kafka-relay/internal/durability"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/offsetmap"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

// offsetTracker finds the end of the longest complete prefix of batches that complete in any order.
type offsetTracker struct {
	delivered   kafka.Position
	halted      bool            // the record at delivered was not delivered, so the prefix can never grow
	badRecord   *record.Failure // that record, if on_error has paused the partition at it
	completions resequencer[completion]
	recorder    *offsetmap.Recorder // may be nil
	deferred    deferredCommits
}

// completion is the result of one batch.
type completion struct {
	sequenceNumber uint64
	next           kafka.Position    // where to resume after the batch
	halts          bool              // the record at next was not delivered
	badRecord      *record.Failure   // that record, if it pauses the partition
	segment        offsetmap.Segment // without Start and End
	tokens         durability.Tokens // what the commit of the batch must wait for
}

func (t *offsetTracker) complete(result completion) {
	t.completions.add(result.sequenceNumber, result, t.advance)
}

func (t *offsetTracker) advance(result completion) {
	if t.halted {
		return
	}
	if result.tokens != nil {
		t.deferred.add(t.delivered, result.tokens)
	}
	if result.next.Offset < t.delivered.Offset { // the source was truncated, so the deferred positions are invalid
		t.deferred.rewind(result.next)
	}
	t.delivered = result.next
	t.halted = result.halts
	t.badRecord = result.badRecord
	if t.recorder != nil {
		t.recorder.AddDelivered(result.segment, result.next.Offset)
	}
}
