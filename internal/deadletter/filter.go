package deadletter

import (
	"encoding/json/v2"
	"slices"
	"strings"
)

// Wildcard stands for any text in [Filter.Reason].
const Wildcard = "*"

// Filter selects dead letters. The zero Filter selects all.
// A [ReplayCheckpoint] stores it, so neither its JSON form nor the results of Matches may ever change.
type Filter struct {
	// Topics, unless it is empty, lists the source topics to select.
	Topics []string `json:"topics,omitempty"`
	// Reason must occur in [Record.Describe], case-sensitively.
	Reason string `json:"reason,omitempty"`
}

// IsZero reports whether f has no condition.
func (f Filter) IsZero() bool { return len(f.Topics) == 0 && f.Reason == "" }

// Encode returns f as JSON. Its strings must be valid UTF-8.
func (f Filter) Encode() string {
	encoded, _ := json.Marshal(f)
	return string(encoded)
}

// Matches reports whether f selects deadLetter.
func (f Filter) Matches(deadLetter *Record) bool {
	if len(f.Topics) > 0 && !slices.Contains(f.Topics, deadLetter.Origin.Topic) {
		return false
	}
	if f.Reason == "" {
		return true
	}
	remainder := deadLetter.Describe()
	for literal := range strings.SplitSeq(f.Reason, Wildcard) {
		var found bool
		if _, remainder, found = strings.Cut(remainder, literal); !found {
			return false
		}
	}
	return true
}

// Describe returns the step and the reason, as in "step 2 (hash): user.email is missing".
func (r *Record) Describe() string { return r.Step + ": " + r.Reason }
