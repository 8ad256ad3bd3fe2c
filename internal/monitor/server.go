package monitor

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/pprof"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
)

//go:embed page
var pageFiles embed.FS

func (m *Monitor) serveHTTP(ctx context.Context, listener net.Listener) {
	errorLog, _ := zap.NewStdLogAt(m.log, zap.DebugLevel) // fails only for an unknown level
	server := &http.Server{
		Handler:           m.newHandler(),
		ErrorLog:          errorLog,
		MaxHeaderBytes:    64 << 10,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       10 * time.Second,
		WriteTimeout:      30 * time.Second,
		IdleTimeout:       2 * time.Minute,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		m.log.Error("the HTTP server for the status page and metrics has failed", zap.Error(err))
	}
}

func (m *Monitor) newHandler() http.Handler {
	files, _ := fs.Sub(pageFiles, "page") // fails only for an invalid path
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	// Compression is off because a gzip writer takes 1 MB of memory_limit, and a zstd writer several.
	metricsOptions := promhttp.HandlerOpts{MaxRequestsInFlight: 8, DisableCompression: true}
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, metricsOptions))
	mux.HandleFunc("GET /stats", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, m.buildReport()) })
	mux.HandleFunc("GET /summary", func(w http.ResponseWriter, request *http.Request) {
		writeJSON(w, m.buildSummary(request.URL.Query().Get("topic")))
	})
	mux.HandleFunc("GET /history", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, m.history.copySamples().buildChartSeries())
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		writeProbe(w, m.source.Health().LivenessError)
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		health := m.source.Health()
		writeProbe(w, strings.Join(health.ReadinessErrors(), "\n"))
		for _, reason := range health.PausedReasons {
			_, _ = io.WriteString(w, reason+"\n")
		}
		if health.ReloadProblem != "" {
			_, _ = io.WriteString(w, health.ReloadProblem+"\n")
		}
	})
	if m.config.HTTP.Profiling {
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-cache")
		mux.ServeHTTP(w, request)
	})
}

func writeJSON[T any](w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // fails only if the client has disconnected
}

// writeProbe responds 503 with failure as the body, or 200 if failure is empty.
func writeProbe(w http.ResponseWriter, failure string) {
	if failure != "" {
		http.Error(w, failure, http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}
