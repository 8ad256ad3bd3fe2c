package client

import (
	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// FileSource is what a source of local files offers beyond the Kafka interfaces. It is safe for concurrent use.
type FileSource interface {
	// ApplySettings takes the settings of a relay before its first fetch.
	ApplySettings(*config.Config)
	// FindPath returns the path that matched the file of a partition, or "" if it has none.
	FindPath(kafka.TopicPartition) string
	// CountFiles returns the number of partitions that have a file.
	CountFiles() int
	// ListProblems returns an error for each path that matches and cannot be read.
	ListProblems() []error
}
