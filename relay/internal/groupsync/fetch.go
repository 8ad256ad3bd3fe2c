package groupsync

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/groupcommit"
	"github.com/kafkarelay/kafka-relay/internal/offsetmap"
	"github.com/kafkarelay/kafka-relay/internal/parallel"
)

// fetchedGroup is the result of fetching one consumer group's source offsets.
type fetchedGroup struct {
	name    string
	offsets map[*partition]groupOffset
	err     error
}

// fetch reads everything that a round needs of the source. After an error, the offsets of earlier rounds stay in use.
func (s *Syncer) fetch(ctx context.Context) error {
	cfg := s.options.Run.Config
	maxRunCount := offsetmap.ComputeMaxRunCount(len(s.options.Topics.ReadyPartitions()))
	// Listed before any request, so that an offset of a deleted topic is never applied to its successor.
	s.mutex.Lock()
	s.maxRunCount = maxRunCount
	partitions := slices.DeleteFunc(slices.Collect(maps.Values(s.partitions)), func(p *partition) bool {
		_, hasCopy := s.destinationTopics.LookUpMapping(p.topic, "")
		return !hasCopy // such as a replica topic under two_way
	})
	knownNames := slices.Collect(maps.Keys(s.report.groups))
	s.mutex.Unlock()

	startTime := time.Now()
	names, listErr := s.options.Source.Admin.ListGroupNames(ctx)
	if listErr != nil && len(names) == 0 {
		return listErr
	}
	if listErr != nil { // one broker has failed, and another may be taking over its groups
		names = append(names, knownNames...)
	}
	names = cfg.SelectSyncedGroups(names)
	s.updateReport(func(r *report) { r.setSelectedCount(len(names)) })
	if len(partitions) == 0 {
		s.storeGroups(nil, nil, startTime)
		return listErr
	}
	groups := parallel.MapLimited(names, groupcommit.MaxConcurrentGroups, func(name string) fetchedGroup {
		return s.fetchGroup(ctx, name, partitions)
	})
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	var oppositeErr error
	if cfg.TwoWay || s.options.Store.Start() != nil {
		oppositeErr = s.opposite.refresh(ctx, cfg.Source.RefreshInterval)
	}
	s.storeGroups(partitions, groups, startTime)
	s.startProbes(ctx, partitions)
	return errors.Join(listErr, oppositeErr)
}

func (s *Syncer) fetchGroup(ctx context.Context, name string, partitions []*partition) fetchedGroup {
	commits, err := s.options.Source.Admin.Group(name).FetchAllOffsets(ctx)
	group := fetchedGroup{name: name, offsets: make(map[*partition]groupOffset), err: err}
	for _, p := range partitions {
		if commit, found := commits[p.name]; found {
			group.offsets[p] = groupOffset{
				offset: commit.Offset,
				isFromDestination: s.options.Run.Config.TwoWay &&
					groupcommit.IsTranslatedFrom(commit, s.opposite.destinationID),
			}
		}
	}
	return group
}

// storeGroups replaces the groups of partitions. One whose fetch has failed keeps its previous offsets.
func (s *Syncer) storeGroups(partitions []*partition, groups []fetchedGroup, fetchTime time.Time) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, p := range partitions {
		previous := p.groups
		p.groups = make(map[string]groupOffset, len(previous))
		for _, group := range groups {
			offset, found := group.offsets[p]
			if group.err != nil {
				offset, found = previous[group.name]
			}
			if found {
				p.groups[group.name] = offset
			}
		}
	}
	s.report.setFetched(groups, fetchTime)
}

// hasOwnOffsets reports whether g has an offset that is not a translation by the opposite relay.
func (g fetchedGroup) hasOwnOffsets() bool {
	for _, offset := range g.offsets {
		if !offset.isFromDestination {
			return true
		}
	}
	return false
}
