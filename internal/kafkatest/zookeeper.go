package kafkatest

import (
	"context"
	_ "embed" // for the Maven project and the launcher
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// The ZooKeeper-mode releases that tests run.
const (
	Kafka27 = "2.7.2" // has no topic ids
	Kafka28 = "2.8.2" // has topic ids in Metadata responses, but not in Fetch or Produce requests
)

const launcherFile = "ZooKeeperMode.java"

//go:embed zookeeper.xml
var zooKeeperModePOM string

//go:embed ZooKeeperMode.java
var launcherSource []byte

// fetchBrokerJars returns the jar directory of a ZooKeeper-mode version, or of the current release if version is empty.
func fetchBrokerJars(ctx context.Context, version string) (string, error) {
	if version == "" {
		return FetchBrokerJars(ctx)
	}
	return FetchJars(ctx, strings.Replace(zooKeeperModePOM, "KAFKA_VERSION", version, 1))
}

// configureZooKeeperMode replaces the KRaft settings of a single broker. ZooKeeper takes the controller's port.
func (b *Broker) configureZooKeeperMode(settings map[string]string, addresses brokerAddresses) error {
	maps.DeleteFunc(settings, func(name, _ string) bool {
		return name == "node.id" || name == "process.roles" || strings.HasPrefix(name, "controller.")
	})
	settings["broker.id"] = "1"
	settings["listeners"] = strings.Replace(settings["listeners"], ",CONTROLLER://"+addresses.controller, "", 1)
	settings["zookeeper.connect"] = addresses.controller
	b.mainClass = filepath.Join(b.directory, launcherFile)
	if err := os.WriteFile(b.mainClass, launcherSource, 0o600); err != nil {
		return err
	}
	return b.writeSettings(settings)
}

// RestartAs stops a ZooKeeper-mode cluster and starts version on the same data, as an in-place upgrade does, and waits
// until the broker is ready. The shutdown is graceful, because otherwise the old ZooKeeper session would keep the
// broker id registered.
func (c *Cluster) RestartAs(ctx context.Context, version string) error {
	jars, err := fetchBrokerJars(ctx, version)
	if err != nil {
		return err
	}
	broker := c.Brokers[0]
	broker.Signal(syscall.SIGTERM)
	if _, err := broker.Wait(ctx); err != nil {
		return err
	}
	broker.classPath[0] = filepath.Join(jars, "*")
	if err := broker.Start(); err != nil {
		return err
	}
	return c.WaitUntilReady(ctx)
}

// AddBroker starts broker 2 in a ZooKeeper-mode cluster, with its data in directory. It does not wait until the broker
// is ready. The broker is not added to c.Brokers, so the caller must kill it.
func (c *Cluster) AddBroker(ctx context.Context, directory string) (*Broker, error) {
	address, err := FindFreeAddress(ctx)
	if err != nil {
		return nil, err
	}
	first := c.Brokers[0]
	settings := maps.Clone(first.settings)
	settings["broker.id"] = "2"
	settings["log.dirs"] = filepath.Join(directory, "log")
	settings["listeners"] = "DIRECT://" + address
	settings["advertised.listeners"] = "DIRECT://" + address
	second := &Broker{directory: directory, mainClass: "kafka.Kafka", flags: first.flags, classPath: first.classPath}
	if err := second.writeSettings(settings); err != nil {
		return nil, err
	}
	return second, second.Start()
}
