package deadletter

import (
	"hash/maphash"

	"github.com/kafkarelay/kafka-relay/transform"
)

// Deduplicator detects the duplicate dead letters that a relay writes if it crashes before a commit. Duplicates have
// nearby offsets, so it keeps only a window of recent dead letters. Eviction can cause a duplicate, but never a loss.
type Deduplicator struct {
	WindowSize int // minimum number of dead letters kept
	seeds      [2]maphash.Seed
	// current and previous are two generations of the offsets of first occurrences.
	current, previous map[fingerprint]int64
}

// fingerprint has 128 bits, so collisions are negligible.
type fingerprint [2]uint64

// NewDeduplicator returns a Deduplicator that uses a small share of memoryLimit.
func NewDeduplicator(memoryLimit int) *Deduplicator {
	const bytesPerEntry, memoryDivisor = 64, 16
	return &Deduplicator{
		WindowSize: memoryLimit / memoryDivisor / bytesPerEntry, current: make(map[fingerprint]int64),
		seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
	}
}

// Observe adds deadLetter, and reports whether a lower offset of the same partition has the same record. Only such an
// occurrence is guaranteed to complete before the commit passes offset.
func (d *Deduplicator) Observe(deadLetter *Record, partition int32, offset int64) (isDuplicate bool) {
	type identity struct {
		origin     transform.Source
		replayOf   string
		partition  int32
		timestamp  int64
		key, value uint64 // a recreated topic reuses offsets
	}
	var key fingerprint
	for i, seed := range d.seeds {
		record := &deadLetter.Input
		key[i] = maphash.Comparable(seed, identity{
			deadLetter.Origin, deadLetter.ReplayOf, partition, record.Timestamp.UnixMilli(),
			maphash.Bytes(seed, record.Key), maphash.Bytes(seed, record.Value),
		})
	}
	for _, generation := range []map[fingerprint]int64{d.current, d.previous} {
		if firstOffset, found := generation[key]; found {
			return firstOffset < offset
		}
	}
	if len(d.current) >= d.WindowSize {
		d.previous = d.current
		d.current = make(map[fingerprint]int64)
	}
	d.current[key] = offset
	return false
}
