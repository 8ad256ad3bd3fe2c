package health

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/relay/internal/destination"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

// Sample is a snapshot of the record path.
type Sample struct {
	Partitions map[*inflight.Assignment]inflight.Progress
	// Held has the partitions that exactly_once keeps out of its transactions.
	Held            []kafka.TopicPartition
	Targets         []destination.Status
	SourceThrottled bool
	// DeadLetterWait is the dead-letter pool's MaxResponseWait.
	DeadLetterWait time.Duration
	// RetriedError has the reasons for a stall that belong to no partition, one on each line.
	RetriedError error
	// PossibleCause has errors that often cause a stall, and mean little without one.
	PossibleCause error
}

// CheckProgress must be called once per ProgressInterval, after CheckLiveness. A partition is stuck if two consecutive
// samples find it with pending work at the same offset, and the stage that it waits for has made no progress either.
func (w *Watchdog) CheckProgress(sample Sample) {
	stuck := make(map[string][]kafka.TopicPartition) // by reason
	stalled := make(map[int]bool)
	for assignment, current := range sample.Partitions {
		previous := w.previous[assignment]
		if !hasPendingWork(current) || !hasPendingWork(previous) || current.Offset != previous.Offset {
			continue
		}
		unresponsiveTargets := listUnresponsiveTargets(current, previous)
		reason, isAdvancing := w.explainStage(current, unresponsiveTargets, &sample)
		if isAdvancing {
			continue
		}
		stuck[reason] = append(stuck[reason], assignment.Partition)
		for _, index := range unresponsiveTargets {
			stalled[index] = true
		}
	}
	w.previous = sample.Partitions
	uploadReasons := describeFailingUploads(sample.Targets, stalled)
	if len(sample.Held) > 0 {
		stuck["the destination or dead-letter topic "+logevent.NotAcknowledging+" of some partitions"] = sample.Held
	}

	reasons := slices.AppendSeq(append(uploadReasons, splitLines(sample.RetriedError)...), maps.Keys(stuck))
	if len(reasons) > 0 {
		reasons = deduplicate(append(reasons, splitLines(sample.PossibleCause)...))
	}
	w.logStuckReasons(reasons, stuck)
	if len(stuck) > 0 {
		partitions := slices.Concat(slices.Collect(maps.Values(stuck))...)
		reasons = append(reasons, logevent.HeldPartitionList+kafka.FormatPartitions(partitions))
	}
	previousReasons := w.swapStuckReasons(reasons, stalled)
	if len(reasons) == 0 && len(previousReasons) > 0 {
		w.log.Info(logevent.RelayRecovered)
	}
}

// describeFailingUploads returns a reason for each target whose spooled records cannot be committed, and adds the
// target to stalled. A group reroutes such records instead.
func describeFailingUploads(targets []destination.Status, stalled map[int]bool) (reasons []string) {
	for index, target := range targets {
		for _, endpoint := range target.Endpoints {
			if endpoint.UploadError != nil && endpoint.Group == "" {
				stalled[index] = true
				reasons = append(reasons,
					fmt.Sprintf("the %s %s (%v)", target.Description, logevent.UploadsFailing, endpoint.UploadError))
			}
		}
	}
	return reasons
}

// logStuckReasons logs a new cause at once, and an old one after each repeatInterval.
func (w *Watchdog) logStuckReasons(reasons []string, stuck map[string][]kafka.TopicPartition) {
	loggedAt := make(map[string]time.Time)
	for _, reason := range reasons {
		cause := trimDetails(reason)
		loggedAt[cause] = w.stuckLoggedAt[cause]
		if time.Since(loggedAt[cause]) < repeatInterval {
			continue
		}
		loggedAt[cause] = time.Now()
		fields := []zap.Field{zap.String("reason", reason)}
		partitions := stuck[reason]
		if len(partitions) > 0 {
			fields = append(fields,
				zap.Int("partitions", len(partitions)), zap.String("among_them", kafka.FormatPartitions(partitions)))
		}
		w.log.Error(logevent.RelayStuck, fields...)
	}
	w.stuckLoggedAt = loggedAt
}

func hasPendingWork(progress inflight.Progress) bool {
	stage := progress.Stage
	return stage != inflight.StageIdle && stage != inflight.StageFinished && stage != inflight.StageSuspended
}

// listUnresponsiveTargets returns the route targets that have batches of a partition, and have completed none
// since previous.
func listUnresponsiveTargets(current, previous inflight.Progress) (indexes []int) {
	for index, completedCount := range current.Completed {
		if current.Submitted[index] > completedCount && previous.Completed[index] == completedCount {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

// explainStage returns what a partition is waiting for, and whether that is only slow rather than stalled.
func (w *Watchdog) explainStage(progress inflight.Progress, unresponsiveTargets []int, sample *Sample) (string, bool) {
	switch progress.Stage {
	case inflight.StageFetch:
		location := strings.Join(w.config.Source.Location(), ",")
		return "the source at " + location + " has " + logevent.FetchStalled, sample.SourceThrottled
	case inflight.StageWorker:
		isAdvancing := !w.workers.anyStalled && (w.workers.anyAdvancing || isAcknowledging(sample.Targets))
		return "records are waiting for a worker, which a step or another partition is blocking", isAdvancing
	case inflight.StageDestination:
		var targets []destination.Status
		var descriptions []string
		for index, target := range sample.Targets {
			if len(unresponsiveTargets) == 0 || slices.Contains(unresponsiveTargets, index) {
				targets = append(targets, target)
				descriptions = append(descriptions, "the "+target.Description)
			}
		}
		return strings.Join(descriptions, " or ") + " " + logevent.NotAcknowledging, isAcknowledging(targets)
	case inflight.StageDeadLetter:
		reason := "dead-letter topic " + w.config.DeadLetter.Topic + " " + logevent.NotAcknowledging
		return reason, sample.DeadLetterWait < runstate.ProgressInterval
	default:
		return progress.Reason, false
	}
}

// isAcknowledging reports whether the targets have queued records, and each endpoint has either
// responded for each partition within ProgressInterval or announced a quota.
func isAcknowledging(targets []destination.Status) (hasRecords bool) {
	const maxThrottledWait = 5 * time.Minute // so that a permanent quota cannot hide a stalled partition
	for _, target := range targets {
		for _, endpoint := range target.Endpoints {
			wait := endpoint.MaxResponseWait
			if wait >= maxThrottledWait || wait >= runstate.ProgressInterval && !endpoint.Throttled {
				return false
			}
			hasRecords = hasRecords || wait > 0
		}
	}
	return hasRecords
}
