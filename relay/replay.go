package relay

import (
	"context"
	"fmt"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/client/filesource"
	"github.com/kafkarelay/kafka-relay/internal/deadletter"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

// Replay describes the relay that wrote the dead letters to be replayed.
type Replay struct {
	Config      config.Config
	SourceAdmin func() (kafka.Admin, error)
	// DryRun plans destination topics and partitions without creating them.
	DryRun bool
	// CheckCompactedTopic is called before records go to a topic that is or may be compacted. An error stops the
	// replay.
	CheckCompactedTopic func(topic string) error
	// OnFailure receives each record that is dead-lettered again, in place of the log.
	OnFailure func(record.Failure)
}

// NewReplay returns a relay whose source, in cfg and clients, is a dead-letter topic. Its fetchers must
// label each batch with the topic and partition that the records were first read from, which decide their routing.
func NewReplay(cfg config.Config, steps chain.Plan, clients client.Factory, replay Replay, log *zap.Logger) *Relay {
	r := New(cfg, steps, clients, log)
	r.mode = replayMode{Replay: replay}
	return r
}

// replayMode fetches the dead-letter topic, and routes by the metadata of the original source.
type replayMode struct {
	kafkaSource
	Replay
}

func (m replayMode) openTopics(
	p *pipeline, destinations map[string]kafka.Admin, cleanup *runstate.Cleanup,
) (connectTopicsFunc, error) {
	originalSource, err := m.SourceAdmin()
	if err != nil {
		return nil, err
	}
	cleanup.Push(originalSource.Close)
	return func(ctx context.Context) (*topics.MetadataCache, error) {
		routing, err := topics.Connect(ctx, m.Config, p.steps, originalSource, destinations, p.run.Log)
		if err != nil {
			return nil, err
		}
		if m.DryRun {
			routing.EnableDryRun()
		}
		// Without destinations or dead letters, this cache only lists what to fetch.
		fetchOnly := config.Config{Source: p.run.Config.Source}
		p.source.Topics, err = topics.Connect(ctx, fetchOnly, chain.Plan{}, p.source.Admin, nil, zap.NewNop())
		if err != nil {
			return nil, err
		}
		p.source.RefreshMetadata = func(ctx context.Context) error {
			if err := routing.Refresh(ctx); err != nil {
				return err
			}
			return p.source.Topics.Refresh(ctx)
		}
		return routing, p.source.RefreshMetadata(ctx)
	}, nil
}

func (m replayMode) findFencedConfig() *config.Config {
	if m.DryRun || !m.Config.Sync.UsesStateTopic() {
		return nil
	}
	return &m.Config
}

// isolatesPartitions is false, since the replay's fetcher would count a dead letter each time that it is fetched.
func (replayMode) isolatesPartitions() bool { return false }

func (m replayMode) checkCompactedTopic(destination *topics.DestinationTopics, topic string) error {
	return m.CheckCompactedTopic(destination.Redact(topic))
}

func (m replayMode) reportBadRecords(_ kafka.TopicPartition, failures []record.Failure) {
	for _, failure := range failures {
		m.OnFailure(failure)
	}
}

func (m replayMode) newSourceHasher() func(*record.Batch) int32 {
	if !m.Config.Source.ReadsFiles() {
		return nil
	}
	return filesource.NewPathHasher(m.Config.Source)
}

func (m replayMode) labelDeadLetter(deadLetter *deadletter.Record, partition int32, offset int64) {
	deadLetter.Group = m.Config.Source.Group
	deadLetter.ReplayOf = fmt.Sprintf("%d/%d", partition, offset)
}
