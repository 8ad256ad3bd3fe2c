package inflight

import (
	"cmp"
	"sync/atomic"
	"time"
)

// Stage is what an assignment's oldest undelivered records are waiting for.
type Stage int

const (
	// StageIdle has no in-flight batch.
	StageIdle Stage = iota
	// StageFinished has reached its stop offset.
	StageFinished
	// StageSuspended has no in-flight batch, and is intentionally not fetched.
	StageSuspended
	// StageBlocked waits for what Progress.Reason names.
	StageBlocked
	// StageFetch has no in-flight batch, although the source has readable records.
	StageFetch
	// StageWorker waits for a worker or a step.
	StageWorker
	// StageDestination waits for acknowledgements, or for the next transaction.
	StageDestination
	// StageDeadLetter waits for the dead-letter topic's acknowledgements.
	StageDeadLetter
)

// DeliveryCounts count an assignment's batches at one route target.
type DeliveryCounts struct{ Submitted, Completed atomic.Int64 }

// Progress is a snapshot of an assignment, for health.
type Progress struct {
	Offset int64 // delivered
	Stage  Stage
	Reason string
	// Submitted and Completed are the DeliveryCounts, by route target.
	Submitted, Completed []int64
}

// SampleProgress never returns StageFetch, which takes a request to the source.
func (a *Assignment) SampleProgress() (progress Progress) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	progress.Offset = a.tracker.delivered.Offset
	for index := range a.Deliveries {
		progress.Completed = append(progress.Completed, a.Deliveries[index].Completed.Load())
		progress.Submitted = append(progress.Submitted, a.Deliveries[index].Submitted.Load())
	}
	err := cmp.Or(a.retryError.Err(), a.fetchError.Err())
	switch {
	case err != nil:
		progress.Stage = StageBlocked
		progress.Reason = err.Error()
	case a.DeadLettering.Count() > 0:
		progress.Stage = StageDeadLetter
	case a.Delivering.Count() > 0, a.Deferred.Load() > 0:
		progress.Stage = StageDestination
	case a.hasUndispatched():
		progress.Stage = StageWorker
	case progress.Offset >= a.StopOffset:
		progress.Stage = StageFinished
	case a.isSuspended:
		progress.Stage = StageSuspended
	}
	return progress
}

// MeasureLag returns the first undelivered offset, the number of those below highWatermark, and the age of the first.
// That age comes from the record's timestamp if it was fetched with nothing in flight, else from the preceding record's
// timestamp, else from when ObserveHighWatermark first saw it.
func (a *Assignment) MeasureLag(highWatermark int64, now time.Time) (offset, lag int64, age time.Duration) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	lag = a.computeLag(highWatermark)
	if lag > 0 && !a.oldestTimestamp.IsZero() {
		age = max(now.Sub(a.oldestTimestamp), 0)
	}
	return a.tracker.delivered.Offset, lag, age
}

// ObserveHighWatermark takes a high watermark that was requested at the given time.
func (a *Assignment) ObserveHighWatermark(highWatermark int64, requestedAt time.Time) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.computeLag(highWatermark) == 0 {
		a.oldestTimestamp = time.Time{}
	} else if a.oldestTimestamp.IsZero() {
		a.oldestTimestamp = requestedAt
	}
}

// computeLag requires the mutex.
func (a *Assignment) computeLag(highWatermark int64) int64 {
	return max(max(highWatermark, a.position)-a.tracker.delivered.Offset, 0)
}
