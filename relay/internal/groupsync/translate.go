package groupsync

import (
	"fmt"

	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

// isBidirectional reports whether the destination partition also gets records that the opposite relay copies back.
func (s *Syncer) isBidirectional(state *syncstate.Partition) bool {
	return s.options.Run.Config.TwoWay && state.DestinationTopic == state.Topic
}

// translateGroups replaces state.Groups. It adds to errs the groups that cannot be translated.
func (s *Syncer) translateGroups(p *partition, state *syncstate.Partition, errs map[string]error) {
	translate, err := s.selectTranslation(state)
	previous := state.Groups
	state.Groups = make(map[string]syncstate.GroupOffset)
	for name, group := range p.groups {
		switch {
		case group.isFromDestination:
		case err == nil:
			destination := state.Recopy.Limit(translate(group.offset))
			state.Groups[name] = syncstate.GroupOffset{Source: group.offset, Destination: destination}
		default:
			errs[name] = err
			if offset, found := previous[name]; found && offset.Source <= group.offset {
				state.Groups[name] = offset
			}
		}
	}
}

func (s *Syncer) selectTranslation(state *syncstate.Partition) (func(source int64) int64, error) {
	runs := state.Runs
	opposite, fence := s.opposite.find(state)
	switch {
	case s.isBidirectional(state) && opposite == nil:
		return nil, fmt.Errorf("two_way is set, and the source has no state of a relay that copies %s back; "+
			"set sync.groups on that relay, and allow Read on its state topic", state.Source())
	case s.isBidirectional(state):
		// The group must receive both the copies of this relay and the originals of the opposite one.
		segment := opposite.Segment()
		return func(source int64) int64 {
			original, _ := segment.TranslateBack(source)
			return min(runs.TranslateToNextCopy(source), original)
		}, nil
	case opposite != nil && fence != nil && fence.Epoch <= state.Epoch: // a start can merge several fences
		// After a failback, the source has the opposite relay's copies below the fence, and this relay's originals
		// from there on. Only this relay's anchors pass the unreplicated tail.
		segment := opposite.Segment()
		fenceOffset := fence.EndOffsets.Find(state.Source())
		return func(source int64) int64 {
			if opposite.IsTransactional && source == fenceOffset-1 { // only a marker is left
				source = fenceOffset
			}
			original, _ := segment.TranslateBack(source)
			return max(runs.Translate(source), original)
		}, nil
	}
	return runs.Translate, nil
}
