package offsets

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/client/factory"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/origin"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

// none is the offset or timestamp of a record that does not exist.
const none = math.MaxInt64

// offsetQuery is the translation of one committed offset of a source partition. Groups with equal offsets share it.
// Timestamps are in Unix milliseconds.
type offsetQuery struct {
	offset int64

	// Set by scanSource.
	lastReadTimestamp                       int64 // of the last record below offset
	minUnreadTimestamp                      int64 // over all records from offset on
	firstUnreadOffset, firstUnreadTimestamp int64 // of the first record from offset on

	// Set by lookUpTimestamps.
	searchStart  int64 // lower bound of translatedOffset
	minTimestamp int64 // a record without an origin header counts as consumed if it is older

	// Set by scanDestination.
	translatedOffset int64
	method           Method
}

func (t *offsetTranslator) findOrAddQuery(partition kafka.TopicPartition, offset int64) *offsetQuery {
	index, found := slices.BinarySearchFunc(t.queries[partition], offset, func(q *offsetQuery, offset int64) int {
		return cmp.Compare(q.offset, offset)
	})
	if !found {
		query := &offsetQuery{
			offset: offset, lastReadTimestamp: none, minUnreadTimestamp: none, firstUnreadOffset: none,
		}
		t.queries[partition] = slices.Insert(t.queries[partition], index, query)
	}
	return t.queries[partition][index]
}

// scanSource reads the timestamps of the unconsumed records, and of the last consumed ones.
func (t *offsetTranslator) scanSource(ctx context.Context) (err error) {
	const lookBackOffsets = 64 // more than 1, because transaction markers also occupy offsets
	if t.sourceLogStarts, t.sourceEnds, err = kafka.ListOffsetBounds(ctx, t.Source, t.Partitions); err != nil {
		return err
	}
	starts := make(kafka.Offsets)
	for partition, queries := range t.queries {
		start := min(queries[0].offset, t.sourceEnds[partition]) - lookBackOffsets
		starts[partition] = max(start, t.sourceLogStarts[partition])
	}
	cfg := t.NewScanConfig(t.Config.Source.Connection, 1)
	return t.ScanRange(ctx, cfg, starts, t.sourceEnds, func(batch *record.Batch) error {
		records := batch.Inputs()
		for _, query := range t.queries[kafka.GetPartition(batch)] {
			for i := range records {
				query.observeSourceRecord(batch.InputOffset(&records[i]), records[i].Timestamp.UnixMilli())
			}
		}
		return nil
	})
}

func (q *offsetQuery) observeSourceRecord(offset, timestamp int64) {
	if offset < q.offset {
		q.lastReadTimestamp = timestamp
		return
	}
	q.minUnreadTimestamp = min(q.minUnreadTimestamp, timestamp)
	if q.firstUnreadOffset == none {
		q.firstUnreadOffset = offset
		q.firstUnreadTimestamp = timestamp
	}
}

// computeMinTimestamp returns the lowest timestamp of a destination record that the group must consume:
// the copy of an unconsumed record, or a newer record that was produced directly to the destination.
func (t *offsetTranslator) computeMinTimestamp(topic string, query *offsetQuery) int64 {
	switch {
	case t.stampsOrigin(topic):
		return min(query.minUnreadTimestamp, query.lastReadTimestamp)
	case query.minUnreadTimestamp == none && query.lastReadTimestamp != none:
		return query.lastReadTimestamp + 1
	}
	return query.minUnreadTimestamp
}

// lookUpTimestamps sets each query's searchStart to the destination's first offset at or after its minimum timestamp.
// No unconsumed record precedes that offset, even if timestamps are out of order.
// A ListOffsets request takes one timestamp per partition, so request n has the nth query of each partition.
func (t *offsetTranslator) lookUpTimestamps(ctx context.Context) error {
	for index, hasMore := 0, true; hasMore; index++ {
		times := make(map[kafka.TopicPartition]time.Time)
		requested := make(map[kafka.TopicPartition]*offsetQuery)
		hasMore = false
		for source, queries := range t.queries {
			if index >= len(queries) || !t.preservesPartitions(source.Topic) {
				continue
			}
			hasMore = true
			query := queries[index]
			destination := t.mapPartition(source)
			minTimestamp := t.computeMinTimestamp(source.Topic, query)
			query.searchStart = t.ends[destination]
			query.minTimestamp = math.MinInt64
			switch {
			case !t.preservesTimestamps(source.Topic), minTimestamp <= 0, t.ends[destination] == 0,
				// Only a full scan finds foreign records, and the copies of records that the source has deleted.
				t.To.Shared, query.offset < t.sourceLogStarts[source]:
				query.searchStart = t.logStarts[destination]
			case minTimestamp != none:
				query.minTimestamp = minTimestamp
				times[destination] = time.UnixMilli(minTimestamp)
				requested[destination] = query
			}
		}
		offsets, err := t.Destination.ListOffsetsForTimes(ctx, times)
		if err != nil {
			return err
		}
		for destination, offset := range offsets {
			requested[destination].searchStart = min(offset, t.ends[destination])
		}
	}
	return nil
}

// partitionSearch is the state of scanDestination for one destination partition.
type partitionSearch struct {
	source  kafka.TopicPartition
	pending []*offsetQuery // the queries without a result, sorted by offset
}

// scanDestination sets each query's translatedOffset to the first unconsumed record from its searchStart on,
// or to the end offset if there is none.
func (t *offsetTranslator) scanDestination(ctx context.Context) error {
	starts := make(kafka.Offsets)
	searches := make(map[kafka.TopicPartition]*partitionSearch)
	for source, queries := range t.queries {
		if !t.preservesPartitions(source.Topic) {
			continue
		}
		method := ByTimestamp
		if t.stampsOrigin(source.Topic) {
			method = ByOriginHeader
		}
		destination := t.mapPartition(source)
		searches[destination] = &partitionSearch{source, slices.Clone(queries)}
		starts[destination] = none
		for _, query := range queries {
			starts[destination] = min(starts[destination], query.searchStart)
			query.translatedOffset = t.ends[destination]
			query.method = method
		}
		if t.needsForeignRecordScan(source.Topic) {
			starts[destination] = t.logStarts[destination] // a foreign record may be anywhere below the results
		}
	}
	return t.scanDestinationFrom(ctx, starts, func(destination kafka.TopicPartition, batch *record.Batch) bool {
		search := searches[destination]
		stampsOrigin := t.stampsOrigin(search.source.Topic)
		records := batch.Inputs()
		for i := 0; i < len(records) && len(search.pending) > 0; i++ {
			stamp, hasOrigin := origin.FromRecord(&records[i])
			hasOrigin = hasOrigin && stampsOrigin
			if hasOrigin && (string(stamp.Cluster) != t.SourceName || string(stamp.Topic) != search.source.Topic ||
				stamp.Partition != search.source.Partition) {
				t.topicErrors[search.source.Topic] = newForeignRecordError(destination, stamp)
				return true
			}
			position := recordPosition{
				batch.InputOffset(&records[i]), records[i].Timestamp.UnixMilli(), stamp.Offset, hasOrigin,
			}
			if i == 0 && starts[destination] == t.logStarts[destination] {
				if _, found := t.oldestRecords[destination]; !found {
					t.oldestRecords[destination] = position
				}
			}
			search.resolveQueries(position)
		}
		return len(search.pending) == 0
	})
}

// recordPosition locates a destination record and, if it has an origin header, its source record.
type recordPosition struct {
	offset, timestamp int64
	sourceOffset      int64 // valid if hasOrigin
	hasOrigin         bool
}

// resolveQueries completes the pending queries for which the record at position is unconsumed.
func (s *partitionSearch) resolveQueries(position recordPosition) {
	if position.hasOrigin && position.sourceOffset < s.pending[0].offset {
		return
	}
	s.pending = slices.DeleteFunc(s.pending, func(query *offsetQuery) bool {
		isUnread := position.timestamp >= query.minTimestamp
		if position.hasOrigin {
			isUnread = position.sourceOffset >= query.offset
		}
		if !isUnread || position.offset < query.searchStart {
			return false
		}
		query.translatedOffset = position.offset
		if !position.hasOrigin {
			query.method = ByTimestamp
		}
		return true
	})
}

// scanDestinationFrom scans each partition of starts up to its end, or until visit returns true for it.
func (t *offsetTranslator) scanDestinationFrom(
	ctx context.Context, starts kafka.Offsets, visit func(kafka.TopicPartition, *record.Batch) (isDone bool),
) error {
	return t.ScanRange(ctx, t.NewScanConfig(t.To.Connection, 1), starts, t.ends, func(batch *record.Batch) error {
		if visit(kafka.GetPartition(batch), batch) {
			return factory.ErrSkipPartition
		}
		return nil
	})
}
