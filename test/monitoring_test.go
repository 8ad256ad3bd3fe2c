package test

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

func (f *fixture) measureTopic(cluster *kafkatest.Cluster, topic string) (records, bytes float64) {
	f.requireNoError(cluster.ConsumeRecords(f.newContext(), topic, func(record *kgo.Record) {
		if strings.HasSuffix(topic, ".dead") {
			record, _ = history.DecodeDeadLetter(record)
		}
		records++
		bytes += float64(len(record.Key) + len(record.Value))
		for _, header := range record.Headers {
			bytes += float64(len(header.Key) + len(header.Value))
		}
	}))
	return records, bytes
}

func TestCountersReconcileWithTheTopics(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		const records = 6000
		var debug float64
		for id, record := range f.createSourceWithEvents(3, records) {
			if strings.Contains(string(record.Value), `"level":"debug"`) && id/3%100 != 0 {
				debug++
			}
		}
		relay := f.startRelay(settings{
			"transforms":        `[{fault: {every: 100}}, {filter: 'value.level != "debug"'}, {remove: no.such.field}, {split: tags}]`,
			"dead_letter.topic": f.topic + ".dead",
		})
		f.waitForZeroLag()
		read, readBytes := f.measureTopic(f.source, f.topic)
		deadLettered, deadBytes := f.measureTopic(f.source, f.topic+".dead")
		written, writtenBytes := f.measureTopic(f.destination, f.topic)
		metric := relay.scrapeMetrics()
		relayed := records - deadLettered - debug
		reason := map[string]string{"confluent": "client", "franz": "steps"}[f.client]
		for name, expected := range map[string]float64{
			"read_records_total": read, "read_bytes_total": readBytes, "filtered_records_total": debug,
			"relayed_records_total":       relayed,
			"dead_lettered_records_total": deadLettered, "dead_lettered_bytes_total": deadBytes,
			"failed_records_total":       60,
			"acknowledged_records_total": written, "acknowledged_bytes_total": writtenBytes,
			"producer_acknowledged_records_total": 2 * relayed,
			"relayed_bytes_total":                 readBytes - deadBytes - metric("filtered_bytes_total"),
			"in_flight_records":                   0,
			"in_flight_bytes":                     0,
			"end_to_end_latency_seconds_count":    read, "transit_seconds_count": read, "lag_records": 0,
			"lag_seconds": 0, "partitions": 3,
			`step_dropped_records_total{position="1`: deadLettered,
			`step_matched_records_total{position="1`: read - deadLettered,
			`step_seen_records_total{position="2`:    read - deadLettered,
			`step_dropped_records_total{position="2`: debug,
			`step_matched_records_total{position="2`: relayed,
			`step_matched_records_total{position="3`: 0, `step_matched_records_total{position="4`: relayed,
			`rebalances_total{event="assigned`:          1,
			`reencoded_records_total{reason="` + reason: read, `forwarding_eligible{reason="` + reason: 0,
			"forwarded_records_total": 0,
		} {
			actual := metric(name)
			if actual != expected {
				f.Errorf("%s = %v, expected %v", name, actual, expected)
			}
		}
		if metric(`step_seconds_total{position="1`) <= 0 || metric(`step_seconds_total{position="2`) <= 0 {
			f.Error("step_seconds_total is 0 for a step")
		}

		var stats struct {
			Sources struct {
				Total map[string]struct{ Records float64 }
			}
			Queues, Sinks struct{ Producers []struct{} }
		}
		_, body := relay.fetchPath("/stats")
		f.requireNoError(json.Unmarshal([]byte(body), &stats))
		for name, amount := range stats.Sources.Total {
			expected := metric(name + "_records_total")
			if amount.Records != expected {
				f.Errorf("/stats has %v %s, expected %v", amount.Records, name, expected)
			}
		}
		if len(stats.Sources.Total) != 9 || len(stats.Queues.Producers) != 4 || len(stats.Sinks.Producers) != 4 {
			f.Errorf("/stats = %s", body)
		}
	})
}

func TestOutageFailsReadinessButNotLivenessWhileLagGrows(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		const records = 40_000 // more than memory_limit holds, so that fetching stops
		stream := f.createSourceWithStream(history.Stream{Partitions: 1, RandomPadding: 500}, 0)
		source := f.useProxy("source")
		destination := f.useProxy("destination")
		f.settings["memory_limit"] = "96MiB"
		f.settings["drain_timeout"] = "1s"
		relay := f.startRelay(nil).waitForOutput(logevent.PartitionsAssigned)
		spare := f.startRelay(settings{"source.brokers": f.source.Address, "drain_timeout": "25s"}) // it must exit 0
		spare.waitForBottleneck("none", logevent.Standby)
		spare.waitForReadiness()
		spare.stopGracefully()

		relay.waitForOutput(logevent.RelayCaughtUp)
		destination.PauseTraffic()
		f.produce(stream.Records(0, records))
		relay.waitForResponse("/readyz",
			http.StatusServiceUnavailable, destination.Address+" "+logevent.NotAcknowledging)
		relay.waitForResponse("/readyz", http.StatusServiceUnavailable, logevent.HeldPartitionList+f.topic)
		before := relay.scrapeMetrics()
		f.produce(stream.Records(records, records+500))
		f.waitUntil("the lag has grown", func() bool { return relay.scrapeMetrics()("lag_records") == records+500 })
		now := relay.scrapeMetrics()
		if now("read_records_total") != before("read_records_total") || now("read_records_total") >= records ||
			now("lag_seconds") <= before("lag_seconds") || now("stuck") != 1 ||
			now("abandoned_records_total") == 0 || now("buffer_fill_ratio") >= 1 { // a held partition frees its memory
			f.Errorf("read_records_total was %v and then %v, and lag_seconds %v and then %v",
				before("read_records_total"), now("read_records_total"), before("lag_seconds"), now("lag_seconds"))
		}

		source.RejectConnections()
		// over ten drain_timeouts have elapsed by now
		relay.waitForResponse("/readyz", http.StatusServiceUnavailable, source.Address)
		relay.waitForBottleneck("stuck", "source", "destination")
		relay.waitForResponse("/stats", http.StatusOK, `"lag_known":false`)
		status, body := relay.fetchPath("/healthz")
		if status != http.StatusOK {
			f.Errorf("/healthz returns %q in an outage", body)
		}
		relay.waitForOutput(logevent.RelayBehind)
		source.ClearFaults()
		destination.ClearFaults()
		relay.waitForReadiness()
	})
}

func TestOnlyAStepThatHangsFailsLiveness(t *testing.T) {
	f := newFixture(t, "franz")
	f.createSourceWithStream(history.Stream{Partitions: 1}, 1000)
	f.settings["drain_timeout"] = "1s"
	f.settings["destination.shared"] = "true"
	slow := f.startRelay(settings{"transforms": "[{slow: {each: 500ms}}]", "source.group": f.topic + ".slow"}).
		waitForOutput(logevent.PartitionsAssigned)
	hung := f.startRelay(settings{"transforms": "[{slow: {each: 1h}}]"})
	hung.waitForResponse("/healthz", http.StatusServiceUnavailable, "step 1 (slow)")
	status, body := slow.fetchPath("/healthz")
	if status != http.StatusOK {
		f.Errorf("/healthz returns %q for a slow step", body)
	}
}

func TestInjectedBottleneckIsIdentified(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		partitions int32
		slowSide   string
		settings   settings
		stage      string
		advice     []string
	}{
		"destination": {
			8, "destination",
			settings{"destination.producers": "4"},
			"destination",
			[]string{"destination.producers", " 8"},
		},
		"transactions": {
			1, "destination", settings{"guarantee": "exactly_once"}, "destination", []string{"exactly_once"},
		},
		"one partition": {1, "destination", nil, "destination", []string{"1 of 4", "ordering"}},
		"source":        {8, "source", nil, "source", []string{"source.readers", " 2"}},
		"step": {
			8, "",
			settings{"transforms": "[jitter, {slow: {each: 1ms}}]", "workers": "2"},
			"steps",
			[]string{"step 2 (slow)", "workers", " 4."},
		},
		"rate": {8, "", settings{"rate_limit": "100/s"}, "source", []string{"rate_limit"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "franz")
			f.binary = shared.stockBinary
			if test.settings["transforms"] != "" {
				f.binary = shared.testBinary
			}
			f.createSourceWithStream(history.Stream{Partitions: test.partitions, RandomPadding: 1000}, 100_000)
			if test.slowSide != "" {
				f.useProxy(test.slowSide).SetLatency(150 * time.Millisecond)
			}
			f.startRelay(test.settings).waitForBottleneck(test.stage, test.advice...)
		})
	}
}

func TestServerIsReadOnlyAndProfilesOnlyOnRequest(t *testing.T) {
	f := newFixture(t, "franz")
	f.createSourceWithStream(history.Stream{Partitions: 1}, 0)
	standard := f.startRelay(nil)
	profiled := f.startRelay(settings{"http.profiling": "true"})
	status, _ := standard.fetchPath("/debug/pprof/goroutine")
	if status != http.StatusNotFound {
		f.Errorf("the profiler returns %d by default", status)
	}
	profiled.waitForResponse("/debug/pprof/goroutine?debug=1", http.StatusOK, "goroutine profile")
	request, err := http.NewRequestWithContext(f.Context(),
		http.MethodPost, "http://"+standard.waitForHTTPAddress()+"/stats", nil)
	f.requireNoError(err)
	response, err := http.DefaultClient.Do(request)
	f.requireNoError(err)
	f.requireNoError(response.Body.Close())
	if response.StatusCode != http.StatusMethodNotAllowed {
		f.Errorf("POST returns %d", response.StatusCode)
	}
	f.startRelay(settings{"http.address": standard.waitForHTTPAddress()}).
		assertExitCode(2).
		waitForOutput("RELAY_HTTP_ADDRESS", syscall.EADDRINUSE.Error())
}

func TestMetricsReachARealCarbonServer(t *testing.T) {
	f := newFixture(t, "franz")
	kafkatest.RequirePrograms(f, "carbon-cache", "whisper-fetch")
	address, err := kafkatest.FindFreeAddress(f.Context())
	f.requireNoError(err)
	directory := f.TempDir()
	f.writeFile(filepath.Join(directory, "storage-schemas.conf"), "[all]\npattern = .*\nretentions = 1s:10m\n")
	configuration := f.writeFile(filepath.Join(directory, "carbon.conf"), strings.Join([]string{
		"[cache]",
		"STORAGE_DIR = " + directory,
		"LOCAL_DATA_DIR = " + directory,
		"CONF_DIR = " + directory,
		"LOG_DIR = " + directory,
		"PID_DIR = " + directory,
		"LINE_RECEIVER_INTERFACE = 127.0.0.1",
		"LINE_RECEIVER_PORT = " + strings.Split(address, ":")[1],
		"PICKLE_RECEIVER_PORT = 0",
		"CACHE_QUERY_INTERFACE = 127.0.0.1",
		"CACHE_QUERY_PORT = 0",
		"ENABLE_TAGS = False",
		"MAX_CREATES_PER_MINUTE = inf",
		"MAX_UPDATES_PER_SECOND = inf",
	}, "\n"))
	f.createSourceWithStream(history.Stream{Partitions: 2}, 1234)
	f.startRelay(settings{"graphite.address": address, "graphite.prefix": "eu.{host}", "graphite.interval": "1s"}).
		waitForOutput(logevent.GraphitePushFailed)
	f.startProgram("carbon-cache", "--config", configuration, "--debug", "start")

	for metric, expected := range map[string]string{
		"kafka_relay_acknowledged_records_total":      "\t1234.0",
		"kafka_relay_forwarding_eligible/reason/none": "\t1.0",
	} {
		f.waitUntil("carbon has stored "+metric, func() bool {
			files, _ := filepath.Glob(filepath.Join(directory, "eu", "*", metric, "topic", f.topic+".wsp"))
			if len(files) != 1 {
				return false
			}
			fetch := f.startProgram("whisper-fetch", files[0])
			_, err := fetch.Wait(f.newContext())
			return err == nil && strings.Contains(fetch.Output(), expected)
		})
	}
}
