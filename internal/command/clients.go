// Package command holds what the implementations of the subcommands, in its subdirectories, have in common.
package command

import (
	"context"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/producerpool/sink"
)

// Clients is the cluster access of the commands that read records outside a consumer group.
// Package factory has the real functions and their contracts; package commandtest has in-memory ones.
type Clients struct {
	NewAdmin       func(connection config.Connection, group string, log *zap.Logger) (kafka.Admin, error)
	NewFactory     func(cfg config.Config, sinks map[string]sink.Build, log *zap.Logger) client.Factory
	Scan           ScanFunc
	ClassifyOffset func(
		ctx context.Context, cfg config.Config, partition kafka.TopicPartition, offset int64, log *zap.Logger,
	) (kafka.OffsetKind, error)
}

// ScanFunc has the contract of factory.Scan.
type ScanFunc func(
	ctx context.Context, cfg config.Config, starts, ends kafka.Offsets, log *zap.Logger,
	visit func(batch *record.Batch, offsetCount int64) error,
) error

// NewCommit returns a commit of offset, without a leader epoch or metadata.
func NewCommit(offset int64) kafka.OffsetAndMetadata {
	return kafka.OffsetAndMetadata{Position: kafka.NewPosition(offset)}
}
