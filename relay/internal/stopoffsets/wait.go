package stopoffsets

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

// DeadlockTimeout is how long a relay with no work left waits for other members that make no progress.
const DeadlockTimeout = 10 * time.Second

// Wait stops the run once the whole group, not only this process, has committed the stop offsets.
// isLocallyFinished reports whether this process has partitions, and has finished them all.
//
// Two relays that found different stop offsets can each wait for a partition that the other has stopped at.
// Wait returns true at such a deadlock, which leaving the group briefly resolves. Otherwise it returns when ctx ends.
func (t *Tracker) Wait(ctx context.Context, isLocallyFinished func() bool) (deadlocked bool) {
	if t == nil {
		return false
	}
	const inspectionInterval = runstate.ProgressInterval / 2
	previousCount := int64(-1)
	var advancedAt, inspectedAt, activeAt time.Time
	for {
		remainingCount, err := t.countRemaining(ctx)
		switch {
		case err != nil:
		case remainingCount == 0:
			err = t.finishRun(ctx)
		case remainingCount != previousCount:
			advancedAt = time.Now()
			inspectedAt = advancedAt
		case time.Since(inspectedAt) > inspectionInterval:
			err = t.dropUnreachable(ctx, time.Since(advancedAt))
			inspectedAt = time.Now()
		}
		t.checkError.Set(err)
		if err != nil || remainingCount != previousCount || len(t.unreachable) > 0 || !isLocallyFinished() {
			previousCount = remainingCount
			activeAt = time.Now()
		} else if time.Since(activeAt) > DeadlockTimeout+t.source.Run.Config.Source.CommitInterval {
			t.source.Run.Log.Info("other members own the unfinished partitions; leaving the group briefly")
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-t.committed:
		case <-time.After(time.Second):
		}
	}
}

// countRemaining returns the number of offsets between the group's commits and the stop offsets, and updates pending.
// It excludes the paused partitions.
func (t *Tracker) countRemaining(ctx context.Context) (remainingCount int64, _ error) {
	commits, err := t.source.FetchCommittedOffsets(ctx, slices.Collect(maps.Keys(t.pending)))
	if err != nil {
		return 0, err
	}
	var pausedCount int64
	t.paused = make(map[kafka.TopicPartition]error)
	for partition := range t.pending {
		var committed int64
		topic := t.source.Topics.Source(partition.Topic)
		if topic != nil && checkpoint.BelongsTo(commits[partition], topic.Topic().ID) {
			committed = commits[partition].Offset
		}
		if committed >= t.stopOffsets[partition] {
			delete(t.pending, partition)
			continue
		}
		t.pending[partition] = committed
		// Deleted records are no work, but their gap must still be reported.
		offsetCount := max(t.stopOffsets[partition]-max(committed, t.logStartOffsets[partition]), 1)
		if err := t.describePause(partition, committed); err != nil {
			t.paused[partition] = err
			pausedCount += offsetCount
		} else {
			remainingCount += offsetCount
		}
	}
	t.remainingCount.Store(remainingCount + pausedCount)
	return remainingCount, nil
}

// finishRun stops a run that has nothing left to relay. A last refresh shows whether the topics are still
// those that it read and wrote. It returns an error only if the run may succeed later.
func (t *Tracker) finishRun(ctx context.Context) error {
	// No later run may exist to recover the files of a crashed one, whose records are committed.
	if err := t.waitForRecovery(ctx); err != nil {
		return err
	}
	run := t.source.Run
	err := t.source.Refresh(ctx)
	if run.IsStopping() {
		return nil
	}
	if retry.IsPermanent(err) {
		t.addOmission(err)
	}
	if err := t.source.FindProblem(); err != nil {
		t.addOmission(err)
	}
	for _, partition := range slices.SortedFunc(maps.Keys(t.paused), kafka.TopicPartition.Compare) {
		t.addOmission(t.paused[partition])
	}
	if incomplete := t.describeOmissions(); incomplete != nil {
		run.Fail(incomplete)
		return nil
	}
	if err != nil {
		return err
	}
	run.Log.Info("reached the end offsets seen at start")
	t.reached.Store(true)
	run.Stop()
	return nil
}
