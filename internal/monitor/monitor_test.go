package monitor

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fakeSource is a StatusSource whose snapshot the test supplies.
type fakeSource func() status.Snapshot

func (f fakeSource) Stats() status.Snapshot { return f() }
func (f fakeSource) Health() status.Health  { return f().Health }

// startMonitor starts a Monitor on a loopback port, for a relay whose snapshot is always stats.
func startMonitor(t *testing.T, stats status.Snapshot) *Monitor {
	t.Helper()
	cfg := config.Default()
	cfg.HTTP.Address = "127.0.0.1:0"
	monitor, err := Start(cfg, fakeSource(func() status.Snapshot { return stats }), new(ErrorLog), zap.NewNop())
	kafkatest.RequireNoError(t, err)
	t.Cleanup(monitor.Close)
	return monitor
}

func requestPath(t *testing.T, monitor *Monitor, path string) *httptest.ResponseRecorder {
	t.Helper()
	response := httptest.NewRecorder()
	monitor.newHandler().ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
	return response
}

func TestProbesReflectHealth(t *testing.T) {
	const ok = http.StatusOK
	const unavailable = http.StatusServiceUnavailable
	for _, test := range []struct {
		health   status.Health
		expected [2]int // from /healthz and /readyz
	}{
		{status.Health{}, [2]int{ok, ok}},
		{status.Health{NotReadyReason: "a"}, [2]int{ok, unavailable}},
		{status.Health{StuckReasons: []string{"a"}}, [2]int{ok, unavailable}},
		{status.Health{LivenessError: "a"}, [2]int{unavailable, unavailable}},
	} {
		monitor := startMonitor(t, status.Snapshot{Health: test.health})
		actual := [2]int{requestPath(t, monitor, "/healthz").Code, requestPath(t, monitor, "/readyz").Code}
		if actual != test.expected {
			t.Errorf("%+v: status codes = %v, expected %v", test.health, actual, test.expected)
		}
	}
}

func TestStatsAndMetricsReportTheSnapshot(t *testing.T) {
	monitor := startMonitor(t, status.Snapshot{
		Topics:      map[string]status.Counts{"orders": {Skipped: status.RecordTotals{Records: 2, Bytes: 30}}},
		BufferLimit: 1000,
		LossCount:   4,
		MemoryWait:  5 * time.Second,
		Routes:      []status.Route{{To: "main", Matched: 6}},
		Steps: []step.Snapshot{{
			UnmatchedPaths: []string{"emial"},
			WhenNeverTrue:  true,
			UnknownFields:  []string{"ssn"},
			Table:          step.TableStatus{Version: 1, RowCount: 2, ReloadError: "e"},
		}},
		Destinations: []status.Destination{{
			Settings:          &config.Destination{Name: "main"},
			DestinationHealth: status.DestinationHealth{Up: true, FailureCount: 7, LastError: "e"},
			Producers:         []status.Producer{{}, {RetainedBytes: 125}},
			Sizing:            status.PoolSizing{MaxSize: 16},
		}},
	})
	for path, fragments := range map[string][]string{
		"/stats": {
			`"skipped":{"records":2,"bytes":30}`, `"lost":4`, `"memory":5`, `"routes":[{"to":"main","matched":6}]`,
			`"unmatched_paths":["emial"],"when_never_true":true,"unknown_fields":["ssn"]`,
			`"table":{"version":1,"rows":2,"reload_error":"e"}`, `"partitions":[]`, `"errors":[]`,
			`"up":true,"active":false,"failures":7,"problem":"e"`, `{"bytes":0,"fill":0.25}`,
			`"producers":2,"max_producers":16`,
		},
		"/metrics": {
			`kafka_relay_skipped_records_total{topic="orders"} 2`,
			`kafka_relay_skipped_bytes_total{topic="orders"} 30`,
			`kafka_relay_rebalances_total{event="lost"} 4`,
			`kafka_relay_reader_wait_seconds_total{reason="memory"} 5`,
			`kafka_relay_route_matched_records_total{route="1",to="main"} 6`,
			`kafka_relay_destination_failures_total{destination="main"} 7`,
			`kafka_relay_producers{destination="main"} 2`, `kafka_relay_max_producers{destination="main"} 16`,
			`kafka_relay_producer_queue_fill_ratio{destination="main",producer="1"} 0.25`,
		},
	} {
		body := requestPath(t, monitor, path).Body.String()
		for _, fragment := range fragments {
			if !strings.Contains(body, fragment) {
				t.Errorf("%s lacks %s", path, fragment)
			}
		}
	}
	var history map[string]json.RawMessage
	kafkatest.RequireNoError(t, json.Unmarshal(requestPath(t, monitor, "/history").Body.Bytes(), &history))
	keys := slices.Sorted(maps.Keys(history))
	if !slices.Equal(keys, []string{"destinations", "drain", "fill", "intake", "lag", "time", "written"}) {
		t.Errorf("/history has the keys %q, which charts.js does not read", keys)
	}
}

func TestAddressInUseFailsOnlyIfTheUserSetIt(t *testing.T) {
	first := startMonitor(t, status.Snapshot{})
	cfg := config.Default()
	cfg.HTTP.Address = first.Address()
	second, err := Start(cfg, first.source, new(ErrorLog), zap.NewNop())
	kafkatest.RequireNoError(t, err)
	second.Close()

	t.Setenv("RELAY_HTTP_ADDRESS", first.Address())
	cfg, _ = config.Load("")
	_, err = Start(cfg, first.source, new(ErrorLog), zap.NewNop())
	errs, _ := errors.AsType[config.ValidationErrors](err)
	if len(errs) != 1 || errs[0].Key != "http.address" {
		t.Errorf("error = %v, expected one in http.address", err)
	}
}

func TestErrorLogAggregatesByMessageAndStep(t *testing.T) {
	var errorLog ErrorLog
	log := errorLog.WrapLogger(zap.NewNop())
	for i := range maxErrorEntries {
		log.Warn(strconv.Itoa(i))
	}
	log.Warn("m", zap.String("step", "a"), zap.Int("n", 1))
	log.Error("m", zap.String("step", "b"))
	log.With(zap.String("step", "a")).Warn("m", zap.Int("n", 2))
	log.Info("below the minimum level")

	entries := errorLog.listEntries()
	if len(entries) != maxErrorEntries || entries[0].Count != 2 || entries[0].Details != "step: a, n: 2" ||
		entries[1].Details != "step: b" || entries[maxErrorEntries-1].Message != "2" {
		t.Errorf("entries = %+v", entries)
	}
}

func TestErrorLogCountsRecordsAndCutsNoNumber(t *testing.T) {
	var errorLog ErrorLog
	log := errorLog.WrapLogger(zap.NewNop())
	offsets := slices.Repeat([]int64{1234567}, 200)
	cause := errors.New(strings.Repeat("x", maxErrorFieldLength-3) + "1234567")
	for range 2 {
		log.Warn("m", zap.Int("records", 5))
		log.Warn(logevent.BadRecordsSkipped,
			zap.Strings("among_them", nil), zap.Int("records", 200), zap.Int64s("offsets", offsets), zap.Error(cause))
	}
	entries := errorLog.listEntries()
	details := entries[0].Details
	expectedNumbers := "200 " + strings.Repeat("1234567 ", maxErrorListLength) + "190"
	if entries[0].RecordCount != 400 || entries[1].RecordCount != 0 || extractNumbers(details) != expectedNumbers ||
		!strings.HasPrefix(details, "error: ") || strings.Contains(details, "among_them") {
		t.Errorf("entries = %+v", entries)
	}
}
