package topics

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/kafkafake"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testGroup = "relay"

var errInjected = errors.New("injected error")

// fixture has two in-memory clusters, and settings that relay the source topic "orders", which has 3 partitions.
type fixture struct {
	*testing.T
	config              config.Config
	plan                chain.Plan
	source, destination *kafkafake.Admin
	// sample is returned for every partition that the mismatch checks sample.
	sample Sample

	// Set by connect.
	cache  *MetadataCache
	topics *DestinationTopics
	logs   *observer.ObservedLogs
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{
		T:           t,
		config:      config.Default(),
		source:      kafkafake.NewAdmin("source-id", testGroup),
		destination: kafkafake.NewAdmin("destination-id", testGroup),
	}
	f.config.Source.Group = testGroup
	f.config.Source.Topics = []string{"orders"}
	putTopic(f.source, "orders", 3, nil)
	return f
}

func putTopic(admin *kafkafake.Admin, name string, partitionCount int32, values configValues) {
	admin.PutTopic(kafka.Topic{Name: name, PartitionCount: partitionCount, ReplicationFactor: 1}, values)
}

// connect creates a new cache, as a restart does.
func (f *fixture) connect() *fixture {
	f.Helper()
	core, logs := observer.New(zap.InfoLevel)
	name := f.config.AllDestinations()[0].Name
	admins := map[string]kafka.Admin{name: f.destination}
	cache, err := Connect(f.Context(), f.config, f.plan, f.source, admins, zap.New(core))
	f.requireNoError(err)
	cache.EnableMismatchChecks(seekToLowerBounds, f.samplePartitions)
	f.cache = cache
	f.topics = cache.Destination(name)
	f.logs = logs
	return f
}

func seekToLowerBounds(_ context.Context, starts, _ kafka.Offsets, _ time.Time) (kafka.Offsets, error) {
	return starts, nil
}

func (f *fixture) samplePartitions(
	_ context.Context, starts, ends kafka.Offsets,
) (map[kafka.TopicPartition]Sample, error) {
	samples := make(map[kafka.TopicPartition]Sample)
	for partition, start := range starts {
		if start < ends[partition] {
			samples[partition] = f.sample
		}
	}
	return samples, nil
}

// initialize returns the error that prevents the start.
func (f *fixture) initialize() error {
	_, err := f.cache.Initialize(f.Context())
	return err
}

// start connects and initializes, and requires that every topic is usable.
func (f *fixture) start() *fixture {
	f.Helper()
	f.requireNoError(errors.Join(f.connect().cache.Initialize(f.Context())))
	return f
}

// commitOffset stores offset on partition 0 of orders, with the metadata that a running relay would use.
func (f *fixture) commitOffset(offset int64) {
	_, metadata := f.cache.Source("orders").CommitMetadata()
	f.source.CommitOffsets(testGroup, kafka.CommittedOffsets{
		{Topic: "orders"}: {Offset: offset, Metadata: metadata},
	})
}

// describeTopic returns the zero value for a topic that does not exist.
func (f *fixture) describeTopic(admin kafka.Admin, name string) kafka.Topic {
	f.Helper()
	topics, err := admin.DescribeTopics(f.Context(), []string{name})
	f.requireNoError(err)
	return topics[name]
}

func (f *fixture) describeConfig(admin kafka.Admin, name string) configValues {
	f.Helper()
	configs, err := admin.DescribeTopicConfigs(f.Context(), []string{name})
	f.requireNoError(err)
	values := make(configValues)
	for key, entry := range configs[name] {
		values[key] = entry.Value
	}
	return values
}

// setPartitionCount keeps the topic's id.
func (f *fixture) setPartitionCount(admin kafka.Admin, name string, count int32) {
	f.Helper()
	f.requireNoError(admin.CreatePartitions(f.Context(), name, count))
}

func (f *fixture) assertDestinationTopics(expected ...string) {
	f.Helper()
	names, err := f.destination.ListTopicNames(f.Context())
	if err != nil || !slices.Equal(names, expected) {
		f.Errorf("destination topics = %q (error %v), expected %q", names, err, expected)
	}
}

func (f *fixture) assertReady(expected ...string) {
	f.Helper()
	if !slices.Equal(f.cache.ReadyTopicNames(), expected) {
		f.Errorf("ready topics = %q, expected %q", f.cache.ReadyTopicNames(), expected)
	}
}

func (f *fixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// assertConfigError requires a permanent ConfigError that names each of the given topics, settings or values.
func (f *fixture) assertConfigError(err error, names ...string) {
	f.Helper()
	if _, isConfigError := errors.AsType[ConfigError](err); !isConfigError || !retry.IsPermanent(err) {
		f.Fatalf("error = %v, expected a permanent ConfigError", err)
	}
	for _, name := range names {
		if !strings.Contains(err.Error(), name) {
			f.Errorf("error %q does not name %s", err, name)
		}
	}
}

func (f *fixture) assertRetriable(err error) {
	f.Helper()
	if _, isConfigError := errors.AsType[ConfigError](err); err == nil || isConfigError || retry.IsPermanent(err) {
		f.Errorf("error = %v, expected a retriable one", err)
	}
}

func assertEqual[T any](t testing.TB, description string, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("%s = %+v, expected %+v", description, actual, expected)
	}
}
