// Package aclsync implements sync.acls. It copies the ACLs of the relayed topics and synced groups to the destination,
// and keeps in the state topic which of them it has created, and which it withholds until a failover.
package aclsync

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

// ErrNoSourceACLs means that there is nothing to copy. The destination's ACLs stay as they are.
var ErrNoSourceACLs = errors.New("sync.acls has no effect, because the source has no authorizer")

// StateStore is the part of [syncstate.Store] that this package uses.
type StateStore interface {
	Refresh(ctx context.Context) error
	ListACLs() []*syncstate.ACL
	WriteACLs(ctx context.Context, states []syncstate.ACL) error
}

// Syncer has no state of its own, so any number of replicas can run one.
type Syncer struct {
	Config              *config.Config
	Source, Destination kafka.Admin
	// SourceCluster and DestinationCluster are cluster ids.
	SourceCluster, DestinationCluster string
	Store                             StateStore
	// ReadSourceStates returns the ACL states in the state topics on the source.
	ReadSourceStates func(context.Context) ([]*syncstate.ACL, error)
	// MayWrite returns false if the relay may be fenced.
	MayWrite func() bool
	Log      *zap.Logger
}

// Sync updates the destination once. topics has the source topic of each relayed destination topic.
//
// It reads the destination, the state topic and the source in that order. An ACL that another replica has created is
// then always known as owned, and a change that another replica has applied is never reverted.
func (s Syncer) Sync(ctx context.Context, topics map[string]string) error {
	existing, err := s.Destination.DescribeACLs(ctx)
	if errors.Is(err, kafka.ErrNoAuthorizer) { // which is no error if the source has none either
		_, sourceErr := describeSource(ctx, s.Source)
		return cmp.Or(sourceErr, err)
	}
	if err != nil {
		return err
	}
	if err := s.Store.Refresh(ctx); err != nil {
		return err
	}
	stored := make(aclStates)
	owned := make(aclSet)
	for _, state := range s.Store.ListACLs() {
		stored[state.Binding] = *state
		owned[state.Binding] = state.IsOwned
	}
	sourceACLs, err := s.describeSourceACLs(ctx)
	if err != nil {
		return err
	}
	translator := translator{s.SourceCluster, sourceACLs, newACLIndex(existing, owned)}
	expected, err := s.computeExpectedStates(ctx, translator, topics, stored)
	if err != nil {
		return err
	}
	changes := planChanges(expected, stored, newACLSet(existing))
	err = changes.apply(ctx, s.Destination, s.Store, s.MayWrite)
	if err == nil {
		s.logACLs(logevent.ACLsCreated, changes.toCreate)
		s.logACLs(logevent.ACLsDeleted, changes.toDelete)
	}
	return err
}

// CheckAccess fails if Sync could not read the ACLs of both clusters, or change those of the destination.
func CheckAccess(ctx context.Context, source, destination kafka.ACLAdmin) error {
	if _, err := describeSource(ctx, source); err != nil {
		return err
	}
	if _, err := destination.DescribeACLs(ctx); err != nil {
		return err
	}
	return destination.CheckACLsAlterable(ctx)
}

func describeSource(ctx context.Context, source kafka.ACLAdmin) ([]kafka.ACL, error) {
	acls, err := source.DescribeACLs(ctx)
	if errors.Is(err, kafka.ErrNoAuthorizer) {
		return nil, ErrNoSourceACLs
	}
	return acls, err
}

// describeSourceACLs omits those that a relay has copied from the destination, which would otherwise outlive their
// originals. It reads their states twice, since they are stored before a creation and removed after a deletion.
func (s Syncer) describeSourceACLs(ctx context.Context) (aclIndex, error) {
	statesBefore, err := s.ReadSourceStates(ctx)
	if err != nil {
		return aclIndex{}, err
	}
	acls, err := describeSource(ctx, s.Source)
	if err != nil {
		return aclIndex{}, err
	}
	statesAfter, err := s.ReadSourceStates(ctx)
	copies := make(aclSet)
	for _, state := range slices.Concat(statesBefore, statesAfter) {
		if state.IsOwned && state.SourceCluster == s.DestinationCluster {
			copies[state.Binding] = true
		}
	}
	return newACLIndex(acls, copies), err
}

func (s Syncer) computeExpectedStates(
	ctx context.Context, translator translator, topics map[string]string, stored aclStates,
) (aclStates, error) {
	groups, err := s.listGroups(ctx, translator.sourceACLs, stored)
	if err != nil {
		return nil, err
	}
	formerTopics, err := s.listFormerTopics(ctx, topics, stored)
	if err != nil {
		return nil, err
	}
	expected := make(aclStates)
	for name, sourceName := range topics {
		for _, state := range translator.translate(sourceName, resource{kafka.ResourceTopic, name}) {
			expected[state.Binding] = state
		}
	}
	for _, name := range groups {
		for _, state := range translator.translate(name, resource{kafka.ResourceGroup, name}) {
			expected[state.Binding] = state
		}
	}
	for name, sourceName := range formerTopics { // they follow revocations, and gain no access
		for _, state := range translator.translate(sourceName, resource{kafka.ResourceTopic, name}) {
			if _, isStored := stored[state.Binding]; isStored || state.Binding.IsDeny {
				expected[state.Binding] = state
			}
		}
	}
	return expected, nil
}

// listGroups returns the synced groups, among those that exist on the source, those that one of its ACLs names, and
// those of listFormerGroups.
func (s Syncer) listGroups(ctx context.Context, sourceACLs aclIndex, stored aclStates) ([]string, error) {
	if !s.Config.Sync.HasGroups() {
		return nil, nil
	}
	names, err := s.Source.ListGroupNames(ctx)
	if err != nil {
		return nil, err
	}
	names = append(names, sourceACLs.listLiteralNames(kafka.ResourceGroup)...)
	formerNames, err := s.listFormerGroups(ctx, names, stored)
	names = append(names, formerNames...)
	// As the name of a literal ACL, the wildcard would apply to every group.
	names = slices.DeleteFunc(names, func(name string) bool { return name == kafka.WildcardName || name == "" })
	return s.Config.SelectSyncedGroups(names), err
}

// listFormerGroups returns the destination's groups that have stored ACLs, but are not in sourceNames. A failing source
// omits the groups whose coordinator is offline, and those need their ACLs after the failover.
func (s Syncer) listFormerGroups(ctx context.Context, sourceNames []string, stored aclStates) ([]string, error) {
	isFormer := make(map[string]bool)
	for binding := range stored {
		if binding.ResourceType == kafka.ResourceGroup {
			isFormer[binding.Name] = true
		}
	}
	for _, name := range sourceNames {
		delete(isFormer, name)
	}
	if len(isFormer) == 0 {
		return nil, nil
	}
	names, err := s.Destination.ListGroupNames(ctx)
	return slices.DeleteFunc(names, func(name string) bool { return !isFormer[name] }), err
}

// listFormerTopics returns the source topic of each destination topic that has stored ACLs and still exists, but is
// not in topics. Its source may be deleted, deselected or unusable for a while, and its records remain.
func (s Syncer) listFormerTopics(
	ctx context.Context, topics map[string]string, stored aclStates,
) (map[string]string, error) {
	former := make(map[string]string)
	for binding, state := range stored {
		if binding.ResourceType == kafka.ResourceTopic && topics[binding.Name] == "" {
			former[binding.Name] = state.SourceName
		}
	}
	existing, err := s.Destination.DescribeTopics(ctx, slices.Collect(maps.Keys(former)))
	failures, err := kafka.SplitTopicErrors(err)
	maps.DeleteFunc(former, func(name, _ string) bool { return existing[name].Name == "" && failures[name] == nil })
	return former, err
}

func (s Syncer) logACLs(message string, acls []kafka.ACL) {
	const maxACLsPerLine = 100
	for chunk := range slices.Chunk(acls, maxACLsPerLine) {
		s.Log.Info(message, zap.Stringers("acls", chunk))
	}
}
