package monitor

import (
	"math"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

const behindLogInterval = time.Minute

// progressLogger logs when the relay has caught up, and its state while it is behind. docs/monitoring.md quotes it.
type progressLogger struct {
	log     *zap.Logger
	tracker progressTracker

	isCaughtUp     bool // it is what the latest line says
	wasPaused      []kafka.TopicPartition
	behindLoggedAt time.Time // zero unless the relay is behind
}

// update takes the analyzer of each new sample, and returns the progress. A relay stays behind until it has caught up.
func (l *progressLogger) update(a analyzer, now time.Time) progress {
	current := l.tracker.update(&a.Config, a.stats, now)
	current.isBehind = current.isBehind || !l.behindLoggedAt.IsZero()
	switch {
	case current.isCaughtUp:
		if !l.isCaughtUp || !slices.Equal(current.paused, l.wasPaused) {
			l.logCaughtUp(a, current)
		}
		l.isCaughtUp = true
		l.wasPaused = current.paused
		l.behindLoggedAt = time.Time{}
		current.isBehind = false
	case len(a.stats.Partitions) == 0 && isTotalLagKnown(a.stats): // a standby is neither
		l.isCaughtUp = false
		l.behindLoggedAt = time.Time{}
		current.isBehind = false
	case current.isBehind && now.Sub(l.behindLoggedAt) >= behindLogInterval:
		a.progress = current
		l.logBehind(a, current)
		l.isCaughtUp = false
		l.behindLoggedAt = now
	}
	return current
}

func (l *progressLogger) logCaughtUp(a analyzer, current progress) {
	blocked := listBlockedFields(current)
	message := logevent.RelayCaughtUp
	if len(blocked) > 0 {
		message = logevent.CaughtUpExceptBlocked
	}
	count := len(a.stats.Partitions) - len(current.paused) - len(current.inTransaction)
	l.log.With(zap.Int("partitions", count)).Info(message, blocked...)
}

func (l *progressLogger) logBehind(a analyzer, current progress) {
	fields := []zap.Field{zap.Int64("records_per_second", int64(math.Round(a.recent.computeCompletionRate())))}
	totals := sumActiveLag(a.stats.Partitions)
	if totals.PartitionCount > totals.UnknownCount {
		fields = append(fields, zap.Int64(getLagKey(&a.Source), totals.Lag),
			zap.Int64("lag_seconds", int64(totals.LagSeconds)))
	}
	if !isTotalLagKnown(a.stats) {
		fields = append(fields, zap.Bool("lag_known", false))
	}
	limit := a.findBottleneck()
	fields = append(fields, zap.String("bottleneck", string(limit.Stage)), zap.String("advice", limit.Advice))
	l.log.Info(logevent.RelayBehind, append(fields, listBlockedFields(current)...)...)
}

func listBlockedFields(current progress) (fields []zap.Field) {
	if len(current.paused) > 0 {
		fields = append(fields, zap.String("paused", kafka.FormatPartitions(current.paused)))
	}
	if len(current.inTransaction) > 0 {
		fields = append(fields, zap.String("in_open_transaction", kafka.FormatPartitions(current.inTransaction)))
	}
	return fields
}
