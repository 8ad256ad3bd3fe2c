package relay_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/internal/relaytest"
)

const oppositeGroup = "opposite"

func firstPartition() kafka.TopicPartition { return kafka.TopicPartition{Topic: relaytest.Topic} }

func findTopicID(f *relaytest.Fixture, cluster *relaytest.Cluster) string {
	found, err := cluster.DescribeTopics(f.Context(), []string{relaytest.Topic})
	kafkatest.RequireNoError(f, err)
	return found[relaytest.Topic].ID
}

// fenceOpposite stores on the source the state of a relay from the destination, which has delivered partition 0 up to
// delivered, and is fenced at the source's current ends.
func fenceOpposite(f *relaytest.Fixture, epoch, delivered int64) {
	fence := syncstate.Fence{
		Epoch: epoch, TopicIDs: map[string]string{relaytest.Topic: findTopicID(f, f.Source)},
		EndOffsets: syncstate.TopicOffsets{relaytest.Topic: {int64(len(f.Source.ListValues(relaytest.Topic, 0)))}},
	}
	f.Source.State.Write(f, oppositeGroup, syncstate.PutFence(fence), syncstate.PutPartition(syncstate.Partition{
		Topic: relaytest.Topic, TopicID: findTopicID(f, f.Destination), SourceCluster: f.Destination.Cluster.ID,
		DestinationTopic: relaytest.Topic, DestinationTopicID: fence.TopicIDs[relaytest.Topic],
		DestinationCluster: f.Source.Cluster.ID, Committed: delivered, Delivered: delivered,
	}))
	f.EditConfig(func(cfg *config.Config) { cfg.Source.Start = config.Start{Failover: true} })
}

func assertConfigError(f *relaytest.Fixture) {
	f.Helper()
	f.Start()
	err := f.Wait()
	if _, ok := errors.AsType[topics.ConfigError](err); !ok {
		f.Errorf("Run returned %v, expected a ConfigError", err)
	}
}

func relayAndStop(f *relaytest.Fixture) {
	f.Helper()
	f.Start()
	f.WaitForCommit()
	kafkatest.RequireNoError(f, f.Stop())
}

func TestFailbackCopiesOnlyNewRecordsAndReportsTheTailOnce(t *testing.T) {
	runWithStateTopic(t, "", func(f *relaytest.Fixture) {
		// The standby's topic was expanded after the failover.
		f.Destination.PutTopic(kafka.Topic{Name: relaytest.Topic, PartitionCount: 1}, nil)
		f.Destination.Append(0, "a", "b", "tail")
		f.Source.Append(0, "a", "b")
		fenceOpposite(f, 1, 2)
		f.Source.Append(0, "new")
		f.Source.Append(1, "in a new partition")
		relayAndStop(f)
		loggedCount := f.Logs.FilterMessage(logevent.UnreplicatedTail).Len()

		f.Source.Append(0, "newer")
		relayAndStop(f)
		f.AssertValues(f.Destination, relaytest.Topic, "a", "b", "tail", "new", "newer")
		values := f.Destination.ListValues(relaytest.Topic, 1)
		if len(values) != 1 {
			f.Errorf("the new partition has %q", values)
		}
		loggedCount += f.Logs.FilterMessage(logevent.UnreplicatedTail).Len()
		tails := f.Destination.State.Read(f, relaytest.Group).Start().Tails
		expected := []syncstate.Tail{{Topic: relaytest.Topic, FirstOffset: 2, EndOffset: 3}}
		if !slices.Equal(tails, expected) || loggedCount != 1 {
			f.Errorf("tails = %+v, logged %d times; expected %+v, once", tails, loggedCount, expected)
		}
	})
}

func TestLaterFenceSupersedesTheOwnFenceAndTheStaleOffsets(t *testing.T) {
	runWithStateTopic(t, "", func(f *relaytest.Fixture) {
		f.Source.Append(0, "a")
		relayAndStop(f)
		writeFence(f, syncstate.Fence{Epoch: 1})
		f.Source.Append(0, "tail", "copied back")
		f.Destination.Append(0, "copied back")

		fenceOpposite(f, 1, 2) // not later than its own
		f.Start()
		time.Sleep(time.Minute)
		if !f.Relay.Health().IsFenced {
			f.Fatal("an opposite fence of the same epoch has superseded the relay's own")
		}
		f.Source.State.Write(f, oppositeGroup, syncstate.PutFence(syncstate.Fence{Epoch: 1, IsLifted: true}))
		time.Sleep(time.Minute)
		if f.Logs.FilterMessage(logevent.CannotSupersedeFence).Len() > 0 {
			f.Error("the relay warns while the opposite relay is copying back")
		}
		fenceOpposite(f, 2, 2)
		f.Source.Append(0, "new")
		f.WaitForCommit()
		f.AssertValues(f.Destination, relaytest.Topic, "a", "copied back", "new")

		writeFence(f, syncstate.Fence{Epoch: f.Destination.State.Read(f, relaytest.Group).NextEpoch()})
		if err := f.Wait(); !errors.Is(err, syncstate.ErrFenced) {
			f.Fatalf("Run returned %v, expected ErrFenced", err)
		}

		// The next failback comes after both groups' offsets have expired.
		f.Source.Append(0, "second tail")
		f.Source.ExpireOffsets()
		f.Destination.ExpireOffsets()
		fenceOpposite(f, 4, 3)
		f.Source.Append(0, "newest")
		relayAndStop(f)
		f.AssertValues(f.Destination, relaytest.Topic, "a", "copied back", "new", "newest")
	})
}

func TestFailbackCopiesATopicThatWasRecreatedSinceTheFence(t *testing.T) {
	relaytest.Run(t, relaytest.SingleDestination, func(f *relaytest.Fixture) {
		f.Destination.PutTopic(kafka.Topic{Name: relaytest.Topic, PartitionCount: relaytest.PartitionCount}, nil)
		f.Source.Append(0, "a")
		fenceOpposite(f, 1, 0)
		f.Source.PutTopic(kafka.Topic{Name: relaytest.Topic, PartitionCount: relaytest.PartitionCount}, nil)
		relayAndStop(f)
		f.AssertValues(f.Destination, relaytest.Topic, "a")
	})
}

func TestFailbackWithAMistypedGroupDoesNotBypassTheFence(t *testing.T) {
	runWithStateTopic(t, "", func(f *relaytest.Fixture) {
		f.Destination.PutTopic(kafka.Topic{Name: relaytest.Topic, PartitionCount: relaytest.PartitionCount}, nil)
		fenceOpposite(f, 1, 0)
		f.Source.Append(0, "replicated", "stale")
		f.Destination.Append(0, "replicated", "newer")
		state := syncstate.Partition{
			Topic: relaytest.Topic, SourceCluster: f.Source.Cluster.ID, DestinationTopic: relaytest.Topic, Epoch: 1,
		}
		f.Destination.State.Write(f, "correct", syncstate.PutStart(syncstate.Start{Epoch: 1}),
			syncstate.PutPartition(state), syncstate.PutFence(syncstate.Fence{Epoch: 2}))
		f.EditConfig(func(cfg *config.Config) { cfg.StopAtEnd = true })
		assertConfigError(f)
		f.AssertValues(f.Destination, relaytest.Topic, "replicated", "newer")
	})
}

func TestFailbackIgnoresTheStatesOfOtherTopicsAndClusters(t *testing.T) {
	relaytest.Run(t, stateTopicSettings, func(f *relaytest.Fixture) {
		f.Destination.PutTopic(kafka.Topic{Name: relaytest.Topic, PartitionCount: relaytest.PartitionCount}, nil)
		f.Source.Append(0, "replicated")
		fenceOpposite(f, 1, 0)
		f.Source.Append(0, "new")
		ofReplacedCluster := syncstate.PutPartition(syncstate.Partition{
			Topic: relaytest.Topic, Index: 1, SourceCluster: "replaced", DestinationTopic: relaytest.Topic,
		})
		f.Source.State.Write(f, oppositeGroup, ofReplacedCluster)
		f.Destination.State.Write(f, "other", ofReplacedCluster, syncstate.PutPartition(syncstate.Partition{
			Topic: "other", SourceCluster: f.Source.Cluster.ID, DestinationTopic: "other",
		}))
		relayAndStop(f)
		f.AssertValues(f.Destination, relaytest.Topic, "new")
	})
}

func TestFailbackDoesNotStartAtAFenceThatWasLiftedDuringItsStartup(t *testing.T) {
	runWithStateTopic(t, "", func(f *relaytest.Fixture) {
		f.Destination.PutTopic(kafka.Topic{Name: relaytest.Topic, PartitionCount: relaytest.PartitionCount}, nil)
		fenceOpposite(f, 1, 0)
		f.Source.Append(0, "copied by the opposite relay")
		f.EditConfig(func(cfg *config.Config) { cfg.StopAtEnd = true })
		f.Destination.SetError("CreateTopics", errors.New("unreachable"))
		time.AfterFunc(10*time.Second, func() {
			f.Source.State.Write(f, oppositeGroup, syncstate.PutFence(syncstate.Fence{Epoch: 1, IsLifted: true}))
			f.Destination.SetError("CreateTopics", nil)
		})
		assertConfigError(f)
		f.AssertValues(f.Destination, relaytest.Topic)
	})
}

func TestFailbackNeedsACompleteFence(t *testing.T) {
	relaytest.Run(t, stateTopicSettings, func(f *relaytest.Fixture) {
		f.Destination.PutTopic(kafka.Topic{Name: relaytest.Topic, PartitionCount: relaytest.PartitionCount}, nil)
		f.Source.Append(0, "a")
		f.EditConfig(func(cfg *config.Config) { cfg.Source.Start = config.Start{Failover: true} })
		assertConfigError(f)

		fenceOpposite(f, 1, 0)
		f.Source.State.Write(f, oppositeGroup, syncstate.PutFence(syncstate.Fence{Epoch: 1, IsLifted: true}))
		assertConfigError(f)

		f.Source.State.Write(f, oppositeGroup, syncstate.PutFence(syncstate.Fence{Epoch: 2}))
		f.Start()
		time.Sleep(time.Minute)
		fenceOpposite(f, 2, 0)
		f.Source.Append(0, "new")
		f.WaitForCommit()
		kafkatest.RequireNoError(f, f.Stop())
		f.AssertValues(f.Destination, relaytest.Topic, "new")
	})
}

func TestRelayResumesFromTheStateTopicAfterItsOffsetsHaveExpired(t *testing.T) {
	runWithStateTopic(t, "", func(f *relaytest.Fixture) {
		f.Source.Append(0, "a", "b")
		relayAndStop(f)
		f.Source.ExpireOffsets()
		f.Destination.ExpireOffsets()
		f.Source.Append(0, "c")
		relayAndStop(f)
		f.AssertValues(f.Destination, relaytest.Topic, "a", "b", "c")
	})
}

func TestStoredProgressThatIsOlderThanTheLastCommit(t *testing.T) {
	runWithStateTopic(t, "", func(f *relaytest.Fixture) {
		f.Source.Append(0, "a")
		relayAndStop(f)
		stale := *f.Destination.State.Read(f, relaytest.Group).FindPartition(firstPartition())
		f.Source.Append(0, "b", "c")
		relayAndStop(f)
		f.Destination.State.Write(f, relaytest.Group, syncstate.PutPartition(stale)) // as after a crash
		f.Source.ExpireOffsets()
		f.Destination.ExpireOffsets()
		if f.Relay.Stats().Config.Guarantee == config.ExactlyOnce {
			assertConfigError(f)
			f.AssertValues(f.Destination, relaytest.Topic, "a", "b", "c")
			return
		}
		relayAndStop(f)
		f.AssertValues(f.Destination, relaytest.Topic, "a", "b", "c", "b", "c")
	})
}

func TestStoredProgressDoesNotApplyToARecreatedSourceTopic(t *testing.T) {
	relaytest.Run(t, stateTopicSettings, func(f *relaytest.Fixture) {
		f.Source.Append(0, "a")
		relayAndStop(f)
		f.Source.DeleteTopic(relaytest.Topic)
		f.Source.PutTopic(kafka.Topic{Name: relaytest.Topic, PartitionCount: relaytest.PartitionCount}, nil)
		assertConfigError(f) // as for any new group whose destination topic has records
	})
}

func TestFailbackRejectsACommittedOffsetThatTheSourceHasLost(t *testing.T) {
	relaytest.Run(t, stateTopicSettings, func(f *relaytest.Fixture) {
		f.Source.Append(0, "a", "b")
		fenceOpposite(f, 2, 0)
		f.Source.Append(0, "new")
		// Before its crash, the source had a third record, which the relay had committed.
		f.Destination.PutTopic(kafka.Topic{Name: relaytest.Topic, PartitionCount: relaytest.PartitionCount}, nil)
		f.Source.CommitOffsets(relaytest.Group, kafka.CommittedOffsets{
			firstPartition(): {Position: kafka.NewPosition(3)},
		})
		f.Destination.State.Write(f, relaytest.Group, syncstate.PutPartition(syncstate.Partition{
			Topic: relaytest.Topic, TopicID: findTopicID(f, f.Source), Committed: 3,
		}))
		f.EditConfig(func(cfg *config.Config) { cfg.StopAtEnd = true })
		assertConfigError(f)

		f.Source.ExpireOffsets()
		f.EditConfig(func(cfg *config.Config) { cfg.StopAtEnd = false })
		relayAndStop(f)
		f.AssertValues(f.Destination, relaytest.Topic, "new")
	})
}
