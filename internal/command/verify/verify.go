// Package verify compares the output of the steps on the source with the records at the destination.
//
// Each record on either side becomes a row of two hashes and a position. Sorting the rows by hash makes equal records
// adjacent, regardless of repartitioning and duplicates. Sorting the matches by destination position reveals
// reordering.
package verify

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/command/migration"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/loopfilter"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// verifier is the state of one run.
type verifier struct {
	*migration.ClusterPair
	loopFilter  *loopfilter.Filter
	readerCount int // concurrent scans per cluster
	sourceRange topics.OffsetRange
	// compactedSources has the source topics that may have gaps above their log start offsets.
	compactedSources map[string]bool

	partitionTable partitionTable
	targets        targetSet
	report         reportBuilder
}

// Run compares the clusters of pair. Differences are in the report; an error means that the comparison did not finish.
func Run(ctx context.Context, pair *migration.ClusterPair) (Report, error) {
	exclusions, err := excludeIrreproducibleTopics(pair)
	if err != nil {
		return Report{}, err
	}
	v := newVerifier(pair)
	v.report.Unverified = exclusions
	sourceRange, open, err := v.FindStableRange(ctx, func(kafka.TopicPartition, int64) bool { return true })
	if err != nil {
		return Report{}, err
	}
	v.sourceRange = sourceRange
	lags, err := v.WaitForRelay(ctx, sourceRange.Until)
	if err != nil {
		return Report{}, err
	}
	if err := v.findUnrelayedDeletions(ctx); err != nil {
		return Report{}, err
	}
	configs, err := v.Source.DescribeTopicConfigs(ctx, slices.Collect(maps.Keys(v.TopicPlans)))
	if err != nil {
		return Report{}, err
	}
	for topic, entries := range configs {
		v.compactedSources[topic] = topics.IsCompacted(entries)
	}
	var expected, actual rowSet
	err = v.scanClusters(ctx, &expected, &actual)
	if err == nil {
		err = v.compareRows(ctx, &expected, &actual)
	}
	if err == nil {
		err = v.CheckTopicIDs(ctx)
	}
	if err = cmp.Or(err, expected.close(), actual.close()); err != nil {
		return Report{}, err
	}
	for _, lag := range lags {
		v.report.RelayLag += lag
	}
	v.completeCoverage(open)
	v.report.Notes = v.listNotes()
	return v.report.build(), nil
}

func newVerifier(pair *migration.ClusterPair) *verifier {
	const maxReaders = 8
	clusters := map[string]loopfilter.Cluster{pair.To.Name: {
		ID: func() string { return pair.DestinationID }, Admin: pair.Destination,
		OpenGroupAdmin: func(group string) (kafka.Admin, error) {
			return pair.NewAdmin(pair.To.Connection, group, pair.Log)
		},
	}}
	return &verifier{
		ClusterPair:      pair,
		loopFilter:       loopfilter.New(&pair.Config, pair.Plan, pair.SourceName, clusters, pair.Log),
		readerCount:      min(pair.Config.Workers, maxReaders),
		compactedSources: make(map[string]bool),
		partitionTable:   partitionTable{indexes: make(map[partitionRef]uint64)},
		targets: targetSet{
			pair: pair, nondeterminism: newNondeterminismIndex(pair), byName: make(map[string]*target),
		},
		report: newReportBuilder(),
	}
}

// bufferBytes returns the buffer size of one of bufferCount sort writers or readers that are in use at the same time.
func (v *verifier) bufferBytes(bufferCount int) int { return v.Config.MemoryLimit / 5 / bufferCount }
