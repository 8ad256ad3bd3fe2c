package logevent

// The topics setting.
const (
	TopicEntryUnused   = "applies to no selected topic"
	TopicStepsBypassed = "does not get the transforms of"
	TopicsCollide      = "also receives source topic"
)
