package relay_test

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/producerpool/sink"
	"github.com/kafkarelay/kafka-relay/relay/internal/relaytest"
	"github.com/kafkarelay/kafka-relay/transform"
)

// slowRoller is a rolled writer whose appends are durable, and whose Flush takes flushDuration.
type slowRoller struct {
	flushDuration        time.Duration
	isStarted, isFlushed atomic.Bool
	isRecoveryFailing    atomic.Bool
}

func (r *slowRoller) Write(context.Context, []*transform.Record) error { return nil }

func (r *slowRoller) Start() { r.isStarted.Store(true) }

func (r *slowRoller) WaitForRecovery(context.Context) error {
	if r.isRecoveryFailing.Load() {
		return fs.ErrPermission
	}
	return nil
}

func (r *slowRoller) Flush(ctx context.Context) error {
	r.isFlushed.Store(retry.Sleep(ctx, r.flushDuration))
	return ctx.Err()
}

func TestRolledWriterStartsWithoutARecordAndIsFlushedAtAStop(t *testing.T) {
	relaytest.Run(t, archiveSettings, func(f *relaytest.Fixture) {
		writer := &slowRoller{flushDuration: 10 * time.Second}
		f.AddRolledWriter(func() (sink.Writer, error) { return writer, nil })
		f.Start()
		f.WaitUntil("the writer has started", writer.isStarted.Load)
		kafkatest.RequireNoError(f, f.Stop())
		if !writer.isFlushed.Load() {
			f.Error("the relay stopped before its files were complete")
		}
	})
}

func TestStopAtEndFailsIfFilesStayInProgress(t *testing.T) {
	relaytest.Run(t, archiveSettings+"stop_at_end: true", func(f *relaytest.Fixture) {
		f.AddRolledWriter(func() (sink.Writer, error) { return &slowRoller{flushDuration: time.Hour}, nil })
		f.Source.Append(0, "0")
		f.Start()
		err := f.Wait()
		if !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled) {
			f.Errorf("the run returned %v, expected the flush to time out", err)
		}
	})
}

func TestStopAtEndWaitsForTheRecoveryOfEarlierFiles(t *testing.T) {
	relaytest.Run(t, archiveSettings+"stop_at_end: true", func(f *relaytest.Fixture) {
		writer := new(slowRoller)
		writer.isRecoveryFailing.Store(true)
		f.AddRolledWriter(func() (sink.Writer, error) { return writer, nil })
		f.Source.Append(0, "0")
		f.Start()
		time.Sleep(time.Minute)
		reasons := strings.Join(f.Relay.Health().StuckReasons, "\n")
		if f.Relay.ReachedEnd() || !strings.Contains(reasons, fs.ErrPermission.Error()) {
			f.Errorf("reached the end = %t with the stuck reasons %q, expected a wait", f.Relay.ReachedEnd(), reasons)
		}
		writer.isRecoveryFailing.Store(false)
		kafkatest.RequireNoError(f, f.Wait())
	})
}
