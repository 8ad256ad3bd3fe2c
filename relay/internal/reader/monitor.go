package reader

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
	"github.com/kafkarelay/kafka-relay/relay/internal/source"
)

const lagInterval = 2 * time.Second

// Monitor requests from the source what fetches do not show: the lag under
// backpressure, missing leaders, open transactions, and gaps at the end of a log.
type Monitor struct {
	Source      *source.Source
	FindDelayed client.FindDelayed
	Readers     *Supervisor
}

// RunLagLoop updates the partitions' log state until ctx ends.
func (m Monitor) RunLagLoop(ctx context.Context) {
	for retry.Sleep(ctx, lagInterval) {
		m.updateLogStates(ctx)
	}
}

// updateLogStates lists the offsets of only those partitions for which the fetchers have no recent watermarks.
func (m Monitor) updateLogStates(ctx context.Context) {
	requestedAt := time.Now()
	var unknown []*Partition
	for _, reader := range m.Readers.Readers() {
		for _, partition := range reader.Partitions() {
			if watermarks, ok := reader.findWatermarks(partition, requestedAt); ok {
				partition.updateWatermarks(watermarks, requestedAt)
			} else {
				unknown = append(unknown, partition)
			}
		}
	}
	highWatermarks, offline, err := m.Source.ListAvailable(ctx, ListNames(unknown), m.Source.ListHighWatermarks)
	if err != nil {
		return // SampleProgress reports an unresponsive source
	}
	m.Source.LeadersMissing.Store(len(offline) > 0)
	unfetched := slices.DeleteFunc(slices.Clone(unknown), func(partition *Partition) bool {
		return highWatermarks[partition.Partition] <= partition.Position()
	})
	// After an error, no transaction counts as open.
	stableOffsets, _ := m.Source.ListLastStableOffsets(ctx, ListNames(unfetched))
	slices.SortFunc(offline, kafka.TopicPartition.Compare)
	for _, partition := range unknown {
		highWatermark, isListed := highWatermarks[partition.Partition]
		stableOffset, hasStableOffset := stableOffsets[partition.Partition]
		if !hasStableOffset {
			stableOffset = highWatermark
		}
		if isListed {
			partition.updateWatermarks(kafka.Watermarks{High: highWatermark, LastStable: stableOffset}, requestedAt)
		} else {
			_, isOffline := slices.BinarySearchFunc(offline, partition.Partition, kafka.TopicPartition.Compare)
			partition.setOffline(isOffline)
		}
	}
}

// findWatermarks returns the watermarks that the fetcher has from a recent response. It has none under backpressure,
// while its requests fail, and for a partition that it reads from a follower.
func (r *Reader) findWatermarks(partition *Partition, now time.Time) (_ kafka.Watermarks, found bool) {
	const maxAge = 3 * kafka.FetchMaxWait // an idle fetcher has a response after each wait
	fetcher, ok := r.fetcher.(kafka.WatermarkFetcher)
	if !ok {
		return kafka.Watermarks{}, false
	}
	return fetcher.FindWatermarks(partition.Partition, now.Add(-maxAge))
}

// RunTransactionLoop finds the long-running source transactions that delay committed records, until ctx ends.
// It reads only the newest records, so that a large transaction is not fetched twice.
func (m Monitor) RunTransactionLoop(ctx context.Context) {
	const sampledOffsetCount = 100
	for retry.Sleep(ctx, runstate.ProgressInterval/2) {
		starts := make(kafka.Offsets)
		ends := make(kafka.Offsets)
		inspected := make(map[*Partition]logState)
		for _, partition := range m.Readers.Partitions() {
			state := partition.loadLogState()
			open := state.openTransaction
			isLongRunning := open.exists() && time.Since(open.firstSeenAt) > runstate.ProgressInterval
			mayHaveChanged := state.inspectedOffset == 0 ||
				!open.delaysOthers && state.highWatermark > state.inspectedOffset
			if isLongRunning && mayHaveChanged {
				starts[partition.Partition] = max(open.firstOffset, state.highWatermark-sampledOffsetCount)
				ends[partition.Partition] = state.highWatermark
				inspected[partition] = state
			}
		}
		if len(inspected) == 0 {
			continue
		}
		delayedEnds, err := m.FindDelayed(ctx, starts, ends, time.Time{})
		for partition, state := range inspected {
			partition.recordInspection(state, delayedEnds[partition.Partition] > 0, err)
		}
	}
}

// SampleProgress returns the progress of each partition that may have pending work, even with an error.
// One goroutine must call it, once per ProgressInterval.
func (m Monitor) SampleProgress(ctx context.Context) (map[*inflight.Assignment]inflight.Progress, error) {
	samples := make(map[*inflight.Assignment]inflight.Progress)
	inactive := make(map[*Partition]*Reader)
	now := time.Now()
	for _, reader := range m.Readers.Readers() {
		wasBusy := reader.busy.Swap(false)
		for _, partition := range reader.Partitions() {
			progress := partition.SampleProgress()
			problem := partition.describeSourceProblem()
			switch {
			case progress.Stage == inflight.StageSuspended && partition.LoadPause() != nil:
				inactive[partition] = reader // retention may delete its records
			case progress.Stage != inflight.StageIdle:
			case problem != "":
				progress.Stage = inflight.StageBlocked
				progress.Reason = problem
			case progress.Offset == partition.sampledOffset && !wasBusy:
				watermarks, found := reader.findWatermarks(partition, now)
				if !found || watermarks.High > progress.Offset {
					inactive[partition] = reader
				}
			}
			partition.sampledOffset = progress.Offset
			if progress.Stage != inflight.StageIdle || inactive[partition] != nil {
				samples[partition.Assignment] = progress
			}
		}
	}
	stalled, err := m.findStalledFetches(ctx, inactive)
	for _, partition := range stalled {
		progress := samples[partition.Assignment]
		progress.Stage = inflight.StageFetch
		samples[partition.Assignment] = progress
	}
	return samples, err
}

// findStalledFetches returns those partitions without recent records for which the source has some.
// Where the source has deleted them instead, it makes the reader skip the gap, since no fetch would report it.
func (m Monitor) findStalledFetches(
	ctx context.Context, inactive map[*Partition]*Reader,
) (stalled []*Partition, _ error) {
	partitions := slices.Collect(maps.Keys(inactive))
	stableOffsets, _, err := m.Source.ListAvailable(ctx, ListNames(partitions), m.Source.ListLastStableOffsets)
	if err != nil {
		return nil, err
	}
	partitions = slices.DeleteFunc(partitions, func(partition *Partition) bool {
		return stableOffsets[partition.Partition] <= partition.sampledOffset
	})
	logStartOffsets, err := m.Source.ListLogStartOffsets(ctx, ListNames(partitions))
	if err != nil {
		return nil, err
	}
	for _, partition := range partitions {
		if logStartOffsets[partition.Partition] > partition.sampledOffset {
			partition.logStartOffset.Store(logStartOffsets[partition.Partition])
			inactive[partition].hasGaps.Store(true)
		} else if partition.LoadPause() == nil {
			stalled = append(stalled, partition)
		}
	}
	return stalled, nil
}
