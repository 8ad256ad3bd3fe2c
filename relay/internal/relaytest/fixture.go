// Package relaytest runs a relay against in-memory clusters under testing/synctest,
// so that unit tests need no broker and no real time.
package relaytest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"go.uber.org/zap/zaptest/observer"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/kafkafake"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
	"github.com/kafkarelay/kafka-relay/internal/syncstate/statetest"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/internal/transaction"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/relay"
	"github.com/kafkarelay/kafka-relay/transform"
)

// The names that a Fixture uses.
const (
	Topic           = "orders"
	DeadLetterTopic = "dead-letters"
	Group           = "relay"
	PartitionCount  = 2
	// SingleDestination is the settings of a relay without routes.
	SingleDestination = "destination: {brokers: [localhost:2]}\n"
)

// Fixture is one relay and its clusters.
type Fixture struct {
	*testing.T
	Relay  *relay.Relay
	Source *Cluster
	// Destinations is keyed by name. Destination is the last of them.
	Destination  *Cluster
	Destinations map[string]*Cluster
	// Step is the plug-in step named test. Set it before Start.
	Step transform.Func
	// EditClients, if it is set before Start, can replace the in-memory clients.
	EditClients func(*client.Factory)
	Logs        *observer.ObservedLogs

	config config.Config
	member atomic.Pointer[Member]
	cancel context.CancelFunc
	result chan error
}

// Run calls test in a synctest bubble. settings is YAML with everything but the source.
func Run(t *testing.T, settings string, test func(*Fixture)) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "relay.yaml")
	settings += fmt.Sprintf("\nsource: {brokers: [localhost:1], topics: [%s], group: %s}", Topic, Group)
	if err := os.WriteFile(path, []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, errs := config.LoadFile(path)
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	cfg.Source.Readers = 1
	synctest.Test(t, func(t *testing.T) {
		f := &Fixture{T: t, config: cfg, Source: newCluster("source"), Destinations: make(map[string]*Cluster)}
		f.Source.PutTopic(kafka.Topic{Name: Topic, PartitionCount: PartitionCount}, nil)
		for _, settings := range cfg.AllDestinations() {
			if settings.Kind() == config.KindKafka {
				f.Destination = newCluster(settings.Name)
				f.Destinations[settings.Name] = f.Destination
			}
		}
		test(f)
	})
}

func newCluster(id string) *Cluster {
	admin := kafkafake.NewAdmin(id, Group)
	return &Cluster{
		Admin:      admin,
		State:      statetest.New(admin),
		values:     make(map[kafka.TopicPartition][]string),
		faults:     make(map[kafka.TopicPartition]Fault),
		unfinished: make(map[string][]kafka.TopicPartition),
	}
}

// Start runs a new relay until Stop, or until the end of the test.
func (f *Fixture) Start() {
	f.Relay = relay.New(f.config, f.newPlan(&f.config), f.newFactory(), f.observeLogs())
	f.launch(f.Relay.Run)
}

func (f *Fixture) newFactory() client.Factory {
	openMember := func(cluster *Cluster, group string, listener kafka.RebalanceListener) (kafka.GroupMember, error) {
		f.member.Store(&Member{cluster: cluster, group: group, listener: listener, events: make(chan func() error, 10)})
		return f.member.Load(), nil
	}
	factory := client.Factory{
		SourceAdmin: func() (kafka.Admin, error) { return f.Source, nil },
		GroupMember: func(_ int, listener kafka.RebalanceListener) (kafka.GroupMember, error) {
			return openMember(f.Source, Group, listener)
		},
		Fetcher: func() (kafka.Fetcher, error) {
			return &fetcher{cluster: f.Source, positions: make(map[kafka.TopicPartition]kafka.Position)}, nil
		},
		SyncAdmin:    func() (kafka.Admin, error) { return f.Source, nil },
		StateFetcher: f.Source.State.OpenFetcher,
		Sample: func(context.Context, kafka.Offsets, kafka.Offsets) (map[kafka.TopicPartition]topics.Sample, error) {
			return nil, nil
		},
		Destinations: make(map[string]client.DestinationFactory),
	}
	for name, cluster := range f.Destinations {
		factory.DeadLetterProducer = func(report func(producerpool.DeliveryReport)) (producerpool.Producer, error) {
			return &producer{cluster: cluster, report: report}, nil
		}
		factory.Destinations[name] = client.DestinationFactory{
			Producer:     factory.DeadLetterProducer,
			Admin:        func() (kafka.Admin, error) { return cluster, nil },
			GroupAdmin:   func(string) (kafka.Admin, error) { return cluster, nil },
			SyncAdmin:    func() (kafka.Admin, error) { return cluster, nil },
			StateFetcher: cluster.State.OpenFetcher,
		}
		factory.ExactlyOnce = client.ExactlyOnceFactory{
			GroupMember: func(_ int, group string, listener kafka.RebalanceListener) (kafka.GroupMember, error) {
				return openMember(cluster, group, listener)
			},
			Producer: func(id string) transaction.Open {
				return func(report func(producerpool.DeliveryReport)) (transaction.Client, error) {
					return &producer{
						cluster:         cluster,
						report:          report,
						transactionalID: id,
						uncommitted:     make(map[kafka.TopicPartition][]string),
					}, nil
				}
			},
			Probe: func(context.Context, string) error { return nil },
		}
	}
	if f.EditClients != nil {
		f.EditClients(&factory)
	}
	return factory
}

// Fork returns a fixture with the same clusters, settings and step, for a second relay.
func (f *Fixture) Fork() *Fixture {
	return &Fixture{
		T: f.T, Source: f.Source, Destination: f.Destination, Destinations: f.Destinations, Step: f.Step,
		config: f.config,
	}
}

// Reverse is Fork for a relay from the single destination to the source.
func (f *Fixture) Reverse() *Fixture {
	reverse := f.Fork()
	reverse.Source = f.Destination
	reverse.Destination = f.Source
	reverse.Destinations = map[string]*Cluster{f.config.AllDestinations()[0].Name: f.Source}
	return reverse
}

// EditConfig changes the settings of the next Start.
func (f *Fixture) EditConfig(edit func(*config.Config)) { edit(&f.config) }

// Member returns the group member that was opened last.
func (f *Fixture) Member() *Member { return f.member.Load() }

// Wait returns the result of a relay that stops by itself.
func (f *Fixture) Wait() error {
	f.Helper()
	f.WaitUntil("the relay has stopped", func() bool { return len(f.result) > 0 })
	return <-f.result
}

// Stop has the effect of SIGTERM.
func (f *Fixture) Stop() error {
	f.cancel()
	return f.Wait()
}

// WaitUntil is [polling.WaitUntil].
func (f *Fixture) WaitUntil(description string, condition func() bool) {
	f.Helper()
	polling.WaitUntil(f, description, condition)
}

// CommittedOffset returns the source group's offset of a partition of Topic.
func (f *Fixture) CommittedOffset(partition int32) int64 {
	name := kafka.TopicPartition{Topic: Topic, Partition: partition}
	commits, _ := f.Source.Group(Group).FetchCommittedOffsets(f.Context(), []kafka.TopicPartition{name})
	return commits[name].Offset
}

// WaitForCommit waits until the source group has committed every record of Topic.
func (f *Fixture) WaitForCommit() {
	f.Helper()
	for partition := range int32(PartitionCount) {
		end := int64(len(f.Source.ListValues(Topic, partition)))
		f.WaitUntil("the source is committed", func() bool { return f.CommittedOffset(partition) == end })
	}
}

// AssertValues checks partition 0 of a topic at a destination.
func (f *Fixture) AssertValues(destination *Cluster, topic string, expected ...string) {
	f.Helper()
	actual := destination.ListValues(topic, 0)
	if !slices.Equal(actual, expected) {
		f.Errorf("topic %s at %s has %q, expected %q", topic, destination.Cluster.ID, actual, expected)
	}
}

// Sequence returns the values from "first" to "end-1".
func Sequence(first, end int) (values []string) {
	for number := first; number < end; number++ {
		values = append(values, strconv.Itoa(number))
	}
	return values
}
