package test

import (
	"testing"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
)

// startOldCluster starts a ZooKeeper-mode broker that lasts until t and its subtests have ended.
func startOldCluster(t *testing.T, version string, overrides settings) *kafkatest.Cluster {
	t.Helper()
	if shared.skipReason != nil {
		t.Skip(shared.skipReason)
	}
	cluster, err := kafkatest.StartCluster(t.Context(),
		kafkatest.Options{Version: version, Settings: overrides, JavaFlags: []string{kafkatest.FastStartupJavaFlag}})
	kafkatest.RequireNoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// Each subtest starts its own broker. They run sequentially, which bounds the number of JVMs.
func TestOnOldBrokers(t *testing.T) {
	t.Parallel()
	t.Run("either side", testEitherSide)
	t.Run("source without topic ids", testSourceWithoutTopicIDs)
	t.Run("restricted broker", testRestrictedBroker)
	t.Run("destination restart", testDestinationAcceptsAnyTimestampAndRestarts)
}

func testEitherSide(t *testing.T) {
	for _, version := range []string{kafkatest.Kafka27, kafkatest.Kafka28} {
		t.Run(version, func(t *testing.T) {
			old := startOldCluster(t, version, nil)
			if version == kafkatest.Kafka27 {
				testOldMessageFormats(t, old)
				t.Run("forwarding", func(t *testing.T) { testForwardingOnOldBroker(t, old) })
			}
			for _, side := range []string{"source", "destination"} {
				t.Run(side, func(t *testing.T) {
					runPerClientInline(t, func(f *fixture) {
						const recordCount = 5000
						f.useCluster(side, old)
						stream := f.createSourceWithStream(history.Stream{Partitions: 3}, recordCount)
						f.relayToEnd(nil)
						f.assertExactCopy(stream.NewVerifier(recordCount, nil))
					})
				})
			}
		})
	}
}
