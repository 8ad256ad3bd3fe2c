package test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// useDestinationGroup configures a destination group of the given kind. Its destination "main" is behind the returned
// proxy, and "spare" writes to the topic with the suffix .spare.
func (f *fixture) useDestinationGroup(kind, after string) *kafkatest.FaultProxy {
	proxy := f.useProxy("destination")
	f.useDestinations(
		"",
		"{main: {brokers: %q}, spare: {brokers: %q, topic: '{topic}.spare'}, "+
			"pair: {%s: [main, spare], after: %s, max_backoff: 2s}}",
		proxy.Address,
		f.destination.Address,
		kind,
		after,
	)
	return proxy
}

// assertNoLossInGroup also checks that each destination has each source partition's records in order.
func (f *fixture) assertNoLossInGroup(stream history.Stream, records int) {
	f.Helper()
	groupVerifier := stream.NewVerifier(records, nil)
	for _, topic := range []string{f.topic, f.topic + ".spare"} {
		memberVerifier := stream.NewVerifier(records, nil)
		for _, record := range f.consumeDestination(topic) {
			memberVerifier.Observe(record)
			groupVerifier.Observe(record)
		}
		result := memberVerifier.Result()
		if result.Reordered+result.Altered+result.Unexpected > 0 {
			f.Errorf("%s: %+v", topic, result)
		}
	}
	lost := groupVerifier.Result().Lost
	if lost > 0 {
		f.Errorf("%d records are lost", lost)
	}
}

func (p process) waitForActiveDestination(destination string) {
	p.fixture.Helper()
	p.fixture.waitUntil(
		destination+" is active",
		func() bool { return p.scrapeMetrics()(`destination_active{destination="`+destination) == 1 },
	)
}

func TestFailoverResendsTheRecordsOfAnUnresponsiveDestination(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		proxy := f.useDestinationGroup("failover", "6s") // a first Produce can take seconds on a loaded machine
		stream := f.createSourceWithStream(history.Stream{Partitions: 4, RandomPadding: 100}, 2000)
		proxy.RejectConnections()
		relay := f.startRelay(nil) // a destination that is down does not block startup
		f.waitForZeroLag()
		proxy.ClearFaults()
		relay.waitForActiveDestination("main")
		f.produce(stream.Records(2000, 4000))
		f.waitForZeroLag()
		main := f.countArrived(f.topic)
		spare := f.countArrived(f.topic + ".spare")
		if main != 2000 || spare < 2000 {
			f.Errorf("main has %d records, and spare %d", main, spare)
		}
		proxy.PauseTraffic()
		f.produce(stream.Records(4000, 20_000))
		f.waitForZeroLag()
		relay.waitForReadiness()
		relay.waitForResponse("/stats", http.StatusOK, " 6s") // the timeout that took main down
		proxy.ClearFaults()
		relay.waitForActiveDestination("main")
		f.produce(stream.Records(20_000, 22_000))
		f.waitForZeroLag()
		scraped := relay.scrapeMetrics()
		if scraped("relayed_records_total") != 22_000 || scraped("acknowledged_records_total") != 22_000 {
			f.Error("records that were resent were counted twice")
		}
		relay.stopGracefully()
		f.assertNoLossInGroup(stream, 22_000)
	})
}

func TestFailoverDuringRebalancesLosesNothing(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		proxy := f.useDestinationGroup("failover", "2s")
		stream := f.createSourceWithStream(history.Stream{Partitions: 6, RandomPadding: 200}, 1000)
		proxy.SetLatency(50 * time.Millisecond)
		first := f.startRelay(nil)
		f.waitForZeroLag()
		proxy.PauseTraffic()
		f.produce(stream.Records(1000, 15_000))
		second := f.startRelay(nil).
			waitForOutput(logevent.PartitionsAssigned)
			// the first relay must fail over to drain
		first.waitForActiveDestination("spare")
		proxy.ClearFaults()
		f.produce(stream.Records(15_000, 30_000))
		first.stopGracefully()
		second.waitForActiveDestination("main")
		f.waitForZeroLag()
		second.stopGracefully()
		f.assertNoLossInGroup(stream, 30_000)
	})
}

func TestBalancedGroupMovesOnlyTheFailedDestinationsPartitions(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		proxy := f.useDestinationGroup("balance", "5s")
		stream := f.createSourceWithStream(history.Stream{Partitions: 6}, 600)
		relay := f.startRelay(nil)
		f.waitForZeroLag()
		partitionsOf := func(topic string) (numbers []int32) {
			for _, record := range f.consumeDestination(topic) {
				numbers = append(numbers, stream.PartitionOf(history.ID(record)))
			}
			return slices.Compact(slices.Sorted(slices.Values(numbers)))
		}
		first := partitionsOf(f.topic)
		second := partitionsOf(f.topic + ".spare")
		if len(first) != 3 || len(second) != 3 {
			f.Errorf("the members have partitions %v and %v", first, second)
		}
		proxy.RejectConnections()
		f.produce(stream.Records(600, 1200))
		f.waitForZeroLag()
		proxy.ClearFaults()
		relay.waitForActiveDestination("main")
		f.produce(stream.Records(1200, 1800))
		f.waitForZeroLag()
		again := partitionsOf(f.topic)
		if !slices.Equal(again, first) || f.countArrived(f.topic) != 600 {
			f.Errorf("main had partitions %v, and now has %d records of %v", first, f.countArrived(f.topic), again)
		}
		f.assertNoLossInGroup(stream, 1800)
	})
}

func TestBadRecordsCauseNoFailover(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.useDestinationGroup("failover", "10s")
		stream := f.createSourceWithStream(history.Stream{Partitions: 2}, 500)
		f.createTopic(f.destination, f.topic, 2, settings{"max.message.bytes": "20000"})
		large := history.Stream{Partitions: 2, RandomPadding: 50_000}
		f.produce(
			slices.Values(
				slices.DeleteFunc(
					slices.Collect(large.Records(500, 530)),
					func(r *kgo.Record) bool { return len(r.Value) < 50_000 },
				),
			),
		)
		f.startRelay(nil).
			assertExitCode(1).
			waitForOutput("destination main").
			assertOutputLacks(logevent.DestinationDown)
		f.produce(stream.Records(530, 1000))
		f.relayToEnd(settings{"on_error": "skip"}).assertOutputLacks(logevent.DestinationDown)
		f.assertExactCopy(stream.NewVerifier(1000, func(id int) bool { return id < 500 || id >= 530 }))
		spare := f.countArrived(f.topic + ".spare")
		if spare > 0 {
			f.Errorf("the spare has %d records", spare)
		}
	})
}

func TestDestinationThatDeniesWritesStaysDown(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.useDestinationGroup("failover", "3s")
		stream := f.createSourceWithStream(history.Stream{Partitions: 2}, 500)
		relay := f.startRelay(nil)
		f.waitForZeroLag()
		allow := f.denyOperation(f.destination, (*kadm.ACLBuilder).Topics, kadm.OpWrite)
		f.produce(stream.Records(500, 1000))
		f.waitForZeroLag()
		relay.waitForResponse("/stats", http.StatusOK, logevent.AccessDenied) // the probe's error
		allow()
		relay.waitForActiveDestination("main")
		f.assertNoLossInGroup(stream, 1000)
	})
}

func TestSlowButResponsiveDestinationStaysUp(t *testing.T) {
	f := newFixture(t, "franz")
	f.useDestinations("",
		"{a: &slow {custom: slow, options: {each: 1ms}}, b: *slow, pair: {failover: [a, b], after: 3s}}")
	f.createSourceWithStream(history.Stream{Partitions: 6}, 14_000) // the last partition waits for over 3 × after
	f.relayToEnd(nil).assertOutputLacks(logevent.DestinationDown)
	f.waitForZeroLag()
}
