// Package config loads a validated [Config] from environment variables and an optional YAML file.
package config

import (
	"cmp"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/step"
)

// Config holds every setting. docs/configuration.md describes them.
type Config struct {
	Source             Source
	Destination        Destination // unused if Destinations is not empty
	Destinations       []*Destination
	Routes             []step.Route
	Ordering           Ordering
	Guarantee          Guarantee
	TransactionTimeout time.Duration
	Transforms         []step.Spec
	Topics             TopicEntries
	OnError            OnError // empty if unset: see [Config.ErrorPolicy]
	SkipRecords        SkipRecords
	ErrorLimit         Rate
	DeadLetter         DeadLetter
	TwoWay             bool
	Sync               Sync
	RateLimit          RateLimit
	Workers            int
	CPUs               int    // available to the process; not a setting
	ClientSetting      Client // as configured, so possibly ClientAuto
	Client             Client // the library in use; never ClientAuto
	MemoryLimit        int
	StopAtEnd          bool
	DrainTimeout       time.Duration
	HTTP               HTTP
	Graphite           Graphite
	Log                Log

	origins       map[string]origin         // by key, for the settings that the user set
	substitutions map[string][]substitution // by key, for the settings that contain ${env:NAME} references

	// These are for [Config.Reload].
	file            SettingsFile
	usesEnvironment bool
	writtenValues   map[string]string // by key, in canonical form; they include secrets
}

// Connection holds the addresses and security settings of one cluster or registry.
type Connection struct {
	Side    Side
	Brokers []string
	TLS     TLS
	SASL    SASL
	// Properties are raw librdkafka properties, keyed by canonical name.
	Properties map[string]string
}

// Source holds the settings of the cluster to consume from, or of the files to tail.
type Source struct {
	Connection
	Files                    SourceFiles
	Registry                 Registry
	FramedKeys, FramedValues Framing
	Contracts                ContractPolicy

	Topics          []string
	TopicPattern    *regexp.Regexp
	ExcludePattern  *regexp.Regexp
	Group           string
	GroupProtocol   GroupProtocol
	InstanceID      string
	Name            string
	Rack            string
	Readers         int
	Start           Start
	Until           time.Time // zero if unset
	CommitInterval  time.Duration
	SessionTimeout  time.Duration
	RefreshInterval time.Duration
}

// DeadLetter identifies the topic that stores bad records.
type DeadLetter struct {
	Topic   string
	Cluster string // "source", or a destination's name
}

// Log holds the logger's settings.
type Log struct {
	Level  string
	Format string
}

// Side is the key prefix of a Connection's settings, such as "source", "destinations.main" or "source.registry".
type Side string

// The sides of the source and of the single, unnamed destination.
const (
	SideSource      Side = "source"
	SideDestination Side = "destination"
)

// Client is a Kafka client library.
type Client string

// The values of client. ClientAuto appears only in [Config.ClientSetting].
const (
	ClientAuto      Client = "auto"
	ClientConfluent Client = "confluent"
	ClientFranz     Client = "franz"
)

// Guarantee is a delivery guarantee.
type Guarantee string

// The values of guarantee.
const (
	AtLeastOnce Guarantee = "at_least_once"
	ExactlyOnce Guarantee = "exactly_once"
)

// OnError is the policy for bad records.
type OnError string

// The values of on_error.
const (
	OnErrorStop       OnError = "stop"
	OnErrorPause      OnError = "pause"
	OnErrorDeadLetter OnError = "dead_letter"
	OnErrorSkip       OnError = "skip"
)

// CommitsBadRecords reports whether a partition continues after a bad record.
func (p OnError) CommitsBadRecords() bool { return p == OnErrorDeadLetter || p == OnErrorSkip }

// GroupProtocol is a consumer group rebalance protocol.
type GroupProtocol string

// The values of source.group_protocol. ProtocolConsumer is KIP-848, which requires Kafka 4.
const (
	ProtocolClassic  GroupProtocol = "classic"
	ProtocolConsumer GroupProtocol = "consumer"
)

// Ordering selects whether record order is preserved within a partition.
type Ordering string

// The values of ordering.
const (
	OrderPartition Ordering = "partition"
	OrderNone      Ordering = "none"
)

// Default returns the Config that applies when nothing is set.
func Default() Config {
	return Config{
		Source: Source{
			Connection:      newConnection(SideSource),
			Files:           newSourceFiles(),
			Registry:        newRegistry(SideSource),
			FramedKeys:      FramedAuto,
			FramedValues:    FramedAuto,
			Contracts:       CopyContracts,
			GroupProtocol:   ProtocolClassic,
			Readers:         1,
			CommitInterval:  time.Second,
			SessionTimeout:  45 * time.Second,
			RefreshInterval: 30 * time.Second,
		},
		Destination:        newDestination(string(SideDestination), SideDestination),
		Ordering:           OrderPartition,
		Guarantee:          AtLeastOnce,
		TransactionTimeout: 10 * time.Second,
		DeadLetter:         DeadLetter{Cluster: string(SideSource)},
		Sync:               Sync{Interval: 5 * time.Second},
		Workers:            runtime.GOMAXPROCS(0),
		CPUs:               runtime.GOMAXPROCS(0),
		ClientSetting:      ClientAuto,
		Client:             ClientFranz,
		MemoryLimit:        256 << 20,
		DrainTimeout:       25 * time.Second,
		HTTP:               HTTP{Address: defaultHTTPAddress},
		Graphite:           Graphite{Prefix: "relay.{host}", Interval: 15 * time.Second},
		Log:                Log{Level: "info", Format: "auto"},
	}
}

// IsSet reports whether the user set key, in the file or in the environment.
func (c *Config) IsSet(key string) bool {
	_, found := c.origins[key]
	return found
}

// ErrorPolicy returns on_error with its default applied.
func (c *Config) ErrorPolicy() OnError {
	if c.DeadLetter.Topic != "" {
		return cmp.Or(c.OnError, OnErrorDeadLetter)
	}
	return cmp.Or(c.OnError, OnErrorStop)
}

// DeadLetterConnection returns the Connection of the cluster that has the dead-letter topic.
func (c *Config) DeadLetterConnection() Connection {
	if destination := c.FindDestination(c.DeadLetter.Cluster); destination != nil {
		return destination.Connection
	}
	return c.Source.Connection
}

// HasRawProperties reports whether any cluster has raw properties, which only librdkafka accepts.
func (c *Config) HasRawProperties() bool {
	return slices.ContainsFunc(c.Clusters(), func(cluster Connection) bool { return len(cluster.Properties) > 0 })
}

// resolveClient returns the library that ClientSetting selects.
func (c *Config) resolveClient() Client {
	switch {
	case c.ClientSetting != ClientAuto:
		return c.ClientSetting
	case c.HasRawProperties():
		return ClientConfluent
	}
	return ClientFranz
}

// ReaderInstanceID returns the group.instance.id of the reader at readerIndex, or "" without static membership.
func (s Source) ReaderInstanceID(readerIndex int) string {
	if s.InstanceID == "" {
		return ""
	}
	return s.InstanceID + "-" + strconv.Itoa(readerIndex)
}

func newConnection(side Side) Connection {
	return Connection{Side: side, TLS: TLS{Verify: VerifyFull}}
}

// SettingKey returns the full key for a key that is relative to c.Side, such as "tls.ca_file".
func (c Connection) SettingKey(key string) string {
	if strings.HasSuffix(string(c.Side), registrySuffix) && c.Side != destinationsKey+registrySuffix {
		key = strings.TrimPrefix(key, "sasl.") // a registry has the same credential keys, but no sasl section
	}
	return string(c.Side) + "." + key
}

// EnvVariable returns the environment variable for a key that is relative to c.Side.
func (c Connection) EnvVariable(key string) string { return EnvVariable(c.SettingKey(key)) }

// String returns the side as messages name it, such as "source", "destination main" or "source registry".
func (s Side) String() string {
	return strings.ReplaceAll(strings.Replace(string(s), destinationsKey+".", "destination ", 1), ".", " ")
}
