package inflight

import (
	"slices"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// skippedRecord is an input that skip_records has removed from its batch.
type skippedRecord struct {
	offset int64
	totals status.RecordTotals
}

// FindForwardingEnd returns the offset before which a source batch that begins at baseOffset must end,
// to be forwarded whole.
func (a *Assignment) FindForwardingEnd(baseOffset int64) int64 {
	index, _ := slices.BinarySearch(a.SkipOffsets, baseOffset)
	if index == len(a.SkipOffsets) {
		return a.StopOffset
	}
	return min(a.SkipOffsets[index], a.StopOffset)
}

// RemoveSkipped removes the inputs that skip_records lists. It precedes the steps, which such a record may hang.
func (b *Batch) RemoveSkipped() {
	b.RemoveInputs(b.Assignment.SkipOffsets, func(offset int64, size int) {
		b.skipped = append(b.skipped, skippedRecord{offset, status.RecordTotals{Records: 1, Bytes: int64(size)}})
	})
}

// countSkipped divides the removed inputs into those that become committable and those that will be fetched again.
func (b *Batch) countSkipped() (committable, abandoned status.RecordTotals) {
	for _, input := range b.skipped {
		if input.offset < b.firstUndeliveredOffset {
			committable.Add(input.totals)
		} else {
			abandoned.Add(input.totals)
		}
	}
	return committable, abandoned
}

// logSkipped takes a batch that has left the producer pools.
func (b *Batch) logSkipped() {
	var offsets []int64
	for _, input := range b.skipped {
		if input.offset < b.firstUndeliveredOffset {
			offsets = append(offsets, input.offset)
		}
	}
	if offsets != nil {
		b.queue.run.Log.Warn(logevent.RecordsSkippedBySetting,
			zap.Stringer("partition", b.Assignment.Partition), zap.Int64s("offsets", offsets))
	}
}
