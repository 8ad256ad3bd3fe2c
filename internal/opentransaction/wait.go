// Package opentransaction waits for open transactions, which hide all later records from read_committed consumers.
package opentransaction

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

// Transaction is the oldest open transaction in a partition.
type Transaction struct {
	Side        string `json:"side"`
	Topic       string `json:"topic"`
	Partition   int32  `json:"partition"`
	FirstOffset int64  `json:"first_offset"`
	// BlockedOffsets is the high watermark minus FirstOffset.
	BlockedOffsets int64 `json:"blocked_offsets"`
}

func (t Transaction) String() string {
	return fmt.Sprintf(logevent.OpenTransaction+" %d of %s[%d] on the %s and blocks %d offsets",
		t.FirstOffset, t.Topic, t.Partition, t.Side, t.BlockedOffsets)
}

// Describe formats the first of transactions, which must not be empty, and the count of the others.
func Describe(transactions []Transaction) string {
	if len(transactions) == 1 {
		return transactions[0].String()
	}
	return fmt.Sprintf("%s, and others in %d more partitions", transactions[0], len(transactions)-1)
}

// DefaultTimeout returns how long the transaction of a crashed relay can stay open.
func DefaultTimeout(cfg *config.Config) time.Duration {
	const abortDelay = 15 * time.Second // brokers abort expired transactions every 10 s
	return cfg.TransactionTimeout + abortDelay
}

// Waiter waits for the open transactions of one cluster.
type Waiter struct {
	Admin   kafka.Admin
	Side    config.Side
	Timeout time.Duration // 0 means no timeout
	// OnWait is called after each poll with a description of the transactions that are still open.
	OnWait func(description string)
}

// WaitUntilStable returns once each partition's last stable offset has reached its entry in highWatermarks.
// Transactions that began later do not delay it. After w.Timeout, it returns the transactions that are still open.
func (w Waiter) WaitUntilStable(ctx context.Context, highWatermarks kafka.Offsets) ([]Transaction, error) {
	const pollInterval = 200 * time.Millisecond
	partitions := slices.SortedFunc(maps.Keys(highWatermarks), kafka.TopicPartition.Compare)
	startTime := time.Now()
	for {
		stableOffsets, err := w.Admin.ListLastStableOffsets(ctx, partitions)
		if err != nil {
			return nil, err
		}
		var open []Transaction
		for _, partition := range partitions {
			offset := stableOffsets[partition]
			blockedCount := highWatermarks[partition] - offset
			if blockedCount > 0 {
				open = append(open, Transaction{
					w.Side.String(), partition.Topic, partition.Partition, offset, blockedCount,
				})
			}
		}
		if len(open) == 0 || w.Timeout > 0 && time.Since(startTime) > w.Timeout {
			return open, nil
		}
		w.OnWait(Describe(open))
		if !retry.Sleep(ctx, pollInterval) {
			return nil, ctx.Err()
		}
	}
}
