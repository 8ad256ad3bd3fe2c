package logevent

// Deferred commits and rolled files. The docs quote these up to the semicolon, so that part must not change.
const (
	// UploadsFailing is a substring of a health reason.
	UploadsFailing    = "is not accepting uploads"
	UploadRetrying    = "an upload failed; retrying"
	SpoolLost         = "spooled records were not uploaded; fetching them again"
	FilesNotCompleted = "some rolled files are still in progress; the next run completes them"
)
