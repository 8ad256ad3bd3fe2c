package verify

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/command/migration"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/partitioner"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/transform"
)

// target is a destination topic, which may not exist.
type target struct {
	migration.DestinationTopic
	name string
	seed maphash.Seed
	// nondeterminism combines the source topics whose records can reach the topic.
	nondeterminism step.Nondeterminism
	// mapping is set if all source topics use the same partitioning, and it is reproducible.
	// A record in another partition then counts as altered.
	mapping partitioner.Mapping
	// checksLastRecords requires the last record of each key to equal the last in the compacted source topic.
	checksLastRecords bool
	// expectsAllKeys also requires a key that the source lacks to end with a tombstone.
	expectsAllKeys bool
}

// computePartition returns the destination partition of record, which is meaningful only if t.mapping is set.
func (t *target) computePartition(record *transform.Record, sourcePartition int32) int32 {
	if t.mapping.Rule != config.PartitionKey {
		return sourcePartition
	}
	return partitioner.PartitionForKey(t.mapping.PartitionKey(record), sourcePartition, t.mapping.HashPartitionCount)
}

// targetSet holds the targets found so far. findOrAdd is safe for concurrent use; all other access requires that no
// source scan is running.
type targetSet struct {
	pair           *migration.ClusterPair
	nondeterminism nondeterminismIndex

	mutex  sync.Mutex
	byName map[string]*target
}

// add describes names, which must not be in the set yet.
func (s *targetSet) add(ctx context.Context, names ...string) error {
	existing, err := s.pair.DescribeDestinationTopics(ctx, names)
	mappings := make(map[string][]partitioner.Mapping)
	for _, plan := range s.pair.TopicPlans {
		mappings[plan.Topic] = slices.Compact(append(mappings[plan.Topic], plan.Mapping))
	}
	for _, name := range names {
		added := &target{DestinationTopic: existing[name], name: name, seed: maphash.MakeSeed()}
		added.nondeterminism = s.nondeterminism.forTarget(name)
		s.byName[name] = added
		if len(mappings[name]) != 1 {
			continue
		}
		mapping := mappings[name][0]
		if mapping.Rule == config.PartitionPreserve || mapping.HashPartitionCount > 0 && !added.nondeterminism.Key {
			added.mapping = mapping
		}
	}
	return err
}

// findOrAdd returns nil if the relay would reject a record for that topic name as a bad record.
func (s *targetSet) findOrAdd(ctx context.Context, name string) (_ *target, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	maxCount := kafka.MaxDynamicTopics + len(s.pair.TopicPlans)
	if s.byName[name] == nil && kafka.CheckTopicName(name) == nil && len(s.byName) <= maxCount {
		err = s.add(ctx, name)
	}
	return s.byName[name], err
}
