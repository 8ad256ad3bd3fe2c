package memory

import (
	"context"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/parallel"
)

// Budget counts the bytes of buffered records. A batch's size is known only after it has been fetched, so a reader
// waits for any capacity and then adds the actual size. Each reader can therefore exceed the limit by one batch.
type Budget struct{ usedBytes parallel.Counter }

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int) *Budget {
	budget := new(Budget)
	budget.SetLimit(limit)
	return budget
}

// SetLimit replaces the limit, also for the goroutines that are waiting for capacity.
func (b *Budget) SetLimit(limit int) { b.usedBytes.SetThreshold(limit - 1) }

// Add reserves bytes, or releases them if bytes is negative. It never blocks.
func (b *Budget) Add(bytes int) { b.usedBytes.Add(bytes) }

// Used returns the number of reserved bytes.
func (b *Budget) Used() int { return b.usedBytes.Count() }

// WaitForCapacity waits until the reserved bytes are below the limit.
// It returns false if timeout expires or ctx ends first.
func (b *Budget) WaitForCapacity(ctx context.Context, timeout time.Duration) bool {
	return b.usedBytes.WaitForThreshold(ctx, timeout)
}
