package filesink

import (
	"slices"
	"sync"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/producerpool/sink"
	"github.com/kafkarelay/kafka-relay/transform"
)

// maxConcurrentSyncs is the number of files that are appended to concurrently, so that their fsync latencies overlap.
const maxConcurrentSyncs = 16

// fileBatch is the records of one Write that have the same file name.
type fileBatch struct {
	name       string
	firstIndex int // index of records[0] in Write's argument
	records    []*transform.Record
	// appendedBytes is the length of the prefix of its lines that a RollingWriter has appended.
	appendedBytes int
}

// groupByFile returns the records before the first bad record, and the rejection of that record.
func groupByFile(resolver *PathResolver, records []*transform.Record) (batches []*fileBatch, rejection error) {
	byName := make(map[string]*fileBatch)
	for i, record := range records {
		name, err := resolver.Resolve(record)
		if err != nil {
			return batches, sink.Refuse(i, err)
		}
		batch := byName[name]
		if batch == nil {
			batch = &fileBatch{name: name, firstIndex: i}
			byName[name] = batch
			batches = append(batches, batch)
		}
		batch.records = append(batch.records, record)
	}
	return batches, nil
}

// lineEncoder encodes records in pooled buffers. It is safe for concurrent use.
type lineEncoder struct {
	appendLine func([]byte, *transform.Record) []byte
	buffers    sync.Pool
}

func newLineEncoder(format config.FileFormat) *lineEncoder {
	e := &lineEncoder{appendLine: appendValue}
	if format == config.FormatJSON {
		e.appendLine = appendJSON
	}
	e.buffers.New = func() any { return new([]byte) }
	return e
}

// withLines passes the lines of batch to call. They are valid only during the call.
func (e *lineEncoder) withLines(batch *fileBatch, call func(lines []byte) error) error {
	lines, _ := e.buffers.Get().(*[]byte)
	defer e.buffers.Put(lines)
	minBytes := 0
	for _, record := range batch.records {
		minBytes += len(record.Value) + 1
	}
	*lines = slices.Grow((*lines)[:0], minBytes) // growth by append would allocate five times as much
	for _, record := range batch.records {
		*lines = e.appendLine(*lines, record)
	}
	return call(*lines)
}
