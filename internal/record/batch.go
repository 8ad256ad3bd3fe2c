package record

import (
	"iter"
	"sync/atomic"
	"unsafe"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
)

// Batch holds records of one source partition, in offset order. Its zero value is an empty batch.
//
// transform.Batch has the same underlying type, so Batch must have no exported or embedded field.
type Batch struct {
	cluster   string
	topic     string
	partition int32

	// The inputs, as fetched. Steps work on copies, so that the batch can be retried.
	inputs        []Record
	inputHeaders  arena[Header]
	inputBytes    int
	patches       []patch
	sourceOffsets map[int64]int64 // by input offset; nil except in a replay
	headerSearch  headerSearch

	// The results of the steps so far.
	outputs      []*Record
	spareOutputs []*Record // swapped with outputs by ApplyDrops
	emitted      []*Record // by the current step
	hasChanges   bool      // the current step has dropped, hidden or emitted a record
	failures     []Failure
	outage       error

	// Set by the chain.
	recordLimit int               // see Record.MemoryLimit; 0 for the default
	document    *jsondoc.Document // the parser of JSON
	heartbeat   *atomic.Int64     // incremented by All for each record, unless nil

	// The storage of the outputs.
	copies   arena[Record]
	headers  arena[Header]
	scratch  arena[byte]
	metadata metadataStore // nil until a record has metadata
}

// Len returns the number of records that All yields.
func (b *Batch) Len() (count int) {
	if !b.hasChanges {
		return len(b.outputs)
	}
	for range b.All() {
		count++
	}
	return count
}

// All yields the outputs in order, except those that the current step has dropped, failed, hidden or emitted.
func (b *Batch) All() iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		for _, record := range b.outputs {
			if b.heartbeat != nil {
				b.heartbeat.Add(1)
			}
			if !record.isDropped && !record.isHidden && !yield(record) {
				return
			}
		}
	}
}

// Emit inserts a copy of from after it and its earlier copies, and returns the copy. The next step receives it.
func (b *Batch) Emit(from *Record) *Record {
	record := b.copyRecord(from)
	record.isDropped = false
	b.emitted = append(b.emitted, record)
	b.hasChanges = true
	return record
}

// copyRecord returns a copy with its own Headers slice. The key, value and header bytes are shared.
func (b *Batch) copyRecord(from *Record) *Record {
	record := &b.copies.allocate(1)[0]
	*record = *from
	record.Headers = nil
	if len(from.Headers) > 0 {
		record.Headers = b.headers.allocate(len(from.Headers))
		copy(record.Headers, from.Headers)
	}
	return record
}

// Hide excludes record from All until the current step ends. It implements when conditions and routes.
func (b *Batch) Hide(record *Record) { record.isHidden, b.hasChanges = true, true }

// SetRouteNumber assigns record to a route, counted from 1.
func (b *Batch) SetRouteNumber(record *Record, number int) { record.routeNumber = uint8(number) }

// RouteNumber returns the route of record, counted from 1, or 0 if the plan has no routes.
func (b *Batch) RouteNumber(record *Record) int { return int(record.routeNumber) }

// Outputs returns the records that the chain has produced, in order.
func (b *Batch) Outputs() []*Record { return b.outputs }

// Failures returns the inputs that the chain has failed, in offset order.
func (b *Batch) Failures() []Failure { return b.failures }

// RetainedBytes returns the memory that the batch keeps reachable, except keys and values that a step allocated
// outside Scratch.
func (b *Batch) RetainedBytes() int {
	total := b.inputBytes + b.scratch.retainedCount() +
		int(unsafe.Sizeof(Record{}))*(cap(b.inputs)+b.copies.retainedCount()) +
		int(unsafe.Sizeof(Header{}))*(b.inputHeaders.retainedCount()+b.headers.retainedCount())
	if b.metadata != nil {
		total += b.metadata.retainedBytes()
	}
	return total
}
