// Package loopfilter prevents a record from being sent to the cluster and topic in one of its relay.origin headers.
// The relay and verify both apply it to the outputs of the steps, so a step that removes those headers disables it.
package loopfilter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/origin"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/transform"
)

// RestoreAdvice tells the user how to relay records that the filter would drop or fail.
const RestoreAdvice = "to restore such records, add the step {remove: relay.origin, in: headers}"

// Cluster has the clients of one Kafka destination.
type Cluster struct {
	// ID returns the cluster id, or "" until the cluster has responded.
	ID    func() string
	Admin kafka.Admin
	// OpenGroupAdmin returns a new Admin that supports consumer group requests.
	OpenGroupAdmin func(group string) (kafka.Admin, error)
}

// Filter drops the records that would return to their origin. It is safe for concurrent use.
type Filter struct {
	sourceName string
	entries    config.TopicEntries
	// destinationsByRoute is indexed by route number. A route has several entries for a group, and none for a file.
	destinationsByRoute [][]*destination
	log                 *zap.Logger

	mutex        sync.Mutex
	droppedCount int64
	lastLogTime  time.Time
}

// New returns a Filter for clusters, which is keyed by destination name. Records for other destinations always pass.
func New(cfg *config.Config, plan chain.Plan, sourceName string, clusters map[string]Cluster, log *zap.Logger) *Filter {
	byRouteTarget := make(map[string][]*destination)
	var routeTarget string
	for _, settings := range cfg.AllDestinations() {
		group := cfg.FindDestinationGroup(settings.Name)
		if cluster, found := clusters[settings.Name]; found {
			routeTarget = cmp.Or(group, settings).Name
			added := &destination{Cluster: cluster, settings: settings, isInGroup: group != nil, log: log}
			added.names.Store(&map[string]bool{})
			byRouteTarget[routeTarget] = append(byRouteTarget[routeTarget], added)
		}
	}
	// In a plan without routes, every record has route number 0, and there is only one route target.
	destinationsByRoute := [][]*destination{byRouteTarget[routeTarget]}
	for _, route := range plan.Routes() {
		destinationsByRoute = append(destinationsByRoute, byRouteTarget[route.To])
	}
	return &Filter{sourceName: sourceName, entries: cfg.Topics, destinationsByRoute: destinationsByRoute, log: log}
}

type destinationPartition struct {
	destination *destination
	partition   kafka.TopicPartition
}

// match is an output with a relay.origin header that names its destination, at the given partition and offset.
type match struct {
	output *transform.Record
	destinationPartition
	offset int64
}

// Apply drops the outputs of batch that would return to their origin, and returns their count. If the origin does not
// have the original record, it fails the output instead, since dropping it would lose it.
// An error indicates an outage, and leaves batch unchanged.
func (f *Filter) Apply(ctx context.Context, batch *record.Batch) (droppedCount int64, _ error) {
	if !origin.HasHeader(batch) {
		return 0, nil
	}
	matches, err := f.findMatches(ctx, batch)
	if err != nil || len(matches) == 0 {
		return 0, err
	}
	highWatermarks, err := fetchHighWatermarks(ctx, matches)
	if err != nil {
		return 0, err
	}
	for _, match := range matches {
		if highWatermark, found := highWatermarks[match.destinationPartition]; found && match.offset >= highWatermark {
			err := fmt.Errorf("the record's relay.origin header names its destination %s, "+
				"which does not have the original, as after a topic is recreated; %s", match.partition, RestoreAdvice)
			match.output.Fail(&record.StepError{Step: match.destination.settings.Side.String(), Err: err})
			continue
		}
		match.output.Drop()
		droppedCount++
	}
	batch.ApplyDrops()
	if droppedCount > 0 {
		f.logDrops(batch, droppedCount)
	}
	return droppedCount, nil
}

// findMatches examines every relay.origin header, since in a ring of clusters the oldest one names the destination.
func (f *Filter) findMatches(ctx context.Context, batch *record.Batch) (matches []match, _ error) {
	sourceTopic, _ := batch.Partition()
	entry := f.entries.Find(sourceTopic)
	for routeNumber, destinations := range f.destinationsByRoute {
		for _, destination := range destinations {
			clusterID := destination.ID()
			defaultTopic := cmp.Or(entry.To, destination.settings.Topic).Expand(sourceTopic, f.sourceName)
			for _, output := range batch.Outputs() {
				if batch.RouteNumber(output) != routeNumber {
					continue
				}
				topic := cmp.Or(output.Topic, defaultTopic)
				for _, header := range slices.Backward(output.Headers) {
					if header.Key != origin.HeaderKey {
						continue
					}
					stamp, isValid := origin.Parse(header.Value)
					if !isValid || string(stamp.Topic) != topic {
						continue
					}
					isMatch := clusterID != "" && string(stamp.Cluster) == clusterID
					// In a migration, both clusters may have the same source.name. That name then means the source.
					if !isMatch && string(stamp.Cluster) != f.sourceName {
						var err error
						if isMatch, err = destination.hasName(ctx, stamp.Cluster, topic); err != nil {
							return nil, err
						}
					}
					if isMatch {
						partition := kafka.TopicPartition{Topic: topic, Partition: stamp.Partition}
						originPartition := destinationPartition{destination, partition}
						matches = append(matches, match{output, originPartition, stamp.Offset})
						break
					}
				}
			}
		}
	}
	return matches, nil
}

// fetchHighWatermarks omits the members of destination groups, where one member's outage must not block the others.
func fetchHighWatermarks(ctx context.Context, matches []match) (map[destinationPartition]int64, error) {
	offsets := make(map[destinationPartition]int64)
	for _, match := range matches {
		if !match.destination.isInGroup {
			offsets[match.destinationPartition] = max(offsets[match.destinationPartition], match.offset)
		}
	}
	for key, maxOffset := range offsets {
		highWatermark, err := key.destination.fetchHighWatermark(ctx, key.partition, maxOffset)
		if err != nil {
			return nil, err
		}
		offsets[key] = highWatermark
	}
	return offsets, nil
}

func (f *Filter) logDrops(batch *record.Batch, count int64) {
	const logInterval = time.Minute
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.droppedCount += count
	if time.Since(f.lastLogTime) < logInterval {
		return
	}
	f.lastLogTime = time.Now()
	topic, partition := batch.Partition()
	f.log.Warn(logevent.LoopRecordsFiltered+"; "+RestoreAdvice,
		zap.Stringer("partition", kafka.TopicPartition{Topic: topic, Partition: partition}),
		zap.Int64("total_records", f.droppedCount))
}
