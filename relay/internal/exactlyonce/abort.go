package exactlyonce

import (
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/relay/internal/reader"
)

// rewind aborts the transaction, and restarts the reader's partitions from the lease group's offsets.
func (c *committer) rewind() {
	var starts map[kafka.TopicPartition]kafka.Position
	names := c.abort()
	if len(names) > 0 && retry.Sleep(c.reader.Context, retry.Backoff(c.consecutiveAborts-1)) {
		starts = c.reader.AssignPartitions(names)
		c.rewoundAt = time.Now()
		c.holds.observeRewind(c.reader.Partitions())
	}
	c.resolveAbort(starts)
}

// abort drops all of the reader's partitions with the transaction, and returns their names. Call resolveAbort next.
func (c *committer) abort() []kafka.TopicPartition {
	run := c.reader.Run
	_, reason := c.producer.AbortReason()
	names := reader.ListNames(c.reader.Partitions())
	aborted := c.barrier.close()
	c.reader.DropPartitions(names)
	c.barrier.inFlight.WaitForZero(run.Deadline.Commit) // brief, since the purge has completed the abandoned records
	c.producer.Abort()
	c.endedResponseCount = c.producer.CountResponses()
	if !c.holds.isNew { // otherwise the size was not the cause
		aborted.limitBytes = max(aborted.limitBytes/4, 1)
	}
	c.barrier.open(aborted.limitBytes) // discards the deferred batches
	c.endedAt = time.Now()
	c.consecutiveAborts++
	if len(names) == 0 {
		c.reader.CommitError.Set(nil)
		return nil
	}
	run.Counters.AbortedTransactions.Add(1)
	c.reader.CommitError.Set(reason)
	c.reader.Log.Warn(logevent.TransactionAborted, zap.Error(reason))
	return names
}

// resolveAbort counts the transaction's records. The positions at which
// its partitions restart show whether an in-doubt transaction was committed.
func (c *committer) resolveAbort(starts map[kafka.TopicPartition]kafka.Position) {
	wasCommitted := false
	for name, offset := range c.inDoubtOffsets {
		wasCommitted = wasCommitted || starts[name].Offset == offset
	}
	c.inDoubtOffsets = nil
	if wasCommitted {
		c.reader.Log.Info("the in-doubt transaction had been committed, so no record is fetched again")
	}
	c.flushCounts(&c.reader.Run.Counters.Topics, wasCommitted)
}
