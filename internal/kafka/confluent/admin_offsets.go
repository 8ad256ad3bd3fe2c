package confluent

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	librdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

func (a *admin) ListLogStartOffsets(ctx context.Context, partitions []kafka.TopicPartition) (kafka.Offsets, error) {
	return a.listBoundaryOffsets(ctx, partitions, librdkafka.EarliestOffsetSpec, librdkafka.IsolationLevelReadCommitted)
}

func (a *admin) ListLastStableOffsets(ctx context.Context, partitions []kafka.TopicPartition) (kafka.Offsets, error) {
	return a.listBoundaryOffsets(ctx, partitions, librdkafka.LatestOffsetSpec, librdkafka.IsolationLevelReadCommitted)
}

func (a *admin) ListHighWatermarks(ctx context.Context, partitions []kafka.TopicPartition) (kafka.Offsets, error) {
	return a.listBoundaryOffsets(ctx, partitions, librdkafka.LatestOffsetSpec, librdkafka.IsolationLevelReadUncommitted)
}

func (a *admin) ListOffsetsForTimes(
	ctx context.Context, times map[kafka.TopicPartition]time.Time,
) (kafka.Offsets, error) {
	selectSpec := func(partition kafka.TopicPartition) librdkafka.OffsetSpec {
		return librdkafka.NewOffsetSpecForTimestamp(times[partition].UnixMilli())
	}
	return a.listOffsets(ctx, slices.Collect(maps.Keys(times)), selectSpec, librdkafka.IsolationLevelReadCommitted)
}

// listBoundaryOffsets requires an offset for every partition, because callers would read a missing one as 0.
func (a *admin) listBoundaryOffsets(
	ctx context.Context,
	partitions []kafka.TopicPartition,
	spec librdkafka.OffsetSpec,
	isolation librdkafka.IsolationLevel,
) (kafka.Offsets, error) {
	selectSpec := func(kafka.TopicPartition) librdkafka.OffsetSpec { return spec }
	offsets, err := a.listOffsets(ctx, partitions, selectSpec, isolation)
	if err == nil && len(offsets) < len(partitions) {
		err = fmt.Errorf("list offsets on the %s: the response has offsets for only %d of %d partitions",
			a.description, len(offsets), len(partitions))
	}
	return offsets, err
}

// listOffsets omits the partitions without an offset that matches their spec.
func (a *admin) listOffsets(
	ctx context.Context,
	partitions []kafka.TopicPartition,
	selectSpec func(kafka.TopicPartition) librdkafka.OffsetSpec,
	isolation librdkafka.IsolationLevel,
) (kafka.Offsets, error) {
	listChunk := func(ctx context.Context, chunk []kafka.TopicPartition) (kafka.Offsets, error) {
		offsets := make(kafka.Offsets, len(chunk))
		specs := make(map[librdkafka.TopicPartition]librdkafka.OffsetSpec, len(chunk))
		for _, partition := range chunk {
			specs[toEntry(partition)] = selectSpec(partition)
		}
		request := func(ctx context.Context, client *librdkafka.AdminClient) error {
			result, err := client.ListOffsets(ctx, specs, librdkafka.SetAdminIsolationLevel(isolation))
			if err != nil {
				return translateUnknownPartition(err)
			}
			return addListedOffsets(offsets, result)
		}
		return offsets, a.doRequest(ctx, offsetsTimeout, "list offsets", request)
	}
	return mergeChunkResults(ctx, chunkPartitions(partitions), listChunk)
}

func addListedOffsets(offsets kafka.Offsets, result librdkafka.ListOffsetsResult) error {
	for entry, info := range result.ResultInfos {
		if info.Error.Code() != librdkafka.ErrNoError {
			return fmt.Errorf("%s: %w", toPartition(entry), translateUnknownPartition(info.Error))
		}
		if info.Offset >= 0 {
			offsets[toPartition(entry)] = int64(info.Offset)
		}
	}
	return nil
}

func translateUnknownPartition(err error) error {
	if hasErrorCode(err, librdkafka.ErrUnknownTopicOrPart, librdkafka.ErrUnknownTopic, librdkafka.ErrUnknownPartition) {
		return kafka.ErrUnknownTopicOrPartition
	}
	return err
}
