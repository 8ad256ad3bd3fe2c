package migration

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client/factory"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/opentransaction"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// WaitForRelay waits until the committed offsets of source.group reach targets, and returns each partition's remaining
// lag. Without Options.Wait, it also returns once the lag has not changed for a timeout. It then reports no lag for a
// group without committed offsets, because another tool may have made the copy.
func (p *ClusterPair) WaitForRelay(ctx context.Context, targets kafka.Offsets) (lags kafka.Offsets, _ error) {
	logStarts, err := p.Source.ListLogStartOffsets(ctx, p.Partitions)
	if err != nil {
		return nil, err
	}
	stallTimeout := 3*time.Second + 2*p.Config.Source.CommitInterval
	lastChangeTime := time.Now()
	var previousLag int64
	for {
		commits, err := p.Source.FetchCommittedOffsets(ctx, p.Partitions)
		if err != nil || len(commits) == 0 && !p.options.Wait {
			return nil, err
		}
		var totalLag int64
		lags = make(kafka.Offsets)
		for partition, target := range targets {
			lag := target - max(commits[partition].Offset, logStarts[partition])
			if lag > 0 {
				lags[partition] = lag
				totalLag += lag
			}
		}
		if totalLag != previousLag {
			previousLag = totalLag
			lastChangeTime = time.Now()
		}
		if totalLag == 0 || !p.options.Wait && time.Since(lastChangeTime) > stallTimeout {
			return lags, nil
		}
		p.OnWait(fmt.Sprintf("the relay, whose group %s is %d offsets behind", p.Config.Source.Group, totalLag))
		if !retry.Sleep(ctx, 200*time.Millisecond) {
			return nil, ctx.Err()
		}
	}
}

func (p *ClusterPair) newTransactionWaiter(admin kafka.Admin, side config.Side) opentransaction.Waiter {
	waiter := opentransaction.Waiter{Admin: admin, Side: side, OnWait: p.OnWait}
	if !p.options.Wait {
		waiter.Timeout = opentransaction.DefaultTimeout(&p.Config)
	}
	return waiter
}

func (p *ClusterPair) findSourceRange(ctx context.Context) (topics.OffsetRange, error) {
	source := p.Config.Source
	if source.Start.Latest {
		return topics.OffsetRange{}, topics.NewConfigErrorf("source.start is latest, " +
			"which does not identify where the relay started; set RELAY_SOURCE_START to the time of its first start")
	}
	seek := factory.NewTimestampSeeker(p.NewScanConfig(source.Connection, 1), p.Log)
	offsets, err := topics.FindOffsetRange(ctx, p.Source, seek, source, p.Partitions)
	if err != nil {
		return offsets, err
	}
	return p.skipBeforeFailback(ctx, offsets)
}

// FindStableRange returns the source offsets that source.start and source.until select. It first waits for each open
// transaction that may hide part of that range and for whose first offset isRelevant returns true.
// open lists the transactions that are still open after the timeout.
func (p *ClusterPair) FindStableRange(
	ctx context.Context, isRelevant func(partition kafka.TopicPartition, firstOffset int64) bool,
) (offsets topics.OffsetRange, open []opentransaction.Transaction, err error) {
	highWatermarks, err := p.Source.ListHighWatermarks(ctx, p.Partitions)
	if err != nil {
		return offsets, nil, err
	}
	if offsets, err = p.findSourceRange(ctx); err != nil {
		return offsets, nil, err
	}
	maps.DeleteFunc(highWatermarks, func(partition kafka.TopicPartition, highWatermark int64) bool {
		lastStable := offsets.LastStable[partition]
		return lastStable >= highWatermark || offsets.Until[partition] < lastStable ||
			!isRelevant(partition, lastStable)
	})
	if len(highWatermarks) == 0 {
		return offsets, nil, nil
	}
	open, err = p.newTransactionWaiter(p.Source, p.Config.Source.Side).WaitUntilStable(ctx, highWatermarks)
	if err != nil {
		return offsets, nil, err
	}
	offsets, err = p.findSourceRange(ctx)
	return offsets, open, err
}

// ListDestinationBounds waits for the transactions that are open on partitions, and returns the log start and last
// stable offsets. A transaction that a crashed relay left open hides every record that its successor has committed.
func (p *ClusterPair) ListDestinationBounds(
	ctx context.Context, partitions []kafka.TopicPartition,
) (logStarts, ends kafka.Offsets, _ error) {
	highWatermarks, err := p.Destination.ListHighWatermarks(ctx, partitions)
	if err != nil {
		return nil, nil, err
	}
	open, err := p.newTransactionWaiter(p.Destination, p.To.Side).WaitUntilStable(ctx, highWatermarks)
	if err != nil {
		return nil, nil, err
	}
	if len(open) > 0 {
		description := opentransaction.Describe(open)
		return nil, nil, fmt.Errorf("timed out waiting for %s; --wait waits without a timeout", description)
	}
	logStarts, ends, err = kafka.ListOffsetBounds(ctx, p.Destination, partitions)
	if p.Failback != nil { // the records below are the old primary's own
		for partition, logStart := range logStarts {
			logStarts[partition] = max(logStart, p.Failback.DestinationOffsets.Find(partition))
		}
	}
	return logStarts, ends, err
}
