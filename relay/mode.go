package relay

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/deadletter"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// mode is all that differs between relaying source topics, relaying files and replaying dead letters.
type mode interface {
	// openTopics returns a function that fills in p.source's metadata, and returns the cache for routing.
	openTopics(p *pipeline, destinations map[string]kafka.Admin, cleanup *runstate.Cleanup) (connectTopicsFunc, error)
	// findFencedConfig returns the settings of the relay whose fence applies to this run, or nil if none does.
	findFencedConfig() *config.Config
	// isolatesPartitions reports whether stalled partitions are held, and their unsent batches fetched again.
	isolatesPartitions() bool
	// prepareOffsets makes the committed offsets those that readers must start from.
	prepareOffsets(ctx context.Context, p *pipeline) error
	// onActivated is called before the first fetch, once any previous relay has stopped.
	onActivated()
	// findSourceProblem returns why a part of the source that has no partition is not relayed, or nil.
	findSourceProblem() error
	// findPath returns the file of a partition, or "".
	findPath(kafka.TopicPartition) string

	// These implement the options of the same names in packages destination, inflight and worker.
	checkCompactedTopic(destination *topics.DestinationTopics, topic string) error
	reportBadRecords(kafka.TopicPartition, []record.Failure)
	newSourceHasher() func(*record.Batch) int32 // for HashSource
	labelDeadLetter(deadLetter *deadletter.Record, partition int32, offset int64)
}

// connectTopicsFunc is called again after an outage.
type connectTopicsFunc func(context.Context) (routing *topics.MetadataCache, _ error)

// selectMode returns the mode for the source of clients.
func selectMode(run *runstate.Run, clients client.Factory) mode {
	live := liveMode{run: run}
	if clients.Files != nil {
		return fileMode{live, clients.Files}
	}
	return live
}

// kafkaSource has the methods that are the same for each mode that fetches from Kafka.
type kafkaSource struct{}

func (kafkaSource) prepareOffsets(ctx context.Context, p *pipeline) error {
	return p.prepareGroupOffsets(ctx)
}

func (kafkaSource) onActivated() {}

func (kafkaSource) findSourceProblem() error { return nil }

func (kafkaSource) findPath(kafka.TopicPartition) string { return "" }

func (kafkaSource) newSourceHasher() func(*record.Batch) int32 { return nil }

// liveMode relays source topics. One metadata cache serves both fetching and routing.
type liveMode struct {
	kafkaSource
	run *runstate.Run
}

func (m liveMode) openTopics(
	p *pipeline, destinations map[string]kafka.Admin, _ *runstate.Cleanup,
) (connectTopicsFunc, error) {
	return func(ctx context.Context) (*topics.MetadataCache, error) {
		cache, err := topics.Connect(ctx, *m.run.Config, p.steps, p.source.Admin, destinations, m.run.Log)
		if err != nil {
			return nil, err
		}
		p.source.Topics = cache
		p.source.RefreshMetadata = func(ctx context.Context) error {
			return errors.Join(cache.Refresh(ctx), p.guarantee.OnTopicsRefreshed(ctx, cache))
		}
		cache.EnableMismatchChecks(p.clients.Seek, p.clients.Sample)
		if !m.run.Config.StopAtEnd { // the stop offsets refer to every topic that existed at the start
			cache.OnEvict(func(deleted []*topics.Source) {
				p.guarantee.OnTopicsEvicted(deleted)
				// Clients still know those topics, and the cache can no longer detect their return.
				m.run.RestartRequested.Notify()
			})
		}
		tolerated, err := cache.Initialize(ctx)
		p.source.RefreshError.Set(tolerated)
		if tolerated != nil {
			m.run.Log.Error("some topics cannot be relayed; starting with the others", zap.Error(tolerated))
		}
		return cache, err
	}, nil
}

func (m liveMode) findFencedConfig() *config.Config {
	if !m.run.Config.Sync.UsesStateTopic() {
		return nil
	}
	return m.run.Config
}

// isolatesPartitions is false under exactly_once, where a transaction waits for all of its partitions.
func (m liveMode) isolatesPartitions() bool { return m.run.Config.Guarantee != config.ExactlyOnce }

func (liveMode) checkCompactedTopic(*topics.DestinationTopics, string) error { return nil }

func (m liveMode) reportBadRecords(partition kafka.TopicPartition, failures []record.Failure) {
	m.logBadRecords(m.run.Log, partition, failures)
}

// logBadRecords logs one line for each step that failed. It lists every skipped offset, as nothing else records them.
func (m liveMode) logBadRecords(log *zap.Logger, partition kafka.TopicPartition, failures []record.Failure) {
	offsetsByStep := make(map[string][]int64)
	for _, failure := range failures {
		offsetsByStep[failure.Step] = append(offsetsByStep[failure.Step], failure.Offset)
	}
	for _, failure := range failures {
		offsets := offsetsByStep[failure.Step]
		if failure.Offset != offsets[0] {
			continue
		}
		m.run.Counters.BadRecords.Add(status.FailureOrigin{Topic: partition.Topic, Step: failure.Step}, len(offsets))
		message := logevent.BadRecordsDeadLettered
		offsetField := zap.Int64("first_offset", failure.Offset)
		if m.run.Config.ErrorPolicy() == config.OnErrorSkip {
			message = logevent.BadRecordsSkipped
			offsetField = zap.Int64s("offsets", offsets)
		}
		log.Warn(message, zap.Stringer("partition", partition), zap.String("step", failure.Step),
			zap.Int("records", len(offsets)), offsetField, zap.Error(failure))
	}
}

func (m liveMode) labelDeadLetter(deadLetter *deadletter.Record, _ int32, _ int64) {
	deadLetter.Group = m.run.Config.Source.Group
}
