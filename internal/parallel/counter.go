package parallel

import (
	"context"
	"sync"
	"time"
)

// Counter is a count that goroutines can wait for, until it is at most a threshold. It is safe for concurrent use.
// Its zero value has count 0 and threshold 0.
type Counter struct {
	mutex            sync.Mutex
	count, threshold int
	reached          chan struct{} // closed when count is at most threshold; nil if there are no waiters
}

// Add returns the new count. It never blocks.
func (c *Counter) Add(delta int) int {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.count += delta
	c.notifyWaiters()
	return c.count
}

// Count returns the current count.
func (c *Counter) Count() int { return c.Add(0) }

// SetThreshold also applies to the current waiters.
func (c *Counter) SetThreshold(threshold int) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.threshold = threshold
	c.notifyWaiters()
}

func (c *Counter) notifyWaiters() {
	if c.reached != nil && c.count <= c.threshold {
		close(c.reached)
		c.reached = nil
	}
}

// WaitForThreshold waits until the count is at most the threshold. It returns false if timeout expires or ctx ends
// first.
func (c *Counter) WaitForThreshold(ctx context.Context, timeout time.Duration) bool {
	c.mutex.Lock()
	if c.count <= c.threshold {
		c.mutex.Unlock()
		return true
	}
	if c.reached == nil {
		c.reached = make(chan struct{})
	}
	reached := c.reached
	c.mutex.Unlock()

	select {
	case <-reached:
		return true
	case <-ctx.Done():
	case <-time.After(timeout):
	}
	return false
}
