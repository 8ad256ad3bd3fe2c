package destination

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/relay/internal/failover"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// partitionTimeoutFactor multiplies the group's after setting for one partition that stalls while others flow,
// since that takes longer to tell from a slow link.
const partitionTimeoutFactor = 3

// groupDestination is an endpoint in a group. The group's event loop owns its fields.
type groupDestination struct {
	endpoint
	inFlightCount    int
	responseCount    int64
	lastResponseTime time.Time // also advances while it has nothing in flight
	validating       bool      // a binding has a validation task for it
	probing          bool
	needsPurge       bool // batches have been recalled from it
	failureCount     int64
	failedAt         time.Time
	lastError        error
}

// groupHealth decides which destinations of a group are up, from their responses and from probes.
// The group's event loop owns everything but snapshot.
type groupHealth struct {
	destinations []*groupDestination
	tracker      *failover.HealthTracker
	snapshot     atomic.Pointer[[]status.DestinationHealth]

	timeout   time.Duration // the after setting
	log       *zap.Logger
	checkedAt time.Time
	resumedAt time.Time // when the process last resumed from a pause
}

func newGroupHealth(run *runstate.Run, settings *config.Destination, endpoints []endpoint) *groupHealth {
	health := &groupHealth{timeout: settings.After, log: run.Log.With(zap.String("group", settings.Name))}
	for _, destination := range endpoints {
		health.destinations = append(health.destinations, &groupDestination{endpoint: destination})
	}
	health.tracker = failover.NewHealthTracker(failover.Options{
		DestinationCount: len(endpoints),
		Balanced:         settings.Kind() == config.KindBalance,
		FailureTimeout:   settings.After,
		MaxBackoff:       settings.MaxBackoff,
		ProbeInterval:    run.Config.Source.RefreshInterval,
	}, time.Now())
	health.publishSnapshot()
	return health
}

// checkResponses marks destinations up or down, and returns the indexes of those to probe.
// A rejected record counts as a response, like an acknowledged one.
func (h *groupHealth) checkResponses(now time.Time) (probeIndexes []int) {
	// A paused process has received no responses, which is no evidence against a destination.
	wasPaused := now.Sub(h.checkedAt) > h.timeout/2
	if wasPaused {
		h.resumedAt = now
	}
	h.checkedAt = now
	partitionTimeout := partitionTimeoutFactor * h.timeout
	_, anyUp := h.tracker.SelectDestination(0)
	for index, destination := range h.destinations {
		pool := destination.base().pool
		responseCount := pool.ResponseCount()
		responded := responseCount != destination.responseCount
		destination.responseCount = responseCount
		if responded || destination.inFlightCount == 0 || wasPaused {
			destination.lastResponseTime = now
		}
		stalled := min(pool.MaxResponseWait(now), now.Sub(h.resumedAt)) > partitionTimeout
		isUp := h.tracker.IsUp(index)
		backlog := destination.base().sampleBacklog()
		uploadErr := backlog.ErrAfter(h.timeout)
		switch {
		case uploadErr != nil && now.Sub(h.resumedAt) > h.timeout: // it still acknowledges what it spools
			h.markDown(index, uploadErr)
			destination.base().discardBacklog(uploadErr)
		case isUp && now.Sub(destination.lastResponseTime) > h.timeout:
			h.markDown(index,
				cmp.Or(destination.lastWriteError(), fmt.Errorf("no record was acknowledged for %s", h.timeout)))
		case isUp && stalled:
			h.markDown(index, fmt.Errorf("no record of one partition was acknowledged for %s", partitionTimeout))
		case !anyUp && responded && !stalled:
			h.recordSuccess(index)
		case !destination.probing && h.tracker.IsProbeDue(index, now):
			destination.probing = true
			probeIndexes = append(probeIndexes, index)
		}
	}
	return probeIndexes
}

func (h *groupHealth) recordProbe(index int, err error, startedAt time.Time) {
	destination := h.destinations[index]
	destination.probing = false
	switch {
	case errors.Is(err, context.Canceled):
	case err == nil && destination.failedAt.After(startedAt): // the failure is more recent than the probe
	case err == nil:
		h.recordSuccess(index)
	case h.tracker.IsUp(index) && (destination.inFlightCount > 0 || h.isSelected(index)):
		// Its responses are better evidence than a probe.
		h.log.Warn("a destination probe failed", destination.logField(), zap.Error(err))
		h.recordSuccess(index)
	default:
		h.markDown(index, err)
	}
}

// isSelected reports whether the destination receives new records.
func (h *groupHealth) isSelected(index int) bool {
	selectedIndex, found := h.tracker.SelectDestination(uint32(index))
	return found && selectedIndex == index
}

func (h *groupHealth) markDown(index int, cause error) {
	destination := h.destinations[index]
	if h.tracker.IsUp(index) {
		destination.failureCount++
		h.log.Error(logevent.DestinationDown, destination.logField(), zap.Error(cause))
	}
	destination.lastError = cause
	destination.failedAt = time.Now()
	h.tracker.RecordFailure(index, destination.failedAt)
	h.publishSnapshot()
}

func (h *groupHealth) recordSuccess(index int) {
	if h.tracker.RecordSuccess(index, time.Now()) {
		destination := h.destinations[index]
		destination.lastError = nil
		destination.lastResponseTime = time.Now()
		h.log.Info("a destination is up again", destination.logField())
		h.publishSnapshot()
	}
}

func (h *groupHealth) publishSnapshot() {
	snapshot := make([]status.DestinationHealth, len(h.destinations))
	for index, destination := range h.destinations {
		snapshot[index] = status.DestinationHealth{
			Up:           h.tracker.IsUp(index),
			Active:       h.isSelected(index),
			FailureCount: destination.failureCount,
		}
		if destination.lastError != nil {
			snapshot[index].LastError = destination.lastError.Error()
		}
	}
	h.snapshot.Store(&snapshot)
}

func (d *groupDestination) logField() zap.Field {
	return zap.String("destination", d.base().settings.Name)
}
