package stopoffsets

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/internal/source"
)

// ErrIncomplete fails a run that could not relay everything before the stop offsets.
var ErrIncomplete = errors.New(logevent.CopyIncomplete)

// addOmission records why the run cannot be complete. The run relays the rest, and then fails.
func (t *Tracker) addOmission(reason error) {
	const maxListed = 10
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.omissionCount++
	if len(t.omissions) < maxListed {
		t.omissions = append(t.omissions, reason)
	}
}

// describeOmissions is nil for a complete run. It wraps no reason, so that none gives the exit code of invalid
// settings.
func (t *Tracker) describeOmissions() error {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.omissionCount == 0 {
		return nil
	}
	text := errors.Join(t.omissions...).Error()
	if t.omissionCount > len(t.omissions) {
		text += fmt.Sprintf("\nand %d more", t.omissionCount-len(t.omissions))
	}
	return fmt.Errorf("%w: %s", ErrIncomplete, text)
}

// describePause returns why a partition that is below its stop offset cannot advance from committedOffset, or nil.
func (t *Tracker) describePause(partition kafka.TopicPartition, committedOffset int64) error {
	// If the rest was deleted, the partition's owner commits the log start offset.
	if t.pausedTopics[partition.Topic] && t.logStartOffsets[partition] < t.stopOffsets[partition] {
		return fmt.Errorf("source partition %s is paused by its entry in the topics setting", partition)
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if offset, ok := t.badOffsets[partition]; !ok || offset != committedOffset {
		return nil
	}
	location := kafka.RecordLocation{TopicPartition: partition, Offset: committedOffset}
	return fmt.Errorf("source partition %s is paused at a bad record; %s",
		partition, inflight.FormatBadRecordAdvice(location))
}

// dropUnreachable omits the pending partitions whose stop offset can no longer be reached. It needs the
// same result in two consecutive calls, because a broker that has just started may list no topics.
func (t *Tracker) dropUnreachable(ctx context.Context, stalledFor time.Duration) error {
	reasons, err := t.findUnreachable(ctx, stalledFor)
	for partition, reason := range reasons {
		if t.unreachable[partition] != nil {
			delete(t.pending, partition)
			t.addOmission(reason)
		}
	}
	t.unreachable = reasons
	return err
}

func (t *Tracker) findUnreachable(
	ctx context.Context, stalledFor time.Duration,
) (map[kafka.TopicPartition]error, error) {
	online, offline, err := t.source.SplitByLeader(ctx, slices.Collect(maps.Keys(t.pending)))
	if err != nil {
		return nil, err
	}
	highWatermarks, err := t.source.ListHighWatermarks(ctx, online)
	if err != nil {
		return nil, err
	}
	stableOffsets, err := t.source.ListLastStableOffsets(ctx, online)
	if err != nil {
		return nil, err
	}
	// By default this exceeds transaction.timeout.ms, after which brokers abort a dead producer's transaction.
	transactionTimeout := 3 * t.source.Run.Config.DrainTimeout
	reasons := make(map[kafka.TopicPartition]error)
	for partition, committed := range t.pending {
		highWatermark, exists := highWatermarks[partition]
		stopOffset := t.stopOffsets[partition]
		stableOffset := stableOffsets[partition]
		switch {
		case slices.Contains(offline, partition): // an outage is waited for
		case !exists:
			const format = "source partition %s was deleted before it had been relayed up to offset %d"
			reasons[partition] = fmt.Errorf(format, partition, stopOffset)
		case highWatermark < stopOffset:
			const format = "source partition %s was truncated to offset %d, below the stop offset %d"
			reasons[partition] = fmt.Errorf(format, partition, highWatermark, stopOffset)
		case stableOffset < stopOffset && committed >= stableOffset && stalledFor > transactionTimeout:
			reasons[partition] = fmt.Errorf("%s; the run waited %s, which is three times drain_timeout",
				source.DescribeOpenTransaction(partition, stableOffset, highWatermark), transactionTimeout)
		}
	}
	return reasons, nil
}
