package logevent

// Rolled files. The docs quote these up to the semicolon, so that part must not change.
const (
	FilesRecovered         = "recovered the files of a stopped writer"
	FileRecoveryFailed     = "cannot recover the files of a stopped writer; retrying"
	FileCompletionRetrying = "cannot complete a file; its records are durable, and the relay retries"
	PendingFileMissing     = "a file in progress is missing; it was completed by another writer, or deleted"
	FilesRolledEarly       = "more file names are in use than file.max_open; files are completed early and " +
		"are small, so raise file.max_open, or use fewer names"
)
