package replay

import (
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/command/deadletters"
	"github.com/kafkarelay/kafka-relay/internal/deadletter"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/transform"
)

// deadLetterFetcher fetches the dead-letter topic and yields the original records. It splits a fetched batch into
// one batch for each run of dead letters that have the same source partition.
type deadLetterFetcher struct {
	kafka.Fetcher
	group        string // source.group of the relay that wrote the dead letters
	deduplicator *deadletter.Deduplicator
	counters     *counters
	progress     *deadletters.Progress
	filter       *filterState
	// refreshProgress is called after each Assign, because the partitions' previous owner may have been another replay.
	refreshProgress func() error
	isProgressStale bool

	fetched record.Batch
	result  kafka.FetchResult  // of fetched
	pending []transform.Record // the suffix of fetched that is not decoded yet
}

func (f *deadLetterFetcher) Assign(starts map[kafka.TopicPartition]kafka.Position) {
	f.isProgressStale = true
	f.Fetcher.Assign(starts)
}

func (f *deadLetterFetcher) Fetch(
	batch *record.Batch, limits kafka.BatchLimits, timeout time.Duration,
) (_ kafka.FetchResult, found bool, err error) {
	if f.isProgressStale {
		if err := f.refreshProgress(); err != nil {
			return kafka.FetchResult{}, false, err
		}
		f.isProgressStale = false
	}
	if len(f.pending) == 0 {
		f.result, found, err = f.Fetcher.Fetch(&f.fetched, limits, timeout)
		if !found {
			return kafka.FetchResult{}, false, err
		}
		if f.result.Release != nil { // several batches will share these records, so the garbage collector owns a copy
			_, byteCount := f.fetched.InputTotals()
			f.fetched.MoveInputsTo(make([]byte, 0, byteCount))
			f.result.Release()
			f.result.Release = nil
		}
		f.pending = f.fetched.Inputs()
	}
	result := f.result
	batch.Reset(f.fetched.Partition())
	for ; len(f.pending) > 0; f.pending = f.pending[1:] {
		offset := f.fetched.InputOffset(&f.pending[0])
		if !f.decodeInto(batch, &f.pending[0], offset) {
			result.Next = kafka.NewPosition(offset)
			break
		}
	}
	return result, true, err
}

// decodeInto adds the original record of stored to batch, if that is a pending dead letter that the filter selects.
// It returns false if batch already has records of another source partition.
func (f *deadLetterFetcher) decodeInto(batch *record.Batch, stored *transform.Record, offset int64) bool {
	deadLetter, isDeadLetter := deadletter.Decode(stored)
	if !isDeadLetter || deadLetter.Group != f.group {
		if _, isCheckpoint := deadletter.DecodeReplayCheckpoint(stored); !isCheckpoint {
			f.counters.foreignCount.Add(1)
		}
		return true
	}
	if f.deduplicator.Observe(&deadLetter, f.result.Partition.Partition, offset) {
		f.counters.duplicateCount.Add(1)
		return true
	}
	if f.progress.IsCovered(f.result.Partition, offset, &deadLetter) {
		return true
	}
	if !f.filter.selectDeadLetter(f.result.Partition, offset, &deadLetter) {
		if offset < f.progress.Ends[f.result.Partition] { // the fetcher also reads what fails again in this run
			f.counters.omittedCount.Add(1)
		}
		return true
	}
	origin := deadLetter.Origin
	topic, partition := batch.Partition()
	if len(batch.Inputs()) == 0 {
		batch.Reset(origin.Topic, origin.Partition)
	} else if topic != origin.Topic || partition != origin.Partition {
		return false
	}
	input := &deadLetter.Input
	headers := batch.AllocateHeaders(len(input.Headers))[:0]
	headers = append(headers, input.Headers...)
	batch.AddInput(offset, input.Key, input.Value, headers, input.Timestamp)
	batch.SetSourceOffset(offset, origin.Offset)
	return true
}

// Unassign also discards the pending dead letters of partitions.
func (f *deadLetterFetcher) Unassign(partitions []kafka.TopicPartition) {
	if slices.Contains(partitions, f.result.Partition) {
		f.pending = nil
	}
	f.Fetcher.Unassign(partitions)
}
