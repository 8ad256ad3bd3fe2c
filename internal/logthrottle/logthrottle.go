// Package logthrottle limits a message that every partition or connection repeats during an outage.
package logthrottle

import (
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

const (
	minInterval = 5 * time.Second
	maxInterval = time.Minute
)

// Wrap returns a logger that writes the first occurrence of each message, and later ones at intervals that double from
// minInterval to maxInterval. Their field "suppressed" counts the occurrences since the previous line.
// Loggers derived from it share the limit. At debug level, nothing is suppressed.
func Wrap(log *zap.Logger) *zap.Logger {
	if log.Core().Enabled(zapcore.DebugLevel) {
		return log
	}
	shared := &limiter{states: make(map[string]messageState)}
	return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return throttledCore{core, shared} }))
}

type limiter struct {
	mutex  sync.Mutex
	states map[string]messageState // by message
}

type messageState struct {
	writtenAt       time.Time
	interval        time.Duration
	suppressedCount int
}

// admitEntry reports whether entry is written, and if so how many occurrences were suppressed before it.
func (l *limiter) admitEntry(entry zapcore.Entry) (suppressedCount int, isAdmitted bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	state := l.states[entry.Message]
	elapsed := entry.Time.Sub(state.writtenAt)
	switch {
	case elapsed < state.interval:
		state.suppressedCount++
		l.states[entry.Message] = state
		return 0, false
	case elapsed > 2*maxInterval: // a new outage
		state = messageState{}
	}
	interval := min(max(2*state.interval, minInterval), maxInterval)
	l.states[entry.Message] = messageState{writtenAt: entry.Time, interval: interval}
	return state.suppressedCount, true
}

type throttledCore struct {
	zapcore.Core
	limiter *limiter
}

func (c throttledCore) With(fields []zapcore.Field) zapcore.Core {
	return throttledCore{c.Core.With(fields), c.limiter}
}

func (c throttledCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

// Write calls Check on the wrapped core, because the Write of a tee ignores the levels of its cores.
func (c throttledCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	suppressedCount, isAdmitted := c.limiter.admitEntry(entry)
	if suppressedCount > 0 {
		fields = append(slices.Clip(fields), zap.Int("suppressed", suppressedCount))
	}
	if isAdmitted {
		c.Core.Check(entry, nil).Write(fields...)
	}
	return nil
}
