// Package reload decides when a running relay gets new settings: it watches the settings file and the files of hash
// secrets, validates them, and keeps the state that monitoring shows. Package relay makes the switch.
package reload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

const (
	pollInterval = 250 * time.Millisecond
	// stableDuration is how long all files must be unchanged before they are used.
	stableDuration = time.Second
	// retryInterval applies after a failure, whose cause may be in a cluster or in a file that is not watched.
	retryInterval = time.Minute
)

var errStopsAtEnd = errors.New("a hash secret cannot change in a run with stop_at_end or source.until; start a new run")

// ReplaceFunc switches the relay to validated settings, or leaves it as it is and returns an error.
// It calls onWait while it is delayed.
type ReplaceFunc func(ctx context.Context, onWait func(cause error)) error

// Options are the dependencies of a [Reloader].
type Options struct {
	// Validate completes the validation of cfg without the network. It returns errs too, if there are any.
	Validate func(cfg config.Config, errs config.ValidationErrors) (ReplaceFunc, error)
	// HasPausedPartitions makes SIGHUP replace the relay even if nothing has changed, which retries their bad records.
	HasPausedPartitions func() bool
	// Requests receives SIGHUP.
	Requests <-chan os.Signal
	Version  string
	Log      *zap.Logger
}

// Reloader runs reloads one at a time. Status is safe for concurrent use.
type Reloader struct {
	options Options
	watcher watcher
	running candidate

	mutex  sync.Mutex
	status status.Reload
}

// New logs the summary of cfg, the settings with which the relay starts.
func New(cfg config.Config, options Options) *Reloader {
	r := &Reloader{options: options, running: newCandidate(cfg), watcher: watcher{files: make(map[string]fileVersion)}}
	r.watcher.setPaths(r.running.listPaths()) // so the first attempt finds any change since cfg was read
	r.status = status.Reload{State: status.ReloadCurrent, Fingerprint: r.running.input.Compute()}
	options.Log.Info(logevent.RelayStarting, listSummaryFields(&cfg, options.Version, r.status.Fingerprint)...)
	return r
}

// Status returns the state of the latest reload.
func (r *Reloader) Status() status.Reload {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.status
}

func (r *Reloader) updateStatus(update func(*status.Reload)) (previous status.Reload) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	previous = r.status
	update(&r.status)
	return previous
}

// Run returns once ctx has ended and no reload is in progress.
func (r *Reloader) Run(ctx context.Context) {
	isRequested := false
	attemptedAt := time.Now()
	for ticks := time.Tick(pollInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-r.options.Requests:
			isRequested = true
			r.watcher.poll()
			r.watcher.markComplete()
		case <-ticks:
		}
		isRetryDue := r.Status().State != status.ReloadCurrent && time.Since(attemptedAt) >= retryInterval
		isDue := r.watcher.poll() || isRequested || isRetryDue
		if !isDue || time.Since(r.watcher.changedAt) < stableDuration {
			continue
		}
		r.watcher.hasChanged = false
		err := r.attemptReload(ctx, isRequested)
		if errors.Is(err, context.Canceled) || err != nil && ctx.Err() != nil {
			continue
		}
		if err != nil {
			r.recordFailure(err, isRequested)
		}
		isRequested = false
		attemptedAt = time.Now()
	}
}

// attemptReload returns context.Canceled if a file changes before the switch.
func (r *Reloader) attemptReload(ctx context.Context, isRequested bool) error {
	file := r.running.config.SettingsFile()
	version, isWatched := r.watcher.files[file.Path]
	switch {
	case !isWatched || errors.Is(version.err, errNotRegular): // a pipe can be read only once
		version.text = file.Text
	case version.err != nil:
		return fmt.Errorf("the file %s %w", file.Path, version.err)
	}
	cfg, errs := r.running.config.Reload(version.text)
	next := newCandidate(cfg)
	r.watcher.setPaths(append(r.running.listPaths(), next.listPaths()...))
	changedKeys := r.running.listChangedKeys(&next)
	retriesRecords := isRequested && !cfg.StopAtEnd && r.options.HasPausedPartitions()
	if len(errs) == 0 && len(changedKeys) == 0 && !retriesRecords {
		r.recordUnchanged(next, isRequested)
		return nil
	}
	replace, err := r.options.Validate(cfg, errs)
	if r.watcher.poll() { // the steps and the fingerprint may have read different secrets
		return context.Canceled
	}
	if err = cmp.Or(err, r.running.checkComplete(&next, r.watcher.files)); err != nil {
		return err
	}
	if cfg.StopAtEnd {
		return errStopsAtEnd
	}
	newFingerprint := next.input.Compute()
	if err := r.replaceUnlessChanged(ctx, replace); err != nil {
		return err
	}
	r.running = next
	r.updateStatus(func(s *status.Reload) {
		s.State, s.Error, s.Fingerprint = status.ReloadCurrent, "", newFingerprint
		s.AppliedCount++
		s.AppliedAt = time.Now()
	})
	summary := listSummaryFields(&cfg, r.options.Version, newFingerprint)
	r.options.Log.Info(logevent.ReloadApplied, append(summary, zap.Strings("changed", changedKeys))...)
	return nil
}

// replaceUnlessChanged keeps polling, so that a corrected file supersedes a reload that is waiting.
func (r *Reloader) replaceUnlessChanged(ctx context.Context, replace ReplaceFunc) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	result := make(chan error)
	go func() { result <- replace(ctx, r.recordWait) }()
	for ticks := time.Tick(pollInterval); ; {
		select {
		case err := <-result:
			if err != nil && ctx.Err() != nil {
				return context.Canceled
			}
			return err
		case <-ticks:
			if r.watcher.poll() {
				cancel()
			}
		}
	}
}

func (r *Reloader) recordUnchanged(next candidate, isRequested bool) {
	r.running = next // its formatting may differ
	previous := r.updateStatus(func(s *status.Reload) { s.State, s.Error = status.ReloadCurrent, "" })
	if isRequested || previous.State != status.ReloadCurrent {
		r.options.Log.Info(logevent.ReloadUnchanged)
	}
}

func (r *Reloader) recordWait(cause error) {
	previous := r.updateStatus(func(s *status.Reload) { s.State, s.Error = status.ReloadPending, cause.Error() })
	if previous.State != status.ReloadPending {
		r.options.Log.Warn(logevent.ReloadPending, zap.Error(cause))
	}
}

// recordFailure neither logs nor counts a retry that fails in the same way.
func (r *Reloader) recordFailure(err error, isRequested bool) {
	previous := r.Status()
	if !isRequested && previous.State == status.ReloadFailed && previous.Error == err.Error() {
		return
	}
	r.updateStatus(func(s *status.Reload) {
		s.State, s.Error = status.ReloadFailed, err.Error()
		s.FailedCount++
	})
	r.options.Log.Error(logevent.ReloadFailed, zap.Error(err))
}
