package status

// MetadataSync is a snapshot of the topics' config drift, and of sync.topic_configs and sync.acls.
type MetadataSync struct {
	// DriftCounts has the number of configs that do not follow the source, by destination name and source topic.
	// It omits the topics that were not compared. The caller must not modify it.
	DriftCounts map[string]map[string]int
	// These are set if the latest round of that setting has failed.
	AreTopicConfigsFailing, AreACLsFailing bool
}
