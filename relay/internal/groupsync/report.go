package groupsync

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/groupcommit"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// report keeps the outcome of the latest rounds for monitoring, and logs its changes. Syncer.mutex guards it.
type report struct {
	log                  *zap.Logger
	fetchErr, publishErr error // of a whole round
	hasNoSelection       bool
	groups               map[string]*groupReport
}

// groupReport describes a group that has offsets to sync on this relay's partitions, or whose offsets are unknown.
type groupReport struct {
	// fetchTime is when its source offsets were last fetched, and syncedTime when those that the destination has were.
	fetchTime, syncedTime time.Time
	fetchErr, commitErr   error
	result                groupcommit.Result
	loggedState           status.GroupState
}

func (g *groupReport) findState() status.GroupState {
	switch {
	case g.fetchErr == nil && errors.Is(g.result.Err, groupcommit.ErrHasMembers):
		return status.GroupHasMembers
	case g.fetchErr != nil || g.commitErr != nil:
		return status.GroupFailing
	case g.result.PartitionCount == 0:
		return status.GroupPending
	case g.result.AheadCount > 0:
		return status.GroupAhead
	}
	return status.GroupSynced
}

func (s *Syncer) updateReport(update func(*report)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	update(&s.report)
}

// setRoundError stores err in target, which is a field of r.
func (r *report) setRoundError(target *error, err error) {
	if err != nil && *target == nil {
		r.log.Warn(logevent.GroupSyncFailing, zap.Error(err))
	} else if err == nil && *target != nil {
		r.log.Info(logevent.GroupSyncResumed)
	}
	*target = err
}

// setSelectedCount warns when no group is selected. A broker does not list the groups that the ACLs hide.
func (r *report) setSelectedCount(groupCount int) {
	if groupCount == 0 && !r.hasNoSelection {
		r.log.Warn(logevent.NoGroupSelected + "; check its patterns, and the Describe ACL on the groups")
	}
	r.hasNoSelection = groupCount == 0
}

func (r *report) setFetched(fetched []fetchedGroup, fetchTime time.Time) {
	groups := make(map[string]*groupReport)
	for _, group := range fetched {
		if group.err == nil && !group.hasOwnOffsets() {
			continue
		}
		current := cmp.Or(r.groups[group.name], &groupReport{syncedTime: fetchTime, loggedState: status.GroupPending})
		current.fetchErr = group.err
		if group.err == nil {
			current.fetchTime = fetchTime
		}
		groups[group.name] = current
	}
	r.groups = groups
}

func (r *report) listFetchTimes() map[string]time.Time {
	times := make(map[string]time.Time, len(r.groups))
	for name, group := range r.groups {
		times[name] = group.fetchTime
	}
	return times
}

func (r *report) setCommitted(written *round, results map[string]groupcommit.Result) {
	for name, group := range r.groups {
		fetchTime, found := written.fetchTimes[name]
		if !found {
			continue
		}
		group.result = results[name]
		group.commitErr = errors.Join(written.translationErrs[name], group.result.Err)
		if group.commitErr == nil && group.result.PartitionCount > 0 && fetchTime.After(group.syncedTime) {
			group.syncedTime = fetchTime
		}
		r.logChange(name, group)
	}
}

func (r *report) logChange(name string, group *groupReport) {
	state := group.findState()
	if state == group.loggedState {
		return
	}
	group.loggedState = state
	log := r.log.With(zap.String("group", name), zap.String("state", string(state)))
	if err := errors.Join(group.fetchErr, group.commitErr); err != nil {
		log.Warn(logevent.GroupNotSynced, zap.Error(err))
	} else if state != status.GroupPending {
		log.Info(logevent.GroupSynced, zap.Int("partitions", group.result.PartitionCount),
			zap.Int("partitions_ahead", group.result.AheadCount))
	}
}

// Snapshot returns the state of each group.
func (s *Syncer) Snapshot(now time.Time) (snapshot status.GroupSync) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	roundErr := errors.Join(s.report.fetchErr, s.report.publishErr)
	if roundErr != nil {
		snapshot.Problem = roundErr.Error()
	}
	for _, name := range slices.Sorted(maps.Keys(s.report.groups)) {
		group := s.report.groups[name]
		synced := status.SyncedGroup{Name: name, State: group.findState(), Age: max(now.Sub(group.syncedTime), 0)}
		if roundErr != nil {
			synced.State = status.GroupFailing
		}
		if err := cmp.Or(group.fetchErr, group.commitErr, roundErr); err != nil {
			synced.Problem = err.Error()
		}
		snapshot.Groups = append(snapshot.Groups, synced)
	}
	return snapshot
}
