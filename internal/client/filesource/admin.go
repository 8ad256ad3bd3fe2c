package filesource

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/tail"
)

// topicID is constant, since the topic is never recreated. It is stored in the metadata of each position.
const topicID = "files"

// fileIndex is the part of [tail.Source] that the admin reads.
type fileIndex interface {
	PartitionCount() int32
	ListFiles() []tail.FileInfo
}

// admin implements [kafka.Admin]. A partition index that no file has is an empty partition, committed at offset 0.
type admin struct {
	unsupportedRequests
	files    fileIndex
	settings config.Source
}

func newAdmin(files fileIndex, settings config.Source) kafka.Admin {
	return admin{files: files, settings: settings}
}

type emptyIndex struct{}

func (emptyIndex) PartitionCount() int32 { return 1 }

func (emptyIndex) ListFiles() []tail.FileInfo { return nil }

// NewEmptyAdmin describes the topic without reading any file, for a replay, which may run on another host.
func NewEmptyAdmin(settings config.Source) kafka.Admin { return newAdmin(emptyIndex{}, settings) }

func (a admin) DescribeCluster(context.Context) (kafka.ClusterInfo, error) {
	return kafka.ClusterInfo{ID: findHostName(a.settings)}, nil
}

func (admin) ListTopicNames(context.Context) ([]string, error) { return []string{tail.Topic}, nil }

func (a admin) describeTopic() kafka.Topic {
	return kafka.Topic{Name: tail.Topic, ID: topicID, PartitionCount: a.files.PartitionCount()}
}

func (a admin) DescribeTopics(context.Context, []string) (map[string]kafka.Topic, error) {
	return map[string]kafka.Topic{tail.Topic: a.describeTopic()}, nil
}

// DescribeTopicConfigs has only the size limit, from which those of created topics are derived.
func (a admin) DescribeTopicConfigs(context.Context, []string) (map[string]map[string]kafka.ConfigEntry, error) {
	const overheadBytes = 8 << 10 // of the path header and the batch
	limit := kafka.ConfigEntry{Value: strconv.Itoa(a.settings.Files.MaxRecordSize + overheadBytes)}
	return map[string]map[string]kafka.ConfigEntry{tail.Topic: {"max.message.bytes": limit}}, nil
}

// CheckReadable succeeds, since each unreadable file is reported on its own.
func (admin) CheckReadable(context.Context, []string) error { return nil }

func (a admin) ListLeaders(context.Context, []string) (map[kafka.TopicPartition]bool, error) {
	leaders := make(map[kafka.TopicPartition]bool)
	for _, partition := range a.describeTopic().ListPartitions() {
		leaders[partition] = true
	}
	return leaders, nil
}

// ListLogStartOffsets returns zeros. The fetcher reports the bytes that were deleted before they were read.
func (admin) ListLogStartOffsets(_ context.Context, partitions []kafka.TopicPartition) (kafka.Offsets, error) {
	offsets := make(kafka.Offsets, len(partitions))
	for _, partition := range partitions {
		offsets[partition] = 0
	}
	return offsets, nil
}

func (a admin) ListHighWatermarks(_ context.Context, partitions []kafka.TopicPartition) (kafka.Offsets, error) {
	return mapFiles(a.files, partitions, func(file tail.FileInfo) int64 { return file.EndOffset }), nil
}

func (a admin) ListLastStableOffsets(ctx context.Context, partitions []kafka.TopicPartition) (kafka.Offsets, error) {
	return a.ListHighWatermarks(ctx, partitions)
}

func (a admin) FetchCommittedOffsets(
	_ context.Context, partitions []kafka.TopicPartition,
) (kafka.CommittedOffsets, error) {
	return mapFiles(
		a.files,
		partitions,
		func(file tail.FileInfo) kafka.OffsetAndMetadata { return file.Committed },
	), nil
}

func (admin) Close() {}

// mapFiles passes the zero FileInfo to getValue for a partition without a file.
func mapFiles[T any](
	files fileIndex, partitions []kafka.TopicPartition, getValue func(tail.FileInfo) T,
) map[kafka.TopicPartition]T {
	listed := files.ListFiles() // one call, since each waits for the fetcher's read
	compareIndex := func(file tail.FileInfo, index int32) int { return cmp.Compare(file.Index, index) }
	values := make(map[kafka.TopicPartition]T, len(partitions))
	for _, partition := range partitions {
		var file tail.FileInfo
		if index, found := slices.BinarySearchFunc(listed, partition.Partition, compareIndex); found {
			file = listed[index]
		}
		values[partition] = getValue(file)
	}
	return values
}
