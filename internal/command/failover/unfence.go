package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

var (
	// ErrWrittenSinceFence rejects Unfence without force.
	ErrWrittenSinceFence = errors.New("the destination has records from after the fence")
	// ErrFailbackStarted rejects Unfence even with force.
	ErrFailbackStarted = errors.New("a relay has started to copy back from this fence")
)

// Unfence lifts the fence, so that the relay resumes from its offsets. It does nothing if there is none.
// It needs the source too. Without force, it fails if the destination has been written since the fence.
func (s *Standby) Unfence(ctx context.Context, force bool) error {
	fence := s.store.Fence()
	if fence == nil {
		return nil
	}
	if err := s.checkNoFailback(ctx, fence); err != nil {
		return err
	}
	if !force {
		if err := s.checkNotWritten(ctx, *fence); err != nil {
			return err
		}
	}
	return s.writeFence(ctx, syncstate.Fence{Epoch: fence.Epoch, Time: fence.Time, IsLifted: true})
}

// checkNoFailback fails while the relay in the other direction can write, since the two would copy in a cycle.
func (s *Standby) checkNoFailback(ctx context.Context, fence *syncstate.Fence) error {
	source, err := s.clients.SourceAdmin()
	if err != nil {
		return err
	}
	defer source.Close()
	if _, err := source.DescribeCluster(ctx); err != nil {
		return err
	}
	stores, err := syncstate.ReadStores(ctx, syncstate.Clients{Admin: source, Fetcher: s.clients.StateFetcher}, s.log)
	for _, store := range stores {
		start := store.Start()
		if start.GetEpoch() < fence.Epoch || store.Fence() != nil {
			continue
		}
		for name, id := range fence.TopicIDs {
			if start.TopicIDs[name] == id {
				return fmt.Errorf("%w, as topic %s on the source shows; finish the failback, "+
					"or fence that relay first", ErrFailbackStarted, store.Topic())
			}
		}
	}
	return err
}

func (s *Standby) checkNotWritten(ctx context.Context, fence syncstate.Fence) error {
	ends, err := s.sampleEnds(ctx)
	if err != nil {
		return err
	}
	if fence.EndOffsets == nil {
		fence = s.completeFence(fence, ends, true)
	}
	written := slices.DeleteFunc(ends.listPartitions(), func(partition kafka.TopicPartition) bool {
		end, hasLeader := ends.offsets[partition]
		return hasLeader && end <= fence.EndOffsets.Find(partition)
	})
	if len(written) > 0 {
		return fmt.Errorf("%w, or no leader, in %s; the relay would append older records after them, "+
			"so fail back instead, or add --force", ErrWrittenSinceFence, kafka.FormatPartitions(written))
	}
	return nil
}
