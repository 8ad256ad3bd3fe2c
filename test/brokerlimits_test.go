package test

import (
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// testRestrictedBroker runs the tests that change broker-wide settings, on a broker that no other test uses.
func testRestrictedBroker(t *testing.T) {
	broker := startOldCluster(t, kafkatest.Kafka28, nil)
	t.Run("commits above the batch limit", func(t *testing.T) { testCommitsAboveTheBatchLimit(t, broker) })
	// The quotas are set one at a time, since both are in one ZooKeeper node, where concurrent updates can be lost.
	setRelayQuota(t, broker, "producer_byte_rate", 2000)
	setRelayQuota(t, broker, "consumer_byte_rate", 20_000)
	var quotaTests sync.WaitGroup // both mostly wait
	quotaTests.Go(func() { t.Run("produce quota", func(t *testing.T) { testProduceQuota(t, broker) }) })
	quotaTests.Go(func() { t.Run("fetch quota", func(t *testing.T) { testFetchQuota(t, broker) }) })
	quotaTests.Wait()
	setRelayQuota(t, broker, "consumer_byte_rate", 1e9)
	t.Run("partition without a leader", func(t *testing.T) { testPartitionWithoutALeader(t, broker) })
}

// A long group name and a low max.message.bytes simulate the commit size of thousands of partitions.
func testCommitsAboveTheBatchLimit(t *testing.T, broker *kafkatest.Cluster) {
	limit := []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("105000")}}
	_, err := broker.Admin.AlterTopicConfigs(t.Context(), limit, "__consumer_offsets")
	kafkatest.RequireNoError(t, err)
	runPerClientInline(t, func(f *fixture) {
		const recordCount = 1100
		f.useCluster("source", broker)
		f.useCluster("destination", broker)
		f.settings["source.group"] += strings.Repeat("g", 900)
		f.settings["destination.topic"] = f.topic + ".copy"
		stream := f.createSourceWithStream(history.Stream{Partitions: 110}, recordCount)
		f.relayToEnd(settings{"source.start": stream.Record(100).Timestamp.Format("2006-01-02T15:04:05.000Z07:00")})
		f.produce(stream.Records(recordCount, 2*recordCount))
		f.relayToEnd(settings{"guarantee": "exactly_once", "destination.producers": "1", "transaction_timeout": "1m"})
		f.waitForZeroLag()
		f.topic += ".copy"
		f.assertExactCopy(stream.NewVerifier(2*recordCount, func(id int) bool { return id >= 100 }))
	})
}

// createOnSecondBroker creates a source topic with one partition, on broker 2.
func (f *fixture) createOnSecondBroker(name string) {
	client, err := kgo.NewClient(kgo.SeedBrokers(f.source.Address))
	f.requireNoError(err)
	defer client.Close()
	topic := kmsg.CreateTopicsRequestTopic{
		Topic: name, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{2}}},
		Configs:           []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms", Value: new("-1")}},
	}
	_, err = (&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}}).RequestWith(f.newContext(),
		client)
	f.requireNoError(err)
	f.waitUntil("broker 2 serves the partition", func() bool {
		ends, err := f.source.ListEndOffsets(f.Context(), name)
		return err == nil && len(ends) == 1
	})
}

func testPartitionWithoutALeader(t *testing.T, broker *kafkatest.Cluster) {
	base := newSerialFixture(t, "franz")
	base.useCluster("source", broker)
	stream := base.createSourceWithStream(history.Stream{Partitions: 1}, 100)
	offline := base.cloneFixture("-offline", "franz")
	second, err := broker.AddBroker(t.Context(), t.TempDir())
	base.requireNoError(err)
	t.Cleanup(func() { second.Kill() })
	base.waitUntil("broker 2 has joined", func() bool {
		brokers, err := broker.Admin.ListBrokers(t.Context())
		return err == nil && len(brokers) == 2
	})
	offline.createOnSecondBroker(offline.topic)
	offline.produce(stream.Records(0, 50))
	offline.deleteRecordsBefore(offline.source, offline.topic, 20)
	second.Signal(syscall.SIGTERM)
	_, err = second.Wait(base.newContext())
	base.requireNoError(err)
	base.waitUntil("the partition has no leader", func() bool {
		metadata, err := broker.Admin.Metadata(t.Context(), offline.topic)
		return err == nil && metadata.Topics[offline.topic].Partitions[0].Leader == -1
	})

	base.settings["source.topics"] += "," + offline.topic
	relays := make(map[string]process)
	for _, client := range []string{"franz", "confluent"} {
		relays[client] = base.startRelay(
			settings{"client": client, "source.group": base.topic + client, "destination.topic": "{topic}." + client},
		)
	}
	base.startRelay(settings{"stop_at_end": "true"}).
		assertExitCode(1).
		assertFailure(logevent.CopyIncomplete, offline.topic+"[0]")
	base.assertExactCopy(stream.NewVerifier(100, nil))
	for client, relay := range relays {
		base.waitUntil(
			"the other topic is relayed",
			func() bool { return base.countArrived(base.topic+"."+client) == 100 },
		)
		relay.waitForResponse("/readyz", http.StatusServiceUnavailable, offline.topic+"[0] "+logevent.NoLeader)
	}

	base.requireNoError(second.Start())
	for client, relay := range relays {
		base.waitUntil(
			"the partition is relayed",
			func() bool { return base.countArrived(offline.topic+"."+client) == 30 },
		)
		relay.waitForReadiness()
		relay.assertOutputLacks(logevent.SourceRecordsDeleted)
	}
}

func setRelayQuota(t *testing.T, broker *kafkatest.Cluster, name string, bytesPerSecond float64) {
	t.Helper()
	_, err := broker.Admin.AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: new("kafka-relay")}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: name, Value: bytesPerSecond}},
	}})
	kafkatest.RequireNoError(t, err)
}

// A throttled fetch has no topics and no error. It must not be taken for an empty log, or delay the heartbeats.
func testFetchQuota(t *testing.T, broker *kafkatest.Cluster) {
	f := newSerialFixture(t, "franz")
	f.useCluster("source", broker)
	// The broker allows a burst of 10 seconds of quota. These batches have 17.
	const batchCount = 45
	source := f.createBatchSource(nil)
	source.produceBatches(batchCount)
	relay := f.startRelay(settings{"source.session_timeout": "6s"})
	relay.waitForLine(logevent.QuotaThrottling, `"side":"source"`)
	f.waitForZeroLag()
	f.assertExactCopy(source.newVerifier())
	relay.assertOutputLacks(logevent.PartitionsLost, logevent.RelayStuck)
}

func testProduceQuota(t *testing.T, broker *kafkatest.Cluster) {
	runPerClientInline(t, func(f *fixture) {
		f.useCluster("destination", broker)
		// one record is ten seconds of quota
		f.createSourceWithStream(history.Stream{Partitions: 1, RandomPadding: 20_000}, 100)
		relay := f.startRelay(nil).waitForOutput(logevent.QuotaThrottling)
		relay.waitForBottleneck("destination", "quota")
		relay.assertReadyThroughWatchdogSamples()
	})
}
