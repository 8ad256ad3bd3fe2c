// Package health decides from snapshots whether the relay is live and making progress. It makes no requests and changes
// no other component. It judges by progress alone, so it detects faults that no client reports, such as a frozen
// broker.
package health

import (
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/relay/internal/destination"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// repeatInterval is how often a problem that persists is logged.
const repeatInterval = time.Minute

// Watchdog keeps the conclusions from the latest snapshots. Health and IsStalled
// are safe for concurrent use; one goroutine at a time may call the other methods.
type Watchdog struct {
	config *config.Config
	log    *zap.Logger

	workers, readers livenessChecker
	previous         map[*inflight.Assignment]inflight.Progress
	startupLoggedAt  time.Time
	stuckLoggedAt    map[string]time.Time // by cause

	mutex   sync.Mutex
	health  status.Health
	stalled map[int]bool // by route target
}

// NewWatchdog returns a Watchdog that reports no problem.
func NewWatchdog(cfg *config.Config, log *zap.Logger) *Watchdog {
	return &Watchdog{
		config:  cfg,
		log:     log,
		workers: livenessChecker{timeout: 10 * cfg.DrainTimeout},
		readers: livenessChecker{timeout: readerTimeout},
	}
}

// Health returns the latest conclusions, without NotReadyReason. A permanent
// refreshErr counts at once, since it means that a topic is not being relayed.
func (w *Watchdog) Health(refreshErr error) status.Health {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	health := w.health
	if retry.IsPermanent(refreshErr) {
		health.StuckReasons = deduplicate(append(splitLines(refreshErr), health.StuckReasons...))
	}
	return health
}

// IsStalled reports whether a stuck partition is waiting for the route target.
func (w *Watchdog) IsStalled(targetIndex int) bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.stalled[targetIndex]
}

// SetStartupError reports why the relay cannot start yet, or nil. It logs a new cause, and an old one once a minute.
func (w *Watchdog) SetStartupError(err error) {
	reasons := splitLines(err)
	previous := w.swapStuckReasons(reasons, nil)
	if err != nil &&
		(time.Since(w.startupLoggedAt) > repeatInterval || !slices.EqualFunc(previous, reasons, isSameCause)) {
		w.startupLoggedAt = time.Now()
		w.log.Error(logevent.StartupBlocked, zap.Error(err))
	}
}

func (w *Watchdog) swapStuckReasons(reasons []string, stalled map[int]bool) (previous []string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	previous = w.health.StuckReasons
	w.health.StuckReasons = reasons
	w.stalled = stalled
	return previous
}

// CheckThrottling publishes the sides whose quotas delay the relay, and logs each when it begins to.
func (w *Watchdog) CheckThrottling(sourceThrottled bool, targets []destination.Status) {
	var sides []string
	if sourceThrottled {
		sides = append(sides, w.config.Source.Side.String())
	}
	for _, target := range targets {
		for _, endpoint := range target.Endpoints {
			if endpoint.Throttled {
				sides = append(sides, endpoint.Settings.Side.String())
			}
		}
	}
	for _, side := range sides {
		if !slices.Contains(w.health.ThrottledBy, side) {
			w.log.Warn(logevent.QuotaThrottling, zap.String("side", side))
		}
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.health.ThrottledBy = sides
}

func splitLines(err error) []string {
	if err == nil {
		return nil
	}
	return strings.Split(err.Error(), "\n")
}

// deduplicate sorts reasons, and keeps one for each cause.
func deduplicate(reasons []string) []string {
	slices.Sort(reasons)
	return slices.CompactFunc(reasons, isSameCause)
}

// isSameCause ignores trailing details in parentheses, which differ between attempts.
func isSameCause(a, b string) bool { return trimDetails(a) == trimDetails(b) }

func trimDetails(reason string) string {
	if strings.HasSuffix(reason, ")") {
		reason, _, _ = strings.Cut(reason, " (")
	}
	return reason
}
