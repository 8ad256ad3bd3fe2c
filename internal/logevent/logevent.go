// Package logevent holds the messages that users alert on and that tests wait for. It contains only constants.
//
// Users' alerts match the substrings that docs/operations.md and docs/guarantees.md quote, so those substrings are a
// public interface and must never change. All other text here may be reworded.
package logevent

// Log messages that the docs quote, in full or up to the semicolon. The quoted part must not change.
const (
	StartupBlocked        = "cannot start yet; retrying"
	RelayStuck            = "the relay is stuck"
	PartitionsLost        = "partitions lost; the next owner resumes from the last committed offset"
	TransactionAborted    = "a transaction was given up; it is aborted, and its records are consumed again"
	PausedAtBadRecord     = "a partition is paused at a bad record; the others continue"
	QuotaThrottling       = "a quota is throttling the relay"
	WriteRetrying         = "write to the destination failed; retrying"
	RelayBehind           = "the relay is behind"
	RelayCaughtUp         = "the relay has caught up"
	CaughtUpExceptBlocked = "caught up except for blocked partitions"

	DestinationDown = "a destination is down; rerouting its records within its group, if another destination is up"
)

// Substrings of errors and health reasons that the docs quote. They must not change.
const (
	JoiningGroup            = "waiting to join its group"
	GuaranteeChangeBlocked  = "before you change the guarantee"
	DuplicateInstanceID     = "same source.instance_id"
	StoppedAtBadRecord      = "stopped at topic"
	ErrorLimitExceeded      = "more bad records than error_limit"
	NotAcknowledging        = "is not acknowledging records"
	TransactionsUnavailable = "does not begin transactions"
	FetchStalled            = "records that are not arriving"
	NoMatchingRoute         = "matches no route"
	MissingPartition        = "has no partition"
	OpenTransaction         = "a transaction that is open at offset"
	NoLeader                = "has no leader"
	CorruptBatch            = "corrupt record batch"
	HeldPartitionList       = "held source partitions: "
	CopyIncomplete          = "the copy is incomplete"
)

// Process lifecycle and monitoring.
const (
	RelayStarted        = "relay started"
	RelayStopped        = "relay stopped"
	RelayFailed         = "relay failed"
	RelayRecovered      = "the relay is making progress again"
	HTTPServerStarted   = "serving the status page and metrics"
	GraphitePushFailed  = "cannot push metrics to Graphite; retrying"
	CredentialsReloaded = "reloaded changed credential files"
)

// Consumer group and offsets.
const (
	PartitionsAssigned = "partitions assigned"
	PartitionsRevoked  = "partitions revoked"
	ReadersRestarting  = "restarting the readers to rejoin the consumer group"
	DuplicatesExpected = "the next owner will duplicate some records"
	StartOverridden    = "resuming from committed offsets, which override source.start; " +
		"use a new source.group to apply source.start"
	SourceRecordsDeleted    = "the source deleted records before they were relayed; resuming at the log start offset"
	SourceLogTruncated      = "the source log was truncated; resuming at an earlier offset, which may duplicate records"
	SourceGroupResetIgnored = "the source group's offsets were reset, which has no effect under exactly_once; " +
		"to rewind, stop the relay, delete the lease topic and reset the offsets again"
)

// Topics.
const (
	NoSourceTopics       = "no source topic is selected; waiting for one to be created"
	SourceTopicRecreated = "a source topic was deleted and recreated; consuming the new topic from its beginning"
	TopicCreated         = "created topic"
	TopicExpanded        = "added partitions to topic"
	TopicConfigRejected  = "the cluster rejects an optional setting of a new topic, so its default applies"
)

// The record path.
const (
	BadRecordsSkipped         = "bad records were skipped"
	BadRecordsDeadLettered    = "bad records went to the dead-letter topic"
	BatchRetrying             = "records are blocked by a retriable error; retrying"
	PartitionsHeld            = "pausing partitions until their destination responds; the others continue"
	TopicsPaused              = "topics are paused by their entries in the topics setting"
	RecordsSkippedBySetting   = "skipped the records that skip_records lists"
	SkipRecordsUnmatched      = "entries of skip_records name no partition of a selected topic, so they have no effect"
	LoopRecordsFiltered       = "records are filtered out because their relay.origin header names their destination"
	AbandonedProducerReplaced = "replacing a producer to discard its abandoned records"
	PoolResized               = "resized the producer pool"
	FailedProducerReplaced    = "replacing a producer after a fatal error"
	ZeroTimestampChanged      = "client confluent writes timestamp 0 as 1ms; client franz keeps it"
)

// Verdicts and states that the commands print.
const (
	VerifySinceFailover       = "since the failover"
	VerifyComplete            = "The copy is complete"
	VerifyDiffers             = "The destination DIFFERS"
	VerifyNotVerified         = "The copy is NOT VERIFIED"
	VerifyNothingCompared     = "Nothing was compared"
	VerifyRetainedOnly        = "for the records that the source still holds"
	GroupRejected             = "REJECTED"
	GroupHasMembers           = "has active members"
	DestinationNeverWritten   = "has never held a record"
	TopicDeletedDuringCommand = "was deleted while the command ran"
	RegistryEmpty             = "it has no subjects"
)

// Substrings of errors, warnings and advice that contain no setting or value to identify them.
const (
	RequestTimedOut     = "did not respond within"
	StoppedEarly        = "stopped before the end offsets"
	AccessDenied        = "access is denied"
	RetentionNotChecked = "its retention and limits were not checked"
	CompactionLost      = "it keeps deleted and replaced rows"
	NoBottleneck        = "there is nothing to change"
	Standby             = "This relay is a standby"
)
