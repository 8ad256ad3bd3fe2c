package logevent

// Failover and failback. The docs quote these up to the semicolon, so that part must not change.
const (
	RelayFenced          = "the relay is fenced"
	FenceLifted          = "the fence no longer applies; starting"
	CannotSupersedeFence = "cannot start at the offsets of a later failover"
	LeaseExpired         = "writes are suspended until the state topic has been read"
	FailbackStarted      = "starting at the offsets of a failover"
	// UnreplicatedTail has the fields topic, partition, first_offset and end_offset.
	UnreplicatedTail = "the destination has records that were not replicated before the failover"
	ProgressRestored = "the group has no offsets for some partitions; resuming from the state topic"
)

// FencedRunEnded is logged once a fenced relay has left its group.
const FencedRunEnded = "stopped relaying; waiting for the fence to be lifted"
