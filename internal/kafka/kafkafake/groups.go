package kafkafake

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// ErrGroupNotEmpty is returned by AlterGroupOffsets while the group has members.
var ErrGroupNotEmpty = errors.New("the consumer group has members")

// group implements [kafka.ConsumerGroup]. admin.mutex guards its fields.
type group struct {
	admin   *Admin
	commits kafka.CommittedOffsets
	members []kafka.MemberDescription
}

// Group implements [kafka.Admin].
func (a *Admin) Group(name string) kafka.ConsumerGroup {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return a.findGroupLocked(name)
}

func (a *Admin) findGroupLocked(name string) *group {
	if a.groups[name] == nil {
		a.groups[name] = &group{admin: a, commits: make(kafka.CommittedOffsets)}
	}
	return a.groups[name]
}

// SetMemberCount sets the number of members of a consumer group.
func (a *Admin) SetMemberCount(groupName string, count int) {
	a.SetMembers(groupName, make([]kafka.MemberDescription, count)...)
}

// SetMembers replaces the members of a consumer group.
func (a *Admin) SetMembers(groupName string, members ...kafka.MemberDescription) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.findGroupLocked(groupName).members = members
}

// CommitOffsets stores commits as a member of the group would, so it succeeds while the group has members.
func (a *Admin) CommitOffsets(groupName string, commits kafka.CommittedOffsets) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	maps.Copy(a.findGroupLocked(groupName).commits, commits)
}

// ListGroupNames returns, in sorted order, the groups that have offsets or members.
func (a *Admin) ListGroupNames(context.Context) ([]string, error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if err := a.injectedErrors["ListGroupNames"]; err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a.groups)), func(name string) bool {
		return len(a.groups[name].commits) == 0 && len(a.groups[name].members) == 0
	}), nil
}

func (g *group) FetchCommittedOffsets(
	_ context.Context, partitions []kafka.TopicPartition,
) (kafka.CommittedOffsets, error) {
	return g.fetchOffsets("FetchCommittedOffsets", partitions)
}

func (g *group) FetchStableOffsets(
	_ context.Context, partitions []kafka.TopicPartition,
) (kafka.CommittedOffsets, error) {
	return g.fetchOffsets("FetchStableOffsets", partitions)
}

func (g *group) FetchAllOffsets(context.Context) (kafka.CommittedOffsets, error) {
	g.admin.mutex.Lock()
	defer g.admin.mutex.Unlock()
	if err := g.admin.injectedErrors["FetchAllOffsets"]; err != nil {
		return nil, err
	}
	return maps.Clone(g.commits), nil
}

func (g *group) fetchOffsets(method string, partitions []kafka.TopicPartition) (kafka.CommittedOffsets, error) {
	g.admin.mutex.Lock()
	defer g.admin.mutex.Unlock()
	if err := g.admin.injectedErrors[method]; err != nil {
		return nil, err
	}
	commits := make(kafka.CommittedOffsets)
	for _, partition := range partitions {
		if commit, found := g.commits[partition]; found {
			commits[partition] = commit
		}
	}
	return commits, nil
}

func (g *group) AlterGroupOffsets(_ context.Context, commits kafka.CommittedOffsets) error {
	g.admin.mutex.Lock()
	defer g.admin.mutex.Unlock()
	if err := g.admin.injectedErrors["AlterGroupOffsets"]; err != nil {
		return err
	}
	if len(g.members) > 0 {
		return ErrGroupNotEmpty
	}
	maps.Copy(g.commits, commits)
	return nil
}

func (g *group) CountMembers(context.Context) (int, error) {
	g.admin.mutex.Lock()
	defer g.admin.mutex.Unlock()
	return len(g.members), g.admin.injectedErrors["CountMembers"]
}

func (g *group) Describe(context.Context) (kafka.GroupDescription, error) {
	g.admin.mutex.Lock()
	defer g.admin.mutex.Unlock()
	return kafka.GroupDescription{Members: slices.Clone(g.members)}, g.admin.injectedErrors["Describe"]
}
