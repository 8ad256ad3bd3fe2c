package verify

import (
	"hash/maphash"
	"slices"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/extsort"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/schemaregistry"
	"github.com/kafkarelay/kafka-relay/transform"
)

// This file handles a compacted source whose destination is not compacted. Such a destination retains records that
// compaction has removed from the source, but the last record of each key must still be the same on both clusters.

const (
	// checksumMask selects the output index of a position word, which is unused if no step multiplies records.
	checksumMask = 1<<outputIndexBits - 1
	// wrongLastFlag, in the position word of an unmatched destination row, marks a key's last record that differs from
	// the source's.
	wrongLastFlag = 1
)

// selectLastRecordChecks marks the targets in which each key has the same history as in one compacted source topic.
func (v *verifier) selectLastRecordChecks() {
	if v.Config.Ordering != config.OrderPartition || !v.Config.Source.Until.IsZero() {
		return
	}
	isTruncated := func(partition kafka.TopicPartition) bool { return v.sourceRange.From[partition] > 0 }
	for name, plan := range v.TopicPlans {
		to := v.targets.byName[plan.Topic]
		if to == nil || !v.compactedSources[name] || to.IsCompacted || to.mapping.Rule == "" {
			continue
		}
		to.checksLastRecords = plan.Traits.KeepsKeys && plan.Traits.OneToOne && !plan.IsMerged &&
			!to.nondeterminism.MaySetTopic
		keepsAllRecords := plan.Steps.HasOnlySteps("stamp", schemaregistry.TranslatorLabel)
		to.expectsAllKeys = keepsAllRecords && !slices.ContainsFunc(plan.Source.ListPartitions(), isTruncated)
	}
}

// newKeyRow returns a row that sorts by key and position. The low bits of its position hold a checksum of the content,
// which is 0 for a tombstone.
func (t *target) newKeyRow(record *transform.Record, partition int32, row extsort.Row) extsort.Row {
	if record.Value != nil {
		row[positionWord] |= row[contentWord] & checksumMask
	}
	keyHash := t.qualifyKey(maphash.Bytes(t.seed, record.Key), partition)
	return extsort.Row{keyHash, row[partitionWord], row[positionWord], row[identityWord]}
}

// keyRow is a row of newKeyRow.
type keyRow struct{ key, partitionIndex, position, identity uint64 }

// readLastOfKey consumes the rows of the next key.
func readLastOfKey(rows *extsort.Reader) keyRow {
	row := rows.Next()
	for rows.Peek() != nil && rows.Peek()[0] == row[0] {
		row = rows.Next()
	}
	return keyRow{row[0], row[1], row[2], row[3]}
}

// findWrongLastRecords adds to result the identity, partition and position of each destination record that is the last
// of its key and differs from the last at the source.
func (v *verifier) findWrongLastRecords(sourceKeys, destinationKeys, result *extsort.ExternalSorter) {
	sourceRows := sourceKeys.NewReader(v.bufferBytes(4))
	destinationRows := destinationKeys.NewReader(v.bufferBytes(4))
	output := result.NewWriter(v.bufferBytes(2))
	defer output.Close()
	for destinationRows.Peek() != nil {
		actual := readLastOfKey(destinationRows)
		for sourceRows.Peek() != nil && sourceRows.Peek()[0] < actual.key {
			sourceRows.Next()
		}
		checksum := actual.position & checksumMask
		isWrong := checksum != tombstone && v.partitionTable.refs[actual.partitionIndex].target.expectsAllKeys
		if sourceRows.Peek() != nil && sourceRows.Peek()[0] == actual.key {
			expected := readLastOfKey(sourceRows)
			isWrong = checksum != expected.position&checksumMask ||
				checksum != tombstone && actual.identity != expected.identity
		}
		if isWrong {
			output.Add(extsort.Row{
				identityWord: actual.identity, partitionWord: actual.partitionIndex,
				positionWord: actual.position &^ checksumMask,
			})
		}
	}
}

// wrongLastRecordSet is a sequential lookup in the result of findWrongLastRecords.
type wrongLastRecordSet struct {
	rows    *extsort.Reader
	current []extsort.Row // of the last identity that was looked up
}

// contains must be called in ascending order of identity.
func (w *wrongLastRecordSet) contains(row extsort.Row) bool {
	if len(w.current) > 0 && w.current[0][identityWord] != row[identityWord] {
		w.current = w.current[:0]
	}
	for w.rows.Peek() != nil && w.rows.Peek()[identityWord] <= row[identityWord] {
		next := w.rows.Next()
		if next[identityWord] == row[identityWord] {
			w.current = append(w.current, next)
		}
	}
	row[contentWord] = 0
	return slices.Contains(w.current, row)
}
