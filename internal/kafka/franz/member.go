package franz

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
)

// groupMember implements [kafka.GroupMember]. franz-go runs rebalance callbacks on its own goroutine,
// so each callback hands the listener call to PollGroupEvents and waits for it.
type groupMember struct {
	client         *kgo.Client
	options        adapter.GroupOptions
	listener       kafka.RebalanceListener
	log            *zap.Logger
	topics         []string    // the current subscription
	needsRebalance atomic.Bool // until it has joined
	listenerCalls  chan func()
	closed         chan struct{}
}

// NewGroupMember returns a member that joins its group at the first Subscribe with topics.
func NewGroupMember(
	cluster adapter.Cluster, options adapter.GroupOptions, listener kafka.RebalanceListener,
) (_ kafka.GroupMember, err error) {
	m := &groupMember{
		options: options, listener: listener, log: cluster.Log,
		listenerCalls: make(chan func()), closed: make(chan struct{}),
	}
	clientOptions := []kgo.Opt{
		kgo.ConsumerGroup(options.Group),
		kgo.Balancers(kgo.CooperativeStickyBalancer()),
		kgo.SessionTimeout(options.SessionTimeout),
		kgo.HeartbeatInterval(kafka.HeartbeatInterval(options.SessionTimeout)),
		kgo.RetryTimeoutFn(m.computeRetryTimeout),
		kgo.RebalanceTimeout(kafka.RebalanceTimeout),
		kgo.OnPartitionsAssigned(m.onJoined),
		kgo.AdjustFetchOffsetsFn(m.onOffsetsFetched),
		kgo.OnPartitionsRevoked(m.newCallback(listener.OnPartitionsRevoked)),
		kgo.OnPartitionsLost(m.newCallback(listener.OnPartitionsLost)),
		kgo.DisableAutoCommit(),
	}
	if options.UsesConsumerProtocol {
		clientOptions = append(clientOptions, kgo.ServerSideBalancer())
	}
	if options.InstanceID != "" {
		clientOptions = append(clientOptions, kgo.InstanceID(options.InstanceID))
	}
	m.client, err = newClient(cluster, clientOptions...)
	return m, err
}

// computeRetryTimeout makes a member that cannot reach the coordinator report its partitions as lost
// before its session expires and they are reassigned.
func (m *groupMember) computeRetryTimeout(apiKey int16) time.Duration {
	const ( // franz-go's defaults
		requestTimeout      = 10 * time.Second
		defaultRetryTimeout = 30 * time.Second
	)
	sessionTimeout := m.options.SessionTimeout
	switch kmsg.Key(apiKey) {
	case kmsg.Heartbeat:
		return max(sessionTimeout-requestTimeout, sessionTimeout/2)
	case kmsg.JoinGroup, kmsg.SyncGroup, kmsg.ConsumerGroupHeartbeat:
		return sessionTimeout
	default:
		return defaultRetryTimeout
	}
}

// onJoined rejoins if a rebalance is needed. The member's metadata then has its generation, so the coordinator sees
// a change even if the member is not the leader.
func (m *groupMember) onJoined(_ context.Context, client *kgo.Client, _ map[string][]int32) {
	if m.needsRebalance.Swap(false) {
		client.ForceRebalance()
	}
	m.listener.OnGroupJoined()
}

func (m *groupMember) Subscribe(topics []string) error {
	if len(m.topics) == 0 && len(topics) > 0 && m.options.NeedsRebalance != nil {
		m.needsRebalance.Store(m.options.NeedsRebalance(topics))
	}
	removed := slices.DeleteFunc(m.topics, func(topic string) bool { return slices.Contains(topics, topic) })
	m.client.PurgeTopicsFromConsuming(removed...)
	m.client.AddConsumeTopics(topics...)
	m.topics = slices.Clone(topics)
	return nil
}

func (m *groupMember) PollGroupEvents(timeout time.Duration) error {
	m.runListenerCall(timeout)
	// Group errors are delivered only through polls.
	fetches := m.client.PollFetches(nil) //nolint:staticcheck // franz-go documents a nil context as a non-blocking poll
	return findFatalError(fetches, m.log)
}

// runListenerCall runs one listener call, if one is pending or arrives within timeout.
func (m *groupMember) runListenerCall(timeout time.Duration) {
	select {
	case call := <-m.listenerCalls:
		call()
		return
	default:
	}
	if timeout > 0 {
		select {
		case call := <-m.listenerCalls:
			call()
		case <-time.After(timeout):
		}
	}
}

// callListener runs method inside PollGroupEvents and waits for it, unless the member is closed first.
func (m *groupMember) callListener(method func([]kafka.TopicPartition), partitions []kafka.TopicPartition) {
	if len(partitions) == 0 {
		return
	}
	done := make(chan struct{})
	call := func() {
		defer close(done)
		method(partitions)
	}
	select {
	case m.listenerCalls <- call:
		<-done
	case <-m.closed:
	}
}

type fetchOffsets = map[string]map[int32]kgo.Offset

// onOffsetsFetched reports newly assigned partitions. It returns no offsets, so that the client fetches nothing.
func (m *groupMember) onOffsetsFetched(_ context.Context, offsets fetchOffsets) (fetchOffsets, error) {
	var partitions []kafka.TopicPartition
	for topic, topicOffsets := range offsets {
		for index := range topicOffsets {
			partitions = append(partitions, kafka.TopicPartition{Topic: topic, Partition: index})
		}
	}
	m.callListener(m.listener.OnPartitionsAssigned, partitions)
	return nil, nil
}

// newCallback adapts a listener method to franz-go's rebalance callback.
func (m *groupMember) newCallback(
	method func([]kafka.TopicPartition),
) func(context.Context, *kgo.Client, map[string][]int32) {
	return func(_ context.Context, _ *kgo.Client, byTopic map[string][]int32) {
		var partitions []kafka.TopicPartition
		for topic, indexes := range byTopic {
			for _, index := range indexes {
				partitions = append(partitions, kafka.TopicPartition{Topic: topic, Partition: index})
			}
		}
		m.callListener(method, partitions)
	}
}

func (m *groupMember) Commit(ctx context.Context, offsets kafka.CommittedOffsets) (commitErr error) {
	epochOffsets := groupByTopic(offsets, func(offset kafka.OffsetAndMetadata) kgo.EpochOffset {
		return kgo.EpochOffset{Epoch: offset.LeaderEpoch, Offset: offset.Offset}
	})
	ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		for _, topic := range request.Topics {
			for i, entry := range topic.Partitions {
				partition := kafka.TopicPartition{Topic: topic.Topic, Partition: entry.Partition}
				topic.Partitions[i].Metadata = new(offsets[partition].Metadata)
			}
		}
		return nil
	})
	onResponse := func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
		commitErr = err
		if err == nil {
			commitErr = findCommitError(response)
		}
	}
	m.client.CommitOffsetsSync(ctx, epochOffsets, onResponse)
	if errors.Is(commitErr, kerr.TopicAuthorizationFailed) {
		return adapter.WrapError(kafka.ErrCommitDenied, commitErr)
	}
	return commitErr
}

// findCommitError returns the first partition error in response, if any.
func findCommitError(response *kmsg.OffsetCommitResponse) (err error) {
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(partition.ErrorCode))
		}
	}
	return err
}

func (m *groupMember) Close() {
	close(m.closed)
	m.client.Close()
}
