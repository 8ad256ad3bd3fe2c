package inflight

import (
	"context"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/durability"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// deferredCommits divides the part of a delivered prefix that is not durable into ranges, oldest first. Each range ends
// where the next begins, and its tokens cover those of the earlier ones. A range begins only with a new token, so their
// number depends on the files that are not durable, and not on the batches.
type deferredCommits []deferredRange

type deferredRange struct {
	start  kafka.Position
	tokens durability.Tokens
}

// collectTokens returns what the whole prefix waits for.
func (d *deferredCommits) collectTokens() durability.Tokens {
	if len(*d) == 0 {
		return nil
	}
	return (*d)[len(*d)-1].tokens
}

// add takes a batch that begins at start.
func (d *deferredCommits) add(start kafka.Position, tokens durability.Tokens) {
	previous := d.collectTokens()
	if !previous.Covers(tokens) {
		*d = append(*d, deferredRange{start: start, tokens: previous.With(tokens...)})
	}
}

// rewind lowers the starts that are beyond position, and requests a flush so that they are replaced soon.
func (d *deferredCommits) rewind(position kafka.Position) {
	for index, deferred := range *d {
		if deferred.start.Offset > position.Offset {
			(*d)[index].start = position
		}
	}
	d.collectTokens().RequestFlush()
}

// removeDurable reports whether there was a durable range.
func (d *deferredCommits) removeDurable() (anyRemoved bool) {
	for len(*d) > 0 {
		isDurable, _ := (*d)[0].tokens.Check()
		if !isDurable {
			break
		}
		*d = (*d)[1:]
		anyRemoved = true
	}
	return anyRemoved
}

// DeferCommit keeps the commit from passing the start of b until tokens are satisfied.
func (b *Batch) DeferCommit(tokens durability.Tokens) {
	b.Assignment.Owner.DefersCommits.Store(true)
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.tokens = b.tokens.With(tokens...)
}

// Durability is the state of an assignment's delivered prefix.
type Durability struct {
	// HasAdvanced means that the call has found more of it to be durable.
	HasAdvanced bool
	// IsPending means that part of it is not durable.
	IsPending bool
	// LossErr, if it is not nil, is why part of it never will be.
	LossErr error
}

// CheckDurability does not block.
func (a *Assignment) CheckDurability() (state Durability) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	state.HasAdvanced = a.tracker.deferred.removeDurable()
	state.IsPending = len(a.tracker.deferred) > 0
	_, state.LossErr = a.tracker.deferred.collectTokens().Check()
	return state
}

// RequestFlush makes the delivered prefix durable without waiting for its files to roll. It does not block.
func (a *Assignment) RequestFlush() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.tracker.deferred.collectTokens().RequestFlush()
}

// WaitForDurability returns nil once the delivered prefix is durable. If part of
// it is lost, it waits for the part before that, and returns the cause.
func (a *Assignment) WaitForDurability(ctx context.Context) error {
	a.mutex.Lock()
	ranges := slices.Clone(a.tracker.deferred)
	a.mutex.Unlock()
	for _, deferred := range ranges {
		if err := deferred.tokens.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}
