package test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// enableGroupSync returns the name of a group that is synced.
func (f *fixture) enableGroupSync() (group string) {
	maps.Copy(f.settings, settings{"sync.groups": f.topic + "-app.*", "sync.interval": "400ms"})
	return f.topic + "-app"
}

// waitForGroupOffset waits until group's offset on partition 0 is from minOffset to maxOffset.
func (f *fixture) waitForGroupOffset(cluster *kafkatest.Cluster, group string, minOffset, maxOffset int64) {
	f.Helper()
	f.waitUntil(fmt.Sprintf("group %s has an offset from %d to %d", group, minOffset, maxOffset), func() bool {
		offsets, err := cluster.FetchCommittedOffsets(f.Context(), group, f.topic)
		offset, found := offsets[0]
		return err == nil && found && minOffset <= offset && offset <= maxOffset
	})
}

// waitForGroupAtRecord waits until the next record that group would receive at the destination has this id.
func (f *fixture) waitForGroupAtRecord(group string, id int) {
	f.Helper()
	copies := f.consumeDestination(f.topic)
	index := slices.IndexFunc(copies, func(record *kgo.Record) bool { return history.ID(record) == id })
	if index < 1 {
		f.Fatalf("record %d has the index %d at the destination", id, index)
	}
	f.waitForGroupOffset(f.destination, group, copies[index-1].Offset+1, copies[index].Offset)
}

// These tests are not parallel. Beside others, a broker can stall for longer than the lease, which permits duplicates.

func TestGroupSyncIsExactAcrossARestart(t *testing.T) {
	for _, guarantee := range []string{"at_least_once", "exactly_once"} {
		t.Run(guarantee, func(t *testing.T) {
			runPerClientInline(t, func(f *fixture) {
				group := f.enableGroupSync()
				if guarantee == "exactly_once" {
					f.enableExactlyOnceWithoutAborts()
				}
				// Ids 10 to 99 have the source offsets 10 to 99, and ids 100 to 199 follow an aborted transaction.
				const abortedOffsetCount = 6
				stream := f.createSourceWithStream(history.Stream{Partitions: 1, RandomPadding: 104}, 100)
				f.deleteRecordsBefore(f.source, f.topic, 10)
				f.commitOffsets(f.source, group, kafkatest.Offsets{0: 40})
				f.relayToEnd(nil)
				f.waitForGroupAtRecord(group, 40)

				aborted := slices.Collect(stream.Records(1000, 1000+abortedOffsetCount-1))
				f.beginTransaction(f.source, f.topic, aborted...)(kgo.TryAbort)
				f.waitUntil("the marker is written", func() bool {
					ends, err := f.source.ListEndOffsets(f.Context(), f.topic)
					return err == nil && ends[0] == 100+abortedOffsetCount
				})
				producer, err := f.source.NewBatchProducer(f.topic)
				f.requireNoError(err)
				defer producer.Close()
				forwardable := slices.Collect(stream.Records(100, 200))
				_, err = producer.ProduceBatch(f.newContext(), kgo.SnappyCompression(), forwardable)
				f.requireNoError(err)
				f.commitOffsets(f.source, group, kafkatest.Offsets{0: 150 + abortedOffsetCount})
				relay := f.startRelay(nil)
				f.waitForZeroLag()
				f.waitForGroupAtRecord(group, 150)
				f.commitOffsets(f.source, group, kafkatest.Offsets{0: 70})
				f.waitForGroupAtRecord(group, 70)

				f.joinGroup(f.destination, group)
				f.commitOffsets(f.source, group, kafkatest.Offsets{0: 90})
				relay.waitForResponse("/metrics", 200, fmt.Sprintf(`state="%s"} 1`, status.GroupHasMembers))
				f.waitForGroupAtRecord(group, 70)
				if f.client == "franz" && relay.scrapeMetrics()("forwarded_records_total") == 0 {
					f.Error("no batch was forwarded")
				}
				relay.stopGracefully()
			})
		})
	}
}

func TestTwoWayGroupSyncFollowsAGroupBetweenClusters(t *testing.T) {
	f := newSerialFixture(t, "franz")
	group := f.enableGroupSync()
	f.settings["two_way"] = "true"
	// East has its own 50 records and then west's 30. West has them in the other order.
	stream := f.createSourceWithStream(history.Stream{Partitions: 1}, 50)
	f.createDestinationWithRecords(f.topic, 1, nil, slices.Collect(stream.Records(50, 80)))
	f.commitOffsets(f.source, group, kafkatest.Offsets{0: 20})
	relays := []process{f.startRelay(nil), f.startRelay(f.reverseDirection(settings{"client": "confluent"}))}
	f.waitForGroupOffset(f.destination, group, 0, 0) // it has consumed none of west's
	f.commitOffsets(f.source, group, kafkatest.Offsets{0: 60})
	f.waitForGroupOffset(f.destination, group, 10, 10)
	f.commitOffsets(f.source, group, kafkatest.Offsets{0: 80})
	f.waitForGroupOffset(f.destination, group, 80, 80)

	f.requireNoError(f.destination.ProduceRecords(f.newContext(), f.topic, stream.Records(80, 100)))
	f.commitOffsets(f.destination, group, kafkatest.Offsets{0: 95})
	f.waitForGroupOffset(f.source, group, 95, 95)
	for _, relay := range relays {
		relay.stopGracefully()
	}
}
