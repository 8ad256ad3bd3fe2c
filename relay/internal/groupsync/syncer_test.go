package groupsync_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/kafkafake"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/relay/internal/relaytest"
	"github.com/kafkarelay/kafka-relay/relay/status"
	"github.com/kafkarelay/kafka-relay/transform"
)

// startWithShiftedCopy relays 20 records, whose destination offsets are 5 higher.
func startWithShiftedCopy(f *relaytest.Fixture) {
	f.Start()
	f.WaitUntil("the partitions are assigned", func() bool { return len(f.Relay.Stats().Partitions) > 0 })
	f.Destination.Append(0, slices.Repeat([]string{relaytest.Gap}, 5)...)
	f.Source.Append(0, relaytest.Sequence(0, 20)...)
	f.WaitForCommit()
}

func TestOwnCommitsFollowTheGroupInBothDirectionsAndAreClamped(t *testing.T) {
	relaytest.Run(t, syncSettings, func(f *relaytest.Fixture) {
		startWithShiftedCopy(f)
		if f.Logs.FilterMessageSnippet(logevent.NoGroupSelected).Len() != 1 {
			f.Errorf("the log is %v, expected one warning", f.Logs.All())
		}
		commitOffset(f.Source, "other", 7)
		commitOffset(f.Source, group, 12)
		assertOffsetAfterInterval(f, 17)
		synced := assertState(f, status.GroupSynced)
		if synced.Age > interval {
			f.Errorf("the sync age is %s", synced.Age)
		}
		commitOffset(f.Source, group, 3)
		assertOffsetAfterInterval(f, 8)

		f.Destination.SetFault(getPartition(), relaytest.Fault{Delay: time.Hour})
		f.Source.Append(0, relaytest.Sequence(20, 30)...)
		commitOffset(f.Source, group, 28)
		assertOffsetAfterInterval(f, 25)
		f.Destination.SetFault(getPartition(), relaytest.Fault{})
		f.WaitForCommit()
		assertOffsetAfterInterval(f, 33)

		if fetchOffset(f, f.Destination, "other") != noOffset {
			f.Error("a group that sync.groups does not select has a commit on the destination")
		}
	})
}

func TestAGroupThatConsumesOnTheDestinationIsOnlyMovedForwardAndOnlyWithoutMembers(t *testing.T) {
	relaytest.Run(t, syncSettings, func(f *relaytest.Fixture) {
		startWithShiftedCopy(f)
		commitOffset(f.Destination, group, 15)
		commitOffset(f.Source, group, 2)
		assertOffsetAfterInterval(f, 15)
		assertState(f, status.GroupAhead)

		f.Destination.SetMemberCount(group, 1)
		commitOffset(f.Source, group, 18)
		time.Sleep(time.Minute)
		assertOffsetAfterInterval(f, 15)
		synced := assertState(f, status.GroupHasMembers)
		if synced.Age < time.Minute {
			f.Errorf("the sync age is %s", synced.Age)
		}
		if f.Logs.FilterMessage(logevent.GroupNotSynced).Len() != 1 {
			f.Errorf("the log is %v, expected one warning", f.Logs.All())
		}
		f.Destination.SetMemberCount(group, 0)
		assertOffsetAfterInterval(f, 23)
		assertState(f, status.GroupSynced)
	})
}

func TestATranslationIsRaisedToTheLogStartOffset(t *testing.T) {
	relaytest.Run(t, syncSettings, func(f *relaytest.Fixture) {
		startWithShiftedCopy(f)
		f.Destination.SetPartition(getPartition(),
			kafkafake.PartitionState{LogStartOffset: 10, LastStableOffset: 25, HighWatermark: 25})
		commitOffset(f.Source, group, 2)
		assertOffsetAfterInterval(f, 10)
	})
}

func TestAnIdlePartitionGetsAnAnchorWhenSyncIsAddedLater(t *testing.T) {
	relaytest.Run(t, syncSettings, func(f *relaytest.Fixture) {
		var settings config.Sync
		f.EditConfig(func(cfg *config.Config) {
			settings = cfg.Sync
			cfg.Sync = config.Sync{}
		})
		startWithShiftedCopy(f)
		stopRelay(f)
		names, _ := syncstate.ListTopics(f.Context(), f.Destination)
		if len(names) > 0 {
			f.Errorf("without sync, the destination has %v", names)
		}
		f.EditConfig(func(cfg *config.Config) { cfg.Sync = settings })
		commitOffset(f.Source, group, 20)
		f.Start()
		assertOffsetAfterInterval(f, 25)

		f.Destination.Append(0, "written by a producer that has moved")
		time.Sleep(interval)
		assertOffsetAfterInterval(f, 25)
		commitOffset(f.Source, group, 19) // its copy is not in the map
		assertOffsetAfterInterval(f, 0)
	})
}

func TestAnIdleRelayWritesNoState(t *testing.T) {
	runPerGuarantee(t, syncSettings, func(f *relaytest.Fixture) {
		startWithShiftedCopy(f)
		commitOffset(f.Source, group, 12)
		time.Sleep(2 * interval)
		statePartition := kafka.TopicPartition{Topic: syncstate.FormatTopicName(relaytest.Group)}
		before, _ := f.Destination.ListHighWatermarks(f.Context(), []kafka.TopicPartition{statePartition})
		time.Sleep(5 * interval)
		after, _ := f.Destination.ListHighWatermarks(f.Context(), []kafka.TopicPartition{statePartition})
		if before[statePartition] == 0 || after[statePartition] != before[statePartition] {
			f.Errorf("the end of the state topic has moved from %v to %v", before, after)
		}
	})
}

func TestTheLastOffsetsAreCommittedAfterTheSourceIsLost(t *testing.T) {
	relaytest.Run(t, syncSettings, func(f *relaytest.Fixture) {
		startWithShiftedCopy(f)
		commitOffset(f.Source, group, 30)
		assertOffsetAfterInterval(f, 25)

		f.Source.SetError("ListGroupNames", errors.New("the source is down"))
		f.Source.Append(0, relaytest.Sequence(20, 30)...)
		f.WaitForCommit()
		f.Member().Rebalance(kafka.RebalanceListener.OnPartitionsLost)
		assertOffsetAfterInterval(f, 35)
		time.Sleep(time.Minute)
		synced := assertState(f, status.GroupFailing)
		if synced.Age < time.Minute || f.Relay.Stats().GroupSync.Problem == "" {
			f.Errorf("the sync is %+v", f.Relay.Stats().GroupSync)
		}
	})
}

func TestRunsSurviveAnOutageOfTheStateTopic(t *testing.T) {
	relaytest.Run(t, syncSettings, func(f *relaytest.Fixture) {
		startWithShiftedCopy(f)
		time.Sleep(interval)
		statePartition := kafka.TopicPartition{Topic: syncstate.FormatTopicName(relaytest.Group)}
		f.Destination.SetFault(statePartition, relaytest.Fault{Err: errors.New("not enough replicas")})
		f.Source.Append(0, relaytest.Sequence(20, 30)...)
		commitOffset(f.Source, group, 25)
		f.WaitUntil("the sync fails", func() bool { return f.Relay.Stats().GroupSync.Problem != "" })
		f.Destination.SetFault(statePartition, relaytest.Fault{})
		f.WaitUntil("the sync resumes", func() bool { return f.Relay.Stats().GroupSync.Problem == "" })
		assertOffsetAfterInterval(f, 30)
	})
}

func TestAReloadKeepsTheOffsetMap(t *testing.T) {
	relaytest.Run(t, syncSettings, func(f *relaytest.Fixture) {
		service := f.StartService()
		for round := range 3 {
			f.Source.Append(0, relaytest.Sequence(10*round, 10*round+10)...)
			f.WaitForCommit()
			if err := <-f.StartReload(service, nil).Result; err != nil {
				f.Fatal(err)
			}
		}
		commitOffset(f.Source, group, 17)
		assertOffsetAfterInterval(f, 17)
	})
}

func TestARecreatedSourceTopicGetsANewOffsetMap(t *testing.T) {
	relaytest.Run(t, syncSettings, func(f *relaytest.Fixture) {
		startWithShiftedCopy(f)
		commitOffset(f.Source, group, 12)
		assertOffsetAfterInterval(f, 17)
		f.Source.RecreateTopic()
		f.WaitUntil("the relay has restarted its readers", func() bool { return f.Relay.Stats().AssignmentCount > 1 })
		f.Source.Append(0, relaytest.Sequence(0, 30)...)
		commitOffset(f.Source, group, 2)
		f.WaitForCommit()
		assertOffsetAfterInterval(f, 27)
	})
}

func TestARecreatedDestinationTopicGetsNoOffsetOfItsPredecessor(t *testing.T) {
	relaytest.Run(t, syncSettings, func(f *relaytest.Fixture) {
		startWithShiftedCopy(f)
		commitOffset(f.Source, group, 12)
		assertOffsetAfterInterval(f, 17)
		f.Destination.RecreateTopic()
		assertOffsetAfterInterval(f, noOffset)
		_ = f.Stop() // it may have noticed the deletion

		f.Destination.Append(0, slices.Repeat([]string{relaytest.Gap}, 40)...)
		f.Source.Append(0, relaytest.Sequence(20, 30)...)
		f.Start()
		f.WaitForCommit()
		assertOffsetAfterInterval(f, 0)
		commitOffset(f.Source, group, 22)
		assertOffsetAfterInterval(f, 42)
	})
}

func dropPrefix(prefix string) transform.Func {
	return func(record *transform.Record) error {
		if strings.HasPrefix(string(record.Value), prefix) {
			record.Drop()
		}
		return nil
	}
}

// assertOffsetAfterBothRelays allows for a round of the opposite relay first.
func assertOffsetAfterBothRelays(f *relaytest.Fixture, expected int64) {
	f.Helper()
	time.Sleep(2 * interval)
	assertOffsetAfterInterval(f, expected)
}

func TestTwoWayTranslatesBothTheCopiesAndTheOriginals(t *testing.T) {
	relaytest.Run(t, syncSettings+"two_way: true\ntransforms: [test]", func(f *relaytest.Fixture) {
		// The clusters store no headers, so a step replaces the loop filter.
		f.Step = dropPrefix("west")
		reverse := f.Reverse()
		reverse.Step = dropPrefix("east")
		f.Source.Append(0, "east0", "east1")
		commitOffset(f.Source, group, 1)
		f.Start()
		assertOffsetAfterBothRelays(f, noOffset)
		assertState(f, status.GroupFailing)

		reverse.Start()
		reverse.WaitForCommit()
		assertOffsetAfterBothRelays(f, 1)

		// The clusters get the next records in different orders.
		f.Source.SetFault(getPartition(), relaytest.Fault{Delay: time.Hour})
		f.Destination.Append(0, "west0")
		f.Source.Append(0, "east2")
		commitOffset(f.Source, group, 3)
		assertOffsetAfterBothRelays(f, 2)
		f.Source.SetFault(getPartition(), relaytest.Fault{})
		f.Destination.Append(0, "west1", "west2", "west3")
		time.Sleep(interval)
		f.AssertValues(f.Source, relaytest.Topic, "east0", "east1", "east2", "west0", "west1", "west2", "west3")
		f.AssertValues(f.Destination, relaytest.Topic, "east0", "east1", "west0", "east2", "west1", "west2", "west3")
		assertOffsetAfterBothRelays(f, 2)
		for _, offset := range []int64{4, 6, 7, 1} {
			commitOffset(f.Source, group, offset)
			assertOffsetAfterBothRelays(f, offset)
			if fetchOffset(f, f.Source, group) != offset || len(reverse.Relay.Stats().GroupSync.Groups) > 0 {
				f.Fatalf("the translation of offset %d was copied back", offset)
			}
		}

		commitOffset(f.Destination, group, 5) // the group has moved
		assertOffsetAfterBothRelays(reverse, 5)
		assertOffsetAfterBothRelays(f, 5)
	})
}

func TestAFailbackMovesGroupsBackAndPastTheUnreplicatedTail(t *testing.T) {
	runPerGuarantee(t, syncSettings, func(f *relaytest.Fixture) {
		commitOffset(f.Source, group, 0)
		startWithShiftedCopy(f)
		stopRelay(f)
		f.Source.Append(0, "tail0", "tail1")
		fenceOffset := int64(len(f.Destination.ListValues(relaytest.Topic, 0)))
		topics, _ := f.Destination.DescribeTopics(f.Context(), []string{relaytest.Topic})
		f.Destination.State.Write(f, relaytest.Group, syncstate.PutFence(syncstate.Fence{
			Epoch:      1,
			Time:       time.Now(),
			TopicIDs:   map[string]string{relaytest.Topic: topics[relaytest.Topic].ID},
			EndOffsets: syncstate.TopicOffsets{relaytest.Topic: {fenceOffset, 0}},
		}))
		// One relay copies back for two, and its start has the higher of their epochs.
		f.Destination.State.Write(f, "second-relay", syncstate.PutFence(syncstate.Fence{
			Epoch:      2,
			TopicIDs:   map[string]string{relaytest.Topic: topics[relaytest.Topic].ID},
			EndOffsets: syncstate.TopicOffsets{relaytest.Topic: {fenceOffset, 0}},
		}))

		reverse := f.Reverse()
		reverse.EditConfig(func(cfg *config.Config) { cfg.Source.Start = config.Start{Failover: true} })
		reverse.Start()
		assertReceived := func(offset int64, expected ...string) {
			f.Helper()
			commitOffset(f.Destination, group, offset)
			time.Sleep(2 * interval)
			actual := listValuesFrom(f.Source, fetchOffset(f, f.Source, group))
			if !slices.Equal(actual, expected) {
				f.Errorf("a group at %d receives %q after the failback, expected %q", offset, actual, expected)
			}
		}
		copies := f.Destination.ListValues(relaytest.Topic, 0)
		assertReceived(int64(slices.Index(copies, "18")), "18", "19", "tail0", "tail1")
		assertReceived(int64(slices.Index(copies, "19")) + 1) // below a transaction marker, if there is one
		f.Destination.Append(0, "new0", "new1", "new2")
		assertReceived(fenceOffset, "new0", "new1", "new2")
		assertReceived(fenceOffset+2, "new2")
	})
}

func TestACommitIsNotLoweredWhileTheLogStartOffsetIsUnknown(t *testing.T) {
	relaytest.Run(t, syncSettings, func(f *relaytest.Fixture) {
		startWithShiftedCopy(f)
		f.Destination.SetPartition(getPartition(),
			kafkafake.PartitionState{LogStartOffset: 10, LastStableOffset: 25, HighWatermark: 25})
		commitOffset(f.Source, group, 2)
		assertOffsetAfterInterval(f, 10)

		f.Destination.SetError("ListLogStartOffsets", errors.New("a broker does not respond"))
		assertOffsetAfterInterval(f, 10)
		assertState(f, status.GroupFailing)
		commitOffset(f.Source, group, 12)
		assertOffsetAfterInterval(f, 17)
		assertState(f, status.GroupSynced)
	})
}

// startWithPauseAt starts a relay whose step fails the record with pauseValue.
func startWithPauseAt(f *relaytest.Fixture, pauseValue string) {
	f.Step = func(record *transform.Record) error {
		if string(record.Value) == pauseValue {
			return errors.New("the record is invalid")
		}
		return nil
	}
	f.Start()
	time.Sleep(2 * interval)
}

func TestAPartialRecopySkipsNoEarlierCopy(t *testing.T) {
	for name, stopAfterFirstCopy := range map[string]func(*relaytest.Fixture){
		"offset reset": func(f *relaytest.Fixture) {
			f.WaitForCommit()
			stopRelay(f)
			commitOffset(f.Source, relaytest.Group, 20)
		},
		"lost commit": func(f *relaytest.Fixture) {
			f.Member().IsFenced.Store(true)
			time.Sleep(interval)
			_ = f.Stop()
		},
	} {
		t.Run(name, func(t *testing.T) {
			relaytest.Run(t, syncSettings+"transforms: [test]\non_error: pause", func(f *relaytest.Fixture) {
				f.Step = func(*transform.Record) error { return nil }
				startWithShiftedCopy(f)
				commitOffset(f.Source, group, 22)
				f.Source.Append(0, relaytest.Sequence(20, 30)...)
				stopAfterFirstCopy(f)

				startWithPauseAt(f, "25")
				received := listValuesFrom(f.Destination, fetchOffset(f, f.Destination, group))
				expected := slices.Concat(relaytest.Sequence(20, 30), relaytest.Sequence(20, 25))
				if !slices.Equal(received, expected) {
					f.Fatalf("the group receives %q, expected %q", received, expected)
				}
				stopRelay(f)

				startWithPauseAt(f, "none")
				assertOffsetAfterInterval(f, 37)
			})
		})
	}
}
