package groupcommit

import (
	"encoding/json/v2"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// commitMetadata is the stored metadata of a translated offset.
type commitMetadata struct {
	SourceCluster string `json:"kafka_relay_synced_from"`
	// Offset repeats the commit's own, because some clients keep the metadata that they have fetched.
	Offset int64 `json:"offset"`
}

func newTranslatedCommit(offset int64, sourceCluster string) kafka.OffsetAndMetadata {
	encoded, _ := json.Marshal(commitMetadata{sourceCluster, offset}) // cluster ids are ASCII
	return kafka.OffsetAndMetadata{Position: kafka.NewPosition(offset), Metadata: string(encoded)}
}

// IsTranslatedFrom reports whether commit is the translation of an offset on the cluster with the id sourceCluster.
func IsTranslatedFrom(commit kafka.OffsetAndMetadata, sourceCluster string) bool {
	var metadata commitMetadata
	return commit.Metadata != "" && json.Unmarshal([]byte(commit.Metadata), &metadata) == nil &&
		metadata == commitMetadata{sourceCluster, commit.Offset}
}
