package cli

import (
	"slices"
	"strings"
	"testing"
)

func TestOverlongValueFollowsItsKey(t *testing.T) {
	path := "/" + strings.Repeat("a", 100)
	rows := table{{"first", "1", "file"}, {"second", path, "environment"}}
	actual := strings.Fields(rows.format(1, 80))
	expected := []string{"first", "1", "file", "second", "environment", path}
	if !slices.Equal(actual, expected) {
		t.Errorf("the cells are in the order %q, expected %q", actual, expected)
	}
}
