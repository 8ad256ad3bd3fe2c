package failover_test

import (
	"context"
	"errors"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/command"
	"github.com/kafkarelay/kafka-relay/internal/command/failover"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/kafkafake"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/offsetmap"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/syncstate/statetest"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

const relayGroup, consumerGroup = "relay", "billing"

type fixture struct {
	*testing.T
	config              config.Config
	source, destination *kafkafake.Admin
	sourceState, state  *statetest.Topics
	progress            syncstate.Partition
}

// runWithStandby starts from a relay that has copied source offsets 100 to 109 of orders[0] to offsets 0 to 9.
// The destination topic "recent" has no state yet, and "unrelated" is not relayed.
func runWithStandby(t *testing.T, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, config: config.Default()}
		f.config.Source.Group = relayGroup
		f.config.Source.Topics = []string{"orders", "recent"}
		f.config.Sync.Groups = []string{consumerGroup}
		f.source, f.destination = kafkafake.NewAdmin("a", relayGroup), kafkafake.NewAdmin("b", relayGroup)
		f.sourceState, f.state = statetest.New(f.source), statetest.New(f.destination)
		f.source.SetError("DescribeCluster", errors.New("unreachable"))
		orders := f.destination.PutTopic(kafka.Topic{Name: "orders", PartitionCount: 1}, nil)
		f.destination.PutTopic(kafka.Topic{Name: "recent", PartitionCount: 1}, nil)
		f.destination.PutTopic(kafka.Topic{Name: "unrelated", PartitionCount: 1}, nil)
		f.setEnd("orders", 10)
		f.setEnd("recent", 3)
		f.progress = syncstate.Partition{
			Topic: "orders", SourceCluster: "a", DestinationTopic: "orders", DestinationTopicID: orders.ID,
			Committed: 110, Delivered: 110, Runs: offsetmap.Map{{Source: 100, Count: 10}},
			LastRecordTime: time.Unix(1_700_000_000, 0),
			Groups:         map[string]syncstate.GroupOffset{consumerGroup: {Source: 107, Destination: 7}},
		}
		f.state.Write(t, relayGroup, syncstate.PutPartition(f.progress))
		test(f)
	})
}

func (f *fixture) setEnd(topic string, end int64) {
	state := kafkafake.PartitionState{LastStableOffset: end, HighWatermark: end}
	f.destination.SetPartition(kafka.TopicPartition{Topic: topic}, state)
}

func (f *fixture) tryOpen() (*failover.Standby, error) {
	return failover.Open(f.Context(), &f.config, client.Factory{
		SourceAdmin:  func() (kafka.Admin, error) { return f.source, nil },
		StateFetcher: f.sourceState.OpenFetcher,
		Destinations: map[string]client.DestinationFactory{f.config.Destination.Name: {
			GroupAdmin:   func(string) (kafka.Admin, error) { return f.destination, nil },
			StateFetcher: f.state.OpenFetcher,
			Producer:     f.state.OpenProducer,
		}},
	}, zap.NewNop())
}

func (f *fixture) open() *failover.Standby {
	f.Helper()
	standby, err := f.tryOpen()
	kafkatest.RequireNoError(f, err)
	f.Cleanup(standby.Close)
	return standby
}

func (f *fixture) apply() *failover.Report {
	f.Helper()
	report, err := f.open().Apply(f.Context())
	kafkatest.RequireNoError(f, err)
	return report
}

func (f *fixture) readFence() *syncstate.Fence { return f.state.Read(f, relayGroup).Fence() }

func (f *fixture) assertEndOffsets(orders int64) {
	f.Helper()
	expected := syncstate.TopicOffsets{"orders": {orders}, "recent": {3}}
	if fence := f.readFence(); fence == nil || !reflect.DeepEqual(fence.EndOffsets, expected) {
		f.Errorf("fence = %+v, expected the end offsets %v", fence, expected)
	}
}

func (f *fixture) assertGroupOffset(expected int64) {
	f.Helper()
	partition := kafka.TopicPartition{Topic: "orders"}
	commits, _ := f.destination.Group(consumerGroup).
		FetchCommittedOffsets(f.Context(), []kafka.TopicPartition{partition})
	if commits[partition].Offset != expected {
		f.Errorf("the group is at offset %d, expected %d", commits[partition].Offset, expected)
	}
}

func TestPreviewChangesNothing(t *testing.T) {
	runWithStandby(t, func(f *fixture) {
		report, err := f.open().Preview(f.Context())
		kafkatest.RequireNoError(f, err)
		expected := []failover.Group{{
			Name: consumerGroup, ChangedCount: 1,
			Offsets: []failover.GroupOffset{{DestinationTopic: "orders", SourceOffset: 107, DestinationOffset: 7}},
		}}
		if !reflect.DeepEqual(report.Groups, expected) || report.IsApplied || f.readFence() != nil ||
			!report.Topics[0].LastRecordTime.Equal(f.progress.LastRecordTime) {
			f.Errorf("report = %+v, fence = %+v", report, f.readFence())
		}
		f.assertGroupOffset(0)
	})
}

func TestApplyIncludesWhatTheRelayWritesDuringItsLease(t *testing.T) {
	runWithStandby(t, func(f *fixture) {
		go func() {
			time.Sleep(syncstate.LeaseDuration)
			f.setEnd("orders", 12)
			f.progress.Groups[consumerGroup] = syncstate.GroupOffset{Source: 111, Destination: 11}
			f.state.Write(f, relayGroup, syncstate.PutPartition(f.progress))
		}()
		report := f.apply()
		if !report.IsApplied {
			f.Errorf("report = %+v", report)
		}
		f.assertEndOffsets(12)
		f.assertGroupOffset(11)
	})
}

func TestSecondApplyMovesNeitherTheFenceNorAGroupThatHasConsumed(t *testing.T) {
	runWithStandby(t, func(f *fixture) {
		f.apply()
		first := f.readFence()
		f.setEnd("orders", 20)
		f.destination.CommitOffsets(consumerGroup, kafka.CommittedOffsets{{Topic: "orders"}: command.NewCommit(15)})
		report := f.apply()
		if !report.IsApplied || !reflect.DeepEqual(f.readFence(), first) {
			f.Errorf("report = %+v, and the fence moved from %+v to %+v", report, first, f.readFence())
		}
		f.assertGroupOffset(15)
	})
}

func TestInterruptedApplyLeavesLaterRecordsAboveTheFence(t *testing.T) {
	runWithStandby(t, func(f *fixture) {
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		if _, err := f.open().Apply(ctx); err == nil {
			f.Fatal("the interrupted Apply succeeded")
		}
		begun := f.readFence()
		f.progress.Committed, f.progress.Runs[0].Count = 112, 12 // the relay's drain
		f.state.Write(f, relayGroup, syncstate.PutPartition(f.progress))
		f.setEnd("orders", 50) // applications
		f.setEnd("recent", 50)
		f.apply()
		f.assertEndOffsets(12)
		fence := f.readFence()
		if fence.Epoch != begun.Epoch || !fence.Time.Equal(begun.Time) {
			f.Errorf("the fence changed from %+v to %+v", begun, fence)
		}
	})
}

func TestApplyFencesDespiteAnOfflinePartitionAndAGroupWithMembers(t *testing.T) {
	runWithStandby(t, func(f *fixture) {
		f.destination.SetPartition(kafka.TopicPartition{Topic: "orders"}, kafkafake.PartitionState{IsOffline: true})
		f.destination.SetMemberCount(consumerGroup, 1)
		report := f.apply()
		if report.IsApplied || report.Groups[0].Problem == "" {
			f.Errorf("report = %+v, expected a problem", report)
		}
		f.assertEndOffsets(10)
		f.destination.SetMemberCount(consumerGroup, 0)
		f.apply()
		f.assertGroupOffset(7)
	})
}

func TestApplyAfterAFailbackIgnoresTheEarlierEpoch(t *testing.T) {
	runWithStandby(t, func(f *fixture) {
		startEpoch := f.apply().Fence.Epoch + 1000 // as from a host whose clock is ahead
		f.destination.ExpireOffsets()
		f.state.Write(f, relayGroup, syncstate.PutStart(syncstate.Start{Epoch: startEpoch}))
		f.setEnd("orders", 30)
		report := f.apply()
		if report.Fence.Epoch != startEpoch+1 || len(report.Groups) > 0 {
			f.Errorf("report = %+v, expected epoch %d and no groups", report, startEpoch+1)
		}
		f.assertEndOffsets(30)
	})
}

// A relay that copies back with source.start: earliest stores no start from which its fence could take the epoch.
func TestLaterFenceOfARelayWithoutAStartHasAHigherEpoch(t *testing.T) {
	runWithStandby(t, func(f *fixture) {
		firstEpoch := f.apply().Fence.Epoch
		f.config.Source.Group = "reverse"
		f.state.Write(f, f.config.Source.Group)
		secondEpoch := f.apply().Fence.Epoch
		if secondEpoch <= firstEpoch {
			f.Errorf("the second fence has epoch %d, expected more than %d", secondEpoch, firstEpoch)
		}
	})
}

func TestApplyWarnsOfAnotherUnfencedRelayOfTheSameTopics(t *testing.T) {
	runWithStandby(t, func(f *fixture) {
		assertWarningCount := func(expected int) {
			f.Helper()
			warnings := f.apply().Warnings
			if len(warnings) != expected {
				f.Errorf("warnings = %q, expected %d", warnings, expected)
			}
		}
		const baseCount = 1 // topic "recent" has no state
		f.state.Write(f, "other", syncstate.PutPartition(syncstate.Partition{DestinationTopic: "unrelated"}))
		assertWarningCount(baseCount)
		f.state.Write(f, "renamed", syncstate.PutPartition(f.progress))
		assertWarningCount(baseCount + 1)
		f.state.Write(f, "renamed", syncstate.PutFence(syncstate.Fence{Epoch: 1}))
		assertWarningCount(baseCount)
	})
}

func TestUnfence(t *testing.T) {
	runWithStandby(t, func(f *fixture) {
		assertUnfence := func(force bool, expected error) {
			f.Helper()
			err := f.open().Unfence(f.Context(), force)
			if !errors.Is(err, expected) || (f.readFence() == nil) != (expected == nil) {
				f.Fatalf("Unfence(%t) = %v with the fence %+v, expected %v", force, err, f.readFence(), expected)
			}
		}
		f.source.SetError("DescribeCluster", nil)
		f.apply()
		assertUnfence(false, nil)

		epoch := f.apply().Fence.Epoch
		f.setEnd("recent", 4)
		assertUnfence(false, failover.ErrWrittenSinceFence)
		start := syncstate.Start{Epoch: epoch, TopicIDs: f.readFence().TopicIDs}
		f.sourceState.Write(f, "reverse", syncstate.PutStart(start))
		assertUnfence(true, failover.ErrFailbackStarted)
		f.sourceState.Write(f, "reverse", syncstate.PutFence(syncstate.Fence{Epoch: epoch + 1}))
		assertUnfence(true, nil)
	})
}

func TestMistypedGroupIsAConfigError(t *testing.T) {
	runWithStandby(t, func(f *fixture) {
		f.config.Source.Group = "mistyped"
		_, err := f.tryOpen()
		if _, ok := errors.AsType[topics.ConfigError](err); !ok {
			f.Errorf("Open returned %v, expected a ConfigError", err)
		}
	})
}
