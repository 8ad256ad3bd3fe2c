package groupsync

import (
	"context"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/offsetmap"
)

// probe finds an anchor for a partition that relays no record, and so gets no Produce response. Its fields are read in
// this order. A record from sourceEnd on did not exist when destinationEnd was listed, so its copy is at or above that.
// If no record from delivered up to sourceEnd is relayed, (delivered, destinationEnd) is therefore an anchor.
type probe struct {
	recorder                             *offsetmap.Recorder
	delivered, destinationEnd, sourceEnd int64
}

// tryResolve returns false while the outcome is open. It adds a valid anchor to segment if isNeeded is set.
func (p *probe) tryResolve(segment *offsetmap.Segment, progress offsetmap.Progress, isNeeded bool) (isResolved bool) {
	if !isNeeded || progress.RecordsEnd > p.delivered || p.sourceEnd < p.delivered {
		return true
	}
	if segment.End < p.sourceEnd {
		return false
	}
	segment.AddRecords(p.delivered, p.destinationEnd, 0)
	return true
}

// startProbes ignores errors. The offset maps stay valid without probes, and the next round retries.
func (s *Syncer) startProbes(ctx context.Context, partitions []*partition) {
	probes := make(map[*partition]*probe)
	destinations := make(map[*partition]kafka.TopicPartition)
	var sourceNames, destinationNames []kafka.TopicPartition
	s.mutex.Lock()
	for _, p := range partitions {
		mapping, found := s.destinationTopics.LookUpMapping(p.topic, "")
		if found && p.needsProbe && p.probe == nil {
			probes[p] = &probe{recorder: p.recorder, delivered: p.recorder.LoadProgress().Delivered}
			destinations[p] = kafka.TopicPartition{Topic: mapping.Target.Name, Partition: p.name.Partition}
			sourceNames = append(sourceNames, p.name)
			destinationNames = append(destinationNames, destinations[p])
		}
	}
	s.mutex.Unlock()
	if len(probes) == 0 {
		return
	}
	destinationEnds := listAvailableEnds(ctx, s.options.Destination, destinationNames)
	sourceEnds := listAvailableEnds(ctx, s.options.Source.Admin, sourceNames)

	s.mutex.Lock()
	defer s.mutex.Unlock()
	for p, started := range probes {
		var hasDestinationEnd, hasSourceEnd bool
		started.destinationEnd, hasDestinationEnd = destinationEnds[destinations[p]]
		started.sourceEnd, hasSourceEnd = sourceEnds[p.name]
		if hasDestinationEnd && hasSourceEnd && started.recorder == p.recorder {
			p.probe = started
		}
	}
}

// listAvailableEnds returns the high watermarks of the partitions that have a leader, or nil after an error.
func listAvailableEnds(ctx context.Context, admin kafka.Admin, partitions []kafka.TopicPartition) kafka.Offsets {
	ends, err := kafka.ListOnlineHighWatermarks(ctx, admin, partitions)
	if err != nil {
		return nil
	}
	return ends
}
