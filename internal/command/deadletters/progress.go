package deadletters

import (
	"context"
	"maps"

	"github.com/kafkarelay/kafka-relay/internal/command"
	"github.com/kafkarelay/kafka-relay/internal/deadletter"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/transform"
)

// Progress is what earlier replays have sent. It is not safe for concurrent use.
//
// In each partition, all dead letters below one offset have been replayed. That offset is stored twice: in the replays'
// consumer group, and in checkpoints, which remain after the group's offsets have expired. Above it, a dead letter has
// been replayed if a later checkpoint with a filter covers it.
type Progress struct {
	// Starts has the offset at which the next replay begins. It is between LogStarts and Ends.
	LogStarts, Starts, Ends kafka.Offsets
	// Restored has the offsets that only checkpoints hold any more.
	Restored kafka.CommittedOffsets
	// DeletedCount counts the offsets that retention deleted before any replay had passed them.
	DeletedCount int64

	topic       *Topic
	scannedEnds kafka.Offsets
	// filtered has the highest checkpoint of each filter, by the filter's encoding.
	filtered map[kafka.TopicPartition]map[string]deadletter.ReplayCheckpoint
}

// LoadProgress reads the committed offsets of the replays, and the checkpoints after them.
func (t *Topic) LoadProgress(ctx context.Context) (*Progress, error) {
	commits, err := t.admin.FetchCommittedOffsets(ctx, t.Partitions)
	if err != nil {
		return nil, err
	}
	logStarts, ends, err := kafka.ListOffsetBounds(ctx, t.admin, t.Partitions)
	if err != nil {
		return nil, err
	}
	p := &Progress{
		LogStarts: logStarts, Starts: make(kafka.Offsets), Ends: ends, Restored: make(kafka.CommittedOffsets),
		topic: t, filtered: make(map[kafka.TopicPartition]map[string]deadletter.ReplayCheckpoint),
	}
	setStarts := func() {
		for _, partition := range t.Partitions {
			p.Starts[partition] = min(max(commits[partition].Offset, logStarts[partition]), ends[partition])
		}
	}
	setStarts()
	p.scannedEnds = maps.Clone(p.Starts)
	err = p.scanCheckpoints(ctx, ends, func(partition kafka.TopicPartition, endOffset int64) {
		if _, isCommitted := commits[partition]; !isCommitted {
			p.Restored[partition] = command.NewCommit(endOffset)
		}
	})
	maps.Copy(commits, p.Restored)
	setStarts()
	for partition, commit := range commits {
		p.DeletedCount += max(logStarts[partition]-commit.Offset, 0)
	}
	return p, err
}

// Refresh reads the checkpoints with a filter that have been written since the last scan.
func (p *Progress) Refresh(ctx context.Context) error {
	ends, err := p.topic.admin.ListLastStableOffsets(ctx, p.topic.Partitions)
	if err != nil {
		return err
	}
	return p.scanCheckpoints(ctx, ends, func(kafka.TopicPartition, int64) {})
}

// scanCheckpoints stores the checkpoints up to ends that have a filter, and passes the others to onUnfiltered.
func (p *Progress) scanCheckpoints(
	ctx context.Context, ends kafka.Offsets, onUnfiltered func(partition kafka.TopicPartition, endOffset int64),
) error {
	visit := func(partition kafka.TopicPartition, offset int64, stored *transform.Record) {
		checkpoint, found := deadletter.DecodeReplayCheckpoint(stored)
		switch {
		case !found || checkpoint.Group != p.topic.group || checkpoint.EndOffset > offset:
		case checkpoint.Filter.IsZero():
			onUnfiltered(partition, checkpoint.EndOffset)
		case checkpoint.EndOffset > p.filtered[partition][checkpoint.Filter.Encode()].EndOffset:
			if p.filtered[partition] == nil {
				p.filtered[partition] = make(map[string]deadletter.ReplayCheckpoint)
			}
			p.filtered[partition][checkpoint.Filter.Encode()] = checkpoint
		}
	}
	if err := p.topic.ScanRecords(ctx, p.scannedEnds, ends, visit); err != nil {
		return err
	}
	p.scannedEnds = ends
	return nil
}

// IsCovered reports whether a replay with a filter has sent deadLetter, which is at offset of partition.
func (p *Progress) IsCovered(partition kafka.TopicPartition, offset int64, deadLetter *deadletter.Record) bool {
	for _, checkpoint := range p.filtered[partition] {
		if offset < checkpoint.EndOffset && checkpoint.Filter.Matches(deadLetter) {
			return true
		}
	}
	return false
}
