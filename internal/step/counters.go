package step

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Counts are the records that a step has processed. A retried batch is counted again.
type Counts struct {
	Seen int64
	// Matched counts the records that satisfied the when condition, had one of the step's fields if it names any,
	// and were kept.
	Matched int64
	// Dropped counts the records that the step filtered out or failed.
	Dropped int64
	// Failed is the part of Dropped that the step failed.
	Failed int64
	Time   time.Duration
}

// Counters accumulate the statistics of one step over all workers. They are safe for concurrent use.
type Counters struct {
	// UnknownFields are the fields that the step has removed and reports.
	UnknownFields FieldSet
	// When is matched once the step's when condition has been true.
	When PathTracker

	seen, matched, dropped, failed, time atomic.Int64
	tableSource                          atomic.Pointer[func() TableStatus]

	mutex sync.Mutex // guards paths
	paths []*PathTracker
}

// Add adds counts. Call it once per batch, not per record.
func (c *Counters) Add(counts Counts) {
	c.seen.Add(counts.Seen)
	c.matched.Add(counts.Matched)
	c.dropped.Add(counts.Dropped)
	c.failed.Add(counts.Failed)
	c.time.Add(int64(counts.Time))
}

// Load returns the totals.
func (c *Counters) Load() Counts {
	return Counts{c.seen.Load(), c.matched.Load(), c.dropped.Load(), c.failed.Load(), time.Duration(c.time.Load())}
}

// TableStatus describes the table of a lookup step. It is zero for other steps.
type TableStatus struct {
	// Version is the number of successful loads of the file.
	Version  int
	RowCount int
	// ReloadError is the reason why the table is stale, or empty.
	ReloadError string
}

// SetTableSource sets the function that returns the step's TableStatus. It must be safe for concurrent use.
func (c *Counters) SetTableSource(readStatus func() TableStatus) { c.tableSource.Store(&readStatus) }

// PathTracker records whether one of a step's paths has matched in any worker.
type PathTracker struct {
	path                  string
	isSearched, isMatched atomic.Bool
}

// SetSearched records that the step has been applied to a record.
func (p *PathTracker) SetSearched() { p.isSearched.Store(true) }

// SetMatched records that the path has matched in a record.
func (p *PathTracker) SetMatched() { p.isMatched.Store(true) }

func (p *PathTracker) isUnmatched() bool { return p.isSearched.Load() && !p.isMatched.Load() }

// TrackPath returns the tracker of path, which all workers share.
func (c *Counters) TrackPath(path string) *PathTracker {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	index := slices.IndexFunc(c.paths, func(tracker *PathTracker) bool { return tracker.path == path })
	if index < 0 {
		index = len(c.paths)
		c.paths = append(c.paths, &PathTracker{path: path})
	}
	return c.paths[index]
}

// Snapshot is a copy of a step's Counters.
type Snapshot struct {
	Position    string // counted from 1, such as "3", "topics 4.1" or "route 2.1"
	Name, Label string
	Fields      []string // see Stage
	// TopicMatch is the match of the entry of topics that has the step, or empty.
	TopicMatch string
	Counts
	// UnmatchedPaths are the paths that the step has searched for and never found.
	UnmatchedPaths []string
	// WhenNeverTrue is set if the when condition has been false for some record, and true for none.
	WhenNeverTrue bool
	// UnknownFields are the paths of the reported fields, in the order of their first occurrence.
	UnknownFields []string
	Table         TableStatus
}

// Snapshot returns the current values. The caller sets Position, Name, Label and Fields.
func (c *Counters) Snapshot() Snapshot {
	snapshot := Snapshot{Counts: c.Load(), UnknownFields: c.UnknownFields.List(), WhenNeverTrue: c.When.isUnmatched()}
	readStatus := c.tableSource.Load()
	if readStatus != nil {
		snapshot.Table = (*readStatus)()
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, tracker := range c.paths {
		if tracker.isUnmatched() {
			snapshot.UnmatchedPaths = append(snapshot.UnmatchedPaths, tracker.path)
		}
	}
	return snapshot
}
