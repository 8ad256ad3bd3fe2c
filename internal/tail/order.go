package tail

import (
	"cmp"
	"slices"
	"time"
)

// stalledPredecessorTimeout is how long a file waits for a predecessor that is paused or cannot be fetched. It exceeds
// the default rotation timeout, after which a last line without a newline can be fetched.
const stalledPredecessorTimeout = 6 * time.Second

// predecessor is an earlier generation, which is delivered up to endOffset before its successor is fetched.
// Fetching it first would not be enough, since workers reorder the batches of different partitions.
type predecessor struct {
	file      *file
	endOffset int64 // its size when the successor appeared, so that later writes cannot starve the successor
	linkedAt  time.Time
}

// linkGenerations sets the predecessors of the files with paths.
func (s *Source) linkGenerations(paths map[string]bool, now time.Time) {
	if len(paths) == 0 {
		return
	}
	generations := make(map[string][]*file, len(paths))
	for _, f := range s.files {
		if paths[f.path] && !f.isRetired() {
			generations[f.path] = append(generations[f.path], f)
		}
	}
	for _, files := range generations {
		slices.SortStableFunc(files, compareGenerations)
		predecessors := make([]predecessor, len(files))
		for index, f := range files {
			predecessors[index] = predecessor{file: f, endOffset: f.size, linkedAt: now}
			f.predecessors = predecessors[:index]
		}
	}
}

func compareGenerations(a, b *file) int {
	switch {
	case a.isRotated && !b.isRotated:
		return -1
	case b.isRotated && !a.isRotated:
		return 1
	}
	return cmp.Or(cmp.Compare(a.firstModTime, b.firstModTime), compareRotatedNames(a.location, b.location))
}

func (r *fetcher) isWaitingForPredecessor(f *file, now time.Time) bool {
	return r.findProgress != nil &&
		slices.ContainsFunc(f.predecessors, func(p predecessor) bool { return r.isPending(p, now) })
}

func (r *fetcher) isPending(p predecessor, now time.Time) bool {
	if p.file.isRetired() || p.file.committed.Offset >= p.endOffset {
		return false
	}
	progress := r.findProgress(newPartition(p.file.index))
	cursor := p.file.cursor
	switch {
	case progress.Offset >= p.endOffset:
		return false
	case !progress.CanAdvance:
	case !r.isAssigned(p.file): // the reader holds it during a destination outage
		return true
	case progress.Offset < cursor.offset || p.file.isFetchable() && cursor.readError == nil:
		return true
	}
	return now.Sub(p.linkedAt) < stalledPredecessorTimeout
}
