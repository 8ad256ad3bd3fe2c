package confluent

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	librdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
)

var errDisconnected = errors.New("its certificates have been rotated, and the coordinator does not respond")

// groupMember implements [kafka.GroupMember] with a consumer whose fetch assignment stays empty. librdkafka tracks the
// group's assignment separately, and assigning and pausing partitions takes time quadratic in their count.
type groupMember struct {
	client          *librdkafka.Consumer
	supervisor      *clientSupervisor
	options         adapter.GroupOptions
	listener        kafka.RebalanceListener // nil during Close
	log             *zap.Logger
	assignedCount   int
	hasJoined       bool
	hasSubscribed   bool
	hasUnsubscribed bool
	// mustLeave is set for a static member that needs a rebalance. The binding cannot request one, so the member
	// leaves once it has joined, and the coordinator treats its replacement as new.
	mustLeave bool
	fatalErr  error

	isOutdated          atomic.Bool // its certificates have been rotated
	hasReportedOutdated bool
	isDisconnected      atomic.Bool // see runBlockingCall
	commits             sync.WaitGroup
}

// NewGroupMember returns a member that joins its group at the first Subscribe with topics.
func NewGroupMember(
	cluster adapter.Cluster, options adapter.GroupOptions, listener kafka.RebalanceListener,
) (_ kafka.GroupMember, err error) {
	properties := librdkafka.ConfigMap{
		"group.id":                 options.Group,
		"max.poll.interval.ms":     toMilliseconds(kafka.RebalanceTimeout),
		"enable.auto.commit":       false,
		"enable.auto.offset.store": false,
	}
	if options.UsesConsumerProtocol { // the broker sets the assignor and the timeouts
		properties["group.protocol"] = "consumer"
		properties["statistics.interval.ms"] = 2000 // for detectJoin
	} else {
		properties["group.protocol"] = "classic"
		properties["partition.assignment.strategy"] = "cooperative-sticky"
		properties["session.timeout.ms"] = toMilliseconds(options.SessionTimeout)
		properties["heartbeat.interval.ms"] = toMilliseconds(kafka.HeartbeatInterval(options.SessionTimeout))
	}
	if options.InstanceID != "" {
		properties["group.instance.id"] = options.InstanceID
	}
	m := &groupMember{options: options, listener: listener, log: cluster.Log}
	onOutdated := func() { m.isOutdated.Store(true) }
	m.client, m.supervisor, err = openClient(librdkafka.NewConsumer, cluster, properties, onOutdated)
	return m, err
}

func (m *groupMember) Subscribe(topics []string) error {
	switch {
	case len(topics) == 0:
		m.hasUnsubscribed = true
		return m.client.Unsubscribe()
	case m.hasUnsubscribed:
		// A client may never rejoin if it unsubscribed during a rebalance, as when a restarted broker lists no topics.
		return wrapClientFailure(errors.New("the group member had no topics, and is replaced to subscribe again"))
	case !m.hasSubscribed && !m.options.UsesConsumerProtocol && m.options.NeedsRebalance != nil:
		m.mustLeave = m.options.NeedsRebalance(topics)
	}
	m.hasSubscribed = true
	return m.client.SubscribeTopics(topics, m.onRebalance)
}

func (m *groupMember) PollGroupEvents(timeout time.Duration) error {
	for event := m.client.Poll(toMilliseconds(timeout)); event != nil; event = m.client.Poll(0) {
		switch event := event.(type) {
		case librdkafka.Error:
			m.fatalErr = cmp.Or(m.fatalErr, classifyConsumerError(event, m.log))
		case *librdkafka.Stats:
			m.detectJoin(event)
		}
	}
	if m.mustLeave && m.hasJoined {
		return cmp.Or(m.fatalErr, wrapClientFailure(errors.New("the static member is replaced to cause a rebalance")))
	}
	if m.isDisconnected.Load() {
		return cmp.Or(m.fatalErr, wrapClientFailure(errDisconnected))
	}
	if m.isOutdated.Load() && !m.hasReportedOutdated { // only once, so that the reader can still make its final commit
		m.hasReportedOutdated = true
		return cmp.Or(m.fatalErr, wrapClientFailure(errors.New("its certificates have been rotated")))
	}
	return m.fatalErr
}

// detectJoin calls OnGroupJoined under the consumer protocol, where an empty assignment triggers no callback. The first
// heartbeat is the join request and its rejection is fatal, so a member connected to the coordinator has joined.
func (m *groupMember) detectJoin(event *librdkafka.Stats) {
	if m.fatalErr == nil && m.assignedCount == 0 && parseStatistics[groupStatistics](event).Group.State == "up" {
		m.listener.OnGroupJoined()
	}
}

// onRebalance runs inside Poll and Close. It always completes the event, because the binding's fallback can hang.
func (m *groupMember) onRebalance(_ *librdkafka.Consumer, event librdkafka.Event) error {
	var err error
	switch event := event.(type) {
	case librdkafka.AssignedPartitions:
		err = m.assignPartitions(event.Partitions)
	case librdkafka.RevokedPartitions:
		err = m.unassignPartitions(event.Partitions)
	}
	m.fatalErr = cmp.Or(m.fatalErr, wrapClientFailure(err))
	return nil
}

func (m *groupMember) assignPartitions(list partitionList) error {
	m.hasJoined = true
	if m.listener != nil && !m.mustLeave {
		m.listener.OnGroupJoined()
		if len(list) > 0 {
			m.listener.OnPartitionsAssigned(convertAll(list, toPartition))
		}
	}
	m.assignedCount += len(list)
	return m.client.IncrementalAssign(nil)
}

func (m *groupMember) unassignPartitions(list partitionList) error {
	m.assignedCount -= len(list)
	partitions := convertAll(list, toPartition)
	switch {
	case m.listener == nil:
	case m.client.AssignmentLost():
		m.listener.OnPartitionsLost(partitions)
	default:
		m.listener.OnPartitionsRevoked(partitions)
	}
	return m.client.IncrementalUnassign(nil)
}

// runBlockingCall runs a call that cannot be canceled, and reports whether it has returned. librdkafka retries for
// minutes, although the broker may never accept the old certificate of an outdated client again. So a call of such a
// client continues in the background after the session timeout, by which the member has lost its partitions anyway.
func (m *groupMember) runBlockingCall(call func()) (hasReturned bool) {
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		call()
	}()
	for !m.isDisconnected.Load() {
		select {
		case <-returned:
			return true
		case <-time.After(m.options.SessionTimeout):
			m.isDisconnected.Store(m.isOutdated.Load())
		}
	}
	return false
}

// Commit cannot be canceled. The coordinator rejects one that arrives after the member has been replaced.
func (m *groupMember) Commit(_ context.Context, offsets kafka.CommittedOffsets) error {
	if m.isDisconnected.Load() {
		return errDisconnected
	}
	list := toCommitList(offsets)
	var err error
	m.commits.Add(1)
	hasReturned := m.runBlockingCall(func() {
		defer m.commits.Done()
		results, commitErr := m.client.CommitOffsets(list)
		err = cmp.Or(commitErr, findPartitionError(results))
	})
	if !hasReturned {
		return errDisconnected
	}
	if hasErrorCode(err, librdkafka.ErrTopicAuthorizationFailed) {
		return adapter.WrapError(kafka.ErrCommitDenied, err)
	}
	return err
}

// getGroupMetadata also reports whether the client has a member id. The binding exposes that only through the length of
// an unexported field, which is compared with that of a client outside the group.
func (m *groupMember) getGroupMetadata() (_ *librdkafka.ConsumerGroupMetadata, hasMemberID bool) {
	metadata, err := m.client.GetConsumerGroupMetadata()
	nonMember, nonMemberErr := librdkafka.NewTestConsumerGroupMetadata(m.options.Group)
	getLength := func(value *librdkafka.ConsumerGroupMetadata) int { return reflect.ValueOf(*value).Field(0).Len() }
	return metadata, err == nil && nonMemberErr == nil && getLength(metadata) > getLength(nonMember)
}

// leaveGroup unsubscribes, which waits for a rebalance in progress. Under the classic protocol, a client that is closed
// during a rebalance stays in the group and blocks it for a session timeout. A static member is meant to stay.
func (m *groupMember) leaveGroup() {
	const timeout = 3 * time.Second
	staysInGroup := m.options.InstanceID != "" && !m.mustLeave
	if m.options.UsesConsumerProtocol || staysInGroup || m.fatalErr != nil || m.client.Unsubscribe() != nil {
		return
	}
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); m.client.Poll(10) {
		if _, hasMemberID := m.getGroupMetadata(); !hasMemberID {
			return
		}
	}
}

func (m *groupMember) Close() {
	m.listener = nil
	m.runBlockingCall(func() {
		m.leaveGroup()
		m.commits.Wait() // closing destroys the queue that a commit waits on
		m.supervisor.close(func() {
			if err := m.client.Close(); err != nil && m.fatalErr == nil {
				m.log.Warn("could not leave the consumer group", zap.Error(err))
			}
		})
	})
}
