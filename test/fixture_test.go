package test

import (
	"bytes"
	"context"
	"crypto/rand"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
)

type settings = map[string]string

// fixture holds one test's topic, group and relay settings on the shared clusters.
type fixture struct {
	*testing.T
	source, destination *kafkatest.Cluster
	client              string
	binary              string
	topic               string // also the group, and the destination topic unless a test renames it
	settings            settings
	environment         settings        // other than the RELAY_ variables
	secrets             func() []string // strings that no relay may print
	stopSampling        func() []kafkatest.OffsetSample
}

// runPerClient runs a test once per client, in parallel with all others.
func runPerClient(t *testing.T, test func(*fixture)) {
	t.Helper()
	t.Parallel()
	for _, client := range []string{"confluent", "franz"} {
		t.Run(client, func(t *testing.T) { test(newFixture(t, client)) })
	}
}

// runPerClientInline is like runPerClient, but waits for the subtests. Parallel subtests would queue behind all other
// tests.
func runPerClientInline(t *testing.T, test func(*fixture)) {
	t.Helper()
	var running sync.WaitGroup
	for _, client := range []string{"confluent", "franz"} {
		running.Go(func() {
			t.Run(client, func(t *testing.T) { test(newSerialFixture(t, client)) })
		})
	}
	running.Wait()
}

// runPerProtocol runs a test once per client and group protocol.
func runPerProtocol(t *testing.T, test func(*fixture)) {
	t.Helper()
	t.Parallel()
	for _, protocol := range []string{"classic", "consumer"} {
		t.Run(protocol, func(t *testing.T) {
			runPerClient(t, func(f *fixture) {
				// equals the brokers' group.consumer.session.timeout.ms
				f.settings["source.group_protocol"] = protocol
				f.settings["source.session_timeout"] = "6s"
				test(f)
			})
		})
	}
}

func newFixture(t *testing.T, client string) *fixture {
	t.Helper()
	t.Parallel()
	return newSerialFixture(t, client)
}

func newSerialFixture(t *testing.T, client string) *fixture {
	t.Helper()
	if shared.skipReason != nil {
		t.Skip(shared.skipReason)
	}
	topic := "t" + strings.ToLower(rand.Text()[:10])
	return &fixture{
		T:           t,
		source:      shared.source,
		destination: shared.destination,
		client:      client,
		binary:      shared.testBinary,
		topic:       topic,
		settings: settings{
			"source.brokers":         shared.source.Address,
			"source.topics":          topic,
			"source.group":           topic,
			"source.commit_interval": "200ms",
			"destination.brokers":    shared.destination.Address,
			"client":                 client,
			"http.address":           "127.0.0.1:0",
		},
	}
}

func (f *fixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) newContext() context.Context {
	ctx, cancel := context.WithTimeout(f.Context(), polling.Timeout)
	f.Cleanup(cancel)
	return ctx
}

// useProxy puts a FaultProxy between the relay and side, which is "source" or "destination".
func (f *fixture) useProxy(side string) *kafkatest.FaultProxy {
	cluster := map[string]*kafkatest.Cluster{"source": f.source, "destination": f.destination}[side]
	proxy := <-cluster.Proxies
	f.Cleanup(func() {
		proxy.CloseConnections()
		proxy.ClearFaults()
		cluster.Proxies <- proxy
	})
	f.settings[side+".brokers"] = proxy.Address
	return proxy
}

// createSourceWithStream creates the source topic and writes the stream's first records to it.
func (f *fixture) createSourceWithStream(stream history.Stream, records int) history.Stream {
	f.Helper()
	f.createTopic(f.source, f.topic, stream.Partitions, nil)
	f.produce(stream.Records(0, records))
	return stream
}

func (f *fixture) produce(records iter.Seq[*kgo.Record], options ...kgo.Opt) {
	f.Helper()
	f.requireNoError(f.source.ProduceRecords(f.newContext(), f.topic, records, options...))
}

// countArrived counts the records in a destination topic, which may not exist yet.
func (f *fixture) countArrived(topic string) int {
	ends, err := f.destination.ListEndOffsets(f.Context(), topic)
	if err != nil {
		return 0
	}
	return int(ends.Sum())
}

func (f *fixture) fetchCommitted() kafkatest.Offsets {
	f.Helper()
	offsets, err := f.source.FetchCommittedOffsets(f.Context(), f.settings["source.group"], f.topic)
	f.requireNoError(err)
	return offsets
}

// waitForZeroLag waits until the source group's committed offsets equal the topic's end offsets.
func (f *fixture) waitForZeroLag() {
	f.Helper()
	var previous kafkatest.Offsets
	// Each commit restarts the timeout, so a large backlog on a busy machine does not exceed it.
	for isZero := false; !isZero; {
		f.waitUntil("lag is 0", func() bool {
			ends, err := f.source.ListEndOffsets(f.Context(), f.topic)
			committed := f.fetchCommitted()
			hasAdvanced := !maps.Equal(committed, previous)
			previous = committed
			isZero = err == nil && maps.Equal(ends, committed)
			return isZero || hasAdvanced
		})
	}
}

func (f *fixture) consumeDestination(topic string) []*kgo.Record {
	f.Helper()
	var records []*kgo.Record
	f.requireNoError(
		f.destination.ConsumeRecords(
			f.newContext(),
			topic,
			func(record *kgo.Record) { records = append(records, record) },
		),
	)
	return records
}

// startOffsetSampling samples the committed offsets, so that verifyDestination can detect premature and rewound
// commits.
func (f *fixture) startOffsetSampling() {
	f.stopSampling = kafkatest.SampleOffsets(
		f.Context(),
		100*time.Millisecond,
		f.topic,
		kafkatest.ClusterTopic{Cluster: f.source, Topic: f.topic},
		kafkatest.ClusterTopic{Cluster: f.destination, Topic: f.topic},
	)
}

func (f *fixture) verifyDestination(verifier *history.Verifier) history.VerificationResult {
	f.Helper()
	if f.stopSampling != nil {
		for _, sample := range f.stopSampling() {
			verifier.AddSample(sample.Committed, sample.EndOffsets[0])
		}
	}
	f.requireNoError(f.destination.ConsumeRecords(f.newContext(), f.topic, verifier.Observe))
	return verifier.Result()
}

func (f *fixture) assertExactCopy(verifier *history.Verifier) {
	f.Helper()
	result := f.verifyDestination(verifier)
	if result != (history.VerificationResult{}) {
		f.Errorf("the copy is not exact: %+v", result)
	}
}

// assertNoLoss allows duplicates, as after a crash, and returns their count.
func (f *fixture) assertNoLoss(verifier *history.Verifier) int {
	f.Helper()
	result := f.verifyDestination(verifier)
	if result != (history.VerificationResult{Duplicated: result.Duplicated}) {
		f.Errorf("the copy has violations other than duplicates: %+v", result)
	}
	return result.Duplicated
}

// assertCommittedRecordsArrived checks that every record below the group's offsets is at the destination.
func (f *fixture) assertCommittedRecordsArrived(stream history.Stream, records int) {
	f.Helper()
	offsets := f.fetchCommitted() // fetched first, because the destination only grows
	below := func(id int) bool { return stream.OffsetOf(id) < offsets[stream.PartitionOf(id)] }
	lost := f.verifyDestination(stream.NewVerifier(records, below)).Lost
	if lost > 0 {
		f.Errorf("%d records are committed and not at the destination", lost)
	}
}

func (f *fixture) waitUntil(description string, condition func() bool) {
	f.Helper()
	polling.WaitUntil(f, description, condition)
}

// createSourceWithValues creates a source topic of one partition with these values.
func (f *fixture) createSourceWithValues(values ...[]byte) {
	f.Helper()
	f.createTopic(f.source, f.topic, 1, nil)
	f.produceValues(values...)
}

func (f *fixture) produceValues(values ...[]byte) {
	f.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Value: value})
	}
	f.produce(slices.Values(records))
}

// startFeeding produces stream at a constant rate until stop is called. stop returns the record count.
func (f *fixture) startFeeding(stream history.Stream) (stop func() int) {
	return f.startFeedingRecords(stream.Record)
}

func (f *fixture) startFeedingRecords(createRecord func(id int) *kgo.Record) (stop func() int) {
	stopping := make(chan struct{})
	done := make(chan error, 1)
	written := 0
	go func() {
		done <- f.source.ProduceRecords(f.Context(), f.topic, func(yield func(*kgo.Record) bool) {
			for ticks := time.Tick(10 * time.Millisecond); ; {
				select {
				case <-stopping:
					return
				case <-f.Context().Done():
					return
				case <-ticks:
				}
				for range 24 {
					yield(createRecord(written))
					written++
				}
			}
		})
	}()
	return func() int {
		close(stopping)
		f.requireNoError(<-done)
		return written
	}
}

func (f *fixture) waitForRecords(topic string, expected int) {
	f.Helper()
	f.waitUntil("records have arrived in "+topic, func() bool { return f.countArrived(topic) >= expected })
}

func (f *fixture) assertArrived(topic string, expected int) {
	f.Helper()
	actual := f.countArrived(topic)
	if actual != expected {
		f.Fatalf("destination topic %s has %d records, expected %d", topic, actual, expected)
	}
}

func (f *fixture) assertValues(topic string, expected ...[]byte) {
	f.Helper()
	var actual [][]byte
	for _, record := range f.consumeDestination(topic) {
		actual = append(actual, record.Value)
	}
	if !slices.EqualFunc(actual, expected, bytes.Equal) {
		f.Errorf("%s has %q, expected %q", topic, actual, expected)
	}
}

func (f *fixture) consumeDeadLetters() []*kgo.Record { return f.consumeDeadLettersFrom(f.source) }

func (f *fixture) consumeDeadLettersFrom(cluster *kafkatest.Cluster) (deadLetters []*kgo.Record) {
	f.Helper()
	f.requireNoError(
		cluster.ConsumeRecords(
			f.newContext(),
			f.topic+".dead",
			func(record *kgo.Record) { deadLetters = append(deadLetters, record) },
		),
	)
	return deadLetters
}

func (f *fixture) enableExactlyOnce() {
	maps.Copy(
		f.settings,
		settings{
			"guarantee":              "exactly_once",
			"destination.producers":  "2",
			"transaction_timeout":    "5s",
			"source.session_timeout": "6s",
		},
	)
}

// enableExactlyOnceWithoutAborts is for tests whose counts an unrelated abort would change. A second reader's join can
// fail a commit, and a stall can exceed the short timeouts of enableExactlyOnce.
func (f *fixture) enableExactlyOnceWithoutAborts() {
	f.Helper()
	f.enableExactlyOnce()
	f.settings["destination.producers"] = "1"
	f.settings["transaction_timeout"] = "60s"
	f.extendSessionTimeout()
}

func (f *fixture) readFile(path string) string {
	text, err := os.ReadFile(path)
	f.requireNoError(err)
	return string(text)
}

// writeFile replaces a file atomically, as Kubernetes does.
func (f *fixture) writeFile(path, text string) string {
	f.requireNoError(os.WriteFile(path+".new", []byte(text), 0o600))
	f.requireNoError(os.Rename(path+".new", path))
	return path
}

func (f *fixture) createTempFile(text string) string {
	return f.writeFile(filepath.Join(f.TempDir(), "file"), text)
}
