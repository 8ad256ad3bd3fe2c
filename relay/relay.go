// Package relay moves records from a consumer group through the transform workers to the producer pools, and commits
// what the destinations have acknowledged. It constructs the packages under relay/internal and orders their shutdown.
//
// docs/design.md follows one record and one rebalance through them.
package relay

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/relay/internal/fence"
	"github.com/kafkarelay/kafka-relay/relay/internal/health"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

// closeTimeout bounds the wait for leaving the consumer group, which only spares the other members a session timeout.
const closeTimeout = 5 * time.Second

var errStoppedEarly = errors.New(logevent.StoppedEarly + "; run again to finish")

// Relay is one process's share of the work. Run may be called once; the other methods are safe for concurrent use.
type Relay struct {
	run      *runstate.Run
	steps    chain.Plan
	clients  client.Factory
	mode     mode
	watchdog *health.Watchdog
	guard    *fence.Guard
	gate     dispatchGate
	standby  *standby                 // nil unless it replaces another relay
	pipeline atomic.Pointer[pipeline] // nil until the relay has started
}

// New makes no requests and starts no goroutines.
func New(cfg config.Config, steps chain.Plan, clients client.Factory, log *zap.Logger) *Relay {
	run := runstate.New(&cfg, log)
	return &Relay{
		run:      run,
		steps:    steps,
		clients:  clients,
		mode:     selectMode(run, clients),
		watchdog: health.NewWatchdog(&cfg, log),
		guard:    fence.NewGuard(run),
	}
}

// Run relays until ctx ends, the stop offsets are reached or something fails. It then drains and commits, and returns
// nil if a restart will duplicate nothing. It returns within drain_timeout even if a client or a step hangs,
// in which case their goroutines are leaked.
func (r *Relay) Run(ctx context.Context) error {
	defer context.AfterFunc(ctx, r.run.Stop)()
	committed := make(chan struct{})
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		var cleanup runstate.Cleanup
		defer cleanup.Run()
		if err := r.runPipeline(&cleanup); !errors.Is(err, context.Canceled) {
			r.run.Fail(err)
		}
		if r.run.Config.StopAtEnd && !r.ReachedEnd() {
			r.run.SetErrorIfNone(errStoppedEarly) // a Kubernetes Job must not count as complete
		}
		r.run.Stop()
		close(committed)
	}()

	deadline := r.run.Deadline.Commit.Done()
	select {
	case <-committed:
		select {
		case <-closed:
		case <-time.After(closeTimeout):
		case <-deadline:
		}
	case <-deadline:
		r.run.Fail(fmt.Errorf("the last commit did not succeed within drain_timeout (%s); "+
			"a restart will duplicate the uncommitted records", r.run.Config.DrainTimeout))
	}
	return r.run.Err()
}

// runPipeline returns after the last commit. It starts the stages from the destinations
// to the source, so that cleanup closes them from the source to the destinations.
func (r *Relay) runPipeline(cleanup *runstate.Cleanup) error {
	p := &pipeline{
		run: r.run, steps: r.steps, clients: r.clients, mode: r.mode, watchdog: r.watchdog, guard: r.guard,
		gate: &r.gate,
	}
	if err := p.buildChains(cleanup); err != nil {
		return err
	}
	if err := p.connect(cleanup, r.selectStartupReporter()); err != nil {
		return err
	}
	if err := p.topology.Start(cleanup); err != nil {
		return err
	}
	if err := p.openGroupSync(cleanup); err != nil {
		return err
	}
	if r.standby != nil {
		if err := r.standby.waitForActivation(p); err != nil {
			return err
		}
	}
	if err := p.openMetadataSync(cleanup); err != nil {
		return err
	}
	p.start(cleanup)
	r.pipeline.Store(p)
	r.run.Log.Info(logevent.RelayStarted, zap.Int("topics", len(p.source.Topics.ReadyTopicNames())),
		zap.String("client", string(r.run.Config.Client)), zap.String("group", r.run.Config.Source.Group))
	defer p.completeFiles()
	return p.runWithGroupSync(func() error {
		return p.guarantee.Run(p.source.Topics, func() error { return p.readers.Run(r.run.Context, cleanup) })
	})
}

// completeFiles makes the committed records of rolled files visible to readers. A failure loses nothing, since the
// next run recovers the files. It still fails a run with stop_at_end, whose exit code 0 claims a complete copy.
func (p *pipeline) completeFiles() {
	deadline, cancel := p.run.Deadline.WithTimeout(p.run.Config.DrainTimeout)
	defer cancel()
	err := p.topology.Flush(deadline.Acknowledge)
	if err == nil {
		return
	}
	p.run.Log.Warn(logevent.FilesNotCompleted, zap.Error(err))
	if p.run.Config.StopAtEnd {
		p.run.SetErrorIfNone(fmt.Errorf("%s: %w", logevent.FilesNotCompleted, err))
	}
}

// selectStartupReporter returns the receiver of the errors that delay the start. A standby's do not affect health.
func (r *Relay) selectStartupReporter() func(error) {
	if r.standby != nil {
		return r.standby.setStartupError
	}
	return r.watchdog.SetStartupError
}
