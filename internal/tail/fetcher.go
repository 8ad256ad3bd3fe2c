package tail

import (
	"errors"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

// cursor is the progress of one assignment of a file to a fetcher.
type cursor struct {
	fetcher        *fetcher // nil once it is unassigned
	offset         int64
	path           []byte // the value of PathHeader
	bytesPerRecord int    // in the previous batch, or 0
	searchedOffset int64  // the oversized line at offset has no newline before this
	// exhausted describes the file when a read last found no complete record.
	exhausted readableRange
	readError error
}

type readableRange struct {
	size  int64
	flush flushMode
}

// isFetchable reports whether a read at the cursor may make progress.
func (f *file) isFetchable() bool {
	return f.cursor != nil && f.cursor.offset < f.size && !f.isMissing() &&
		f.cursor.exhausted != readableRange{size: f.size, flush: f.flush}
}

// fetcher implements [kafka.OrderedFetcher]. It takes one batch from each fetchable file in round-robin order.
type fetcher struct {
	source       *Source
	released     chan struct{} // capacity 1, so notifications coalesce
	queue        []*file
	scanCount    int // of the source, when queue was filled
	isQueued     map[*file]bool
	findProgress func(kafka.TopicPartition) kafka.DeliveryProgress // may be nil
}

// NewFetcher returns a fetcher without partitions. It reports lost bytes as a result without records whose
// LogStartOffset is its Next offset.
func (s *Source) NewFetcher() kafka.OrderedFetcher {
	return &fetcher{source: s, released: make(chan struct{}, 1), isQueued: make(map[*file]bool)}
}

func (r *fetcher) SetProgressFinder(find func(kafka.TopicPartition) kafka.DeliveryProgress) {
	r.findProgress = find
}

func (r *fetcher) Assign(starts map[kafka.TopicPartition]kafka.Position) {
	r.source.mutex.Lock()
	defer r.source.mutex.Unlock()
	for partition, start := range starts {
		f := r.source.partitions.find(partition.Partition)
		if f != nil {
			f.cursor = &cursor{fetcher: r, offset: start.Offset, path: []byte(f.path)}
			r.scanCount = 0
		}
	}
}

func (r *fetcher) Unassign(partitions []kafka.TopicPartition) {
	r.source.mutex.Lock()
	defer r.source.mutex.Unlock()
	for _, partition := range partitions {
		r.unassignFile(r.source.partitions.find(partition.Partition))
	}
}

func (r *fetcher) unassignFile(f *file) {
	if f == nil || !r.isAssigned(f) {
		return
	}
	f.cursor.fetcher = nil
	f.cursor.readError = nil
	if f.isCompressed && !f.isDetached {
		r.source.openFiles.close(f)
	}
}

func (r *fetcher) isAssigned(f *file) bool { return f.cursor != nil && f.cursor.fetcher == r }

func (r *fetcher) Idle() {}

func (r *fetcher) Close() {
	r.source.mutex.Lock()
	defer r.source.mutex.Unlock()
	for f := range r.source.partitions.all() {
		r.unassignFile(f)
	}
}

// Fetch returns no error: [Source.ListProblems] has those of single files. It may return before timeout, after a scan.
func (r *fetcher) Fetch(
	batch *record.Batch, limits kafka.BatchLimits, timeout time.Duration,
) (_ kafka.FetchResult, found bool, _ error) {
	result, found, scanDelay := r.fetchNext(batch, limits)
	if !found && timeout > 0 {
		select {
		case <-r.released:
		case <-time.After(min(timeout, scanDelay)):
		}
		result, found, _ = r.fetchNext(batch, limits)
	}
	return result, found, nil
}

func (r *fetcher) fetchNext(
	batch *record.Batch, limits kafka.BatchLimits,
) (_ kafka.FetchResult, found bool, scanDelay time.Duration) {
	s := r.source
	s.mutex.Lock()
	defer s.mutex.Unlock()
	defer s.openFiles.trim()
	scanDelay = s.scanIfDue()
	r.fillQueue()
	now := time.Now()
	for range len(r.queue) {
		f := r.queue[0]
		r.queue = r.queue[1:]
		if !r.isAssigned(f) || !f.isFetchable() {
			delete(r.isQueued, f)
			continue
		}
		if r.isWaitingForPredecessor(f, now) || r.isWaitingForDecompressor(f, now) {
			r.queue = append(r.queue, f)
			continue
		}
		if result, ok := r.fetchFile(f, batch, limits, now); ok {
			r.queue = append(r.queue, f)
			return result, true, scanDelay
		}
		delete(r.isQueued, f)
	}
	batch.Reset(Topic, 0)
	return kafka.FetchResult{}, false, scanDelay
}

// fillQueue keeps the order of the files that are still queued, so that frequent scans starve none.
func (r *fetcher) fillQueue() {
	if r.scanCount == r.source.scanCount {
		return
	}
	r.scanCount = r.source.scanCount
	for f := range r.source.partitions.all() {
		if r.isAssigned(f) && f.isFetchable() && !r.isQueued[f] {
			r.isQueued[f] = true
			r.queue = append(r.queue, f)
		}
	}
}

// isWaitingForDecompressor bounds memory, by reading one compressed file at a time.
func (r *fetcher) isWaitingForDecompressor(f *file, now time.Time) bool {
	other := r.source.openFiles.decompressing
	return f.isCompressed && other != nil && other != f &&
		r.isQueued[other] && other.isFetchable() && !r.isWaitingForPredecessor(other, now)
}

// fetchFile returns false if f has no complete record, or cannot be read before the next scan.
func (r *fetcher) fetchFile(
	f *file, batch *record.Batch, limits kafka.BatchLimits, now time.Time,
) (_ kafka.FetchResult, ok bool) {
	cursor := f.cursor
	batch.Reset(Topic, f.index)
	result := kafka.FetchResult{Partition: newPartition(f.index)}
	var buffer []byte
	switch {
	case f.isLost && cursor.offset < f.copiedSize:
		cursor.offset = f.copiedSize
	case f.isLost:
		cursor.offset = f.size
		result.LogStartOffset = f.size
	default:
		var err error
		buffer, err = r.source.readBatch(f, batch, limits, now)
		cursor.readError = nil
		switch {
		case err == nil:
		case errors.Is(err, errNoRecord):
			cursor.exhausted = readableRange{size: f.size, flush: f.flush}
		case errors.Is(err, errChanged) || errors.Is(err, errReplaced):
			f.requestVerification()
		default:
			cursor.readError = err
		}
		if err != nil {
			return result, false
		}
	}
	result.Next = kafka.NewPosition(cursor.offset)
	result.Release = func() {
		r.source.buffers.Put(buffer)
		select {
		case r.released <- struct{}{}:
		default:
		}
	}
	return result, true
}
