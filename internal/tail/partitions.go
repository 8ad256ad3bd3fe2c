package tail

import (
	"iter"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// noIndex is the index of a retired file.
const noIndex = -1

// partitionTable gives each file the lowest free partition index.
type partitionTable struct {
	files           []*file // by index; nil where the index is free
	minFreeIndex    int32   // a lower bound
	reservedIndexes []int32
}

func newPartition(index int32) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: Topic, Partition: index}
}

// find returns nil if index is free.
func (t *partitionTable) find(index int32) *file {
	if index < 0 || int(index) >= len(t.files) {
		return nil
	}
	return t.files[index]
}

// all yields the files in the order of their indexes.
func (t *partitionTable) all() iter.Seq[*file] {
	return func(yield func(*file) bool) {
		for _, f := range t.files {
			if f != nil && !yield(f) {
				return
			}
		}
	}
}

func (t *partitionTable) add(f *file) {
	index := t.minFreeIndex
	for t.find(index) != nil || slices.Contains(t.reservedIndexes, index) {
		index++
	}
	for int(index) >= len(t.files) {
		t.files = append(t.files, nil)
	}
	t.files[index] = f
	t.minFreeIndex = index + 1
	f.index = index
}

func (t *partitionTable) remove(f *file) {
	t.files[f.index] = nil
	t.minFreeIndex = min(t.minFreeIndex, f.index)
	f.index = noIndex
}
