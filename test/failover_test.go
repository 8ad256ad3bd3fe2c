package test

import (
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/command/failover"
	"github.com/kafkarelay/kafka-relay/internal/command/lag"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/lease"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

func (f *fixture) enableFencing() {
	maps.Copy(f.settings, settings{"sync.groups": f.topic + ".billing", "sync.interval": "200ms"})
}

func (f *fixture) runFailover(extra settings, flags ...string) (report failover.Report) {
	f.Helper()
	arguments := append([]string{"failover", "--json"}, flags...)
	f.startRelay(extra, arguments...).assertExitCode(0).decodeJSONOutput(&report)
	return report
}

// relayUntilProgressIsStored does not rely on the last write of a stopping relay, which has a short timeout.
func (f *fixture) relayUntilProgressIsStored(extra settings) {
	f.Helper()
	relay := f.startRelay(extra).waitForOutput(logevent.PartitionsAssigned)
	f.waitUntil("the state topic has a replicated record", func() bool {
		topics := f.runFailover(extra).Topics
		return len(topics) > 0 && topics[0].LastRecordTime != nil
	})
	relay.stopGracefully()
}

func (f *fixture) deleteGroup(cluster *kafkatest.Cluster, group string) {
	f.Helper()
	f.waitUntil("group "+group+" is empty and deleted", func() bool {
		_, err := cluster.Admin.DeleteGroup(f.Context(), group)
		return err == nil
	})
}

// listDistinctValues omits duplicates, which a relay that was cut off may write under at_least_once.
func (f *fixture) listDistinctValues(cluster *kafkatest.Cluster) (values []string) {
	f.Helper()
	f.requireNoError(cluster.ConsumeRecords(f.newContext(), f.topic, func(record *kgo.Record) {
		values = append(values, string(record.Value))
	}))
	return slices.Compact(values)
}

func (f *fixture) waitForValues(cluster *kafkatest.Cluster, expected ...string) {
	f.Helper()
	var actual []string
	f.waitUntil("the last value has arrived", func() bool {
		if _, err := cluster.ListEndOffsets(f.Context(), f.topic); err == nil {
			actual = f.listDistinctValues(cluster)
		}
		return slices.Contains(actual, expected[len(expected)-1])
	})
	if !slices.Equal(actual, expected) {
		f.Fatalf("the topic has %q, expected %q", actual, expected)
	}
}

func TestRelayThatWasCutOffDoesNotRetryPastTheFence(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.enableFencing()
		direct := settings{"destination.brokers": f.destination.Address, "source.brokers": "", "sync.groups": "absent"}
		proxy := f.useProxy("destination")
		f.createSourceWithValues([]byte("replicated"))
		relay := f.startRelay(nil)
		f.waitForZeroLag()

		// Closing the connections discards the request that the proxy holds, so the client must send it again.
		proxy.PauseTraffic()
		f.produceValues([]byte("stale"))
		f.waitUntil("the record is in flight", func() bool {
			return relay.scrapeMetrics()("producer_queue_bytes") > 0
		})
		proxy.RejectConnections()
		report := f.runFailover(direct, "--apply")
		if !report.IsApplied {
			f.Fatalf("report = %+v", report)
		}
		proxy.ClearFaults()
		relay.waitForOutput(logevent.FencedRunEnded)
		relay.waitForResponse("/readyz", http.StatusServiceUnavailable, logevent.RelayFenced)
		if relay.scrapeMetrics()("fenced") != 1 {
			f.Error("kafka_relay_fenced is not 1")
		}
		f.waitForValues(f.destination, "replicated") // and nothing else

		f.runFailover(settings{"destination.brokers": f.destination.Address}, "--unfence")
		f.waitForValues(f.destination, "replicated", "stale")
	})
}

func TestFailoverAndFailbackCanBeRepeated(t *testing.T) {
	f := newFixture(t, "franz")
	f.enableFencing()
	primary, standby := f.source, f.destination
	forward := settings{"source.start": "failover"}
	reverse := settings{
		"source.start": "failover", "source.group": f.topic + ".reverse", "client": "confluent",
		"source.brokers": standby.Address, "destination.brokers": primary.Address,
		"guarantee": "exactly_once", "destination.producers": "1",
	}
	produce := func(cluster *kafkatest.Cluster, value string) {
		records := slices.Values([]*kgo.Record{kgo.StringRecord(value)})
		f.requireNoError(cluster.ProduceRecords(f.newContext(), f.topic, records))
	}
	f.createSourceWithValues([]byte("first"))
	deadLetters := settings{"dead_letter.topic": f.topic + ".dead", "on_error": "dead_letter"}
	f.relayUntilProgressIsStored(deadLetters)
	produce(primary, "tail")
	firstEpoch := f.runFailover(nil, "--apply").Fence.Epoch
	f.runCheckConnect().assertExitCode(1).waitForOutput(logevent.RelayFenced)
	f.startRelay(deadLetters, "replay").assertExitCode(1).waitForOutput(logevent.RelayFenced)

	produce(standby, "on the standby")
	var lagReport lag.Report
	f.startRelay(reverse, "lag", "--json").assertExitCode(0).decodeJSONOutput(&lagReport)
	if lagReport.Lag != 1 {
		f.Errorf("the lag before the failback is %d, expected 1", lagReport.Lag)
	}
	f.startRelay(reverse, "check", "--connect").assertExitCode(0).waitForOutput(f.topic + "[0]")
	f.relayUntilProgressIsStored(reverse)

	// Deleting the groups has the effect of expired offsets.
	f.deleteGroup(standby, reverse["source.group"])
	metadata, err := standby.Admin.BrokerMetadata(f.newContext())
	f.requireNoError(err)
	f.deleteGroup(primary, lease.GroupName(reverse["source.group"], metadata.Cluster))
	produce(standby, "after the expiry")
	f.startRelay(reverse)
	f.waitForValues(primary, "first", "tail", "on the standby", "after the expiry")
	f.startRelay(reverse, "verify").assertExitCode(0).waitForLine(logevent.VerifyComplete, logevent.VerifySinceFailover)

	// The original relay's replicas wait at its own fence, until the reverse relay has a later one.
	for _, replica := range []process{f.startRelay(forward), f.startRelay(forward)} {
		replica.waitForOutput(logevent.RelayFenced)
	}
	report := f.runFailover(reverse, "--apply")
	expected := []syncstate.Tail{{Topic: f.topic, FirstOffset: 1, EndOffset: 2}}
	if report.Fence.Epoch <= firstEpoch || !slices.Equal(report.Failback.Unreplicated, expected) {
		f.Errorf("fence = %+v and failback = %+v, expected an epoch above %d and %+v",
			report.Fence, report.Failback, firstEpoch, expected)
	}
	f.startRelay(reverse, "failover").assertExitCode(0).waitForLine(f.topic+"[0]", "1")
	produce(primary, "after the failback")
	f.waitForValues(standby, "first", "on the standby", "after the expiry", "after the failback")
}
