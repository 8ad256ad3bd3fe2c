package topics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/partitioner"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

// DestinationTopics holds the topics of one Kafka destination, and the mappings from source topics to them.
// It is safe for concurrent use.
//
// A source topic's default topic is the to of its entry in topics or else destination.topic, expanded.
// A dynamic topic is one that a step names.
type DestinationTopics struct {
	cache        *MetadataCache
	settings     *config.Destination
	routeTarget  string // the name of the destination, or of its group
	redactsNames bool   // a step may derive topic names from record data
	isInGroup    bool
	admin        kafka.Admin
	log          *zap.Logger
	redactor     *nameRedactor

	settingsBySource sync.Map // of *sourceSettings, by source topic
	// sourcesByDefaultTopic has the names of the selected source topics.
	sourcesByDefaultTopic atomic.Pointer[map[string][]string]

	clusterInfo atomic.Pointer[kafka.ClusterInfo]
	mappings    atomic.Pointer[mappingSnapshot]
	// possibleReplicas is keyed by source topic. It is nil unless two_way is set and topics are renamed.
	possibleReplicas atomic.Pointer[map[string]bool]

	// refreshLock guards targets and the replacement of mappings, and is held across admin requests.
	// It is a semaphore so that a destination group can cancel its wait.
	refreshLock *semaphore.Weighted
	targets     targetsByName
}

func newDestinationTopics(cache *MetadataCache, settings *config.Destination, admin kafka.Admin) *DestinationTopics {
	group := cache.config.FindDestinationGroup(settings.Name)
	routeTarget := cmp.Or(group, settings).Name
	d := &DestinationTopics{
		cache:        cache,
		settings:     settings,
		routeTarget:  routeTarget,
		redactsNames: cache.plan.TraitsFor(routeTarget).TopicsFromData,
		isInGroup:    group != nil,
		admin:        admin,
		redactor:     new(nameRedactor),
		refreshLock:  semaphore.NewWeighted(1),
	}
	d.log = d.RedactLogger(cache.log)
	if len(cache.config.Destinations) > 0 {
		d.log = d.log.With(zap.String("destination", settings.Name))
	}
	d.clusterInfo.Store(new(kafka.ClusterInfo))
	d.indexDefaultTopics(nil)
	d.resetMappings()
	return d
}

// DescribeCluster describes the cluster, and stores the result for ClusterInfo.
func (d *DestinationTopics) DescribeCluster(ctx context.Context) error {
	info, err := d.admin.DescribeCluster(ctx)
	if err == nil {
		d.clusterInfo.Store(&info)
	}
	return err
}

// ClusterInfo describes the cluster. It returns the zero value until DescribeCluster has succeeded.
func (d *DestinationTopics) ClusterInfo() kafka.ClusterInfo { return *d.clusterInfo.Load() }

// Admin returns the cluster's admin client.
func (d *DestinationTopics) Admin() kafka.Admin { return d.admin }

// usesDefaultTopic is false if steps or routes may leave the default topic of sourceTopic unused.
func (d *DestinationTopics) usesDefaultTopic(sourceTopic string) bool {
	traits := d.resolveSettings(sourceTopic).traits
	return !traits.SetsTopic && !traits.FiltersByTopic
}

// isEagerFor is false if the default topic of sourceTopic is created only when a record needs it.
func (d *DestinationTopics) isEagerFor(sourceTopic string) bool {
	replicas := d.possibleReplicas.Load()
	return d.usesDefaultTopic(sourceTopic) && (replicas == nil || !(*replicas)[sourceTopic])
}

// blocksSource reports whether source must not be read, because this destination lacks its mapping.
func (d *DestinationTopics) blocksSource(source *Source) bool {
	_, isMapped := d.mappings.Load().bySource[source]
	return !isMapped && !d.isInGroup && d.isEagerFor(source.Name)
}

func (d *DestinationTopics) validateDefaultTopic(sourceTopic string) error {
	name := d.DefaultTopic(sourceTopic)
	if err := d.validateTopicName(name, sourceTopic); err != nil {
		return NewConfigErrorf("topic %s cannot be relayed to %s: %w", sourceTopic, name, err)
	}
	return nil
}

// validateTopicName rejects an invalid name, a source topic and the dead-letter topic.
// It compares cluster ids, since different broker addresses can belong to one cluster.
func (d *DestinationTopics) validateTopicName(name, sourceTopic string) error {
	if err := kafka.CheckTopicName(name); err != nil {
		return err
	}
	clusterID := d.ClusterInfo().ID
	if d.cache.source.ID == clusterID && d.cache.config.Source.SelectsTopic(name) {
		settings := d.resolveSettings(sourceTopic)
		return fmt.Errorf("both sides are cluster %s, so the relay would read its own output; change %s, "+
			"or exclude the output with RELAY_SOURCE_EXCLUDE_PATTERN", clusterID,
			settings.nameSetting(settings.entry.To != "", "to", d.settings.EnvVariable("topic")))
	}
	if name == d.cache.config.DeadLetter.Topic && d.cache.findDeadLetterCluster().ID == clusterID {
		return errors.New("that is the dead-letter topic, which holds unmasked records; change RELAY_DEAD_LETTER_TOPIC")
	}
	return nil
}

// Probe refreshes a member of a destination group, which Refresh skips. It also fails if a mapped topic is unwritable.
func (d *DestinationTopics) Probe(ctx context.Context) error {
	if err := d.DescribeCluster(ctx); err != nil {
		return err
	}
	sources := d.cache.snapshot.Load().ready
	for _, source := range sources {
		if err := d.validateDefaultTopic(source.Name); err != nil && d.usesDefaultTopic(source.Name) {
			return err
		}
	}
	err := d.refreshMappings(ctx, sources, nil)
	mappings := d.mappings.Load()
	if retry.IsPermanent(err) && len(mappings.bySource) > 0 && !retry.IsPermanent(d.cache.filterFatalErrors(err)) {
		return eraseErrorType(err) // so that the relay starts, with this member down
	}
	if err != nil || d.cache.isDryRun {
		return err
	}
	var targets []*partitioner.Target
	for _, mapping := range mappings.bySource {
		targets = append(targets, mapping.Target)
	}
	for _, mapping := range mappings.dynamic {
		targets = append(targets, mapping.Target)
	}
	return d.redactor.redactError(d.checkWritable(ctx, targets))
}
