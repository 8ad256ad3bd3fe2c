package tail

import (
	"context"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// member implements [kafka.GroupMember] for a group of one. It assigns new files, and revokes complete ones.
type member struct {
	source       *Source
	listener     kafka.RebalanceListener
	isSubscribed bool
	hasJoined    bool
	scanCount    int // of the source, when the assignment was last compared with it
	assigned     map[*file]bool
}

// NewMember returns a member that is assigned all files once it has subscribed to a topic.
func (s *Source) NewMember(listener kafka.RebalanceListener) kafka.GroupMember {
	return &member{source: s, listener: listener, assigned: make(map[*file]bool)}
}

func (m *member) Subscribe(topics []string) error {
	m.isSubscribed = len(topics) > 0
	m.scanCount = 0
	return nil
}

func (m *member) PollGroupEvents(timeout time.Duration) error {
	if !m.hasJoined {
		m.hasJoined = true
		m.listener.OnGroupJoined()
	}
	revoked, assigned, scanDelay := m.updateAssignment()
	if len(revoked) > 0 {
		m.listener.OnPartitionsRevoked(revoked)
		m.source.retireFiles(revoked)
	}
	if len(assigned) > 0 {
		m.listener.OnPartitionsAssigned(assigned)
	}
	if len(revoked)+len(assigned) == 0 && timeout > 0 {
		time.Sleep(min(timeout, scanDelay))
	}
	return nil
}

func (m *member) updateAssignment() (revoked, assigned []kafka.TopicPartition, scanDelay time.Duration) {
	s := m.source
	s.mutex.Lock()
	defer s.mutex.Unlock()
	scanDelay = s.scanIfDue()
	if m.scanCount == s.scanCount {
		return nil, nil, scanDelay
	}
	m.scanCount = s.scanCount
	for f := range s.partitions.all() {
		switch {
		case m.assigned[f] && (!m.isSubscribed || s.canRetire(f)):
			delete(m.assigned, f)
			revoked = append(revoked, newPartition(f.index))
		case !m.assigned[f] && m.isSubscribed:
			m.assigned[f] = true
			assigned = append(assigned, newPartition(f.index))
		}
	}
	return revoked, assigned, scanDelay
}

func (m *member) Commit(_ context.Context, offsets kafka.CommittedOffsets) error {
	return m.source.Commit(offsets)
}

func (m *member) Close() {}

func (s *Source) canRetire(f *file) bool { return f.isComplete() && !s.options.FixedFiles }

// retireFiles frees the indexes and descriptors of those revoked partitions that are complete.
func (s *Source) retireFiles(revoked []kafka.TopicPartition) {
	s.mutex.Lock()
	for _, partition := range revoked {
		f := s.partitions.find(partition.Partition)
		if s.canRetire(f) {
			s.partitions.remove(f)
			s.openFiles.close(f)
			f.committed.Metadata = ""
			f.cursor = nil
			f.predecessors = nil
		}
	}
	s.mutex.Unlock()
	// This only prevents a warning about a deleted file after a crash. The next commit reports a lasting error.
	_ = s.saveIfWritable()
}
