package reader

import (
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/mapsweep"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// applyPauses stops fetching the partitions that have been paused, and restarts those that can resume.
// Its cost depends only on the number of those.
func (r *Reader) applyPauses() {
	r.pauseEvents = r.PauseEvents.Drain(r.pauseEvents)
	if len(r.pauseEvents) == 0 {
		return
	}
	var paused, interrupted []kafka.TopicPartition
	starts := make(map[kafka.TopicPartition]kafka.Position)
	for _, assignment := range r.pauseEvents {
		name := assignment.Partition
		partition := r.partitions[name]
		if partition == nil || partition.Assignment != assignment || !assignment.IsPaused() {
			continue
		}
		if r.fetching[name] {
			delete(r.fetching, name)
			paused = append(paused, name)
		}
		start, resumed := assignment.TryResume()
		badRecord, halted := assignment.FindBadRecord()
		switch {
		case resumed && start.Offset < assignment.StopOffset:
			r.fetching[name] = true
			starts[name] = start
		case !halted || partition.LoadPause() != nil:
		case !r.committer.CanFetch(): // the transaction is aborted, after which an earlier record may be bad
		case badRecord != nil:
			r.pauseAtBadRecord(partition, *badRecord)
		case assignment.AcceptContext.Err() == nil: // a record before the bad one was abandoned
			assignment.StopAccepting()
			interrupted = append(interrupted, name)
		}
	}
	r.fetcher.Unassign(paused)
	r.fetcher.Assign(starts)
	r.restartPartitions(interrupted)
}

// pauseAtBadRecord publishes the pause of a partition whose records before failure are all delivered.
func (r *Reader) pauseAtBadRecord(partition *Partition, failure record.Failure) {
	pause := &status.Pause{
		Reason: status.PausedAtBadRecord,
		Offset: failure.Offset,
		Step:   failure.Step,
		Cause:  failure.Reason,
		Since:  time.Now(),
	}
	stored := partition.findCommittablePause(pause.Offset)
	if stored != nil {
		pause.Since = stored.Since
	}
	known := r.pauses.find(partition) // after an abort or a lost assignment, the record can be reached again
	if known != nil && known.Offset == pause.Offset {
		pause.Since = known.Since
	} else {
		location := kafka.RecordLocation{TopicPartition: partition.Partition, Offset: pause.Offset}
		r.Log.Error(logevent.PausedAtBadRecord, zap.Stringer("record", location), zap.Error(failure),
			zap.String("advice", inflight.FormatBadRecordAdvice(location)))
	}
	r.pauses.store(partition, pause, r.Source.Topics)
	r.setPause(partition, pause)
	r.CommitRequested.Notify()
}

// restorePause pauses a new partition if its settings say so, or if this run has already failed on its first record.
// metadata is that of its committed offset.
func (r *Reader) restorePause(partition *Partition, metadata checkpoint.CommitMetadata) {
	cfg := r.Run.Config
	if metadata.PausedSince != 0 && cfg.ErrorPolicy() == config.OnErrorPause {
		partition.storedPause = &status.Pause{
			Reason: status.PausedAtBadRecord,
			Offset: partition.Committed.Offset,
			Step:   metadata.PausedStep,
			Since:  time.UnixMilli(metadata.PausedSince),
		}
	}
	pause := r.pauses.find(partition)
	offset := partition.Position()
	if cfg.Topics.Find(partition.Partition.Topic).Paused {
		r.setPause(partition, &status.Pause{Reason: status.PausedBySetting, Offset: offset, Since: r.startedAt})
	} else if pause != nil && pause.Offset == offset {
		r.setPause(partition, pause)
	}
}

func (r *Reader) setPause(partition *Partition, pause *status.Pause) {
	partition.Suspend()
	partition.SetBlocked(nil) // it no longer matters that a later batch is unreadable
	partition.pause.Store(pause)
	if pause.Reason == status.PausedAtBadRecord {
		r.StopOffsets.OnPause(partition.Partition, pause.Offset)
	}
}

// LoadPause returns nil unless the partition is paused at a bad record or by a setting. Any goroutine may call it.
func (p *Partition) LoadPause() *status.Pause { return p.pause.Load() }

// findCommittablePause returns the pause at a bad record that a commit of offset must describe, or nil.
// A previous owner's pause stays in the metadata while its record is retried.
func (p *Partition) findCommittablePause(offset int64) *status.Pause {
	for _, pause := range []*status.Pause{p.LoadPause(), p.storedPause} {
		if pause != nil && pause.Reason == status.PausedAtBadRecord && pause.Offset == offset {
			return pause
		}
	}
	return nil
}

// DescribePauses returns a health reason for each of the first partitions that are paused at a bad record.
func (s *Supervisor) DescribePauses() (reasons []string) {
	const maxListed = 10
	pausedCount := 0
	for _, partition := range s.Partitions() {
		pause := partition.LoadPause()
		if pause == nil || pause.Reason != status.PausedAtBadRecord {
			continue
		}
		pausedCount++
		if pausedCount <= maxListed {
			location := kafka.RecordLocation{TopicPartition: partition.Partition, Offset: pause.Offset}
			reason := fmt.Sprintf("paused at bad record %s: %s: %s", location, pause.Step, pause.Cause)
			if partition.File != "" {
				reason += " (in " + partition.File + ")"
			}
			reasons = append(reasons, reason)
		}
	}
	if pausedCount > maxListed {
		reasons = append(reasons, fmt.Sprintf("and %d more paused partitions", pausedCount-maxListed))
	}
	return reasons
}

// pauseCache has each partition's latest pause at a bad record in this run. A run's settings are fixed, so it does not
// retry the record after a rebalance or an abort: that could duplicate its other outputs, or abort a transaction.
// It is safe for concurrent use, and its mutex is a leaf.
type pauseCache struct {
	mutex   sync.Mutex
	entries map[kafka.TopicPartition]cachedPause
	sweeper mapsweep.Sweeper[kafka.TopicPartition, cachedPause]
}

type cachedPause struct {
	topic *topics.Source // a recreated topic has another
	pause *status.Pause
}

func (c *pauseCache) find(partition *Partition) *status.Pause {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	entry := c.entries[partition.Partition]
	if entry.topic != partition.Source {
		return nil
	}
	return entry.pause
}

func (c *pauseCache) store(partition *Partition, pause *status.Pause, cache *topics.MetadataCache) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.entries == nil {
		c.entries = make(map[kafka.TopicPartition]cachedPause)
	}
	c.entries[partition.Partition] = cachedPause{topic: partition.Source, pause: pause}
	c.sweeper.Sweep(c.entries, func(entry cachedPause) bool { return !cache.Exists(entry.topic) })
}
