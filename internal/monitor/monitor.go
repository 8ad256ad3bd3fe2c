// Package monitor serves a relay's status page, metrics and probes, and pushes the metrics to Graphite.
// It reads only snapshots, so it cannot slow or block the record path.
package monitor

import (
	"cmp"
	"context"
	"net"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// StatusSource provides the snapshots of a relay. Its methods must be safe for concurrent use.
type StatusSource interface {
	Stats() status.Snapshot
	Health() status.Health
}

// Monitor runs the HTTP server, the sampler, the step log and the Graphite pusher until Close.
type Monitor struct {
	config   config.Config
	source   StatusSource
	errorLog *ErrorLog
	log      *zap.Logger
	registry *prometheus.Registry
	history  history
	address  string

	cancel     context.CancelFunc
	goroutines sync.WaitGroup
}

// Start starts a Monitor. It returns [config.ValidationErrors] if it cannot listen on an http.address that the user
// set. For the default address it only logs a warning, so that a second relay can run on the same host.
func Start(cfg config.Config, source StatusSource, errorLog *ErrorLog, log *zap.Logger) (*Monitor, error) {
	ctx, cancel := context.WithCancel(context.Background())
	m := &Monitor{
		config: cfg, source: source, errorLog: errorLog, log: log, registry: newRegistry(cfg, source), cancel: cancel,
	}
	m.history.addSample(source.Stats())
	if cfg.HTTP.Address != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cfg.HTTP.Address)
		switch {
		case err == nil:
			m.address = listener.Addr().String()
			m.goroutines.Go(func() { m.serveHTTP(ctx, listener) })
			log.Info(logevent.HTTPServerStarted, zap.String("address", m.address))
		case cfg.IsSet("http.address"):
			cancel()
			var errs config.ValidationErrors
			errs.Add(&cfg, "http.address", "cannot be used ("+err.Error()+"); set another address, or off")
			return nil, errs
		default:
			log.Warn("running without a status page or metrics; set RELAY_HTTP_ADDRESS to a free address, or to off",
				zap.Error(err))
		}
	}
	m.goroutines.Go(func() { m.runSampler(ctx) })
	m.goroutines.Go(func() { m.runStepLogger(ctx) })
	if cfg.Graphite.Address != "" {
		m.goroutines.Go(func() { m.runGraphitePusher(ctx) })
	}
	return m, nil
}

// resolveConfig returns the settings that were running at stats. After a reload they differ from m.config.
func (m *Monitor) resolveConfig(stats status.Snapshot) config.Config {
	return *cmp.Or(stats.Config, &m.config)
}

// Address returns the listen address of the HTTP server, or "" if there is no server.
func (m *Monitor) Address() string { return m.address }

// Close stops the Monitor. It waits up to finalPushTimeout for the last push to Graphite.
func (m *Monitor) Close() {
	m.cancel()
	m.goroutines.Wait()
}
