// Package migration gives verify and offsets read access to a relay's source and to one of its destinations.
package migration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/command"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/suggest"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// Options are the flags that both commands have.
type Options struct {
	To   string // destination name; optional if there is only one
	Wait bool   // wait for the relay and for open transactions without a timeout
}

// ClusterPair is a source, a destination, and the mapping of topics between them that the settings define.
type ClusterPair struct {
	command.Clients
	Config config.Config
	Plan   chain.Plan
	To     *config.Destination
	Log    *zap.Logger

	Source, Destination kafka.Admin
	SourceName          string
	DestinationID       string
	TopicPlans          map[string]*TopicPlan  // by source topic
	Partitions          []kafka.TopicPartition // of the source topics, sorted
	// Failback is nil unless source.start is failover.
	Failback *syncstate.Start
	// OnWait is called on each poll with a description of what the command is waiting for.
	OnWait func(description string)

	options                  Options
	describedTopics          []kafka.Topic // all results of DescribeDestinationTopics
	scannedCount, totalCount atomic.Int64  // offsets
}

// Open connects to both clusters and plans the topics. It modifies neither cluster.
func Open(
	ctx context.Context, clients command.Clients, cfg config.Config, plan chain.Plan, options Options, log *zap.Logger,
) (*ClusterPair, error) {
	pair := &ClusterPair{Clients: clients, Config: cfg, Plan: plan, Log: log, options: options}
	if err := pair.connect(ctx); err != nil {
		pair.Close()
		return nil, err
	}
	return pair, nil
}

func (p *ClusterPair) connect(ctx context.Context) (err error) {
	if p.To, err = selectDestination(&p.Config, p.options.To); err != nil {
		return topics.NewConfigError(err)
	}
	if p.Source, err = p.NewAdmin(p.Config.Source.Connection, p.Config.Source.Group, p.Log); err != nil {
		return err
	}
	if p.Destination, err = p.NewAdmin(p.To.Connection, p.Config.Source.Group, p.Log); err != nil {
		return err
	}
	if err := p.loadFailback(ctx); err != nil {
		return err
	}
	destinations := map[string]kafka.Admin{p.To.Name: p.Destination}
	cache, err := topics.Connect(ctx, p.Config, p.Plan, p.Source, destinations, p.Log)
	if err != nil {
		return err
	}
	p.DestinationID = cache.Destination(p.To.Name).ClusterInfo().ID
	_, plans, err := cache.Preview(ctx)
	if err == nil && len(plans) == 0 {
		return topics.NewNoTopicsError()
	}
	p.SourceName = cache.SourceName()
	p.TopicPlans = make(map[string]*TopicPlan)
	for _, plan := range plans {
		p.TopicPlans[plan.Source.Name] = p.newTopicPlan(plan, cache.Destination(p.To.Name))
		p.Partitions = append(p.Partitions, plan.Source.ListPartitions()...)
	}
	p.markMergedTopics()
	return err
}

func selectDestination(cfg *config.Config, name string) (*config.Destination, error) {
	var names []string
	for _, destination := range cfg.UngroupedKafkaDestinations() {
		names = append(names, destination.Name)
	}
	name = strings.ToLower(strings.TrimSpace(name))
	switch {
	case cfg.TwoWay:
		return nil, errors.New("two_way is not supported, because neither topic is a copy of the other")
	case slices.Contains(names, name):
		return cfg.FindDestination(name), nil
	case len(names) == 0, cfg.FindDestination(name) != nil:
		return nil, errors.New("this command needs a Kafka destination outside any failover or balance group, " +
			"because a group's records may be at any of its destinations")
	case name != "":
		return nil, fmt.Errorf("--to is %q; %s", name, suggest.FormatHint(name, names))
	case len(names) > 1:
		return nil, fmt.Errorf("--to must name one of the Kafka destinations: %s", strings.Join(names, ", "))
	}
	return cfg.FindDestination(names[0]), nil
}

// Close closes the admin clients.
func (p *ClusterPair) Close() {
	for _, admin := range []kafka.Admin{p.Source, p.Destination} {
		if admin != nil {
			admin.Close()
		}
	}
}

// NewScanConfig returns the settings for one of readerCount concurrent scans of the cluster at connection.
// It selects franz-go, which is faster, unless raw properties require librdkafka.
func (p *ClusterPair) NewScanConfig(connection config.Connection, readerCount int) config.Config {
	cfg := p.Config
	cfg.Source.Connection = connection
	cfg.Source.Readers = readerCount
	if len(p.Config.Source.Properties)+len(p.To.Properties) == 0 {
		cfg.Client = config.ClientFranz
	}
	return cfg
}

// ScanRange calls visit for each batch from starts up to ends, and updates Progress. cfg is from NewScanConfig.
func (p *ClusterPair) ScanRange(
	ctx context.Context, cfg config.Config, starts, ends kafka.Offsets, visit func(*record.Batch) error,
) error {
	for partition, start := range starts {
		p.totalCount.Add(max(ends[partition]-start, 0))
	}
	return p.Scan(ctx, cfg, starts, ends, p.Log, func(batch *record.Batch, offsetCount int64) error {
		p.scannedCount.Add(offsetCount)
		return visit(batch)
	})
}

// Progress returns the number of offsets scanned on both clusters, and the size of all ranges started so far.
func (p *ClusterPair) Progress() (done, total int64) {
	return p.scannedCount.Load(), p.totalCount.Load()
}
