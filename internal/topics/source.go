package topics

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// Source is one incarnation of a source topic: a topic that is deleted and recreated gets a new Source.
// It is safe for concurrent use.
type Source struct {
	Name      string
	isDeleted atomic.Bool

	mutex           sync.Mutex
	topic           kafka.Topic
	metadata        checkpoint.CommitMetadata
	encodedMetadata string
}

// Topic returns the topic as it was last described.
func (s *Source) Topic() kafka.Topic {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.topic
}

// MarkDeleted makes the next refresh replace s. It is for clusters without topic ids, where a refresh cannot detect
// that a topic was recreated.
func (s *Source) MarkDeleted() { s.isDeleted.Store(true) }

// CommitMetadata returns the metadata to store with each commit on the topic's partitions, and its encoded form.
func (s *Source) CommitMetadata() (metadata checkpoint.CommitMetadata, encoded string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.metadata, s.encodedMetadata
}

// update calls modify with s.mutex held, and encodes the metadata again.
func (s *Source) update(modify func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	modify()
	s.encodedMetadata = s.metadata.Encode()
}

// ListPartitions returns every partition of topics.
func ListPartitions(topics []kafka.Topic) (partitions []kafka.TopicPartition) {
	for _, topic := range topics {
		partitions = append(partitions, topic.ListPartitions()...)
	}
	return partitions
}

func listSourcePartitions(sources []*Source) (partitions []kafka.TopicPartition) {
	for _, source := range sources {
		partitions = append(partitions, source.Topic().ListPartitions()...)
	}
	return partitions
}

// ListNames returns the name of each of topics.
func ListNames(topics []kafka.Topic) (names []string) {
	for _, topic := range topics {
		names = append(names, topic.Name)
	}
	return names
}

// isCurrentSource reports whether the cluster still has source, and not a recreated topic with its name.
// It returns false if source is nil.
func (c *MetadataCache) isCurrentSource(ctx context.Context, source *Source) (bool, error) {
	if source == nil || source.isDeleted.Load() {
		return false, nil
	}
	described, err := c.source.DescribeTopics(ctx, []string{source.Name})
	topic, exists := described[source.Name]
	return exists && kafka.SameTopicID(source.Topic().ID, topic.ID), err
}

// resolveSources returns the cached or a new Source for each topic. A new one starts with the partitioning rules in
// the group's commit metadata, so that later commits preserve the rules of a destination that is down.
func (c *MetadataCache) resolveSources(ctx context.Context, topics []kafka.Topic) ([]*Source, error) {
	var sources, added []*Source
	for _, topic := range topics {
		source := c.Source(topic.Name)
		if source == nil || source.isDeleted.Load() || !kafka.SameTopicID(source.Topic().ID, topic.ID) {
			source = &Source{Name: topic.Name}
			added = append(added, source)
		} else if topic.ID == kafka.UnknownTopicID { // from a broker that a rolling upgrade has not reached
			topic.ID = source.Topic().ID
		}
		source.update(func() {
			source.topic = topic
			source.metadata.TopicID = topic.ID
		})
		sources = append(sources, source)
	}
	storedRules, err := c.fetchStoredRules(ctx, added)
	isKafkaDestination := func(name string) bool { return c.Destination(name) != nil }
	for _, source := range added {
		source.update(func() {
			source.metadata = storedRules[source.Name].FilterRules(isKafkaDestination)
			source.metadata.TopicID = source.topic.ID
			source.metadata.SourceName = c.config.Source.Name
		})
	}
	return sources, err
}

// fetchStoredRules returns, by source topic, the partitioning rules in the commit metadata of all its partitions.
func (c *MetadataCache) fetchStoredRules(
	ctx context.Context, sources []*Source,
) (map[string]checkpoint.CommitMetadata, error) {
	partitions := listSourcePartitions(sources)
	commits, err := c.source.FetchCommittedOffsets(ctx, partitions)
	rules := make(map[string]checkpoint.CommitMetadata)
	for _, partition := range partitions {
		if metadata, found := checkpoint.ParseCommitMetadata(commits[partition].Metadata); found {
			rules[partition.Topic] = rules[partition.Topic].WithRulesOf(metadata)
		}
	}
	return rules, err
}
