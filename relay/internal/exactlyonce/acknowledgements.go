package exactlyonce

import (
	"context"
	"fmt"
	"time"
)

// waitForAcknowledgements returns once the transaction has no batch in the producer pool. An abort-only transaction
// waits only while that shows which records the destination rejects, or which partitions it does not acknowledge.
func (c *committer) waitForAcknowledgements(ctx context.Context) error {
	const (
		failureTimeout = time.Second     // without a response, in an abort-only transaction without a rejection
		bisectTimeout  = time.Minute     // from abort-only until the pool has found a rejected record
		searchTimeout  = 2 * time.Second // from then on, to find further records
	)
	transactionTimeout := c.reader.Run.Config.TransactionTimeout
	knownRejectionCount := c.abortingRejectionCount.Load()
	startedAt := time.Now()
	respondedAt := startedAt
	responseCount := c.producer.CountResponses()
	var abortOnlyAt, foundAt time.Time
	for !c.barrier.waitUntilEmpty(ctx, activePollTimeout) {
		isRejected, abortReason := c.producer.AbortReason()
		if abortReason != nil && abortOnlyAt.IsZero() {
			abortOnlyAt = time.Now()
		}
		if c.abortingRejectionCount.Load() > knownRejectionCount && foundAt.IsZero() {
			foundAt = time.Now()
		}
		previousCount := responseCount
		responseCount = c.producer.CountResponses()
		if responseCount > previousCount {
			c.holds.observeResponseTime(time.Since(respondedAt))
			respondedAt = time.Now()
		}
		silentDuration := time.Since(respondedAt)
		isStalled := silentDuration > c.holds.computeStallTimeout(responseCount > c.endedResponseCount)
		isTimedOut := time.Since(startedAt) > transactionTimeout
		switch {
		case ctx.Err() != nil:
			return c.newTimeoutError()
		case abortReason == nil:
			// An abort before the timeout is useful only if other partitions can then continue.
			if isStalled && c.holds.holdStalled(c.reader.Partitions()) || isTimedOut {
				if isStalled {
					c.producer.ReplaceID(c.guarantee.newClientConstructor())
				}
				return c.newTimeoutError()
			}
		case !foundAt.IsZero() && time.Since(foundAt) > searchTimeout, time.Since(abortOnlyAt) > bisectTimeout,
			!isRejected && isTimedOut:
			return abortReason
		case !isRejected && min(silentDuration, time.Since(abortOnlyAt)) > failureTimeout:
			c.holds.holdStalled(c.reader.Partitions())
			return abortReason
		}
	}
	c.holds.observeResponseTime(time.Since(respondedAt))
	return nil
}

func (c *committer) newTimeoutError() error {
	return fmt.Errorf("the %s did not acknowledge the transaction's records in time", c.guarantee.destination.Side)
}
