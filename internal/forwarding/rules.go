// Package forwarding decides which source batches are written to the destination as they are, still compressed.
//
// The functions in this file depend only on their arguments, so that check gives the same reasons as a running relay.
package forwarding

import (
	"cmp"
	"errors"
	"slices"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/partitioner"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// minBatchBytes is the compressed size below which a batch's own request would cost more than merging it.
const minBatchBytes = 4 << 10

// RouteTopic returns the route targets that all records of topic go to, or why its batches must be decoded.
func RouteTopic(cfg *config.Config, plan chain.Plan, topic string) (chain.TopicRoutes, status.ReencodeReason) {
	if cfg.Source.ReadsFiles() {
		return chain.TopicRoutes{}, status.ReasonFiles
	}
	if cfg.Client != config.ClientFranz {
		return chain.TopicRoutes{}, status.ReasonClient
	}
	routes, err := plan.RouteTopic(topic)
	isSink := func(routeNumber int) bool {
		return ListCandidates(cfg, plan, routeNumber)[0].Kind() != config.KindKafka
	}
	switch {
	case slices.ContainsFunc(routes.Numbers, isSink): // first, since a route to files always has a validation step
		return chain.TopicRoutes{}, status.ReasonSink
	case cfg.TwoWay, errors.Is(err, chain.ErrStepsApply):
		return chain.TopicRoutes{}, status.ReasonSteps
	case err != nil:
		return chain.TopicRoutes{}, status.ReasonRoutes
	}
	return routes, ""
}

// ListCandidates returns the destinations that the route with routeNumber can write to, in order of preference.
func ListCandidates(cfg *config.Config, plan chain.Plan, routeNumber int) (candidates []*config.Destination) {
	target := cfg.AllDestinations()[0]
	if routeNumber > 0 {
		target = cfg.FindDestination(plan.Routes()[routeNumber-1].To)
	}
	for _, name := range target.GroupDestinations() {
		candidates = append(candidates, cfg.FindDestination(name))
	}
	if candidates == nil {
		return []*config.Destination{target}
	}
	return candidates
}

// CheckPartitioning returns a reason unless rule sends all of a source partition to one of partitionCount partitions.
// Whole source batches are too large to spread evenly.
func CheckPartitioning(rule config.Partitioning, partitionCount int32) status.ReencodeReason {
	if rule != config.PartitionPreserve && partitionCount > 1 {
		return status.ReasonPartitioning
	}
	return ""
}

// CheckMapping returns a reason unless the batches of sourcePartition can be forwarded through mapping.
func CheckMapping(mapping partitioner.Mapping, sourcePartition int32) status.ReencodeReason {
	if mapping.LacksPartition(sourcePartition) {
		return status.ReasonNewTopic
	}
	return CheckPartitioning(mapping.Rule, cmp.Or(mapping.HashPartitionCount, mapping.Target.PartitionCount.Load()))
}

// CheckFit returns a reason unless batch suits the settings of destination and the limits of its topic.
func CheckFit(
	batch *recordbatch.Batch,
	destination *config.Destination,
	topic *partitioner.Target,
) status.ReencodeReason {
	codec := batch.Codec()
	isCodecKept := string(destination.Compression) == codec.String() ||
		destination.Compression == config.CompressionAuto && codec != recordbatch.None
	switch {
	case !isCodecKept:
		return status.ReasonCompression
	case len(batch.Data) > min(destination.BatchSize, topic.Limits.Load().BatchBytes):
		return status.ReasonLargeBatch
	}
	return ""
}
