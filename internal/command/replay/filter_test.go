package replay

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/command"
	"github.com/kafkarelay/kafka-relay/internal/command/commandtest"
	"github.com/kafkarelay/kafka-relay/internal/command/deadletters"
	"github.com/kafkarelay/kafka-relay/internal/deadletter"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/transform"
)

// offsetCommitter is a group member that only commits.
type offsetCommitter struct {
	kafka.GroupMember
	offsets kafka.GroupOffsets
}

func (c offsetCommitter) Commit(ctx context.Context, commits kafka.CommittedOffsets) error {
	return c.offsets.AlterGroupOffsets(ctx, commits)
}

// simulation is a dead-letter topic with one partition, and the number of deliveries of each source offset.
type simulation struct {
	*testing.T
	fixture        *commandtest.Fixture
	random         *rand.Rand
	log            []transform.Record
	deliveryCounts map[int64]int
}

func (s *simulation) appendRecord(stored *transform.Record) {
	s.log = append(s.log, *stored)
	s.fixture.Source.SetRecords(0, 0, s.log...)
}

func (s *simulation) chooseName() string { return []string{"a", "b", "c"}[s.random.IntN(3)] }

// runReplay commits at random offsets up to end, while its fetcher reads ahead of them.
func (s *simulation) runReplay(filter deadletter.Filter, end int64) {
	f := s.fixture
	topic, err := deadletters.DescribeTopic(s.Context(), f.Config, f.Source, f.Clients().Scan, zap.NewNop())
	kafkatest.RequireNoError(s.T, err)
	progress, err := topic.LoadProgress(s.Context())
	kafkatest.RequireNoError(s.T, err)
	partition := topic.Partitions[0]
	state := newFilterState(
		"relay",
		filter,
		func(_ context.Context, records map[kafka.TopicPartition]*transform.Record) error {
			for _, checkpoint := range records {
				s.appendRecord(checkpoint)
			}
			return nil
		},
	)
	member := filterMember{offsetCommitter{offsets: f.Source}, state}
	fetchOffset := progress.Starts[partition]
	isSelected := make(map[int64]bool)
	for offset := progress.Starts[partition]; offset < end; offset++ {
		for ; fetchOffset < min(offset+1+s.random.Int64N(5), int64(len(s.log))); fetchOffset++ {
			deadLetter, found := deadletter.Decode(&s.log[fetchOffset])
			isSelected[fetchOffset] = found && !progress.IsCovered(partition, fetchOffset, &deadLetter) &&
				state.selectDeadLetter(partition, fetchOffset, &deadLetter)
		}
		if isSelected[offset] {
			s.deliveryCounts[offset]++
		}
		if offset == end-1 || s.random.IntN(3) == 0 {
			commits := kafka.CommittedOffsets{partition: command.NewCommit(offset + 1)}
			kafkatest.RequireNoError(s.T, member.Commit(s.Context(), commits))
			seen, err := filterAdmin{f.Source, state}.FetchCommittedOffsets(s.Context(), topic.Partitions)
			if err != nil || seen[partition].Offset != offset+1 {
				s.Fatalf("the relay committed %d and reads back %+v, %v", offset+1, seen, err)
			}
		}
	}
}

func TestAnySequenceOfInterruptedReplaysSendsEachDeadLetterOnce(t *testing.T) {
	for seed := range uint64(300) {
		s := simulation{
			T: t, fixture: commandtest.New(t, "[]"), random: rand.New(rand.NewPCG(seed, 0)),
			deliveryCounts: make(map[int64]int),
		}
		s.fixture.Config.DeadLetter.Topic = commandtest.Topic
		for range 6 {
			for range 1 + s.random.IntN(8) {
				offset := int64(len(s.log))
				s.deliveryCounts[offset] = 0
				s.appendRecord(new(deadletter.Record{
					Group: "relay", Origin: transform.Source{Topic: s.chooseName(), Offset: offset},
					Reason: s.chooseName(), Time: time.Unix(0, 0),
				}).Encode())
			}
			filters := []deadletter.Filter{{Topics: []string{s.chooseName()}}, {Reason: s.chooseName()}, {}}
			s.runReplay(filters[s.random.IntN(len(filters))], s.random.Int64N(int64(len(s.log))+1))
		}
		s.runReplay(deadletter.Filter{}, int64(len(s.log)))
		for offset, count := range s.deliveryCounts {
			if count != 1 {
				t.Fatalf("seed %d: the dead letter at offset %d was sent %d times", seed, offset, count)
			}
		}
	}
}

func TestCommitFailsUnlessItsCheckpointIsWritten(t *testing.T) {
	f := commandtest.New(t, "[]")
	partition := kafka.TopicPartition{Topic: commandtest.Topic}
	errDenied := errors.New("denied")
	state := newFilterState("relay", deadletter.Filter{Reason: "a"},
		func(context.Context, map[kafka.TopicPartition]*transform.Record) error { return errDenied })
	state.selectDeadLetter(partition, 0, &deadletter.Record{Reason: "b"})
	state.selectDeadLetter(partition, 1, &deadletter.Record{Reason: "a"})
	member := filterMember{offsetCommitter{offsets: f.Source}, state}
	err := member.Commit(t.Context(), kafka.CommittedOffsets{partition: command.NewCommit(2)})
	seen, _ := filterAdmin{f.Source, state}.FetchCommittedOffsets(t.Context(), []kafka.TopicPartition{partition})
	if !errors.Is(err, errDenied) || len(seen) > 0 {
		t.Errorf("error = %v and commits = %+v, expected the write's error and none", err, seen)
	}
}
