package relay

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/relay/internal/handover"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// Service runs one [Relay] at a time, and replaces it when the settings are reloaded. The relays share their counters
// and their group members. Run may be called once, and Replace by one goroutine at a time; the other methods are safe
// for concurrent use.
type Service struct {
	log      *zap.Logger
	switches chan switchRequest

	mutex  sync.Mutex
	active *generation
	// beforeSwitch is the last snapshot of the previous relay, until the next has joined its group.
	beforeSwitch *status.Snapshot
}

// generation is a Relay of a Service.
type generation struct {
	*Relay
	unwrappedClients client.Factory // without the handover of members
	members          *handover.Members
	done             chan struct{}
	err              error // of Run, once done is closed
	// countsAtStart are the shared counters when it became active, by topic.
	countsAtStart map[string]status.Counts
}

// switchRequest is sent once next is prepared and the active relay is drained.
type switchRequest struct {
	next       *generation
	isSwitched chan bool
}

// NewService makes no requests and starts no goroutines.
func NewService(cfg config.Config, steps chain.Plan, clients client.Factory, log *zap.Logger) *Service {
	return &Service{log: log, switches: make(chan switchRequest), active: newGeneration(cfg, steps, clients, log)}
}

func newGeneration(cfg config.Config, steps chain.Plan, clients client.Factory, log *zap.Logger) *generation {
	members := new(handover.Members)
	instance := New(cfg, steps, members.WrapClients(clients), log)
	return &generation{Relay: instance, unwrappedClients: clients, members: members, done: make(chan struct{})}
}

func (g *generation) start() {
	go func() {
		defer close(g.done)
		g.err = g.Run(context.Background())
		g.members.Close()
	}()
}

// stop returns the result of Run.
func (g *generation) stop() error {
	g.run.Stop()
	<-g.done
	return g.err
}

// Run is [Relay.Run] for whichever relay is active.
func (s *Service) Run(ctx context.Context) error {
	active := s.loadActive()
	active.start()
	for isRunning := true; isRunning; {
		select {
		case <-ctx.Done():
			isRunning = false
		case <-active.run.Context.Done():
			isRunning = s.restartIfFenced(ctx, active)
			active = s.loadActive()
		case request := <-s.switches:
			isSwitched := s.switchRelays(ctx, active, request.next)
			request.isSwitched <- isSwitched
			isRunning = isSwitched || s.restartIfFenced(ctx, active)
			active = s.loadActive()
		}
	}
	active.run.Stop()
	s.mutex.Lock()
	s.beforeSwitch = nil
	s.mutex.Unlock()
	return active.stop()
}

// restartIfFenced replaces a relay that a fence has stopped with one that waits for the fence to be lifted.
// It returns false if the service is stopping.
func (s *Service) restartIfFenced(ctx context.Context, previous *generation) bool {
	if !errors.Is(previous.run.Err(), syncstate.ErrFenced) || previous.run.Config.StopAtEnd {
		return false
	}
	s.log.Info(logevent.FencedRunEnded, zap.NamedError("result", previous.stop()))
	next := newGeneration(*previous.run.Config, previous.steps, previous.unwrappedClients, s.log)
	next.run.Counters = previous.run.Counters
	next.countsAtStart = previous.snapshotTopicCounts()
	next.guard.InheritFence(previous.guard)
	s.mutex.Lock()
	s.active = next
	s.beforeSwitch = nil
	s.mutex.Unlock()
	next.start()
	return ctx.Err() == nil
}

func (g *generation) snapshotTopicCounts() map[string]status.Counts {
	_, byTopic, _ := g.run.Counters.Topics.Snapshot()
	return byTopic
}

// switchRelays returns false if the service is stopping, in which case previous stays active.
func (s *Service) switchRelays(ctx context.Context, previous, next *generation) bool {
	if previous.run.IsStopping() {
		return false
	}
	before := s.Stats()
	s.mutex.Lock()
	s.beforeSwitch = &before
	s.mutex.Unlock()

	previous.members.SetSuccessor(next.members)
	err := previous.stop()
	previous.members.SetSuccessor(nil)
	if ctx.Err() != nil {
		return false
	}
	if err != nil { // if its cause persists, next fails too
		s.log.Error(logevent.PreviousRunFailed, zap.Error(err))
	}
	next.countsAtStart = next.snapshotTopicCounts()
	s.mutex.Lock()
	s.active = next
	s.mutex.Unlock()
	next.standby.activate()
	return true
}

func (s *Service) loadActive() *generation {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.active
}

// Health is that of the active relay, except that a switch does not affect readiness.
func (s *Service) Health() status.Health {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	health := s.active.Health()
	s.hideSwitch(&health)
	return health
}

// hideSwitch reports whether a switch is in progress. A relay that cannot join its group still fails readiness,
// through StuckReasons. It requires the mutex.
func (s *Service) hideSwitch(health *status.Health) (isSwitching bool) {
	if s.beforeSwitch == nil {
		return false
	}
	if health.NotReadyReason != "" {
		health.NotReadyReason = s.beforeSwitch.Health.NotReadyReason
		return true
	}
	if s.active.run.Config != s.beforeSwitch.Config {
		s.beforeSwitch = nil
	}
	return false
}

// Stats is that of the active relay. During a switch it has the previous partitions, so that their lag stays visible.
func (s *Service) Stats() status.Snapshot {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	snapshot := s.active.Stats()
	if s.hideSwitch(&snapshot.Health) {
		snapshot.Partitions = s.beforeSwitch.Partitions
		for index := range min(len(snapshot.Destinations), len(s.beforeSwitch.Destinations)) {
			snapshot.Destinations[index].DestinationHealth = s.beforeSwitch.Destinations[index].DestinationHealth
		}
	}
	for topic, atStart := range s.active.countsAtStart {
		// Records that were read under other settings must not count under the current reason.
		if forwarding, found := snapshot.Forwarding[topic]; found {
			forwarding.Reencoded = forwarding.CountReencoded(snapshot.Topics[topic].Read.Records - atStart.Read.Records)
			snapshot.Forwarding[topic] = forwarding
		}
	}
	return snapshot
}

// Progress is that of the active relay.
func (s *Service) Progress() (committedCount, totalCount int64) { return s.loadActive().Progress() }

// Replace switches to new settings, which may differ only in those that need no restart. It starts a relay up to its
// first fetch while the active one keeps running, drains the active one, and then stops it. After an error, or if ctx
// ends first, the active relay continues. It waits for an outage to end, and then calls onWait each second.
// The caller must end ctx when Run returns.
func (s *Service) Replace(
	ctx context.Context, cfg config.Config, steps chain.Plan, clients client.Factory, onWait func(cause error),
) (err error) {
	previous := s.loadActive()
	running := previous.closeGateUnlessStarted()
	next := newGeneration(cfg, steps, clients, s.log)
	next.run.Counters = previous.run.Counters
	next.standby = newStandby(running)
	next.start()
	defer func() {
		if err != nil {
			previous.gate.open()
			_ = next.stop() // err is its error, if it has one
		}
	}()

	stopReporting := next.reportWaits(onWait)
	err = next.waitUntilPrepared(ctx)
	if err == nil && running != nil {
		err = running.drainForReload(ctx, next.standby.cause.Set)
	}
	stopReporting()
	if err == nil && next.run.IsStopping() { // it has failed during the drain
		err = cmp.Or(next.stop(), errStandbyStopped)
	}
	if err != nil {
		return err
	}
	request := switchRequest{next: next, isSwitched: make(chan bool, 1)}
	select {
	case s.switches <- request:
		if <-request.isSwitched {
			return nil
		}
		return context.Canceled
	case <-ctx.Done():
		return ctx.Err()
	}
}

// reportWaits passes on why g is not active yet, once that has lasted longer than a reload usually does.
func (g *generation) reportWaits(onWait func(cause error)) (stop func()) {
	const initialDelay = 5 * time.Second
	stopped := make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for delay := initialDelay; ; delay = time.Second {
			select {
			case <-stopped:
				return
			case <-time.After(delay):
				onWait(g.standby.cause.Err())
			}
		}
	})
	return func() {
		close(stopped)
		reporter.Wait()
	}
}

func (g *generation) waitUntilPrepared(ctx context.Context) error {
	select {
	case <-g.standby.prepared:
		return nil
	case <-g.done:
		return cmp.Or(g.err, errStandbyStopped)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// closeGateUnlessStarted returns the pipeline of a relay that has started. One that still waits for its clusters gets
// a closed gate, so that it writes nothing with outdated steps and has nothing to drain.
func (r *Relay) closeGateUnlessStarted() *pipeline {
	r.gate.close()
	running := r.pipeline.Load() // stored before the first fetch
	if running != nil {
		r.gate.open()
	}
	return running
}
