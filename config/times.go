package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Start is the start position of a consumer group with no committed offsets. The zero value is the earliest offset.
type Start struct {
	Latest bool
	Time   time.Time
	// Failover starts at the offsets in the fence of the relay in the opposite direction.
	Failover bool
}

func (s Start) String() string {
	switch {
	case s.Latest:
		return "latest"
	case s.Failover:
		return "failover"
	case s.Time.IsZero():
		return "earliest"
	}
	return formatTime(s.Time)
}

func parseStart(text string) (Start, error) {
	keyword := strings.ToLower(text)
	if keyword == "earliest" || keyword == "latest" || keyword == "failover" {
		return Start{Latest: keyword == "latest", Failover: keyword == "failover"}, nil
	}
	timestamp, err := parsePastTime(text, "earliest, latest, failover, or ")
	return Start{Time: timestamp}, err
}

func parseUntil(text string) (time.Time, error) { return parsePastTime(text, "") }

func formatTime(timestamp time.Time) string {
	if timestamp.IsZero() {
		return ""
	}
	return timestamp.Format(time.RFC3339Nano)
}

// parsePastTime parses "now", a negative duration or an absolute time, and rejects a time in the future.
// keywordHint lists the setting's other valid values, for the error message.
func parsePastTime(text, keywordHint string) (timestamp time.Time, _ error) {
	now := time.Now()
	relative := strings.ToLower(text)
	if match := regexp.MustCompile(`^-\s*(\d{1,5})\s*d`).FindStringSubmatch(relative); match != nil {
		dayCount, _ := strconv.Atoi(match[1])
		relative = fmt.Sprintf("-%dh%s", 24*dayCount, relative[len(match[0]):])
	}
	if offset, err := parseDuration(relative); err == nil && offset < 0 || relative == "now" {
		timestamp = now.Add(offset).Truncate(time.Millisecond)
	}
	for _, layout := range []string{
		time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly,
	} {
		if parsed, err := time.Parse(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1)); err == nil {
			timestamp = parsed
		}
	}
	switch {
	case timestamp.Before(time.Unix(0, 0)):
		return time.Time{}, fmt.Errorf("is %q; use %sa time such as 2027-01-02, 2027-01-02T15:04:05Z, -24h or -7d",
			text, keywordHint)
	case timestamp.After(now):
		return time.Time{}, fmt.Errorf(
			"is %q, which is in the future (a time without a zone is UTC); use now or a past time", text)
	}
	return timestamp, nil
}
