package durability

import (
	"context"
	"slices"
)

// Token is satisfied once all files of one [Tracker] up to a sequence number are durable.
// The zero value stands for records that are durable already.
type Token struct {
	tracker  *Tracker
	sequence uint64
}

func (t Token) isDurableLocked() bool {
	return len(t.tracker.files) == 0 || t.tracker.files[0].sequence > t.sequence
}

// check returns an error if the token can never be satisfied.
func (t Token) check() (isDurable bool, _ error) {
	t.tracker.mutex.Lock()
	defer t.tracker.mutex.Unlock()
	if t.isDurableLocked() {
		return true, nil
	}
	return false, t.tracker.Err()
}

// Tokens has the latest token of each of several trackers. It is immutable, and nil if it has no token.
type Tokens []Token

// Covers reports whether other is satisfied whenever s is.
func (s Tokens) Covers(other Tokens) bool {
	return !slices.ContainsFunc(other, func(token Token) bool { return !s.coversToken(token) })
}

func (s Tokens) coversToken(token Token) bool {
	return token.tracker == nil || slices.ContainsFunc(s, func(own Token) bool {
		return own.tracker == token.tracker && own.sequence >= token.sequence
	})
}

// With returns the union of s and tokens. When it adds a token, it drops those that are satisfied.
func (s Tokens) With(tokens ...Token) Tokens {
	for _, token := range tokens {
		if s.coversToken(token) {
			continue
		}
		s = slices.DeleteFunc(slices.Clone(s), func(own Token) bool {
			isDurable, _ := own.check()
			return isDurable || own.tracker == token.tracker
		})
		s = append(s, token)
	}
	return s
}

// Check reports whether all tokens are satisfied. An error means that they never will be.
func (s Tokens) Check() (areDurable bool, _ error) {
	areDurable = true
	for _, token := range s {
		isDurable, err := token.check()
		if err != nil {
			return false, err
		}
		areDurable = areDurable && isDurable
	}
	return areDurable, nil
}

// RequestFlush makes the writers complete the files that the tokens wait for. Repeating it has no effect.
func (s Tokens) RequestFlush() {
	for _, token := range s {
		token.tracker.mutex.Lock()
		if !token.isDurableLocked() {
			token.tracker.requestFlushLocked(token.sequence)
		}
		token.tracker.mutex.Unlock()
	}
}

// Wait returns nil once all tokens are satisfied, and an error if one never will be, or if ctx ends first.
func (s Tokens) Wait(ctx context.Context) error {
	for _, token := range s {
		if err := token.tracker.waitUntil(ctx, token.isDurableLocked); err != nil {
			return err
		}
	}
	return nil
}
