package failover

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/aclsync"
	"github.com/kafkarelay/kafka-relay/internal/groupcommit"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

// Report is the result of the command. Its JSON form is the output of --json.
type Report struct {
	StateTopic string `json:"state_topic"`
	// Fence is nil unless the relay is fenced.
	Fence  *Fence  `json:"fence"`
	Topics []Topic `json:"topics"`
	Groups []Group `json:"groups"`
	// WriteACLs are those that sync.acls withholds until a failover.
	WriteACLs []kafka.ACL `json:"write_acls"`
	// Failback is nil unless the relay has started with source.start: failover.
	Failback *Failback `json:"failback"`
	// IsApplied means that the fence is complete, every group is committed, and WriteACLs are granted.
	IsApplied bool     `json:"applied"`
	Warnings  []string `json:"warnings"`
}

// Fence describes the fence that applies.
type Fence struct {
	Epoch int64     `json:"epoch"`
	Time  time.Time `json:"time"`
	// IsComplete is false until --apply has recorded the end offsets.
	IsComplete bool `json:"complete"`
}

// Topic is the replication progress of one source topic.
type Topic struct {
	Name             string `json:"topic"`
	DestinationTopic string `json:"destination_topic"`
	// LastRecordTime is the latest timestamp among the last replicated records of its partitions, or nil.
	LastRecordTime *time.Time `json:"last_record_time"`
}

// Group is the translated offsets of one consumer group.
type Group struct {
	Name    string        `json:"group"`
	Offsets []GroupOffset `json:"offsets"`
	// ChangedCount of Offsets need a commit, or needed one. For AheadCount of them, the group has consumed further on
	// the destination, and keeps its offset.
	ChangedCount int `json:"changed"`
	AheadCount   int `json:"ahead"`
	// Problem is why the offsets are not, or would not be, committed.
	Problem string `json:"problem,omitempty"`
}

// GroupOffset is a group's last known source offset in one partition, and its translation.
type GroupOffset struct {
	DestinationTopic  string `json:"destination_topic"`
	Partition         int32  `json:"partition"`
	SourceOffset      int64  `json:"source_offset"`
	DestinationOffset int64  `json:"destination_offset"`
}

// Failback describes the start at the opposite relay's fence.
type Failback struct {
	FenceTime time.Time `json:"fence_time"`
	// Unreplicated has the destination's records that the opposite relay had not copied at that fence.
	Unreplicated []syncstate.Tail `json:"unreplicated"`
}

// Preview reports what Apply would do, and changes nothing.
func (s *Standby) Preview(ctx context.Context) (*Report, error) {
	return s.buildReport(ctx, groupcommit.Preview)
}

// Apply fences the relay, commits the groups' offsets, and grants the withheld ACLs. Each step is idempotent.
// A group that cannot be committed is not an error, and has a Problem. The report may accompany an error.
func (s *Standby) Apply(ctx context.Context) (*Report, error) {
	if err := s.ensureFence(ctx); err != nil {
		return nil, err
	}
	report, err := s.buildReport(ctx, groupcommit.Apply)
	if s.config.Sync.ACLs { // even after an error, since producers need not wait for consumers
		_, grantErr := aclsync.GrantWithheld(ctx, s.admin, s.store)
		err = errors.Join(err, grantErr)
	}
	if err == nil && report.Fence == nil {
		err = errFenceRemoved
	}
	if err == nil {
		report.IsApplied = !slices.ContainsFunc(report.Groups, func(group Group) bool { return group.Problem != "" })
		report.Warnings = append(report.Warnings, s.describeUnfencedRelays(ctx)...)
	}
	return report, err
}

type commitFunc func(context.Context, kafka.Admin, []*syncstate.Partition) (map[string]groupcommit.Result, error)

func (s *Standby) buildReport(ctx context.Context, commitGroups commitFunc) (*Report, error) {
	existing, err := s.describeTopics(ctx)
	if err != nil {
		return nil, err
	}
	states := s.listCurrentStates(existing)
	results, err := commitGroups(ctx, s.admin, states)
	if err != nil {
		return nil, err
	}
	report := &Report{
		StateTopic: s.store.Topic(), Topics: listTopics(states), Groups: listGroups(states, results),
		Warnings: s.warnings,
	}
	if s.config.Sync.ACLs {
		report.WriteACLs = aclsync.ListWithheld(s.store)
	}
	if fence := s.store.Fence(); fence != nil {
		report.Fence = &Fence{Epoch: fence.Epoch, Time: fence.Time, IsComplete: fence.EndOffsets != nil}
	}
	if start := s.store.Start(); start != nil {
		report.Failback = &Failback{FenceTime: start.FenceTime, Unreplicated: start.Tails}
	}
	for _, topic := range report.Topics {
		delete(existing, topic.DestinationTopic)
	}
	if len(existing) > 0 && s.config.Sync.HasGroups() {
		report.Warnings = append(report.Warnings, "the relay has stored no progress for these destination topics, "+
			"so no offsets are committed for them: "+strings.Join(slices.Sorted(maps.Keys(existing)), ", "))
	}
	return report, nil
}

// listTopics takes states in the order of their source partitions.
func listTopics(states []*syncstate.Partition) (list []Topic) {
	for _, state := range states {
		if len(list) == 0 || list[len(list)-1].Name != state.Topic {
			list = append(list, Topic{Name: state.Topic, DestinationTopic: state.DestinationTopic})
		}
		topic := &list[len(list)-1]
		timestamp := state.LastRecordTime
		if !timestamp.IsZero() && (topic.LastRecordTime == nil || timestamp.After(*topic.LastRecordTime)) {
			topic.LastRecordTime = new(timestamp.UTC())
		}
	}
	return list
}

func listGroups(states []*syncstate.Partition, results map[string]groupcommit.Result) (list []Group) {
	for _, name := range slices.Sorted(maps.Keys(results)) {
		result := results[name]
		group := Group{Name: name, ChangedCount: result.ChangedCount, AheadCount: result.AheadCount}
		if result.Err != nil {
			group.Problem = result.Err.Error()
		}
		for _, state := range states {
			if offset, found := state.Groups[name]; found {
				group.Offsets = append(group.Offsets, GroupOffset{
					DestinationTopic: state.DestinationTopic, Partition: state.Index,
					SourceOffset: offset.Source, DestinationOffset: offset.Destination,
				})
			}
		}
		list = append(list, group)
	}
	return list
}
