package offsetmap

import (
	"sort"
	"time"
)

// Segment is what is known of the source offsets from Start up to End. Its zero value precedes offset 0.
// The methods that modify it may also modify the array of Runs.
type Segment struct {
	Start, End int64
	// Runs is a map whose first run is contiguous if no relayed record lies between Start and it.
	Runs Map
	// HasUnmappedTail means that relayed records may lie between the last run, or Start, and End.
	HasUnmappedTail bool
	// LastRecordTime is the timestamp of the last relayed record, or zero.
	LastRecordTime time.Time
}

// HasRecords reports whether any record of s may have been relayed.
func (s *Segment) HasRecords() bool { return len(s.Runs) > 0 || s.HasUnmappedTail }

// AddRecords adds the next count relayed records, which have one output each.
// destination is negative if their offsets are unknown. A count of 0 adds only an anchor.
func (s *Segment) AddRecords(source, destination, count int64) {
	if destination >= 0 {
		s.Runs = s.Runs.Append(
			Run{Source: source, Destination: destination, Count: count, IsContiguous: !s.HasUnmappedTail},
		)
	}
	s.HasUnmappedTail = destination < 0
}

// AddInput adds the next relayed record, given the offsets of its first and last outputs. An unknown one is negative.
func (s *Segment) AddInput(source, firstDestination, lastDestination int64) {
	switch {
	case lastDestination < 0:
		s.HasUnmappedTail = true
	case firstDestination == lastDestination:
		s.AddRecords(source, firstDestination, 1)
	default:
		s.AddRecords(source, firstDestination, 0)
		s.HasUnmappedTail = true
		s.AddRecords(source+1, lastDestination+1, 0)
	}
}

// CutAt removes what is known of the source offsets from end on.
func (s *Segment) CutAt(end int64) {
	s.HasUnmappedTail = s.HasRecords()
	s.Runs = s.Runs.cloneUpTo(end)
	s.End = end
}

// Extend adds a segment that was relayed later. If that goes back, as after an offset reset, it replaces the end of s.
func (s *Segment) Extend(next Segment) {
	rewoundTo := min(next.Start, next.End)
	if rewoundTo < s.End {
		s.CutAt(rewoundTo)
		s.Start = min(s.Start, rewoundTo)
	}
	s.HasUnmappedTail = s.HasUnmappedTail || s.End < next.Start
	for _, run := range next.Runs {
		if s.HasUnmappedTail && run.IsContiguous {
			s.Runs = s.Runs.Append(Run{Source: min(next.Start, run.Source), Destination: run.Destination})
		}
		s.Runs = s.Runs.Append(run)
		s.HasUnmappedTail = false
	}
	s.HasUnmappedTail = s.HasUnmappedTail || next.HasUnmappedTail
	s.End = next.End
	if !next.LastRecordTime.IsZero() {
		s.LastRecordTime = next.LastRecordTime
	}
}

// LimitRuns thins s once it has half as many runs again as maxRunCount, so the cost is constant for each added run.
func (s *Segment) LimitRuns(maxRunCount int) {
	if len(s.Runs) > maxRunCount+maxRunCount/2 {
		s.Runs = s.Runs.Thin(maxRunCount, []int64{s.Start})
	}
}

// TranslateBack returns the highest source offset below which each relayed record is known to have a copy below
// destination. found is false if there is no such anchor. s must start at offset 0.
func (s *Segment) TranslateBack(destination int64) (source int64, found bool) {
	runs := s.Runs
	next := sort.Search(len(runs), func(index int) bool { return runs[index].Destination > destination })
	if next > 0 {
		run := runs[next-1]
		source = run.Source + min(destination-run.Destination, run.Count)
		if destination < run.destinationEnd() {
			return source, true
		}
	}
	switch {
	case next == len(runs) && !s.HasUnmappedTail:
		return s.End, true
	case next < len(runs) && runs[next].IsContiguous:
		return runs[next].Source, true
	}
	return source, next > 0
}
