// Package durability tracks records that a destination has acknowledged before they are durable, such as those in the
// spool of an S3 destination. Their memory is released at the acknowledgement, and their commit waits for a [Token].
package durability

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Deferrer is implemented by a sink writer whose Write may return before the records are durable.
type Deferrer interface {
	// Durability always returns the same tracker, or nil if each Write is durable when it returns.
	Durability() *Tracker
}

// Limits bound the files that are not durable yet. See [Tracker.WaitForCapacity] and [Tracker.WaitForFileCapacity].
type Limits struct {
	MaxBytes       int64
	MaxSealedFiles int
}

// Tracker follows the files of one writer from their creation until they are durable.
// It is safe for concurrent use, and its mutex is a leaf.
type Tracker struct {
	limits        Limits
	flushRequests chan struct{}
	ctx           context.Context //nolint:containedctx // it is the tracker's failure state
	cancel        context.CancelCauseFunc

	mutex          sync.Mutex
	files          []*File // those that are not durable, by sequence number
	lastSequence   uint64
	flushedThrough uint64 // lastSequence at the latest flush request
	pendingBytes   int64
	sealedCount    int
	changed        chan struct{} // closed at the next change; nil while no goroutine waits
}

// NewTracker returns a Tracker without files.
func NewTracker(limits Limits) *Tracker {
	t := &Tracker{limits: limits, flushRequests: make(chan struct{}, 1)}
	t.ctx, t.cancel = context.WithCancelCause(context.Background())
	return t
}

// FlushRequests has a value when the writer must complete all of its open files. That of a nil Tracker never has one.
func (t *Tracker) FlushRequests() <-chan struct{} {
	if t == nil {
		return nil
	}
	return t.flushRequests
}

// requestFlushLocked has no effect if the files up to sequence were open at an earlier request.
func (t *Tracker) requestFlushLocked(sequence uint64) {
	if sequence <= t.flushedThrough {
		return
	}
	t.flushedThrough = t.lastSequence
	select {
	case t.flushRequests <- struct{}{}:
	default:
	}
}

// Fail declares every file lost that is not durable yet, and every later one. Only the first cause is kept.
func (t *Tracker) Fail(cause error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.cancel(cause)
	t.requestFlushLocked(t.lastSequence) // so that the writer releases its open files
	t.notifyLocked()
}

// Context ends at Fail.
func (t *Tracker) Context() context.Context { return t.ctx }

// Err returns the cause of Fail, or nil.
func (t *Tracker) Err() error { return context.Cause(t.ctx) }

// IssueToken returns a token for everything that has been written so far.
func (t *Tracker) IssueToken() Token {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return Token{tracker: t, sequence: t.lastSequence}
}

// WaitForCapacity returns once the files are below [Limits.MaxBytes], or with the error of the tracker or of ctx.
// It requests a flush if only open files use the capacity.
func (t *Tracker) WaitForCapacity(ctx context.Context) error {
	return t.waitUntil(ctx, func() bool {
		if t.pendingBytes < t.limits.MaxBytes {
			return true
		}
		if t.sealedCount == 0 {
			t.requestFlushLocked(t.lastSequence)
		}
		return false
	})
}

// WaitForFileCapacity is WaitForCapacity for [Limits.MaxSealedFiles]. It needs no flush, so a writer may call it
// during a write.
func (t *Tracker) WaitForFileCapacity(ctx context.Context) error {
	return t.waitUntil(ctx, func() bool { return t.sealedCount < t.limits.MaxSealedFiles })
}

// waitUntil calls condition under the mutex.
func (t *Tracker) waitUntil(ctx context.Context, condition func() bool) error {
	for {
		t.mutex.Lock()
		isMet := condition()
		err := t.Err()
		if !isMet && t.changed == nil {
			t.changed = make(chan struct{})
		}
		changed := t.changed
		t.mutex.Unlock()
		if isMet {
			return nil
		}
		if err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (t *Tracker) notifyLocked() {
	if t.changed != nil {
		close(t.changed)
		t.changed = nil
	}
}

// Backlog is a snapshot of the files that are not durable yet.
type Backlog struct {
	ByteCount int64
	// Err is the latest error of the file that has been failing for the longest time, since FailingSince.
	Err          error
	FailingSince time.Time
}

// Add merges other into b.
func (b *Backlog) Add(other Backlog) {
	b.ByteCount += other.ByteCount
	if other.Err != nil && (b.Err == nil || other.FailingSince.Before(b.FailingSince)) {
		b.Err = other.Err
		b.FailingSince = other.FailingSince
	}
}

// ErrAfter is Err once it has lasted for minDuration, and nil before that.
func (b *Backlog) ErrAfter(minDuration time.Duration) error {
	if time.Since(b.FailingSince) < minDuration {
		return nil
	}
	return b.Err
}

// SampleBacklog is empty after Fail.
func (t *Tracker) SampleBacklog() (backlog Backlog) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.Err() == nil {
		for _, file := range t.files {
			backlog.Add(file.backlog)
		}
	}
	return backlog
}

// File is one unit that becomes durable as a whole. Its tracker's mutex guards it.
type File struct {
	tracker   *Tracker
	sequence  uint64
	isSealed  bool
	isDurable bool
	backlog   Backlog
}

// AddFile must precede the acknowledgement of the file's first record.
func (t *Tracker) AddFile() *File {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.lastSequence++
	file := &File{tracker: t, sequence: t.lastSequence}
	t.files = append(t.files, file)
	return file
}

func (f *File) update(change func(*Tracker)) {
	f.tracker.mutex.Lock()
	defer f.tracker.mutex.Unlock()
	if !f.isDurable {
		change(f.tracker)
		f.tracker.notifyLocked()
	}
}

// SetPendingBytes sets how much of the file counts toward [Limits.MaxBytes].
func (f *File) SetPendingBytes(byteCount int64) {
	f.update(func(t *Tracker) {
		t.pendingBytes += byteCount - f.backlog.ByteCount
		f.backlog.ByteCount = byteCount
	})
}

// Seal declares, once, that the file takes no more records, and will become durable without a flush request.
func (f *File) Seal() {
	f.update(func(t *Tracker) {
		f.isSealed = true
		t.sealedCount++
	})
}

// SetError records a failed attempt to make the file durable, which will be retried.
func (f *File) SetError(err error) {
	f.update(func(*Tracker) {
		if f.backlog.Err == nil {
			f.backlog.FailingSince = time.Now()
		}
		f.backlog.Err = err
	})
}

// MarkDurable makes later calls no-ops. It has no effect after [Tracker.Fail], so that a lost token stays lost.
func (f *File) MarkDurable() {
	f.update(func(t *Tracker) {
		if t.Err() != nil {
			return
		}
		f.isDurable = true
		t.files = slices.DeleteFunc(t.files, func(other *File) bool { return other == f })
		t.pendingBytes -= f.backlog.ByteCount
		if f.isSealed {
			t.sealedCount--
		}
	})
}
