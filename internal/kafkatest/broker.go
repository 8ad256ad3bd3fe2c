package kafkatest

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Broker is one node of a Cluster. One process has both the broker and the controller role.
type Broker struct {
	*Process
	directory        string
	mainClass        string // or the path of a Java source file
	flags, classPath []string
	settings         map[string]string
}

// brokerAddresses holds the listen addresses of one broker.
type brokerAddresses struct {
	direct, controller string
	proxied            []string
}

// FormatRack returns the broker.rack of the broker with this index. Its node id is brokerIndex + 1.
func FormatRack(brokerIndex int) string { return fmt.Sprint("rack-", brokerIndex) }

func (c *Cluster) buildBrokerSettings(node int, all []brokerAddresses, options Options) map[string]string {
	addresses := all[node]
	var voters []string
	for id, other := range all {
		voters = append(voters, fmt.Sprintf("%d@%s", id+1, other.controller))
	}
	listeners := "DIRECT://" + addresses.direct + ",CONTROLLER://" + addresses.controller
	advertised := "DIRECT://" + addresses.direct
	protocols := "DIRECT:PLAINTEXT,CONTROLLER:PLAINTEXT"
	for i, address := range addresses.proxied {
		listeners += fmt.Sprintf(",LINK%d://%s", i, address)
		advertised += fmt.Sprintf(",LINK%d://%s", i, c.allProxies[i].listeners[node].Addr())
		protocols += fmt.Sprintf(",LINK%d:%s", i, options.ProxyProtocols[i])
	}
	replicas := strconv.Itoa(len(all))
	inSync := strconv.Itoa(len(all)/2 + 1)
	settings := map[string]string{
		"node.id":                                  strconv.Itoa(node + 1),
		"broker.rack":                              FormatRack(node),
		"process.roles":                            "broker,controller",
		"controller.quorum.voters":                 strings.Join(voters, ","),
		"controller.listener.names":                "CONTROLLER",
		"inter.broker.listener.name":               "DIRECT",
		"listeners":                                listeners,
		"advertised.listeners":                     advertised,
		"listener.security.protocol.map":           protocols,
		"log.dirs":                                 filepath.Join(c.Brokers[node].directory, "log"),
		"auto.create.topics.enable":                "false",
		"default.replication.factor":               replicas,
		"min.insync.replicas":                      inSync,
		"offsets.topic.num.partitions":             "1",
		"offsets.topic.replication.factor":         replicas,
		"transaction.state.log.num.partitions":     "1",
		"transaction.state.log.replication.factor": replicas,
		"transaction.state.log.min.isr":            inSync,
		// Shorter timeouts and intervals than in production, so that tests finish sooner.
		"group.initial.rebalance.delay.ms":                            "0",
		"group.min.session.timeout.ms":                                "1000",
		"group.consumer.min.session.timeout.ms":                       "6000",
		"group.consumer.session.timeout.ms":                           "6000",
		"group.consumer.min.heartbeat.interval.ms":                    "500",
		"group.consumer.heartbeat.interval.ms":                        "500",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
		"log.cleaner.backoff.ms":                                      "500",
		"log.cleaner.dedupe.buffer.size":                              "16777216",
		"log.segment.delete.delay.ms":                                 "1000",
	}
	maps.Copy(settings, options.Settings)
	return settings
}

func (b *Broker) buildJavaArguments(main string, arguments ...string) []string {
	return slices.Concat(b.flags, []string{
		"-Xmx768m",
		"-XX:+UseSerialGC",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp",
		strings.Join(b.classPath, string(os.PathListSeparator)),
		main,
	}, arguments, []string{filepath.Join(b.directory, "server.properties")})
}

func (b *Broker) writeSettings(settings map[string]string) error {
	b.settings = settings
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		text.WriteString(name + "=" + settings[name] + "\n")
	}
	return os.WriteFile(filepath.Join(b.directory, "server.properties"), []byte(text.String()), 0o600)
}

func (b *Broker) formatStorage(ctx context.Context, clusterID string, settings map[string]string) error {
	b.mainClass = "kafka.Kafka"
	if err := b.writeSettings(settings); err != nil {
		return err
	}
	format := exec.CommandContext(
		ctx,
		"java",
		b.buildJavaArguments("kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config")...)
	if output, err := format.CombinedOutput(); err != nil {
		return fmt.Errorf("format the broker's storage: %w\n%s", err, output)
	}
	return nil
}

// Start starts the broker process, or restarts it after Kill. It does not wait until the broker is ready.
func (b *Broker) Start() (err error) {
	b.Process, err = StartProcess(nil, "java", b.buildJavaArguments(b.mainClass)...)
	return err
}
