package reload

import (
	"slices"
	"strings"
)

// mayBeTruncated reports whether the YAML text current may be only the beginning of the successor of previous.
// Such a prefix is usually valid, with fewer steps. current counts as complete if it has reached the end of previous:
// it has that last line, or another line in its place.
func mayBeTruncated(previous, current string) bool {
	if strings.HasSuffix(previous, "\n") && !strings.HasSuffix(current, "\n") {
		return true
	}
	before := listContentLines(previous)
	after := listContentLines(current)
	switch {
	case len(before) == 0:
		return false
	case len(after) == 0:
		return true
	}
	return !hasLastLine(before, after) && !hasLastLine(before[:len(before)-1], after[:len(after)-1])
}

// hasLastLine counts the occurrences, since a line such as "in: key" can occur in several steps.
func hasLastLine(before, after []string) bool {
	if len(before) == 0 {
		return true
	}
	countLast := func(lines []string) int {
		isOther := func(line string) bool { return line != before[len(before)-1] }
		return len(slices.DeleteFunc(slices.Clone(lines), isOther))
	}
	return countLast(after) >= countLast(before)
}

// listContentLines returns the trimmed lines of text that are neither blank nor a comment.
func listContentLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "#") {
			lines = append(lines, line)
		}
	}
	return lines
}
