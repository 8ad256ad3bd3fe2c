// Package client declares the constructors through which a relay opens its clients. It imports no Kafka library;
// package factory fills in the constructors.
package client

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/durability"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/lease"
	"github.com/kafkarelay/kafka-relay/internal/parallel"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/internal/transaction"
	"github.com/kafkarelay/kafka-relay/producerpool"
)

// Factory opens a relay's clients. The caller closes each client that it opens.
type Factory struct {
	SourceAdmin    func() (kafka.Admin, error)
	Seek           topics.SeekFunc // reads the source
	Sample         topics.SampleFunc
	FindDelayed    FindDelayed
	SourceThrottle *kafka.ThrottleTracker
	// GroupMember opens a member of the source consumer group.
	GroupMember func(readerIndex int, listener kafka.RebalanceListener) (kafka.GroupMember, error)
	// Fetcher opens a fetcher on the source, with no partitions assigned.
	Fetcher func() (kafka.Fetcher, error)
	// SyncAdmin and StateFetcher are the source's counterparts of those of [DestinationFactory].
	SyncAdmin    func() (kafka.Admin, error)
	StateFetcher func() (kafka.Fetcher, error)
	// Files is nil unless the source is source.files.
	Files FileSource
	// Destinations is keyed by destination name. It has no entries for failover and balance groups.
	Destinations map[string]DestinationFactory
	// DeadLetterProducer opens a producer on the cluster of the dead-letter topic.
	DeadLetterProducer producerpool.ProducerFactory
	ExactlyOnce        ExactlyOnceFactory
}

// ExactlyOnceFactory replaces Factory.GroupMember and the destination's Producer under exactly_once.
type ExactlyOnceFactory struct {
	// GroupMember opens a member of a consumer group on the destination.
	GroupMember func(readerIndex int, group string, listener kafka.RebalanceListener) (kafka.GroupMember, error)
	Producer    func(transactionalID string) transaction.Open
	// Probe returns the error with which the destination would reject a producer with transactionalID, if any.
	Probe func(ctx context.Context, transactionalID string) error
}

// DestinationFactory opens one destination's clients. A Kafka cluster has no Probe; a sink has only Producer and Probe.
type DestinationFactory struct {
	Producer producerpool.ProducerFactory
	Admin    func() (kafka.Admin, error)
	// GroupAdmin opens an Admin that also supports consumer group requests.
	GroupAdmin func(group string) (kafka.Admin, error)
	// SyncAdmin opens a GroupAdmin on which the periodic requests of sync are cheap.
	SyncAdmin func() (kafka.Admin, error)
	// StateFetcher opens a fetcher with small buffers, for a state topic.
	StateFetcher func() (kafka.Fetcher, error)
	Probe        func(context.Context) error
	Throttle     *kafka.ThrottleTracker
	// ListTrackers, if set, returns the tracker of each open sink writer that defers durability.
	ListTrackers func() []*durability.Tracker
	// Flush, if set, completes the open rolled files, and waits until readers see them.
	Flush func(context.Context) error
	// WaitForRecovery, if set, returns nil once readers see the rolled files that an earlier crash left in progress.
	// Its errors are retriable.
	WaitForRecovery func(context.Context) error
	// OnPoolResize, if set, adapts the fetchers to a new size of the destination's producer pool.
	OnPoolResize func(size int)
}

// FindDelayed finds committed records that an open transaction hides from a read_committed consumer. It reads source
// partitions from starts up to ends, and returns the offset after the last such record of each partition that has one.
// Unless until is zero, it ignores the first record with a timestamp at or after until, and all later records.
type FindDelayed func(ctx context.Context, starts, ends kafka.Offsets, until time.Time) (kafka.Offsets, error)

// OpenAdmins opens an Admin for each Kafka destination, keyed by name. Call closeAll even after an error.
func (f Factory) OpenAdmins() (admins map[string]kafka.Admin, closeAll func(), _ error) {
	admins = make(map[string]kafka.Admin)
	closeAll = func() { parallel.ForEach(slices.Collect(maps.Values(admins)), kafka.Admin.Close) }
	for name, destination := range f.Destinations {
		if destination.Admin == nil {
			continue
		}
		admin, err := destination.Admin()
		if err != nil {
			return admins, closeAll, err
		}
		admins[name] = admin
	}
	return admins, closeAll, nil
}

// OpenOffsetStore opens the store of sourceGroup's exactly_once offsets on a Kafka destination.
// After a success, the caller must call closeStore.
func (f Factory) OpenOffsetStore(
	ctx context.Context, source kafka.Admin, sourceGroup string, destination *config.Destination,
) (_ *lease.OffsetStore, closeStore func(), _ error) {
	sourceInfo, err := source.DescribeCluster(ctx)
	if err != nil {
		return nil, nil, err
	}
	group := lease.GroupName(sourceGroup, sourceInfo.ID)
	admin, err := f.Destinations[destination.Name].GroupAdmin(group)
	if err != nil {
		return nil, nil, err
	}
	return lease.NewOffsetStore(source, admin, group), admin.Close, nil
}
