// Package commandtest provides in-memory clusters for the unit tests of the commands.
package commandtest

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/client/factory"
	"github.com/kafkarelay/kafka-relay/internal/command"
	"github.com/kafkarelay/kafka-relay/internal/command/migration"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/kafkafake"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/pipeline"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
	"github.com/kafkarelay/kafka-relay/transform"
)

// Topic is the topic that [Fixture.Config] relays.
const Topic = "orders"

// Cluster is a fake admin client with the records of each partition.
type Cluster struct {
	*kafkafake.Admin
	logs map[kafka.TopicPartition][]transform.Record // indexed by offset
}

// SetRecords replaces a partition of Topic. The records below logStart count as deleted.
func (c Cluster) SetRecords(partition int32, logStart int64, records ...transform.Record) {
	c.setLog(kafka.TopicPartition{Topic: Topic, Partition: partition}, logStart, records)
}

func (c Cluster) setLog(key kafka.TopicPartition, logStart int64, records []transform.Record) {
	end := int64(len(records))
	state := kafkafake.PartitionState{LogStartOffset: logStart, LastStableOffset: end, HighWatermark: end}
	for _, retained := range records[logStart:] {
		state.Timestamps = append(state.Timestamps, retained.Timestamp)
	}
	c.logs[key] = records
	c.SetPartition(key, state)
}

// Commit commits offsets[i] for partition i of Topic.
func (c Cluster) Commit(group string, offsets ...int64) {
	commits := make(kafka.CommittedOffsets)
	for partition, offset := range offsets {
		commits[kafka.TopicPartition{Topic: Topic, Partition: int32(partition)}] = command.NewCommit(offset)
	}
	c.CommitOffsets(group, commits)
}

// Fixture is two clusters, and the settings of a relay between them.
type Fixture struct {
	Source, Destination Cluster
	Config              config.Config
	Plan                chain.Plan
}

// New returns clusters on which Topic is empty and has one partition. steps is a YAML list, and may be empty.
func New(t *testing.T, steps string) *Fixture {
	t.Helper()
	f := &Fixture{Source: newCluster("source"), Destination: newCluster("destination"), Config: config.Default()}
	f.Config.Source.Topics = []string{Topic}
	f.Config.Source.Group = "relay"
	list, err := strictyaml.Parse(steps)
	kafkatest.RequireNoError(t, err)
	f.Config.Transforms, err = step.ParseSpecs(list)
	kafkatest.RequireNoError(t, err)
	f.Plan, err = pipeline.NewPlan(f.Config.Transforms, nil)
	kafkatest.RequireNoError(t, err)
	return f
}

func newCluster(id string) Cluster {
	cluster := Cluster{kafkafake.NewAdmin(id, "relay"), make(map[kafka.TopicPartition][]transform.Record)}
	cluster.PutTopic(kafka.Topic{Name: Topic, PartitionCount: 1}, map[string]string{"cleanup.policy": "delete"})
	return cluster
}

func (f *Fixture) selectCluster(connection config.Connection) Cluster {
	if connection.Side == f.Config.Source.Side {
		return f.Source
	}
	return f.Destination
}

// Clients returns clients of the two clusters.
func (f *Fixture) Clients() command.Clients {
	newAdmin := func(connection config.Connection, _ string, _ *zap.Logger) (kafka.Admin, error) {
		return f.selectCluster(connection).Admin, nil
	}
	return command.Clients{NewAdmin: newAdmin, Scan: f.scan}
}

// scan passes batches of two records, so that short logs have batch boundaries.
func (f *Fixture) scan(
	_ context.Context, cfg config.Config, starts, ends kafka.Offsets, _ *zap.Logger,
	visit func(*record.Batch, int64) error,
) error {
	for partition, offset := range starts {
		log := f.selectCluster(cfg.Source.Connection).logs[partition]
		for offset < ends[partition] {
			var batch record.Batch
			batch.Reset(partition.Topic, partition.Partition)
			for range min(2, ends[partition]-offset) {
				batch.AddInput(offset, log[offset].Key, log[offset].Value, log[offset].Headers, log[offset].Timestamp)
				offset++
			}
			if err := visit(&batch, int64(len(batch.Inputs()))); errors.Is(err, factory.ErrSkipPartition) {
				break
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// OpenPair opens the two clusters with the current Config.
func (f *Fixture) OpenPair(t *testing.T, options migration.Options) *migration.ClusterPair {
	t.Helper()
	pair, err := migration.Open(t.Context(), f.Clients(), f.Config, f.Plan, options, zap.NewNop())
	kafkatest.RequireNoError(t, err)
	pair.OnWait = func(string) {}
	return pair
}

// NewRecord returns a record whose timestamp is second seconds after a fixed time. An empty value is a tombstone.
func NewRecord(key, value string, second int64) transform.Record {
	result := transform.Record{Key: []byte(key), Timestamp: time.Unix(1_700_000_000+second, 0)}
	if value != "" {
		result.Value = []byte(value)
	}
	return result
}
