package replay

import (
	"errors"
	"testing"
	"testing/synctest"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/command/commandtest"
	"github.com/kafkarelay/kafka-relay/internal/deadletter"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/kafkafake"
)

func TestOnlyAFilteredReplayRejectsAnOpenTransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := commandtest.New(t, "[]")
		f.Config.DeadLetter.Topic = commandtest.Topic
		f.Source.SetPartition(kafka.TopicPartition{Topic: commandtest.Topic},
			kafkafake.PartitionState{LastStableOffset: 5, HighWatermark: 6})
		errProceeded := errors.New("the replay has begun to load its progress")
		f.Source.SetError("FetchCommittedOffsets", errProceeded)
		for reason, expected := range map[string]error{"": errProceeded, "a": errCheckpointsHidden} {
			replay := &Replay{
				config: f.Config, relayConfig: f.Config, log: zap.NewNop(),
				options: Options{Filter: deadletter.Filter{Reason: reason}},
			}
			replay.clients.SourceAdmin = func() (kafka.Admin, error) { return f.Source, nil }
			if err := replay.Run(t.Context()); !errors.Is(err, expected) {
				t.Errorf("Run with the reason %q = %v, expected %v", reason, err, expected)
			}
		}
	})
}
