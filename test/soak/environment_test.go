package soak

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

const relayCount = 3

// environment is what the runs of one client and guarantee share. Under at_least_once one cluster is both sides, so
// that each broker fault affects both. Under exactly_once the source is a separate cluster with one broker, and the
// proxies lead to the destination.
type environment struct {
	source, cluster *kafkatest.Cluster
	proxies         [relayCount]*kafkatest.FaultProxy
	isExactlyOnce   bool
	binary          string
	client          string
}

func startEnvironment(t *testing.T, binary, client string, isExactlyOnce bool) environment {
	t.Helper()
	e := environment{isExactlyOnce: isExactlyOnce, binary: binary, client: client}
	e.cluster = startCluster(t, kafkatest.Options{
		Brokers:        3,
		ProxyProtocols: kafkatest.PlaintextProxies(relayCount),
		Settings: map[string]string{
			"broker.session.timeout.ms":    "5000",
			"broker.heartbeat.interval.ms": "500",
			"replica.selector.class":       "org.apache.kafka.common.replica.RackAwareReplicaSelector",
			// see addLaggingReplica
			"replication.quota.window.size.seconds": "3600",
		},
	})
	e.source = e.cluster
	if isExactlyOnce {
		e.source = startCluster(t, kafkatest.Options{})
	}
	for index := range e.proxies {
		e.proxies[index] = <-e.cluster.Proxies
	}
	return e
}

func startCluster(t *testing.T, options kafkatest.Options) *kafkatest.Cluster {
	t.Helper()
	options.JavaFlags = []string{kafkatest.FastStartupJavaFlag}
	cluster, err := kafkatest.StartCluster(t.Context(), options)
	if errors.Is(err, kafkatest.ErrNoJava) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	kafkatest.RequireNoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

func (e environment) canForward() bool { return e.client != string(config.ClientConfluent) }

// startProcess starts a relay that runs until t ends.
func (e environment) startProcess(t *testing.T, settings map[string]string) *kafkatest.Process {
	t.Helper()
	variables := map[string]string{config.EnvVariable("http.address"): "127.0.0.1:0"}
	for key, value := range settings {
		variables[config.EnvVariable(key)] = value
	}
	if e.client != string(config.ClientAuto) {
		variables[config.EnvVariable("client")] = e.client
	}
	relay, err := kafkatest.StartProcess(variables, e.binary)
	kafkatest.RequireNoError(t, err)
	t.Cleanup(func() {
		relay.Kill()
		if t.Failed() {
			logRelayOutput(t, relay)
		}
	})
	return relay
}

func logRelayOutput(t *testing.T, relay *kafkatest.Process) {
	t.Helper()
	lines := slices.DeleteFunc(
		strings.Split(relay.Output(), "\n"),
		func(line string) bool { return strings.Contains(line, `"first_offset"`) },
	)
	t.Logf("the relay with pid %d printed:\n%s", relay.PID(), strings.Join(lines[max(len(lines)-60, 0):], "\n"))
}
