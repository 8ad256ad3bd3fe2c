package fence

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

// RenewalInterval is the time between two reads of the state topic.
const RenewalInterval = time.Second

// Guard reads the state topic for one run. It renews the run's lease, and stops the run at a fence.
// It is safe for concurrent use.
type Guard struct {
	Lease Lease

	run       *runstate.Run
	fence     atomic.Pointer[syncstate.Fence]
	lastError runstate.ErrorState
}

// NewGuard returns a Guard whose lease has expired.
func NewGuard(run *runstate.Run) *Guard { return &Guard{run: run} }

// InheritFence makes g report the fence of previous until it has read the state topic itself.
func (g *Guard) InheritFence(previous *Guard) { g.fence.Store(previous.fence.Load()) }

// FenceError describes the fence that applies, or is nil.
func (g *Guard) FenceError() error {
	fence := g.fence.Load()
	if fence == nil {
		return nil
	}
	return fence.NewError()
}

// RetriedError returns why the lease cannot be renewed, once it has expired.
func (g *Guard) RetriedError() error {
	if err := g.lastError.Err(); err != nil && !g.Lease.IsValid() {
		return fmt.Errorf("%w: %w", ErrLeaseExpired, err)
	}
	return nil
}

// WaitUntilUnfenced returns once no fence applies. It calls trySupersede while one does, which may store a later start.
// A run under stop_at_end does not wait for a fence to be lifted, and fails.
func (g *Guard) WaitUntilUnfenced(
	store *syncstate.Store, trySupersede func(context.Context) error, setStartupError func(error),
) error {
	const readsPerAttempt = 5 // trySupersede reads the source's state topics whole
	ctx := g.run.Context
	for readCount := 0; ; readCount++ {
		if err := retry.Do(ctx, setStartupError, func() error { return store.RefreshIfExists(ctx) }); err != nil {
			return err
		}
		if fence := store.Fence(); fence != nil {
			g.setFence(fence)
		}
		if store.Fence() != nil && readCount%readsPerAttempt == 0 {
			if err := trySupersede(ctx); err != nil && ctx.Err() == nil {
				g.run.RetryLog.Warn(logevent.CannotSupersedeFence, zap.Error(err))
			}
		}
		if store.Fence() == nil {
			if g.fence.Swap(nil) != nil {
				g.run.Log.Info(logevent.FenceLifted)
			}
			return nil
		}
		if g.run.Config.StopAtEnd {
			return g.FenceError()
		}
		setStartupError(g.FenceError())
		if !retry.Sleep(ctx, RenewalInterval) {
			return ctx.Err()
		}
	}
}

func (g *Guard) setFence(fence *syncstate.Fence) (isNew bool) {
	isNew = g.fence.Swap(fence) == nil
	if isNew {
		g.run.Log.Warn(logevent.RelayFenced, zap.Time("failover", fence.Time), zap.Int64("epoch", fence.Epoch))
	}
	return isNew
}

// Renew reads the state topic, and renews the lease. At a fence it stops the run instead, which drains in what remains
// of the lease, so that the stored progress is exact.
func (g *Guard) Renew(ctx context.Context, store *syncstate.Store) error {
	readTime := time.Now()
	if err := store.Refresh(ctx); err != nil {
		return err
	}
	if fence := store.Fence(); fence != nil && g.setFence(fence) {
		g.run.Fail(g.FenceError())
		g.Lease.afterExpiry(g.run.AbandonDrain)
	}
	if g.fence.Load() == nil {
		g.Lease.renew(readTime)
	}
	return nil
}

// RunRenewalLoop calls Renew until ctx ends, which must not be before the run's drain does.
func (g *Guard) RunRenewalLoop(ctx context.Context, store *syncstate.Store) {
	for g.fence.Load() == nil && retry.Sleep(ctx, RenewalInterval) {
		g.lastError.Set(g.Renew(ctx, store))
	}
}
