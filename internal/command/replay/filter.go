package replay

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/command"
	"github.com/kafkarelay/kafka-relay/internal/deadletter"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/transform"
)

// filterState lets a relay commit past the dead letters that a filter omits, without marking them as replayed.
//
// The consumer group's offset stops at the first omitted dead letter. The progress beyond it is committed as a
// checkpoint with the filter, before the commit returns, so the partition's next owner sees it. The relay reads back
// the offsets that it has committed, and so finds that it has reached the end. It is safe for concurrent use.
type filterState struct {
	group            string
	filter           deadletter.Filter
	writeCheckpoints func(context.Context, map[kafka.TopicPartition]*transform.Record) error

	mutex        sync.Mutex
	firstOmitted kafka.Offsets
	lastSelected kafka.Offsets
	groupOffsets kafka.Offsets // the highest seen in the consumer group, which another replay may have advanced
	// checkpointed has the relay's commits, which may be past firstOmitted.
	checkpointed kafka.CommittedOffsets
}

func newFilterState(
	group string, filter deadletter.Filter,
	writeCheckpoints func(context.Context, map[kafka.TopicPartition]*transform.Record) error,
) *filterState {
	return &filterState{
		group: group, filter: filter, writeCheckpoints: writeCheckpoints,
		firstOmitted: make(kafka.Offsets), lastSelected: make(kafka.Offsets), groupOffsets: make(kafka.Offsets),
		checkpointed: make(kafka.CommittedOffsets),
	}
}

// selectDeadLetter reports whether to replay deadLetter, which is pending at offset of partition.
func (s *filterState) selectDeadLetter(
	partition kafka.TopicPartition,
	offset int64,
	deadLetter *deadletter.Record,
) bool {
	if s.filter.IsZero() {
		return true
	}
	isSelected := s.filter.Matches(deadLetter)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if isSelected {
		s.lastSelected[partition] = max(s.lastSelected[partition], offset)
		return true
	}
	if first, found := s.firstOmitted[partition]; !found || offset < first {
		s.firstOmitted[partition] = offset
	}
	return false
}

// splitCommits returns the part of commits that the consumer group may store, and the checkpoints for the rest.
func (s *filterState) splitCommits(
	commits kafka.CommittedOffsets,
) (groupCommits kafka.CommittedOffsets, checkpoints map[kafka.TopicPartition]*transform.Record) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	groupCommits = maps.Clone(commits)
	checkpoints = make(map[kafka.TopicPartition]*transform.Record)
	for partition, commit := range commits {
		firstOmitted, hasOmitted := s.firstOmitted[partition]
		if !hasOmitted || commit.Offset <= firstOmitted {
			continue
		}
		groupCommits[partition] = command.NewCommit(max(firstOmitted, s.groupOffsets[partition]))
		if s.lastSelected[partition] > firstOmitted && s.lastSelected[partition] >= s.checkpointed[partition].Offset {
			checkpoint := deadletter.ReplayCheckpoint{Group: s.group, EndOffset: commit.Offset, Filter: s.filter}
			checkpoints[partition] = checkpoint.Encode(time.Now())
		}
	}
	return groupCommits, checkpoints
}

// wrapClients returns clients whose commits go through s.
func (s *filterState) wrapClients(clients client.Factory) client.Factory {
	wrapped := clients
	wrapped.SourceAdmin = func() (kafka.Admin, error) {
		admin, err := clients.SourceAdmin()
		return filterAdmin{admin, s}, err
	}
	wrapped.GroupMember = func(readerIndex int, listener kafka.RebalanceListener) (kafka.GroupMember, error) {
		member, err := clients.GroupMember(readerIndex, listener)
		return filterMember{member, s}, err
	}
	return wrapped
}

type filterMember struct {
	kafka.GroupMember
	state *filterState
}

func (m filterMember) Commit(ctx context.Context, commits kafka.CommittedOffsets) error {
	groupCommits, checkpoints := m.state.splitCommits(commits)
	if err := m.state.writeCheckpoints(ctx, checkpoints); err != nil {
		return fmt.Errorf("write the checkpoint of a filtered replay to the dead-letter topic: %w", err)
	}
	if err := m.GroupMember.Commit(ctx, groupCommits); err != nil {
		return err
	}
	m.state.mutex.Lock()
	defer m.state.mutex.Unlock()
	maps.Copy(m.state.checkpointed, commits)
	return nil
}

type filterAdmin struct {
	kafka.Admin
	state *filterState
}

func (a filterAdmin) FetchCommittedOffsets(
	ctx context.Context, partitions []kafka.TopicPartition,
) (kafka.CommittedOffsets, error) {
	commits, err := a.Admin.FetchCommittedOffsets(ctx, partitions)
	a.state.mutex.Lock()
	defer a.state.mutex.Unlock()
	for partition, commit := range commits {
		a.state.groupOffsets[partition] = max(a.state.groupOffsets[partition], commit.Offset)
		if a.state.checkpointed[partition].Offset > commit.Offset {
			commits[partition] = a.state.checkpointed[partition]
		}
	}
	return commits, err
}
