package config

import (
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Destination is a Kafka cluster, a directory, a custom sink or a group of those. Its Kind selects which fields apply.
type Destination struct {
	Name string

	Connection
	Registry     Registry
	Topic        TopicTemplate
	Producers    int // a fixed pool size, or ProducersAuto
	Compression  Compression
	BatchSize    int
	Linger       time.Duration
	Partitioning Partitioning
	CreateTopics bool
	NewTopics    NewTopics
	// AllowMismatch lists the accepted differences between an existing destination topic and its source topic.
	AllowMismatch []string
	// Shared is true if other relays write to the same topics.
	Shared bool

	File File

	Custom  string
	Options *yaml.Node

	Failover, Balance []string
	After, MaxBackoff time.Duration
}

// Compression is a Kafka codec (none, gzip, snappy, lz4 or zstd), or CompressionAuto.
type Compression string

// CompressionAuto keeps the codec of a forwarded batch, and selects one for the other records.
const CompressionAuto Compression = "auto"

// Partitioning is a strategy for choosing destination partitions.
type Partitioning string

// The values of partitioning.
const (
	PartitionAuto     Partitioning = "auto"
	PartitionPreserve Partitioning = "preserve"
	PartitionKey      Partitioning = "key"
	PartitionSpread   Partitioning = "spread"
)

// The values of allow_mismatch.
const (
	MismatchRetention     = "retention"
	MismatchTimestampType = "timestamp_type"
)

// NewTopics overrides what created topics inherit from their source topic. A zero field inherits.
type NewTopics struct {
	Partitions        int
	ReplicationFactor int
	Config            map[string]string
}

// Kind is the type of a destination.
type Kind string

// The destination kinds.
const (
	KindKafka    Kind = "kafka"
	KindFile     Kind = "file"
	KindCustom   Kind = "custom"
	KindFailover Kind = "failover"
	KindBalance  Kind = "balance"
)

func newDestination(name string, side Side) Destination {
	return Destination{
		Name:         name,
		Connection:   newConnection(side),
		Registry:     newRegistry(side),
		Topic:        topicPlaceholder,
		Producers:    ProducersAuto,
		Compression:  CompressionAuto,
		BatchSize:    1 << 20,
		Linger:       2 * time.Millisecond,
		Partitioning: PartitionAuto,
		CreateTopics: true,
		File:         newFile(),
		After:        10 * time.Second,
		MaxBackoff:   2 * time.Minute,
	}
}

// Kind infers the destination's type from the fields that are set.
func (d *Destination) Kind() Kind {
	switch {
	case len(d.Brokers) > 0:
		return KindKafka
	case d.Failover != nil:
		return KindFailover
	case d.Balance != nil:
		return KindBalance
	case d.Custom != "":
		return KindCustom
	case d.File.Root != "":
		return KindFile
	}
	return KindKafka
}

// GroupDestinations returns the names of the destinations in a failover or balance group, or nil for other kinds.
func (d *Destination) GroupDestinations() []string { return slices.Concat(d.Failover, d.Balance) }

// Location returns, for display, the destination's brokers, directory, sink name or grouped destinations.
func (d *Destination) Location() string {
	return map[Kind]string{
		KindKafka:    strings.Join(d.Brokers, ","),
		KindFile:     d.File.Root,
		KindCustom:   d.Custom,
		KindFailover: strings.Join(d.Failover, ", then "),
		KindBalance:  strings.Join(d.Balance, " and "),
	}[d.Kind()]
}

// AllDestinations returns the named destinations or, if there are none, the single destination.
func (c *Config) AllDestinations() []*Destination {
	if len(c.Destinations) > 0 {
		return c.Destinations
	}
	return []*Destination{&c.Destination}
}

// FindDestination returns the destination called name, or nil.
func (c *Config) FindDestination(name string) *Destination {
	return findFirst(c.AllDestinations(), func(d *Destination) bool { return d.Name == name })
}

// FindDestinationGroup returns the failover or balance group that contains the destination called name, or nil.
func (c *Config) FindDestinationGroup(name string) *Destination {
	return findFirst(c.Destinations, func(d *Destination) bool { return slices.Contains(d.GroupDestinations(), name) })
}

func findFirst(destinations []*Destination, matches func(*Destination) bool) *Destination {
	index := slices.IndexFunc(destinations, matches)
	if index < 0 {
		return nil
	}
	return destinations[index]
}

// UngroupedKafkaDestinations returns the Kafka destinations that are in no group. A record that is routed to one of
// them is always written to that cluster.
func (c *Config) UngroupedKafkaDestinations() []*Destination {
	return slices.DeleteFunc(slices.Clone(c.AllDestinations()), func(d *Destination) bool {
		return d.Kind() != KindKafka || c.FindDestinationGroup(d.Name) != nil
	})
}

// Clusters returns the connections of a Kafka source and of each Kafka destination.
func (c *Config) Clusters() (connections []Connection) {
	if !c.Source.ReadsFiles() {
		connections = append(connections, c.Source.Connection)
	}
	for _, destination := range c.AllDestinations() {
		if destination.Kind() == KindKafka {
			connections = append(connections, destination.Connection)
		}
	}
	return connections
}
