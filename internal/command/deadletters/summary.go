package deadletters

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/kafkarelay/kafka-relay/internal/deadletter"
)

// Counts counts dead letters by State.
type Counts struct {
	Pending   int64 `json:"pending"`
	Replayed  int64 `json:"replayed"`
	Duplicate int64 `json:"duplicate"`
}

// Sum returns the number of dead letters in all states.
func (c *Counts) Sum() int64 { return c.Pending + c.Replayed + c.Duplicate }

func (c *Counts) add(state State) {
	switch state {
	case Pending:
		c.Pending++
	case Replayed:
		c.Replayed++
	case Duplicate:
		c.Duplicate++
	}
}

// Group is the dead letters of one source topic whose reasons differ only in numbers, quoted text and details.
type Group struct {
	Topic string `json:"topic"`
	// Reason, as a [deadletter.Filter], matches every dead letter of the group.
	Reason string `json:"reason"`
	Counts
	FirstTime time.Time `json:"first_time"`
	LastTime  time.Time `json:"last_time"`
}

// maxGroups bounds the memory of a summary. Further reasons share one group per topic.
const maxGroups = 10_000

type groupKey struct{ topic, pattern string }

type summary map[groupKey]*Group

func (s summary) add(entry *Entry) {
	reason := trimDetail(entry.Reason)
	description := entry.Step + ": " + reason
	key := groupKey{entry.Origin.Topic, entry.Step + ": " + replaceVariables(reason)}
	if s[key] == nil && len(s) >= maxGroups {
		key.pattern = deadletter.Wildcard
		description = key.pattern
	}
	group := s[key]
	if group == nil {
		group = &Group{Topic: key.topic, Reason: description, FirstTime: entry.Time, LastTime: entry.Time}
		s[key] = group
	}
	if group.Reason != description {
		group.Reason = key.pattern
	}
	if entry.Time.Before(group.FirstTime) {
		group.FirstTime = entry.Time
	}
	if entry.Time.After(group.LastTime) {
		group.LastTime = entry.Time
	}
	group.add(entry.State)
}

// trimDetail removes the parenthesized detail, which may quote the record and so differs for each.
func trimDetail(reason string) string {
	reason, _, _ = strings.Cut(reason, " (")
	return reason
}

// replaceVariables replaces each number and each double-quoted text with the wildcard.
// The digits in a name, such as address2, are no number.
func replaceVariables(reason string) string {
	var pattern strings.Builder
	for index := 0; index < len(reason); {
		length := 0
		if reason[index] == '"' {
			length = measureQuotedText(reason[index:])
		} else if index == 0 || !isNameByte(reason[index-1]) {
			length = len(reason) - index - len(strings.TrimLeft(reason[index:], "0123456789"))
		}
		if length > 0 {
			pattern.WriteString(deadletter.Wildcard)
		} else {
			pattern.WriteByte(reason[index])
		}
		index += max(length, 1)
	}
	return pattern.String()
}

// measureQuotedText returns the length of the quoted text at the start of text, or of all text if it is not closed.
func measureQuotedText(text string) int {
	quoted, err := strconv.QuotedPrefix(text)
	if err != nil {
		return len(text)
	}
	return len(quoted)
}

func isNameByte(character byte) bool {
	return character == '_' || unicode.IsLetter(rune(character)) || unicode.IsDigit(rune(character))
}

func (s summary) listGroups() []Group {
	groups := make([]Group, 0, len(s))
	for _, group := range s {
		groups = append(groups, *group)
	}
	slices.SortFunc(groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.Pending, a.Pending), cmp.Compare(b.Replayed, a.Replayed),
			strings.Compare(a.Topic, b.Topic), strings.Compare(a.Reason, b.Reason))
	})
	return groups
}
