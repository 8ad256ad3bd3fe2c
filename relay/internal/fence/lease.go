// Package fence stops a relay from writing once a failover has fenced it.
//
// A relay that is cut off cannot see the fence, so it writes only under a [Lease], which each read of the state topic
// without a fence renews. The writer of a fence waits until every such lease has expired.
package fence

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

// responseMargin is the end of a lease in which nothing is sent, so that the last requests can get their responses.
const responseMargin = time.Second

// ErrLeaseExpired is retriable.
var ErrLeaseExpired = errors.New(logevent.LeaseExpired)

// Lease is the permission to write to the destination. Its zero value has expired. It is safe for concurrent use.
type Lease struct {
	mutex    sync.Mutex
	readTime time.Time
	ctx      context.Context //nolint:containedctx // it is the lifetime of the lease, across renewals
	timer    *time.Timer     // ends ctx
}

// renew takes the time from before the request that showed no fence.
func (l *Lease) renew(readTime time.Time) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if readTime.Before(l.readTime) {
		return
	}
	l.readTime = readTime
	remaining := syncstate.LeaseDuration - time.Since(readTime)
	if l.timer != nil && l.timer.Stop() {
		l.timer.Reset(remaining)
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	l.ctx = ctx
	l.timer = time.AfterFunc(remaining, cancel)
}

// Acquire is a [producerpool.Permit]. It reads the clocks itself, since after a pause of the process the timer may not
// have fired yet. The wall clock covers a suspended machine, whose monotonic clock stops.
func (l *Lease) Acquire() (context.Context, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	now := time.Now()
	age := max(now.Sub(l.readTime), now.Round(0).Sub(l.readTime))
	if age >= syncstate.LeaseDuration-responseMargin {
		return nil, ErrLeaseExpired
	}
	return l.ctx, nil
}

// IsValid reports whether a request may be sent now. It is true for a nil Lease, of a relay that cannot be fenced.
func (l *Lease) IsValid() bool {
	if l == nil {
		return true
	}
	_, err := l.Acquire()
	return err == nil
}

// afterExpiry calls action on another goroutine once the current lease has expired.
func (l *Lease) afterExpiry(action func()) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	time.AfterFunc(syncstate.LeaseDuration-min(time.Since(l.readTime), syncstate.LeaseDuration), action)
}
