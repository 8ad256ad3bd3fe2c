package reader

import (
	"context"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/offsetmap"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

// Guarantee is what readers need of the delivery guarantee.
type Guarantee interface {
	// ListSubscribableTopics returns the same slice until the list changes.
	ListSubscribableTopics(*topics.MetadataCache) []string
	// FetchResumeOffsets returns the committed offsets from which a new owner of the partitions starts.
	FetchResumeOffsets(context.Context, []kafka.TopicPartition) (kafka.CommittedOffsets, error)
	// ReaderBudgetBytes returns each reader's share of the memory budget.
	ReaderBudgetBytes() int
	// OpenCommitter also opens the reader's group member, which must forward rebalances to the reader.
	OpenCommitter(*Reader) (Committer, kafka.GroupMember, error)
}

// GroupSync is what readers need of sync.groups.
type GroupSync interface {
	// Track returns the recorder of a new assignment, which begins at startOffset.
	Track(_ kafka.TopicPartition, _ *topics.Source, startOffset int64) *offsetmap.Recorder
	// Release follows the last commit of an assignment. It does not block.
	Release(kafka.TopicPartition, *offsetmap.Recorder)
	// Flush waits briefly until the next owners of the released partitions can read their offset maps.
	Flush(context.Context)
}

// Committer commits one reader's progress. The reader's goroutine calls the methods that are declared here.
type Committer interface {
	inflight.DeliveryHooks

	// Run calls pollLoop, and returns once nothing more will be committed.
	Run(pollLoop func())
	// CommitIfDue is called before each fetch, and returns how long that may block.
	CommitIfDue() (pollTimeout time.Duration, _ error)
	// CanFetch reports whether fetched records could be committed.
	CanFetch() bool
	// CanRewind reports whether to follow a partition back to an earlier offset, after a truncation.
	CanRewind(*Partition) bool

	// OnPartitionsAdded is called before the partitions become visible in [Reader.Partitions].
	OnPartitionsAdded([]*Partition)
	// CommitBeforeRevoke drains and commits partitions while the group waits.
	CommitBeforeRevoke([]*Partition, runstate.Deadline)
	// OnAbandon is called before records in the producer pools are dropped. Any goroutine may call it.
	OnAbandon()
	// OnPartitionsRemoved returns once no commit that includes the partitions is in progress.
	OnPartitionsRemoved([]*Partition)
	// CommitBeforeStop is the reader's last commit. An error means that a restart will duplicate records.
	CommitBeforeStop(runstate.Deadline) error
}

// CollectOffsets returns the committable offset of each partition where that has changed, or of all.
func (r *Reader) CollectOffsets(partitions []*Partition, includeUnchanged bool) kafka.CommittedOffsets {
	commits := make(kafka.CommittedOffsets)
	for _, partition := range partitions {
		position, halted := partition.BeginCommit()
		if partition.startUnknown && position.Offset == 0 {
			continue // its next owner would report the offsets below the log start offset as lost
		}
		metadata, encoded := partition.Source.CommitMetadata()
		pause := partition.findCommittablePause(position.Offset)
		if pause != nil {
			metadata.PausedSince = pause.Since.UnixMilli()
			metadata.PausedStep = pause.Step
		}
		if halted || pause != nil || position.Offset == partition.LastFailedOffset {
			metadata.Halted = true
			metadata.LimitedUntil = r.ErrorLimiter.LimitedUntil()
			encoded = metadata.Encode()
		}
		if includeUnchanged || position.Offset != partition.Committed.Offset ||
			encoded != partition.Committed.Metadata {
			commits[partition.Partition] = kafka.OffsetAndMetadata{Position: position, Metadata: encoded}
		}
	}
	return commits
}

// RecordCommit takes the result of an attempt to store commits.
func (r *Reader) RecordCommit(partitions []*Partition, commits kafka.CommittedOffsets, err error) {
	if err != nil {
		r.Run.Counters.CommitRetries.Add(1)
		return
	}
	for _, partition := range partitions {
		if commit, found := commits[partition.Partition]; found {
			partition.Committed = commit
			partition.committedOffset.Store(commit.Offset)
			if partition.Recorder != nil {
				partition.Recorder.CompleteCommit()
			}
		}
	}
	r.StopOffsets.OnCommit()
}
