package resume

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// Start returns the start of the latest failback, stored or only planned, or nil.
func (r *Resolver) Start() *syncstate.Start {
	planned := r.planned.Load()
	stored := r.findStoredStart()
	if stored.GetEpoch() >= planned.GetEpoch() {
		return stored
	}
	return planned
}

func (r *Resolver) findStoredStart() *syncstate.Start {
	if r.store == nil {
		return nil
	}
	return r.store.Start()
}

// PlanStart resolves source.start: failover, and does nothing for any other value. It writes nothing.
func (r *Resolver) PlanStart(ctx context.Context) error {
	if !r.config.Source.Start.Failover {
		return nil
	}
	destination, err := r.destination.DescribeCluster(ctx)
	if err != nil {
		return err
	}
	source := syncstate.Clients{Admin: r.source, Fetcher: r.clients.StateFetcher}
	opposites, err := FindOpposites(ctx, r.config, source, destination.ID, r.log)
	if err != nil {
		return err
	}
	start, err := opposites.MergeFences()
	stored := r.findStoredStart()
	switch {
	case err != nil:
		return err
	case start == nil && stored == nil:
		return topics.NewConfigErrorf("source.start is failover, but the source has no fence of a relay from the "+
			"destination for the selected topics; run kafka-relay failover --apply with that relay's settings, "+
			"and allow Describe and Read on the source's topics that begin with %s", syncstate.TopicPrefix)
	case start.GetEpoch() <= stored.GetEpoch():
		return nil
	}
	if err := r.checkNoOtherGroup(ctx); err != nil {
		return err
	}
	if err := r.checkNoLostRecords(ctx, start); err != nil {
		return err
	}
	if err := r.measureTails(ctx, start, opposites); err != nil {
		return err
	}
	r.planned.Store(start)
	return nil
}

// measureTails sets the destination's part of start, unless records may have been copied back already.
func (r *Resolver) measureTails(ctx context.Context, start *syncstate.Start, opposites Opposites) error {
	sourceName, err := r.findSourceName(ctx)
	if err != nil {
		return err
	}
	existing, err := topics.DescribeDestinationTopics(ctx, r.destination, r.config, sourceName, nil)
	if err != nil {
		return err
	}
	partitions := topics.ListPartitions(slices.Collect(maps.Values(existing)))
	slices.SortFunc(partitions, kafka.TopicPartition.Compare)
	logStarts, err := r.destination.ListLogStartOffsets(ctx, partitions)
	if err != nil {
		return fmt.Errorf("measure the unreplicated records: %w", err)
	}
	ends, err := r.destination.ListHighWatermarks(ctx, partitions)
	if err != nil {
		return fmt.Errorf("measure the unreplicated records: %w", err)
	}
	if r.store == nil { // then only the group's offsets show whether this is the first start
		if hasStarted, err := r.hasGroupStarted(ctx, start); err != nil || hasStarted {
			return err
		}
	}
	start.DestinationOffsets = make(syncstate.TopicOffsets)
	for _, partition := range partitions {
		start.DestinationOffsets.Raise(partition, ends[partition])
		first := max(logStarts[partition], opposites.findReplicatedEnd(partition, existing[partition.Topic].ID))
		if first < ends[partition] {
			start.Tails = append(start.Tails, syncstate.Tail{
				Topic: partition.Topic, Partition: partition.Partition, FirstOffset: first, EndOffset: ends[partition],
			})
		}
	}
	return nil
}

func (r *Resolver) findSourceName(ctx context.Context) (string, error) {
	source, err := r.source.DescribeCluster(ctx)
	return cmp.Or(r.config.Source.Name, source.ID), err
}

func (r *Resolver) hasGroupStarted(ctx context.Context, start *syncstate.Start) (bool, error) {
	var partitions []kafka.TopicPartition
	for name, offsets := range start.SourceOffsets {
		if r.config.Source.SelectsTopic(name) {
			topic := kafka.Topic{Name: name, PartitionCount: int32(len(offsets))}
			partitions = append(partitions, topic.ListPartitions()...)
		}
	}
	commits, err := r.source.FetchCommittedOffsets(ctx, partitions)
	return checkpoint.HasStarted(commits), err
}

// ApplyStart logs and stores a planned start. It must precede the relay's first record, and the state topic must exist.
// A replica that finds no stored start therefore measured the destination before any other wrote to it.
func (r *Resolver) ApplyStart(ctx context.Context) error {
	planned := r.planned.Load()
	if planned == nil {
		return nil
	}
	if r.store == nil {
		r.reportOnce.Do(func() { r.logStart(planned) })
		return nil
	}
	if err := r.store.Refresh(ctx); err != nil || r.store.Start().GetEpoch() >= planned.Epoch {
		return err
	}
	r.reportOnce.Do(func() { r.logStart(planned) })
	writer := r.clients.NewStateStore(r.config, r.destination, r.log) // unlike store's, its producer needs no lease
	defer writer.Close()
	if err := writer.Write(ctx, syncstate.PutStart(*planned)); err != nil {
		return err
	}
	return r.store.Refresh(ctx)
}

func (r *Resolver) logStart(start *syncstate.Start) {
	r.log.Info(logevent.FailbackStarted, zap.Time("failover", start.FenceTime), zap.Int64("epoch", start.Epoch))
	for _, tail := range start.Tails {
		r.log.Warn(logevent.UnreplicatedTail, zap.String("topic", tail.Topic), zap.Int32("partition", tail.Partition),
			zap.Int64("first_offset", tail.FirstOffset), zap.Int64("end_offset", tail.EndOffset))
	}
}
