package reader

import (
	"errors"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

var errNotJoined = errors.New("it is " + logevent.JoiningGroup +
	"; after a crash that takes up to source.session_timeout, and otherwise the warnings in the log give the cause")

// OnGroupJoined implements [kafka.RebalanceListener].
func (r *Reader) OnGroupJoined() {
	r.JoinError.Set(nil)
	r.restartError.Set(nil)
}

// OnPartitionsAssigned implements [kafka.RebalanceListener].
func (r *Reader) OnPartitionsAssigned(names []kafka.TopicPartition) {
	if r.AssignPartitions(names) != nil {
		r.Run.Counters.Assignments.Add(1)
		r.Log.Info(logevent.PartitionsAssigned, zap.String("partitions", kafka.FormatPartitions(names)))
	}
}

// OnPartitionsRevoked implements [kafka.RebalanceListener]. Partitions that drain in time move without duplicates.
func (r *Reader) OnPartitionsRevoked(names []kafka.TopicPartition) {
	if r.releasePartitions(names) {
		r.Run.Counters.Revocations.Add(1)
		r.Log.Info(logevent.PartitionsRevoked, zap.String("partitions", kafka.FormatPartitions(names)))
	}
}

// releasePartitions drains, commits and removes partitions. It reports whether any of them was assigned.
func (r *Reader) releasePartitions(names []kafka.TopicPartition) (anyAssigned bool) {
	r.stopFetching(names...)
	partitions := r.findPartitions(names)
	if len(partitions) == 0 {
		return false
	}
	deadline, cancel := r.Run.Deadline.WithTimeout(r.Run.Config.DrainTimeout)
	defer cancel()
	r.committer.CommitBeforeRevoke(partitions, deadline)
	r.removePartitions(partitions)
	if r.GroupSync != nil {
		r.GroupSync.Flush(deadline.Commit)
	}
	return true
}

// OnPartitionsLost implements [kafka.RebalanceListener]. It drops the
// in-flight records at once, since they could be appended after the new owner's.
func (r *Reader) OnPartitionsLost(names []kafka.TopicPartition) {
	if len(r.findPartitions(names)) > 0 {
		r.JoinError.Set(errNotJoined)
		r.Run.Counters.Losses.Add(1)
		r.Log.Warn(logevent.PartitionsLost, zap.String("partitions", kafka.FormatPartitions(names)))
	}
	r.DropPartitions(names)
}

// AssignPartitions starts fetching partitions, and returns their start positions, or nil if the reader is stopping.
// The reader resolves those itself, so that they are the same with each client and every gap is reported.
func (r *Reader) AssignPartitions(names []kafka.TopicPartition) map[kafka.TopicPartition]kafka.Position {
	r.DropPartitions(names) // a partition that is assigned twice starts again
	var commits kafka.CommittedOffsets
	var online, offline []kafka.TopicPartition
	defer r.StartError.Set(nil)
	err := retry.Do(r.Context, r.StartError.Set, func() (err error) {
		if online, offline, err = r.Source.SplitByLeader(r.Context, names); err == nil {
			commits, err = r.Guarantee.FetchResumeOffsets(r.Context, slices.Concat(online, offline))
		}
		return err
	})
	if retry.IsPermanent(err) {
		r.Run.Fail(err)
	}
	if err != nil {
		return nil
	}

	// One unresponsive broker fails this for all partitions. The fetcher then finds the log start offsets itself.
	logStartOffsets, _ := r.Source.ListLogStartOffsets(r.Context, online)
	exists := make(map[kafka.TopicPartition]bool, len(names))
	for _, name := range slices.Concat(online, offline) {
		exists[name] = true
	}
	var added []*Partition
	starts := make(map[kafka.TopicPartition]kafka.Position, len(names))
	for _, name := range names {
		topic := r.Source.Topics.Source(name.Topic)
		if topic == nil || !exists[name] {
			r.ignored = append(r.ignored, name)
			r.ignoredAt = time.Now()
			r.Run.RefreshRequested.Notify() // a refresh unsubscribes from a deleted topic
			continue
		}
		partition := r.newPartition(name, topic, commits, logStartOffsets)
		starts[name], _ = partition.Delivered()
		added = append(added, partition)
	}
	r.addPartitions(added)
	fetched := maps.Clone(starts)
	maps.DeleteFunc(fetched, func(name kafka.TopicPartition, _ kafka.Position) bool { return !r.fetching[name] })
	r.fetcher.Assign(fetched)
	return starts
}

// restartPartitions commits partitions and gives them new assignments, without a rebalance.
func (r *Reader) restartPartitions(names []kafka.TopicPartition) {
	if len(names) > 0 && r.releasePartitions(names) {
		r.AssignPartitions(names)
	}
}

// newPartition starts at the committed offset if that is valid, and otherwise at the log start offset.
func (r *Reader) newPartition(
	name kafka.TopicPartition, topic *topics.Source, commits kafka.CommittedOffsets, logStartOffsets kafka.Offsets,
) *Partition {
	logStartOffset, startKnown := logStartOffsets[name]
	start := kafka.NewPosition(logStartOffset)
	committed, found := commits[name]
	switch {
	case !found || !checkpoint.BelongsTo(committed, topic.Topic().ID):
	case committed.Offset < logStartOffset:
		r.reportGap(name, committed.Offset, logStartOffset)
	default:
		start = committed.Position
		startKnown = true
	}
	options := inflight.AssignmentOptions{
		Owner:       &r.Owner,
		Partition:   name,
		Source:      topic,
		Forwarding:  r.Forwarder.Topic(topic),
		StopOffset:  r.StopOffsets.StopOffset(name),
		SkipOffsets: r.skipOffsets[name],
	}
	if r.GroupSync != nil {
		options.Recorder = r.GroupSync.Track(name, topic, start.Offset)
	}
	partition := &Partition{
		Assignment:       inflight.NewAssignment(options, start, r.TargetCount),
		File:             r.FindPath(name),
		Committed:        committed,
		LastFailedOffset: NoOffset,
		startUnknown:     !startKnown,
		sampledOffset:    NoOffset,
		log:              logState{updatedAt: time.Now()},
	}
	partition.committedOffset.Store(start.Offset)
	metadata, _ := checkpoint.ParseCommitMetadata(committed.Metadata)
	if metadata.Halted {
		partition.LastFailedOffset = committed.Offset
		r.ErrorLimiter.RestoreLimitedUntil(metadata.LimitedUntil)
	}
	r.restorePause(partition, metadata)
	return partition
}

func (r *Reader) addPartitions(partitions []*Partition) {
	r.committer.OnPartitionsAdded(partitions)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, partition := range partitions {
		name := partition.Partition
		r.partitions[name] = partition
		if !partition.IsPaused() {
			r.fetching[name] = true
		}
		// Prometheus misses the first increase of a counter that appears above 0.
		r.Run.Counters.Topics.Add(name.Topic, status.Counts{}, nil)
	}
	r.sortPartitions()
	r.CommitRequested.Notify()
}

// sortPartitions must follow each change of r.partitions, under the mutex.
func (r *Reader) sortPartitions() {
	r.sortedPartitions = slices.SortedFunc(maps.Values(r.partitions), func(a, b *Partition) int {
		return a.Partition.Compare(b.Partition)
	})
}

// checkIgnoredPartitions restarts the readers if a topic that appeared to be deleted is still subscribed.
func (r *Reader) checkIgnoredPartitions() {
	refreshDelay := min(r.Run.Config.Source.RefreshInterval, runstate.ProgressInterval)
	if r.ignored == nil || time.Since(r.ignoredAt) < 2*refreshDelay {
		return
	}
	for _, name := range r.ignored {
		if slices.Contains(r.subscription, name.Topic) {
			r.Run.RestartRequested.Notify()
		}
	}
	r.ignored = nil
}

func (r *Reader) findPartitions(names []kafka.TopicPartition) (partitions []*Partition) {
	for _, name := range names {
		if partition, found := r.partitions[name]; found {
			partitions = append(partitions, partition)
		}
	}
	return partitions
}

// DropPartitions removes partitions without a drain or a commit.
func (r *Reader) DropPartitions(names []kafka.TopicPartition) {
	r.stopFetching(names...)
	if partitions := r.findPartitions(names); partitions != nil {
		r.AbandonPartitions(partitions)
		r.removePartitions(partitions)
	}
}

// AbandonPartitions returns once none of the partitions' records can be sent any more. Any goroutine may call it.
func (r *Reader) AbandonPartitions(partitions []*Partition) {
	r.committer.OnAbandon()
	for _, partition := range partitions {
		partition.Abandon()
	}
	r.Purge(r.Run.Deadline.Commit)
}

func (r *Reader) removePartitions(partitions []*Partition) {
	r.mutex.Lock()
	for _, partition := range partitions {
		partition.Abandon()
		delete(r.partitions, partition.Partition)
	}
	r.sortPartitions()
	r.mutex.Unlock()
	r.committer.OnPartitionsRemoved(partitions)
	if r.GroupSync != nil {
		for _, partition := range partitions {
			r.GroupSync.Release(partition.Partition, partition.Recorder)
		}
	}
}

// ReportIncompleteDrain reports that records will be duplicated, unless err is nil.
// That fails a run that is stopping, since exit code 0 would hide it.
func (r *Reader) ReportIncompleteDrain(err error) {
	if r.Run.IsStopping() {
		r.Run.Fail(err)
	} else if err != nil {
		r.Log.Warn(logevent.DuplicatesExpected, zap.Error(err))
	}
}
