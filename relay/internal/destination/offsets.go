package destination

import (
	"github.com/kafkarelay/kafka-relay/producerpool"
)

// unknownOffset stands for any negative [producerpool.AppendedRange.Offset].
const unknownOffset = -1

// recordOffsets adds the acknowledged outputs to the parent's Segment, except those that a step sent to another topic.
// With sync.groups, b is the parent's only part, and partitions are preserved.
func (b *Batch) recordOffsets() {
	endpoint, isKafka := b.endpoint.(*kafkaEndpoint)
	if !isKafka {
		return
	}
	mapping, found := endpoint.topics.LookUpMapping(b.parent.Source, "")
	for index := range b.partitioned.Partitions {
		records := &b.partitioned.Partitions[index]
		switch {
		case !found:
			b.parent.Segment.HasUnmappedTail = true
		case records.TopicPartition.Topic != mapping.Target.Name || len(records.Appended) == 0:
		case b.forwarded != nil: // it has no gaps, and is acknowledged whole
			appended := records.Appended[0]
			b.parent.Segment.AddRecords(b.forwarded.BaseOffset, appended.Offset, int64(appended.Count))
		default:
			b.recordOutputOffsets(records)
		}
	}
}

// recordOutputOffsets groups the outputs by input, since those of one input may be in several producer batches.
func (b *Batch) recordOutputOffsets(records *producerpool.PartitionRecords) {
	var source, first, last int64 = unknownOffset, 0, 0
	for _, appended := range records.Appended {
		for index, output := range records.Records[appended.Index:][:appended.Count] {
			destination := appended.Offset + int64(index)
			if appended.Offset < 0 {
				destination = unknownOffset
			}
			inputOffset := b.parent.InputOffset(output)
			if inputOffset != source {
				if source != unknownOffset {
					b.parent.Segment.AddInput(source, first, last)
				}
				source = inputOffset
				first = destination
			}
			last = destination
		}
	}
	if source != unknownOffset {
		b.parent.Segment.AddInput(source, first, last)
	}
}
