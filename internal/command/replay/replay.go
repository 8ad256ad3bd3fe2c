// Package replay reprocesses dead letters. It runs an ordinary relay whose source is the dead-letter topic, with a
// fetcher that decodes each dead letter into its original record.
package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/client/factory"
	"github.com/kafkarelay/kafka-relay/internal/client/filesource"
	"github.com/kafkarelay/kafka-relay/internal/command/deadletters"
	"github.com/kafkarelay/kafka-relay/internal/deadletter"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/opentransaction"
	"github.com/kafkarelay/kafka-relay/internal/pipeline"
	"github.com/kafkarelay/kafka-relay/internal/schemaregistry"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay"
)

var errCheckpointsHidden = errors.New("a replay with --topic or --reason cannot store its progress")

// Options are the command's flags.
type Options struct {
	DryRun         bool
	AllowCompacted bool
	Filter         deadletter.Filter
}

// Replay is one run. Run may be called once.
type Replay struct {
	relay        *relay.Relay
	group        string        // source.group of the relay that wrote the dead letters
	relayConfig  config.Config // of that relay
	config       config.Config // with the dead-letter topic as its source
	clients      client.Factory
	options      Options
	deduplicator *deadletter.Deduplicator
	counters     *counters
	log          *zap.Logger

	// Run sets these before it starts the relay.
	partitions      []kafka.TopicPartition // of the dead-letter topic
	progress        *deadletters.Progress
	refreshProgress func() error
}

// New takes the settings of the relay that wrote the dead letters. It opens no connection.
func New(cfg config.Config, stages pipeline.Pipeline, options Options, log *zap.Logger) *Replay {
	// A record that fails again must remain a dead letter.
	cfg.OnError = config.OnErrorDeadLetter
	cfg.ErrorLimit = config.Rate{}
	r := &Replay{
		group: cfg.Source.Group, relayConfig: cfg, config: newReplayConfig(cfg, options), options: options, log: log,
		deduplicator: deadletter.NewDeduplicator(cfg.MemoryLimit),
		counters:     &counters{countsByReason: make(map[string]int), compactedTopics: make(map[string]bool)},
	}
	r.clients = factory.New(r.config, stages.Writers, log)
	if options.DryRun {
		r.clients = r.newDryRunClients()
		stages.Registries.Mode = schemaregistry.KeepSourceIDs
	}
	filter := newFilterState(r.group, options.Filter, r.writeRecords)
	clients := r.clients
	if !options.Filter.IsZero() {
		clients = filter.wrapClients(clients)
	}
	clients.Fetcher = func() (kafka.Fetcher, error) {
		fetcher, err := r.clients.Fetcher()
		return &deadLetterFetcher{
			Fetcher: fetcher, group: r.group, deduplicator: r.deduplicator, counters: r.counters,
			progress: r.progress, filter: filter, refreshProgress: r.refreshProgress,
		}, err
	}
	r.relay = relay.NewReplay(r.config, stages.Plan, clients, relay.Replay{
		Config: cfg, SourceAdmin: selectOriginalSource(cfg, log), DryRun: options.DryRun,
		CheckCompactedTopic: r.checkCompactedTopic, OnFailure: r.counters.countFailure,
	}, log)
	return r
}

// selectOriginalSource returns the constructor of an admin for the source that the dead letters were read from.
func selectOriginalSource(cfg config.Config, log *zap.Logger) func() (kafka.Admin, error) {
	if cfg.Source.ReadsFiles() {
		return func() (kafka.Admin, error) { return filesource.NewEmptyAdmin(cfg.Source), nil }
	}
	return factory.New(cfg, nil, log).SourceAdmin
}

// newReplayConfig returns cfg with the dead-letter topic as its source, to be read once up to its end offsets.
func newReplayConfig(cfg config.Config, options Options) config.Config {
	commitInterval := min(cfg.Source.CommitInterval, 200*time.Millisecond)
	if !options.Filter.IsZero() {
		commitInterval = 2 * time.Second // each commit may append a checkpoint
	}
	cfg = deadletters.NewReaderConfig(cfg)
	cfg.StopAtEnd = true
	cfg.Sync = config.Sync{} // only the fence applies to a replay
	cfg.SkipRecords = nil    // its entries name offsets of the original source
	cfg.Topics = slices.Clone(cfg.Topics)
	for i := range cfg.Topics {
		cfg.Topics[i].Paused = false // the entry's pattern may match the dead-letter topic
	}
	cfg.Source.CommitInterval = commitInterval
	return cfg
}

// Run replays the dead letters below the current end offsets that the filter selects and no earlier run
// has replayed.
func (r *Replay) Run(ctx context.Context) error {
	admin, err := r.clients.SourceAdmin()
	if err != nil {
		return err
	}
	defer admin.Close()
	topic, err := deadletters.DescribeTopic(ctx, r.relayConfig, admin, factory.Scan, r.log)
	if err != nil {
		return err
	}
	r.partitions = topic.Partitions
	open, err := r.waitForTransactions(ctx, admin)
	if err != nil {
		return err
	}
	// The next replay could not read checkpoints that follow an open transaction, and would repeat these dead letters.
	if len(open) > 0 && !r.options.Filter.IsZero() {
		return fmt.Errorf("%w behind %s; run it again after that has ended",
			errCheckpointsHidden, opentransaction.Describe(open))
	}
	if err := r.restoreProgress(ctx, admin, topic); err != nil {
		return err
	}
	// An interrupt stops the relay, and must not make its fetcher fail.
	r.refreshProgress = func() error { return r.progress.Refresh(context.WithoutCancel(ctx)) }
	err = r.relay.Run(ctx)
	if len(open) > 0 {
		description := opentransaction.Describe(open)
		err = errors.Join(err, fmt.Errorf("the replay stopped at %s; run it again after that has ended", description))
	}
	if r.relay.Stats().Read.Records == 0 {
		return err
	}
	checkpointCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.config.DrainTimeout)
	defer cancel()
	return errors.Join(err, r.writeCheckpoints(checkpointCtx, admin, r.progress.Starts))
}

// waitForTransactions waits for the open transactions in the dead-letter topic. It returns those that are still open
// after the timeout.
func (r *Replay) waitForTransactions(ctx context.Context, admin kafka.Admin) ([]opentransaction.Transaction, error) {
	highWatermarks, err := admin.ListHighWatermarks(ctx, r.partitions)
	if err != nil {
		return nil, err
	}
	var logOnce sync.Once
	return opentransaction.Waiter{
		Admin: admin, Side: r.config.Source.Side, Timeout: opentransaction.DefaultTimeout(&r.config),
		OnWait: func(description string) { logOnce.Do(func() { r.log.Warn("waiting for " + description) }) },
	}.WaitUntilStable(ctx, highWatermarks)
}

// Progress is measured in offsets of the dead-letter topic.
func (r *Replay) Progress() (done, total int64) { return r.relay.Progress() }

func (r *Replay) checkCompactedTopic(topic string) error {
	if r.options.AllowCompacted {
		return nil
	}
	if r.options.DryRun {
		r.counters.addCompactedTopic(topic)
		return nil
	}
	return topics.NewConfigErrorf("topic %s is compacted or its configs cannot be read, "+
		"so a replayed record could overwrite a newer record with the same key; "+
		"add --allow-compacted to accept that", topic)
}
