package fsstore

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
)

// backlog counts the background tasks that have not finished. It is safe for concurrent use.
type backlog struct {
	mutex        sync.Mutex
	taskCount    int
	failingCount int // tasks that have failed at least once
	lastErr      error
	changed      chan struct{} // closed at the next change; nil while no goroutine waits
}

// task is one unit of a backlog. Its methods have no effect once it is finished.
type task struct {
	backlog               *backlog
	isFailing, isFinished bool
}

func (b *backlog) addTask() *task {
	b.update(func() { b.taskCount++ })
	return &task{backlog: b}
}

// recordFailure records an error after which the task is retried.
func (t *task) recordFailure(err error) {
	t.backlog.update(func() {
		if t.isFinished {
			return
		}
		if !t.isFailing {
			t.backlog.failingCount++
		}
		t.isFailing = true
		t.backlog.lastErr = err
	})
}

func (t *task) finish() {
	t.backlog.update(func() {
		if t.isFinished {
			return
		}
		t.isFinished = true
		t.backlog.taskCount--
		if t.isFailing {
			t.backlog.failingCount--
		}
		if t.backlog.failingCount == 0 {
			t.backlog.lastErr = nil
		}
	})
}

func (b *backlog) update(change func()) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	change()
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}

// waitForCapacity waits until there are fewer than maxCount tasks. It fails if maxCount tasks are failing.
func (b *backlog) waitForCapacity(ctx context.Context, maxCount int) error {
	return b.waitForCount(ctx, maxCount-1, maxCount)
}

func (b *backlog) waitUntilEmpty(ctx context.Context) error {
	return b.waitForCount(ctx, 0, math.MaxInt)
}

// waitForCount waits until taskCount <= maxTaskCount. It fails once failingCount >= failureLimit, or ctx ends.
func (b *backlog) waitForCount(ctx context.Context, maxTaskCount, failureLimit int) error {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for b.taskCount > maxTaskCount {
		if b.failingCount >= failureLimit || ctx.Err() != nil {
			return fmt.Errorf("files are still in %s: %w", hiddenDirectory, cmp.Or(b.lastErr, ctx.Err()))
		}
		if b.changed == nil {
			b.changed = make(chan struct{})
		}
		changed := b.changed
		b.mutex.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		b.mutex.Lock()
	}
	return nil
}
