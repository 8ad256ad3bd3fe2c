package deadletter

import (
	"testing"

	"github.com/kafkarelay/kafka-relay/transform"
)

func TestOnlyALaterCopyInTheSamePartitionIsADuplicate(t *testing.T) {
	deduplicator := NewDeduplicator(96 << 20)
	first := Record{
		Origin: transform.Source{Topic: "t", Offset: 7}, Input: transform.Record{Value: []byte("v")},
	}
	failedAgain := first
	failedAgain.ReplayOf = "0/10"
	recreated := first
	recreated.Input.Value = []byte("w")
	for _, step := range []struct {
		name       string
		deadLetter Record
		partition  int32
		offset     int64
		expected   bool
	}{
		{"the first", first, 0, 10, false},
		{"a copy", first, 0, 11, true},
		{"the first, read again after a rebalance", first, 0, 10, false},
		{"a copy in another partition", first, 1, 12, false},
		{"the same record after a failed replay", failedAgain, 0, 12, false},
		{"another record at that offset", recreated, 0, 13, false},
	} {
		if deduplicator.Observe(&step.deadLetter, step.partition, step.offset) != step.expected {
			t.Errorf("%s: isDuplicate = %v", step.name, !step.expected)
		}
	}
}

func TestDeduplicatorKeepsItsWindowInBoundedMemory(t *testing.T) {
	deduplicator := NewDeduplicator(1 << 20)
	newDeadLetter := func(index int) *Record {
		return &Record{Origin: transform.Source{Offset: int64(index)}}
	}
	for index := range 5 * deduplicator.WindowSize {
		deduplicator.Observe(newDeadLetter(index), 0, int64(index))
		if index >= deduplicator.WindowSize &&
			!deduplicator.Observe(newDeadLetter(index-deduplicator.WindowSize), 0, int64(index)) ||
			len(deduplicator.current)+len(deduplicator.previous) > 2*deduplicator.WindowSize {
			t.Fatalf("index %d: an entry within the window was evicted, or there are too many entries", index)
		}
	}
}
