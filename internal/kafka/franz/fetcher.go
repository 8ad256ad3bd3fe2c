package franz

import (
	"cmp"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/memory"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

// fetcher implements [kafka.ForwardingFetcher]. It turns the scheduler's responses into batches, one at a time,
// so that a response stays compressed while it waits.
type fetcher struct {
	scheduler *fetchScheduler
	buffers   *memory.BufferPool
	decoder   *recordbatch.Decoder
	filter    kafka.ForwardingFilter

	pending []fetchedData // not yet returned by Fetch
	// These belong to pending[0].
	current        recordbatch.Batch // the decoder's open batch, or the batch to forward
	forwardedBytes int               // the filter's result if current is to be forwarded, and otherwise 0
}

// NewFetcherFactory returns a constructor of fetchers that share one buffer pool,
// so that one fetcher can reuse the memory that another has released.
func NewFetcherFactory(cluster adapter.Cluster, options adapter.FetcherOptions) func() (kafka.Fetcher, error) {
	buffers := memory.NewBufferPool(options.FetcherCount * options.Limits.Prefetch)
	return func() (kafka.Fetcher, error) {
		scheduler, err := newFetchScheduler(cluster, options)
		if err != nil {
			return nil, err
		}
		decoder := recordbatch.NewDecoder(options.Limits.SourceBatch)
		return &fetcher{scheduler: scheduler, buffers: buffers, decoder: decoder}, nil
	}
}

func (f *fetcher) SetForwardingFilter(filter kafka.ForwardingFilter) { f.filter = filter }

func (f *fetcher) Assign(starts map[kafka.TopicPartition]kafka.Position) { f.scheduler.assign(starts) }

func (f *fetcher) Unassign(partitions []kafka.TopicPartition) {
	f.scheduler.unassign(partitions)
	f.dropUnassigned()
}

// FindWatermarks implements [kafka.WatermarkFetcher].
func (f *fetcher) FindWatermarks(partition kafka.TopicPartition, since time.Time) (_ kafka.Watermarks, found bool) {
	return f.scheduler.watermarks.find(partition, since)
}

// Idle has nothing to pause, because only Fetch starts requests.
func (f *fetcher) Idle() {}

func (f *fetcher) Close() { f.scheduler.close() }

func (f *fetcher) Fetch(
	batch *record.Batch, limits kafka.BatchLimits, timeout time.Duration,
) (_ kafka.FetchResult, found bool, _ error) {
	f.dropUnassigned()
	if len(f.pending) == 0 {
		f.pending = f.scheduler.poll(timeout)
	}
	if len(f.pending) == 0 {
		return kafka.FetchResult{}, false, nil
	}
	data := &f.pending[0]
	name := data.partition.name
	batch.Reset(name.Topic, name.Partition)
	result := kafka.FetchResult{Partition: name, LogStartOffset: data.logStartOffset}
	isExhausted, err := f.readRecords(data, batch, limits, &result)
	if len(batch.Inputs()) > 0 {
		result.Release = f.detachRecords(data.partition, batch)
	} else if f.forwardedBytes > 0 {
		f.detachForwarded(data, &result)
	}
	result.Next = kafka.Position{Offset: data.scanner.NextOffset, LeaderEpoch: data.scanner.LeaderEpoch}
	if err != nil {
		f.scheduler.retryUnreadable(data.partition, result.Next)
		err = &kafka.UnreadableBatchError{Partition: name, Offset: result.Next.Offset, Err: err}
	}
	if isExhausted || err != nil {
		f.dropFirst()
	} else if !f.decoder.HasRecords() {
		f.decoder.Recycle()
	}
	return result, true, err
}

// readRecords fills batch from data, and stops before a source batch that is to be forwarded.
// It merges small source batches, and splits large ones.
func (f *fetcher) readRecords(
	data *fetchedData, batch *record.Batch, limits kafka.BatchLimits, result *kafka.FetchResult,
) (isExhausted bool, _ error) {
	// The decoder's buffer is recycled only between source batches. Merging stops early enough to end at one.
	mergeLimits := kafka.BatchLimits{Records: (limits.Records + 1) / 2, Bytes: (limits.Bytes + 1) / 2}
	if f.decoder.HasRecords() {
		return false, f.decodeCurrent(data, batch, limits, result)
	}
	for f.forwardedBytes == 0 && !mergeLimits.IsReached(batch) {
		next, found, err := data.scanner.Next()
		if !found {
			return true, cmp.Or(err, data.err)
		}
		f.current = next
		if f.filter != nil {
			f.forwardedBytes = f.filter(data.partition.name, f.current, data.scanner.NextOffset)
		}
		data.partition.isForwarded = f.forwardedBytes > 0
		if f.forwardedBytes > 0 {
			break
		}
		if err := f.decoder.Open(f.current, data.scanner.NextOffset); err != nil {
			return false, err
		}
		f.scheduler.sizer.observeCompressed(len(f.current.Data))
		if err := f.decodeCurrent(data, batch, limits, result); err != nil {
			return false, err
		}
	}
	return false, nil
}

// decodeCurrent reads records of the open batch, and advances the position past them.
func (f *fetcher) decodeCurrent(
	data *fetchedData, batch *record.Batch, limits kafka.BatchLimits, result *kafka.FetchResult,
) error {
	result.Codec = f.current.Codec()
	if err := f.decoder.ReadRecords(batch, limits.Records, limits.Bytes); err != nil {
		batch.Truncate(data.scanner.NextOffset)
		return err
	}
	if f.decoder.HasRecords() {
		data.scanner.NextOffset = f.decoder.NextOffset()
		data.scanner.LeaderEpoch = f.current.LeaderEpoch
	} else {
		data.scanner.Advance(&f.current)
	}
	return nil
}

// detachRecords and detachForwarded copy a batch into a buffer of its own. Otherwise one batch whose
// destination is down would retain a whole fetch response, while the memory budget counts only the batch.
func (f *fetcher) detachRecords(partition *fetchPartition, batch *record.Batch) (release func()) {
	recordCount, byteCount := batch.InputTotals()
	f.scheduler.sizer.observeDecoded(recordCount, byteCount)
	buffer := f.buffers.Get(byteCount)
	batch.MoveInputsTo(buffer)
	return f.retainBuffer(partition, buffer, byteCount)
}

func (f *fetcher) detachForwarded(data *fetchedData, result *kafka.FetchResult) {
	f.scheduler.sizer.observeCompressed(len(f.current.Data))
	f.scheduler.sizer.observeDecoded(f.current.RecordCount, f.forwardedBytes)
	buffer := append(f.buffers.Get(len(f.current.Data)), f.current.Data...)
	result.Codec = f.current.Codec()
	result.Forwarded = &kafka.ForwardedBatch{Batch: f.current, RecordBytes: f.forwardedBytes}
	result.Forwarded.Data = buffer
	result.Release = f.retainBuffer(data.partition, buffer, f.forwardedBytes)
	data.scanner.Advance(&f.current)
	f.forwardedBytes = 0
}

// retainBuffer charges partition with byteCount until release is called.
func (f *fetcher) retainBuffer(partition *fetchPartition, buffer []byte, byteCount int) (release func()) {
	partition.retainedBytes.Add(int64(byteCount))
	return func() {
		partition.retainedBytes.Add(-int64(byteCount))
		f.buffers.Put(buffer)
	}
}

// dropUnassigned stops at the first data of an assigned partition, so that its cost is amortized over a response.
func (f *fetcher) dropUnassigned() {
	for len(f.pending) > 0 && !f.scheduler.isAssigned(f.pending[0].partition) {
		f.dropFirst()
	}
}

func (f *fetcher) dropFirst() {
	f.pending[0] = fetchedData{}
	f.pending = f.pending[1:]
	f.current = recordbatch.Batch{}
	f.forwardedBytes = 0
	f.decoder.Recycle()
}
