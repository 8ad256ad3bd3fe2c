package soak

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// testReplicas runs the scripted tests that need several brokers. The last one stops a broker permanently.
func testReplicas(t *testing.T, shared environment) {
	t.Run("leader moves", func(t *testing.T) { testLeaderMoves(t, shared) })
	t.Run("follower fetching", func(t *testing.T) { testFollowerFetching(t, shared) })
	t.Run("unclean election", func(t *testing.T) { testUncleanElection(t, shared) })
}

// Each Produce request is held in the proxy until neither its broker nor that of the pending Fetch is a leader.
func testLeaderMoves(t *testing.T, shared environment) {
	p := newTopicPair(t, shared, "moves", 0)
	p.assignReplicas(p.input, 1, 2, 3)
	p.assignReplicas(p.output, 2, 3, 1)
	p.startRelay(nil)
	p.produceBatches(1)
	p.waitForZeroLag()
	for _, replicas := range [][]int32{{2, 3, 1}, {3, 1, 2}} {
		paused := p.proxy.PauseTrafficAt(kmsg.Produce)
		p.produceBatches(3)
		p.waitForPause(paused)
		p.assignReplicas(p.input, replicas...)
		p.assignReplicas(p.output, replicas[1], replicas[2], replicas[0])
		p.produceBatches(1)
		p.proxy.ClearFaults()
		p.waitForZeroLag()
	}
	p.assertOutput(nil)
	p.assertSomeForwarded()
}

func testFollowerFetching(t *testing.T, shared environment) {
	const leaderIndex, followerIndex, batchCount = 0, 2, 100
	p := newTopicPair(t, shared, "rack", 0)
	p.assignReplicas(p.input, 1, 2, 3)
	p.produceBatches(batchCount)
	leaderBytes := -p.proxy.CountResponseBytes(leaderIndex)
	followerBytes := -p.proxy.CountResponseBytes(followerIndex)
	p.startRelay(map[string]string{"source.rack": kafkatest.FormatRack(followerIndex)})
	p.waitForZeroLag()
	leaderBytes += p.proxy.CountResponseBytes(leaderIndex)
	followerBytes += p.proxy.CountResponseBytes(followerIndex)
	const minTopicBytes = batchCount * minBatchBytes
	if followerBytes < minTopicBytes || leaderBytes >= minTopicBytes {
		t.Errorf("the leader sent %d bytes and the follower %d, expected the topic's %d or more from the follower only",
			leaderBytes, followerBytes, minTopicBytes)
	}

	p.assignReplicas(p.input, 1, 2) // the relay must return to the leader
	p.produceBatches(1)
	p.waitForZeroLag()
	p.assertOutput(nil)
}

// One election truncates the source of one relay and the destination of another. Each has a Produce request in flight.
func testUncleanElection(t *testing.T, shared environment) {
	const batchCount = 200 // more than the 1 MiB of one replica fetch
	const stoppedNode = 1
	source := newTopicPair(t, shared, "unclean-source", 0)
	destination := newTopicPair(t, shared, "unclean-destination", 1)
	source.assignReplicas(source.input, stoppedNode)
	destination.assignReplicas(destination.output, stoppedNode)
	pairs := []*topicPair{source, destination}
	for _, p := range pairs {
		p.produceBatches(batchCount)
		p.startRelay(nil)
	}
	for _, p := range pairs {
		p.waitForZeroLag()
	}
	source.addLaggingReplica(source.input, stoppedNode, 2)
	destination.addLaggingReplica(destination.output, stoppedNode, 3)
	acknowledgedCount := destination.recordCount
	for _, p := range pairs {
		paused := p.proxy.PauseTrafficAt(kmsg.Produce)
		p.produceBatches(1)
		p.waitForPause(paused)
	}

	shared.cluster.Brokers[stoppedNode-1].Signal(syscall.SIGTERM)
	sourceEnd := source.electUncleanLeader(source.input, 2)
	destinationEnd := destination.electUncleanLeader(destination.output, 3)
	if sourceEnd >= acknowledgedCount || destinationEnd >= acknowledgedCount {
		t.Fatalf("the new leaders have %d and %d records, expected fewer than %d",
			sourceEnd, destinationEnd, acknowledgedCount)
	}
	// The source grows past the relay's position, so only the leader epoch reveals the truncation.
	fetchedCount := source.recordCount
	source.resetProducer()
	source.produceBatches(batchCount)
	destination.produceBatches(3)
	for _, p := range pairs {
		p.proxy.ClearFaults()
	}

	source.waitForZeroLag()
	source.assertOutput(nil)
	offsets := fmt.Sprintf(`"from_offset":%d,"to_offset":%d`, fetchedCount, sourceEnd)
	if !slices.ContainsFunc(strings.Split(source.relay.Output(), "\n"), func(line string) bool {
		return strings.Contains(line, logevent.SourceLogTruncated) && strings.Contains(line, offsets)
	}) {
		t.Errorf("the relay did not log the truncation with %s", offsets)
	}
	destination.waitForZeroLag()
	// Kafka itself has lost the records that only the old leader had acknowledged.
	destination.assertOutput(func(id int) bool { return id < destinationEnd || id >= acknowledgedCount })
	for _, p := range pairs {
		p.assertSomeForwarded()
	}
}

// addLaggingReplica starts a reassignment of topic from leader to follower that cannot complete. The follower's first
// fetch exceeds its replication quota, whose window outlasts the test, so it keeps only a prefix of the log.
func (p *topicPair) addLaggingReplica(topic string, leader, follower int32) {
	p.Helper()
	const rateKey = "follower.replication.throttled.rate"
	_, err := p.cluster.Admin.AlterBrokerConfigs(p.Context(),
		[]kadm.AlterConfig{{Name: rateKey, Value: new("1")}}, follower)
	kafkatest.RequireNoError(p, err)
	_, err = p.cluster.Admin.AlterTopicConfigs(p.Context(),
		[]kadm.AlterConfig{{Name: "follower.replication.throttled.replicas", Value: new("*")}}, topic)
	kafkatest.RequireNoError(p, err)
	p.requestReplicas(topic, leader, follower)
	polling.WaitUntil(p, "the new replica has a prefix of "+topic, func() bool {
		directories, _ := p.cluster.Admin.DescribeBrokerLogDirs(p.Context(), follower, kadm.TopicsSet{topic: {0: {}}})
		return directories.Size() > 0
	})
}

// electUncleanLeader waits until node leads topic, and returns the end offset of its log.
func (p *topicPair) electUncleanLeader(topic string, node int32) int {
	p.Helper()
	var ends kafkatest.Offsets
	polling.WaitUntil(p, "the lagging replica leads "+topic, func() bool {
		if !p.electLeader(kadm.ElectLiveReplica, topic, node) {
			return false
		}
		var err error
		ends, err = p.cluster.ListEndOffsets(p.Context(), topic)
		return err == nil
	})
	return int(ends[0])
}
