package partitioner

import (
	"cmp"
	"slices"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/transform"
)

// Mapping is a destination topic and the rule that chooses its partitions.
type Mapping struct {
	Target *Target
	// TopicID is the id that Target had when the mapping was made.
	TopicID string
	Rule    config.Partitioning // never auto
	// HashesOriginalKey hashes each key as it was before its schema id was translated, so that its partition is stable.
	HashesOriginalKey bool
	// HashPartitionCount is the number of partitions that keys are hashed over, or 0 for all.
	HashPartitionCount int32
}

// PartitionKey returns the bytes that the key rule hashes for record.
func (m *Mapping) PartitionKey(record *transform.Record) []byte {
	if m.HashesOriginalKey {
		return step.OriginalKey(record)
	}
	return record.Key
}

// PartitionedBatch holds a batch's outputs, grouped by destination partition. Finish reuses its storage.
type PartitionedBatch struct {
	Partitions []producerpool.PartitionRecords
	Bytes      int                 // the sum of the records' sizes, without encoding overhead
	records    []*transform.Record // the backing array of each element of Partitions
}

// Clear drops all references to records, and keeps the storage.
func (b *PartitionedBatch) Clear() {
	clear(b.Partitions)
	clear(b.records[:cap(b.records)])
}

// RemovePartitions empties Partitions, once all of them are complete.
func (b *PartitionedBatch) RemovePartitions() {
	clear(b.Partitions)
	b.Partitions = b.Partitions[:0]
}

// SetForwarded makes forwarded the only content of b. All its records, of recordBytes, must have the same partition.
func (b *PartitionedBatch) SetForwarded(
	forwarded *recordbatch.Batch, recordBytes int, mapping Mapping, sourcePartition int32,
) {
	b.Bytes = recordBytes
	b.Partitions = append(b.Partitions[:0], producerpool.PartitionRecords{
		TopicPartition: producerpool.TopicPartition{
			Topic: mapping.Target.Name, Partition: mapping.selectBatchPartition(sourcePartition),
		},
		Forwarded:    forwarded,
		EncodedBytes: recordBytes,
		Limits:       mapping.Target.Limits.Load(),
	})
}

// selectBatchPartition returns the partition for a whole batch, unless keys are hashed over several.
func (m *Mapping) selectBatchPartition(sourcePartition int32) int32 {
	switch m.Rule {
	case config.PartitionSpread:
		return int32(m.Target.spreadCounter.Add(1) % uint32(m.Target.PartitionCount.Load()))
	case config.PartitionKey:
		return 0
	default:
		return sourcePartition
	}
}

// Partitioner partitions one batch at a time: call Add with the outputs in order, and then Finish.
// It is not safe for concurrent use.
type Partitioner struct {
	topics        []topicState
	buckets       []bucket
	records       []*transform.Record
	bucketIndexes []int32 // for each of records
	bytes         int
}

// topicState is the current batch's view of one destination topic.
type topicState struct {
	target         *Target
	isHashed       bool
	fixedPartition int32   // for the whole batch, unless isHashed
	partitionCount int32   // read once, so that the whole batch uses one count
	bucketNumbers  []int32 // by partition: 1 + its index in buckets, or 0 if it has no record
}

// bucket counts the current batch's records for one destination partition.
type bucket struct {
	topicIndex                int
	partition                 int32
	recordCount, encodedBytes int
}

// Add appends records that were read from sourcePartition and have the same mapping.
func (p *Partitioner) Add(records []*transform.Record, mapping Mapping, sourcePartition int32) {
	topicIndex := p.findOrAddTopic(mapping, sourcePartition)
	topic := &p.topics[topicIndex]
	p.records = append(p.records, records...)
	for _, record := range records {
		partition := topic.fixedPartition
		if topic.isHashed {
			partition = PartitionForKey(mapping.PartitionKey(record), sourcePartition, topic.partitionCount)
		}
		if topic.bucketNumbers[partition] == 0 {
			p.buckets = append(p.buckets, bucket{topicIndex: topicIndex, partition: partition})
			topic.bucketNumbers[partition] = int32(len(p.buckets))
		}
		bucketIndex := topic.bucketNumbers[partition] - 1
		size := record.Size()
		p.buckets[bucketIndex].recordCount++
		p.buckets[bucketIndex].encodedBytes += size + producerpool.RecordOverhead(record)
		p.bytes += size
		p.bucketIndexes = append(p.bucketIndexes, bucketIndex)
	}
}

// findOrAddTopic returns the index of mapping.Target in p.topics.
func (p *Partitioner) findOrAddTopic(mapping Mapping, sourcePartition int32) int {
	for index := range p.topics {
		if p.topics[index].target == mapping.Target {
			return index
		}
	}
	p.topics = slices.Grow(p.topics, 1)[:len(p.topics)+1] // reuses the bucketNumbers of an earlier batch
	topic := &p.topics[len(p.topics)-1]
	topic.target = mapping.Target
	topic.partitionCount = cmp.Or(mapping.HashPartitionCount, mapping.Target.PartitionCount.Load())
	topic.isHashed = mapping.Rule == config.PartitionKey
	topic.fixedPartition = mapping.selectBatchPartition(sourcePartition)
	requiredLength := int(max(topic.partitionCount, topic.fixedPartition+1))
	if len(topic.bucketNumbers) < requiredLength {
		topic.bucketNumbers = make([]int32, requiredLength)
	}
	return len(p.topics) - 1
}

// Finish moves the added records into batch, and returns the sum of EncodedBytes over batch.Partitions.
// It leaves their callbacks unset, and resets p for the next batch.
func (p *Partitioner) Finish(batch *PartitionedBatch) (encodedBytes int) {
	batch.Partitions = batch.Partitions[:0]
	batch.Bytes = p.bytes
	batch.records = slices.Grow(batch.records[:0], len(p.records))
	start := 0
	for _, bucket := range p.buckets {
		topic := &p.topics[bucket.topicIndex]
		topic.bucketNumbers[bucket.partition] = 0
		batch.Partitions = append(batch.Partitions, producerpool.PartitionRecords{
			TopicPartition: producerpool.TopicPartition{Topic: topic.target.Name, Partition: bucket.partition},
			Records:        batch.records[start : start : start+bucket.recordCount],
			EncodedBytes:   bucket.encodedBytes,
			Limits:         topic.target.Limits.Load(),
		})
		start += bucket.recordCount
		encodedBytes += bucket.encodedBytes
	}
	for i, record := range p.records {
		partition := &batch.Partitions[p.bucketIndexes[i]]
		partition.Records = append(partition.Records, record)
	}
	clear(p.records)
	*p = Partitioner{
		topics: p.topics[:0], buckets: p.buckets[:0], records: p.records[:0], bucketIndexes: p.bucketIndexes[:0],
	}
	return encodedBytes
}

// LacksPartition reports whether the rule preserves partitions, and the topic has too few for sourcePartition.
func (m *Mapping) LacksPartition(sourcePartition int32) bool {
	return m.Rule == config.PartitionPreserve && sourcePartition >= m.Target.PartitionCount.Load()
}
