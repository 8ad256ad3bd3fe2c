package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client/factory"
	"github.com/kafkarelay/kafka-relay/internal/client/filesource"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/testrunner"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// ErrNotLineStart is the reason for which FetchAt finds no record inside a line of a file.
var ErrNotLineStart = errors.New("no record begins at that byte offset")

// fileReader reads the records of source.files, beside a relay that may be running.
type fileReader struct {
	*filesource.Source
	maxRecordSize int64
}

func openFileReader(cfg *config.Config, log *zap.Logger) (fileReader, error) {
	source, err := filesource.OpenReadOnly(cfg, log)
	return fileReader{source, int64(cfg.Source.Files.MaxRecordSize)}, err
}

// readBefore returns the last count records that begin in the windowBytes before end.
func (r fileReader) readBefore(
	ctx context.Context, partition kafka.TopicPartition, end, windowBytes int64, count int,
) (records []testrunner.Record, err error) {
	start := max(end-windowBytes, 0)
	fetcher := r.NewFetcher()
	defer fetcher.Close()
	starts := kafka.Offsets{partition: start}
	ends := kafka.Offsets{partition: end}
	err = factory.ScanFetcher(ctx, fetcher, starts, ends, func(batch *record.Batch, _ int64) error {
		records = append(records, copyInputs(ctx, batch, r.HostName())...)
		records = slices.Delete(records, 0, max(len(records)-count, 0))
		return nil
	})
	if start > 0 && len(records) > 0 && records[0].Offset == start { // it may be the end of a longer one
		records = records[1:]
	}
	return records, err
}

// fetchLatestLines is FetchLatest for source.files.
func fetchLatestLines(ctx context.Context, cfg *config.Config, count int, log *zap.Logger) (Input, error) {
	reader, err := openFileReader(cfg, log)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reader.Close() }() // it has written nothing
	files := reader.ListFiles()
	if len(files) == 0 {
		return nil, errors.Join(filesource.NewNoFilesError(cfg), errors.Join(reader.ListProblems()...))
	}
	const typicalRecordBytes = 4 << 10
	windowBytes := reader.maxRecordSize + int64(count)*typicalRecordBytes
	var tails [][]testrunner.Record
	for _, file := range files {
		if file.EndOffset == 0 || len(tails) == count {
			continue
		}
		partition := kafka.TopicPartition{Topic: config.FilesTopic, Partition: file.Index}
		records, err := reader.readBefore(ctx, partition, file.EndOffset, windowBytes, count)
		if err != nil {
			return nil, err
		}
		tails = append(tails, records)
	}
	return newRecordsInput(selectNewest(tails, count)), nil
}

// fetchLineAt is FetchAt for source.files.
func fetchLineAt(
	ctx context.Context, cfg *config.Config, location kafka.RecordLocation, log *zap.Logger,
) (Input, error) {
	reader, err := openFileReader(cfg, log)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reader.Close() }() // it has written nothing
	file, found := reader.FindFile(location.Partition)
	switch {
	case !found || location.Topic != config.FilesTopic:
		return nil, topics.NewConfigErrorf("no file has the partition %s; kafka-relay lag lists the files",
			location.TopicPartition)
	case location.Offset >= file.EndOffset:
		return nil, newAbsenceError(location, fmt.Errorf("%w; %s ends at %d", ErrPastEnd, file.Path, file.EndOffset))
	}
	// The preceding bytes show whether a record begins at the offset.
	const windowBytes = 2
	records, err := reader.readBefore(ctx, location.TopicPartition, location.Offset+1, windowBytes, 1)
	if err != nil || len(records) == 0 || records[0].Offset != location.Offset {
		return nil, cmp.Or(err, newAbsenceError(location, ErrNotLineStart))
	}
	return newRecordsInput(records), nil
}
