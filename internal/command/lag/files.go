package lag

import (
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client/filesource"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// UnitBytes is the [Report.Unit] of files.
const UnitBytes = "bytes"

// SampleFiles compares the position file of source.files with the files.
func SampleFiles(cfg *config.Config, log *zap.Logger) (Report, error) {
	source, err := filesource.OpenReadOnly(cfg, log)
	if err != nil {
		return Report{}, err
	}
	report := Report{Time: time.Now().UTC(), Group: cfg.Source.Group, Unit: UnitBytes}
	totals := Topic{Name: config.FilesTopic}
	isPaused := cfg.Topics.Find(totals.Name).Paused
	for _, file := range source.ListFiles() {
		name := kafka.TopicPartition{Topic: totals.Name, Partition: file.Index}
		offsets := sample{
			commits: kafka.CommittedOffsets{name: file.Committed},
			ends:    kafka.Offsets{name: file.EndOffset},
		}
		partition := offsets.describePartition(name, isPaused)
		partition.File = file.Path
		totals.add(partition)
		report.Partitions = append(report.Partitions, partition)
	}
	report.Lag = totals.Lag
	report.Topics = []Topic{totals}
	for _, problem := range source.ListProblems() {
		report.Problems = append(report.Problems, problem.Error())
	}
	return report, source.Close()
}
