package logevent

// Tailed files.
const (
	FileDisappeared = "a file was deleted or truncated, and no complete copy was found; its unread lines are lost"
	FileUnreadable  = "cannot read a file; retrying"
)
