package lag_test

import (
	"cmp"
	"regexp"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/command/commandtest"
	"github.com/kafkarelay/kafka-relay/internal/command/lag"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/kafkafake"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

func TestStateAndLagOfAPartition(t *testing.T) {
	type metadata = checkpoint.CommitMetadata
	const none = -1
	paused := metadata{Halted: true, PausedSince: 1}
	latest := config.Start{Latest: true}
	// state and lag are the expected results.
	for name, test := range map[string]struct {
		state             lag.State
		lag, committed    int64
		metadata          metadata
		isOffline, paused bool
		start             config.Start
	}{
		"behind":            {state: lag.StateOK, lag: 30, committed: 70},
		"no commit":         {state: lag.StateNoCommit, lag: 90, committed: none},
		"new at latest":     {state: lag.StateNoCommit, lag: 5, committed: none, start: latest},
		"started at latest": {state: lag.StateOK, lag: 30, committed: 70, start: latest},
		"below log start":   {state: lag.StateDeleted, lag: 90, committed: 4},
		"beyond the end":    {state: lag.StateBeyondEnd, committed: 101},
		"recreated topic":   {state: lag.StateNoCommit, lag: 90, committed: 70, metadata: metadata{TopicID: "old"}},
		"halted":            {state: lag.StateHalted, lag: 30, committed: 70, metadata: metadata{Halted: true}},
		"paused":            {state: lag.StatePaused, lag: 30, committed: 70, metadata: paused},
		"paused by setting": {state: lag.StatePausedBySetting, lag: 30, committed: 70, paused: true},
		"offline":           {state: lag.StateNoLeader, committed: 70, isOffline: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := commandtest.New(t, "[]")
			f.Config.Source.Start = test.start
			f.Config.Topics = config.TopicEntries{{Match: regexp.MustCompile(commandtest.Topic), Paused: test.paused}}
			name := kafka.TopicPartition{Topic: commandtest.Topic}
			f.Source.SetPartition(name, kafkafake.PartitionState{
				LogStartOffset: 10, LastStableOffset: 95, HighWatermark: 100, IsOffline: test.isOffline,
			})
			if test.committed != none {
				test.metadata.TopicID = cmp.Or(test.metadata.TopicID, kafka.UnknownTopicID)
				f.Source.CommitOffsets("relay", kafka.CommittedOffsets{
					name: {Position: kafka.NewPosition(test.committed), Metadata: test.metadata.Encode()},
				})
			}
			f.Source.SetMembers("relay", kafka.MemberDescription{ID: "b", Partitions: []kafka.TopicPartition{name}},
				kafka.MemberDescription{ID: "a"})
			sampler, err := lag.Open(t.Context(), f.Clients(), f.Config, nil, zap.NewNop())
			kafkatest.RequireNoError(t, err)
			report, err := sampler.Sample(t.Context())
			kafkatest.RequireNoError(t, err)
			partition := report.Partitions[0]
			if partition.State != test.state || report.Lag != test.lag ||
				(partition.Lag == nil) != test.isOffline || (len(report.Problems) > 0) != test.isOffline {
				t.Errorf("report = %+v, expected %s and a lag of %d", report, test.state, test.lag)
			}
			if *partition.Owner != "b" || report.Members[1].Totals != (lag.Totals{PartitionCount: 1, Lag: report.Lag}) {
				t.Errorf("owner = %s, members = %+v", *partition.Owner, report.Members)
			}
		})
	}
}

func TestRatesOmitPartitionsWithoutAnEarlierOffset(t *testing.T) {
	previous := lag.Report{Partitions: []lag.Partition{{Committed: new(int64(10)), End: new(int64(20))}}}
	current := lag.Report{Time: previous.Time.Add(2 * time.Second), Partitions: []lag.Partition{
		{Committed: new(int64(16)), End: new(int64(30))},
		{Partition: 1, Committed: new(int64(500)), End: new(int64(500))},
	}}
	committed, appended := current.Rates(previous)
	if committed != 3 || appended != 5 {
		t.Errorf("rates = %v and %v, expected 3 and 5", committed, appended)
	}
}
