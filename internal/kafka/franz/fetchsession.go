package franz

import (
	"cmp"
	"math"
	"slices"
)

// fetchSession is the client's side of a broker's fetch session (KIP-227). After its first request, requests
// and responses list only the partitions that have changed, and the broker rotates over those that have data.
type fetchSession struct {
	id, epoch    int32 // epoch 0 opens a new session, and closes the one with id
	requested    map[*fetchPartition]requestedState
	topicNames   map[[16]byte]string // nil if the requests name the topics
	advanced     []*fetchPartition   // whose position the latest response has advanced, or that are over their share
	confirmation *sessionConfirmation
}

// requestedState is what the broker knows of a partition in a session.
type requestedState struct {
	offset      int64
	leaderEpoch int32
	topicID     [16]byte
}

func (p *fetchPartition) describeForSession() requestedState {
	return requestedState{offset: p.position.Offset, leaderEpoch: p.leaderEpoch, topicID: p.topicID}
}

func (s *fetchSession) reset() { s.epoch = 0 }

func (s *fetchSession) isOpen() bool { return s.epoch != 0 }

// update makes partitions the content of the session, and returns those that the request must list, in order.
// The rare removal of a partition, or change of its topic id, opens a new session.
func (s *fetchSession) update(partitions []*fetchPartition) (listed []*fetchPartition) {
	keptCount := 0
	hasNewPartition := false
	for _, partition := range partitions {
		state, isKnown := s.requested[partition]
		if isKnown && state.topicID == partition.topicID {
			keptCount++
		}
		hasNewPartition = hasNewPartition || !isKnown
		if state != partition.describeForSession() || partition.isOverShare {
			listed = append(listed, partition)
		}
	}
	if !s.isOpen() || hasNewPartition || keptCount < len(s.requested) {
		s.reopen(partitions)
		listed = slices.Clone(partitions)
	}
	return s.markRequested(listed)
}

// listAdvanced replaces update in an open session where only the latest response has changed any partition.
func (s *fetchSession) listAdvanced() []*fetchPartition { return s.markRequested(s.advanced) }

// markRequested sorts listed into the order of the request, and returns it.
func (s *fetchSession) markRequested(listed []*fetchPartition) []*fetchPartition {
	s.advanced = nil
	// Only the first partition with data is certain to get some, so the one that has waited longest comes first.
	slices.SortFunc(listed, func(x, y *fetchPartition) int {
		return cmp.Or(cmp.Compare(x.lastDataNumber, y.lastDataNumber), cmp.Compare(x.name.Topic, y.name.Topic))
	})
	for _, partition := range listed {
		s.requested[partition] = partition.describeForSession()
	}
	return listed
}

func (s *fetchSession) reopen(partitions []*fetchPartition) {
	s.epoch = 0
	s.confirmation = new(sessionConfirmation)
	s.requested = make(map[*fetchPartition]requestedState, len(partitions))
	s.topicNames = make(map[[16]byte]string)
	for _, partition := range partitions {
		s.topicNames[partition.topicID] = partition.name.Topic
	}
	if _, lacksID := s.topicNames[[16]byte{}]; lacksID {
		s.topicNames = nil
	}
}

// advance takes the session id of a successful response, which is 0 if the broker has kept no session.
func (s *fetchSession) advance(id int32) {
	s.id = id
	if id == 0 {
		s.epoch = 0
	} else {
		s.epoch = s.epoch%math.MaxInt32 + 1
	}
}
