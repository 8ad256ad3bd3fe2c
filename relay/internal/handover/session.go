package handover

import (
	"maps"
	"slices"
	"sync"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// session is an adapter's group member, and its [kafka.RebalanceListener]. It tracks the assignment, so that it can
// outlive the reader that opened it. Only the goroutine that polls uses topics and assigned.
type session struct {
	kafka.GroupMember
	topics   []string
	assigned map[kafka.TopicPartition]bool

	mutex    sync.Mutex              // OnGroupJoined may be called from any goroutine
	listener kafka.RebalanceListener // nil between two runs, when nothing polls
	isJoined bool
}

func (s *session) setListener(listener kafka.RebalanceListener) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.listener = listener
}

// replayEvents makes listener the session's, and gives it the state that earlier events have led to.
func (s *session) replayEvents(listener kafka.RebalanceListener) {
	partitions := slices.SortedFunc(maps.Keys(s.assigned), kafka.TopicPartition.Compare)
	partitions = slices.DeleteFunc(partitions, func(partition kafka.TopicPartition) bool {
		return !slices.Contains(s.topics, partition.Topic) // the next rebalance revokes it
	})
	if len(partitions) > 0 {
		listener.OnPartitionsAssigned(partitions)
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.listener = listener
	if s.isJoined {
		listener.OnGroupJoined()
	}
}

func (s *session) OnGroupJoined() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.isJoined = true
	if s.listener != nil {
		s.listener.OnGroupJoined()
	}
}

func (s *session) OnPartitionsAssigned(partitions []kafka.TopicPartition) {
	for _, partition := range partitions {
		s.assigned[partition] = true
	}
	s.listener.OnPartitionsAssigned(partitions)
}

func (s *session) OnPartitionsRevoked(partitions []kafka.TopicPartition) {
	s.removePartitions(partitions)
	s.listener.OnPartitionsRevoked(partitions)
}

func (s *session) OnPartitionsLost(partitions []kafka.TopicPartition) {
	s.mutex.Lock()
	s.isJoined = s.isJoined && len(partitions) == 0
	s.mutex.Unlock()
	s.removePartitions(partitions)
	s.listener.OnPartitionsLost(partitions)
}

func (s *session) removePartitions(partitions []kafka.TopicPartition) {
	for _, partition := range partitions {
		delete(s.assigned, partition)
	}
}
