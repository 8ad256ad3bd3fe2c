package migration

import (
	"context"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/resume"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// loadFailback sets Failback, and makes Source return the offsets that the relay would resume from.
func (p *ClusterPair) loadFailback(ctx context.Context) error {
	if !p.Config.Source.Start.Failover {
		return nil
	}
	resolver, err := resume.Inspect(ctx, &p.Config, p.NewFactory(p.Config, nil, p.Log), p.Source, p.Destination, p.Log)
	if err != nil {
		return err
	}
	p.Source = resolver.WrapAdmin(p.Source)
	p.Failback = resolver.Start()
	if p.Failback.DestinationOffsets == nil {
		return topics.NewConfigErrorf("source.start is failover, and without sync.groups the relay does not store " +
			"where its copy begins at the destination")
	}
	return nil
}

// skipBeforeFailback raises the start of offsets to the fence.
func (p *ClusterPair) skipBeforeFailback(ctx context.Context, offsets topics.OffsetRange) (topics.OffsetRange, error) {
	fenced := make(kafka.CommittedOffsets)
	err := resume.RaiseToStart(ctx, p.Source, p.Failback, p.Partitions, fenced)
	starts := make(kafka.Offsets)
	for partition, offset := range offsets.From {
		starts[partition] = max(offset, fenced[partition].Offset)
	}
	offsets.From = starts
	return offsets, err
}
