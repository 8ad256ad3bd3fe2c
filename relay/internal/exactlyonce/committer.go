package exactlyonce

import (
	"context"
	"errors"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/relay/internal/reader"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

const (
	// A transaction below smallTransactionBytes is committed after smallTransactionLinger:
	// the relay is keeping up, and read_committed consumers are waiting for it.
	smallTransactionBytes  = 1 << 20
	smallTransactionLinger = 100 * time.Millisecond
	// activePollTimeout replaces reader.PollTimeout while a commit may soon be due.
	activePollTimeout = 10 * time.Millisecond
	// refetchTimeout is how long records may take to be fetched again after an abort.
	// Until then, a commit without records does not show that the fault has ended.
	refetchTimeout = 2 * time.Second
	// offsetRenewalInterval keeps unchanged offsets from expiring in the source group, which has no members.
	offsetRenewalInterval = time.Hour
)

type transactionState int

const (
	// stateIdle has no records.
	stateIdle transactionState = iota
	// stateOpen has records, and accepts more.
	stateOpen
	// stateCommitting accepts no more records, because it is full or its commit has begun.
	stateCommitting
	// stateAbortOnly cannot be committed: a write failed, or records were abandoned.
	stateAbortOnly
	// stateInDoubt had a commit fail, possibly only because the response was lost.
	stateInDoubt
)

// committer implements [reader.Committer]. It commits all records that have passed the barrier together with their
// offsets, or none. The reader's goroutine ends each transaction, so no rebalance can come between a check and a
// commit.
type committer struct {
	*deliveryHooks
	guarantee   *Guarantee
	reader      *reader.Reader
	member      kafka.GroupMember
	leaseTopics map[kafka.TopicPartition]string

	endedAt, renewedAt, rewoundAt time.Time
	endedResponseCount            int64 // the producer's at endedAt
	consecutiveAborts             int
	inDoubtOffsets                kafka.Offsets // the offsets that a failed commit would have changed
	holds                         *partitionHolds
}

// findState combines the three parts of the state, which the reader, the producer pool and the workers each change.
func (c *committer) findState() transactionState {
	_, abortReason := c.producer.AbortReason()
	current := c.barrier.loadAdmitted()
	switch {
	case c.inDoubtOffsets != nil:
		return stateInDoubt
	case abortReason != nil:
		return stateAbortOnly
	case current.closed:
		return stateCommitting
	case current.hasRecords():
		return stateOpen
	}
	return stateIdle
}

func (c *committer) mustAbort() bool {
	state := c.findState()
	return state == stateAbortOnly || state == stateInDoubt
}

func (c *committer) Run(pollLoop func()) { pollLoop() }

func (c *committer) CanFetch() bool { return !c.mustAbort() }

// CanRewind is false if the topic was recreated. The next refresh gives the new topic its own lease and start offset.
func (c *committer) CanRewind(partition *reader.Partition) (isSameTopic bool) {
	name := partition.Partition.Topic
	defer c.reader.StartError.Set(nil)
	_ = retry.Do(c.reader.Context, c.reader.StartError.Set, func() error {
		// The store's own DescribeTopics would rebind the lease before the metadata cache has seen the change.
		found, err := c.guarantee.store.Admin.DescribeTopics(c.reader.Context, []string{name})
		topic, exists := found[name]
		isSameTopic = err == nil && exists && kafka.SameTopicID(topic.ID, partition.Source.Topic().ID)
		return err
	})
	return isSameTopic
}

func (c *committer) OnPartitionsAdded(partitions []*reader.Partition) {
	for _, partition := range partitions {
		c.leaseTopics[partition.Partition] = c.guarantee.store.LeaseTopic(partition.Source)
		// This forces a commit, since the offset may have come from the source group.
		partition.Committed.Metadata = ""
		partition.LastFailedOffset = reader.NoOffset // an abort duplicates nothing, so no record needs isolation
	}
}

func (c *committer) OnPartitionsRemoved(partitions []*reader.Partition) {
	for _, partition := range partitions {
		delete(c.leaseTopics, partition.Partition)
	}
}

func (c *committer) CommitIfDue() (time.Duration, error) {
	if len(c.reader.CommitRequested) > 0 || c.isEndDue() {
		err := c.commit(c.reader.Run.Deadline.Acknowledge)
		if errors.Is(err, kafka.ErrClientFailed) {
			return 0, err
		}
		if err != nil {
			c.rewind()
		}
	}
	if c.reader.Budget.Used() > 0 || c.barrier.loadAdmitted().hasRecords() {
		return activePollTimeout, nil
	}
	return reader.PollTimeout, nil
}

func (c *committer) isEndDue() bool {
	interval := c.reader.Run.Config.Source.CommitInterval
	switch c.findState() {
	case stateIdle:
		return time.Since(c.endedAt) >= interval // an offset can advance without records
	case stateOpen:
		current := c.barrier.loadAdmitted()
		age := time.Since(current.startedAt)
		return age >= interval || age >= smallTransactionLinger && current.byteCount < smallTransactionBytes
	default:
		return true
	}
}

// commit ends the transaction and begins the next. After an error the barrier stays closed until abort.
func (c *committer) commit(ctx context.Context) error {
	counters := c.reader.Run.Counters
	startedAt := time.Now()
	defer func() { counters.TransactionWait.Add(int64(time.Since(startedAt))) }()
	c.reader.CommitRequested.Clear()
	ended := c.barrier.close()
	if err := c.waitForAcknowledgements(ctx); err != nil {
		c.producer.MarkAbortOnly(err)
	}
	if _, err := c.producer.AbortReason(); err != nil {
		return err
	}
	partitions := c.reader.Partitions()
	renewsOffsets := time.Since(c.renewedAt) > offsetRenewalInterval
	commits := c.reader.CollectOffsets(partitions, renewsOffsets)
	if len(commits) > 0 || ended.hasRecords() {
		if err := c.commitOffsets(partitions, commits); err != nil {
			return err
		}
	}
	c.endedAt = time.Now()
	c.endedResponseCount = c.producer.CountResponses()
	if renewsOffsets {
		c.renewedAt = c.endedAt
	}
	c.flushCounts(&counters.Topics, true)
	c.rejected.removeCommitted(partitions)
	if ended.hasRecords() || time.Since(c.rewoundAt) > refetchTimeout {
		c.reader.CommitError.Set(nil)
		c.consecutiveAborts = 0
	}
	c.holds.observeCommit(partitions, ended.hasRecords())
	c.barrier.open(computeNextLimit(ended, c.reader.Run.Config))
	return nil
}

// commitOffsets commits the transaction with the given source offsets.
func (c *committer) commitOffsets(partitions []*reader.Partition, commits kafka.CommittedOffsets) error {
	run := c.reader.Run
	ctx, cancel := context.WithTimeout(run.Deadline.Commit, run.Config.TransactionTimeout)
	defer cancel()
	leaseCommits := make(kafka.CommittedOffsets, len(commits))
	for name, commit := range commits {
		leaseCommits[kafka.TopicPartition{Topic: c.leaseTopics[name], Partition: name.Partition}] = commit
	}
	err := c.producer.Commit(ctx, c.member, leaseCommits)
	c.reader.RecordCommit(partitions, commits, err)
	if err == nil {
		run.Counters.CommittedTransactions.Add(1)
	} else {
		c.inDoubtOffsets = make(kafka.Offsets)
	}
	for _, partition := range partitions {
		commit, found := commits[partition.Partition]
		if found && err == nil {
			c.guarantee.offsetSync.add(partition)
		} else if found && commit.Offset != partition.Committed.Offset {
			c.inDoubtOffsets[partition.Partition] = commit.Offset
		}
	}
	return err
}

// computeNextLimit sizes transactions so that a slow link acknowledges them well within transaction_timeout.
func computeNextLimit(previous admitted, cfg *config.Config) (limitBytes int) {
	const maxGrowthFactor, maxLimitBytes = 8, 1 << 30
	targetDuration := max(cfg.Source.CommitInterval, cfg.TransactionTimeout/5)
	duration := time.Since(previous.startedAt)
	if !previous.hasRecords() || !previous.closed && duration < targetDuration {
		return previous.limitBytes
	}
	factor := min(float64(targetDuration)/float64(duration), maxGrowthFactor)
	return min(int(float64(previous.byteCount)*factor)+1, maxLimitBytes)
}

// CommitBeforeRevoke makes the transaction abort-only if it cannot commit, so that no later commit includes partitions.
func (c *committer) CommitBeforeRevoke(partitions []*reader.Partition, deadline runstate.Deadline) {
	for _, partition := range partitions {
		partition.StopAccepting()
	}
	if c.commit(deadline.Acknowledge) != nil {
		c.reader.AbandonPartitions(partitions)
	}
}

// CommitBeforeStop cannot fail, since uncommitted records have no effect.
func (c *committer) CommitBeforeStop(deadline runstate.Deadline) error {
	c.CommitBeforeRevoke(c.reader.Partitions(), deadline)
	if c.mustAbort() {
		c.abort()
		c.resolveAbort(nil)
	}
	return nil
}
