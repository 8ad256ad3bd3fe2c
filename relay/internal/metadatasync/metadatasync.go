// Package metadatasync schedules the comparison of topic configs, sync.topic_configs and sync.acls.
package metadatasync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/aclsync"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
	"github.com/kafkarelay/kafka-relay/relay/internal/source"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// The cost of a round is proportional to the number of topics, so each topic extends the minimum interval.
const (
	syncIntervalPerTopic  = 20 * time.Millisecond
	driftIntervalPerTopic = 300 * time.Millisecond
)

// Options are the dependencies of a [Syncer].
type Options struct {
	Run     *runstate.Run
	Source  *source.Source
	Clients client.Factory
	Store   *syncstate.Store // nil without a state topic
	// MayWrite returns false if the relay may be fenced.
	MayWrite func() bool
}

// Syncer runs in every replica, since its changes are idempotent. Snapshot is safe for concurrent use.
type Syncer struct {
	options      Options
	tasks        []*task
	sourceStates *aclsync.SourceStates

	mutex    sync.Mutex
	snapshot status.MetadataSync
}

// task is repeated until the run stops.
type task struct {
	setting   string // empty if it only compares
	runRound  func(context.Context) error
	isFailing *bool // in Syncer.snapshot; nil if it only compares

	loggedError string
	loggedAt    time.Time
}

// New makes no requests.
func New(options Options) *Syncer {
	s := &Syncer{options: options}
	cfg := options.Run.Config
	stateClients := syncstate.Clients{Admin: options.Source.Admin, Fetcher: options.Clients.StateFetcher}
	s.sourceStates = aclsync.NewSourceStates(stateClients, options.Run.Log)
	for _, settings := range cfg.AllDestinations() {
		destination := options.Source.Topics.Destination(settings.Name)
		if destination == nil {
			continue
		}
		s.tasks = append(s.tasks, s.newConfigTask(settings.Name, destination))
		if cfg.Sync.ACLs {
			s.tasks = append(s.tasks, s.newACLTask(destination))
		}
	}
	return s
}

func (s *Syncer) newConfigTask(destinationName string, destination *topics.DestinationTopics) *task {
	syncer := destination.NewConfigSyncer(s.options.MayWrite)
	result := &task{runRound: func(ctx context.Context) error {
		driftCounts, err := syncer.Sync(ctx)
		s.mutex.Lock()
		defer s.mutex.Unlock()
		updated := make(map[string]map[string]int)
		maps.Copy(updated, s.snapshot.DriftCounts)
		updated[destinationName] = driftCounts
		s.snapshot.DriftCounts = updated
		return err
	}}
	if s.options.Run.Config.Sync.TopicConfigs {
		result.setting = "sync.topic_configs"
		result.isFailing = &s.snapshot.AreTopicConfigsFailing
	}
	return result
}

func (s *Syncer) newACLTask(destination *topics.DestinationTopics) *task {
	syncer := aclsync.Syncer{
		Config:             s.options.Run.Config,
		Source:             s.options.Source.Admin,
		Destination:        destination.Admin(),
		SourceCluster:      s.options.Source.Topics.SourceClusterInfo().ID,
		DestinationCluster: destination.ClusterInfo().ID,
		Store:              s.options.Store,
		ReadSourceStates:   s.sourceStates.Read,
		MayWrite:           s.options.MayWrite,
		Log:                s.options.Run.Log,
	}
	var warnOnce sync.Once
	runRound := func(ctx context.Context) error {
		err := syncer.Sync(ctx, destination.ListCopies())
		if errors.Is(err, aclsync.ErrNoSourceACLs) {
			warnOnce.Do(func() { syncer.Log.Warn(err.Error()) })
			return nil
		}
		return err
	}
	return &task{setting: "sync.acls", runRound: runRound, isFailing: &s.snapshot.AreACLsFailing}
}

// SyncOnce runs one round of each enabled setting, for a run that may end before Run has. It must precede Run.
func (s *Syncer) SyncOnce(ctx context.Context) error {
	for _, task := range s.tasks {
		if task.setting == "" {
			continue
		}
		if err := task.runRound(ctx); err != nil {
			return fmt.Errorf("%s: %w", task.setting, err)
		}
	}
	return nil
}

// Run repeats the rounds until ctx ends.
func (s *Syncer) Run(ctx context.Context) {
	var loops sync.WaitGroup
	for _, task := range s.tasks {
		loops.Go(func() {
			for isRunning := true; isRunning; isRunning = retry.Sleep(ctx, s.computeInterval(task)) {
				err := task.runRound(ctx)
				if ctx.Err() == nil {
					s.reportResult(task, err)
				}
			}
		})
	}
	loops.Wait()
}

// Close must follow SyncOnce and Run.
func (s *Syncer) Close() { s.sourceStates.Close() }

func (s *Syncer) computeInterval(task *task) time.Duration {
	cfg := s.options.Run.Config
	topicCount := len(s.options.Source.Topics.ReadyTopicNames())
	if task.setting == "" {
		return max(cfg.Source.RefreshInterval, time.Duration(topicCount)*driftIntervalPerTopic)
	}
	return max(cfg.Sync.Interval, time.Duration(topicCount)*syncIntervalPerTopic)
}

// reportResult logs a new error, and an old one once a minute. The errors of a mere comparison are those of an outage,
// which health reports.
func (s *Syncer) reportResult(task *task, err error) {
	if task.setting == "" {
		return
	}
	s.mutex.Lock()
	*task.isFailing = err != nil
	s.mutex.Unlock()
	if err != nil && (err.Error() != task.loggedError || time.Since(task.loggedAt) > time.Minute) {
		task.loggedError = err.Error()
		task.loggedAt = time.Now()
		s.options.Run.Log.Warn(logevent.MetadataSyncFailed, zap.String("setting", task.setting), zap.Error(err))
	}
}

// Snapshot returns the results of the latest rounds.
func (s *Syncer) Snapshot() status.MetadataSync {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.snapshot
}
