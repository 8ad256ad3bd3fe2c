package relaytest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/client/sinkadapter"
	"github.com/kafkarelay/kafka-relay/internal/durability"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/producerpool/sink"
	"github.com/kafkarelay/kafka-relay/transform"
)

const (
	// ArchiveName is the name of the destination that an [Archive] serves.
	ArchiveName = "archive"
	// RollInterval is the age at which an Archive's writer completes its file.
	RollInterval = 10 * time.Minute
)

var errArchiveDown = errors.New("the archive is down")

// Archive is an in-memory object store. Its writers acknowledge what they spool, and upload it when it rolls.
type Archive struct {
	// IsDown fails uploads and probes.
	IsDown atomic.Bool
	// UploadDelay is the duration of an upload in nanoseconds.
	UploadDelay atomic.Int64
	// Limits applies to each writer. Set it before Start.
	Limits durability.Limits

	mutex    sync.Mutex
	objects  [][]string
	trackers []*durability.Tracker
}

// AddArchive serves the destination named ArchiveName from the returned store. Call it before Start.
func (f *Fixture) AddArchive() *Archive {
	archive := &Archive{Limits: durability.Limits{MaxBytes: 1 << 30}}
	f.AddRolledWriter(archive.buildWriter)
	return archive
}

// AddRolledWriter serves the destination named ArchiveName from build, which returns a [sinkadapter.Roller].
func (f *Fixture) AddRolledWriter(build sink.Build) {
	f.EditClients = func(clients *client.Factory) {
		adapted := sinkadapter.New(build, 1, zap.NewNop())
		adapted.IsRolled = true
		clients.Destinations[ArchiveName] = adapted.NewFactory()
	}
}

// ListObjects returns the values in each uploaded object.
func (a *Archive) ListObjects() [][]string {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return slices.Clone(a.objects)
}

// LoseSpools has the effect of a disk error on the existing writers.
func (a *Archive) LoseSpools() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, tracker := range a.trackers {
		tracker.Fail(errors.New("the spool is unreadable"))
	}
}

func (a *Archive) buildWriter() (sink.Writer, error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	writer := &archiveWriter{archive: a, tracker: durability.NewTracker(a.Limits)}
	a.trackers = append(a.trackers, writer.tracker)
	return writer, nil
}

func (a *Archive) upload(ctx context.Context, file *durability.File, values []string) {
	_ = retry.Do(ctx, file.SetError, func() error {
		if !retry.Sleep(ctx, time.Duration(a.UploadDelay.Load())) || ctx.Err() != nil || a.IsDown.Load() {
			return errArchiveDown
		}
		a.mutex.Lock()
		defer a.mutex.Unlock()
		a.objects = append(a.objects, values)
		file.MarkDurable()
		return nil
	})
}

// archiveWriter has one open file at a time. Each value counts as one byte.
type archiveWriter struct {
	archive *Archive
	tracker *durability.Tracker

	mutex     sync.Mutex
	file      *durability.File
	values    []string
	rollTimer *time.Timer
}

func (w *archiveWriter) Durability() *durability.Tracker { return w.tracker }

func (w *archiveWriter) Start() {
	go func() {
		for {
			select {
			case <-w.tracker.FlushRequests():
				w.rollFile()
			case <-w.tracker.Context().Done():
				return
			}
		}
	}()
}

func (w *archiveWriter) WaitForRecovery(context.Context) error { return nil }

func (w *archiveWriter) Flush(context.Context) error {
	return errors.New("a writer that defers durability must not be flushed after the last commit")
}

func (w *archiveWriter) Probe(context.Context) error {
	if w.archive.IsDown.Load() {
		return errArchiveDown
	}
	return nil
}

func (w *archiveWriter) Write(_ context.Context, records []*transform.Record) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.file == nil {
		w.file = w.tracker.AddFile()
		w.rollTimer = time.AfterFunc(RollInterval, w.rollFile)
	}
	for index, output := range records {
		if string(output.Value) == RejectedValue {
			return sink.Refuse(index, errors.New("invalid name"))
		}
		w.values = append(w.values, string(output.Value))
		w.file.SetPendingBytes(int64(len(w.values)))
	}
	return nil
}

func (w *archiveWriter) rollFile() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.file == nil {
		return
	}
	w.rollTimer.Stop()
	w.file.Seal()
	go w.archive.upload(w.tracker.Context(), w.file, w.values)
	w.file = nil
	w.values = nil
}
