package destination_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/relay/internal/relaytest"
)

const failoverSettings = `
destinations:
  primary: {brokers: [localhost:2]}
  spare: {brokers: [localhost:3]}
  pair: {failover: [primary, spare], after: 2s, max_backoff: 2s}
routes: [{to: pair}]`

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func setDown(cluster *relaytest.Cluster, down bool) {
	var err error
	if down {
		err = errors.New("connection refused")
	}
	cluster.Paused.Store(down)
	cluster.SetError("CheckWritable", err)
}

func TestFailoverRecallsInFlightRecordsInOrderAndFailsBack(t *testing.T) {
	relaytest.Run(t, failoverSettings, func(f *relaytest.Fixture) {
		f.Source.Append(0, relaytest.Sequence(0, 10)...)
		f.Start()
		f.WaitForCommit()

		setDown(f.Destinations["primary"], true)
		f.Source.Append(0, relaytest.Sequence(10, 30)...)
		f.WaitForCommit()
		primary := f.Relay.Stats().Destinations[0]
		if primary.Up || primary.Active || primary.FailureCount != 1 || primary.Group != "pair" {
			f.Errorf("the primary's status is %+v", primary)
		}

		setDown(f.Destinations["primary"], false)
		f.WaitUntil("the primary is active", func() bool { return f.Relay.Stats().Destinations[0].Active })
		f.Source.Append(0, "last")
		f.WaitForCommit()
		f.AssertValues(f.Destinations["primary"], relaytest.Topic, append(relaytest.Sequence(0, 10), "last")...)
		f.AssertValues(f.Destinations["spare"], relaytest.Topic, relaytest.Sequence(10, 30)...)
	})
}

func TestRecordsWaitWhileAllDestinationsAreDown(t *testing.T) {
	relaytest.Run(t, failoverSettings, func(f *relaytest.Fixture) {
		setDown(f.Destinations["primary"], true)
		setDown(f.Destinations["spare"], true)
		f.Source.Append(0, relaytest.Sequence(0, 10)...)
		f.Start()
		f.WaitUntil("the relay is stuck", func() bool { return len(f.Relay.Health().StuckReasons) > 0 })
		setDown(f.Destinations["spare"], false)
		f.WaitForCommit()
		f.AssertValues(f.Destinations["spare"], relaytest.Topic, relaytest.Sequence(0, 10)...)
	})
}

// The event loop must keep serving partition 1 while an admin request for partition 0 is retried.
func TestSlowTopicCreationDelaysOnlyItsPartition(t *testing.T) {
	relaytest.Run(t, failoverSettings+"\ntransforms: [test]", func(f *relaytest.Fixture) {
		f.Step = routeByValue
		f.Source.Append(1, relaytest.Topic)
		f.Start()
		f.WaitForCommit()
		f.Destinations["primary"].SetError("CreateTopics", errors.New("request timed out"))
		f.Source.Append(0, "new")
		f.WaitUntil("the request is retried", func() bool { return f.Relay.Stats().StepRetries > 0 })
		f.Source.Append(1, relaytest.Topic)
		f.WaitUntil("partition 1 is relayed", func() bool { return f.Relay.Stats().Relayed.Records == 2 })
		if !f.Relay.Stats().Destinations[0].Up {
			f.Error("partition 1 waited until the primary was marked down")
		}
		f.WaitForCommit()
		f.AssertValues(f.Destinations["spare"], "new", "new")
	})
}

func TestBalanceSpreadsPartitions(t *testing.T) {
	relaytest.Run(t, strings.Replace(failoverSettings, "failover", "balance", 1), func(f *relaytest.Fixture) {
		f.Source.Append(0, "a")
		f.Source.Append(1, "b")
		f.Start()
		f.WaitForCommit()
		for name, cluster := range f.Destinations {
			values := slices.Concat(cluster.ListValues(relaytest.Topic, 0), cluster.ListValues(relaytest.Topic, 1))
			if len(values) != 1 {
				f.Errorf("%s has %q, expected one partition's record", name, values)
			}
		}
	})
}

func TestRecordWithoutKeyIsNeverSentToACompactedTopic(t *testing.T) {
	relaytest.Run(t, relaytest.SingleDestination+"on_error: skip", func(f *relaytest.Fixture) {
		topic := kafka.Topic{Name: relaytest.Topic, PartitionCount: relaytest.PartitionCount}
		f.Source.PutTopic(topic, map[string]string{"cleanup.policy": "compact"})
		f.Source.Append(0, "a")
		f.Start()
		f.WaitForCommit()
		f.AssertValues(f.Destination, relaytest.Topic)
	})
}

func TestConcurrentTopicCreationsDoNotShareOneTimeout(t *testing.T) {
	relaytest.Run(t, failoverSettings+"\ntransforms: [test]", func(f *relaytest.Fixture) {
		f.Step = routeByValue
		f.Start()
		f.WaitUntil("the assignment", func() bool { return f.Relay.Stats().AssignmentCount > 0 })
		f.Destinations["primary"].CreateDelay.Store(int64(1500 * time.Millisecond)) // after is 2s
		f.Source.Append(0, "first")
		f.Source.Append(1, "second")
		f.WaitForCommit()
		primary := f.Relay.Stats().Destinations[0]
		if primary.FailureCount != 0 {
			f.Errorf("the primary's status is %+v", primary.DestinationHealth)
		}
	})
}

func routeByValue(output *record.Record) error {
	output.Topic = string(output.Value)
	return nil
}

func TestRecordsBeforeAPauseStillFailOver(t *testing.T) {
	relaytest.Run(t, failoverSettings+"\non_error: pause\ntransforms: [test]", func(f *relaytest.Fixture) {
		f.Step = func(input *record.Record) error {
			if string(input.Value) == "11" {
				return errors.New("invalid value")
			}
			return nil
		}
		f.Source.Append(0, "0")
		f.Start()
		f.WaitForCommit()
		setDown(f.Destinations["primary"], true)
		f.Source.Append(0, relaytest.Sequence(1, 20)...)
		f.WaitUntil(
			"the pause",
			func() bool { return f.CommittedOffset(0) == 11 && f.Relay.Health().PausedReasons != nil },
		)
		f.AssertValues(f.Destinations["spare"], relaytest.Topic, relaytest.Sequence(1, 11)...)
	})
}
