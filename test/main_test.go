// Package test verifies the relay's guarantees end to end, by running its binary against real Apache Kafka. The tests
// produce and consume with franz-go, so that a librdkafka bug cannot mask itself.
package test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

// shared holds the resources that TestMain starts once. A global is the only way to pass them to the tests.
var shared struct { //nolint:gochecknoglobals // see above
	source, destination     *kafkatest.Cluster
	secured                 func() (*securedCluster, error) // starts the cluster on first use
	registries              func() (registryPair, error)    // starts the registries on first use
	stockBinary, testBinary string                          // binaries
	skipReason              error                           // why there are no brokers
}

// sharedBrokerSessionMillis keeps the controller from fencing a stalled broker, which would leave the partitions of all
// running tests without a leader. It suits only brokers that are never restarted, since a restart waits for it.
const sharedBrokerSessionMillis = "120000"

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	ctx := context.Background()
	prebuilt := flag.String("relay",
		"", "run this `binary` of test/testrelay, such as an earlier commit's, instead of building one")
	flag.Parse()
	if testing.Short() {
		shared.skipReason = errors.New("-short was given")
		m.Run()
		return nil
	}
	directory, err := os.MkdirTemp("", "kafka-relay-test-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(directory) }()

	shared.source, shared.destination, err = kafkatest.StartClusterPair(
		ctx,
		kafkatest.Options{
			ProxyProtocols: kafkatest.PlaintextProxies(12),
			Settings: settings{
				"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
				"allow.everyone.if.no.acl.found": "true",
				"broker.session.timeout.ms":      sharedBrokerSessionMillis,
			},
		},
	)
	if errors.Is(err, kafkatest.ErrNoJava) && os.Getenv("CI") != "true" {
		shared.skipReason = err
		fmt.Println("NOT RUN: the tests on real Kafka.", err)
		m.Run()
		return nil
	}
	if err != nil {
		return err
	}
	defer shared.source.Close()
	defer shared.destination.Close()
	closeSecured := func() {}
	defer func() { closeSecured() }()
	shared.secured = sync.OnceValues(func() (*securedCluster, error) {
		cluster, err := startSecuredCluster(ctx, directory)
		if err == nil {
			closeSecured = cluster.close
		}
		return cluster, err
	})
	var started registryPair
	defer func() { started.close() }()
	shared.registries = sync.OnceValues(func() (_ registryPair, err error) {
		started, err = startRegistries(ctx)
		return started, err
	})
	if *prebuilt != "" {
		shared.stockBinary = *prebuilt
		shared.testBinary = *prebuilt
	} else if err := buildBinaries(ctx, directory); err != nil {
		return err
	}
	m.Run()
	return nil
}

func buildBinaries(ctx context.Context, directory string) (err error) {
	if shared.stockBinary, err = kafkatest.BuildBinary(ctx, directory, "cmd/kafka-relay"); err != nil {
		return err
	}
	// All but the heaviest tests run this binary, so the race detector covers the relay on real brokers.
	shared.testBinary, err = kafkatest.BuildBinary(ctx, directory, "test/testrelay", "-race")
	return err
}
