// Package stopoffsets implements stop_at_end and source.until. It finds the offsets to stop at, waits until the whole
// consumer group has committed them, and fails a run that could not relay everything before them.
package stopoffsets

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
	"github.com/kafkarelay/kafka-relay/relay/internal/source"
)

// Tracker holds one run's stop offsets. It is safe for concurrent use. A nil Tracker is a run without stop offsets.
type Tracker struct {
	source          *source.Source
	waitForRecovery func(context.Context) error
	logStartOffsets kafka.Offsets
	stopOffsets     kafka.Offsets   // 0 for a partition that was added later
	pausedTopics    map[string]bool // by their entries in the topics setting
	committed       runstate.Signal
	totalCount      int64 // offsets that the group had left at the start
	remainingCount  atomic.Int64
	reached         atomic.Bool
	checkError      runstate.ErrorState

	// Owned by the goroutine in Wait.
	pending     kafka.Offsets                  // the committed offsets of the partitions below their stop offset
	unreachable map[kafka.TopicPartition]error // the previous result of findUnreachable
	paused      map[kafka.TopicPartition]error // the pending partitions that the run does not wait for

	mutex         sync.Mutex
	omissions     []error
	omissionCount int
	badOffsets    kafka.Offsets // where this process has paused partitions at a bad record
}

// Find lists the stop offsets of the source's partitions. The run ends only after waitForRecovery has returned nil.
func Find(
	ctx context.Context, from *source.Source, clients client.Factory, waitForRecovery func(context.Context) error,
) (*Tracker, error) {
	settings := from.Run.Config.Source
	partitions := from.Topics.ReadyPartitions()
	if len(partitions) == 0 {
		return nil, topics.NewNoTopicsError()
	}
	online, err := from.WaitForLeaders(ctx, partitions)
	if err != nil {
		return nil, err
	}
	highWatermarks, err := from.ListHighWatermarks(ctx, online)
	if err != nil {
		return nil, err
	}
	offsets, err := topics.FindOffsetRange(ctx, from.Admin, clients.Seek, config.Source{Until: settings.Until}, online)
	if err != nil {
		return nil, err
	}
	if !settings.Until.IsZero() {
		from.Run.Log.Info("relaying a range", zap.Stringer("start", settings.Start), zap.Time("until", settings.Until))
	}
	t := &Tracker{
		source:          from,
		waitForRecovery: waitForRecovery,
		logStartOffsets: offsets.LogStart,
		stopOffsets:     maps.Clone(offsets.Until),
		pausedTopics:    make(map[string]bool),
		committed:       runstate.NewSignal(),
		pending:         make(kafka.Offsets),
		badOffsets:      make(kafka.Offsets),
	}
	if err := t.includeDelayed(ctx, clients.FindDelayed, offsets.LastStable, highWatermarks); err != nil {
		return nil, err
	}
	for _, name := range from.ListPausedTopics() {
		t.pausedTopics[name] = true
	}
	for _, partition := range partitions {
		if _, known := t.stopOffsets[partition]; known {
			t.pending[partition] = 0
		} else {
			t.addOmission(fmt.Errorf("source partition %s had no leader when the run began", partition))
		}
	}
	if err := from.RefreshError.Err(); err != nil { // a topic that becomes ready later has no stop offsets
		t.addOmission(err)
	}
	_, err = t.countRemaining(ctx)
	t.totalCount = t.remainingCount.Load()
	return t, err
}

// includeDelayed moves each stop offset that is a last stable offset past the committed records after it.
func (t *Tracker) includeDelayed(
	ctx context.Context, find client.FindDelayed, stable, highWatermarks kafka.Offsets,
) error {
	blocked := maps.Clone(stable)
	maps.DeleteFunc(blocked, func(partition kafka.TopicPartition, stableOffset int64) bool {
		return t.stopOffsets[partition] < stableOffset || stableOffset >= highWatermarks[partition]
	})
	if len(blocked) == 0 {
		return nil
	}
	delayedEnds, err := find(ctx, blocked, highWatermarks, t.source.Run.Config.Source.Until)
	if err != nil {
		return err
	}
	maps.Copy(t.stopOffsets, delayedEnds)
	maps.DeleteFunc(blocked, func(partition kafka.TopicPartition, _ int64) bool { return delayedEnds[partition] > 0 })
	if len(blocked) > 0 {
		t.source.Run.Log.Info("the run stops before open source transactions, which no committed record follows",
			zap.Stringers("partitions", slices.Collect(maps.Keys(blocked))))
	}
	return nil
}

// StopOffset returns the first offset of the partition not to relay.
func (t *Tracker) StopOffset(partition kafka.TopicPartition) int64 {
	if t == nil {
		return math.MaxInt64
	}
	return t.stopOffsets[partition]
}

// OnCommit makes Wait check the group's offsets now.
func (t *Tracker) OnCommit() {
	if t != nil {
		t.committed.Notify()
	}
}

// OnGap records that the source deleted the offsets in [from, to) before they were fetched.
func (t *Tracker) OnGap(partition kafka.TopicPartition, from, to int64) {
	if t != nil && from < t.stopOffsets[partition] {
		t.addOmission(
			fmt.Errorf("the source deleted offsets %d to %d of %s before they were relayed", from, to-1, partition),
		)
	}
}

// OnPause records that partition is paused at the bad record at offset, so the run must not wait for it.
// Another member's pause does not count, since the metadata cannot show whether that member would still fail.
func (t *Tracker) OnPause(partition kafka.TopicPartition, offset int64) {
	if t != nil {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		t.badOffsets[partition] = offset
		t.committed.Notify()
	}
}

// Progress returns how many offsets the group has committed in this run, and how many it had left at the start.
func (t *Tracker) Progress() (committedCount, totalCount int64) {
	if t == nil {
		return 0, 0
	}
	return max(t.totalCount-t.remainingCount.Load(), 0), t.totalCount
}

// IsReached reports whether the run has relayed everything.
func (t *Tracker) IsReached() bool { return t != nil && t.reached.Load() }

// Err returns why the latest check of the group's offsets failed.
func (t *Tracker) Err() error {
	if t == nil {
		return nil
	}
	return t.checkError.Err()
}
