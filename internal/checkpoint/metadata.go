// Package checkpoint defines the metadata that the relay stores with each committed offset.
package checkpoint

import (
	"encoding/json"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// metadataVersion is the version of the stored format. Later versions may only add fields.
const metadataVersion = 1

// CommitMetadata is what the relay stores, as JSON, in the metadata of each committed offset.
type CommitMetadata struct {
	// TopicID is the id of the source topic that the offset belongs to. A recreated topic has another.
	TopicID string `json:"topic_id"`
	// SourceName is source.name, by which a relay in the opposite direction recognizes this cluster in relay.origin.
	SourceName string `json:"source_name,omitempty"`
	// Destination and Partitioning are the topic and the partitioning rule of the single destination.
	Destination  string `json:"destination,omitempty"`
	Partitioning string `json:"partitioning,omitempty"`
	// Rules has, for each named destination, the rule and a CRC-32 of the topic's name.
	// The names themselves could exceed the 4 KiB limit on commit metadata.
	Rules map[string]string `json:"rules,omitempty"`
	// EarlierRules has the rules of topics that a change of settings has replaced, newest first. Each is followed by
	// the CRC-32 of the topic's name and that of the destination's.
	EarlierRules []string `json:"earlier_rules,omitempty"`
	// Leased marks a source group's offset that is a copy of the lease group's, under exactly_once.
	Leased bool `json:"leased,omitempty"`
	// Starting marks a new group's start offsets while further requests are needed to commit them all.
	Starting bool `json:"starting,omitempty"`
	// Restored marks an offset that the group does not have yet, from a fence or the state topic. It is never stored.
	Restored bool `json:"restored,omitempty"`
	// Halted means that the record at the offset was not delivered, so the next owner sends it in isolation.
	Halted bool `json:"halted,omitempty"`
	// LimitedUntil is when, in Unix milliseconds, an exceeded error_limit allows bad records again.
	LimitedUntil int64 `json:"limited_until,omitempty"`
	// PausedSince is when, in Unix milliseconds, on_error: pause paused the partition at the Halted record.
	// PausedStep is where that record failed. Its error is not stored, since it may quote the record.
	PausedSince int64  `json:"paused_since,omitempty"`
	PausedStep  string `json:"paused_step,omitempty"`
}

type versionedMetadata struct {
	Version int `json:"kafka_relay"`
	CommitMetadata
}

// Encode returns the stored form of m.
func (m CommitMetadata) Encode() string {
	encoded, _ := json.Marshal(versionedMetadata{metadataVersion, m}) // cannot fail for these field types
	return string(encoded)
}

// ParseCommitMetadata is the inverse of Encode. found is false for metadata from another client, such as a tool that
// reset the offsets.
func ParseCommitMetadata(encoded string) (metadata CommitMetadata, found bool) {
	var stored versionedMetadata
	if json.Unmarshal([]byte(encoded), &stored) != nil || stored.Version < 1 {
		return CommitMetadata{}, false
	}
	return stored.CommitMetadata, true
}

// BelongsTo is false if a relay made commit on a deleted topic that had the same name as the one with topicID.
func BelongsTo(commit kafka.OffsetAndMetadata, topicID string) bool {
	metadata, found := ParseCommitMetadata(commit.Metadata)
	return !found || kafka.SameTopicID(metadata.TopicID, topicID)
}

// HasStarted is false if a group has no commits, or only an incomplete set of start offsets.
func HasStarted(commits kafka.CommittedOffsets) bool {
	for _, commit := range commits {
		metadata, _ := ParseCommitMetadata(commit.Metadata)
		if !metadata.Starting {
			return true
		}
	}
	return false
}
