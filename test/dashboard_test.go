package test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

func TestDashboardAlertsAndDocsMatchWhatPrometheusScrapes(t *testing.T) {
	const files = "../deploy/helm/kafka-relay/"
	f := newFixture(t, "franz")
	kafkatest.RequirePrograms(f, "prometheus", "promtool")
	defer f.startFeeding(f.createSourceWithStream(history.Stream{Partitions: 2}, 0))()
	f.commitOffsets(f.source, f.enableGroupSync(), kafkatest.Offsets{0: 0})
	relay := f.startRelay(settings{"transforms": "[jitter]", "destination.partitioning": "preserve"})
	relay.waitForOutput(logevent.GroupSynced)
	address, err := kafkatest.FindFreeAddress(f.Context())
	f.requireNoError(err)
	directory := f.TempDir()
	f.startProgram(
		"prometheus",
		"--web.listen-address="+address,
		"--storage.tsdb.path="+directory,
		"--config.file="+f.writeFile(
			filepath.Join(directory, "prometheus.yml"),
			fmt.Sprintf("scrape_configs: [{job_name: relay, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]",
				relay.waitForHTTPAddress()),
		),
	)

	_, metrics := relay.fetchPath("/metrics")
	lint := exec.CommandContext(f.Context(), "promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(metrics)
	if output, err := lint.CombinedOutput(); err != nil {
		f.Errorf("the metrics break Prometheus's conventions: %s", output)
	}
	documentation := f.readFile("../docs/monitoring.md")
	for _, name := range regexp.MustCompile(`# TYPE kafka_relay_(\w+)`).FindAllStringSubmatch(metrics, -1) {
		if !strings.Contains(documentation, "`"+strings.Replace(name[1], "_bytes_total", "_records_total", 1)+"`") {
			f.Errorf("docs/monitoring.md lacks %s", name[1])
		}
	}

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	f.requireNoError(json.Unmarshal([]byte(f.readFile(files+"files/dashboard.json")), &dashboard))
	selectors := regexp.MustCompile(`kafka_relay_\w+(\{job[^}]*\})?`)
	queries := selectors.FindAllString(
		f.readFile(
			files+"files/alerts.yaml",
		)+f.readFile(
			files+"templates/autoscaler.yaml",
		)+f.readFile(
			"../docs/operations.md",
		),
		-1,
	)
	forwardingQuery := regexp.MustCompile(`(?m)^sum by .*`).FindString(documentation)
	queries = append(queries, strings.ReplaceAll(forwardingQuery, "orders", f.topic))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries,
				strings.NewReplacer("$job", "relay", "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
	if len(queries) < 30 {
		f.Fatalf("only %d queries were found", len(queries))
	}
	for _, query := range queries {
		f.waitUntil(query+" has a result", func() bool {
			_, response, _ := f.fetchURL("http://" + address + "/api/v1/query?query=" + url.QueryEscape(query))
			return strings.Contains(response, `"value":[`) && !strings.Contains(response, "NaN")
		})
	}
}
