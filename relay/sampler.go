package relay

import (
	"context"
	"errors"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/parallel"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/relay/internal/destination"
	"github.com/kafkarelay/kafka-relay/relay/internal/health"
	"github.com/kafkarelay/kafka-relay/relay/internal/reader"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

// healthSampler passes snapshots of the pipeline to its watchdog.
type healthSampler struct {
	*pipeline
	monitor   reader.Monitor
	diagnosis runstate.ErrorState
}

func (s *healthSampler) runWatchdogLoop(ctx context.Context) {
	for retry.Sleep(ctx, runstate.ProgressInterval) {
		now := time.Now()
		sample := health.Sample{
			Targets:         s.topology.SampleStatus(now),
			SourceThrottled: destination.IsThrottled(s.clients.SourceThrottle, now),
		}
		if s.topology.DeadLetterPool != nil {
			sample.DeadLetterWait = s.topology.DeadLetterPool.MaxResponseWait(now)
		}
		// These two come first, since the requests of SampleProgress can take until their timeout.
		s.watchdog.CheckLiveness(s.sampleWorkers(), s.sampleReaders(), now)
		s.watchdog.CheckThrottling(sample.SourceThrottled, sample.Targets)

		partitions, err := s.monitor.SampleProgress(ctx)
		if ctx.Err() != nil {
			return
		}
		sample.Partitions = partitions
		sample.Held = s.guarantee.ListHeldPartitions()
		sample.RetriedError = errors.Join(err, errors.Join(s.readers.ListRetriedErrors()...), s.stopOffsets.Err(),
			s.guarantee.RetriedError(), s.guard.RetriedError(), s.source.FindProblem(),
			s.source.RefreshError.ErrAfter(runstate.ProgressInterval))
		sample.PossibleCause = errors.Join(s.diagnosis.Err(), s.source.RefreshError.Err())
		s.watchdog.CheckProgress(sample)
	}
}

func (p *pipeline) sampleWorkers() (heartbeats []health.Heartbeat) {
	for _, steps := range p.chains {
		label, count := steps.Heartbeat()
		heartbeats = append(heartbeats, health.Heartbeat{Activity: label, Count: count})
	}
	return heartbeats
}

func (p *pipeline) sampleReaders() (heartbeats []health.Heartbeat) {
	for _, instance := range p.readers.Readers() {
		heartbeat := health.Heartbeat{Count: instance.LastPollTime.Load()}
		if instance.StartError.Err() == nil { // otherwise it is waiting for the source
			heartbeat.Activity = "a reader's client"
		}
		heartbeats = append(heartbeats, heartbeat)
	}
	return heartbeats
}

// runDiagnosisLoop opens new connections while the relay is stuck. Clients
// retry a failed authentication silently, and an open connection does not show it.
func (s *healthSampler) runDiagnosisLoop(ctx context.Context) {
	for retry.Sleep(ctx, runstate.ProgressInterval/2) {
		if len(s.watchdog.Health(s.source.RefreshError.Err()).StuckReasons) == 0 {
			s.diagnosis.Set(nil)
			continue
		}
		checks := []func(context.Context) error{s.diagnoseSource, s.diagnoseDestinations}
		errs := parallel.Map(checks, func(check func(context.Context) error) error { return check(ctx) })
		s.diagnosis.Set(errors.Join(errs...))
	}
}

func (s *healthSampler) diagnoseSource(ctx context.Context) error {
	return client.CheckConnection(ctx, s.clients.SourceAdmin)
}

func (s *healthSampler) diagnoseDestinations(ctx context.Context) error {
	if err := s.topology.Diagnose(ctx); err != nil {
		return err
	}
	return s.guarantee.Diagnose(ctx)
}
