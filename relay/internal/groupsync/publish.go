package groupsync

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/groupcommit"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/offsetmap"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

var errMayBeFenced = errors.New("no recent read of the state topic has shown that the relay is not fenced")

// round is one update of the state topic.
type round struct {
	changes []syncstate.Change
	taken   []takenSegment
	// states are those of the partitions whose groups this relay has fetched.
	states []*syncstate.Partition
	// fetchTimes has the time of each group's source offsets, and translationErrs why some have no translation.
	fetchTimes      map[string]time.Time
	translationErrs map[string]error
}

// takenSegment is what a round has removed from partition.unwritten.
type takenSegment struct {
	partition *partition
	segment   offsetmap.Segment
	// The partition's fields at that time.
	recorder   *offsetmap.Recorder
	isReleased bool
}

// publish writes the states before it commits their offsets, so that a failover never finds older ones.
func (s *Syncer) publish(ctx context.Context) error {
	written, err := s.writeStates(ctx)
	if err != nil {
		return err
	}
	if !s.options.CanWrite() {
		return errMayBeFenced
	}
	results, err := groupcommit.Apply(ctx, s.options.Destination, written.states)
	if err == nil && !errors.Is(ctx.Err(), context.Canceled) {
		s.updateReport(func(r *report) { r.setCommitted(written, results) })
	}
	return err
}

// writeStates extends whatever the state topic has, so an owner needs no copy of its predecessor's offset map.
func (s *Syncer) writeStates(ctx context.Context) (*round, error) {
	if err := s.writeLock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.writeLock.Release(1)
	if err := s.options.Store.Refresh(ctx); err != nil {
		return nil, err
	}
	if !s.options.CanWrite() {
		return nil, errMayBeFenced
	}
	current := s.beginRound()
	err := s.options.Store.Write(ctx, current.changes...)
	s.endRound(current, err == nil)
	return current, err
}

func (s *Syncer) beginRound() *round {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	current := &round{fetchTimes: s.report.listFetchTimes(), translationErrs: make(map[string]error)}
	for _, p := range s.partitions {
		p.recorder.TakeCommitted(&p.unwritten)
		stored := s.options.Store.FindPartition(p.name)
		state, hasCopy := s.newState(p, stored)
		if !hasCopy || p.isSuperseded(state) {
			if p.isReleased {
				delete(s.partitions, p.name)
			}
			continue
		}
		taken := takenSegment{partition: p, segment: p.unwritten, recorder: p.recorder, isReleased: p.isReleased}
		current.taken = append(current.taken, taken)
		p.unwritten = offsetmap.Segment{Start: p.unwritten.End, End: p.unwritten.End}
		p.extendState(state, taken.segment, s.isBidirectional(state))
		if p.groups != nil {
			s.translateGroups(p, state, current.translationErrs)
			current.states = append(current.states, state)
		}
		state.Runs = state.Runs.Thin(s.maxRunCount, p.listPinnedOffsets(state.Groups))
		if stored == nil || !isSameState(*stored, *state) {
			current.changes = append(current.changes, syncstate.PutPartition(*state))
		}
	}
	return current
}

// endRound keeps the released partitions of a relay that is stopping, for its last round.
func (s *Syncer) endRound(current *round, isWritten bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, taken := range current.taken {
		p := taken.partition
		switch {
		case !isWritten:
			taken.segment.Extend(p.unwritten)
			p.unwritten = taken.segment
		case p.recorder != taken.recorder:
		case taken.isReleased && s.partitions[p.name] == p && !s.options.Run.IsStopping():
			delete(s.partitions, p.name)
		default:
			p.writtenEnd = taken.segment.End
		}
	}
}

// newState returns a copy of stored, or an empty state if either topic is another than the one that stored describes.
// hasCopy is false while the destination topic does not exist.
func (s *Syncer) newState(p *partition, stored *syncstate.Partition) (_ *syncstate.Partition, hasCopy bool) {
	mapping, found := s.destinationTopics.LookUpMapping(p.topic, "")
	if !found {
		return nil, false
	}
	topicID := p.topic.Topic().ID
	state := new(syncstate.Partition)
	if stored != nil && stored.SourceCluster == s.opposite.sourceID && kafka.SameTopicID(stored.TopicID, topicID) &&
		stored.DestinationTopic == mapping.Target.Name &&
		kafka.SameTopicID(stored.DestinationTopicID, mapping.TopicID) {
		*state = *stored
	}
	state.Topic = p.name.Topic
	state.Index = p.name.Partition
	state.SourceCluster = s.opposite.sourceID
	state.TopicID = topicID
	state.DestinationCluster = s.opposite.destinationID
	state.DestinationTopic = mapping.Target.Name
	state.DestinationTopicID = mapping.TopicID
	state.Epoch = s.options.Store.Start().GetEpoch()
	state.IsTransactional = s.options.Run.Config.Guarantee == config.ExactlyOnce
	return state, true
}

// isSameState does not distinguish empty from nil, as the stored format does not.
func isSameState(a, b syncstate.Partition) bool {
	isSame := slices.Equal(a.Runs, b.Runs) && maps.Equal(a.Groups, b.Groups) && a.LastRecordTime.Equal(b.LastRecordTime)
	a.Runs = b.Runs
	a.Groups = b.Groups
	a.LastRecordTime = b.LastRecordTime
	return isSame && reflect.DeepEqual(a, b)
}
