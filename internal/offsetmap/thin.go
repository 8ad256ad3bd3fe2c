package offsetmap

import (
	"math/bits"
	"slices"
)

const (
	// maxTotalRunCount bounds the runs of all partitions together, at 32 bytes each.
	maxTotalRunCount = 1 << 18
	// consumedRunCount is the number of runs kept below the slowest group. Only a new or rewound group needs those.
	consumedRunCount = 16
)

// ComputeMaxRunCount returns the argument for [Map.Thin] in a relay with partitionCount source partitions.
func ComputeMaxRunCount(partitionCount int) int {
	return min(max(maxTotalRunCount/max(partitionCount, 1), 4*consumedRunCount), 1<<13)
}

// Thin returns a copy of m with at most maxRunCount runs, plus two for each of groupOffsets, whose translations stay
// unchanged. It keeps the first run, the newest ones, and between them a sample that is even in source offsets.
// maxRunCount must be a result of [ComputeMaxRunCount].
func (m Map) Thin(maxRunCount int, groupOffsets []int64) Map {
	if len(m) <= 2*consumedRunCount {
		return slices.Clone(m)
	}
	isKept := make([]bool, len(m))
	isKept[0] = true
	slowest := len(m) - consumedRunCount
	for _, offset := range groupOffsets {
		index := max(m.findRun(offset), 0)
		isKept[index] = true
		isKept[min(index+1, len(m)-1)] = true
		slowest = min(slowest, index)
	}
	m.markSample(isKept, 0, slowest, consumedRunCount-1)

	newest := slowest
	unconsumedRunCount := maxRunCount - consumedRunCount
	if len(m)-slowest > unconsumedRunCount {
		newest = len(m) - unconsumedRunCount/4
		m.markSample(isKept, slowest, newest, unconsumedRunCount-unconsumedRunCount/4)
	}
	var thinned Map
	isPreviousKept := true
	for index, run := range m {
		run.IsContiguous = run.IsContiguous && isPreviousKept
		isPreviousKept = isKept[index] || index >= newest
		if isPreviousKept {
			thinned = append(thinned, run)
		}
	}
	return thinned
}

// markSample marks at most maxCount runs of m[start:end]: those that translate a multiple of a power of two.
// A later, sparser sample is a subset of this one, so errors do not accumulate. m[end] must exist.
func (m Map) markSample(isKept []bool, start, end, maxCount int) {
	shift := bits.Len64(uint64((m[end].Source - m[start].Source) / int64(maxCount)))
	for index := start; index < end; index++ {
		if end-start <= maxCount || (m[index].Source-1)>>shift != (m[index+1].Source-1)>>shift {
			isKept[index] = true
		}
	}
}
