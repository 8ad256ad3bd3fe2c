package verify

import (
	"context"
	"math"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/extsort"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// scanOutsideRange scans the source before and after the selected range.
// With origin headers, only compacted targets need it.
func (c *comparison) scanOutsideRange(ctx context.Context) error {
	isNeeded := false
	for _, target := range c.targets.byName {
		isNeeded = isNeeded || target.IsCompacted || !target.nondeterminism.StampsOrigin
	}
	if !isNeeded {
		return nil
	}
	ends, err := c.Source.ListLastStableOffsets(ctx, c.Partitions)
	if err == nil {
		err = c.scanSource(ctx, c.sourceRange.LogStart, c.sourceRange.From, beforeRange, &c.outsideRange)
	}
	if err == nil {
		err = c.scanSource(ctx, c.sourceRange.Until, ends, afterRange, &c.outsideRange)
	}
	return err
}

const anyPartition = -1

// orphanRanges are the parts of the destination that may hold orphans: copies of records that the source has deleted.
type orphanRanges struct {
	// endPositions has, by index in partitionTable, the highest first match of any truncated source partition.
	endPositions map[uint64]uint64
	// wholePartitions may hold orphans at any offset. An empty topic and anyPartition are wildcards.
	wholePartitions map[kafka.TopicPartition]bool
}

func (v *verifier) findOrphanRanges(firstMatches map[partitionPair]uint64) orphanRanges {
	ranges := orphanRanges{make(map[uint64]uint64), make(map[kafka.TopicPartition]bool)}
	hasMatch := make(map[kafka.TopicPartition]bool)
	isTruncated := func(source kafka.TopicPartition, to *target) bool {
		// With origin headers, originClassifier has already identified the orphans.
		stampsOrigin := v.TopicPlans[source.Topic].Nondeterminism.StampsOrigin
		if to != nil {
			stampsOrigin = to.nondeterminism.StampsOrigin
		}
		return v.sourceRange.LogStart[source] > 0 && !stampsOrigin
	}
	for pair, position := range firstMatches {
		source := v.partitionTable.refs[pair.source].TopicPartition
		hasMatch[source] = true
		if isTruncated(source, v.partitionTable.refs[pair.source].target) {
			ranges.endPositions[pair.destination] = max(ranges.endPositions[pair.destination], position)
		}
	}
	for _, source := range v.Partitions {
		destination := kafka.TopicPartition{Topic: v.TopicPlans[source.Topic].Topic, Partition: anyPartition}
		to := v.targets.byName[destination.Topic]
		if to != nil && to.mapping.Rule == config.PartitionPreserve {
			destination.Partition = source.Partition
		}
		isOnlySourceCompacted := v.compactedSources[source.Topic] && (to == nil || !to.IsCompacted)
		if isOnlySourceCompacted || isTruncated(source, to) && !hasMatch[source] {
			ranges.wholePartitions[destination] = true
		}
	}
	return ranges
}

func (r orphanRanges) contains(row extsort.Row, partition kafka.TopicPartition) bool {
	return row[positionWord] < r.endPositions[row[partitionWord]] || r.wholePartitions[partition] ||
		r.wholePartitions[kafka.TopicPartition{Topic: partition.Topic, Partition: anyPartition}] ||
		r.wholePartitions[kafka.TopicPartition{Partition: anyPartition}]
}

// outsideHistory is what the source has for one identity outside the selected range.
type outsideHistory struct {
	exists bool
	// After the range, a key of a compacted target was deleted, or was set to the value that the destination has.
	isDeleted, isUpdated bool
}

// readOutsideHistory consumes rows up to and including identity. actual is the next unmatched destination row, or nil.
func (c *comparison) readOutsideHistory(rows *extsort.Reader, identity uint64, actual *extsort.Row) outsideHistory {
	var history outsideHistory
	for rows.Peek() != nil && rows.Peek()[identityWord] <= identity {
		row := rows.Next()
		if row[identityWord] != identity {
			continue
		}
		history.exists = true
		ref := c.partitionTable.lookUp(row)
		if ref.rangeKind == afterRange && ref.target.IsCompacted {
			history.isDeleted = history.isDeleted || row[contentWord] == tombstone
			history.isUpdated = history.isUpdated || isSameRecord(&row, actual)
		}
	}
	return history
}

// takeRow consumes and returns the next row if it has identity, and otherwise returns nil.
func takeRow(rows *extsort.Reader, identity uint64) *extsort.Row {
	if row := rows.Peek(); row != nil && row[identityWord] == identity {
		return new(rows.Next())
	}
	return nil
}

// classifyUnmatched joins the unmatched rows on identity alone, and counts each as a difference or as not compared.
func (c *comparison) classifyUnmatched(orphans orphanRanges) {
	expectedRows := c.unmatchedExpected.NewReader(c.bufferBytes(3))
	actualRows := c.unmatchedActual.NewReader(c.bufferBytes(3))
	outsideRows := c.outsideRange.records.NewReader(c.bufferBytes(3))
	for expectedRows.Peek() != nil || actualRows.Peek() != nil {
		identity := uint64(math.MaxUint64)
		for _, row := range []*extsort.Row{expectedRows.Peek(), actualRows.Peek()} {
			if row != nil {
				identity = min(identity, row[identityWord])
			}
		}
		history := c.readOutsideHistory(outsideRows, identity, actualRows.Peek())
		var previous *extsort.Row
		for {
			expected := takeRow(expectedRows, identity)
			actual := takeRow(actualRows, identity)
			if expected == nil && actual == nil {
				break
			}
			c.classifyPair(expected, actual, previous, history, orphans)
			previous = actual
		}
	}
}

// classifyPair takes two rows of one identity, of which one may be nil. previous is the actual row of the last call.
func (c *comparison) classifyPair(
	expected, actual, previous *extsort.Row, history outsideHistory, orphans orphanRanges,
) {
	switch {
	case expected != nil && expected[contentWord] == tombstone:
		if actual != nil && actual[contentWord] != foreignValue && !history.isUpdated {
			// The key should have been deleted, even if its value predates the range.
			c.addDifference(Missing, expected, actual)
		} else if actual != nil && hasValue(actual) {
			c.report.Outside++
		}
	case actual != nil && !hasValue(actual):
		if expected != nil && actual[contentWord] == foreignValue {
			c.report.ReplacedKeys++
		} else if expected != nil {
			c.addDifference(Missing, expected, actual)
		}
	case actual == nil && (history.isUpdated || history.isDeleted): // there is no destination record to count
	case history.isUpdated, expected == nil && history.exists:
		c.report.Outside++
	case expected == nil && actual[positionWord]&wrongLastFlag != 0:
		c.addDifference(Unexpected, nil, actual)
	case expected == nil && orphans.contains(*actual, c.partitionTable.lookUp(*actual).TopicPartition):
		c.report.Outside++
		c.report.Unexplained++
	case expected == nil && isSameRecord(actual, previous):
		c.addDifference(Repeated, nil, actual)
	case expected == nil:
		c.addDifference(Unexpected, nil, actual)
	case actual == nil:
		c.addDifference(Missing, expected, nil)
	default:
		c.addDifference(Altered, expected, actual)
	}
}
