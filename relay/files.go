package relay

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/client/filesource"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

// fileMode relays the files of source.files, each as a partition of one topic.
type fileMode struct {
	liveMode
	files client.FileSource
}

// prepareOffsets commits nothing, since each file already has a position, to which source.start was applied.
func (m fileMode) prepareOffsets(context.Context, *pipeline) error {
	cfg := m.run.Config
	if m.files.CountFiles() > 0 {
		return nil
	}
	if cfg.StopAtEnd {
		return errors.Join(filesource.NewNoFilesError(cfg), m.findSourceProblem())
	}
	m.run.Log.Warn(logevent.NoSourceFiles, zap.Strings("paths", cfg.Source.Files.Paths))
	return nil
}

func (m fileMode) onActivated() { m.files.ApplySettings(m.run.Config) }

func (m fileMode) findSourceProblem() error {
	const maxListed = 10
	problems := m.files.ListProblems()
	if len(problems) <= maxListed {
		return errors.Join(problems...)
	}
	remainder := fmt.Errorf("and %d more files that cannot be read", len(problems)-maxListed)
	return errors.Join(errors.Join(problems[:maxListed]...), remainder)
}

func (m fileMode) findPath(partition kafka.TopicPartition) string { return m.files.FindPath(partition) }

func (m fileMode) newSourceHasher() func(*record.Batch) int32 {
	return filesource.NewPathHasher(m.run.Config.Source)
}

// reportBadRecords adds the path, since a later file can have the same partition index.
func (m fileMode) reportBadRecords(partition kafka.TopicPartition, failures []record.Failure) {
	m.logBadRecords(m.run.Log.With(zap.String("file", m.findPath(partition))), partition, failures)
}
