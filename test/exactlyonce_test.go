package test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

func (f *fixture) fetchLeaseGroupName() string {
	metadata, err := f.source.Admin.BrokerMetadata(f.newContext())
	f.requireNoError(err)
	return f.settings["source.group"] + ".lease." + metadata.Cluster
}

// countAssignedPartitions counts the relay's per-partition lag metrics.
func (p process) countAssignedPartitions() int {
	_, metrics := p.fetchPath("/metrics")
	return strings.Count(metrics, "\nkafka_relay_lag_records{")
}

// waitForCommitProgress waits until the source group has committed over 500 more offsets.
func (f *fixture) waitForCommitProgress() {
	f.Helper()
	before := f.fetchCommitted().Sum()
	f.waitUntil("the committed offsets have advanced", func() bool { return f.fetchCommitted().Sum() > before+500 })
}

func TestExactlyOnceThroughScalingAKillAndPauses(t *testing.T) {
	runPerProtocol(t, func(f *fixture) {
		f.enableExactlyOnce()
		f.binary = map[bool]string{
			true: shared.testBinary, false: shared.stockBinary,
		}[f.settings["source.group_protocol"] == "classic"]
		stream := f.createSourceWithStream(history.Stream{Partitions: 8}, 0)
		direct := settings{"destination.brokers": f.destination.Address}
		proxy := f.useProxy("destination")
		stopFeeding := f.startFeeding(stream)
		paused := f.startRelay(nil)
		f.waitForCommitProgress()
		other := f.startRelay(direct).waitForOutput(logevent.PartitionsAssigned)
		for _, request := range []kmsg.Key{kmsg.TxnOffsetCommit, kmsg.EndTxn} { // before and after the offsets are sent
			f.waitUntil("both have partitions", func() bool { return paused.countAssignedPartitions() > 0 })
			<-proxy.PauseTrafficAt(request)
			paused.Signal(syscall.SIGSTOP)
			f.waitUntil(
				"the other relay owns all partitions",
				func() bool { return other.countAssignedPartitions() == 8 },
			)
			f.waitForCommitProgress()
			proxy.ClearFaults()
			paused.Signal(syscall.SIGCONT)
			f.waitUntil(
				"the resumed relay has been assigned partitions",
				func() bool { return other.countAssignedPartitions() < 8 },
			)
		}
		other.Kill()
		f.waitForCommitProgress()
		written := stopFeeding()
		f.waitForZeroLag()
		paused.stopGracefully()
		f.assertExactCopy(stream.NewVerifier(written, nil))
		paused.waitForOutput(logevent.PartitionsLost)
	})
}

func TestChangingTheGuaranteeCausesNoLossOrDuplicates(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		stream := f.createSourceWithStream(history.Stream{Partitions: 4}, 0)
		exactlyOnce := settings{"guarantee": "exactly_once"}
		stopFeeding := f.startFeeding(stream)
		running := f.startRelay(nil)
		for _, next := range []settings{exactlyOnce, nil, exactlyOnce} {
			f.waitForCommitProgress()
			successor := f.startRelay(next).waitForOutput(logevent.GuaranteeChangeBlocked)
			running.stopGracefully()
			running = successor.waitForOutput(logevent.PartitionsAssigned)
		}
		f.waitForCommitProgress()
		written := stopFeeding()
		f.waitForZeroLag()
		running.stopGracefully()

		// As after a crash, the source group is behind the lease group.
		behind, err := f.source.FetchGroupOffsets(f.newContext(), f.topic)
		f.requireNoError(err)
		offsets := behind.Offsets()
		offsets.Each(func(offset kadm.Offset) { offset.At = 1; offsets[f.topic][offset.Partition] = offset })
		f.requireNoError(f.source.Admin.CommitAllOffsets(f.newContext(), f.topic, offsets))
		f.relayToEnd(nil)
		f.assertExactCopy(stream.NewVerifier(written, nil))
	})
}

func TestResetAndExpiredOffsetsCauseNoDuplicates(t *testing.T) {
	f := newFixture(t, "franz")
	f.enableExactlyOnce()
	stream := f.createSourceWithStream(history.Stream{Partitions: 2}, 1000)
	f.relayToEnd(nil)
	back := kadm.Offsets{}
	back.AddOffset(f.topic, 0, 7, -1)
	f.requireNoError(f.source.Admin.CommitAllOffsets(f.newContext(), f.topic, back))
	f.relayToEnd(nil).waitForOutput(logevent.SourceGroupResetIgnored).assertTotal("records_read", 0).
		assertOutputLacks(logevent.SourceLogTruncated, logevent.SourceRecordsDeleted)

	for cluster, group := range map[*kafkatest.Cluster]string{
		f.source: f.topic, f.destination: f.fetchLeaseGroupName(),
	} {
		f.waitUntil(
			"the group is deleted",
			func() bool { _, err := cluster.Admin.DeleteGroup(f.Context(), group); return err == nil },
		)
	}
	leaseTopic := f.startRelay(nil).assertExitCode(2).findLeaseTopic()
	f.startRelay(nil, "check", "--connect").assertExitCode(2).waitForLine(leaseTopic, topicExists)
	f.assertExactCopy(stream.NewVerifier(1000, nil))

	f.deleteTopicAndWait(f.destination, leaseTopic)
	f.assertRejected(nil, "RELAY_SOURCE_GROUP", "RELAY_SOURCE_START")
	f.settings["source.start"] = "latest"
	f.startRelay(nil, "check", "--connect").
		assertExitCode(0).
		waitForLine(leaseTopic, topicMissing)
	f.relayToEnd(nil)
	f.assertExactCopy(stream.NewVerifier(1000, nil))
}

func TestDeniedTransactionsAreAnOutage(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.enableExactlyOnce()
		stream := f.createSourceWithStream(history.Stream{Partitions: 1}, 100)
		denial := kadm.NewACLs().
			TransactionalIDs(f.fetchLeaseGroupName()).
			ResourcePatternType(kadm.ACLPatternPrefixed).
			Deny("User:*").
			DenyHosts("*").
			Operations(kadm.OpAll)
		allow := f.createACL(f.destination, denial)
		advice := []string{logevent.TransactionsUnavailable, "Write", f.topic + ".lease."}
		f.runCheckConnect().assertExitCode(1).waitForLine(advice...) // before the relay starts to create topics
		f.startRelay(nil).waitForLine(append(advice, logevent.RelayStuck)...)
		allow()
		f.waitForZeroLag()
		f.assertExactCopy(stream.NewVerifier(100, nil))
	})
}

func TestRecreatedTopicIsRelayedOnce(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.enableExactlyOnce()
		f.createSourceWithValues(slices.Repeat([][]byte{[]byte("old")}, 10)...)
		f.startRelay(settings{"source.refresh_interval": "15s"})
		f.waitForZeroLag()
		f.recreateTopic(f.source, 1)
		f.produceValues([]byte("new"), []byte("new"))
		f.waitUntil("the new topic has a lease offset", func() bool {
			offsets, _ := f.destination.FetchGroupOffsets(f.Context(), f.fetchLeaseGroupName())
			return len(offsets) == 2 && f.fetchCommitted().Sum() == 2 &&
				!slices.ContainsFunc(offsets.Sorted(), func(o kadm.OffsetResponse) bool { return o.At == 0 })
		})
		actual := len(f.consumeDestination(f.topic))
		if actual != 12 {
			f.Errorf("%d records arrived, expected 12", actual)
		}
	})
}

func TestAbortedTransactionsDoNotCountTowardTheErrorLimit(t *testing.T) {
	f := newFixture(t, "confluent") // which aborts at every rejection
	f.enableExactlyOnce()
	large := fmt.Appendf(nil, `{"a":"%x"}`, history.Stream{Partitions: 1, RandomPadding: 100_000}.Record(5).Value)
	f.createSourceWithValues(append(slices.Repeat([][]byte{[]byte("bad")}, 6), large, []byte(`{"a":1}`))...)
	f.createTopic(f.destination, f.topic, 1, settings{"max.message.bytes": "30000"})
	f.relayToEnd(settings{"on_error": "skip", "error_limit": "7/1m", "transforms": "[remove: b]"}).
		waitForOutput(logevent.TransactionAborted).
		assertTotal("records_skipped", 7)
	f.assertValues(f.topic, []byte(`{"a":1}`))
}

func TestExactlyOnceWithFiltersSplitsAndNewPartitions(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.enableExactlyOnce()
		maps.Copy(f.settings, settings{
			"source.topics":           "",
			"source.topic_pattern":    f.topic + ".*",
			"source.refresh_interval": "500ms",
			"transforms":              "[{filter: len(value.items) > 0, tombstones: pass}, {split: items}]",
		})
		write := func(topic string, partition int32, values ...string) {
			for _, value := range values {
				f.requireNoError(
					f.source.ProduceRecords(f.newContext(),
						topic, slices.Values([]*kgo.Record{{Partition: partition, Value: []byte(value)}})),
				)
			}
		}
		f.createSourceWithValues([]byte(`{"items":[]}`))
		relay := f.startRelay(nil)
		f.waitForZeroLag() // although the step has filtered the only record
		write(f.topic, 0, `{"items":[1,2]}`, `{"items":[]}`)
		f.expandTopic(f.source, 2)
		f.createTopic(f.source, f.topic+".new", 1, nil)
		write(f.topic, 1, `{"items":[3]}`)
		write(f.topic+".new", 0, `{"items":[4,5]}`)
		f.waitForZeroLag()
		f.waitUntil("the new topic is committed", func() bool {
			committed, _ := f.source.FetchCommittedOffsets(f.Context(), f.topic, f.topic+".new")
			return committed.Sum() == 1
		})
		relay.stopGracefully()
		var actual []string
		for _, record := range slices.Concat(f.consumeDestination(f.topic), f.consumeDestination(f.topic+".new")) {
			actual = append(actual, string(record.Value))
		}
		slices.Sort(actual)
		if fmt.Sprint(actual) != "[1 2 3 4 5]" {
			f.Errorf("values = %v, expected 1 to 5", actual)
		}
	})
}

func TestRejectedRecordsUnderExactlyOnce(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.enableExactlyOnceWithoutAborts() // a failed last commit would leave the group before the bad record
		stream := f.createSourceWithStream(history.Stream{Partitions: 2}, 0)
		bad := []int{700, 1401}
		records := slices.Collect(stream.Records(0, 2000))
		for _, id := range bad {
			records[id].Value = history.Stream{Partitions: 1, RandomPadding: 100_000}.Record(5).Value
		}
		f.produce(slices.Values(records))
		f.createTopic(f.destination, f.topic, 2, settings{"max.message.bytes": "30000"})

		f.startRelay(settings{"stop_at_end": "true"}).assertExitCode(1).waitForOutput(logevent.StoppedAtBadRecord)
		at := f.fetchCommitted()
		if at[0] != 350 && at[1] != 700 {
			f.Errorf("the group is at %v, and not at a bad record", at)
		}
		f.assertExactCopy(
			stream.NewVerifier(2000, func(id int) bool { return stream.OffsetOf(id) < at[stream.PartitionOf(id)] }),
		)

		f.relayToEnd(settings{"dead_letter.topic": f.topic + ".dead", "destination.producers": "2"})
		f.assertExactCopy(stream.NewVerifier(2000, func(id int) bool { return !slices.Contains(bad, id) }))
		deadLetters := f.consumeDeadLetters()
		if len(deadLetters) < len(bad) {
			f.Errorf("%d dead letters", len(deadLetters))
		}
	})
}

func TestExactlyOnceSurvivesAnOutageAndHighLatency(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.enableExactlyOnce()
		f.binary = shared.stockBinary
		stream := f.createSourceWithStream(history.Stream{Partitions: 2, RandomPadding: 1000}, 12_000)
		proxy := f.useProxy("destination")
		proxy.SetLatency(120 * time.Millisecond) // so that the backlog takes longer than transaction_timeout
		relay := f.startRelay(nil)
		f.waitForCommitProgress()
		proxy.RejectConnections()
		relay.waitForOutput(logevent.RelayStuck)
		proxy.ClearFaults()
		f.waitForZeroLag()
		relay.stopGracefully()
		f.assertExactCopy(stream.NewVerifier(12_000, nil))
		relay.assertTotal("records_written", 12000)
	})
}

func TestDeniedTopicHoldsOnlyItsSourcePartitions(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.enableExactlyOnce()
		stream := f.createSourceWithStream(history.Stream{Partitions: 1}, 1000)
		other := f.topic + ".other"
		f.createTopicOnBothSides(other, nil, nil)
		f.createTopic(f.destination, f.topic, 1, nil)
		f.requireNoError(f.source.ProduceRecords(f.newContext(), other, stream.Records(0, 1000)))
		allow := f.denyOperation(f.destination, (*kadm.ACLBuilder).Topics, kadm.OpWrite)
		relay := f.startRelay(settings{"source.topics": f.topic + "," + other, "destination.producers": "1"})
		f.waitUntil("the other topic is committed", func() bool {
			committed, _ := f.source.FetchCommittedOffsets(f.Context(), f.topic, other)
			return committed.Sum() == 1000
		})
		relay.waitForLine(logevent.PartitionsHeld, f.topic+"[0]")
		allow()
		f.waitForZeroLag()
		relay.stopGracefully()
		f.assertExactCopy(stream.NewVerifier(1000, nil))
		recordCount := len(f.consumeDestination(other))
		if recordCount != 1000 {
			f.Errorf("%s has %d records, expected 1000", other, recordCount)
		}
	})
}
