package monitor

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

const (
	maxErrorEntries     = 20
	maxErrorFieldLength = 500
	maxErrorListLength  = 10
)

// ErrorLog retains a logger's latest warnings and errors for /stats. Like the log, it has no record data or secrets.
type ErrorLog struct {
	mutex   sync.Mutex
	entries []errorEntry // newest first
}

// errorEntry aggregates the occurrences of one message about one step or side. Time and Details are the latest's.
type errorEntry struct {
	Time    time.Time `json:"time"`
	Level   string    `json:"level"`
	Message string    `json:"message"`
	Details string    `json:"details"`
	Count   int       `json:"count"`
	// RecordCount is the number of bad records in all occurrences, or 0 for another kind of message.
	RecordCount int64  `json:"records,omitempty"`
	subject     string // the values of the step, side and destination fields
}

// WrapLogger returns a copy of log that also writes its warnings and errors to e.
func (e *ErrorLog) WrapLogger(log *zap.Logger) *zap.Logger {
	return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewTee(core, errorCore{LevelEnabler: zapcore.WarnLevel, errorLog: e})
	}))
}

func (e *ErrorLog) addEntry(entry errorEntry) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	index := slices.IndexFunc(e.entries, func(other errorEntry) bool {
		return other.Message == entry.Message && other.subject == entry.subject
	})
	if index >= 0 {
		entry.Count += e.entries[index].Count
		entry.RecordCount += e.entries[index].RecordCount
		e.entries = slices.Delete(e.entries, index, index+1)
	}
	e.entries = slices.Insert(e.entries[:min(len(e.entries), maxErrorEntries-1)], 0, entry)
}

// listEntries returns a copy of the entries. It is never nil, so that it encodes as a JSON array.
func (e *ErrorLog) listEntries() []errorEntry {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return append([]errorEntry{}, e.entries...)
}

// errorCore is the zapcore.Core that writes to an ErrorLog.
type errorCore struct {
	zapcore.LevelEnabler
	errorLog *ErrorLog
	fields   []zapcore.Field
}

func (c errorCore) With(fields []zapcore.Field) zapcore.Core {
	c.fields = slices.Concat(c.fields, fields)
	return c
}

func (c errorCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c errorCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	encoder := zapcore.NewMapObjectEncoder()
	var details []string
	for _, field := range slices.Concat(c.fields, fields) {
		field.AddTo(encoder)
		text := formatField(encoder, field.Key)
		switch {
		case text == "":
		case field.Key == "error" || field.Key == "reason":
			details = slices.Insert(details, 0, field.Key+": "+text)
		default:
			details = append(details, field.Key+": "+text)
		}
	}
	added := errorEntry{
		Time:    entry.Time,
		Level:   entry.Level.String(),
		Message: entry.Message,
		Details: strings.Join(details, ", "),
		Count:   1,
	}
	for _, key := range []string{"step", "side", "destination"} {
		added.subject += formatField(encoder, key) + "\n"
	}
	if entry.Message == logevent.BadRecordsSkipped || entry.Message == logevent.BadRecordsDeadLettered {
		added.RecordCount, _ = encoder.Fields["records"].(int64)
	}
	c.errorLog.addEntry(added)
	return nil
}

// formatField returns "" for a missing field or an empty list. It shortens a long value, but never within a number.
func formatField(encoder *zapcore.MapObjectEncoder, key string) string {
	switch value := encoder.Fields[key].(type) {
	case nil:
		return ""
	case []any:
		if len(value) > maxErrorListLength {
			return fmt.Sprintf("%v and %d more", value[:maxErrorListLength], len(value)-maxErrorListLength)
		}
		if len(value) == 0 {
			return ""
		}
	}
	text := fmt.Sprint(encoder.Fields[key])
	if len(text) <= maxErrorFieldLength {
		return text
	}
	text = strings.ToValidUTF8(text[:maxErrorFieldLength], "")
	return strings.TrimRight(text, "0123456789") + "…"
}

func (errorCore) Sync() error { return nil }
