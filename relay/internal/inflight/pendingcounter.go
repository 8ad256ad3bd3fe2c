package inflight

import (
	"context"
	"math"

	"github.com/kafkarelay/kafka-relay/internal/parallel"
)

// PendingCounter counts unfinished operations. Unlike a sync.WaitGroup, it tells the last one that it is the last,
// and its wait can be cancelled. It is safe for concurrent use, and its zero value is ready.
type PendingCounter struct{ parallel.Counter }

// WaitForZero reports whether the count was zero before or when ctx ended.
func (c *PendingCounter) WaitForZero(ctx context.Context) bool {
	return c.WaitForThreshold(ctx, math.MaxInt64) || c.Count() == 0
}
