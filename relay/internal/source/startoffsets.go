package source

import (
	"context"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// ListSelectedTopics includes the topics that cannot be relayed yet.
func (s *Source) ListSelectedTopics() (selected []kafka.Topic) {
	for _, topic := range s.Topics.SelectedSources() {
		selected = append(selected, topic.Topic())
	}
	return selected
}

// ListPausedTopics returns the selected topics that the topics setting pauses, sorted by name.
func (s *Source) ListPausedTopics() (names []string) {
	for name := range s.Topics.SelectedSources() {
		if s.Run.Config.Topics.Find(name).Paused {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// LogExclusions logs the paused topics, and the entries of skip_records that are probably mistyped.
func (s *Source) LogExclusions() {
	paused := s.ListPausedTopics()
	if len(paused) > 0 {
		s.Run.Log.Warn(logevent.TopicsPaused, zap.Strings("topics", paused))
	}
	unmatched := s.Run.Config.SkipRecords.ListUnmatched(s.ListSelectedTopics())
	if len(unmatched) > 0 {
		s.Run.Log.Warn(logevent.SkipRecordsUnmatched, zap.Strings("entries", unmatched))
	}
}

// CommitStartOffsets commits source.start for all partitions of a new group, before it fetches. From then on, a
// partition without a commit was added later, and starts at its log start offset. committed has the current offsets.
func (s *Source) CommitStartOffsets(
	ctx context.Context, committed kafka.CommittedOffsets, seek topics.SeekFunc,
) (err error) {
	settings := s.Run.Config.Source
	// With failover, committed includes the fence's offsets, and a partition that the fence lacks is new.
	startsAtEarliest := settings.Start == config.Start{} || settings.Start.Failover
	partitions := s.Topics.ReadyPartitions()
	switch {
	case len(partitions) == 0:
		return nil
	case checkpoint.HasStarted(committed) && startsAtEarliest:
		s.Run.Log.Info("resuming from the group's offsets")
		return nil
	case checkpoint.HasStarted(committed):
		s.Run.Log.Warn(logevent.StartOverridden,
			zap.String("group", settings.Group), zap.Stringer("start", settings.Start))
		return nil
	}

	toCommit := topics.ListPartitions(s.ListSelectedTopics())
	if startsAtEarliest { // the default for a partition without a commit, so those without a leader need none
		toCommit, err = s.WaitForLeaders(ctx, partitions)
		if err != nil {
			return err
		}
	}
	offsets, err := topics.FindOffsetRange(ctx, s.Admin, seek, config.Source{Start: settings.Start}, toCommit)
	if err != nil {
		return err
	}
	err = s.alterStartOffsets(ctx, offsets.From)
	if err == nil || startsAtEarliest { // if the group has members on other topics, readers start there anyway
		return nil
	}
	committed, _ = s.FetchCommittedOffsets(ctx, partitions)
	if checkpoint.HasStarted(committed) {
		return nil // another relay of this group has committed them
	}
	return fmt.Errorf("commit the start offsets of group %s, which must have no other members yet: %w",
		settings.Group, err)
}

// alterStartOffsets may take several requests. The last commits a single partition
// without the Starting mark, so that an interrupted start is never taken for a complete one.
func (s *Source) alterStartOffsets(ctx context.Context, starts kafka.Offsets) error {
	marked := make(kafka.CommittedOffsets)
	last := make(kafka.CommittedOffsets)
	sources := s.Topics.SelectedSources()
	for partition, offset := range starts {
		metadata, _ := sources[partition.Topic].CommitMetadata()
		request := last
		if len(last) > 0 {
			request = marked
			metadata.Starting = true
		}
		request[partition] = kafka.OffsetAndMetadata{Position: kafka.NewPosition(offset), Metadata: metadata.Encode()}
	}
	if err := s.AlterGroupOffsets(ctx, marked); err != nil {
		return err
	}
	return s.AlterGroupOffsets(ctx, last)
}
