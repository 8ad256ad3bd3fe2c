package factory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/franz"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// NewFetcher returns a fetcher on cfg's source that is assigned the partitions of starts.
func NewFetcher(
	cfg config.Config, starts map[kafka.TopicPartition]kafka.Position, log *zap.Logger,
) (kafka.Fetcher, error) {
	source := newCluster(cfg, cfg.Source.Connection, log)
	fetcher, err := selectLibrary(cfg.Client).newFetcherFactory(source, newFetcherOptions(cfg, 1))()
	if err == nil {
		fetcher.Assign(starts)
	}
	return fetcher, err
}

// ErrSkipPartition is returned by a [Scan] visitor to skip the rest of the batch's partition.
var ErrSkipPartition = errors.New("skip the rest of this partition")

// Scan reads cfg's source from starts up to ends, without joining the consumer group or committing. It calls visit
// with each batch, which is valid only during the call, and with the number of offsets that the batch spans.
// It fails if the source returns nothing for 30 seconds.
func Scan(
	ctx context.Context,
	cfg config.Config,
	starts, ends kafka.Offsets,
	log *zap.Logger,
	visit func(batch *record.Batch, offsetCount int64) error,
) error {
	if len(listUnfinished(starts, ends)) == 0 {
		return nil
	}
	fetcher, err := NewFetcher(cfg, nil, log)
	if err != nil {
		return err
	}
	defer fetcher.Close()
	return ScanFetcher(ctx, fetcher, starts, ends, visit)
}

func listUnfinished(starts, ends kafka.Offsets) map[kafka.TopicPartition]kafka.Position {
	unfinished := make(map[kafka.TopicPartition]kafka.Position)
	for partition, start := range starts {
		if start < ends[partition] {
			unfinished[partition] = kafka.NewPosition(start)
		}
	}
	return unfinished
}

// ScanFetcher is [Scan] with a fetcher that has no partitions assigned.
func ScanFetcher(
	ctx context.Context, fetcher kafka.Fetcher, starts, ends kafka.Offsets,
	visit func(batch *record.Batch, offsetCount int64) error,
) error {
	const idleTimeout = 30 * time.Second
	unfinished := listUnfinished(starts, ends)
	fetcher.Assign(unfinished)
	var batch record.Batch
	for lastBatchTime := time.Now(); len(unfinished) > 0; {
		result, found, err := fetcher.Fetch(&batch, kafka.MaxBatchLimits(), 100*time.Millisecond)
		unreadable, isUnreadable := errors.AsType[*kafka.UnreadableBatchError](err)
		if isUnreadable && unreadable.Offset >= ends[unreadable.Partition] {
			err = nil
		}
		if err == nil && !found && time.Since(lastBatchTime) > idleTimeout {
			err = fmt.Errorf("fetch timed out after %s with %d partitions unfinished", idleTimeout, len(unfinished))
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return fmt.Errorf("read records: %w", err)
		}
		position, isUnfinished := unfinished[result.Partition]
		if !found || !isUnfinished {
			continue
		}
		end := ends[result.Partition]
		batch.Truncate(end)
		unfinished[result.Partition] = result.Next
		err = visit(&batch, min(result.Next.Offset, end)-position.Offset)
		if err != nil && !errors.Is(err, ErrSkipPartition) {
			return err
		}
		if err != nil || result.Next.Offset >= end {
			delete(unfinished, result.Partition)
			fetcher.Unassign([]kafka.TopicPartition{result.Partition})
		}
		if result.Release != nil {
			result.Release()
		}
		lastBatchTime = time.Now()
	}
	return nil
}

// ClassifyOffset reports what cfg's source holds at an offset within the log of partition.
// It uses franz-go with either client setting, because librdkafka exposes neither markers nor transactions.
func ClassifyOffset(
	ctx context.Context, cfg config.Config, partition kafka.TopicPartition, offset int64, log *zap.Logger,
) (kafka.OffsetKind, error) {
	source := newCluster(cfg, cfg.Source.Connection, log)
	if requiresLibrdkafka(source) {
		return kafka.OffsetUnknown, nil
	}
	return franz.ClassifyOffset(ctx, source, partition, offset)
}

// NewTimestampSeeker returns a function that scans the source for each partition's first record at or after a time.
func NewTimestampSeeker(cfg config.Config, log *zap.Logger) topics.SeekFunc {
	const logInterval = 10 * time.Second
	return func(ctx context.Context, starts, ends kafka.Offsets, target time.Time) (kafka.Offsets, error) {
		offsets := make(kafka.Offsets)
		lastLogTime := time.Now()
		isMatch := func(input record.Record) bool { return input.Timestamp.UnixMilli() >= target.UnixMilli() }
		return offsets, Scan(ctx, cfg, starts, ends, log, func(batch *record.Batch, _ int64) error {
			index := slices.IndexFunc(batch.Inputs(), isMatch)
			if index >= 0 {
				offsets[kafka.GetPartition(batch)] = batch.InputOffset(&batch.Inputs()[index])
				return ErrSkipPartition
			}
			if time.Since(lastLogTime) > logInterval {
				lastLogTime = time.Now()
				log.Info(
					"scanning the source for a timestamp, because the brokers' lookup matched a transaction marker",
					zap.Time("timestamp", target),
					zap.Stringer("partition", kafka.GetPartition(batch)),
				)
			}
			return nil
		})
	}
}

// NewSampler returns a function that measures the first batch with records of each source partition.
func NewSampler(cfg config.Config, log *zap.Logger) topics.SampleFunc {
	return func(ctx context.Context, starts, ends kafka.Offsets) (map[kafka.TopicPartition]topics.Sample, error) {
		samples := make(map[kafka.TopicPartition]topics.Sample)
		return samples, Scan(ctx, cfg, starts, ends, log, func(batch *record.Batch, offsetCount int64) error {
			inputs := batch.Inputs()
			if len(inputs) == 0 {
				return nil // only transaction markers or aborted records so far
			}
			sample := topics.Sample{OffsetCount: offsetCount}
			for i := range inputs {
				sample.Bytes += int64(inputs[i].Size())
				timestamp := inputs[i].Timestamp
				if timestamp.Before(time.Unix(0, 0)) {
					continue // without a timestamp, retention counts from the time of the append
				}
				if sample.FirstTimestamp.IsZero() {
					sample.FirstTimestamp = timestamp
					sample.MinTimestamp = timestamp
				} else if timestamp.Before(sample.MinTimestamp) {
					sample.MinTimestamp = timestamp
				}
			}
			samples[kafka.GetPartition(batch)] = sample
			return ErrSkipPartition
		})
	}
}
