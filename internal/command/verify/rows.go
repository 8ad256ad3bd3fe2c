package verify

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/extsort"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/origin"
	"github.com/kafkarelay/kafka-relay/transform"
)

// The indexes of a row's words.
const (
	identityWord  = iota // hash that is equal for a source record and its copy, even if the copy is altered
	contentWord          // hash of everything that is compared
	partitionWord        // index in partitionTable
	positionWord         // offset<<outputIndexBits + index among the outputs of one input
)

// outputIndexBits is enough for the limit of 100,000 outputs per input. Offsets above 140 trillion lose their top bits,
// which shows only in an Example.
const outputIndexBits = 17

// In a compacted topic these values replace a record's content hash, which is always odd.
const (
	tombstone    = 0
	earlierValue = 2 // a value from before the range
	foreignValue = 4 // a value or tombstone from another source
)

func hasValue(row *extsort.Row) bool { return row[contentWord]&1 == 1 }

// moveContentLast permutes row so that it sorts by identity, then by position. restoreContent is its inverse.
func moveContentLast(row extsort.Row) extsort.Row {
	return extsort.Row{row[identityWord], row[partitionWord], row[positionWord], row[contentWord]}
}

func restoreContent(row extsort.Row) extsort.Row { return extsort.Row{row[0], row[3], row[1], row[2]} }

// rowSet holds the rows of one cluster.
type rowSet struct {
	records extsort.ExternalSorter
	// compacted has the rows of compacted targets, until compactRows moves the last row of each key to records.
	compacted extsort.ExternalSorter
	// keys has a second row for each record of a target with checksLastRecords.
	keys extsort.ExternalSorter
}

func (s *rowSet) close() error { return cmp.Or(s.records.Close(), s.compacted.Close(), s.keys.Close()) }

// rangeKind is the offset range that a row was read from.
type rangeKind uint8

const (
	destinationRange rangeKind = iota
	selectedRange              // of the source, between source.start and source.until
	beforeRange
	afterRange
)

// partitionRef is a range of a partition of either cluster, with the target in which its rows are compared.
type partitionRef struct {
	kafka.TopicPartition
	target    *target
	rangeKind rangeKind
}

// partitionTable interns partitionRefs, so that a row needs only one word for one.
type partitionTable struct {
	mutex   sync.Mutex
	indexes map[partitionRef]uint64
	refs    []partitionRef
}

func (t *partitionTable) intern(ref partitionRef) uint64 {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	index, found := t.indexes[ref]
	if !found {
		index = uint64(len(t.refs))
		t.indexes[ref] = index
		t.refs = append(t.refs, ref)
	}
	return index
}

// lookUp takes no lock, so it must not be called during a scan.
func (t *partitionTable) lookUp(row extsort.Row) partitionRef { return t.refs[row[partitionWord]] }

func mixHashes(sum, next uint64) uint64 { return (sum>>31 ^ sum ^ next) * 0x9e3779b97f4a7c15 }

// qualifyKey distinguishes equal keys in different partitions, if partition numbers are preserved.
func (t *target) qualifyKey(keyHash uint64, partition int32) uint64 {
	if t.mapping.Rule == config.PartitionPreserve {
		return mixHashes(keyHash, uint64(partition))
	}
	return keyHash
}

func (t *target) hashBytes(data []byte) uint64 {
	if data == nil {
		return 1
	}
	return maphash.Bytes(t.seed, data)
}

// hashRecord sets the identity and content words, without the nondeterministic parts. The identity is the key
// in a compacted topic, otherwise the origin header, and otherwise the key and the timestamp.
func (t *target) hashRecord(record *transform.Record, partition int32) extsort.Row {
	ignored := &t.nondeterminism
	keyHash := maphash.String(t.seed, "no key")
	if record.Key != nil && !ignored.Key {
		keyHash = t.hashBytes(record.Key) + 1
	}
	timestamp := record.Timestamp.UnixMilli()
	if t.UsesLogAppendTime || timestamp == 1 { // client confluent writes timestamp 0 as 1
		timestamp = 0
	}
	identity := mixHashes(keyHash, uint64(timestamp))
	content := identity
	if !ignored.Value {
		content = mixHashes(content, t.hashBytes(record.Value))
	}
	for _, header := range record.Headers {
		if slices.Contains(ignored.Headers, header.Key) {
			continue
		}
		valueHash := t.hashBytes(header.Value)
		content = mixHashes(mixHashes(content, maphash.String(t.seed, header.Key)), valueHash)
		if ignored.StampsOrigin && header.Key == origin.HeaderKey {
			identity = valueHash
		}
	}
	if t.mapping.Rule != "" {
		content = mixHashes(content, uint64(partition))
	}
	content |= 1
	if t.IsCompacted {
		identity = t.qualifyKey(keyHash, partition)
		if record.Value == nil {
			content = tombstone
		}
	}
	return extsort.Row{identityWord: identity, contentWord: content}
}
