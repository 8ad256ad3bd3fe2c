package monitor

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/internal/step"
)

const stepLogInterval = 5 * time.Second

// runStepLogger logs the changes in each step's findings every stepLogInterval, and once more when ctx ends.
// docs/monitoring.md quotes the messages.
func (m *Monitor) runStepLogger(ctx context.Context) {
	previous := make(map[string]step.Snapshot) // by position
	var reloadCount int64
	for isRunning := true; isRunning; {
		isRunning = retry.Sleep(ctx, stepLogInterval)
		stats := m.source.Stats()
		if stats.Reload.AppliedCount != reloadCount { // the steps are new, and so are their findings
			reloadCount = stats.Reload.AppliedCount
			clear(previous)
		}
		for _, current := range stats.Steps {
			log := m.log.With(zap.String("step", current.Label))
			logPathChanges(log, previous[current.Position], current)
			logTableChanges(log, previous[current.Position].Table, current.Table)
			previous[current.Position] = current
		}
	}
}

func logPathChanges(log *zap.Logger, previous, current step.Snapshot) {
	recordCount := zap.Int64("records", current.Seen)
	if paths := subtractPaths(current.UnmatchedPaths, previous.UnmatchedPaths); paths != nil {
		log.Warn("a path has never matched; check its spelling", zap.Strings("paths", paths), recordCount)
	}
	if paths := subtractPaths(previous.UnmatchedPaths, current.UnmatchedPaths); paths != nil {
		log.Info("a path has now matched", zap.Strings("paths", paths))
	}
	if current.WhenNeverTrue && !previous.WhenNeverTrue {
		log.Warn("a step's when has never been true; check its spelling", recordCount)
	}
	if previous.WhenNeverTrue && !current.WhenNeverTrue {
		log.Info("a step's when has now been true")
	}
	if paths := subtractPaths(current.UnknownFields, previous.UnknownFields); paths != nil {
		log.Warn("keep removed unknown fields", zap.Strings("fields", paths))
	}
}

// subtractPaths returns the elements of paths that are not in excluded, or nil if there are none.
func subtractPaths(paths, excluded []string) (difference []string) {
	for _, path := range paths {
		if !slices.Contains(excluded, path) {
			difference = append(difference, path)
		}
	}
	return difference
}

func logTableChanges(log *zap.Logger, previous, current step.TableStatus) {
	rowCount := zap.Int("rows", current.RowCount)
	if current.Version != previous.Version {
		log.Info("loaded a lookup table", rowCount)
	}
	if current.ReloadError != "" && current.ReloadError != previous.ReloadError {
		log.Warn("cannot reload a lookup table; the previous version stays in use",
			rowCount, zap.String("error", current.ReloadError))
	}
}
