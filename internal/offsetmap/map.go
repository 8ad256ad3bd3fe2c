// Package offsetmap relates the offsets of one source partition to those of its copy.
//
// Each point (Source+i, Destination+i) of a [Run], for i from 0 to Count, is an anchor. Every relayed record below an
// anchor's source offset has a copy below its destination offset, and every other has a copy at or above it.
// A translation by any earlier anchor therefore skips no record, so dropping runs only causes duplicates.
package offsetmap

import (
	"slices"
	"sort"
)

// Run is Count consecutive source offsets that were appended at consecutive destination offsets. Count may be 0.
type Run struct {
	Source, Destination, Count int64
	// IsContiguous means that no relayed record lies between the previous run, or offset 0, and this one.
	IsContiguous bool
}

func (r Run) sourceEnd() int64 { return r.Source + r.Count }

func (r Run) destinationEnd() int64 { return r.Destination + r.Count }

// Map is a list of runs that ascend and do not overlap, on both sides.
type Map []Run

// Append adds run, and like the built-in append may modify m. If run is not past the end of m, as after an offset reset
// or a log truncation, the anchors that contradict it are dropped.
func (m Map) Append(run Run) Map {
	for len(m) > 0 {
		last := &m[len(m)-1]
		maxCount := min(run.Source-last.Source, run.Destination-last.Destination)
		run.IsContiguous = run.IsContiguous && maxCount >= last.Count
		if maxCount < 0 {
			m = m[:len(m)-1]
			continue
		}
		last.Count = min(last.Count, maxCount)
		if last.sourceEnd() == run.Source && last.destinationEnd() == run.Destination {
			last.Count += run.Count
			return m
		}
		if last.Count == 0 && last.IsContiguous && run.IsContiguous { // one gap replaces two
			m = m[:len(m)-1]
		}
		break
	}
	return append(m, run)
}

// DestinationEnd returns the destination offset of the last anchor, or 0 if m is empty.
func (m Map) DestinationEnd() int64 {
	if len(m) == 0 {
		return 0
	}
	return m[len(m)-1].destinationEnd()
}

// cloneUpTo returns a copy of m without the anchors above the source offset end.
func (m Map) cloneUpTo(end int64) Map {
	runCount := sort.Search(len(m), func(index int) bool { return m[index].Source > end })
	clone := slices.Clone(m[:runCount])
	if runCount > 0 {
		last := &clone[runCount-1]
		last.Count = min(last.Count, end-last.Source)
	}
	return clone
}

// Translate returns the destination offset of the last anchor at or below source, so an offset beyond the end of m is
// clamped. It returns 0 if copies may precede the first anchor, and source is below that.
func (m Map) Translate(source int64) (destination int64) {
	index := m.findRun(source)
	switch {
	case index >= 0:
		return m[index].Destination + min(source-m[index].Source, m[index].Count)
	case len(m) > 0 && m[0].IsContiguous:
		return m[0].Destination
	}
	return 0
}

// TranslateToNextCopy is Translate, but also passes the destination offsets that are known to hold no relayed record.
// It therefore skips records that other producers have written there.
func (m Map) TranslateToNextCopy(source int64) (destination int64) {
	next := m.findRun(source) + 1
	if next > 0 && next < len(m) && m[next].IsContiguous && source >= m[next-1].sourceEnd() {
		return m[next].Destination
	}
	return m.Translate(source)
}

// findRun returns the index of the last run that starts at or below source, or -1.
func (m Map) findRun(source int64) int {
	return sort.Search(len(m), func(index int) bool { return m[index].Source > source }) - 1
}
