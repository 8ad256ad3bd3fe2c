package lease

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// GroupName returns the name of the lease group for a source group.
func GroupName(sourceGroup, sourceClusterID string) string {
	return sourceGroup + ".lease." + sourceClusterID
}

// NewTransactionalID returns a random transactional.id. The lease group does the fencing, so it need not be stable.
func NewTransactionalID(leaseGroup string) string { return leaseGroup + "." + rand.Text() }

// ProbeTransactionalID returns the transactional.id for testing whether transactions are possible.
// It is constant, so that probes do not accumulate transaction state on the brokers.
func ProbeTransactionalID(leaseGroup string) string { return leaseGroup + ".probe" }

// binding is the lease topic of a source topic with the given id.
type binding struct{ topicID, leaseTopic string }

// formatLeaseTopic returns the name of a lease topic, which is a stored format.
// A recreated source topic has a new topicID, and so a new lease topic.
func (s *OffsetStore) formatLeaseTopic(sourceTopic, topicID string) string {
	groupHash := sha256.Sum256([]byte(s.GroupName))
	topicHash := sha256.Sum256([]byte(sourceTopic + "/" + topicID))
	return fmt.Sprintf("_kafka-relay-lease-%x-%x", groupHash[:6], topicHash[:8])
}

// bindLeaseTopics chooses the lease topic of each of sources that has none yet.
func (s *OffsetStore) bindLeaseTopics(ctx context.Context, sources []kafka.Topic) error {
	unbound := slices.DeleteFunc(slices.Clone(sources), s.confirmBinding)
	if len(unbound) == 0 {
		return nil
	}
	// DescribeTopics would fail for a name that the ACLs do not cover, whereas ListTopicNames omits it.
	existingNames, err := s.destination.ListTopicNames(ctx)
	if err != nil {
		return err
	}
	for _, source := range unbound {
		leaseTopic, err := s.chooseLeaseTopic(ctx, source, existingNames)
		if err != nil {
			return err
		}
		s.mutex.Lock()
		s.bindings[source.Name] = binding{source.ID, leaseTopic}
		s.sourceTopics[leaseTopic] = source.Name
		s.mutex.Unlock()
	}
	return nil
}

// confirmBinding reports whether source is bound already. A binding without a topic id adopts source.ID.
func (s *OffsetStore) confirmBinding(source kafka.Topic) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	bound, found := s.bindings[source.Name]
	if bound.topicID == kafka.UnknownTopicID {
		s.bindings[source.Name] = binding{source.ID, bound.leaseTopic}
	}
	return found && kafka.SameTopicID(bound.topicID, source.ID)
}

// chooseLeaseTopic keeps a lease topic from before the source had topic ids, unless its commits have another id.
func (s *OffsetStore) chooseLeaseTopic(
	ctx context.Context, source kafka.Topic, existingNames []string,
) (string, error) {
	nameWithID := s.formatLeaseTopic(source.Name, source.ID)
	nameWithoutID := s.formatLeaseTopic(source.Name, kafka.UnknownTopicID)
	if slices.Contains(existingNames, nameWithID) || !slices.Contains(existingNames, nameWithoutID) {
		return nameWithID, nil
	}
	partitions := kafka.Topic{Name: nameWithoutID, PartitionCount: source.PartitionCount}.ListPartitions()
	commits, err := s.destination.Group(s.GroupName).FetchCommittedOffsets(ctx, partitions)
	for _, commit := range commits {
		if !checkpoint.BelongsTo(commit, source.ID) {
			return nameWithID, err
		}
	}
	return nameWithoutID, err
}

// LeaseTopic returns the name of the lease topic of source.
func (s *OffsetStore) LeaseTopic(source *topics.Source) string {
	return s.findLeaseTopic(source.Topic())
}

func (s *OffsetStore) findLeaseTopic(source kafka.Topic) string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if bound, found := s.bindings[source.Name]; found && kafka.SameTopicID(bound.topicID, source.ID) {
		return bound.leaseTopic
	}
	return s.formatLeaseTopic(source.Name, source.ID) // a deleted topic that the metadata cache has not yet replaced
}

// LeasePartition returns the lease partition of a source partition, whose topic must have been described.
func (s *OffsetStore) LeasePartition(source kafka.TopicPartition) kafka.TopicPartition {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return kafka.TopicPartition{Topic: s.bindings[source.Topic].leaseTopic, Partition: source.Partition}
}

func (s *OffsetStore) listLeasePartitions(sources []kafka.TopicPartition) (leases []kafka.TopicPartition) {
	for _, source := range sources {
		leases = append(leases, s.LeasePartition(source))
	}
	return leases
}

// SourcePartitions is the inverse of LeasePartition, for each of leases. It omits those of unknown topics, which a
// static member can still be assigned after a restart with fewer topics.
func (s *OffsetStore) SourcePartitions(leases []kafka.TopicPartition) (sources []kafka.TopicPartition) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, lease := range leases {
		if name, isKnown := s.sourceTopics[lease.Topic]; isKnown {
			sources = append(sources, kafka.TopicPartition{Topic: name, Partition: lease.Partition})
		}
	}
	return sources
}

// RemoveSources deletes the bindings of source topics that the metadata cache has evicted.
func (s *OffsetStore) RemoveSources(evicted []*topics.Source) {
	for _, source := range evicted {
		leaseTopic := s.LeaseTopic(source)
		s.mutex.Lock()
		delete(s.sourceTopics, leaseTopic)
		if s.bindings[source.Name].leaseTopic == leaseTopic {
			delete(s.bindings, source.Name)
			s.readyNames = slices.DeleteFunc(slices.Clone(s.readyNames), func(name string) bool {
				return name == source.Name
			})
		}
		s.mutex.Unlock()
	}
}
