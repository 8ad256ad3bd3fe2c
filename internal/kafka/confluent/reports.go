package confluent

import (
	"cmp"
	"errors"
	"strings"
	"sync/atomic"

	librdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/producerpool"
)

// inFlightBatch collects the delivery reports of one batch's records.
// The goroutine that decrements pendingCount to zero may read all fields, and reports the batch.
type inFlightBatch struct {
	pendingCount atomic.Int64
	enqueueErr   error // why produceBatch stopped before the last record; written by produceBatch

	// Written by handleEvents.
	report                producerpool.DeliveryReport // AckedCount counts the successes before the first failure
	purgeErr              error
	totalAckedCount       int
	firstAcked, lastAcked bool
	endOffset             int64 // after the last acknowledged record
	hasOffsetGap          bool  // an offset is unknown, or does not follow the previous one
}

// recordMarker is the Opaque value of the first and the last record of a batch.
type recordMarker uint8

const (
	unmarked recordMarker = iota
	firstRecord
	lastRecord
)

func markRecord(index, recordCount int) recordMarker {
	switch index {
	case 0:
		return firstRecord
	case recordCount - 1:
		return lastRecord
	}
	return unmarked
}

// handleEvents is the only receiver of the client's events, so it sees delivery reports in order.
func (p *producer) handleEvents() {
	var batch *inFlightBatch
	for event := range p.client.Events() {
		switch event := event.(type) {
		case *librdkafka.Message:
			// Consecutive reports usually belong to one batch. Once it completes, its partition may have a new one.
			partition := toPartition(event.TopicPartition)
			if batch == nil || batch.report.TopicPartition != partition || batch.pendingCount.Load() == 0 {
				p.mutex.Lock()
				batch = p.inFlight[partition]
				p.mutex.Unlock()
			}
			marker, _ := event.Opaque.(recordMarker)
			if event.TopicPartition.Error == nil {
				batch.recordOffset(int64(event.TopicPartition.Offset))
			}
			batch.recordResult(event.TopicPartition.Error, marker)
			p.decrementPending(batch, 1)
		case *librdkafka.Stats:
			parseStatistics[brokerStatistics](event).recordThrottling(p.cluster.Throttle)
		case librdkafka.Error:
			p.cluster.Log.Debug("producer event", zap.Error(event)) // errors that affect records reach delivery reports
			if p.isOutdated.Load() && (event.Code() == librdkafka.ErrSsl || strings.Contains(event.Error(), "alert")) {
				p.report(producerpool.DeliveryReport{Fatal: true}) // the broker rejects the old certificates
			}
		}
	}
}

// isNeverSent reports whether a record failed with err in the queue, because its client had a fatal error.
func isNeverSent(err error) bool {
	return hasErrorCode(err, librdkafka.ErrPurgeQueue, librdkafka.ErrFatal)
}

// recordOffset takes the offset of an acknowledged record. librdkafka may split a batch into several, between which
// other producers can append. If a response has no offset, it counts up from a negative value.
func (b *inFlightBatch) recordOffset(offset int64) {
	b.hasOffsetGap = b.hasOffsetGap || offset < 0 || b.endOffset > 0 && offset != b.endOffset
	b.endOffset = offset + 1
}

// findEndOffset returns [producerpool.DeliveryReport.EndOffset], once every record has been reported.
func (b *inFlightBatch) findEndOffset() int64 {
	if b.hasOffsetGap || b.countAckedPrefix() != b.totalAckedCount {
		return 0
	}
	return b.endOffset
}

func (b *inFlightBatch) recordResult(err error, marker recordMarker) {
	if err == nil {
		b.totalAckedCount++
		b.firstAcked = b.firstAcked || marker == firstRecord
		b.lastAcked = b.lastAcked || marker == lastRecord
	}
	switch {
	case b.report.Err != nil:
	case err == nil:
		b.report.AckedCount++
	case isNeverSent(err):
		// The records that were in flight precede this one in the batch, although their reports follow it.
		b.purgeErr = err
	default:
		b.report.Err = err
	}
}

// countAckedPrefix returns the number of leading records that were acknowledged, once every record has been reported.
//
// When a topic is denied or leaves the metadata, librdkafka fails the queued records of all its partitions at once,
// so their reports precede those of earlier records that are in flight. The markers distinguish that from a real gap.
// After the first record the broker checks sequence numbers, so it accepts nothing after a gap until librdkafka bumps
// the producer epoch, and that resends all remaining records, including the last.
func (b *inFlightBatch) countAckedPrefix() int {
	if b.firstAcked && !b.lastAcked {
		return b.totalAckedCount
	}
	return b.report.AckedCount
}

// decrementPending subtracts count from batch.pendingCount, and reports the batch if that reaches zero.
func (p *producer) decrementPending(batch *inFlightBatch, count int) {
	if batch.pendingCount.Add(-int64(count)) > 0 {
		return
	}
	report := batch.report
	report.AckedCount = batch.countAckedPrefix()
	report.EndOffset = batch.findEndOffset()
	report.Err = cmp.Or(report.Err, batch.purgeErr, batch.enqueueErr)
	if report.Err != nil {
		code := getErrorCode(report.Err)
		report.Rejected = producerpool.IsRecordError(int(code)) || code == librdkafka.ErrInvalidDifferentRecord ||
			errors.Is(report.Err, errUnrepresentable)
		fatalErr := p.client.GetFatalError()
		if hasErrorCode(fatalErr, librdkafka.ErrGaplessGuarantee) && isNeverSent(report.Err) {
			report.Err = producerpool.ErrPurgedBeforeSend
		}
		// A new client discovers a new topic or partition immediately.
		report.Fatal = fatalErr != nil || code == librdkafka.ErrUnknownPartition || code == librdkafka.ErrUnknownTopic
	}
	p.report(report)
}
