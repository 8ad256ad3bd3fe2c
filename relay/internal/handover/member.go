package handover

import (
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// member is one reader's view of a session. It implements [kafka.GroupMember].
type member struct {
	kafka.GroupMember // the session's
	session           *session
	owner             *Members
	readerIndex       int
	listener          kafka.RebalanceListener

	// isInherited is set until the first poll has reported the assignment that a previous run has left.
	isInherited   bool
	hasSubscribed bool
	hasFailed     bool // so its session must not be passed on
}

// Subscribe changes an inherited subscription in place. Under the classic protocol, a static member that rejoined with
// a new client would get its previous assignment, without the partitions of added topics.
func (m *member) Subscribe(topics []string) error {
	m.hasSubscribed = true
	if m.isInherited && slices.Equal(topics, m.session.topics) {
		return nil
	}
	m.session.topics = slices.Clone(topics)
	return m.recordResult(m.GroupMember.Subscribe(topics))
}

func (m *member) PollGroupEvents(timeout time.Duration) error {
	if !m.isInherited {
		return m.recordResult(m.GroupMember.PollGroupEvents(timeout))
	}
	var err error
	if !m.hasSubscribed { // the reader has no topics
		err = m.Subscribe(nil)
	}
	m.isInherited = false
	m.session.replayEvents(m.listener)
	return err
}

func (m *member) recordResult(err error) error {
	m.hasFailed = m.hasFailed || err != nil
	return err
}

func (m *member) Close() {
	if m.hasFailed || !m.owner.tryPass(m.readerIndex, m.session) {
		m.GroupMember.Close()
	}
}
