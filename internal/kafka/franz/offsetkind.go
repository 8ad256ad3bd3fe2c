package franz

import (
	"context"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
)

// ClassifyOffset reads one offset with read_uncommitted. offset must be within the partition's log.
func ClassifyOffset(
	ctx context.Context, cluster adapter.Cluster, partition kafka.TopicPartition, offset int64,
) (kafka.OffsetKind, error) {
	client, err := newUncommittedReader(cluster, kafka.Offsets{partition: offset})
	if err != nil {
		return kafka.OffsetUnknown, err
	}
	defer client.Close()
	fetches, err := pollWithTimeout(ctx, client)
	if err != nil || fetches.Empty() {
		return kafka.OffsetUnknown, err
	}
	first := fetches.RecordIter().Next()
	switch {
	case first.Offset != offset:
		return kafka.OffsetVacant, nil
	case first.Attrs.IsControl():
		return kafka.OffsetMarker, nil
	case first.Attrs.IsTransactional():
		return kafka.OffsetTransactional, nil
	}
	return kafka.OffsetNonTransactional, nil
}
