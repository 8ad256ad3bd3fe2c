package kafkatest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
)

// Options configure a Cluster. The zero value is one broker without fault proxies.
type Options struct {
	Brokers int
	// Version is [Kafka27] or [Kafka28] for one broker in ZooKeeper mode, or empty for the current release.
	Version string
	// ProxyProtocols has one security protocol per FaultProxy. The listeners are named LINK0, LINK1 and so on.
	ProxyProtocols []string
	// Settings override the default broker settings.
	Settings map[string]string
	// JavaFlags and ClassPath are added to the defaults.
	JavaFlags, ClassPath []string
}

// FastStartupJavaFlag disables the optimizing JIT compiler, which costs a short-lived JVM on few CPUs more than it
// saves.
const FastStartupJavaFlag = "-XX:TieredStopAtLevel=1"

// startupTimeout bounds the wait for a broker or registry to accept requests.
// Beside parallel tests on two cores, a JVM can take over two minutes to start.
const startupTimeout = 6 * time.Minute

// PlaintextProxies returns the Options.ProxyProtocols of count proxies without TLS or SASL.
func PlaintextProxies(count int) []string { return slices.Repeat([]string{"PLAINTEXT"}, count) }

// Cluster is a running Apache Kafka cluster. Its topics have a replica on every broker.
type Cluster struct {
	// Address is the comma-separated bootstrap list that bypasses the proxies.
	Address string
	// Admin is connected to Address.
	Admin   *kadm.Client
	Brokers []*Broker
	// Proxies holds the unused proxies, initially in the order of Options.ProxyProtocols. Each has its own broker
	// listener, so a test can inject faults into one without affecting other tests.
	Proxies chan *FaultProxy

	allProxies    []*FaultProxy
	offsetsClient *kadm.Client // only for FetchGroupOffsets
}

// StartCluster starts the brokers and waits until they accept requests.
func StartCluster(ctx context.Context, options Options) (_ *Cluster, err error) {
	jars, err := fetchBrokerJars(ctx, options.Version)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Proxies: make(chan *FaultProxy, len(options.ProxyProtocols))}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	for range max(options.Brokers, 1) {
		directory, err := os.MkdirTemp("", "kafka-relay-broker-")
		if err != nil {
			return nil, err
		}
		c.Brokers = append(
			c.Brokers,
			&Broker{
				directory: directory,
				flags:     options.JavaFlags,
				classPath: append([]string{filepath.Join(jars, "*")}, options.ClassPath...),
			},
		)
	}
	all, release, err := c.reservePorts(ctx, len(options.ProxyProtocols))
	id := rand.Text()[:21] + "A" // 16 bytes in base64
	var formatting errgroup.Group
	for node := range all {
		formatting.Go(func() error {
			settings := c.buildBrokerSettings(node, all, options)
			if options.Version != "" {
				return c.Brokers[node].configureZooKeeperMode(settings, all[node])
			}
			return c.Brokers[node].formatStorage(ctx, id, settings)
		})
	}
	err = errors.Join(err, formatting.Wait())
	release()
	if err != nil {
		return nil, err
	}
	for _, broker := range c.Brokers {
		if err := broker.Start(); err != nil {
			return nil, err
		}
	}
	if err := c.connect(); err != nil {
		return nil, err
	}
	return c, c.WaitUntilReady(ctx)
}

// AttachCluster returns a Cluster for brokers that are already running at address, such as in-process ones.
func AttachCluster(address string) (*Cluster, error) {
	c := &Cluster{Address: address}
	return c, c.connect()
}

func (c *Cluster) seedBrokers() kgo.Opt { return kgo.SeedBrokers(strings.Split(c.Address, ",")...) }

func (c *Cluster) connect() (err error) {
	if c.offsetsClient, err = kadm.NewOptClient(c.seedBrokers()); err != nil {
		return err
	}
	if c.Admin, err = kadm.NewOptClient(c.seedBrokers(), kgo.MetadataMinAge(10*time.Millisecond)); err != nil {
		return err
	}
	// On a busy machine, a broker can take longer than the default of 15 s to create a hundred partitions.
	c.Admin.SetTimeoutMillis(int32(polling.Timeout.Milliseconds()))
	return nil
}

// reservePorts chooses the brokers' addresses and starts the proxies. The ports stay bound until release is called, so
// that no other process can bind them.
func (c *Cluster) reservePorts(ctx context.Context, proxyCount int) (all []brokerAddresses, release func(), err error) {
	var reserved []net.Listener
	release = func() {
		for _, listener := range reserved {
			_ = listener.Close()
		}
	}
	for range proxyCount {
		proxy := newFaultProxy()
		c.allProxies = append(c.allProxies, proxy)
		c.Proxies <- proxy
	}
	for range c.Brokers {
		var addresses []string
		for range 2 + proxyCount {
			listener, err := listenOnFreePort(ctx)
			if err != nil {
				return nil, release, err
			}
			reserved = append(reserved, listener)
			addresses = append(addresses, listener.Addr().String())
		}
		for i, proxy := range c.allProxies {
			if err := proxy.addBroker(ctx, addresses[2+i]); err != nil {
				return nil, release, err
			}
		}
		all = append(all, brokerAddresses{direct: addresses[0], controller: addresses[1], proxied: addresses[2:]})
		c.Address = strings.TrimPrefix(c.Address+","+addresses[0], ",")
	}
	return all, release, nil
}

// listenOnFreePort binds a loopback port below the ephemeral range, so that no outgoing connection can use the port
// between its release and the start of the server.
func listenOnFreePort(ctx context.Context) (listener net.Listener, err error) {
	const firstPort, portCount, maxAttempts = 10_000, 22_000, 100
	for range maxAttempts {
		address := fmt.Sprint("127.0.0.1:", firstPort+mathrand.IntN(portCount))
		if listener, err = new(net.ListenConfig).Listen(ctx, "tcp", address); err == nil {
			break
		}
	}
	return listener, err
}

// WaitUntilReady polls OffsetFetch, which also makes the brokers create __consumer_offsets.
func (c *Cluster) WaitUntilReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startupTimeout)
	defer cancel()
	failedIndex := -1
	err := polling.Poll(ctx, func() bool {
		failedIndex = slices.IndexFunc(c.Brokers, (*Broker).Exited)
		if failedIndex >= 0 {
			return true
		}
		_, err := c.FetchGroupOffsets(ctx, "warm-up")
		return err == nil
	})
	if err == nil && failedIndex < 0 {
		return nil
	}
	return errors.Join(fmt.Errorf("a broker did not start:\n%s", c.Brokers[max(failedIndex, 0)].Output()), err)
}

// Close kills the brokers and deletes their data.
func (c *Cluster) Close() {
	for _, client := range []*kadm.Client{c.Admin, c.offsetsClient} {
		if client != nil {
			client.Close()
		}
	}
	for _, broker := range c.Brokers {
		if broker.Process != nil {
			broker.Kill()
		}
		_ = os.RemoveAll(broker.directory)
	}
	for _, proxy := range c.allProxies {
		proxy.close()
	}
}

// StartClusterPair starts a source and a destination cluster concurrently.
func StartClusterPair(ctx context.Context, options Options) (source, destination *Cluster, err error) {
	if _, err := FetchBrokerJars(ctx); err != nil {
		return nil, nil, err
	}
	sourceErr := make(chan error)
	go func() {
		var err error
		source, err = StartCluster(ctx, options)
		sourceErr <- err
	}()
	destination, err = StartCluster(ctx, options)
	if err = errors.Join(err, <-sourceErr); err != nil {
		for _, started := range []*Cluster{source, destination} {
			if started != nil {
				started.Close()
			}
		}
	}
	return source, destination, err
}
