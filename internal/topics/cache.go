// Package topics discovers the source topics, maps them to destination topics, and creates and expands those.
//
// Changes to a destination are planned first, with read-only and validate-only requests (plan.go). A refresh applies
// the plan (apply.go), whereas [MetadataCache.Preview] returns it and a dry run only maps records by it.
package topics

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// MetadataCache holds the relay's view of the source topics, and a [DestinationTopics] for each Kafka destination.
// It is safe for concurrent use.
type MetadataCache struct {
	config       config.Config
	plan         chain.Plan
	source       cluster
	destinations []*DestinationTopics
	log          *zap.Logger

	// Set before the first refresh.
	seek     SeekFunc
	sample   SampleFunc // nil unless mismatch checks are enabled
	onEvict  func([]*Source)
	isDryRun bool

	snapshot atomic.Pointer[sourceSnapshot]
	// isGroupNew is true if the group has no committed offsets, so that source.start applies. Refresh resets it.
	isGroupNew atomic.Bool

	// refreshMutex is held across admin requests, so the record path reads snapshot instead.
	// Lock it before DestinationTopics.refreshLock.
	refreshMutex   sync.Mutex
	deadLetters    target
	deletedSources []deletedSource // oldest first
	omittedTopics  []string
	review         config.TopicReview // of the topics setting, for reviewedNames
	reviewedNames  []string
}

type cluster struct {
	kafka.Admin
	kafka.ClusterInfo
}

// sourceSnapshot is the immutable result of one refresh.
type sourceSnapshot struct {
	byName          map[string]*Source // includes deleted topics until their eviction, to detect a recreation
	ready           []*Source
	readyNames      []string  // sorted
	blocked         []*Source // selected, but a destination has no mapping for them
	recreationCount int
}

// Connect describes the source and the Kafka destinations concurrently, and returns all failures joined. It skips the
// members of destination groups, which may be down. admins is keyed by destination name.
func Connect(
	ctx context.Context, cfg config.Config, plan chain.Plan,
	source kafka.Admin, admins map[string]kafka.Admin, log *zap.Logger,
) (*MetadataCache, error) {
	c := &MetadataCache{
		config: cfg,
		plan:   plan,
		source: cluster{Admin: source},
		log:    log,
	}
	c.snapshot.Store(new(sourceSnapshot))
	c.deadLetters.Name = cfg.DeadLetter.Topic
	var requests sync.WaitGroup
	errs := make([]error, 1+len(cfg.AllDestinations()))
	for i, settings := range cfg.AllDestinations() {
		if admins[settings.Name] == nil {
			continue
		}
		destination := newDestinationTopics(c, settings, admins[settings.Name])
		c.destinations = append(c.destinations, destination)
		if !destination.isInGroup {
			requests.Go(func() { errs[1+i] = destination.DescribeCluster(ctx) })
		}
	}
	c.source.ClusterInfo, errs[0] = source.DescribeCluster(ctx)
	requests.Wait()
	return c, errors.Join(errs...)
}

// EnableMismatchChecks makes the cache reject destination topics that would retain less than their source topics.
// Call it before the first refresh. Commands that only read the destination do not need it.
func (c *MetadataCache) EnableMismatchChecks(seek SeekFunc, sample SampleFunc) {
	c.seek = seek
	c.sample = sample
}

// EnableDryRun makes the cache plan topics and partitions without creating them, and map records to the planned ones.
// Probe then does not check for write access. Call it before the first refresh.
func (c *MetadataCache) EnableDryRun() { c.isDryRun = true }

// SourceClusterInfo describes the source cluster.
func (c *MetadataCache) SourceClusterInfo() kafka.ClusterInfo { return c.source.ClusterInfo }

// SourceName returns the value of the {source} placeholder: source.name, or else the source's cluster id.
func (c *MetadataCache) SourceName() string { return cmp.Or(c.config.Source.Name, c.source.ID) }

// Destination returns the topics of the named destination, or nil if it is not a Kafka destination.
func (c *MetadataCache) Destination(name string) *DestinationTopics {
	for _, destination := range c.destinations {
		if destination.settings.Name == name {
			return destination
		}
	}
	return nil
}

// Source returns the named source topic, or nil if it is not relayed.
func (c *MetadataCache) Source(name string) *Source { return c.snapshot.Load().byName[name] }

// Exists reports whether source was ready at the last refresh, and has not been marked as deleted since.
func (c *MetadataCache) Exists(source *Source) bool {
	snapshot := c.snapshot.Load()
	_, isReady := slices.BinarySearch(snapshot.readyNames, source.Name)
	return isReady && snapshot.byName[source.Name] == source && !source.isDeleted.Load()
}

// RecreationCount returns how often a refresh has found a source topic deleted and recreated.
func (c *MetadataCache) RecreationCount() int { return c.snapshot.Load().recreationCount }

// ReadyTopicNames returns the sorted names of the source topics that are ready to be read.
func (c *MetadataCache) ReadyTopicNames() []string { return c.snapshot.Load().readyNames }

// ReadyPartitions returns every partition of the topics in ReadyTopicNames.
func (c *MetadataCache) ReadyPartitions() []kafka.TopicPartition {
	return listSourcePartitions(c.snapshot.Load().ready)
}

// SelectedSources returns the selected source topics by name, including those that are not ready to be read.
func (c *MetadataCache) SelectedSources() map[string]*Source {
	byName := make(map[string]*Source)
	for _, source := range c.snapshot.Load().listSelected() {
		byName[source.Name] = source
	}
	return byName
}

func (s *sourceSnapshot) listSelected() []*Source { return slices.Concat(s.ready, s.blocked) }
