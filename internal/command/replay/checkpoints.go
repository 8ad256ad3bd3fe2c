package replay

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/command/deadletters"
	"github.com/kafkarelay/kafka-relay/internal/deadletter"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/transform"
)

// restoreProgress finds where earlier replays stopped, and commits the offsets that the consumer group has lost.
// It also loads the preceding dead letters into the deduplicator, so that their duplicates are skipped.
func (r *Replay) restoreProgress(ctx context.Context, admin kafka.Admin, topic *deadletters.Topic) (err error) {
	r.progress, err = topic.LoadProgress(ctx)
	// If the log start offset is above a restored offset, the relay reports the dead letters in between as lost.
	if err == nil && len(r.progress.Restored) > 0 {
		err = admin.AlterGroupOffsets(ctx, r.progress.Restored)
	}
	if err != nil {
		return err
	}
	windowStarts := make(kafka.Offsets)
	windowSize := int64(r.deduplicator.WindowSize / len(r.partitions))
	for partition, start := range r.progress.Starts {
		windowStarts[partition] = max(r.progress.LogStarts[partition], start-windowSize)
	}
	observe := func(partition kafka.TopicPartition, offset int64, stored *transform.Record) {
		if deadLetter, found := deadletter.Decode(stored); found && deadLetter.Group == r.group {
			r.deduplicator.Observe(&deadLetter, partition.Partition, offset)
		}
	}
	return topic.ScanRecords(ctx, windowStarts, r.progress.Starts, observe)
}

func (r *Replay) writeRecords(ctx context.Context, records map[kafka.TopicPartition]*transform.Record) error {
	return producerpool.WriteOnce(ctx, records, r.clients.DeadLetterProducer, r.log)
}

// writeCheckpoints appends a checkpoint to each partition whose committed offset is above its offset in starts.
func (r *Replay) writeCheckpoints(ctx context.Context, admin kafka.Admin, starts kafka.Offsets) error {
	commits, err := admin.FetchCommittedOffsets(ctx, r.partitions)
	if err == nil {
		checkpoints := make(map[kafka.TopicPartition]*transform.Record)
		maps.DeleteFunc(commits, func(p kafka.TopicPartition, commit kafka.OffsetAndMetadata) bool {
			return commit.Offset <= starts[p]
		})
		for p, commit := range commits {
			checkpoints[p] = deadletter.ReplayCheckpoint{Group: r.group, EndOffset: commit.Offset}.Encode(time.Now())
		}
		err = r.writeRecords(ctx, checkpoints)
	}
	if err != nil {
		return fmt.Errorf("write the replay checkpoint, which outlives the offsets of group %s, "+
			"to the dead-letter topic: %w", r.config.Source.Group, err)
	}
	if err := commitCheckpoints(ctx, admin, commits); err != nil {
		r.log.Debug("cannot commit the replay checkpoints; the next replay reads them", zap.Error(err))
	}
	return nil
}

// commitCheckpoints advances each of commits past its checkpoint, if that is the only later record. Otherwise retention
// would delete an unread record, which the next replay could not distinguish from a lost dead letter.
func commitCheckpoints(ctx context.Context, admin kafka.Admin, commits kafka.CommittedOffsets) error {
	highWatermarks, err := admin.ListHighWatermarks(ctx, slices.Collect(maps.Keys(commits)))
	advanced := make(kafka.CommittedOffsets)
	for partition, commit := range commits {
		if highWatermarks[partition] == commit.Offset+1 {
			commit.Position = kafka.NewPosition(commit.Offset + 1)
			advanced[partition] = commit
		}
	}
	if err != nil || len(advanced) == 0 {
		return err
	}
	return admin.AlterGroupOffsets(ctx, advanced)
}
