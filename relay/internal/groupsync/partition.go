package groupsync

import (
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/offsetmap"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// neverWritten is the writtenEnd of an assignment that has not written its state.
const neverWritten = -1

// partition is a source partition, from its assignment until its state has been written after its release.
// Syncer.mutex guards its fields, except for name and topic, which are constant.
type partition struct {
	name  kafka.TopicPartition
	topic *topics.Source

	recorder   *offsetmap.Recorder // of the latest assignment
	isReleased bool
	// unwritten is what the recorders have committed and the state topic may lack. It ends at the committed offset.
	unwritten  offsetmap.Segment
	writtenEnd int64
	needsProbe bool
	probe      *probe
	groups     map[string]groupOffset // nil until they have been fetched
}

// groupOffset is a consumer group's committed source offset.
type groupOffset struct {
	offset int64
	// isFromDestination marks a translation by the opposite relay, which must not be copied back.
	isFromDestination bool
}

// Track implements [reader.GroupSync].
func (s *Syncer) Track(name kafka.TopicPartition, topic *topics.Source, startOffset int64) *offsetmap.Recorder {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	p := s.partitions[name]
	if p == nil || p.topic != topic {
		p = &partition{name: name, topic: topic, unwritten: offsetmap.Segment{Start: startOffset, End: startOffset}}
		s.partitions[name] = p
	} else {
		p.recorder.TakeCommitted(&p.unwritten)
	}
	p.recorder = offsetmap.NewRecorder(startOffset, s.maxRunCount)
	p.isReleased = false
	p.writtenEnd = neverWritten
	p.needsProbe = true
	p.probe = nil
	return p.recorder
}

// Release implements [reader.GroupSync].
func (s *Syncer) Release(name kafka.TopicPartition, recorder *offsetmap.Recorder) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if p, found := s.partitions[name]; found && p.recorder == recorder {
		p.isReleased = true
	}
}

// isSuperseded reports whether a later owner has written stored. An assignment that is new, or that has just committed,
// is the owner even at a lower offset, which an offset reset or a truncation of the source causes.
func (p *partition) isSuperseded(stored *syncstate.Partition) bool {
	return stored.Committed > p.unwritten.End && (p.isReleased || p.unwritten.End == p.writtenEnd)
}

// extendState sets the progress and the offset map of state, which begins as a copy of the stored state.
func (p *partition) extendState(state *syncstate.Partition, unwritten offsetmap.Segment, probesAlways bool) {
	progress := p.recorder.LoadProgress()
	delivered := unwritten.End
	if !state.IsTransactional { // otherwise uncommitted records are aborted
		delivered = max(delivered, progress.Delivered)
	}
	updateRecopy(state, min(unwritten.Start, unwritten.End), delivered)

	segment := state.Segment()
	segment.Runs = slices.Clone(segment.Runs)
	if unwritten.End < state.Committed {
		state.Delivered = 0
		state.Groups = nil // without topic ids, they may belong to a deleted topic
	}
	segment.Extend(unwritten)

	isIncomplete := func() bool { return segment.HasUnmappedTail || len(segment.Runs) == 0 }
	if p.probe != nil && p.probe.tryResolve(&segment, progress, probesAlways || isIncomplete()) {
		p.probe = nil
	}
	p.needsProbe = probesAlways || isIncomplete()

	state.Runs = segment.Runs
	state.HasUnmappedTail = segment.HasUnmappedTail
	state.Committed = segment.End
	state.Delivered = max(state.Delivered, delivered)
	state.LastRecordTime = segment.LastRecordTime
	if !state.IsTransactional && !progress.LastRecordTime.IsZero() {
		state.LastRecordTime = progress.LastRecordTime
	}
	state.LastRecordTime = normalizeTime(state.LastRecordTime)
}

// updateRecopy must precede the extension of state by the source offsets from start up to delivered.
func updateRecopy(state *syncstate.Partition, start, delivered int64) {
	if delivered >= state.Recopy.SourceEnd {
		state.Recopy = syncstate.Recopy{}
	}
	if delivered < state.Delivered {
		state.Recopy = syncstate.Recopy{
			SourceEnd:      max(state.Recopy.SourceEnd, state.Delivered),
			MaxDestination: state.Recopy.Limit(state.Runs.Translate(start)),
		}
	}
}

// normalizeTime returns timestamp as the state topic returns it. RFC 3339 has no year after 9999, and records can.
func normalizeTime(timestamp time.Time) time.Time {
	const maxUnixMilli = 253402300799999
	return time.UnixMilli(min(timestamp.UnixMilli(), maxUnixMilli)).UTC()
}

// listPinnedOffsets returns the source offsets whose translations thinning must keep. They include those of groups that
// consume on the destination, since the opposite relay translates these with this map.
func (p *partition) listPinnedOffsets(stored map[string]syncstate.GroupOffset) (offsets []int64) {
	if p.groups == nil {
		offsets = append(offsets, 0) // a group may be anywhere
		for _, group := range stored {
			offsets = append(offsets, group.Source)
		}
	}
	for _, group := range p.groups {
		offsets = append(offsets, group.offset)
	}
	return offsets
}
