package relay_test

import (
	"errors"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/relay/internal/relaytest"
)

const stateTopicSettings = relaytest.SingleDestination + "sync: {groups: [billing], interval: 1s}\n"

const deadLetterSettings = "on_error: dead_letter\n" +
	"dead_letter: {cluster: destination, topic: " + relaytest.DeadLetterTopic + "}\n"

func runWithStateTopic(t *testing.T, settings string, test func(*relaytest.Fixture)) {
	t.Helper()
	for _, guarantee := range []string{"at_least_once", "exactly_once"} {
		t.Run(guarantee, func(t *testing.T) {
			relaytest.Run(t, stateTopicSettings+"guarantee: "+guarantee+"\n"+settings, test)
		})
	}
}

func writeFence(f *relaytest.Fixture, fence syncstate.Fence) {
	f.Destination.State.Write(f, relaytest.Group, syncstate.PutFence(fence))
}

func TestRelayThatWasCutOffWritesNothingAfterTheFence(t *testing.T) {
	runWithStateTopic(t, deadLetterSettings, func(f *relaytest.Fixture) {
		service := f.StartService()
		f.Source.Append(0, "old")
		f.WaitForCommit()

		f.Destination.Paused.Store(true)
		f.Destination.SetError("ListHighWatermarks", errors.New("unreachable"))
		f.Source.Append(0, relaytest.Sequence(0, 10)...) // some in flight, and the rest queued
		f.Source.Append(1, relaytest.RejectedValue)
		writeFence(f, syncstate.Fence{Epoch: 1})
		time.Sleep(syncstate.LeaseDuration + time.Millisecond)

		// Writes succeed again before the relay can read the fence.
		f.Destination.Paused.Store(false)
		time.Sleep(time.Minute)
		health := service.Health()
		if health.IsFenced || len(health.StuckReasons) == 0 {
			f.Errorf("health without a lease = %+v, expected stuck", health)
		}
		f.Destination.SetError("ListHighWatermarks", nil)
		f.WaitUntil(
			"the fenced run has ended",
			func() bool { return f.Logs.FilterMessage(logevent.FencedRunEnded).Len() > 0 },
		)
		time.Sleep(time.Minute)
		health = service.Health()
		if !health.IsFenced || len(health.ReadinessErrors()) != 1 {
			f.Errorf("health = %+v, expected fenced and not ready", health)
		}
		f.AssertValues(f.Destination, relaytest.Topic, "old")
		f.AssertValues(f.Destination, relaytest.DeadLetterTopic)

		writeFence(f, syncstate.Fence{Epoch: 1, IsLifted: true})
		f.WaitForCommit()
		f.AssertValues(f.Destination, relaytest.Topic, append([]string{"old"}, relaytest.Sequence(0, 10)...)...)
		f.AssertValues(f.Destination, relaytest.DeadLetterTopic, relaytest.RejectedValue)
		kafkatest.RequireNoError(f, f.Stop())
	})
}

func TestDeadLetterInFlightIsNotWrittenAfterTheLease(t *testing.T) {
	runWithStateTopic(t, deadLetterSettings+"transforms: [{mask: email}]", func(f *relaytest.Fixture) {
		f.Start()
		f.Source.Append(0, `{"email":"a"}`)
		f.WaitForCommit()
		f.Destination.Paused.Store(true)
		f.Destination.SetError("ListHighWatermarks", errors.New("unreachable"))
		f.Source.Append(0, "not JSON")
		f.WaitUntil("the record is read", func() bool { return f.Relay.Stats().Read.Records > 1 })
		writeFence(f, syncstate.Fence{Epoch: 1})
		time.Sleep(syncstate.LeaseDuration + time.Millisecond)
		f.Destination.Paused.Store(false)
		time.Sleep(time.Minute)
		f.Destination.SetError("ListHighWatermarks", nil)
		if err := f.Wait(); !errors.Is(err, syncstate.ErrFenced) {
			f.Errorf("Run returned %v, expected ErrFenced", err)
		}
		f.AssertValues(f.Destination, relaytest.DeadLetterTopic)
	})
}

func TestRelayThatSeesTheFenceDrainsWithinTheLease(t *testing.T) {
	runWithStateTopic(t, "", func(f *relaytest.Fixture) {
		const recordCount = 300
		f.Source.FetchDelay.Store(int64(200 * time.Millisecond))
		f.Destination.SetFault(firstPartition(), relaytest.Fault{Delay: 300 * time.Millisecond})
		f.Source.Append(0, relaytest.Sequence(0, recordCount)...)
		f.StartService()
		f.WaitUntil("records have arrived", func() bool { return f.CommittedOffset(0) > 0 })
		writeFence(f, syncstate.Fence{Epoch: 1})
		time.Sleep(syncstate.LeaseDuration)
		arrivedCount := len(f.Destination.ListValues(relaytest.Topic, 0))
		state := f.Destination.State.Read(f, relaytest.Group).FindPartition(firstPartition())
		if arrivedCount == recordCount || state == nil || state.Delivered != int64(arrivedCount) {
			f.Fatalf("%d of %d records have arrived, and the state is %+v", arrivedCount, recordCount, state)
		}
		time.Sleep(time.Minute)
		f.AssertValues(f.Destination, relaytest.Topic, relaytest.Sequence(0, arrivedCount)...)

		writeFence(f, syncstate.Fence{Epoch: 1, IsLifted: true})
		f.WaitForCommit()
		f.AssertValues(f.Destination, relaytest.Topic, relaytest.Sequence(0, recordCount)...)
		kafkatest.RequireNoError(f, f.Stop())
	})
}

func TestRelayThatStartsAfterTheFenceChangesNothing(t *testing.T) {
	runWithStateTopic(t, "", func(f *relaytest.Fixture) {
		writeFence(f, syncstate.Fence{Epoch: 1})
		f.Source.Append(0, "stale")
		f.Source.SetError("DescribeCluster", errors.New("unreachable"))
		service := f.StartService()
		f.WaitUntil("it is fenced although its source is down", func() bool { return service.Health().IsFenced })
		f.Source.SetError("DescribeCluster", nil)
		time.Sleep(time.Minute)
		names, _ := f.Destination.ListTopicNames(f.Context())
		if len(names) != 1 {
			f.Errorf("the destination has the topics %q, expected only the state topic", names)
		}
		kafkatest.RequireNoError(f, f.Stop())

		f.EditConfig(func(cfg *config.Config) { cfg.StopAtEnd = true })
		f.StartService()
		if err := f.Wait(); !errors.Is(err, syncstate.ErrFenced) {
			f.Errorf("a run under stop_at_end returned %v, expected ErrFenced", err)
		}
	})
}
