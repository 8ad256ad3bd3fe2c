// Package deadletters reads the dead-letter topic: which dead letters it holds, and which of them have been replayed.
// It writes nothing.
package deadletters

import (
	"cmp"
	"context"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/command"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/transform"
)

// NewReaderConfig returns cfg with the dead-letter topic as its source, and the consumer group of its replays.
func NewReaderConfig(cfg config.Config) config.Config {
	cfg.Guarantee = config.AtLeastOnce
	cfg.Source = config.Source{
		Connection: cfg.DeadLetterConnection(), Topics: []string{cfg.DeadLetter.Topic},
		Group: cfg.Source.Group + ".replay", GroupProtocol: config.ProtocolClassic, Readers: 1,
		SessionTimeout: cfg.Source.SessionTimeout, RefreshInterval: cfg.Source.RefreshInterval,
	}
	return cfg
}

// Topic is the dead-letter topic, as one relay's consumer group uses it.
type Topic struct {
	Partitions []kafka.TopicPartition

	group  string        // source.group of the relay that wrote the dead letters
	config config.Config // from NewReaderConfig
	admin  kafka.Admin
	scan   command.ScanFunc
	log    *zap.Logger
}

// DescribeTopic takes the settings of the relay that wrote the dead letters, and an admin for the source and the
// consumer group of NewReaderConfig.
func DescribeTopic(
	ctx context.Context, cfg config.Config, admin kafka.Admin, scan command.ScanFunc, log *zap.Logger,
) (*Topic, error) {
	if _, err := admin.DescribeCluster(ctx); err != nil {
		return nil, err
	}
	name := cfg.DeadLetter.Topic
	metadata, err := admin.DescribeTopics(ctx, []string{name})
	if _, exists := metadata[name]; err != nil || !exists {
		return nil, cmp.Or(err, topics.NewConfigErrorf("dead-letter topic %s does not exist on the %s; "+
			"check RELAY_DEAD_LETTER_TOPIC and RELAY_DEAD_LETTER_CLUSTER", name, cfg.DeadLetterConnection().Side))
	}
	return &Topic{
		Partitions: metadata[name].ListPartitions(),
		group:      cfg.Source.Group, config: NewReaderConfig(cfg), admin: admin, scan: scan, log: log,
	}, nil
}

// ScanRecords calls visit for each record from starts up to ends. The record is valid only during the call.
func (t *Topic) ScanRecords(
	ctx context.Context, starts, ends kafka.Offsets, visit func(kafka.TopicPartition, int64, *transform.Record),
) error {
	return t.scan(ctx, t.config, starts, ends, t.log, func(batch *record.Batch, _ int64) error {
		records := batch.Inputs()
		for i := range records {
			visit(kafka.GetPartition(batch), batch.InputOffset(&records[i]), &records[i])
		}
		return nil
	})
}
