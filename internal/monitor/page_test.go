package monitor

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/browser"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

const (
	longTopic       = "prod.eu-central-1.checkout.payments.authorization-events.v2"
	longDestination = "analytics_warehouse_eu_central_1_primary"
	markup          = "<img src=x onerror=alert(1)>"
	clientError     = "dial tcp 10.0.0.7:9092: connect: connection refused"
)

// newPageRelay returns a relay with 48 partitions, and long names everywhere.
func newPageRelay(t *testing.T) *simulatedRelay {
	t.Helper()
	r := newSimulatedRelay(16, "clicks", "prod.eu-central-1.checkout.orders.v1", longTopic)
	r.config.Source.Group = "checkout-relay"
	r.config.Source.Brokers = []string{"b-1.checkout.kafka.eu-central-1.example.com:9096", "b-2.example.com:9096"}
	r.stats.Reload = status.Reload{State: status.ReloadCurrent, Fingerprint: "3f9a1c07be52"}
	r.stats.Destinations = nil
	for _, name := range []string{longDestination, "archive"} {
		settings := config.Destination{Name: name, Producers: 4}
		settings.Side = config.Side("destinations." + name)
		settings.Brokers = []string{"b-1." + name + ".example.com:9096"}
		r.addDestination(&settings)
		r.stats.Routes = append(r.stats.Routes, status.Route{To: name, Matched: 140_000})
	}
	r.stats.Steps = newPlan(t, `
- filter: value.level != "debug"
- hash: {fields: [user.email, customer.billing_address.contact.phone_number], secret: made-up}
- cast: {fields: page, to: integer}`).Snapshots()
	for index := range r.stats.Steps {
		r.stats.Steps[index].Seen = 300_000
		r.stats.Steps[index].Matched = []int64{299_000, 300_000, 1000}[index]
		r.stats.Steps[index].Dropped = []int64{1000, 0, 63}[index]
		r.stats.Steps[index].Time = 200 * time.Millisecond
	}
	r.stats.Steps[2].Failed = 63
	r.stats.Steps[2].Position = "topics 2.1"
	r.stats.Steps[2].TopicMatch = `prod\..*\.payments\..*`
	return r
}

// pageFixture serves the page of a simulated relay through a proxy that can fail.
type pageFixture struct {
	url         string
	handler     atomic.Pointer[http.Handler]
	proxyStatus atomic.Int32 // unless it is 0, the proxy responds with it and with a JSON error
}

func (f *pageFixture) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	code := int(f.proxyStatus.Load())
	if code == 0 {
		(*f.handler.Load()).ServeHTTP(w, request)
		return
	}
	w.WriteHeader(code)
	_, _ = io.WriteString(w, `{"error":"no healthy upstream"}`)
}

// publishHistory serves the next seconds of r. It calls edit, if set, halfway.
// The page shows the warnings of the returned logger.
func (f *pageFixture) publishHistory(r *simulatedRelay, edit func()) *zap.Logger {
	const seconds = 60
	m := &Monitor{config: r.config, errorLog: new(ErrorLog)}
	startSecond := time.Now().Unix() - seconds
	var stats status.Snapshot
	for second := range seconds {
		if second == seconds/2 && edit != nil {
			edit()
		}
		stats = r.advanceOneSecond()
		m.history.addSample(stats)
		m.history.samples[second].time = time.Unix(startSecond+int64(second), 0)
	}
	m.source = fakeSource(func() status.Snapshot { return stats })
	f.handler.Store(new(m.newHandler()))
	return m.errorLog.WrapLogger(zap.NewNop())
}

func (f *pageFixture) loadPage(tab browser.Tab) {
	tab.Navigate(f.url)
	tab.WaitForScript(`document.querySelector("canvas") != null`)
}

// getText returns a script for the visible text of an element, with single spaces.
func getText(selector string) string {
	return fmt.Sprintf(`document.querySelector(%q)?.innerText.replace(/\s+/g, " ").trim()`, selector)
}

func containsText(selector, text string) string {
	return fmt.Sprintf("%s?.includes(%q)", getText(selector), text)
}

const listDownCards = `[...document.querySelectorAll(".card.down")].map(card => card.id)`

// If SCREENSHOTS names a directory, the test saves each state there at both widths.
func TestPageInChromium(t *testing.T) {
	tab := browser.Open(t)
	f := new(pageFixture)
	server := httptest.NewServer(f)
	defer server.Close()
	f.url = server.URL
	for _, test := range []struct {
		name string
		run  func(*testing.T, browser.Tab)
	}{
		{"states", f.testStates},
		{"steps, errors and charts", f.testDetails},
		{"files", f.testFiles},
		{"markup", f.testMarkup},
		{"5000 partitions", f.testManyPartitions},
		{"selection", f.testSelection},
		{"proxy error", f.testProxyError},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, tab.WithTest(t)) })
	}
}

func (f *pageFixture) testStates(t *testing.T, tab browser.Tab) {
	for name, test := range map[string]struct {
		edit     func(*simulatedRelay)
		expected map[string]string
	}{
		"healthy": {func(r *simulatedRelay) { r.inputRate = 2 }, map[string]string{
			getText("#state"): "Ready", listDownCards: "", containsText("header", "3f9a1c07be52"): "true",
			`[...document.querySelectorAll("#lag-rows .bar div")].every(bar => bar.offsetWidth <= 1)`: "true",
		}},
		"behind": {func(r *simulatedRelay) { r.stats.Partitions[41].Lag = 2_000_000 }, map[string]string{
			getText("#state"):                                    "Behind",
			getText("#lag-rows .name"):                           longTopic,
			containsText("#lag-rows .partition", "partition 9 "): "true",
		}},
		"source-down": {func(r *simulatedRelay) {
			r.isSourceDown = true
			r.stats.Partitions = nil
			reason := "the source cluster at b-1:9096 cannot be reached (" + clientError + ")"
			r.stats.Health.StuckReasons = []string{reason}
		}, map[string]string{
			listDownCards: "source", containsText("#source-totals", "Lag unknown"): "true",
			containsText("#advice", clientError): "false", containsText("#problems", clientError): "true",
		}},
		"destination-down": {func(r *simulatedRelay) { r.isDestinationDown = true }, map[string]string{
			getText("#state"): "Outage", listDownCards: "destination", containsText("#advice", longDestination): "true",
			containsText("#destination-rows li", longDestination+" down"): "true",
		}},
		"paused": {func(r *simulatedRelay) {
			r.stats.Partitions[35].Pause = &status.Pause{
				Reason: status.PausedAtBadRecord, Offset: 9_007_199_254, Since: time.Now(),
				Step: "step 3 (cast)", Cause: "page is text that is not a number",
			}
			for index := range 16 {
				r.stats.Partitions[index].Pause = &status.Pause{Reason: status.PausedBySetting}
			}
		}, map[string]string{
			getText("#state"): "Paused", getText("#pauses .record"): longTopic + "/3/9007199254",
			containsText("#pauses", "step 3 (cast): page is text"): "true",
			containsText("#pauses", "clicks[0-15]"):                "true",
		}},
		"reload-failed": {func(r *simulatedRelay) {
			r.stats.Reload.State = status.ReloadFailed
			r.stats.Reload.Error = "workers: must be a number\ntransforms: step 2 (hsh) is unknown"
			r.stats.Reload.AppliedAt = time.Now()
		}, map[string]string{getText("#state"): "Degraded", containsText("#reload-card", "step 2 (hsh)"): "true"}},
	} {
		t.Run(name, func(t *testing.T) {
			tab := tab.WithTest(t)
			r := newPageRelay(t)
			f.publishHistory(r, func() { test.edit(r) })
			f.loadPage(tab)
			for _, width := range []int64{390, 1280} {
				tab.SetWidth(width)
				tab.WaitForScript(fmt.Sprintf(`innerWidth == %d && document.documentElement.scrollWidth <= innerWidth &&
					document.querySelector(".uplot").offsetWidth == document.querySelector(".uplot").parentNode.clientWidth`,
					width))
				tab.AssertScripts(map[string]string{
					`[...document.querySelectorAll(".scroll")].some(list => list.scrollWidth > list.clientWidth)`: "false",
					// A name that wraps has at least 15 characters on an average line.
					`[...document.querySelectorAll(".name")].filter(name => name.offsetHeight > 30 &&
						name.textContent.length < 15 * Math.round(name.offsetHeight / 20)).map(name => name.textContent)`: "",
				})
				tab.SaveScreenshot(fmt.Sprint(name, "-", width))
			}
			tab.AssertScripts(test.expected)
		})
	}
}

func (f *pageFixture) testDetails(t *testing.T, tab browser.Tab) {
	r := newPageRelay(t)
	r.stats.GroupSync.Groups = []status.SyncedGroup{
		{Name: "billing", State: status.GroupSynced, Age: 2 * time.Second},
		{Name: "search", State: status.GroupFailing, Age: 3 * time.Minute, Problem: clientError},
	}
	log := f.publishHistory(r, nil)
	for _, recordCount := range []int{1200, 34} {
		log.Warn(logevent.BadRecordsDeadLettered, zap.Int("records", recordCount))
	}
	f.loadPage(tab)
	tab.AssertScripts(map[string]string{
		containsText("#step-rows", "1 filter 99.7% 1K 0 667 ns value.level"):       "true",
		containsText("#step-rows", "2 hash 100% 0 0 667 ns user.email, cust"):      "true",
		containsText("#step-rows", "payments\\..* 2.1 cast 0.3% 0 63 667 ns page"): "true",
		getText("#groups"):                       "search failing 3 min " + clientError + " billing synced 2 s",
		containsText("#errors", "1,234 records"): "true",
		getText("#throughput-chart .u-legend"):   "read written",
		getText("#ack-rate-chart .u-legend"):     longDestination + " archive",
	})
}

func (f *pageFixture) testFiles(_ *testing.T, tab browser.Tab) {
	r := newFileRelay()
	r.capacity = 0
	f.publishHistory(r, nil)
	f.loadPage(tab)
	tab.AssertScripts(map[string]string{
		containsText("#source", "Lag in bytes"): "true",
		containsText("#lag-rows", "bytes"):      "true",
		containsText("#lag-rows", tailedPath):   "true",
		containsText("#lag-rows", "unknown"):    "false",
		containsText("#lag-rows", "NaN"):        "false",
		getText("#lag-unit"):                    "bytes",
	})
}

func (f *pageFixture) testMarkup(t *testing.T, tab browser.Tab) {
	r := newPageRelay(t)
	r.config.Source.Group = markup
	r.config.Source.Brokers = []string{markup}
	r.stats.Destinations[0].Settings.Name = markup
	r.stats.Routes[0].To = markup
	r.stats.Steps[0].TopicMatch = markup
	r.stats.Steps[0].Fields = []string{markup}
	r.stats.Steps[0].UnknownFields = []string{markup}
	r.stats.Partitions[0].Topic = markup
	r.stats.Partitions[0].Pause = &status.Pause{Reason: status.PausedAtBadRecord, Cause: markup}
	r.stats.Forwarding = map[string]status.Forwarding{markup: {}}
	r.stats.GroupSync.Groups = []status.SyncedGroup{{Name: markup, State: status.GroupFailing, Problem: markup}}
	r.stats.Health.StuckReasons = []string{markup}
	r.stats.Reload = status.Reload{State: status.ReloadFailed, Error: markup}
	f.publishHistory(r, nil).Error(markup, zap.Error(errors.New(markup)))
	f.loadPage(tab)
	expected := map[string]string{`document.images.length`: "0"}
	for id := range strings.FieldsSeq(`identity problems pauses reload-card source step-rows route-rows pool destination
		lag-rows errors ack-rate-chart paths groups forwarding`) {
		expected[containsText("#"+id, markup)] = "true"
	}
	tab.AssertScripts(expected)
}

func newRelayWithManyTopics(topicCount int) *simulatedRelay {
	var topics []string
	forwarding := make(map[string]status.Forwarding)
	for index := range topicCount {
		topics = append(topics, fmt.Sprintf("tenant-%04d.events", index))
		forwarding[topics[index]] = status.Forwarding{}
	}
	r := newSimulatedRelay(5, topics...)
	r.stats.Forwarding = forwarding
	return r
}

func (f *pageFixture) testManyPartitions(_ *testing.T, tab browser.Tab) {
	r := newRelayWithManyTopics(1000)
	r.stats.Partitions[4321].Lag = 1_000_000
	f.publishHistory(r, nil)
	f.loadPage(tab)
	tab.SaveScreenshot("many-partitions")
	tab.AssertScripts(map[string]string{
		getText("#lag-rows .name"):                     "tenant-0864.events",
		`document.querySelectorAll("*").length < 4000`: "true",
		`performance.getEntriesByType("resource").filter(entry => entry.initiatorType == "fetch")
			.every(entry => entry.decodedBodySize < 64 << 10)`: "true",
	})
	tab.EvaluateScript(`document.getElementById("topic-filter").value = "T-0999"`)
	tab.WaitForScript(getText("#lag-rows .name") + ` == "tenant-0999.events"`)
}

func (f *pageFixture) testSelection(t *testing.T, tab browser.Tab) {
	r := newPageRelay(t)
	f.publishHistory(r, nil)
	f.loadPage(tab)
	tab.EvaluateScript(`getSelection().selectAllChildren(document.querySelector("#lag-rows .name"))`)
	selected := tab.EvaluateScript("getSelection()")
	r.stats.Partitions[41].Lag = 2_000_000 // which changes the order of the rows
	f.publishHistory(r, nil)
	tab.WaitForScript(getText("#state") + ` == "Behind"`)
	tab.AssertScripts(map[string]string{"getSelection()": selected, "getSelection().isCollapsed": "false"})
	tab.EvaluateScript("getSelection().removeAllRanges()")
	tab.WaitForScript(containsText("#lag-rows .name", longTopic))
}

func (f *pageFixture) testProxyError(t *testing.T, tab browser.Tab) {
	f.publishHistory(newPageRelay(t), nil)
	f.loadPage(tab)
	for _, code := range []int32{http.StatusBadGateway, http.StatusOK} {
		f.proxyStatus.Store(code)
		tab.WaitForScript(containsText("#problems", fmt.Sprint("status ", code)))
		tab.AssertScripts(map[string]string{getText("#state"): "Unreachable"})
	}
	f.proxyStatus.Store(0)
	tab.WaitForScript(getText("#state") + ` == "Ready"`)
}
