package logevent

// Messages of sync.groups.
const (
	GroupSynced         = "synced a consumer group"
	GroupNotSynced      = "a consumer group is not synced"
	NoGroupSelected     = "sync.groups matches no consumer group of the source"
	GroupSyncFailing    = "cannot sync consumer groups; retrying"
	GroupSyncResumed    = "syncing consumer groups again"
	LastGroupSyncFailed = "the last sync of consumer groups failed"
)
