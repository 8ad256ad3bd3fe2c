package producerpool

import (
	"container/list"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/eventqueue"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/mapsweep"
	"github.com/kafkarelay/kafka-relay/transform"
)

// sender is one slot of the pool: a goroutine, its partition queues, and the Producer that currently drains them.
// An event costs it work only on the queues concerned, however many others are idle, in flight or failing.
type sender struct {
	index       int
	options     Options
	newProducer ProducerFactory
	log         *zap.Logger
	startTime   time.Time
	isExclusive bool // a new producer would fence its predecessor, so only one may have batches in flight

	// Shared with other goroutines.
	events       *eventqueue.Queue[event]
	isEnabled    atomic.Bool // index is below the pool's size; otherwise it has a producer only while it has entries
	pending      pendingBytes
	lastError    atomic.Pointer[error]
	waitingSince atomic.Int64 // oldest lastResponseTime, in nanoseconds since startTime; 0 if nothing is queued
	ackedBytes   atomic.Int64 // before compression
	produceTime  atomic.Int64 // nanoseconds spent building batches since the controller's last sample
	hasFastBatch atomic.Bool  // one took less than minLinkDelay since then

	ackedCount, responseCount, retryCount, replacementCount atomic.Int64

	// Owned by the run goroutine.
	producer          *producerHandle   // takes the new batches; nil until it is opened
	drainingProducers []*producerHandle // fatal or outdated, with batches in flight
	closingProducers  sync.WaitGroup    // drained producers that close in the background
	queues            map[TopicPartition]*scheduledQueue
	link              linkEstimator
	sweeper           mapsweep.Sweeper[TopicPartition, *scheduledQueue]
	activeQueues      list.List           // the queues that have entries, by lastResponseTime
	inFlightQueues    list.List           // the active queues that have a batch in flight, by sentAt
	forwardingQueues  queueHeap           // those that wait only to share a request with others
	waitingQueues     queueHeap           // the other active queues
	batches           []ProducerBatch     // reused for each Produce call
	records           []*transform.Record // backing array of batches
}

// event has at most one of entry, assignment, task and producer. With none, it only wakes the sender.
type event struct {
	entry      *PartitionRecords
	assignment *assignment         // it has new entries or a new target
	task       func(now time.Time) // to run on the sender's goroutine
	producer   *producerHandle     // it sent report
	report     DeliveryReport
}

func newSender(index int, options Options, newProducer ProducerFactory, log *zap.Logger) *sender {
	return &sender{
		index: index, options: options, newProducer: newProducer, log: log.With(zap.Int("producer", index)),
		startTime: time.Now(), events: eventqueue.New[event](),
		queues: make(map[TopicPartition]*scheduledQueue), link: newLinkEstimator(),
	}
}

// submit takes an entry of a partition that has no assignment.
func (s *sender) submit(entry *PartitionRecords) {
	s.pending.add(entry, 1)
	s.events.Push(event{entry: entry})
}

func (s *sender) hasEntries() bool { return s.pending.entryCount.Load() > 0 }

func (s *sender) completeEntry(entry *PartitionRecords) {
	s.pending.add(entry, -1)
	if entry.assignment != nil {
		entry.assignment.pending.add(entry, -1)
		entry.assignment = nil
	}
	entry.OnComplete(entry)
}

func (s *sender) run(ctx context.Context) {
	defer s.closeProducers()
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	var events []event
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.events.Ready():
		case <-timer.C:
		}
		now := time.Now()
		events = s.events.Drain(events)
		s.handleEvents(events, now)
		timer.Reset(time.Until(s.advance(now)))
		s.publishWaitingSince()
	}
}

func (s *sender) handleEvents(events []event, now time.Time) {
	for _, event := range events {
		switch {
		case event.entry != nil:
			queue := s.loadQueue(event.entry.TopicPartition, now)
			queue.add(event.entry, now)
			s.scheduleQueue(queue, now)
		case event.assignment != nil:
			s.receiveEntries(event.assignment, now)
		case event.producer != nil && !event.producer.isClosed:
			s.handleReport(event.producer, event.report, now)
		}
	}
	// Tasks run last: a purge that closed the producer would discard its pending reports, and duplicate their records.
	for _, event := range events {
		if event.task != nil {
			event.task(now)
		}
	}
}

func (s *sender) publishWaitingSince() {
	var oldest time.Duration
	if s.activeQueues.Len() > 0 {
		oldest = max(getQueue(s.activeQueues.Front()).lastResponseTime.Sub(s.startTime), 1) // 0 means none
	}
	s.waitingSince.Store(int64(oldest))
}

// loadQueue creates the queue of partition if there is none.
func (s *sender) loadQueue(partition TopicPartition, now time.Time) *scheduledQueue {
	queue := s.queues[partition]
	if queue == nil {
		queue = &scheduledQueue{partitionQueue: partitionQueue{partition: partition, lastResponseTime: now}}
		s.addQueue(queue, now)
	}
	return queue
}

func (s *sender) addQueue(queue *scheduledQueue, now time.Time) {
	s.evictIdleQueues(now)
	queue.options = &s.options
	queue.link = &s.link
	queue.onComplete = s.completeEntry
	s.queues[queue.partition] = queue
}

// evictIdleQueues also replaces the producer if most queues were idle,
// because the client libraries keep state for every topic that they have written.
func (s *sender) evictIdleQueues(now time.Time) {
	deletedCount := s.sweeper.Sweep(s.queues, func(queue *scheduledQueue) bool {
		return len(queue.entries) == 0 && now.Sub(queue.lastResponseTime) > partitionIdleTimeout
	})
	if deletedCount > len(s.queues) && s.producer != nil {
		s.drainProducer(s.producer, now.Add(outdatedDrainTimeout))
	}
}

func (s *sender) handleReport(producer *producerHandle, report DeliveryReport, now time.Time) {
	if report.Fatal {
		s.drainProducer(producer, now.Add(fatalDrainTimeout))
	} else if report.Outdated {
		s.drainProducer(producer, now.Add(outdatedDrainTimeout))
	}
	queue := s.queues[report.TopicPartition]
	if queue == nil || queue.inFlightElement == nil {
		return
	}
	s.clearInFlight(queue)
	if report.AckedCount > 0 || report.Rejected {
		s.recordResponse(queue, report.AckedCount, now)
	}
	if isRetry := queue.completeBatch(report, now); isRetry {
		s.retryCount.Add(1)
		s.lastError.Store(new(report.Err))
		s.log.Warn(logevent.WriteRetrying,
			zap.Stringer("partition", queue.partition), zap.Error(report.Err))
	}
	s.scheduleQueue(queue, now)
}

// recordResponse precedes the completion of the batch's entries.
func (s *sender) recordResponse(queue *scheduledQueue, ackedCount int, now time.Time) {
	first := queue.entries[0]
	s.ackedCount.Add(int64(ackedCount))
	s.ackedBytes.Add(int64(ackedCount) * int64(first.EncodedBytes) / int64(first.RecordCount()))
	s.responseCount.Add(1)
	s.lastError.Store(nil)
	if now.Sub(queue.sentAt) < minLinkDelay {
		s.hasFastBatch.Store(true)
	}
	if queue.assignment != nil {
		queue.assignment.hasResponse.Store(true)
	}
	queue.responseWaits = [2]time.Duration{queue.responseWaits[1], now.Sub(queue.lastResponseTime)}
	queue.lastResponseTime = now
	s.activeQueues.MoveToBack(queue.activeElement)
}

func (s *sender) purge(now time.Time) {
	for _, queue := range listQueues(&s.inFlightQueues) {
		if queue.hasAbandonedInFlight() {
			s.abortProducer(queue.producer, now)
		}
	}
	for _, queue := range listQueues(&s.activeQueues) {
		queue.dropAbandoned()
		s.scheduleQueue(queue, now)
	}
}

// advance closes and opens producers as due, and sends the ready batches. It returns the time of its next call.
func (s *sender) advance(now time.Time) time.Time {
	isNeeded := s.isEnabled.Load() || s.activeQueues.Len() > 0
	if !isNeeded && s.producer != nil {
		s.closeInBackground(s.producer)
	}
	next := s.closeDrainedProducers(now)
	if s.producer == nil {
		if !isNeeded || s.isExclusive && len(s.drainingProducers) > 0 {
			return next
		}
		if err := s.openProducer(); err != nil {
			s.log.Error("cannot open a producer; retrying", zap.Error(err))
			return now.Add(time.Second)
		}
	}
	s.sendReadyBatches(now)
	return s.forwardingQueues.limitToSendTime(s.waitingQueues.limitToSendTime(next))
}

func (s *sender) sendReadyBatches(now time.Time) {
	isBusy := s.expectsReport(now)
	for s.waitingQueues.isDue(now) {
		s.appendBatch(s.waitingQueues[0], now)
	}
	if len(s.batches) > 0 || !isBusy || s.forwardingQueues.isDue(now) {
		for len(s.forwardingQueues) > 0 {
			s.appendBatch(s.forwardingQueues[0], now)
		}
	}
	if len(s.batches) > 0 {
		s.producer.Produce(s.batches)
		s.produceTime.Add(int64(time.Since(now)))
		clear(s.batches)
		clear(s.records)
		s.batches = s.batches[:0]
		s.records = s.records[:0]
	}
}

// expectsReport reports whether a recent batch is in flight. An older one may belong to a partition that is down.
func (s *sender) expectsReport(now time.Time) bool {
	const maxAge = 100 * time.Millisecond
	return s.inFlightQueues.Len() > 0 && now.Sub(getQueue(s.inFlightQueues.Back()).sentAt) < maxAge
}

// appendBatch adds the next batch of queue to s.batches. It first rejects leading records above MaxRecordBytes.
func (s *sender) appendBatch(queue *scheduledQueue, now time.Time) {
	queue.bindProducer(s.producer)
	for len(queue.entries) > 0 && queue.inFlightCount == 0 {
		if !queue.entries[0].tryPin() {
			queue.completeFirstEntry(ErrAbandoned)
			continue
		}
		batch := ProducerBatch{TopicPartition: queue.partition, SourceCodec: queue.entries[0].SourceCodec}
		batch.Forwarded = queue.drainForwarded(now)
		if batch.Forwarded == nil {
			size := queue.entries[0].pendingRecords()[0].Size()
			if size > MaxRecordBytes {
				queue.rejectFirstRecord(
					fmt.Errorf("the record has %d bytes, and Kafka accepts no request over 100MiB", size))
				continue
			}
			start := len(s.records)
			s.records = queue.drainBatch(s.records, now)
			batch.Records = s.records[start:]
			batch.LikelyRejected = queue.markLikelyRejected(size)
		}
		s.batches = append(s.batches, batch)
		s.markInFlight(queue)
	}
	s.scheduleQueue(queue, now)
}
