package offsetmap

import (
	"sync"
	"time"
)

// Recorder collects the runs of one assignment, and withholds them until a commit that began after their delivery has
// succeeded. Without that proof of ownership, another owner may already have relayed later records to lower
// destination offsets, or the transaction may be aborted. It is safe for concurrent use.
type Recorder struct {
	maxRunCount int

	mutex sync.Mutex
	// These segments are adjacent, and the first is the oldest.
	committed, committing, delivered Segment
	progress                         Progress
}

// Progress is how far an assignment has been delivered, with or without a commit.
type Progress struct {
	// Delivered is the end of the acknowledged prefix, and RecordsEnd that of its last batch with a relayed record.
	Delivered, RecordsEnd int64
	LastRecordTime        time.Time
}

// NewRecorder takes the assignment's start offset, and a result of [ComputeMaxRunCount].
func NewRecorder(start int64, maxRunCount int) *Recorder {
	empty := Segment{Start: start, End: start}
	return &Recorder{
		maxRunCount: maxRunCount,
		committed:   empty,
		committing:  empty,
		delivered:   empty,
		progress:    Progress{Delivered: start},
	}
}

// AddDelivered extends the acknowledged prefix to the offset end, by one batch. It ignores batch.Start and batch.End.
func (r *Recorder) AddDelivered(batch Segment, end int64) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	batch.Start = r.delivered.End
	batch.End = end
	r.delivered.Extend(batch)
	r.delivered.LimitRuns(r.maxRunCount)
	r.progress.Delivered = end
	if batch.HasRecords() {
		r.progress.RecordsEnd = end
	}
	if !batch.LastRecordTime.IsZero() {
		r.progress.LastRecordTime = batch.LastRecordTime
	}
}

// BeginCommit precedes each attempt to commit the acknowledged prefix.
func (r *Recorder) BeginCommit() { r.moveSegment(&r.delivered, &r.committing) }

// CompleteCommit follows the success of the latest attempt.
func (r *Recorder) CompleteCommit() { r.moveSegment(&r.committing, &r.committed) }

// TakeCommitted moves what has been committed since the last call to the end of target.
func (r *Recorder) TakeCommitted(target *Segment) { r.moveSegment(&r.committed, target) }

func (r *Recorder) moveSegment(from, to *Segment) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	to.Extend(*from)
	to.LimitRuns(r.maxRunCount)
	*from = Segment{Start: from.End, End: from.End}
}

// LoadProgress returns the current progress.
func (r *Recorder) LoadProgress() Progress {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.progress
}
