package mapsweep_test

import (
	"testing"

	"github.com/kafkarelay/kafka-relay/internal/mapsweep"
)

func TestSweepBoundsTheMapAtAConstantCostPerEntry(t *testing.T) {
	const addedCount, liveInterval = 100_000, 10
	var sweeper mapsweep.Sweeper[int, int]
	entries := make(map[int]int)
	var visitCount, deletedCount int
	for key := range addedCount {
		deletedCount += sweeper.Sweep(entries, func(value int) bool {
			visitCount++
			return value%liveInterval != 0
		})
		entries[key] = key
		if len(entries) > max(mapsweep.MinSize, 2*(key/liveInterval+1)) {
			t.Fatalf("the map has %d entries after key %d", len(entries), key)
		}
	}
	for key := 0; key < addedCount; key += liveInterval {
		if _, found := entries[key]; !found {
			t.Fatalf("the live key %d was deleted", key)
		}
	}
	if visitCount > 2*addedCount || deletedCount != addedCount-len(entries) {
		t.Errorf("visited %d entries, deleted %d and kept %d", visitCount, deletedCount, len(entries))
	}
}
