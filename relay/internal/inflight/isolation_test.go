package inflight_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/internal/relaytest"
)

const (
	// budgetBatchCount is about how many batches fill the memory budget.
	budgetBatchCount = 160

	preserving    = "destination: {brokers: [localhost:2], partitioning: preserve, producers: 4}\n"
	deadLettering = "transforms: [test]\ndead_letter: {topic: dead-letters}\n"
	renaming      = `transforms: [{topic: other, when: 'headers.affected == "yes"'}]` + "\n"
	twoRoutes     = `routes: [{to: up, when: 'headers.affected != "yes"'}, {to: %s, otherwise: true}]` + "\n"
	clusters      = "destinations: {up: {brokers: [localhost:2]}, down: {brokers: [localhost:3], producers: 2}%s}\n"
)

// scenario is an outage that concerns the first affectedCount source partitions.
type scenario struct {
	settings                      string
	partitionCount, affectedCount int
	isAffected                    func(output) bool
	isRejected                    func(*record.Record) bool
	// setAdminError, if set, is called with an error when the outage begins, and with nil when it ends.
	setAdminError func(*relaytest.Fixture, error)
	// isSaturated gives each partition a backlog, so that memory and latency limit the rate.
	// Otherwise 4 batches arrive each second, and the affected partitions get a backlog as the outage begins.
	isSaturated   bool
	latency       time.Duration
	copyCount     uint8 // of each affected record, if that is not 1
	failoverCount uint8 // each repeats the records that were in flight
	isIdleFirst   bool  // the affected partitions have no record before the outage
}

func matchPartitionsBelow(count int32) func(output) bool {
	return func(target output) bool { return target.Partition < count }
}

func listScenarios() map[string]scenario {
	isDownCluster := func(target output) bool { return target.destination == "down" }
	twoClusters := fmt.Sprintf(clusters, "")
	failAdmin := func(method string) func(*relaytest.Fixture, error) {
		return func(f *relaytest.Fixture, err error) { f.Destination.SetError(method, err) }
	}
	return map[string]scenario{
		"one partition": {
			settings: preserving, partitionCount: 12, affectedCount: 1, isAffected: matchPartitionsBelow(1),
		},
		"one partition on a slow link": {
			settings: preserving, partitionCount: 4, affectedCount: 1, isAffected: matchPartitionsBelow(1),
			isSaturated: true, latency: 1500 * time.Millisecond,
		},
		"200 of 400 partitions": {
			settings: preserving, partitionCount: 400, affectedCount: 200, isAffected: matchPartitionsBelow(200),
		},
		"one partition of a repartitioned topic": {
			settings:       "destination: {brokers: [localhost:2], producers: 4}\n" + renaming,
			partitionCount: 40, affectedCount: 20,
			isAffected: func(target output) bool { return target.Topic == "other" && target.Partition == 3 },
		},
		"topic that cannot be created": {
			settings: preserving + renaming, partitionCount: 60, affectedCount: 30,
			setAdminError: failAdmin("CreateTopics"), isIdleFirst: true,
		},
		"topic that cannot be described": {
			settings: preserving + renaming, partitionCount: 12, affectedCount: 6,
			setAdminError: failAdmin("DescribeTopics"), isIdleFirst: true,
		},
		"route": {
			settings:       twoClusters + fmt.Sprintf(twoRoutes, "down"),
			partitionCount: 60, affectedCount: 30, isAffected: isDownCluster,
		},
		"one of two routes of the same records": {
			settings:       twoClusters + `routes: [{to: up}, {to: down, when: 'headers.affected == "yes"'}]`,
			partitionCount: 40, affectedCount: 20, isAffected: isDownCluster, copyCount: 2,
		},
		"sink": {
			settings: "destinations: {up: {brokers: [localhost:2]}, sink: {file: {root: /unused}}}\n" +
				fmt.Sprintf(twoRoutes, sinkName),
			partitionCount: 60, affectedCount: 30,
		},
		"failover group": {
			settings: fmt.Sprintf(clusters, ", spare: {brokers: [localhost:4], producers: 2}, "+
				"pair: {failover: [down, spare]}") +
				fmt.Sprintf(twoRoutes, "pair"),
			partitionCount: 40, affectedCount: 20, failoverCount: 2,
			isAffected: func(target output) bool { return target.destination != "up" },
			setAdminError: func(f *relaytest.Fixture, err error) {
				f.Destinations["down"].SetError("DescribeCluster", err)
				f.Destinations["spare"].SetError("DescribeCluster", err)
			},
		},
		"dead-letter topic": {
			settings:       preserving + deadLettering + "error_limit: 1000000/m\n",
			partitionCount: 40,
			affectedCount:  20,
			isAffected:     func(target output) bool { return target.Topic == relaytest.DeadLetterTopic },
		},
	}
}

// runScenario calls test with a relay that has started.
func runScenario(t *testing.T, s scenario, seed uint64, test func(*outage)) {
	t.Helper()
	s.latency = cmp.Or(s.latency, 20*time.Millisecond)
	if s.isAffected == nil {
		s.isAffected = matchPartitionsBelow(0)
	}
	relaytest.Run(t, "workers: 2\n"+s.settings, func(f *relaytest.Fixture) {
		o := &outage{load: newLoad(f, s, seed), scenario: s}
		f.Step = func(input *record.Record) error {
			if isBadRecord(input.Source(), s.affectedCount) {
				return errors.New("invalid")
			}
			return nil
		}
		f.Start()
		test(o)
	})
}

func isBadRecord(source record.Source, affectedCount int) bool {
	return int(source.Partition) < affectedCount && source.Offset%10 == 0
}

type outage struct {
	*load
	scenario        scenario
	hasBegun        bool
	peakBufferBytes int
}

func (o *outage) setDown(isDown bool) {
	o.isDown.Store(isDown)
	var err error
	if isDown {
		err = errors.New("unavailable")
	}
	if o.scenario.setAdminError != nil {
		o.scenario.setAdminError(o.Fixture, err)
	}
}

// begin gives the affected partitions enough records to fill the budget several times, before any stall is detected.
func (o *outage) begin() {
	o.setDown(true)
	o.hasBegun = true
	for partition := range o.affectedCount {
		o.appendRecords(partition, (4*budgetBatchCount/o.affectedCount+1)*recordsPerBatch)
	}
}

// feed adds records for seconds, and returns the acknowledged records per second of the partitions that are not
// affected. Unless the scenario is saturated, it divides that by the rate at which those received records.
func (o *outage) feed(seconds int) (rate float64) {
	const batchesPerSecond, saturatedBacklog = 4, budgetBatchCount * recordsPerBatch
	partitionCount := o.scenario.partitionCount
	initialSourceCount, initialAckedCount := o.countRecords(o.affectedCount, partitionCount)
	for second := range seconds {
		for index := 0; o.scenario.isSaturated && index < partitionCount; index++ {
			sourceCount, ackedCount := o.countRecords(index, index+1)
			o.appendRecords(index, max(ackedCount+saturatedBacklog-sourceCount, 0))
		}
		for index := 0; !o.scenario.isSaturated && index < batchesPerSecond; index++ {
			partition := o.pickPartition()
			if partition >= o.affectedCount || o.hasBegun || !o.scenario.isIdleFirst {
				o.appendRecords(partition, recordsPerBatch)
			}
		}
		time.Sleep(time.Second)
		if second < 30 || second%10 == 0 {
			stats := o.Relay.Stats()
			o.peakBufferBytes = max(o.peakBufferBytes, stats.BufferedBytes)
			if stats.Health.LivenessError != "" {
				o.Fatalf("LivenessError = %q", stats.Health.LivenessError)
			}
		}
	}
	sourceCount, ackedCount := o.countRecords(o.affectedCount, partitionCount)
	if o.scenario.isSaturated {
		return float64(ackedCount-initialAckedCount) / float64(seconds)
	}
	return float64(ackedCount-initialAckedCount) / float64(sourceCount-initialSourceCount)
}

func TestOutageOfTenMinutesDelaysOnlyThePartitionsThatItAffects(t *testing.T) {
	outageSeconds := 600
	if testing.Short() { // which make test combines with the race detector, at ten times the cost
		outageSeconds = 100
	}
	for name, s := range listScenarios() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runScenario(t, s, uint64(len(name)), func(o *outage) {
				o.feed(20)
				normalRate := o.feed(30)
				before := o.Relay.Stats()
				if before.Abandoned.Records > 0 || o.Logs.FilterMessage(logevent.PartitionsHeld).Len() > 0 {
					o.Errorf(
						"partitions were held without an outage, and %d records abandoned",
						before.Abandoned.Records,
					)
				}

				o.begin()
				rate := o.feed(outageSeconds)
				if rate < 0.9*normalRate || normalRate == 0 {
					o.Errorf("rate = %.2f in the outage, expected 90%% of %.2f", rate, normalRate)
				}
				const overdraftBytes = 4 * recordsPerBatch * recordBytes
				if o.peakBufferBytes > before.BufferLimit*3/2+overdraftBytes {
					o.Errorf("%d bytes were reserved, with a budget of %d", o.peakBufferBytes, before.BufferLimit)
				}
				o.assertHeldPartitionsAreNamed()

				o.setDown(false)
				o.waitForCommit(0, s.partitionCount)
				copyCount := max(s.copyCount, 1)
				o.assertWriteCounts(0, s.affectedCount, copyCount, copyCount+s.failoverCount)
				o.assertWriteCounts(s.affectedCount, s.partitionCount, 1, 1)
				time.Sleep(time.Minute)
				after := o.Relay.Stats()
				if after.BufferedBytes != 0 || after.BufferLimit != before.BufferLimit ||
					after.InFlight().Records != 0 ||
					len(after.Health.StuckReasons) > 0 {
					o.Errorf("after the outage: %d of %d bytes reserved, counts %+v, health %+v",
						after.BufferedBytes, after.BufferLimit, after.Counts, after.Health)
				}
			})
		})
	}
}

func (o *outage) assertHeldPartitionsAreNamed() {
	o.Helper()
	expected := logevent.HeldPartitionList + "orders[0]"
	if o.affectedCount > 1 {
		expected = fmt.Sprintf("%sorders[0-%d]", logevent.HeldPartitionList, o.affectedCount-1)
	}
	reasons := o.Relay.Health().StuckReasons
	if !slices.Contains(reasons, expected) {
		o.Errorf("StuckReasons = %q, expected %q among them", reasons, expected)
	}
}

// Outages of random lengths end at every stage of a hold. The bad records of the step and of the destination are
// within error_limit only if each counts once, however often it is fetched.
func TestRepeatedOutagesLoseReorderAndDuplicateNothing(t *testing.T) {
	const partitionCount, affectedCount, recordCount = 8, 3, 40 * recordsPerBatch * 10
	const rejectionPeriod = 50
	const badCount = affectedCount*recordCount/10 + partitionCount*recordCount/rejectionPeriod
	s := scenario{
		settings:       preserving + deadLettering + fmt.Sprintf("error_limit: %d/h\n", badCount),
		isRejected:     func(output *record.Record) bool { return output.Source().Offset%rejectionPeriod == 5 },
		partitionCount: partitionCount, affectedCount: affectedCount, latency: 300 * time.Millisecond,
		isAffected: func(target output) bool {
			return target.Topic == relaytest.Topic && target.Partition < affectedCount
		},
	}
	for seed := range uint64(2) {
		runScenario(t, s, seed, func(o *outage) {
			for partition := range partitionCount {
				o.appendRecords(partition, recordCount)
			}
			for cycle := range 20 {
				time.Sleep(time.Duration(1+o.pickPartition()) * time.Second)
				o.setDown(cycle%2 == 0)
			}
			o.waitForCommit(0, partitionCount)
			o.assertWriteCounts(0, partitionCount, 1, 1)
			stats := o.Relay.Stats()
			if stats.Abandoned.Records == 0 || stats.DeadLettered.Records != badCount {
				o.Errorf(
					"seed %d: counts %+v, expected discarded records, and each bad record once",
					seed,
					stats.Counts,
				)
			}
		})
	}
}

// A hold would leave each write with only the records that were fetched during its linger.
func TestDestinationThatIsAlwaysSlowHoldsNoPartition(t *testing.T) {
	s := scenario{settings: preserving, partitionCount: 4, isSaturated: true, latency: inflight.StallTimeout * 4 / 3}
	runScenario(t, s, 0, func(o *outage) {
		o.feed(60)
		initialCount := o.Relay.Stats().Abandoned.Records
		rate := o.feed(120)
		discardedCount := o.Relay.Stats().Abandoned.Records - initialCount
		if discardedCount > 0 || rate == 0 {
			o.Errorf("%d records were discarded at %.1f records/s, expected none", discardedCount, rate)
		}
	})
}

func TestPartitionIsHeldOnlyAfterItsDestinationsThrottleHasEnded(t *testing.T) {
	const throttleDuration = 20 * time.Second
	s := listScenarios()["one partition"]
	relaytest.Run(t, s.settings, func(f *relaytest.Fixture) {
		l := newLoad(f, s, 0)
		l.throttle.Observe(throttleDuration, time.Now())
		l.isDown.Store(true)
		l.appendRecords(0, budgetBatchCount*recordsPerBatch)
		f.Start()
		time.Sleep(throttleDuration)
		discardedCount := f.Relay.Stats().Abandoned.Records
		if discardedCount > 0 {
			f.Errorf("%d records were discarded during the throttle", discardedCount)
		}
		f.WaitUntil("batches are discarded", func() bool { return f.Relay.Stats().Abandoned.Records > 0 })
	})
}

func TestUnreadableBatchThatIsFetchedDuringAHoldDoesNotFailTheRun(t *testing.T) {
	s := listScenarios()["one partition"]
	relaytest.Run(t, s.settings, func(f *relaytest.Fixture) {
		l := newLoad(f, s, 0)
		l.isDown.Store(true)
		l.appendRecords(0, budgetBatchCount*3/4*recordsPerBatch)
		name := kafka.TopicPartition{Topic: relaytest.Topic}
		l.onEmptyFetch = func() (kafka.FetchResult, bool, error) {
			l.onEmptyFetch = nil
			for f.Logs.FilterMessage(logevent.PartitionsHeld).Len() == 0 {
				time.Sleep(10 * time.Millisecond)
			}
			l.isDown.Store(false)
			err := &kafka.UnreadableBatchError{Partition: name, Err: errors.New("corrupt")}
			return kafka.FetchResult{Partition: name}, true, err
		}
		f.Start()
		l.waitForCommit(0, 1)
		if err := f.Stop(); err != nil || f.Relay.Stats().Abandoned.Records == 0 {
			f.Errorf("Run = %v with counts %+v, expected nil after a hold", err, f.Relay.Stats().Counts)
		}
	})
}

func TestRebalanceAndStopWorkWhilePartitionsAreHeld(t *testing.T) {
	s := listScenarios()["one partition"]
	runScenario(t, s, 0, func(o *outage) {
		o.feed(5)
		o.begin()
		o.feed(30)
		o.Member().Rebalance(func(listener kafka.RebalanceListener, partitions []kafka.TopicPartition) {
			listener.OnPartitionsRevoked(partitions)
			listener.OnPartitionsAssigned(partitions)
		})
		rate := o.feed(120)
		if rate < 0.9 {
			o.Errorf("rate = %.2f after the rebalance, expected 0.9", rate)
		}
		o.assertHeldPartitionsAreNamed()

		if err := o.Stop(); err == nil {
			o.Error("Run = nil, although the held partition was not drained")
		}
		o.waitForCommit(s.affectedCount, s.partitionCount)
		o.setDown(false)
		o.Start()
		o.waitForCommit(0, s.partitionCount)
		o.assertWriteCounts(0, s.affectedCount, 1, 3) // each incomplete drain repeats the batch that was in flight
		o.assertWriteCounts(s.affectedCount, s.partitionCount, 1, 1)
	})
}

func TestCopyFinishesAfterBatchesUpToTheStopOffsetWereDiscarded(t *testing.T) {
	s := listScenarios()["one partition"]
	relaytest.Run(t, s.settings+"stop_at_end: true", func(f *relaytest.Fixture) {
		l := newLoad(f, s, 0)
		l.isDown.Store(true)
		l.appendRecords(0, budgetBatchCount*3/4*recordsPerBatch)
		f.Start()
		f.WaitUntil("batches are discarded", func() bool { return f.Relay.Stats().Abandoned.Records > 0 })
		l.isDown.Store(false)
		if err := f.Wait(); err != nil || !f.Relay.ReachedEnd() {
			f.Errorf("Run = %v, ReachedEnd = %v", err, f.Relay.ReachedEnd())
		}
		l.assertWriteCounts(0, 1, 1, 1)
	})
}
