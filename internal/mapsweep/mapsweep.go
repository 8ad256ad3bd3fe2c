// Package mapsweep keeps a map from growing without bound as topics are created and deleted.
package mapsweep

import "maps"

// MinSize is the entry count below which a map is never swept.
const MinSize = 1024

// Sweeper deletes the stale entries of one map, at a constant amortized cost for each entry added.
// Its zero value is ready to use.
type Sweeper[Key comparable, Value any] struct{ keptCount int }

// Sweep deletes the entries for which isStale returns true, and returns their count.
// It does nothing until entries has MinSize entries and has doubled since the last sweep.
func (s *Sweeper[Key, Value]) Sweep(entries map[Key]Value, isStale func(Value) bool) (deletedCount int) {
	initialCount := len(entries)
	if initialCount < max(MinSize, 2*s.keptCount) {
		return 0
	}
	maps.DeleteFunc(entries, func(_ Key, value Value) bool { return isStale(value) })
	s.keptCount = len(entries)
	return initialCount - len(entries)
}
