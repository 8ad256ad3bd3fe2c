package franz

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

func TestPositionMovesOnlyIfTheLeadersLogDiverges(t *testing.T) {
	for name, test := range map[string]struct {
		endOffset      int64
		hasResponse    bool
		expectedOffset int64
		expectsReset   bool
	}{
		"intact":                       {100, true, 100, false},
		"truncated":                    {60, true, 60, false},
		"lacks an epoch that was read": {-1, true, 100, true},
		"lacks a committed epoch":      {-1, false, 100, false},
	} {
		partition := &fetchPartition{
			position: kafka.Position{
				Offset:      100,
				LeaderEpoch: 3,
			},
			hasResponse:          test.hasResponse,
			needsTruncationCheck: true,
		}
		new(
			fetchScheduler,
		).applyEpochEnd(partition, kmsg.OffsetForLeaderEpochResponseTopicPartition{EndOffset: test.endOffset})
		if partition.position.Offset != test.expectedOffset || partition.needsReset != test.expectsReset ||
			partition.needsTruncationCheck {
			t.Errorf("%s: %+v", name, partition)
		}
	}
}
