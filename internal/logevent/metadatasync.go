package logevent

// sync.topic_configs and sync.acls.
const (
	TopicConfigDrift   = "a destination topic's config differs from its source's"
	TopicConfigAltered = "altered a destination topic's config to follow its source"
	RetentionReduced   = "altered a destination topic's config to follow its source; it will now delete records sooner"
	ACLsCreated        = "created ACLs on the destination"
	ACLsDeleted        = "deleted ACLs on the destination"
	MetadataSyncFailed = "cannot sync; retrying"
)

// Substrings of an error and of a warning of check --connect.
const (
	UntranslatableLayout = "cannot be relayed with"
	ConfigDrift          = "config drift"
)
