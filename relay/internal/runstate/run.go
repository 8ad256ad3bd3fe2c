// Package runstate holds what all components of one relay run share: the settings, the log, the counters,
// and the means to stop the run. It refers to no component.
package runstate

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/logthrottle"
)

// ProgressInterval is how often progress is sampled. Other waits that relate to health are derived from it.
const ProgressInterval = 5 * time.Second

// Run is safe for concurrent use.
type Run struct {
	Config   *config.Config
	Log      *zap.Logger
	Counters *Counters // shared with the runs that it replaces
	// RetryLog is Log for the warnings that every partition repeats during an outage.
	RetryLog *zap.Logger

	// Context ends when the run begins to stop. Deadline starts then, and bounds the drain.
	Context  context.Context //nolint:containedctx // it is the lifetime of the run
	Stop     context.CancelFunc
	Deadline Deadline
	// AbandonDrain ends a stopping run's wait for acknowledgements. It still commits what was acknowledged.
	AbandonDrain context.CancelFunc

	// RestartRequested requests a new generation of readers.
	RestartRequested Signal
	// RefreshRequested requests a metadata refresh before source.refresh_interval has elapsed.
	RefreshRequested Signal

	mutex sync.Mutex
	errs  []error
}

// New returns a Run that has not been stopped.
func New(cfg *config.Config, log *zap.Logger) *Run {
	run := &Run{Config: cfg, Log: log, RestartRequested: NewSignal(), RefreshRequested: NewSignal()}
	run.Counters = new(Counters)
	run.RetryLog = logthrottle.Wrap(log)
	run.Context, run.Stop = context.WithCancel(context.Background())
	run.Deadline, run.AbandonDrain = newDeadlineAfter(run.Context, cfg.DrainTimeout)
	return run
}

// IsStopping reports whether Context has ended.
func (r *Run) IsStopping() bool { return r.Context.Err() != nil }

// Fail records err and stops the run, unless err is nil. In-flight batches are still drained.
func (r *Run) Fail(err error) {
	if err == nil {
		return
	}
	r.mutex.Lock()
	r.errs = append(r.errs, err)
	r.mutex.Unlock()
	r.Stop()
}

// SetErrorIfNone records an error that is only a consequence of any other.
func (r *Run) SetErrorIfNone(err error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if len(r.errs) == 0 && err != nil {
		r.errs = []error{err}
	}
}

// Err joins the recorded errors.
func (r *Run) Err() error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return errors.Join(r.errs...)
}
