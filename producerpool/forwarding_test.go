package producerpool_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/transform"
)

// submitForwarded submits a source batch of count records, whose Data is their values.
// It reports each decoding to onDecode, whose error fails it.
func (s *submitter) submitForwarded(
	owner context.Context, count int, onDecode func(isRejected bool) error,
) *producerpool.PartitionRecords {
	entry := s.newEntry(owner, s.forwardedPartition, count)
	records := entry.Records
	entry.Records = nil
	entry.Forwarded = &recordbatch.Batch{RecordCount: count}
	for _, record := range records {
		entry.Forwarded.Data = append(entry.Forwarded.Data, record.Value...)
	}
	entry.Decode = func(isRejected bool) ([]*transform.Record, error) { return records, onDecode(isRejected) }
	s.pending.Add(1)
	s.pool.Submit(entry)
	return entry
}

func newForwardingOptions() producerpool.Options {
	options := newOrderedOptions(1)
	options.TargetBatchDuration = 2 * time.Second
	return options
}

func TestForwardedAndDecodedEntriesKeepOrderThroughRejections(t *testing.T) {
	decodeCounts := make(map[bool]int)
	forwardedCount := 0
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			pool, broker := newPool(t, seed, newForwardingOptions())
			random := rand.New(rand.NewPCG(seed, 2))
			rejectedIDs := []int{1 + random.IntN(300), 301 + random.IntN(300)}
			broker.withLock(func() {
				broker.isFlaky = true
				broker.rejectedIDs = rejectedIDs
			})
			submitter := newSubmitter(pool)
			submitter.onRejected = func(producerpool.TopicPartition, *transform.Record, error) bool { return true }
			var entries []*producerpool.PartitionRecords
			for range 100 {
				count := 1 + random.IntN(45)
				if random.IntN(3) == 0 {
					submitter.submit(t.Context(), 0, count)
					continue
				}
				entries = append(entries, submitter.submitForwarded(t.Context(), count, func(isRejected bool) error {
					decodeCounts[isRejected]++
					return nil
				}))
			}
			submitter.pending.Wait()
			expected := slices.DeleteFunc(submitter.submittedIDs[newPartition(0)], func(id int) bool {
				return slices.Contains(rejectedIDs, id)
			})
			if !slices.Equal(broker.logs[newPartition(0)], expected) {
				t.Fatalf("seed %d: records were lost, duplicated or reordered", seed)
			}
			for _, entry := range entries {
				if entry.Forwarded != nil {
					forwardedCount++
				}
			}
		})
	}
	if forwardedCount == 0 || decodeCounts[true] == 0 || decodeCounts[false] == 0 {
		t.Errorf("%d entries stayed forwarded; decoded by rejection: %v", forwardedCount, decodeCounts)
	}
}

func TestSmallForwardedBatchesAreMergedOnlyWhenTheyQueueUp(t *testing.T) {
	for name, test := range map[string]struct {
		interval       time.Duration
		expectsMerging bool
	}{"one at a time": {time.Second, false}, "backlog": {0, true}} {
		synctest.Test(t, func(t *testing.T) {
			const entryCount = 150
			pool, broker := newPool(t, 1, newForwardingOptions())
			submitter := newSubmitter(pool)
			for range entryCount {
				submitter.submitForwarded(t.Context(), 2, func(bool) error { return nil })
				time.Sleep(test.interval)
			}
			submitter.pending.Wait()
			if (len(broker.batchSizes) < entryCount) != test.expectsMerging {
				t.Errorf("%s: %d entries took %d batches", name, entryCount, len(broker.batchSizes))
			}
		})
	}
}

func TestLargeForwardedBatchIsSplitUntilTheLinkIsMeasured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const recordCount = 20_000 // 80 KB
		pool, _ := newPool(t, 1, newForwardingOptions())
		submitter := newSubmitter(pool)
		submitter.maxBatchBytes = 1 << 20
		var isForwarded []bool
		for range 2 {
			entry := submitter.submitForwarded(t.Context(), recordCount, func(bool) error { return nil })
			submitter.pending.Wait()
			isForwarded = append(isForwarded, entry.Forwarded != nil)
		}
		if !slices.Equal(isForwarded, []bool{false, true}) {
			t.Errorf("forwarded = %v, expected only the second", isForwarded)
		}
	})
}

func TestRejectedBatchThatCannotBeDecodedHaltsItsOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errUndecodable := errors.New("undecodable")
		pool, broker := newPool(t, 1, newForwardingOptions())
		broker.withLock(func() { broker.rejectedIDs = []int{2} })
		submitter := newSubmitter(pool)
		first := submitter.submitForwarded(t.Context(), 3, func(bool) error { return errUndecodable })
		second := submitter.submit(t.Context(), 0, 3)
		submitter.pending.Wait()
		if !errors.Is(first.Err, errUndecodable) || !errors.Is(second.Err, producerpool.ErrAbandoned) ||
			len(broker.logs[newPartition(0)]) > 0 {
			t.Errorf("errors = %v and %v, log = %v", first.Err, second.Err, broker.logs)
		}
	})
}

func TestForwardedBatchesOfSeveralPartitionsShareRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const partitionCount = 20
		options := newForwardingOptions()
		options.Linger = time.Second
		pool, broker := newPool(t, 1, options)
		submitter := newSubmitter(pool)
		for partition := range int32(partitionCount) {
			submitter.forwardedPartition = partition
			submitter.submitForwarded(t.Context(), 2, func(bool) error { return nil })
			synctest.Wait()
		}
		startTime := time.Now()
		submitter.pending.Wait()
		if broker.produceCallCount != 2 || time.Since(startTime) >= options.Linger {
			t.Errorf("%d Produce calls took %s, expected the first batch alone and then all others, without linger",
				broker.produceCallCount, time.Since(startTime))
		}
	})
}
