package reader

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/parallel"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
	"github.com/kafkarelay/kafka-relay/relay/internal/stopoffsets"
)

// Supervisor runs generations of readers. There is usually one generation. Another follows when a client
// has failed, when a source topic was recreated, and at a deadlock under stop_at_end.
type Supervisor struct {
	options *Options
	readers atomic.Pointer[[]*Reader]
	open    []*Reader // those that closeReaders must close
}

// NewSupervisor opens nothing.
func NewSupervisor(options *Options) *Supervisor {
	options.startedAt = time.Now()
	options.skipOffsets = options.Run.Config.SkipRecords.IndexOffsets()
	supervisor := &Supervisor{options: options}
	supervisor.readers.Store(new([]*Reader))
	return supervisor
}

// Run returns once ctx has ended and each reader has made its last commit. It pushes the closing of the last generation
// onto cleanup: a reader that leaves the group starts a rebalance, which would fail the others' commits.
func (s *Supervisor) Run(ctx context.Context, cleanup *runstate.Cleanup) error {
	cleanup.Push(s.closeReaders)
	for {
		backoff, err := s.runGeneration(ctx)
		if err != nil || ctx.Err() != nil {
			return err
		}
		s.closeReaders()
		if s.options.restartError.Err() != nil {
			backoff = time.Second
		}
		if !retry.Sleep(ctx, backoff) {
			return nil
		}
		s.options.Run.RestartRequested.Clear() // the next generation satisfies every request so far
	}
}

// runGeneration returns how long to stay out of the group before the next generation.
func (s *Supervisor) runGeneration(ctx context.Context) (backoff time.Duration, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for index := range s.options.Run.Config.Source.Readers {
		reader, err := openReader(ctx, s.options, index)
		if err != nil {
			return 0, fmt.Errorf("open reader: %w", err)
		}
		s.open = append(s.open, reader)
	}
	s.readers.Store(new(s.open))

	var watchers sync.WaitGroup
	watchers.Go(func() {
		select {
		case <-s.options.Run.RestartRequested:
			cancel()
		case <-ctx.Done():
		}
	})
	watchers.Go(func() {
		if s.options.StopOffsets.Wait(ctx, s.hasOnlyFinishedPartitions) {
			backoff = stopoffsets.DeadlockTimeout/2 + rand.N(stopoffsets.DeadlockTimeout/2)
			cancel()
		}
	})
	parallel.ForEach(s.open, (*Reader).run)
	cancel()
	watchers.Wait()
	return backoff, nil
}

func (s *Supervisor) closeReaders() {
	parallel.ForEach(s.open, (*Reader).close)
	s.open = nil
}

func (s *Supervisor) hasOnlyFinishedPartitions() bool {
	partitions := s.Partitions()
	return len(partitions) > 0 && !slices.ContainsFunc(partitions, func(partition *Partition) bool {
		return !partition.isFinished() || partition.CheckDurability().IsPending
	})
}

// Readers returns the latest generation. Any goroutine may call it, and the methods below.
func (s *Supervisor) Readers() []*Reader { return *s.readers.Load() }

// Partitions returns those of all readers. One that moves between two readers can appear twice.
func (s *Supervisor) Partitions() (partitions []*Partition) {
	for _, reader := range s.Readers() {
		partitions = append(partitions, reader.Partitions()...)
	}
	return partitions
}

// ListRetriedErrors returns the errors that keep readers from making progress.
func (s *Supervisor) ListRetriedErrors() (errs []error) {
	add := func(prefix string, err error) {
		if err != nil {
			errs = append(errs, fmt.Errorf("%s%w", prefix, err))
		}
	}
	const gracePeriod = runstate.ProgressInterval // brief failures are normal in a rebalance
	add("cannot stay in its consumer group: ", s.options.restartError.ErrAfter(gracePeriod))
	for _, reader := range s.Readers() {
		add("", reader.JoinError.ErrAfter(gracePeriod))
		add("cannot find the start offsets: ", reader.StartError.Err())
		add("cannot commit: ", reader.CommitError.ErrAfter(gracePeriod))
	}
	return errs
}

// RestartReaders starts a new generation, because of a fault that new clients may not have.
func (o *Options) RestartReaders(cause error) {
	o.Run.Log.Warn(logevent.ReadersRestarting, zap.Error(cause))
	o.restartError.Set(cause)
	o.Run.RestartRequested.Notify()
}

// handlePollError restarts the readers or fails the run.
func (o *Options) handlePollError(err error) {
	// Under the consumer protocol, a crashed member keeps its instance id until its session expires.
	const margin = 5 * time.Second
	settings := o.Run.Config.Source
	mayBePredecessor := errors.Is(err, kafka.ErrInstanceFenced) && settings.GroupProtocol == config.ProtocolConsumer &&
		o.restartError.ErrAfter(settings.SessionTimeout+margin) == nil
	if mayBePredecessor || errors.Is(err, kafka.ErrClientFailed) {
		o.RestartReaders(err)
	} else {
		o.Run.Fail(fmt.Errorf("read from the source: %w", err))
	}
}
