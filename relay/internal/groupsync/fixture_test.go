package groupsync_test

import (
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/relay/internal/relaytest"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

const (
	interval     = 4 * time.Second
	syncSettings = "destination: {brokers: [localhost:2], partitioning: preserve}\n" +
		"sync: {groups: ['app.*'], interval: 4s}\n"
	group = "app"
	// noOffset is the offset of a group without a commit.
	noOffset = -1
)

func getPartition() kafka.TopicPartition { return kafka.TopicPartition{Topic: relaytest.Topic} }

// runPerGuarantee runs test once under each guarantee.
func runPerGuarantee(t *testing.T, settings string, test func(*relaytest.Fixture)) {
	for _, guarantee := range []string{"at_least_once", "exactly_once"} {
		t.Run(guarantee, func(t *testing.T) {
			relaytest.Run(t, settings+"\nguarantee: "+guarantee, func(f *relaytest.Fixture) {
				f.Source.HasTransactionGaps.Store(true)
				f.Destination.HasTransactionGaps.Store(true)
				test(f)
			})
		})
	}
}

// commitOffset commits as a consumer does.
func commitOffset(cluster *relaytest.Cluster, group string, offset int64) {
	cluster.CommitOffsets(group, kafka.CommittedOffsets{getPartition(): {Position: kafka.NewPosition(offset)}})
}

func fetchOffset(f *relaytest.Fixture, cluster *relaytest.Cluster, group string) int64 {
	commits, _ := cluster.Group(group).FetchCommittedOffsets(f.Context(), []kafka.TopicPartition{getPartition()})
	if commit, found := commits[getPartition()]; found {
		return commit.Offset
	}
	return noOffset
}

// listValuesFrom returns what a consumer receives that starts at offset.
func listValuesFrom(cluster *relaytest.Cluster, offset int64) (values []string) {
	for _, value := range cluster.ListValues(relaytest.Topic, 0)[offset:] {
		if value != relaytest.Gap {
			values = append(values, value)
		}
	}
	return values
}

// assertOffsetAfterInterval relies on virtual time.
func assertOffsetAfterInterval(f *relaytest.Fixture, expected int64) {
	f.Helper()
	time.Sleep(interval)
	actual := fetchOffset(f, f.Destination, group)
	if actual != expected {
		f.Fatalf("the destination offset is %d, expected %d", actual, expected)
	}
}

func assertState(f *relaytest.Fixture, expected status.GroupState) status.SyncedGroup {
	f.Helper()
	groups := f.Relay.Stats().GroupSync.Groups
	if len(groups) != 1 || groups[0].Name != group || groups[0].State != expected {
		f.Fatalf("the groups are %+v, expected %s in the state %s", groups, group, expected)
	}
	return groups[0]
}

func stopRelay(f *relaytest.Fixture) {
	f.Helper()
	if err := f.Stop(); err != nil {
		f.Fatal(err)
	}
}
