package producerpool

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/transform"
)

// batchOverhead is the size in bytes of a Kafka record batch header, rounded up.
const batchOverhead = 128

// queueState determines the size and the timing of a partitionQueue's next batch.
type queueState uint8

const (
	// stateEstablishing sends one record. It is the initial state, and follows a failed batch or a new producer.
	// A broker accepts any sequence number from a producer ID that it does not know, so until one write succeeds,
	// a second Kafka batch could be appended in place of a rejected first one.
	stateEstablishing queueState = iota
	// stateStreaming sends full batches. It follows a success while bisectRecordCount is 0.
	stateStreaming
	// stateBisecting sends half of bisectRecordCount. It follows a success while that count is positive.
	stateBisecting
	// stateBackoff sends one record at retryAt, without linger. It lasts from a retriable error to the next success.
	stateBackoff
)

// partitionQueue is one sender's queue for one destination partition. It is owned by the sender's goroutine.
type partitionQueue struct {
	partition  TopicPartition
	options    *Options
	link       *linkEstimator // the sender's
	onComplete func(*PartitionRecords)

	state         queueState
	entries       []*PartitionRecords // oldest first; the in-flight batch is a prefix of their records
	encodedBytes  int                 // sum over entries
	inFlightCount int                 // records in the in-flight batch
	inFlightBytes int                 // a lower estimate of its compressed size
	sizer         batchSizer          // used if Options.TargetBatchDuration is set
	// staysUnestablished is set if the in-flight batch cannot establish the sequence: a LikelyRejected one may use
	// another producer id.
	staysUnestablished bool

	lingerStart      time.Time // arrival of the oldest entry since the last batch was sent; zero if there is none
	sentAt           time.Time
	lastResponseTime time.Time // or the time of activation, if that is later
	retryAt          time.Time
	failureCount     int // consecutive retriable errors

	// bisectRecordCount is the length of the prefix that is known to contain a rejected record.
	bisectRecordCount int
	// isolateInvalidTimestamps is set by a rejection. Each record with a timestamp outside the topic's limits is then
	// sent alone, which avoids one bisection per record. If the broker accepts one, the local clock is wrong,
	// and the flag is cleared.
	isolateInvalidTimestamps bool
	isIsolatedBatch          bool // the latest batch is one such record, or one that predictor suspects
	predictor                rejectionPredictor
	haltedOwners             []context.Context // owners that stopped at a rejected record of this partition
}

func (q *partitionQueue) add(entry *PartitionRecords, now time.Time) {
	if q.lingerStart.IsZero() {
		q.lingerStart = now
	}
	q.encodedBytes += entry.EncodedBytes
	if q.isAbandoned(entry) {
		q.complete(entry, ErrAbandoned)
		return
	}
	q.skipRejected(entry, nil, now)
	if entry.countPending() == 0 {
		q.complete(entry, nil)
	} else {
		q.entries = append(q.entries, entry)
	}
}

func (q *partitionQueue) isAbandoned(entry *PartitionRecords) bool {
	return entry.Owner.Err() != nil || entry.isDiscarded() || slices.Contains(q.haltedOwners, entry.Owner)
}

func (q *partitionQueue) complete(entry *PartitionRecords, err error) {
	q.encodedBytes -= entry.EncodedBytes
	entry.Err = err
	q.onComplete(entry)
}

func (q *partitionQueue) maxBatchBytes() int {
	return min(q.options.BatchBytes, q.entries[0].Limits.BatchBytes)
}

func (q *partitionQueue) maxBatchRecords() int {
	limit := math.MaxInt
	if q.options.TargetBatchDuration > 0 {
		limit = q.sizer.maxRecords()
	}
	if q.predictor.maxRecordCount > 0 {
		limit = min(limit, q.predictor.maxRecordCount)
	}
	switch {
	case q.options.Atomic, q.state == stateStreaming:
		return limit
	case q.state == stateBisecting:
		return min(limit, (q.bisectRecordCount+1)/2)
	}
	return 1
}

// nextSendTime requires a non-empty queue with no batch in flight.
func (q *partitionQueue) nextSendTime() time.Time {
	switch {
	case q.state == stateBackoff:
	case q.entries[0].Forwarded != nil:
		// It cannot grow, so it lingers only to share a request with the partitions that are about to be acknowledged.
		return q.lastResponseTime.Add(q.options.Linger)
	case !q.lingerStart.IsZero() && q.encodedBytes < q.maxBatchBytes():
		if q.options.ShouldSkipLinger == nil || !q.options.ShouldSkipLinger() {
			return q.lingerStart.Add(q.options.Linger)
		}
	}
	return q.retryAt
}

// drainForwarded marks the first entry as in flight and returns its batch, if that is to be forwarded.
func (q *partitionQueue) drainForwarded(now time.Time) *recordbatch.Batch {
	first := q.entries[0]
	if !q.keepsForwarded(first) {
		return nil
	}
	q.lingerStart = time.Time{}
	q.sentAt = now
	q.inFlightCount = first.Forwarded.RecordCount
	q.inFlightBytes = len(first.Forwarded.Data)
	q.isIsolatedBatch = false
	q.staysUnestablished = false
	return first.Forwarded
}

// drainBatch appends the records of the next batch to records, and marks them as in flight.
func (q *partitionQueue) drainBatch(records []*transform.Record, now time.Time) []*transform.Record {
	const assumedCompressionRatio = 4
	maxRecords := q.maxBatchRecords()
	freeBytes := q.maxBatchBytes() - batchOverhead
	q.lingerStart = time.Time{}
	q.sentAt = now
	q.inFlightBytes = 0
	for _, entry := range q.entries {
		if q.keepsForwarded(entry) || !entry.tryPin() {
			break
		}
		for _, record := range entry.pendingRecords() {
			size := WireSize(record)
			freeBytes -= size
			isolate := q.isolateInvalidTimestamps && entry.Limits.isTimestampOutOfRange(record, now) ||
				q.predictor.isSuspect(record)
			if q.inFlightCount > 0 && (q.inFlightCount == maxRecords || freeBytes < 0 || isolate || q.isIsolatedBatch) {
				return records
			}
			q.isIsolatedBatch = isolate
			records = append(records, record)
			q.inFlightCount++
			q.inFlightBytes += size / assumedCompressionRatio
		}
	}
	return records
}

// markLikelyRejected returns LikelyRejected for the in-flight batch. Its first record has recordBytes.
func (q *partitionQueue) markLikelyRejected(recordBytes int) bool {
	// The first record of a longer range is probably valid, and must establish the sequence for the rest.
	const maxUnestablishedRange = 4
	isEstablished := q.state == stateStreaming || q.state == stateBisecting
	isInRejectedRange := q.bisectRecordCount > 0 && (isEstablished || q.bisectRecordCount <= maxUnestablishedRange)
	isLikelyRejected := q.inFlightCount == 1 && q.isolateInvalidTimestamps &&
		(q.isIsolatedBatch || isInRejectedRange || recordBytes > q.entries[0].Limits.BatchBytes)
	// Another failure of a partition in backoff must not make the other partitions' client fatal.
	isLikelyRejected = isLikelyRejected || q.state == stateBackoff && !q.options.Atomic
	q.staysUnestablished = isLikelyRejected && !isEstablished
	return isLikelyRejected
}

// resetSequence discards the in-flight batch, whose unacknowledged records stay queued and are sent again.
func (q *partitionQueue) resetSequence() {
	q.inFlightCount = 0
	if q.state != stateBackoff {
		q.state = stateEstablishing
	}
}

// completeBatch applies the report of the in-flight batch. It returns true for a retriable error.
func (q *partitionQueue) completeBatch(report DeliveryReport, now time.Time) (isRetry bool) {
	sentCount := q.inFlightCount
	q.resetSequence()
	if report.AckedCount > 0 && q.entries[0].Forwarded == nil {
		q.predictor.observeAccepted(q.entries[0].pendingRecords()[0])
	}
	q.annotateEntries(report)
	q.acknowledgeRecords(report.AckedCount)
	if report.Rejected {
		q.isolateInvalidTimestamps = true
	} else if report.Err == nil && q.isIsolatedBatch {
		q.isolateInvalidTimestamps = false
	}
	switch {
	case report.Err == nil:
		q.selectSendingState()
		if q.options.TargetBatchDuration > 0 {
			q.sizer.observe(sentCount, now.Sub(q.sentAt), q.options.TargetBatchDuration)
			q.link.observe(q.inFlightBytes, now.Sub(q.sentAt), q.options.TargetBatchDuration, now)
		}
	case report.Rejected:
		q.handleRejection(report, sentCount, now)
	case !errors.Is(report.Err, ErrPurgedBeforeSend):
		q.state = stateBackoff
		q.failureCount++
		q.retryAt = now.Add(retry.Backoff(q.failureCount))
		return true
	}
	return false
}

// selectSendingState follows a response that leaves the producer's sequence numbers valid.
func (q *partitionQueue) selectSendingState() {
	q.failureCount = 0
	switch {
	case q.staysUnestablished:
		q.state = stateEstablishing
	case q.bisectRecordCount > 0:
		q.state = stateBisecting
	default:
		q.state = stateStreaming
	}
}

// annotateEntries adds report to the Appended and Tokens of each entry that it acknowledges records of.
// It must precede acknowledgeRecords.
func (q *partitionQueue) annotateEntries(report DeliveryReport) {
	for entries, remaining := q.entries, report.AckedCount; remaining > 0; entries = entries[1:] {
		entry := entries[0]
		count := min(remaining, entry.countPending())
		if entry.TracksOffsets {
			entry.Appended = append(entry.Appended,
				AppendedRange{Index: entry.CompletedCount, Count: count, Offset: report.EndOffset - int64(remaining)})
		}
		entry.Tokens = entry.Tokens.With(report.Token)
		remaining -= count
	}
}

// acknowledgeRecords marks the first recordCount pending records as completed, and completes each finished entry.
func (q *partitionQueue) acknowledgeRecords(recordCount int) {
	q.bisectRecordCount = max(q.bisectRecordCount-recordCount, 0)
	for recordCount > 0 {
		first := q.entries[0]
		count := min(recordCount, first.countPending())
		first.CompletedCount += count
		recordCount -= count
		if first.countPending() == 0 {
			q.completeFirstEntry(nil)
		}
	}
}

func (q *partitionQueue) completeFirstEntry(err error) {
	first := q.entries[0]
	q.entries[0] = nil
	q.entries = q.entries[1:]
	q.complete(first, err)
}

// rejectFirstRecord fails the first pending record with err. Unless OnRejected skips the record,
// all later records of its owner are abandoned, so that none is appended after the gap.
func (q *partitionQueue) rejectFirstRecord(err error) (isSkipped bool) {
	q.bisectRecordCount = 0
	if q.state == stateBisecting {
		q.state = stateStreaming
	}
	first := q.entries[0]
	if first.OnRejected != nil && first.OnRejected(q.partition, first.pendingRecords()[0], err) {
		q.acknowledgeRecords(1)
		return true
	}
	q.haltFirstOwner(err)
	return false
}

// haltFirstOwner completes the first entry with err, and abandons all later ones of its owner.
func (q *partitionQueue) haltFirstOwner(err error) {
	q.haltedOwners = append(q.haltedOwners, q.entries[0].Owner)
	q.completeFirstEntry(err)
	q.dropAbandoned()
}

// countInFlightEntries returns the number of leading entries that have a record in the in-flight batch.
func (q *partitionQueue) countInFlightEntries() (entryCount int) {
	for remaining := q.inFlightCount; remaining > 0; entryCount++ {
		remaining -= q.entries[entryCount].countPending()
	}
	return entryCount
}

func (q *partitionQueue) hasAbandonedInFlight() bool {
	return slices.ContainsFunc(q.entries[:q.countInFlightEntries()], q.isAbandoned)
}

// dropAbandoned completes and removes the abandoned entries that are not in flight.
func (q *partitionQueue) dropAbandoned() {
	inFlightEntries := q.countInFlightEntries()
	kept := slices.DeleteFunc(q.entries[inFlightEntries:], func(entry *PartitionRecords) bool {
		isAbandoned := q.isAbandoned(entry)
		if isAbandoned {
			q.complete(entry, ErrAbandoned)
		}
		return isAbandoned
	})
	q.entries = q.entries[:inFlightEntries+len(kept)]
}
