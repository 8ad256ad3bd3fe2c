// Package polling waits for conditions in tests and benchmarks. It imports only the standard library.
package polling

import (
	"context"
	"testing"
	"time"
)

// Timeout bounds every wait in a test. Only a failing test reaches it, so it is generous enough for a loaded machine.
const Timeout = 2 * time.Minute

// Poll calls condition until it returns true. If ctx ends first, Poll returns ctx.Err(). The interval grows with the
// wait, so that on a loaded machine the polling does not take the CPU from the processes that it waits for.
func Poll(ctx context.Context, condition func() bool) error {
	const minInterval, maxInterval = 20 * time.Millisecond, 200 * time.Millisecond
	for startTime := time.Now(); !condition(); {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(max(time.Since(startTime)/10, minInterval), maxInterval)):
		}
	}
	return nil
}

// WaitUntil polls condition on the calling goroutine, and fails the test if it is still false after [Timeout].
// description completes the sentence "timed out waiting until".
func WaitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Timeout) // t.Context() is already canceled in a cleanup
	defer cancel()
	if Poll(ctx, condition) != nil {
		t.Fatalf("timed out waiting until %s", description)
	}
}
