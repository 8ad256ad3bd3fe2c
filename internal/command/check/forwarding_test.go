package check_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/command/check"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/kafkafake"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/pipeline"
	"github.com/kafkarelay/kafka-relay/internal/schemaregistry"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// predictForwarding checks a source whose topic orders has 2 partitions. On the destination named resized, that
// topic has 3, on the one named single it has 1, and on any other it is missing.
func predictForwarding(t *testing.T, settings string) []check.Forwarding {
	t.Helper()
	path := filepath.Join(t.TempDir(), "relay.yaml")
	settings = "source: {brokers: 'a:1', topics: orders, group: relay}\n" + settings
	kafkatest.RequireNoError(t, os.WriteFile(path, []byte(settings), 0o600))
	cfg, errs := config.LoadFile(path)
	stages := pipeline.New(&cfg, pipeline.Plugins{}, schemaregistry.NewRegistries(&cfg, nil), &errs)
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	newAdminFactory := func(name string) func() (kafka.Admin, error) {
		admin := kafkafake.NewAdmin(name, "relay")
		partitionCount := map[string]int32{"source": 2, "resized": 3, "single": 1}[name]
		if partitionCount > 0 {
			topic := kafka.Topic{Name: "orders", PartitionCount: partitionCount}
			admin.PutTopic(topic, map[string]string{"cleanup.policy": "delete"})
		}
		return func() (kafka.Admin, error) { return admin, nil }
	}
	clients := client.Factory{
		SourceAdmin:  newAdminFactory("source"),
		Destinations: make(map[string]client.DestinationFactory),
	}
	for _, destination := range cfg.AllDestinations() {
		if destination.Kind() == config.KindKafka {
			clients.Destinations[destination.Name] = client.DestinationFactory{Admin: newAdminFactory(destination.Name)}
		}
	}
	var report recordingReporter
	kafkatest.RequireNoError(t, check.Run(t.Context(), cfg, stages, clients, &report, zap.NewNop()))
	return report.forwarding
}

func TestForwardingIsPredictedPerDestination(t *testing.T) {
	const (
		plain   = "destination: {brokers: 'b:1'}\n"
		two     = "destinations: {main: {brokers: 'b:1'}, resized: {brokers: 'c:1'}}\n"
		grouped = "routes: [{to: pair}]\ndestinations:\n  main: {brokers: 'b:1'}\n  resized: {brokers: 'c:1'}\n"
		hashed  = status.ReasonPartitioning
	)
	type reasons = map[string]status.ReencodeReason // by destination
	for name, test := range map[string]struct {
		settings string
		expected reasons
	}{
		"copy":      {plain, reasons{config.Default().Destination.Name: ""}},
		"confluent": {plain + "client: confluent", reasons{"": status.ReasonClient}},
		"steps":     {plain + "transforms: [{remove: email}]", reasons{"": status.ReasonSteps}},
		"route steps": {
			"destinations: {main: {brokers: 'b:1'}}\nroutes: [{to: main, transforms: [{remove: email}]}]",
			reasons{"": status.ReasonSteps},
		},
		"route on a header": {
			two + `routes: [{to: main, when: 'headers.a == "b"'}, {to: resized, otherwise: true}]`,
			reasons{"": status.ReasonRoutes},
		},
		"route on the topic, to a missing topic": {
			two + `routes: [{to: main, when: 'topic == "orders"'}, {to: resized, otherwise: true}]`,
			reasons{"main": ""},
		},
		"route on the topic, to a resized topic": {
			two + `routes: [{to: main, when: 'topic == "other"'}, {to: resized, otherwise: true}]`,
			reasons{"resized": hashed},
		},
		"topic that may not be created": {
			"destinations: {main: {brokers: 'b:1', create_topics: false}}\n" +
				`routes: [{to: main, when: 'topic == "orders"'}]`,
			reasons{"main": status.ReasonNewTopic},
		},
		"one partition": {"destinations: {single: {brokers: 'b:1'}}\nroutes: [{to: single}]", reasons{"single": ""}},
		"files": {
			"destinations: {logs: {file: {root: " + t.TempDir() + "}}}\nroutes: [{to: logs}]",
			reasons{"": status.ReasonSink},
		},
		"one of two routes hashes": {
			two + "routes: [{to: main}, {to: resized}]", reasons{"main": hashed, "resized": hashed},
		},
		"standby hashes": {grouped + "  pair: {failover: [main, resized]}", reasons{"main": "", "resized": hashed}},
		"primary hashes": {grouped + "  pair: {failover: [resized, main]}", reasons{"main": hashed, "resized": hashed}},
	} {
		t.Run(name, func(t *testing.T) {
			actual := predictForwarding(t, test.settings)
			for destination, reason := range test.expected {
				expected := check.Forwarding{Topic: "orders", Destination: destination, Reason: reason}
				if len(actual) != len(test.expected) || !slices.Contains(actual, expected) {
					t.Errorf("results = %+v, expected %d, including %+v", actual, len(test.expected), expected)
				}
			}
		})
	}
}
