package logevent

// The start of a relay with source.files.
const (
	NoSourceFiles      = "no readable file matches source.files.paths yet"
	LastLineIncomplete = "a file's last line has no newline yet, so this run omits it"
)
