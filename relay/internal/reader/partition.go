package reader

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/internal/source"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// NoOffset is the value of an offset that is not set.
const NoOffset = -1

// hangingTransactionAge is the default of the brokers' transaction.max.timeout.ms.
const hangingTransactionAge = 15 * time.Minute

// Partition is an assignment, with the state that only its reader, its committer and the [Monitor] use.
type Partition struct {
	*inflight.Assignment
	// File is the path of a partition of source.files, and otherwise empty.
	File string
	// Committed is the last successful commit. The committer owns it.
	Committed kafka.OffsetAndMetadata
	// LastFailedOffset is the offset at which a previous owner stopped, or NoOffset.
	LastFailedOffset int64

	// startUnknown means that there was no commit and the log start offset could not be listed, so offset 0 stands
	// for it.
	startUnknown    bool
	committedOffset atomic.Int64 // the start offset, until the first commit
	logStartOffset  atomic.Int64 // set by the Monitor if it is beyond the position
	sampledOffset   int64        // the delivered offset at the previous Monitor.SampleProgress
	pause           atomic.Pointer[status.Pause]
	storedPause     *status.Pause // from the metadata of the offset that the assignment began with, or nil

	mutex sync.Mutex
	log   logState
}

// logState is what the Monitor last found at the source.
type logState struct {
	highWatermark   int64
	isMeasured      bool      // the source has reported highWatermark
	updatedAt       time.Time // when highWatermark was requested, or else when the partition was assigned
	offline         bool      // the partition has no leader
	openTransaction openTransaction
	inspectedOffset int64 // highWatermark when openTransaction was last inspected; 0 before that and after a failure
}

// openTransaction is the oldest open transaction in a source partition. The zero value is none.
type openTransaction struct {
	firstOffset int64 // the last stable offset
	firstSeenAt time.Time
	// delaysOthers means that committed records follow it. Stream processors
	// keep transactions open for minutes, so age alone is not a fault.
	delaysOthers bool
}

func (t openTransaction) exists() bool { return !t.firstSeenAt.IsZero() }

// findStableOffset returns the offset up to which a read_committed consumer can fetch.
func (s logState) findStableOffset() int64 {
	if s.openTransaction.exists() {
		return s.openTransaction.firstOffset
	}
	return s.highWatermark
}

// ListNames returns the topic and partition of each element.
func ListNames(partitions []*Partition) []kafka.TopicPartition {
	names := make([]kafka.TopicPartition, len(partitions))
	for index, partition := range partitions {
		names[index] = partition.Partition
	}
	return names
}

// LoadCommittedOffset returns the offset at which the next owner would start. Any goroutine may call it.
func (p *Partition) LoadCommittedOffset() int64 { return p.committedOffset.Load() }

func (p *Partition) loadLogState() logState {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.log
}

// updateWatermarks takes a LastStable that is not older than High, so a lower one means an open transaction.
func (p *Partition) updateWatermarks(watermarks kafka.Watermarks, now time.Time) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.log.offline = false
	p.log.highWatermark = watermarks.High
	p.log.isMeasured = true
	p.log.updatedAt = now
	if watermarks.LastStable >= watermarks.High {
		p.log.openTransaction = openTransaction{}
	} else if !p.log.openTransaction.exists() || p.log.openTransaction.firstOffset != watermarks.LastStable {
		p.log.openTransaction = openTransaction{firstOffset: watermarks.LastStable, firstSeenAt: now}
		p.log.inspectedOffset = 0
	}
	p.ObserveHighWatermark(watermarks.High, now)
}

func (p *Partition) setOffline(isOffline bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.log.offline = isOffline
}

// recordInspection ignores the result if another transaction has become the oldest since inspected was loaded.
func (p *Partition) recordInspection(inspected logState, delaysOthers bool, err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.log.openTransaction != inspected.openTransaction {
		return
	}
	p.log.openTransaction.delaysOthers = delaysOthers || err != nil
	p.log.inspectedOffset = 0
	if err == nil {
		p.log.inspectedOffset = inspected.highWatermark
	}
}

// hasBacklog reports whether the source is known to have readable records that have not been fetched.
func (p *Partition) hasBacklog() bool { return p.Position() < p.loadLogState().findStableOffset() }

// describeSourceProblem returns why the source will return no records, or an empty string.
func (p *Partition) describeSourceProblem() string {
	state := p.loadLogState()
	open := state.openTransaction
	switch {
	case state.offline:
		return fmt.Sprintf("source partition %s "+logevent.NoLeader, p.Partition)
	case !open.exists() || p.Position() < open.firstOffset:
	case open.delaysOthers || time.Since(open.firstSeenAt) > hangingTransactionAge:
		return source.DescribeOpenTransaction(p.Partition, open.firstOffset, state.highWatermark)
	}
	return ""
}

// SampleLag returns the partition's part of a status snapshot.
func (p *Partition) SampleLag(now time.Time) status.Partition {
	state := p.loadLogState()
	offset, lag, age := p.MeasureLag(state.highWatermark, now)
	unstableCount := state.highWatermark - state.findStableOffset()
	return status.Partition{
		TopicPartition:  p.Partition,
		File:            p.File,
		Offset:          offset,
		Lag:             lag,
		Age:             age,
		UnstableLag:     min(unstableCount, lag),
		WatermarkAge:    now.Sub(state.updatedAt),
		IsLagUnmeasured: !state.isMeasured,
		Pause:           p.LoadPause(),
	}
}
