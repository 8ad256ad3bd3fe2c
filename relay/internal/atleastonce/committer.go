package atleastonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/internal/reader"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

var errSessionExpired = errors.New("no offset commit succeeded within source.session_timeout, " +
	"so the partitions may have another owner")

// committer implements [reader.Committer]. It commits from its own goroutine, so a slow coordinator cannot delay
// fetches.
type committer struct {
	deliveryHooks
	guarantee *Guarantee
	reader    *reader.Reader
	member    kafka.GroupMember
	session   *sessionTimer

	// mutex is held for a whole commit. It guards recreationCheckedAt and each partition's Committed.
	mutex               sync.Mutex
	recreationCheckedAt time.Time
}

func (c *committer) Run(pollLoop func()) {
	var commitLoop sync.WaitGroup
	stopped := make(chan struct{})
	commitLoop.Go(func() { c.runCommitLoop(stopped) })
	pollLoop()
	close(stopped)
	commitLoop.Wait()
}

func (c *committer) runCommitLoop(stopped <-chan struct{}) {
	run := c.reader.Run
	ticks := time.Tick(c.session.limitInterval(run.Config.Source.CommitInterval))
	for {
		select {
		case <-stopped:
			return
		case <-ticks:
		case <-c.reader.CommitRequested:
		}
		// Not cancelled at a stop: an abandoned request could be applied after the last commit.
		c.reader.CommitError.Set(c.commit(run.Deadline.Commit))
	}
}

func (c *committer) CommitIfDue() (time.Duration, error) { return reader.PollTimeout, nil }

func (c *committer) CanFetch() bool { return true }

func (c *committer) CanRewind(*reader.Partition) bool { return true }

func (c *committer) OnAbandon() {}

func (c *committer) OnPartitionsAdded(partitions []*reader.Partition) {
	if len(partitions) > 0 && len(c.reader.Partitions()) == 0 {
		c.session.renew(time.Now())
	}
}

// OnPartitionsRemoved waits for a commit in progress, which could otherwise be
// applied after the member has rejoined, and move another owner's offset back.
func (c *committer) OnPartitionsRemoved(partitions []*reader.Partition) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.guarantee.recordUncommitted(partitions, c.reader.Source.Topics)
}

// commit stores each committable offset that has changed.
func (c *committer) commit(ctx context.Context) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	startedAt := time.Now()
	renewsSession := c.session.isRenewalDue()
	partitions := c.reader.Partitions()
	commits := c.reader.CollectOffsets(partitions, renewsSession)
	if len(commits) > 0 || startedAt.Sub(c.recreationCheckedAt) > runstate.ProgressInterval {
		if err := c.detectRecreation(ctx, partitions); err != nil {
			return err
		}
		c.recreationCheckedAt = startedAt
	}
	for _, partition := range partitions {
		_, isChanged := commits[partition.Partition]
		if isChanged && !c.reader.Source.Topics.Exists(partition.Source) {
			delete(commits, partition.Partition) // one deleted topic would fail the commit for all
		}
	}
	if len(commits) == 0 && renewsSession {
		c.session.renew(startedAt) // without offsets, an expired session loses nothing
	}
	for chunk := range kafka.ChunkCommits(c.reader.Run.Config.Source.Group, commits) {
		err := c.member.Commit(ctx, chunk)
		// With either result, the coordinator would have reported a lost assignment.
		if err == nil || errors.Is(err, kafka.ErrCommitDenied) {
			c.session.renew(startedAt)
		}
		c.reader.RecordCommit(partitions, chunk, err)
		if err != nil {
			return err
		}
	}
	return nil
}

// detectRecreation marks the source topics without an id that have been deleted since their last commit.
// Kafka deletes a group's offsets with their topic, and before 2.8 nothing else distinguishes a recreated topic.
// It must run before each commit, which would destroy that evidence.
func (c *committer) detectRecreation(ctx context.Context, partitions []*reader.Partition) error {
	withoutID := slices.DeleteFunc(slices.Clone(partitions), func(partition *reader.Partition) bool {
		return partition.Committed.Metadata == "" || partition.Source.Topic().ID != kafka.UnknownTopicID
	})
	stored, err := c.reader.Source.FetchCommittedOffsets(ctx, reader.ListNames(withoutID))
	if err != nil {
		return err
	}
	hasOffsets := make(map[*topics.Source]bool)
	for _, partition := range withoutID {
		_, found := stored[partition.Partition]
		hasOffsets[partition.Source] = hasOffsets[partition.Source] || found
	}
	for topic, found := range hasOffsets {
		if !found {
			topic.MarkDeleted()
			c.reader.Run.RefreshRequested.Notify()
		}
	}
	return nil
}

func (c *committer) CommitBeforeRevoke(partitions []*reader.Partition, deadline runstate.Deadline) {
	drainErr := c.drain(partitions, deadline)
	const maxAttempts = 5 // enough for a coordinator that moves; more would only delay the rebalance
	err := c.commit(deadline.Commit)
	for attempt := 1; err != nil && attempt < maxAttempts; attempt++ {
		if !retry.Sleep(deadline.Commit, retry.Backoff(attempt)) {
			break
		}
		err = c.commit(deadline.Commit)
	}
	c.reader.ReportIncompleteDrain(drainErr)
	if err != nil { // Guarantee.Run fails the run if the next owner has not committed these offsets by then
		c.reader.Log.Warn(logevent.DuplicatesExpected, zap.Error(err))
	}
}

// CommitBeforeStop polls between attempts: commits fail during a rebalance, which ends only if the member takes part.
func (c *committer) CommitBeforeStop(deadline runstate.Deadline) error {
	drainErr := c.drain(c.reader.Partitions(), deadline)
	for {
		err := c.commit(deadline.Commit)
		if err == nil {
			return drainErr
		}
		if deadline.Commit.Err() != nil || c.reader.PollWithoutFetching(reader.PollTimeout) != nil {
			return errors.Join(drainErr, fmt.Errorf("make the last commit: %w", err))
		}
	}
}

// drain returns nil once all that the partitions have sent to a destination is committable.
func (c *committer) drain(partitions []*reader.Partition, deadline runstate.Deadline) error {
	// One flush after the last acknowledgement makes the fewest files. If a destination
	// is slow, an earlier one leaves time to make the acknowledged prefix durable.
	earlyFlush := time.AfterFunc(c.reader.Run.Config.DrainTimeout/4, func() { reader.RequestFlush(partitions) })
	err := c.waitForAcknowledgements(partitions, deadline)
	earlyFlush.Stop()
	return errors.Join(err, c.waitForDurability(partitions, deadline))
}

func (c *committer) waitForDurability(partitions []*reader.Partition, deadline runstate.Deadline) error {
	reader.RequestFlush(partitions)
	var firstErr error
	failedCount := 0
	for _, partition := range partitions {
		err := partition.WaitForDurability(deadline.Acknowledge)
		if err == nil {
			continue
		}
		if deadline.Acknowledge.Err() != nil && errors.Is(err, deadline.Acknowledge.Err()) {
			err = fmt.Errorf("the upload did not complete within drain_timeout (%s)", c.reader.Run.Config.DrainTimeout)
		}
		failedCount++
		firstErr = cmp.Or(firstErr, fmt.Errorf("%s: %w", partition.Partition, err))
	}
	if firstErr == nil {
		return nil
	}
	return fmt.Errorf("spooled records of %d partitions stay uncommitted, including those of %w", failedCount, firstErr)
}

// waitForAcknowledgements waits only for the batches in the producer pools. It discards
// the others, which duplicates nothing and keeps slow steps from using up the deadline.
func (c *committer) waitForAcknowledgements(partitions []*reader.Partition, deadline runstate.Deadline) error {
	for _, partition := range partitions {
		partition.StopAccepting()
	}
	undrained := slices.DeleteFunc(slices.Clone(partitions), func(partition *reader.Partition) bool {
		return partition.Delivering.WaitForZero(deadline.Acknowledge)
	})
	if len(undrained) == 0 {
		return nil
	}
	c.reader.AbandonPartitions(undrained)
	const format = "the destination did not acknowledge records of %d partitions, including %s, " +
		"within drain_timeout (%s); they stay uncommitted"
	return fmt.Errorf(format, len(undrained), undrained[0].Partition, c.reader.Run.Config.DrainTimeout)
}

// onSessionExpired runs on the timer's goroutine, since the reader's and the committer's may be blocked on the source.
func (c *committer) onSessionExpired() {
	partitions := c.reader.Partitions()
	if len(partitions) > 0 {
		c.reader.Run.Counters.Losses.Add(1)
		c.reader.AbandonPartitions(partitions)
		c.reader.RestartReaders(errSessionExpired)
	}
}
