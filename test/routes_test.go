package test

import (
	"fmt"
	"iter"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// useDestinations replaces the single destination with routes and named destinations. destinations is a format for
// values.
func (f *fixture) useDestinations(routes, destinations string, values ...any) {
	delete(f.settings, "destination.brokers")
	f.settings["routes"] = routes
	f.settings["destinations"] = fmt.Sprintf(destinations, values...)
}

// generateNumberedRecords yields single-line records whose "dist" header cycles through kinds. Every fifth also has the
// header "uniq".
func generateNumberedRecords(first, end int, kinds ...string) iter.Seq[*kgo.Record] {
	return func(yield func(*kgo.Record) bool) {
		for id := first; id < end; id++ {
			record := &kgo.Record{
				Partition: int32(
					id % 4,
				),
				Value:     []byte(formatNumberedLine(id, true)),
				Timestamp: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC),
				Headers:   []kgo.RecordHeader{{Key: "dist", Value: []byte(kinds[id%len(kinds)])}},
			}
			if id%5 == 0 {
				record.Headers = append(record.Headers, kgo.RecordHeader{Key: "uniq", Value: []byte("1")})
			}
			if !yield(record) {
				return
			}
		}
	}
}

func formatNumberedLine(id int, withAddress bool) string {
	if withAddress {
		return fmt.Sprintf(`{"id":"%07d","user":{"ip":"192.0.2.1"}}`, id)
	}
	return fmt.Sprintf(`{"id":"%07d","user":{}}`, id)
}

func (f *fixture) consumeValues(cluster *kafkatest.Cluster, topic string) (values []string) {
	f.Helper()
	f.requireNoError(
		cluster.ConsumeRecords(
			f.newContext(),
			topic,
			func(record *kgo.Record) { values = append(values, string(record.Value)) },
		),
	)
	return values
}

func (f *fixture) readLines(path ...string) []string {
	f.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	f.requireNoError(err)
	return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
}

// assertLines checks that the distinct lines in actual are those of the expected ids. It returns the number of
// duplicates.
func (f *fixture) assertLines(
	description string, actual []string, end int, withAddress bool, isExpected func(id int) bool,
) int {
	f.Helper()
	var expected []string
	for id := range end {
		if isExpected(id) {
			expected = append(expected, formatNumberedLine(id, withAddress))
		}
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(actual)))
	if !slices.Equal(distinct, expected) {
		f.Errorf("%s has %d distinct records, which differ from the %d expected",
			description, len(distinct), len(expected))
	}
	return len(actual) - len(expected)
}

func TestTransportNetworkExampleLosesNothing(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		primary, err := kafkatest.StartCluster(f.Context(),
			kafkatest.Options{JavaFlags: []string{kafkatest.FastStartupJavaFlag}})
		f.requireNoError(err)
		defer primary.Close()
		root := f.TempDir()
		uniques := f.topic + ".uniques"
		written := 0
		delete(f.settings, "destination.brokers")
		example := settings{
			"config":                            "../examples/transport-network/relay.yaml",
			"source.session_timeout":            "6s",
			"destinations.counting.after":       "3s",
			"destinations.counting.max_backoff": "2s",
			"destinations.analytics.brokers":    f.destination.Address,
			"destinations.archive.file.root":    root,
			"destinations.main.brokers":         primary.Address,
			"destinations.main.topic":           uniques,
			"destinations.spare.brokers":        f.destination.Address,
			"destinations.spare.topic":          uniques,
		}
		produceMore := func() {
			f.produce(generateNumberedRecords(written, written+6000, "clicks", "views", "shop/orders"))
			written += 6000
		}
		f.createTopic(f.source, f.topic, 4, nil)
		relay := f.startRelay(example)
		produceMore()
		f.waitForZeroLag()

		primary.Brokers[0].Kill()
		produceMore()
		f.waitForZeroLag()
		scraped := relay.scrapeMetrics()
		if scraped(`destination_up{destination="main`) != 0 || scraped(`destination_active{destination="spare`) != 1 ||
			f.countArrived(uniques) < 1200 {
			f.Error("the spare has not taken over")
		}
		f.requireNoError(primary.Brokers[0].Start())
		f.requireNoError(primary.WaitUntilReady(f.Context())) // a JVM's start can exceed polling.Timeout
		// A broker that has just started can exceed counting.after with its first Produce, which is another failover.
		f.waitUntil("the primary stays active during a write", func() bool {
			const failures = `destination_failures_total{destination="main`
			before := relay.scrapeMetrics()
			if before(`destination_active{destination="main`) == 0 {
				return false
			}
			produceMore()
			f.waitForZeroLag()
			return relay.scrapeMetrics()(failures) == before(failures)
		})
		if !slices.Contains(f.consumeValues(primary, uniques), formatNumberedLine(written-5, false)) {
			f.Error("the records have not returned to the primary")
		}

		produceMore()
		relay.Kill()
		produceMore()
		f.startRelay(example)
		f.waitForZeroLag()
		f.assertLines(
			"the cluster",
			f.consumeValues(f.destination, f.topic),
			written,
			true,
			func(id int) bool { return id%3 == 0 },
		)
		for remainder, kind := range map[int]string{1: "views", 2: "shop/orders"} {
			// SIGKILL can truncate a line
			completeLines := slices.DeleteFunc(
				f.readLines(root, kind, "2027-01-01.log"),
				func(text string) bool { return len(text) < len(formatNumberedLine(0, true)) },
			)
			f.assertLines(kind, completeLines, written, true, func(id int) bool { return id%3 == remainder })
		}
		f.assertLines(
			"the pair",
			slices.Concat(f.consumeValues(primary, uniques), f.consumeValues(f.destination, uniques)),
			written,
			false,
			func(id int) bool { return id%5 == 0 },
		)
	})
}

func TestUnresponsiveDestinationBlocksCommitsAndIsReported(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		proxy := f.useProxy("destination")
		f.useDestinations("[{to: near}, {to: far}]",
			"{near: {brokers: %q, topic: '{topic}.near'}, far: {brokers: %q}}", f.destination.Address, proxy.Address)
		stream := f.createSourceWithStream(history.Stream{Partitions: 3}, 1000)
		f.startOffsetSampling()
		relay := f.startRelay(nil)
		f.waitForZeroLag()
		proxy.PauseTraffic()
		f.produce(stream.Records(1000, 2000))
		relay.waitForResponse("/readyz", http.StatusServiceUnavailable, "destination far")
		scraped := relay.scrapeMetrics()
		if f.fetchCommitted().Sum() != 1000 || scraped(`destination_up{destination="far`) != 0 ||
			scraped(`destination_up{destination="near`) != 1 {
			f.Errorf("%d records are committed, or destination_up is wrong", f.fetchCommitted().Sum())
		}
		proxy.ClearFaults()
		f.waitForZeroLag()
		matched := relay.scrapeMetrics()(`route_matched_records_total{route="2`)
		if matched != 2000 {
			f.Errorf("route 2 has matched %v", matched)
		}
		f.assertExactCopy(stream.NewVerifier(2000, nil))
		f.topic += ".near"
		f.stopSampling = nil
		f.assertExactCopy(stream.NewVerifier(2000, nil))
	})
}

func TestRecordWithoutARouteIsReplayedOnceItHasOne(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		const known = `{to: cluster, when: 'headers.dist == "clicks"'}, {drop: true, when: 'headers.dist == "noise"'}, {to: files, when: 'headers.dist == "views"'}`
		root := f.TempDir()
		f.useDestinations("["+known+"]",
			"{cluster: {brokers: %q}, files: {file: {root: %q, name: '{header.dist}'}}}", f.destination.Address, root)
		f.createTopic(f.source, f.topic, 4, nil)
		f.produce(generateNumberedRecords(0, 1000, "clicks", "noise", "views", "new", "clicks"))
		f.startRelay(nil, "check", "--connect").assertExitCode(0).waitForOutput("(drop)", "destination files:").
			waitForLine(f.topic, map[string]string{"confluent": "no: client", "franz": "no: routes"}[f.client])
		f.startRelay(nil, "preview").assertExitCode(1).waitForOutput("cluster", logevent.NoMatchingRoute)
		f.startRelay(nil).assertExitCode(1).waitForOutput(logevent.NoMatchingRoute)
		f.settings["dead_letter.topic"] = f.topic + ".dead"
		f.settings["dead_letter.cluster"] = "cluster"
		f.relayToEnd(nil)
		f.settings["routes"] = "[" + known + ", {to: files, otherwise: true}]"
		f.startRelay(nil, "replay", "--dry-run").assertExitCode(0)
		f.startRelay(nil, "replay").assertExitCode(0)
		duplicateCount := f.assertLines(
			"the cluster",
			f.consumeValues(f.destination, f.topic),
			1000,
			true,
			func(id int) bool { return id%5 == 0 || id%5 == 4 },
		) +
			f.assertLines(
				"views",
				f.readLines(root, "views"),
				1000,
				true,
				func(id int) bool { return id%5 == 2 },
			) +
			f.assertLines(
				"new",
				f.readLines(root, "new"),
				1000,
				true,
				func(id int) bool { return id%5 == 3 },
			)
		files, _ := os.ReadDir(root)
		if duplicateCount > 0 || len(files) != 2 {
			f.Errorf("%d records are duplicated, and the files are %v", duplicateCount, files)
		}
	})
}
