package confluent

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

func TestOutdatedMemberDoesNotWaitForAnUnresponsiveCoordinator(t *testing.T) {
	fake, cluster := startFakeCluster(t)
	kafkatest.RequireNoError(t, fake.CreateTopic("t", 1, nil))
	isReleased := make(chan struct{})
	fake.ControlKey(int16(kmsg.OffsetCommit), func(kmsg.Request) (kmsg.Response, error, bool) {
		fake.SleepControl(func() { <-isReleased })
		return nil, nil, false
	})
	opened, err := NewGroupMember(cluster, adapter.GroupOptions{Group: "g", SessionTimeout: time.Minute}, nil)
	kafkatest.RequireNoError(t, err)
	member, _ := opened.(*groupMember)
	offsets := kafka.CommittedOffsets{{Topic: "t"}: {Position: kafka.NewPosition(1)}}
	member.options.SessionTimeout = 10 * time.Millisecond // only the adapter's wait; librdkafka keeps its own
	member.isOutdated.Store(true)
	_ = member.PollGroupEvents(0) // reports the rotation

	if err := member.Commit(t.Context(), offsets); !errors.Is(err, errDisconnected) {
		t.Errorf("Commit returned %v, expected %v", err, errDisconnected)
	}
	if err := member.PollGroupEvents(0); !errors.Is(err, kafka.ErrClientFailed) {
		t.Errorf("PollGroupEvents returned %v, so the reader would keep retrying its commit", err)
	}
	member.Close()
	close(isReleased)
	member.supervisor.forwarding.Wait() // the client is closed once its commit has returned
}
