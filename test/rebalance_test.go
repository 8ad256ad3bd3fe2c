package test

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

func TestScalingUnderLoadCausesNoDuplicates(t *testing.T) {
	runPerProtocol(t, func(f *fixture) {
		f.extendSessionTimeout()
		stream := f.createSourceWithStream(history.Stream{Partitions: 12}, 0)
		f.useProxy("destination").SetLatency(40 * time.Millisecond)
		f.settings["destination.linger"] = "200ms"
		f.settings["source.commit_interval"] = "50ms"
		stopFeeding := f.startFeeding(stream)
		waitForProgress := func() { f.waitForRecords(f.topic, f.countArrived(f.topic)+2000) }

		f.startOffsetSampling()
		first := f.startRelay(nil)
		waitForProgress()
		second := f.startRelay(settings{"source.readers": "2"})
		third := f.startRelay(settings{"transforms": "[jitter]"})
		fourth := f.startRelay(nil)
		for _, relay := range []process{second, third, fourth} {
			relay.waitForOutput(logevent.PartitionsAssigned)
		}
		first.waitForOutput(logevent.PartitionsRevoked)
		waitForProgress()
		first.Signal(syscall.SIGTERM) // concurrently, so that one stops during the other's rebalance
		second.stopGracefully()
		first.assertExitCode(0)
		waitForProgress()

		written := stopFeeding()
		f.waitForZeroLag()
		third.stopGracefully()
		f.assertExactCopy(stream.NewVerifier(written, nil))
	})
}

func TestEvictedRelayRejoinsWithoutMovingOffsetsBack(t *testing.T) {
	runPerProtocol(t, func(f *fixture) {
		stream := f.createSourceWithStream(history.Stream{Partitions: 4}, 0)
		stopFeeding := f.startFeeding(stream)
		f.startOffsetSampling()
		paused := f.startRelay(nil)
		f.waitForRecords(f.topic, 2000)
		paused.Signal(syscall.SIGSTOP)
		other := f.startRelay(nil).waitForOutput(logevent.PartitionsAssigned)
		f.waitForRecords(f.topic, f.countArrived(f.topic)+2000)

		paused.Signal(syscall.SIGCONT)
		f.waitUntil("the resumed relay has rejoined the group", func() bool { return len(f.listStableMembers()) == 2 })
		other.stopGracefully()
		written := stopFeeding()
		f.waitForZeroLag()
		result := f.verifyDestination(stream.NewVerifier(written, nil))
		if result != (history.VerificationResult{Duplicated: result.Duplicated, Stale: result.Stale}) {
			f.Errorf("result = %+v, expected only duplicates, which from a paused process may be stale", result)
		}
	})
}

func TestRelayWithAnExpiredSessionDiscardsItsQueuedRecords(t *testing.T) {
	runPerProtocol(t, func(f *fixture) {
		const records = 20_000
		stream := f.createSourceWithStream(history.Stream{Partitions: 4}, 400)
		source := f.useProxy("source")
		destination := f.useProxy("destination")
		f.startOffsetSampling()
		partitioned := f.startRelay(settings{"drain_timeout": "2s"})
		f.waitForZeroLag()
		destination.RejectConnections()
		f.produce(stream.Records(400, records))
		partitioned.waitForOutput(logevent.NotAcknowledging)
		source.PauseTraffic()

		other := f.startRelay(
			settings{"source.brokers": f.source.Address, "destination.brokers": f.destination.Address},
		)
		f.waitForZeroLag()
		partitioned.waitForOutput(logevent.AbandonedProducerReplaced)
		destination.ClearFaults() // before the source, so that no group response can stop a stale write
		f.produce(stream.Records(records, records+400))
		f.waitForZeroLag()
		source.ClearFaults()
		other.stopGracefully()
		f.produce(stream.Records(records+400, records+800))
		f.waitForZeroLag()
		f.assertExactCopy(stream.NewVerifier(records+800, nil))
	})
}

func TestStaticMemberRestartsWithoutARebalance(t *testing.T) {
	runPerProtocol(t, func(f *fixture) {
		f.binary = shared.stockBinary // the restart must take less than the session timeout
		f.extendSessionTimeout()
		stream := f.createSourceWithStream(history.Stream{Partitions: 6}, 0)
		stopFeeding := f.startFeeding(stream)
		twoReaders := settings{"source.instance_id": "b", "source.readers": "2"}
		restarting := f.startRelay(twoReaders).waitForOutput(logevent.PartitionsAssigned)
		staying := f.startRelay(settings{"source.instance_id": "a"}).waitForOutput(logevent.PartitionsAssigned)
		// A group is also stable between the two rounds of a cooperative rebalance.
		f.waitUntil("the group is stable and balanced", func() bool {
			return staying.countAssignedPartitions() == 2 && restarting.countAssignedPartitions() == 4 &&
				len(f.listStableMembers()) == 3
		})
		f.waitForRecords(f.topic, f.countArrived(f.topic)+3000)

		before := len(staying.Output())
		restarting.stopGracefully()
		f.startRelay(twoReaders).waitForOutput(logevent.PartitionsAssigned)
		written := stopFeeding()
		f.waitForZeroLag()
		since := staying.Output()[before:]
		for _, event := range []string{
			logevent.PartitionsAssigned, logevent.PartitionsRevoked, logevent.PartitionsLost,
		} {
			if strings.Contains(since, event) {
				f.Errorf("the other relay's assignment changed:\n%s", since)
			}
		}
		f.assertExactCopy(stream.NewVerifier(written, nil))

		// Under the consumer protocol, it retries for its own session timeout.
		duplicate := f.startRelay(settings{"source.instance_id": "a", "source.session_timeout": "6s"})
		if f.settings["source.group_protocol"] == "classic" { // the new member fences the old one
			duplicate = staying
		}
		duplicate.assertExitCode(1).waitForOutput(logevent.DuplicateInstanceID)
	})
}

func TestStaticMemberThatRestartsWithOtherTopicsGetsTheirPartitions(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		if f.settings["client"] == "franz" { // under at_least_once, a classic member is always confluent's
			f.enableExactlyOnce()
			f.settings["destination.producers"] = "1"
		}
		f.binary = shared.stockBinary
		f.settings["source.session_timeout"] = "30s" // no session may expire, since that also causes a rebalance
		f.createTopic(f.source, f.topic, 2, nil)
		f.createTopic(f.source, f.topic+"-added", 4, nil)
		leader := f.startRelay(settings{"source.instance_id": "a"}).waitForOutput(logevent.PartitionsAssigned)
		follower := f.startRelay(settings{"source.instance_id": "b"})
		waitForEqualShares([]process{leader, follower}, 2)

		follower.stopGracefully()
		follower = f.startRelay(settings{"source.instance_id": "b", "source.topics": f.topic + "-added"})
		follower.waitForReadiness()
		waitForEqualShares([]process{follower}, 4)
		waitForEqualShares([]process{leader}, 2)
	})
}

func TestPartitionsAreReassignedUnderBackpressure(t *testing.T) {
	runPerProtocol(t, func(f *fixture) {
		const records = 40_000
		f.extendSessionTimeout()
		stream := f.createSourceWithStream(history.Stream{Partitions: 4, RandomPadding: 500}, 0)
		proxy := f.useProxy("destination")
		blocked := f.startRelay(settings{"memory_limit": "96MiB", "drain_timeout": "2s"}).
			waitForOutput(logevent.PartitionsAssigned)
		proxy.PauseTraffic()
		f.produce(stream.Records(0, records))
		blocked.waitForOutput(logevent.RelayStuck)

		other := f.startRelay(settings{"destination.brokers": f.destination.Address})
		f.waitUntil("the new owner has relayed its half", func() bool { return f.fetchCommitted().Sum() >= records/2 })
		other.stopGracefully()
		proxy.CloseConnections()
		proxy.ClearFaults()
		f.produce(stream.Records(records, records+400)) // for the partitions that are reassigned to the first relay
		f.waitForZeroLag()
		f.assertExactCopy(stream.NewVerifier(records+400, nil))
	})
}

func TestShutdownAfterEvictionExitsWithAnError(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		stream := f.createSourceWithStream(history.Stream{Partitions: 1}, 0)
		relay := f.startRelay(settings{
			"source.session_timeout": "3s", "source.commit_interval": "1h", "drain_timeout": "5s",
		}).
			waitForOutput(logevent.PartitionsAssigned)
		f.produce(stream.Records(0, 100))
		f.waitForRecords(f.topic, 100)
		relay.Signal(syscall.SIGSTOP)
		f.waitUntil("the relay is evicted", func() bool { return len(f.listStableMembers()) == 0 })
		relay.Signal(syscall.SIGTERM)
		relay.Signal(syscall.SIGCONT)
		relay.assertExitCode(1)
	})
}

func TestJoinFailureFailsReadinessButAnEmptyAssignmentDoesNot(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.createSourceWithStream(history.Stream{Partitions: 1}, 10)
		f.settings["destination.shared"] = "true"
		spare := f.startRelay(settings{"source.readers": "2"}).waitForOutput(logevent.PartitionsAssigned)
		newer := f.startRelay(settings{
			"source.readers": "2", "source.group": f.topic + ".newer", "source.group_protocol": "consumer",
		}).
			waitForOutput(logevent.PartitionsAssigned)
		f.joinGroup(f.source, f.topic+".busy", kgo.Balancers(kgo.RangeBalancer()))
		denied := settings{"source.group": f.topic + ".denied", "source.group_protocol": "consumer"}
		f.denyOperationOn(f.source, (*kadm.ACLBuilder).Groups, denied["source.group"], kadm.OpRead)
		for _, unjoined := range []process{
			f.startRelay(settings{"source.group": f.topic + ".busy"}), f.startRelay(denied),
		} {
			unjoined.waitForOutput(logevent.RelayStuck).
				waitForResponse("/readyz", http.StatusServiceUnavailable, "group")
		}
		for _, joined := range []process{spare, newer} {
			joined.waitForReadiness()
			joined.assertOutputLacks(logevent.RelayStuck)
		}
	})
}
