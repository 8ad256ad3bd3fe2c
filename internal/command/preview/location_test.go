package preview_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/command/commandtest"
	"github.com/kafkarelay/kafka-relay/internal/command/preview"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/kafkafake"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// newLogFixture has offset 0 deleted, 1 and 2 readable, and 3 in an open transaction.
func newLogFixture(t *testing.T) *commandtest.Fixture {
	t.Helper()
	f := commandtest.New(t, "[{mask: n}]")
	newRecord := commandtest.NewRecord
	f.Source.SetRecords(0, 1, newRecord("", "deleted", 0), newRecord("", "bad", 1), newRecord("", `{"n":"x"}`, 2))
	f.Source.SetPartition(kafka.TopicPartition{Topic: commandtest.Topic},
		kafkafake.PartitionState{LogStartOffset: 1, LastStableOffset: 3, HighWatermark: 4})
	return f
}

func TestFetchAtReadsExactlyOneRecord(t *testing.T) {
	f := newLogFixture(t)
	input, err := preview.FetchAt(t.Context(), f.Clients(), f.Config,
		newLocation(commandtest.Topic, 0, 1), zap.NewNop())
	kafkatest.RequireNoError(t, err)
	values, summary, err := runPreview(t, f, input)
	if err != nil || !slices.Equal(values, []string{"bad"}) || summary.FailedCount != 1 {
		t.Errorf("values = %q, summary = %+v, error = %v", values, summary, err)
	}
}

func TestFetchAtExplainsAnOffsetWithoutARecord(t *testing.T) {
	f := newLogFixture(t)
	clients := f.Clients()
	clients.Scan = func(
		context.Context, config.Config, kafka.Offsets, kafka.Offsets, *zap.Logger, func(*record.Batch, int64) error,
	) error {
		return nil
	}
	for _, test := range []struct {
		offset   int64
		kind     kafka.OffsetKind
		expected error
	}{
		{0, kafka.OffsetUnknown, preview.ErrDeleted},
		{1, kafka.OffsetVacant, preview.ErrCompacted},
		{1, kafka.OffsetTransactional, preview.ErrAborted},
		{2, kafka.OffsetMarker, preview.ErrMarker},
		{2, kafka.OffsetUnknown, preview.ErrNoRecord},
		{3, kafka.OffsetUnknown, preview.ErrUnstable},
		{4, kafka.OffsetUnknown, preview.ErrPastEnd},
	} {
		clients.ClassifyOffset = func(
			context.Context, config.Config, kafka.TopicPartition, int64, *zap.Logger,
		) (kafka.OffsetKind, error) {
			return test.kind, nil
		}
		location := newLocation(commandtest.Topic, 0, test.offset)
		if _, err := preview.FetchAt(
			t.Context(),
			clients,
			f.Config,
			location,
			zap.NewNop(),
		); !errors.Is(
			err,
			test.expected,
		) {
			t.Errorf("offset %d: error = %v, expected %v", test.offset, err, test.expected)
		}
	}
}

func TestFetchAtRejectsAnUnknownTopicOrPartition(t *testing.T) {
	f := newLogFixture(t)
	for _, location := range []kafka.RecordLocation{newLocation("order", 0, 0), newLocation(commandtest.Topic, 1, 0)} {
		_, err := preview.FetchAt(t.Context(), f.Clients(), f.Config, location, zap.NewNop())
		if _, isConfigError := errors.AsType[topics.ConfigError](err); !isConfigError {
			t.Errorf("%+v: error = %v, expected a ConfigError", location, err)
		}
	}
}

func newLocation(topic string, partition int32, offset int64) kafka.RecordLocation {
	return kafka.RecordLocation{
		TopicPartition: kafka.TopicPartition{Topic: topic, Partition: partition},
		Offset:         offset,
	}
}
