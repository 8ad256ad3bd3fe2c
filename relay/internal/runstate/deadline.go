package runstate

import (
	"context"
	"time"
)

// Deadline bounds a drain in two steps, so that time remains to commit what was acknowledged.
//
//nolint:containedctx // it is a pair of contexts
type Deadline struct {
	Acknowledge context.Context // ends the wait for the destination's acknowledgements
	Commit      context.Context // ends the whole drain
}

func computeAcknowledgeTimeout(drainTimeout time.Duration) time.Duration { return drainTimeout * 4 / 5 }

// newDeadlineAfter returns a Deadline that expires drainTimeout after ctx ends, and a function that ends
// its Acknowledge step at once.
func newDeadlineAfter(ctx context.Context, drainTimeout time.Duration) (Deadline, context.CancelFunc) {
	commit, cancelCommit := context.WithCancel(context.WithoutCancel(ctx))
	acknowledge, cancelAcknowledge := context.WithCancel(commit)
	context.AfterFunc(ctx, func() {
		time.AfterFunc(computeAcknowledgeTimeout(drainTimeout), cancelAcknowledge)
		time.AfterFunc(drainTimeout, cancelCommit)
	})
	return Deadline{Acknowledge: acknowledge, Commit: commit}, cancelAcknowledge
}

// WithTimeout returns the earlier of d and drainTimeout from now.
func (d Deadline) WithTimeout(drainTimeout time.Duration) (Deadline, context.CancelFunc) {
	acknowledge, cancelAcknowledge := context.WithTimeout(d.Acknowledge, computeAcknowledgeTimeout(drainTimeout))
	commit, cancelCommit := context.WithTimeout(d.Commit, drainTimeout)
	return Deadline{Acknowledge: acknowledge, Commit: commit}, func() {
		cancelAcknowledge()
		cancelCommit()
	}
}
