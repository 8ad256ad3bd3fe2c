package status

import "time"

// GroupSync is a snapshot of sync.groups, for the partitions that are assigned to the relay.
type GroupSync struct {
	Groups []SyncedGroup // sorted by name
	// Problem is why the latest round failed for all groups, or empty.
	Problem string
}

// SyncedGroup is a snapshot of a consumer group whose offsets the relay syncs.
type SyncedGroup struct {
	Name  string
	State GroupState
	// Age is the time since the source offsets were fetched that the destination's reflect.
	// Before the first sync, it is the time since the group was found.
	Age     time.Duration
	Problem string
}

// GroupState is the outcome of a group's latest sync.
type GroupState string

const (
	// GroupPending has not been synced yet.
	GroupPending GroupState = "pending"
	// GroupSynced has its translated offsets on the destination.
	GroupSynced GroupState = "synced"
	// GroupAhead is synced, except where it has committed a higher offset on the destination.
	GroupAhead GroupState = "ahead"
	// GroupHasMembers has members on the destination, so its offsets cannot be changed.
	GroupHasMembers GroupState = "has_members"
	// GroupFailing has had an error.
	GroupFailing GroupState = "failing"
)
