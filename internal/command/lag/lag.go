// Package lag measures how far a relay's consumer group is behind, from the brokers alone. It writes nothing.
package lag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/command"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/lease"
	"github.com/kafkarelay/kafka-relay/internal/resume"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// Sampler holds the connections for repeated reports. It is not safe for concurrent use.
type Sampler struct {
	config config.Config
	seek   topics.SeekFunc
	admins []kafka.Admin // to close
	cache  *topics.MetadataCache
	// source returns the offsets that a relay would resume from. Under exactly_once, it is leases.
	source kafka.Admin
	leases *lease.OffsetStore // nil under at_least_once
	group  kafka.ConsumerGroup
	// failback is nil unless source.start is failover and the source has a fence.
	failback *syncstate.Start
}

// Open connects to the source and, under exactly_once, to the destination. seek resolves a time in source.start.
func Open(
	ctx context.Context, clients command.Clients, cfg config.Config, seek topics.SeekFunc, log *zap.Logger,
) (*Sampler, error) {
	s := &Sampler{config: cfg, seek: seek}
	if err := s.connect(ctx, clients, log); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Sampler) connect(ctx context.Context, clients command.Clients, log *zap.Logger) (err error) {
	groupName := s.config.Source.Group
	if s.source, err = clients.NewAdmin(s.config.Source.Connection, groupName, log); err != nil {
		return err
	}
	s.admins = append(s.admins, s.source)
	s.group = s.source.Group(groupName)
	if s.config.Source.Start.Failover {
		source := syncstate.Clients{Admin: s.source, Fetcher: clients.NewFactory(s.config, nil, log).StateFetcher}
		opposites, err := resume.FindOpposites(ctx, &s.config, source, "", log)
		if err != nil {
			return err
		}
		s.failback, _ = opposites.MergeFences() // without a fence, the group's offsets are all that is known
	}
	if s.config.Guarantee == config.ExactlyOnce {
		cluster, err := s.source.DescribeCluster(ctx)
		if err != nil {
			return err
		}
		groupName = lease.GroupName(groupName, cluster.ID)
		destination, err := clients.NewAdmin(s.config.AllDestinations()[0].Connection, groupName, log)
		if err != nil {
			return err
		}
		s.admins = append(s.admins, destination)
		if _, err := destination.DescribeCluster(ctx); err != nil { // it reports a wrong address quickly
			return err
		}
		s.leases = lease.NewOffsetStore(s.source, destination, groupName)
		s.source = s.leases
		s.group = destination.Group(groupName)
	}
	s.cache, err = topics.Connect(ctx, s.config, chain.Plan{}, s.source, nil, zap.NewNop())
	return err
}

// Close closes the connections.
func (s *Sampler) Close() {
	for _, admin := range s.admins {
		admin.Close()
	}
}

// sample is what the brokers returned for one report.
type sample struct {
	commits kafka.CommittedOffsets
	// starts applies to the partitions without a commit. The three maps omit the partitions without a leader.
	logStarts, starts, ends kafka.Offsets
}

// Sample reports on every partition of the selected topics.
func (s *Sampler) Sample(ctx context.Context) (Report, error) {
	selected, topicErrs, err := s.cache.SelectTopics(ctx)
	if err != nil {
		return Report{}, err
	}
	if len(selected) == 0 {
		return Report{}, cmp.Or(errors.Join(topicErrs...), topics.NewNoTopicsError())
	}
	group, err := s.group.Describe(ctx)
	if err != nil {
		return Report{}, err
	}
	offsets, err := s.fetchOffsets(ctx, selected)
	if err != nil {
		return Report{}, err
	}
	report := Report{Time: time.Now().UTC(), Group: s.config.Source.Group, IsRebalancing: group.IsRebalancing}
	if s.leases != nil {
		report.LeaseGroup = s.leases.GroupName
	}
	owners := s.addMembers(&report, group.Members)
	offlineCount := 0
	for _, topic := range selected {
		totals := Topic{Name: topic.Name}
		isPaused := s.config.Topics.Find(topic.Name).Paused
		for _, name := range topic.ListPartitions() {
			partition := offsets.describePartition(name, isPaused)
			if owner, isOwned := owners[name]; isOwned {
				partition.Owner = &owner.ID
				owner.add(partition)
			}
			if partition.State == StateNoLeader {
				offlineCount++
			}
			totals.add(partition)
			report.Partitions = append(report.Partitions, partition)
		}
		report.Lag += totals.Lag
		report.Topics = append(report.Topics, totals)
	}
	for _, err := range topicErrs {
		report.Problems = append(report.Problems, err.Error())
	}
	if offlineCount > 0 {
		report.Problems = append(report.Problems,
			fmt.Sprintf("the lag omits %d partitions that have no leader", offlineCount))
	}
	return report, nil
}

// addMembers sets report.Members, and returns the owner of each source partition.
func (s *Sampler) addMembers(report *Report, members []kafka.MemberDescription) map[kafka.TopicPartition]*Member {
	slices.SortFunc(members, func(a, b kafka.MemberDescription) int {
		return cmp.Or(strings.Compare(a.InstanceID, b.InstanceID), strings.Compare(a.Host, b.Host),
			strings.Compare(a.ID, b.ID))
	})
	owners := make(map[kafka.TopicPartition]*Member)
	report.Members = make([]Member, len(members))
	for i, member := range members {
		report.Members[i] = Member{
			ID: member.ID, InstanceID: member.InstanceID, ClientID: member.ClientID, Host: member.Host,
		}
		if s.leases != nil {
			member.Partitions = s.leases.SourcePartitions(member.Partitions)
		}
		for _, partition := range member.Partitions {
			owners[partition] = &report.Members[i]
		}
	}
	return owners
}

// fetchOffsets requests the log start offsets before the commits, and the end offsets after them. All of them advance
// meanwhile, so any other order could put a valid commit outside the log.
func (s *Sampler) fetchOffsets(ctx context.Context, selected []kafka.Topic) (offsets sample, err error) {
	partitions := topics.ListPartitions(selected)
	online, _, err := kafka.SplitByLeader(ctx, s.source, partitions)
	if err != nil {
		return offsets, err
	}
	if offsets.logStarts, err = s.source.ListLogStartOffsets(ctx, online); err != nil {
		return offsets, err
	}
	if offsets.commits, err = s.source.FetchCommittedOffsets(ctx, partitions); err != nil {
		return offsets, err
	}
	offsets.starts = offsets.logStarts
	start := s.config.Source.Start
	if start != (config.Start{}) && !checkpoint.HasStarted(offsets.commits) {
		bounds, err := topics.FindOffsetRange(ctx, s.source, s.seek, config.Source{Start: start}, online)
		if err != nil {
			return offsets, err
		}
		offsets.starts = bounds.From
	}
	topicIDs := make(map[string]string)
	for _, topic := range selected {
		topicIDs[topic.Name] = topic.ID
	}
	maps.DeleteFunc(offsets.commits, func(partition kafka.TopicPartition, commit kafka.OffsetAndMetadata) bool {
		return !checkpoint.BelongsTo(commit, topicIDs[partition.Topic])
	})
	if err := resume.RaiseToStart(ctx, s.source, s.failback, partitions, offsets.commits); err != nil {
		return offsets, err
	}
	offsets.ends, err = s.source.ListHighWatermarks(ctx, online)
	return offsets, err
}

func (s sample) describePartition(name kafka.TopicPartition, isPausedBySetting bool) Partition {
	partition := Partition{Topic: name.Topic, Partition: name.Partition}
	commit, isCommitted := s.commits[name]
	metadata, _ := checkpoint.ParseCommitMetadata(commit.Metadata)
	position := s.starts[name]
	if isCommitted {
		if !metadata.Restored {
			partition.Committed = &commit.Offset
		}
		partition.DeletedCount = max(s.logStarts[name]-commit.Offset, 0)
		position = commit.Offset + partition.DeletedCount
	}
	end, hasLeader := s.ends[name]
	if hasLeader {
		partition.End = &end
		partition.Lag = new(max(end-position, 0))
	}
	if metadata.PausedSince != 0 {
		partition.PausedSince = time.UnixMilli(metadata.PausedSince).UTC()
		partition.PausedStep = metadata.PausedStep
	}
	switch {
	case !hasLeader:
		partition.State = StateNoLeader
	case partition.DeletedCount > 0:
		partition.State = StateDeleted
	case metadata.PausedSince != 0:
		partition.State = StatePaused
	case metadata.Halted:
		partition.State = StateHalted
	case commit.Offset > end:
		partition.State = StateBeyondEnd
	case isPausedBySetting:
		partition.State = StatePausedBySetting
	case !isCommitted || metadata.Restored:
		partition.State = StateNoCommit
	default:
		partition.State = StateOK
	}
	return partition
}
