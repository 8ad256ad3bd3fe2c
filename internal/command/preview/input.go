package preview

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/command"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/testrunner"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/producerpool"
)

// Input calls emit for each record to preview, with a title that locates the record. It returns emit's first error.
type Input func(runner *testrunner.Runner, emit func(title string, record testrunner.Record) error) error

// FetchLatest reads up to count records from the ends of the selected topics, round-robin over their partitions.
// It joins no consumer group and commits no offsets.
func FetchLatest(
	ctx context.Context, clients command.Clients, cfg config.Config, count int, log *zap.Logger,
) (Input, error) {
	if cfg.Source.ReadsFiles() {
		return fetchLatestLines(ctx, &cfg, count, log)
	}
	admin, err := clients.NewAdmin(cfg.Source.Connection, "", log)
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	cache, err := topics.Connect(ctx, cfg, chain.Plan{}, admin, nil, zap.NewNop())
	if err != nil {
		return nil, err
	}
	selected, missingErrs, err := cache.SelectTopics(ctx)
	if err = errors.Join(append(missingErrs, err)...); err != nil {
		return nil, err
	}
	if len(selected) == 0 {
		return nil, topics.NewNoTopicsError()
	}
	partitions := topics.ListPartitions(selected)
	logStarts, ends, err := kafka.ListOffsetBounds(ctx, admin, partitions)
	if err != nil {
		return nil, err
	}
	partitions = slices.DeleteFunc(partitions, func(p kafka.TopicPartition) bool { return logStarts[p] >= ends[p] })
	// Sorting by partition number gives each topic one partition before any topic gets a second.
	slices.SortStableFunc(partitions, func(a, b kafka.TopicPartition) int {
		return cmp.Compare(a.Partition, b.Partition)
	})
	partitions = partitions[:min(len(partitions), count)]

	starts := make(kafka.Offsets)
	for _, partition := range partitions {
		const offsetsPerRecord = 3 // transaction markers and aborted records also occupy offsets
		starts[partition] = max(logStarts[partition], ends[partition]-int64(offsetsPerRecord*count))
	}
	tails := make(map[kafka.TopicPartition][]testrunner.Record)
	err = clients.Scan(ctx, cfg, starts, ends, log, func(batch *record.Batch, _ int64) error {
		partition := kafka.GetPartition(batch)
		tails[partition] = append(tails[partition], copyInputs(ctx, batch, cache.SourceName())...)
		return nil
	})
	var orderedTails [][]testrunner.Record
	for _, partition := range partitions {
		orderedTails = append(orderedTails, tails[partition])
	}
	return newRecordsInput(selectNewest(orderedTails, count)), err
}

// selectNewest takes up to count records from the ends of tails, round-robin, and returns them oldest first.
func selectNewest(tails [][]testrunner.Record, count int) (selected []testrunner.Record) {
	for depth := 1; depth <= count; depth++ {
		for _, tail := range tails {
			if depth <= len(tail) && len(selected) < count {
				selected = append(selected, tail[len(tail)-depth])
			}
		}
	}
	slices.Reverse(selected)
	return selected
}

// copyInputs returns deep copies of the fetched records in batch, from the cluster called sourceName.
func copyInputs(ctx context.Context, batch *record.Batch, sourceName string) (copies []testrunner.Record) {
	batch.SetCluster(sourceName)
	_ = new(chain.Chain).Apply(ctx, batch) // cannot fail without steps
	for _, output := range batch.Outputs() {
		copies = append(copies, testrunner.CopyRecord(output))
	}
	return copies
}

func newRecordsInput(records []testrunner.Record) Input {
	return func(_ *testrunner.Runner, emit func(string, testrunner.Record) error) error {
		for _, input := range records {
			title := fmt.Sprintf("%s[%d] offset %d", input.Topic, input.Partition, input.Offset)
			if err := emit(title, input); err != nil {
				return err
			}
		}
		return nil
	}
}

// ReadLines returns an Input of up to count records, whose values are the non-blank lines of reader.
func ReadLines(ctx context.Context, cfg config.Config, reader io.Reader, count int) Input {
	input := testrunner.DefaultRecord()
	input.Cluster = cmp.Or(cfg.Source.Name, input.Cluster)
	input.Timestamp = time.Now().Truncate(time.Millisecond)
	if len(cfg.Source.Topics) > 0 {
		input.Topic = cfg.Source.Topics[0]
	}
	return func(runner *testrunner.Runner, emit func(string, testrunner.Record) error) error {
		lines := bufio.NewScanner(testrunner.StripBOM(reader))
		lines.Buffer(nil, producerpool.MaxRecordBytes)
		for lineNumber := 1; input.Offset < int64(count) && lines.Scan(); lineNumber++ {
			input.Value = lines.Bytes()
			if len(bytes.TrimSpace(input.Value)) == 0 {
				continue
			}
			title := fmt.Sprint("line ", lineNumber)
			encoded, err := runner.EncodeInput(ctx, input)
			if err != nil {
				return fmt.Errorf("%s: %w", title, err)
			}
			if err := emit(title, encoded); err != nil {
				return err
			}
			input.Offset++
		}
		if errors.Is(lines.Err(), bufio.ErrTooLong) {
			return errors.New("a line of standard input exceeds the maximum record size of 96MiB")
		}
		return lines.Err()
	}
}
