package exactlyonce_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/relay/internal/relaytest"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
	"github.com/kafkarelay/kafka-relay/transform"
)

// isHeld reports whether health lists partitions exactly once.
func isHeld(f *relaytest.Fixture, partitions string) bool {
	reasons := f.Relay.Health().StuckReasons
	expected := logevent.HeldPartitionList + partitions
	index := slices.Index(reasons, expected)
	return index >= 0 && !slices.Contains(reasons[index+1:], expected)
}

// measureRate returns the records per second that are committed to partition 0 during duration.
func measureRate(f *relaytest.Fixture, duration time.Duration) float64 {
	previousCount := len(f.Destination.ListValues(relaytest.Topic, 0))
	time.Sleep(duration)
	return float64(len(f.Destination.ListValues(relaytest.Topic, 0))-previousCount) / duration.Seconds()
}

func TestPartitionThatIsDownForTenMinutesCostsTheOtherUnderATenthOfItsRate(t *testing.T) {
	for name, fault := range map[string]relaytest.Fault{
		"no response": {Delay: time.Hour},
		"denied":      {Err: errors.New("denied")},
	} {
		t.Run(name, func(t *testing.T) {
			relaytest.Run(t, settings, func(f *relaytest.Fixture) {
				down := kafka.TopicPartition{Topic: relaytest.Topic, Partition: 1}
				backlog := relaytest.Sequence(0, 21_000)
				f.Source.FetchDelay.Store(int64(100 * time.Millisecond))
				f.Source.Append(0, backlog...)
				f.Start()
				time.Sleep(5 * time.Second)
				normalRate := measureRate(f, 30*time.Second)

				f.Destination.SetFault(down, fault)
				f.Source.Append(1, relaytest.Sequence(0, 30)...)
				rate := measureRate(f, time.Minute) / 10
				// The one long probe delays partition 0 too. Health says so if that spans two of its samples.
				allowedSeconds := int(runstate.ProgressInterval/time.Second) + 1
				for second := range 540 {
					rate += measureRate(f, time.Second) / 600
					if allowedSeconds > 0 && isHeld(f, "orders[0-1]") {
						allowedSeconds--
					} else if !isHeld(f, "orders[1]") {
						f.Fatalf("after %d s, health = %+v", 60+second, f.Relay.Health())
					}
				}
				if rate < 0.9*normalRate || normalRate == 0 {
					f.Errorf("%.1f records/s, expected 90%% of %.1f", rate, normalRate)
				}
				f.Logf("%.1f%% of the normal rate", 100*rate/normalRate)

				f.Destination.SetFault(down, relaytest.Fault{})
				f.WaitForCommit()
				f.WaitUntil("health has recovered", func() bool { return f.Relay.Health().StuckReasons == nil })
				f.AssertValues(f.Destination, relaytest.Topic, backlog...)
				actual := f.Destination.ListValues(relaytest.Topic, 1)
				if !slices.Equal(actual, relaytest.Sequence(0, 30)) {
					f.Errorf("partition 1 has %q, expected 0 to 29", actual)
				}
			})
		})
	}
}

func TestSlowPartitionIsNotHeldIndefinitely(t *testing.T) {
	relaytest.Run(t, settings, func(f *relaytest.Fixture) {
		f.Source.FetchDelay.Store(int64(100 * time.Millisecond))
		f.Source.Append(0, relaytest.Sequence(0, 21_000)...)
		slow := kafka.TopicPartition{Topic: relaytest.Topic, Partition: 1}
		f.Destination.SetFault(slow, relaytest.Fault{Delay: time.Hour})
		f.Source.Append(1, "slow")
		f.Start()
		f.WaitUntil("partition 1 is held", func() bool { return isHeld(f, "orders[1]") })
		f.Destination.SetFault(slow, relaytest.Fault{Delay: 4 * time.Second})
		time.Sleep(6 * time.Minute)
		if f.CommittedOffset(1) != 1 {
			f.Errorf("partition 1 is at offset %d, expected 1 after a hold", f.CommittedOffset(1))
		}
	})
}

func TestHoldEndsIfTheResponseToItsProbesCommitIsLost(t *testing.T) {
	relaytest.Run(t, settings, func(f *relaytest.Fixture) {
		down := kafka.TopicPartition{Topic: relaytest.Topic, Partition: 1}
		f.Destination.SetFault(down, relaytest.Fault{Delay: time.Hour})
		f.Source.Append(0, "a")
		f.Source.Append(1, "b")
		f.Start()
		f.WaitUntil("partition 1 is held", func() bool { return isHeld(f, "orders[1]") })
		f.Destination.CommitHook.Store(new(func(apply func()) error {
			apply()
			if len(f.Destination.ListValues(relaytest.Topic, 1)) == 0 {
				return nil
			}
			f.Destination.CommitHook.Store(nil)
			return errors.New("connection closed")
		}))
		f.Destination.SetFault(down, relaytest.Fault{})
		f.WaitForCommit()
		f.WaitUntil("health has recovered", func() bool { return f.Relay.Health().StuckReasons == nil })
	})
}

func TestAbortRepeatsNoDeadLetter(t *testing.T) {
	relaytest.Run(t, settings+"dead_letter: {topic: "+relaytest.DeadLetterTopic+"}", func(f *relaytest.Fixture) {
		f.Destination.SetFault(
			kafka.TopicPartition{Topic: relaytest.Topic, Partition: 1}, relaytest.Fault{Delay: time.Hour})
		f.Destination.RejectsBeforeAppend.Store(true)
		f.Source.Append(0, "a", relaytest.RejectedValue, "b")
		f.Source.Append(1, "c")
		f.Start()
		f.WaitUntil("partition 0 is committed", func() bool { return f.CommittedOffset(0) == 3 })
		f.AssertValues(f.Destination, relaytest.Topic, "a", "b")
		f.AssertValues(f.Destination, relaytest.DeadLetterTopic, relaytest.RejectedValue)
		if f.Relay.Stats().AbortedTransactions == 0 {
			f.Error("no transaction was aborted")
		}
	})
}

func rejectThirteen(output *transform.Record) error {
	if string(output.Value) == "13" {
		output.Value = []byte(relaytest.RejectedValue)
	}
	return nil
}

func TestRejectionAbortsOnlyIfItsInputHasOtherOutputs(t *testing.T) {
	const transforms = "on_error: skip\ntransforms: [{split: items}, test]"
	for value, expectedAbortCount := range map[string]int64{`{"items":[13]}`: 0, `{"items":[2,13]}`: 1} {
		relaytest.Run(t, settings+transforms, func(f *relaytest.Fixture) {
			f.Step = rejectThirteen
			f.Destination.RejectsBeforeAppend.Store(true)
			f.Source.Append(0, `{"items":[1]}`, value, `{"items":[3]}`)
			f.Start()
			f.WaitForCommit()
			f.AssertValues(f.Destination, relaytest.Topic, "1", "3")
			stats := f.Relay.Stats()
			if stats.AbortedTransactions != expectedAbortCount || stats.Skipped.Records != 1 {
				f.Errorf("%q: %d aborts and %d skipped records, expected %d and 1",
					value, stats.AbortedTransactions, stats.Skipped.Records, expectedAbortCount)
			}
			if stats.Acknowledged.Records != 2 {
				f.Errorf("%q: %d acknowledged records, expected 2", value, stats.Acknowledged.Records)
			}
		})
	}
}
