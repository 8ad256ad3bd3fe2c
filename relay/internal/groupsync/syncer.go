// Package groupsync implements sync.groups. For the partitions that this relay owns, it keeps the offset maps in the
// state topic, and commits the translated offsets of the source's consumer groups on the destination.
//
// One loop reads the source and another writes to the destination, so that a source which hangs delays no write.
package groupsync

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/offsetmap"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

const (
	// roundTimeout bounds each round of either loop.
	roundTimeout = time.Minute
	// flushTimeout bounds the delay of a rebalance.
	flushTimeout = 3 * time.Second
)

// Options are the dependencies of a [Syncer]. The caller closes them after [Syncer.Run].
type Options struct {
	Run    *runstate.Run
	Topics *topics.MetadataCache
	// Source.Admin and Destination must support consumer group requests.
	Source      syncstate.Clients
	Destination kafka.Admin
	Store       *syncstate.Store
	// CanWrite reports whether the relay is known not to be fenced.
	CanWrite func() bool
}

// Syncer implements [reader.GroupSync]. It is safe for concurrent use.
type Syncer struct {
	options           Options
	destinationTopics *topics.DestinationTopics
	opposite          oppositeRelays
	fetched           runstate.Signal
	// writeLock orders the updates of the state topic.
	writeLock *semaphore.Weighted

	mutex       sync.Mutex
	partitions  map[kafka.TopicPartition]*partition
	maxRunCount int
	report      report
}

// New makes no requests.
func New(options Options) *Syncer {
	destinationTopics := options.Topics.Destination(options.Run.Config.AllDestinations()[0].Name)
	return &Syncer{
		options:           options,
		destinationTopics: destinationTopics,
		opposite: oppositeRelays{
			clients:       options.Source,
			log:           options.Run.Log,
			sourceID:      options.Topics.SourceClusterInfo().ID,
			destinationID: destinationTopics.ClusterInfo().ID,
			stores:        make(map[string]*syncstate.Store),
		},
		fetched:     runstate.NewSignal(),
		writeLock:   semaphore.NewWeighted(1),
		partitions:  make(map[kafka.TopicPartition]*partition),
		maxRunCount: offsetmap.ComputeMaxRunCount(len(options.Topics.ReadyPartitions())),
		report:      report{log: options.Run.Log, groups: make(map[string]*groupReport)},
	}
}

// Run calls runReaders, and syncs meanwhile and once more afterwards. A failed sync does not fail the run.
func (s *Syncer) Run(runReaders func() error) error {
	run := s.options.Run
	defer s.opposite.close()
	var loops sync.WaitGroup
	loops.Go(func() { s.runFetchLoop(run.Context) })
	loops.Go(func() {
		s.runPublishLoop(run.Context)
		// If the source is down, the readers retry their last commit until no time is left.
		_ = s.publish(run.Deadline.Acknowledge)
	})
	err := runReaders()
	run.Stop()
	loops.Wait()
	if err := s.runLastRound(run.Deadline.Acknowledge); err != nil {
		run.Log.Warn(logevent.LastGroupSyncFailed, zap.Error(err))
	}
	return err
}

// runLastRound leaves most of drain_timeout to the destination, in case the source hangs.
func (s *Syncer) runLastRound(ctx context.Context) error {
	if !s.options.CanWrite() {
		return errMayBeFenced
	}
	fetchErr := callWithTimeout(ctx, s.options.Run.Config.DrainTimeout/3, s.fetch)
	return errors.Join(fetchErr, s.publish(ctx))
}

// runFetchLoop has two rounds in each sync.interval, so that an offset which is one interval old has been synced.
func (s *Syncer) runFetchLoop(ctx context.Context) {
	for {
		nextRound := time.Now().Add(s.options.Run.Config.Sync.Interval / 2)
		err := callWithTimeout(ctx, roundTimeout, s.fetch)
		if ctx.Err() != nil {
			return
		}
		s.updateReport(func(r *report) { r.setRoundError(&r.fetchErr, err) })
		s.fetched.Notify()
		if !retry.Sleep(ctx, time.Until(nextRound)) {
			return
		}
	}
}

func (s *Syncer) runPublishLoop(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.fetched:
		case <-time.After(s.options.Run.Config.Sync.Interval * 3 / 4): // the fetch is late
		}
		err := callWithTimeout(ctx, roundTimeout, s.publish)
		if ctx.Err() == nil {
			s.updateReport(func(r *report) { r.setRoundError(&r.publishErr, err) })
		}
	}
}

// Flush implements [reader.GroupSync].
func (s *Syncer) Flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	_, _ = s.writeStates(ctx) // the next round retries, and reports a lasting error
}

func callWithTimeout(ctx context.Context, timeout time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return call(ctx)
}
