package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/command"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/suggest"
	"github.com/kafkarelay/kafka-relay/internal/testrunner"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// The reasons for which FetchAt finds no record.
var (
	ErrDeleted   = errors.New("retention or DeleteRecords has deleted it")
	ErrPastEnd   = errors.New("it has not been written yet")
	ErrUnstable  = errors.New("it is not readable until an open transaction ends")
	ErrCompacted = errors.New("compaction has removed it")
	ErrAborted   = errors.New("its transaction was aborted, so the relay never reads it")
	ErrMarker    = errors.New("the offset holds a transaction marker")
	ErrNoRecord  = errors.New("it was compacted or aborted, or the offset holds a transaction marker")
)

// FetchAt reads the source record at location, whether or not the settings select its topic.
// It needs no consumer group, and no ACL on one.
func FetchAt(
	ctx context.Context, clients command.Clients, cfg config.Config, location kafka.RecordLocation, log *zap.Logger,
) (Input, error) {
	if cfg.Source.ReadsFiles() {
		return fetchLineAt(ctx, &cfg, location, log)
	}
	admin, err := clients.NewAdmin(cfg.Source.Connection, "", log)
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	cluster, err := admin.DescribeCluster(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkPartitionExists(ctx, admin, location); err != nil {
		return nil, err
	}
	if err := checkOffsetReadable(ctx, admin, location); err != nil {
		return nil, err
	}

	cfg.Source.Group = cmp.Or(cfg.Source.Group, "kafka-relay") // librdkafka requires a group.id, though it never joins
	partition := location.TopicPartition
	starts := kafka.Offsets{partition: location.Offset}
	ends := kafka.Offsets{partition: location.Offset + 1}
	var records []testrunner.Record
	err = clients.Scan(ctx, cfg, starts, ends, log, func(batch *record.Batch, _ int64) error {
		records = append(records, copyInputs(ctx, batch, cmp.Or(cfg.Source.Name, cluster.ID))...)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(records) > 0 {
		return newRecordsInput(records), nil
	}
	if err := checkOffsetReadable(ctx, admin, location); err != nil { // retention may have run meanwhile
		return nil, err
	}
	kind, err := clients.ClassifyOffset(ctx, cfg, partition, location.Offset, log)
	if err != nil {
		log.Debug("cannot read the offset with read_uncommitted", zap.Error(err))
	}
	reasons := map[kafka.OffsetKind]error{
		kafka.OffsetVacant: ErrCompacted, kafka.OffsetMarker: ErrMarker, kafka.OffsetTransactional: ErrAborted,
	}
	return nil, newAbsenceError(location, cmp.Or(reasons[kind], ErrNoRecord))
}

func newAbsenceError(location kafka.RecordLocation, reason error) error {
	return fmt.Errorf("no record at %s: %w", location, reason)
}

func checkPartitionExists(ctx context.Context, admin kafka.Admin, location kafka.RecordLocation) error {
	described, err := admin.DescribeTopics(ctx, []string{location.Topic})
	if err != nil {
		return err
	}
	topic, exists := described[location.Topic]
	if !exists {
		names, _ := admin.ListTopicNames(ctx) // a failure only omits the suggestion
		hint := ""
		if closest, found := suggest.FindClosest(location.Topic, names); found {
			hint = "; did you mean " + closest + "?"
		}
		return topics.NewConfigErrorf("topic %s does not exist on the source%s", location.Topic, hint)
	}
	if location.Partition >= topic.PartitionCount {
		return topics.NewConfigErrorf("topic %s has no partition %d; its last is %d",
			topic.Name, location.Partition, topic.PartitionCount-1)
	}
	return nil
}

// checkOffsetReadable fails unless location is between the log start offset and the last stable offset.
func checkOffsetReadable(ctx context.Context, admin kafka.Admin, location kafka.RecordLocation) error {
	partition := location.TopicPartition
	partitions := []kafka.TopicPartition{partition}
	highWatermarks, err := admin.ListHighWatermarks(ctx, partitions)
	if err != nil {
		return err
	}
	logStarts, lastStable, err := kafka.ListOffsetBounds(ctx, admin, partitions)
	var reason error
	switch {
	case err != nil:
		return err
	case location.Offset < logStarts[partition]:
		reason = fmt.Errorf("%w; the log starts at offset %d", ErrDeleted, logStarts[partition])
	case location.Offset < lastStable[partition]:
		return nil
	case location.Offset < highWatermarks[partition]:
		reason = fmt.Errorf("%w; that began at offset %d", ErrUnstable, lastStable[partition])
	default:
		reason = fmt.Errorf("%w; the next record gets offset %d", ErrPastEnd, highWatermarks[partition])
	}
	return newAbsenceError(location, reason)
}
