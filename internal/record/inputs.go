package record

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"
)

// Reset empties the batch for records of another partition, and keeps its storage.
func (b *Batch) Reset(topic string, partition int32) {
	b.topic, b.partition = topic, partition
	clear(b.inputs)
	b.inputs, b.inputBytes = b.inputs[:0], 0
	b.sourceOffsets = nil
	b.headerSearch = headerSearch{}
	b.inputHeaders.reset()
	b.discardPatches() // the patched bytes may already belong to another fetch response
	if b.copies.retiredCount > 0 {
		// Stale elements point into retired blocks, and would keep their keys and values reachable.
		b.outputs, b.emitted, b.spareOutputs = nil, nil, nil
	}
	b.ResetOutputs()
}

// Partition returns the arguments of the last Reset.
func (b *Batch) Partition() (topic string, partition int32) { return b.topic, b.partition }

// SetCluster sets the Cluster that [Record.Source] reports.
func (b *Batch) SetCluster(name string) { b.cluster = name }

// SetSourceOffset makes [Record.Source] report sourceOffset for the input at inputOffset. A replay calls it for every
// input, with the offset that the record had before it was dead-lettered.
func (b *Batch) SetSourceOffset(inputOffset, sourceOffset int64) {
	if b.sourceOffsets == nil {
		b.sourceOffsets = make(map[int64]int64)
	}
	b.sourceOffsets[inputOffset] = sourceOffset
}

// AllocateHeaders returns count headers for the next AddInput, or nil if count is 0.
func (b *Batch) AllocateHeaders(count int) []Header {
	if count == 0 {
		return nil
	}
	return b.inputHeaders.allocate(count)
}

// AddInput appends an input without copying its bytes. Offsets must increase.
func (b *Batch) AddInput(offset int64, key, value []byte, headers []Header, timestamp time.Time) {
	b.inputs = append(b.inputs, Record{})
	input := &b.inputs[len(b.inputs)-1]
	input.Key, input.Value, input.Headers, input.Timestamp = key, value, headers, timestamp
	input.batch, input.offset = b, offset
	b.inputBytes += input.Size()
}

// Inputs returns the records as they were added, except for the bytes that PatchInput has changed.
func (b *Batch) Inputs() []Record { return b.inputs }

// InputOffset returns the offset that AddInput received for the input of record. It ignores SetSourceOffset.
func (b *Batch) InputOffset(record *Record) int64 { return record.offset }

// InputTotals returns the number of inputs and the sum of their sizes.
func (b *Batch) InputTotals() (recordCount, byteCount int) { return len(b.inputs), b.inputBytes }

// InputHeaderCount returns the number of headers that AllocateHeaders has returned since Reset.
func (b *Batch) InputHeaderCount() int {
	return b.inputHeaders.retiredCount + len(b.inputHeaders.block)
}

// headerSearch is the progress of HasInputHeader: no input before nextIndex has a header with key.
type headerSearch struct {
	key       string
	nextIndex int
}

// HasInputHeader reports whether any input has a header with key. A repeated call resumes the previous search.
func (b *Batch) HasInputHeader(key string) bool {
	search := &b.headerSearch
	if search.key != key {
		*search = headerSearch{key: key}
	}
	for ; search.nextIndex < len(b.inputs) && b.InputHeaderCount() > 0; search.nextIndex++ {
		if _, found := b.inputs[search.nextIndex].Header(key); found {
			return true
		}
	}
	return false
}

// FindInput returns the input at offset, or nil.
func (b *Batch) FindInput(offset int64) *Record {
	index, found := slices.BinarySearchFunc(b.inputs, offset, func(input Record, offset int64) int {
		return cmp.Compare(input.offset, offset)
	})
	if !found {
		return nil
	}
	return &b.inputs[index]
}

// MoveFirstInput removes the first input, and resets target to hold only a deep copy of it.
func (b *Batch) MoveFirstInput(target *Batch) {
	first := &b.inputs[0]
	target.Reset(b.topic, b.partition)
	target.sourceOffsets = b.sourceOffsets
	headers := target.AllocateHeaders(len(first.Headers))
	for i, header := range first.Headers {
		headers[i] = Header{Key: strings.Clone(header.Key), Value: bytes.Clone(header.Value)}
	}
	target.AddInput(first.offset, bytes.Clone(first.Key), bytes.Clone(first.Value), headers, first.Timestamp)
	b.inputBytes -= first.Size()
	b.inputs = slices.Delete(b.inputs, 0, 1)
	b.headerSearch = headerSearch{}
}

// MoveInputsTo copies the keys and values of the inputs into buffer, and makes the inputs refer to the copies.
// buffer must be empty, with capacity for the byteCount of InputTotals.
func (b *Batch) MoveInputsTo(buffer []byte) {
	move := func(field *[]byte) {
		if *field != nil { // a null value must not become an empty one
			start := len(buffer)
			buffer = append(buffer, *field...)
			*field = buffer[start:len(buffer):len(buffer)]
		}
	}
	for i := range b.inputs {
		input := &b.inputs[i]
		move(&input.Key)
		move(&input.Value)
		for j := range input.Headers {
			move(&input.Headers[j].Value)
		}
	}
}

// Truncate removes the inputs at or after offset.
func (b *Batch) Truncate(offset int64) {
	for last := len(b.inputs) - 1; last >= 0 && b.inputs[last].offset >= offset; last-- {
		b.inputBytes -= b.inputs[last].Size()
		b.inputs[last] = Record{}
		b.inputs = b.inputs[:last]
		b.headerSearch = headerSearch{}
	}
}

// RemoveInputs removes the inputs at offsets, which are ascending, and calls onRemove with the size of each.
func (b *Batch) RemoveInputs(offsets []int64, onRemove func(offset int64, size int)) {
	if len(offsets) == 0 || len(b.inputs) == 0 || offsets[len(offsets)-1] < b.inputs[0].offset {
		return
	}
	b.inputs = slices.DeleteFunc(b.inputs, func(input Record) bool {
		_, found := slices.BinarySearch(offsets, input.offset)
		if found {
			b.inputBytes -= input.Size()
			onRemove(input.offset, input.Size())
		}
		return found
	})
	b.headerSearch = headerSearch{}
}

// patch is an entry in the undo log of PatchInput.
type patch struct {
	target   *[4]byte
	original [4]byte
}

// PatchInput overwrites four bytes of an input, such as a schema id, to avoid a copy of the whole key or value.
// At most one output may refer to those bytes.
func (b *Batch) PatchInput(target *[4]byte, replacement [4]byte) {
	b.patches = append(b.patches, patch{target, *target})
	*target = replacement
}

// RevertPatches undoes every PatchInput, which invalidates the outputs.
func (b *Batch) RevertPatches() {
	for _, patch := range b.patches {
		*patch.target = patch.original
	}
	b.discardPatches()
}

func (b *Batch) discardPatches() {
	clear(b.patches)
	b.patches = b.patches[:0]
}
