// Package handover passes open consumer group members from one run to the next, so that a reload causes no rebalance.
package handover

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/parallel"
	"github.com/kafkarelay/kafka-relay/internal/transaction"
	"github.com/kafkarelay/kafka-relay/producerpool"
)

// Members opens the group members of one run. It is safe for concurrent use, and its zero value is ready.
type Members struct {
	mutex     sync.Mutex
	successor *Members
	inherited map[int]*session // by reader index, until that reader opens its member
}

// WrapClients returns clients whose group members are inherited, where the previous run has left one.
func (m *Members) WrapClients(clients client.Factory) client.Factory {
	wrapped := clients
	wrapped.GroupMember = func(readerIndex int, listener kafka.RebalanceListener) (kafka.GroupMember, error) {
		return m.openMember(readerIndex, listener, func(inner kafka.RebalanceListener) (kafka.GroupMember, error) {
			return clients.GroupMember(readerIndex, inner)
		})
	}
	wrapped.ExactlyOnce.GroupMember = func(
		readerIndex int, group string, listener kafka.RebalanceListener,
	) (kafka.GroupMember, error) {
		return m.openMember(readerIndex, listener, func(inner kafka.RebalanceListener) (kafka.GroupMember, error) {
			return clients.ExactlyOnce.GroupMember(readerIndex, group, inner)
		})
	}
	wrapped.ExactlyOnce.Producer = func(transactionalID string) transaction.Open {
		open := clients.ExactlyOnce.Producer(transactionalID)
		return func(report func(producerpool.DeliveryReport)) (transaction.Client, error) {
			inner, err := open(report)
			if err != nil {
				return nil, err
			}
			return transactionClient{inner}, nil
		}
	}
	return wrapped
}

// SetSuccessor makes the members that are closed from now on stay in their group, for successor. With nil they leave.
// The two runs must have the same connection, group and reader settings.
func (m *Members) SetSuccessor(successor *Members) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.successor = successor
}

// Close closes the inherited members that no reader has taken.
func (m *Members) Close() {
	m.mutex.Lock()
	sessions := slices.Collect(maps.Values(m.inherited))
	m.inherited = nil
	m.mutex.Unlock()
	parallel.ForEach(sessions, (*session).Close)
}

func (m *Members) openMember(
	readerIndex int, listener kafka.RebalanceListener, open func(kafka.RebalanceListener) (kafka.GroupMember, error),
) (_ kafka.GroupMember, err error) {
	m.mutex.Lock()
	current, isInherited := m.inherited[readerIndex]
	delete(m.inherited, readerIndex)
	m.mutex.Unlock()
	if !isInherited {
		current = &session{listener: listener, assigned: make(map[kafka.TopicPartition]bool)}
		if current.GroupMember, err = open(current); err != nil {
			return nil, err
		}
	}
	return &member{
		GroupMember: current.GroupMember, session: current, owner: m, readerIndex: readerIndex, listener: listener,
		isInherited: isInherited,
	}, nil
}

// tryPass reports whether a successor has taken released.
func (m *Members) tryPass(readerIndex int, released *session) bool {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	successor := m.successor
	if successor == nil {
		return false
	}
	successor.mutex.Lock()
	defer successor.mutex.Unlock()
	if successor.inherited[readerIndex] != nil { // from an earlier generation of readers
		return false
	}
	if successor.inherited == nil {
		successor.inherited = make(map[int]*session)
	}
	released.setListener(nil)
	successor.inherited[readerIndex] = released
	return true
}

// transactionClient commits with the adapter's own member, from which the adapter reads the group generation.
type transactionClient struct{ transaction.Client }

func (c transactionClient) Commit(
	ctx context.Context,
	wrapped kafka.GroupMember,
	offsets kafka.CommittedOffsets,
) error {
	return c.Client.Commit(ctx, wrapped.(*member).GroupMember, offsets)
}

// SetPermit implements [producerpool.PermitEnforcer].
func (c transactionClient) SetPermit(permit producerpool.Permit) bool {
	return producerpool.TrySetPermit(c.Client, permit)
}
