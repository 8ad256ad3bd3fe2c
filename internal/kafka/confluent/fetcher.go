package confluent

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	librdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

type positionMap = map[kafka.TopicPartition]kafka.Position

// fetcher implements [kafka.Fetcher]. librdkafka's fetch sizes and certificates are fixed when a client is created,
// so the fetcher replaces its client to change them. That causes no rebalance, since it is in no group.
type fetcher struct {
	cluster   adapter.Cluster
	group     string
	rack      string
	positions positionMap // the start of each assigned partition's next batch
	sizer     *fetchSizer
	skips     skipDetector
	fatalErr  error
	closing   sync.WaitGroup // replaced clients

	// The state of the current client.
	client        *librdkafka.Consumer // nil until the next Fetch
	supervisor    *clientSupervisor
	scheduler     *fetchScheduler
	lastFetchTime time.Time
	nextEvent     librdkafka.Event // polled, but belongs to the next batch
	isOutdated    *atomic.Bool     // the fetch sizes or certificates have changed

	// The state of the current Fetch call.
	result   kafka.FetchResult
	hasBatch bool // result is valid
	isAtEnd  bool // the batch reaches the end of its partition
}

// NewFetcherFactory returns a constructor of fetchers. Each connects at its first Fetch.
func NewFetcherFactory(cluster adapter.Cluster, options adapter.FetcherOptions) func() (kafka.Fetcher, error) {
	return func() (kafka.Fetcher, error) { return newFetcher(cluster, options), nil }
}

func newFetcher(cluster adapter.Cluster, options adapter.FetcherOptions) *fetcher {
	sizer := newFetchSizer(options.Limits, cluster.Properties)
	return &fetcher{
		cluster: cluster, group: options.Group, rack: options.Rack, positions: make(positionMap), sizer: sizer,
	}
}

func (f *fetcher) buildProperties() librdkafka.ConfigMap {
	const bytesPerQueuedRecord = 400 // librdkafka's approximate overhead
	prefetchBytes := f.sizer.limits.Prefetch
	return librdkafka.ConfigMap{
		"group.id":                  f.group,
		"client.rack":               f.rack,
		"enable.auto.commit":        false,
		"enable.auto.offset.store":  false,
		"auto.offset.reset":         "earliest",
		"isolation.level":           "read_committed",
		"enable.partition.eof":      true, // only that event shows the position after a transaction
		"check.crcs":                true,
		"fetch.wait.max.ms":         toMilliseconds(kafka.FetchMaxWait),
		"fetch.max.bytes":           f.sizer.fetchBytes,
		"max.partition.fetch.bytes": f.sizer.partitionFetchBytes,
		"statistics.interval.ms":    500 + 2*len(f.positions), // a report's cost grows with the partition count
		// The size limit counts only values, so the count limit bounds the overhead of small records.
		"queued.max.messages.kbytes": max(prefetchBytes/2>>10, 1),
		"queued.min.messages":        max(prefetchBytes/2/bytesPerQueuedRecord, 1),
		"fetch.queue.backoff.ms":     5, // the default of 1s stalls a reader each time the queue fills
	}
}

func (f *fetcher) connect() (err error) {
	isOutdated := new(atomic.Bool)
	onOutdated := func() { isOutdated.Store(true) }
	f.client, f.supervisor, err = openClient(librdkafka.NewConsumer, f.cluster, f.buildProperties(), onOutdated)
	if err != nil {
		return err
	}
	f.isOutdated = isOutdated
	f.scheduler = newFetchScheduler(f.getHighWatermark, time.Now())
	f.sizer.resetSample(receiveTotals{})
	f.Assign(f.positions)
	return nil
}

// disconnect discards the client and its prefetched records. Closing a client is slow, so it runs in the background.
func (f *fetcher) disconnect() {
	client := f.client
	supervisor := f.supervisor
	if client != nil {
		f.closing.Go(func() { supervisor.closeConsumer(client) })
	}
	f.client = nil
	f.nextEvent = nil
}

// Idle disconnects after a long time without Fetch, because the events of an unpolled client accumulate.
func (f *fetcher) Idle() {
	const idleTimeout = 10 * time.Second
	if time.Since(f.lastFetchTime) > idleTimeout {
		f.disconnect()
	}
}

func (f *fetcher) Close() {
	f.disconnect()
	f.closing.Wait()
}

func (f *fetcher) Assign(starts positionMap) {
	maps.Copy(f.positions, starts)
	if f.client == nil || len(starts) == 0 {
		return
	}
	var list partitionList
	for partition, start := range starts {
		list = append(list, toPositionEntry(partition, start))
		f.scheduler.addPartition(partition, start.Offset)
	}
	f.recordFailure(f.client.IncrementalAssign(list))
}

func (f *fetcher) Unassign(partitions []kafka.TopicPartition) {
	var list partitionList
	for _, partition := range partitions {
		if _, found := f.positions[partition]; found && f.client != nil {
			list = append(list, toEntry(partition))
			f.scheduler.removePartition(partition)
		}
		delete(f.positions, partition)
	}
	if entry, isData := locateEvent(f.nextEvent); isData && slices.Contains(partitions, toPartition(entry)) {
		f.nextEvent = nil
	}
	if len(list) > 0 {
		// Without Resume, a pause would still apply to the partition's next assignment.
		f.recordFailure(errors.Join(f.client.Resume(list), f.client.IncrementalUnassign(list)))
	}
}

func (f *fetcher) recordFailure(err error) { f.fatalErr = cmp.Or(f.fatalErr, wrapClientFailure(err)) }

// getLogStartOffset and getHighWatermark return values cached from the last fetch response, and are negative before it.
func (f *fetcher) getLogStartOffset(partition kafka.TopicPartition) int64 {
	low, _, _ := f.client.GetWatermarkOffsets(partition.Topic, partition.Partition)
	return low
}

func (f *fetcher) getHighWatermark(partition kafka.TopicPartition) int64 {
	_, high, _ := f.client.GetWatermarkOffsets(partition.Topic, partition.Partition)
	return high
}

func (f *fetcher) Fetch(
	batch *record.Batch, limits kafka.BatchLimits, timeout time.Duration,
) (kafka.FetchResult, bool, error) {
	if f.client != nil && f.isOutdated.Load() {
		f.disconnect()
	}
	if f.client == nil {
		if err := f.connect(); err != nil {
			return kafka.FetchResult{}, false, wrapClientFailure(err)
		}
	}
	if partition, found := f.skips.popSkipping(f.positions); found {
		f.beginBatch(batch, partition) // an empty batch at the same position shows that the partition is not stalled
		return f.result, true, f.fatalErr
	}
	f.hasBatch = false
	for ; f.fatalErr == nil && (!f.hasBatch || !limits.IsReached(batch)); timeout = 0 {
		event := f.nextEvent
		f.nextEvent = nil
		if event == nil {
			event = f.client.Poll(toMilliseconds(timeout))
		}
		if event == nil || !f.consumeEvent(event, batch) {
			f.nextEvent = event
			break
		}
	}
	if f.hasBatch {
		recordCount, byteCount := batch.InputTotals()
		f.positions[f.result.Partition] = f.result.Next
		f.sizer.recordBatch(recordCount, byteCount)
		f.scheduler.recordBatch(f.result.Partition, f.result.Next.Offset, byteCount, f.isAtEnd)
	}
	f.lastFetchTime = time.Now()
	pause, resume := f.scheduler.reschedule(f.lastFetchTime)
	if len(pause)+len(resume) > 0 {
		f.recordFailure(f.client.Pause(convertAll(pause, toEntry)))
		f.recordFailure(f.client.Resume(convertAll(resume, toEntry)))
	}
	return f.result, f.hasBatch, f.fatalErr
}

func (f *fetcher) beginBatch(batch *record.Batch, partition kafka.TopicPartition) {
	batch.Reset(partition.Topic, partition.Partition)
	f.result = kafka.FetchResult{Partition: partition, Next: f.positions[partition]}
	f.hasBatch = true
}

// consumeEvent adds event to batch or handles it. It returns false if event must begin the next batch.
func (f *fetcher) consumeEvent(event librdkafka.Event, batch *record.Batch) bool {
	entry, isData := locateEvent(event)
	if !isData {
		f.handleControlEvent(event)
		return true
	}
	partition := toPartition(entry)
	offset := int64(entry.Offset)
	expectedOffset := f.result.Next.Offset
	switch {
	case !f.hasBatch:
		f.beginBatch(batch, partition)
		if offset > f.result.Next.Offset {
			f.result.LogStartOffset = min(f.getLogStartOffset(partition), offset)
		}
	case partition != f.result.Partition:
		return false
	case offset < expectedOffset, offset > expectedOffset && f.getLogStartOffset(partition) > expectedOffset:
		return false // truncation or retention has reset the offset, which the reader detects only between batches
	}
	message, isRecord := event.(*librdkafka.Message)
	f.isAtEnd = !isRecord
	if f.isAtEnd {
		if offset > f.result.Next.Offset {
			f.result.Next = kafka.NewPosition(offset)
		}
		return true
	}
	headers := batch.AllocateHeaders(len(message.Headers))
	for i, header := range message.Headers {
		headers[i] = record.Header(header)
	}
	if message.TimestampType == librdkafka.TimestampNotAvailable { // librdkafka returns 0 for message format v0
		message.Timestamp = kafka.NoTimestamp()
	}
	batch.AddInput(offset, message.Key, message.Value, headers, message.Timestamp)
	f.result.Next = toPosition(entry)
	f.result.Next.Offset++
	return true
}

// locateEvent returns the partition and offset of a record or a partition EOF. isData is false for other events.
func locateEvent(event librdkafka.Event) (entry librdkafka.TopicPartition, isData bool) {
	switch event := event.(type) {
	case *librdkafka.Message:
		return event.TopicPartition, event.TopicPartition.Error == nil
	case librdkafka.PartitionEOF:
		return librdkafka.TopicPartition(event), true
	}
	return entry, false
}

// handleControlEvent handles errors and statistics.
func (f *fetcher) handleControlEvent(event librdkafka.Event) {
	err, _ := event.(error)
	switch event := event.(type) {
	case *librdkafka.Message:
		err = event.TopicPartition.Error
	case *librdkafka.Stats:
		statistics := parseStatistics[fetcherStatistics](event)
		statistics.recordThrottling(f.cluster.Throttle)
		f.skips.sampleStatistics(statistics, f.positions)
		if f.sizer.adjustSizes(statistics.receiveTotals, f.computeLag, time.Now()) {
			f.isOutdated.Store(true)
		}
	}
	if libraryErr, found := errors.AsType[librdkafka.Error](err); found {
		f.fatalErr = cmp.Or(f.fatalErr, classifyConsumerError(libraryErr, f.cluster.Log))
	}
}

// computeLag returns the number of unread offsets in all assigned partitions.
func (f *fetcher) computeLag() (lag int64) {
	for partition, position := range f.positions {
		lag += max(f.getHighWatermark(partition)-position.Offset, 0)
	}
	return lag
}
