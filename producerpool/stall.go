package producerpool

import (
	"context"
	"slices"
	"time"
)

// SourceBatch is the batch that an entry's records come from. Until one of them is sent, it can be discarded,
// to release its memory. The pool then completes its entries with [ErrAbandoned].
// The methods are called from sender goroutines, and must not block.
type SourceBatch interface {
	// TryPin precedes the sending of a record. After it has returned true, the batch is never discarded.
	TryPin() bool
	IsDiscarded() bool
	// ReportStall is called by [Pool.ReportStalls], and may discard batches.
	ReportStall()
}

func (p *PartitionRecords) tryPin() bool { return p.Source == nil || p.Source.TryPin() }

func (p *PartitionRecords) isDiscarded() bool { return p.Source != nil && p.Source.IsDiscarded() }

// ReportStalls calls [SourceBatch.ReportStall] for the entries of each partition that has had no response for timeout,
// and for twice its usual wait. It completes those that are discarded.
// It returns when all senders have done so, or when ctx is done.
func (p *Pool) ReportStalls(ctx context.Context, timeout time.Duration) {
	if p.MaxResponseWait(time.Now()) >= timeout {
		p.runOnSenders(ctx, func(s *sender, now time.Time) { s.reportStalls(now, timeout) })
	}
}

func (s *sender) reportStalls(now time.Time, timeout time.Duration) {
	for _, queue := range listQueues(&s.activeQueues) {
		wait := now.Sub(queue.lastResponseTime)
		if wait < timeout {
			return
		}
		if wait < 2*slices.Min(queue.responseWaits[:]) { // one long wait may have been an outage
			continue
		}
		for _, entry := range queue.entries {
			if entry.Source != nil {
				entry.Source.ReportStall()
			}
		}
		queue.dropAbandoned()
		s.scheduleQueue(queue, now)
	}
}
