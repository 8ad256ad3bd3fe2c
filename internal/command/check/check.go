// Package check implements check --connect: it connects to every cluster, sink and schema registry, and runs the
// relay's startup checks. Like replay --dry-run, it plans the topics and does not apply the plan.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/client/filesource"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/lease"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/pipeline"
	"github.com/kafkarelay/kafka-relay/internal/schemaregistry"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// Reporter receives each result as soon as it is known, because a check of a cluster that is down is slow.
type Reporter interface {
	ReportEndpoints(endpoints []Endpoint)
	// ReportTopics has isEmptySelection set if no source topic is selected, and the relay would wait for one.
	ReportTopics(plans []topics.TopicPlan, omittedTopics []string, isEmptySelection bool)
	// ReportEntryWarnings takes the warnings about topics and skip_records that depend on the source cluster.
	ReportEntryWarnings(warnings []string)
	ReportForwarding(results []Forwarding)
	ReportSync(sync Sync)
	// ReportDeadLetterTopic takes nil if the topic exists.
	ReportDeadLetterTopic(toCreate *kafka.NewTopic)
	ReportLeases(group string, leases []lease.Topic)
	// ReportFailback takes the start of a relay with source.start: failover.
	ReportFailback(start *syncstate.Start)
}

// Endpoint is the state of a cluster, a sink or a schema registry.
type Endpoint struct{ Name, State string }

const (
	stateReady = "ready"
	stateDown  = "DOWN"
)

type checker struct {
	config   config.Config
	plan     chain.Plan
	clients  client.Factory
	source   kafka.Admin
	cache    *topics.MetadataCache
	reporter Reporter
}

// Run fails if any destination is down, even one that a failover or balance group could replace.
func Run(
	ctx context.Context, cfg config.Config, stages pipeline.Pipeline, clients client.Factory, reporter Reporter,
	log *zap.Logger,
) error {
	source, err := clients.SourceAdmin()
	if err != nil {
		return err
	}
	defer source.Close()
	destinations, closeDestinations, err := clients.OpenAdmins()
	defer closeDestinations()
	if err != nil {
		return err
	}
	resolver, err := inspectState(ctx, &cfg, clients, source, destinations, reporter, log)
	if err != nil {
		return err
	}
	var leaseStore *lease.OffsetStore // nil unless the guarantee is exactly_once
	if cfg.Guarantee == config.ExactlyOnce {
		store, closeStore, err := clients.OpenOffsetStore(ctx, source, cfg.Source.Group, cfg.AllDestinations()[0])
		if err != nil {
			return err
		}
		defer closeStore()
		leaseStore = store
		source = store
	}
	if resolver != nil {
		source = resolver.WrapAdmin(source)
	}
	cache, err := topics.Connect(ctx, cfg, stages.Plan, source, destinations, log)
	if err != nil {
		return err
	}
	cache.EnableMismatchChecks(clients.Seek, clients.Sample)
	c := checker{cfg, stages.Plan, clients, source, cache, reporter}

	endpoints, destinationsErr := c.probeDestinations(ctx)
	registries, registriesErr := probeRegistries(ctx, stages.Registries)
	reporter.ReportEndpoints(append(endpoints, registries...))
	sourceTopics, topicsErr := c.checkTopics(ctx)
	if leaseStore != nil {
		leases, err := leaseStore.Preview(ctx, cache.Destination(cfg.AllDestinations()[0].Name), sourceTopics)
		reporter.ReportLeases(leaseStore.GroupName, leases)
		topicsErr = cmp.Or(topicsErr, err)
		transactionalID := lease.ProbeTransactionalID(leaseStore.GroupName)
		destinationsErr = errors.Join(destinationsErr, clients.ExactlyOnce.Probe(ctx, transactionalID))
	}
	if topicsErr == nil {
		topicsErr = c.checkConsumerGroup(ctx, source, leaseStore, sourceTopics)
	}
	return errors.Join(destinationsErr, registriesErr, topicsErr)
}

func formatCluster(cluster kafka.ClusterInfo) string {
	return fmt.Sprintf("cluster %s, brokers: %d", cluster.ID, cluster.BrokerCount)
}

// probeSource returns an error for each file of source.files that cannot be read.
func (c checker) probeSource() (state string, _ error) {
	files := c.clients.Files
	if files == nil {
		return formatCluster(c.cache.SourceClusterInfo()), nil
	}
	problems := files.ListProblems()
	if c.config.StopAtEnd && files.CountFiles() == 0 {
		problems = append(problems, filesource.NewNoFilesError(&c.config))
	}
	return fmt.Sprintf("matching files: %d", files.CountFiles()), errors.Join(problems...)
}

// probeDestinations returns the source, followed by each destination that is not a group.
func (c checker) probeDestinations(ctx context.Context) (endpoints []Endpoint, allErrors error) {
	sourceState, allErrors := c.probeSource()
	endpoints = []Endpoint{{"source", sourceState}}
	for _, settings := range c.config.AllDestinations() {
		var err error
		state := stateReady
		cluster := c.cache.Destination(settings.Name)
		probeSink := c.clients.Destinations[settings.Name].Probe
		switch {
		case cluster != nil:
			err = cluster.DescribeCluster(ctx)
			state = formatCluster(cluster.ClusterInfo())
		case probeSink != nil:
			if err = probeSink(ctx); err != nil {
				err = fmt.Errorf("%s cannot be written: %w", settings.Side, err)
			}
		default:
			continue
		}
		if err != nil {
			state = stateDown
			allErrors = errors.Join(allErrors, err)
		}
		endpoints = append(endpoints, Endpoint{settings.Side.String(), state})
	}
	return endpoints, allErrors
}

func probeRegistries(ctx context.Context, all *schemaregistry.Registries) (endpoints []Endpoint, allErrors error) {
	for _, registry := range all.ListClients() {
		state := stateReady
		if subjects, err := registry.ListSubjects(ctx); err != nil {
			state = stateDown
			allErrors = errors.Join(allErrors, err)
		} else if len(subjects) == 0 && registry == all.Source() {
			state = "ready, but " + logevent.RegistryEmpty +
				", so data with a schema id cannot be translated or decoded"
		}
		endpoints = append(endpoints, Endpoint{registry.Side + " registry", state})
	}
	if allErrors != nil {
		return endpoints, allErrors
	}
	return endpoints, all.CheckSubjects(ctx)
}

// checkTopics plans the destination and dead-letter topics, and checks ACLs. It returns the selected source topics.
func (c checker) checkTopics(ctx context.Context) ([]kafka.Topic, error) {
	sourceTopics, plans, err := c.cache.Preview(ctx)
	isEmpty := err == nil && len(plans) == 0 && len(sourceTopics) == 0
	driftErr := c.checkConfigDrift(ctx, plans)
	c.reporter.ReportTopics(plans, c.cache.OmittedTopics(), isEmpty && !c.config.StopAtEnd)
	if c.config.Source.TopicPattern != nil { // otherwise config.Config.ReviewListedTopics has the same warnings
		c.reporter.ReportEntryWarnings(c.cache.EntryWarnings())
	}
	if isEmpty && c.config.StopAtEnd {
		err = topics.NewNoTopicsError()
	}
	if err != nil {
		return sourceTopics, err
	}
	for _, entry := range c.config.SkipRecords.ListUnmatched(sourceTopics) {
		warning := "skip_records entry " + entry + " names no partition of a selected topic"
		c.reporter.ReportEntryWarnings([]string{warning})
	}
	c.reporter.ReportForwarding(c.predictForwarding(ctx, sourceTopics, plans))
	if c.config.ErrorPolicy() == config.OnErrorDeadLetter {
		toCreate, err := c.cache.PreviewDeadLetters(ctx, sourceTopics)
		if err != nil {
			return sourceTopics, err
		}
		c.reporter.ReportDeadLetterTopic(toCreate)
	}
	firstCopyErr := c.cache.CheckFirstCopy(ctx, sourceTopics)
	accessErr := c.cache.CheckAccess(ctx, sourceTopics, plans)
	return sourceTopics, errors.Join(firstCopyErr, accessErr, driftErr, c.checkSync(ctx, plans))
}

// checkConsumerGroup fails if a consumer group has members that would block the relay's startup.
// leaseStore is nil unless the guarantee is exactly_once.
func (c checker) checkConsumerGroup(
	ctx context.Context, source kafka.Admin, leaseStore *lease.OffsetStore, sourceTopics []kafka.Topic,
) error {
	group := c.config.Source.Group
	commits, err := source.FetchCommittedOffsets(ctx, topics.ListPartitions(sourceTopics))
	if err != nil {
		return err
	}
	if leaseStore != nil {
		return leaseStore.MigrateToExactlyOnce(ctx, group, commits, zap.NewNop()) // this call only reads
	}
	if lease.HasLeasedOffsets(commits) {
		for _, destination := range c.config.UngroupedKafkaDestinations() {
			store, closeStore, err := c.clients.OpenOffsetStore(ctx, source, group, destination)
			if err != nil {
				return err
			}
			err = store.CheckNoMembers(ctx)
			closeStore()
			if err != nil {
				return err
			}
		}
	}
	start := c.config.Source.Start
	if len(sourceTopics) == 0 || checkpoint.HasStarted(commits) || start == (config.Start{}) || start.Failover {
		return nil
	}
	memberCount, err := source.Group(group).CountMembers(ctx)
	if err == nil && memberCount > 0 {
		return fmt.Errorf("group %s has %d members that consume other topics, so source.start cannot be stored",
			group, memberCount)
	}
	return err
}
