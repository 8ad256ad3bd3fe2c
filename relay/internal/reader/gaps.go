package reader

import (
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
)

// checkContinuity reports the jumps that a fetcher makes by itself when its offset no longer exists, and returns
// false if the partition must not be fetched further. Missing offsets alone prove nothing, since compaction and
// transactions also leave them.
func (r *Reader) checkContinuity(partition *Partition, result kafka.FetchResult, batch *inflight.Batch) (proceed bool) {
	expectedOffset := partition.Position()
	firstOffset, hasRecords := batch.FirstOffset()
	switch {
	case expectedOffset >= partition.StopOffset || partition.AcceptContext.Err() != nil:
	case result.LogStartOffset > expectedOffset:
		r.reportPartitionGap(partition, expectedOffset, result.LogStartOffset)
	case hasRecords && partition.DetectTruncation(firstOffset):
		if !r.committer.CanRewind(partition) {
			return false
		}
		r.Log.Error(logevent.SourceLogTruncated, zap.Stringer("partition", partition.Partition),
			zap.Int64("from_offset", expectedOffset), zap.Int64("to_offset", firstOffset))
	}
	return true
}

// skipGaps moves idle partitions to the log start offsets that the Monitor has found.
// It runs on the reader's goroutine, which orders it with the fetched batches.
func (r *Reader) skipGaps() {
	if !r.hasGaps.Swap(false) {
		return
	}
	var paused []kafka.TopicPartition
	for name, partition := range r.partitions {
		logStartOffset := partition.logStartOffset.Swap(0)
		if logStartOffset > 0 && partition.LoadPause() != nil {
			paused = append(paused, name)
		} else if previous, ok := partition.SkipTo(logStartOffset); ok {
			r.reportPartitionGap(partition, previous, logStartOffset)
		}
	}
	r.restartPartitions(paused) // that reports their gaps, and ends a pause whose bad record was deleted
}

func (r *Reader) reportPartitionGap(partition *Partition, from, to int64) {
	if from > 0 || !partition.startUnknown {
		r.reportGap(partition.Partition, from, to)
	}
}

// reportGap reports that the source deleted the offsets in [from, to) before they were fetched.
func (r *Reader) reportGap(name kafka.TopicPartition, from, to int64) {
	r.StopOffsets.OnGap(name, from, to)
	r.Run.Counters.LostOffsets.Add(to - from)
	r.Log.Error(logevent.SourceRecordsDeleted,
		zap.Stringer("partition", name), zap.Int64("from_offset", from), zap.Int64("to_offset", to))
}
