package producerpool

import (
	"math"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/transform"
)

// RuleLifetime is how long a [RejectionRule] is applied, which bounds the delay until a changed topic config counts.
const RuleLifetime = time.Second

// Rejection is what a producer knows of a rejected batch of which no record was appended. The producer can continue
// with the same sequence number, and in the same transaction.
type Rejection struct {
	// RecordErrors has the errors of the records that the broker has named, by index in the batch. It may omit some.
	RecordErrors map[int]error
	Rules        []RejectionRule
}

// RejectionRule describes further records that the partition's broker is certain to reject with Err.
type RejectionRule struct {
	Err     error
	Matches func(record *transform.Record, entry *PartitionRecords) bool
}

// rejectionPredictor is what a partitionQueue has learned from each [Rejection].
type rejectionPredictor struct {
	rules []expiringRule // at most one for each Err
	// minSuspectBytes, unless it is 0, is the size from which a record is sent alone. Some size limits
	// apply only after the broker has decompressed or recompressed a batch, and their errors name no record.
	minSuspectBytes int
	// maxRecordCount, unless it is 0, limits the batches after a rejection. It doubles at each success.
	maxRecordCount int
}

type expiringRule struct {
	RejectionRule
	expiresAt time.Time
}

func (p *rejectionPredictor) isSuspect(record *transform.Record) bool {
	return p.minSuspectBytes > 0 && record.Size() >= p.minSuspectBytes
}

// observeRejected takes a record that was rejected in a batch of its own, without a [Rejection.RecordErrors] entry.
func (p *rejectionPredictor) observeRejected(record *transform.Record, wasBisected bool) {
	const initialMaxRecordCount = 32
	if !p.isSuspect(record) {
		p.minSuspectBytes = record.Size()
	}
	if wasBisected {
		p.maxRecordCount = initialMaxRecordCount
	}
}

// observeAccepted takes the first record of an acknowledged batch.
func (p *rejectionPredictor) observeAccepted(first *transform.Record) {
	if p.isSuspect(first) {
		p.minSuspectBytes = 2 * first.Size()
	}
	p.maxRecordCount *= 2
	if p.maxRecordCount > math.MaxUint16 {
		p.maxRecordCount = 0
	}
}

// handleRejection applies the report of a rejected batch of the first sentCount pending records.
func (q *partitionQueue) handleRejection(report DeliveryReport, sentCount int, now time.Time) {
	wasForwarded := q.entries[0].Forwarded != nil
	if wasForwarded && !q.rejectForwarded(report.Err) {
		return
	}
	rejection := report.Rejection
	var recordErrors map[*transform.Record]error
	if rejection != nil && !wasForwarded { // a forwarded record may be invalid only in how its source encoded it
		recordErrors = q.mapRecordErrors(rejection.RecordErrors, sentCount)
	}
	switch {
	case wasForwarded:
	case sentCount == 1 || report.FirstIsRejected:
		if rejection != nil && len(recordErrors) == 0 {
			q.predictor.observeRejected(q.entries[0].pendingRecords()[0], q.bisectRecordCount > 0)
		}
		recordErrors = nil
		if !q.rejectFirstRecord(report.Err) {
			return
		}
	default:
		// Brokers reject whole batches. Bisection finds the record, and keeps the other records in order.
		q.bisectRecordCount = sentCount - report.AckedCount
	}
	if len(recordErrors) > 0 && len(rejection.Rules) == 0 { // so that the retry has only records that were validated
		q.predictor.maxRecordCount = sentCount - len(recordErrors)
	}
	if rejection != nil {
		q.applyRejection(rejection.Rules, recordErrors, now)
		q.selectSendingState()
	}
}

// mapRecordErrors replaces each index below sentCount by its record.
func (q *partitionQueue) mapRecordErrors(byIndex map[int]error, sentCount int) map[*transform.Record]error {
	byRecord := make(map[*transform.Record]error, len(byIndex))
	for index, err := range byIndex {
		if index < 0 || index >= sentCount {
			continue
		}
		entries := q.entries
		for ; index >= entries[0].countPending(); entries = entries[1:] {
			index -= entries[0].countPending()
		}
		byRecord[entries[0].pendingRecords()[index]] = err
	}
	return byRecord
}

// applyRejection skips the queued records that are in recordErrors or match rules, and keeps rules for later entries.
func (q *partitionQueue) applyRejection(
	rules []RejectionRule,
	recordErrors map[*transform.Record]error,
	now time.Time,
) {
	if len(rules)+len(recordErrors) == 0 {
		return
	}
	for _, rule := range rules {
		isReplaced := func(other expiringRule) bool { return other.Err == rule.Err } //nolint:errorlint // it is a key
		q.predictor.rules = append(slices.DeleteFunc(q.predictor.rules, isReplaced),
			expiringRule{RejectionRule: rule, expiresAt: now.Add(RuleLifetime)})
	}
	canSkip := true
	q.entries = slices.DeleteFunc(q.entries, func(entry *PartitionRecords) bool {
		previousCount := entry.CompletedCount
		canSkip = canSkip && q.skipRejected(entry, recordErrors, now)
		if entry.CompletedCount > previousCount {
			q.bisectRecordCount = 0
		}
		isComplete := entry.countPending() == 0
		if isComplete {
			q.complete(entry, nil)
		}
		return isComplete
	})
}

// skipRejected passes to OnRejected each pending record of entry that is in recordErrors or matches a rule, so that it
// takes no request and splits no batch. It returns false at a record that is not skipped, which stays in its position.
// entry must not be in flight.
func (q *partitionQueue) skipRejected(
	entry *PartitionRecords, recordErrors map[*transform.Record]error, now time.Time,
) (canSkip bool) {
	q.predictor.rules = slices.DeleteFunc(
		q.predictor.rules,
		func(r expiringRule) bool { return now.After(r.expiresAt) },
	)
	if len(q.predictor.rules)+len(recordErrors) == 0 || entry.Forwarded != nil || entry.OnRejected == nil ||
		q.isAbandoned(entry) {
		return true
	}
	var skippedIndexes []int
	canSkip = true
	for index := entry.CompletedCount; index < len(entry.Records) && canSkip; index++ {
		record := entry.Records[index]
		err := recordErrors[record]
		for _, rule := range q.predictor.rules {
			if err == nil && rule.Matches(record, entry) {
				err = rule.Err
			}
		}
		if err == nil {
			continue
		}
		canSkip = entry.OnRejected(q.partition, record, err)
		if canSkip {
			skippedIndexes = append(skippedIndexes, index)
		}
	}
	if !canSkip {
		q.predictor.rules = nil
	}
	entry.completeSkipped(skippedIndexes)
	return canSkip
}

// completeSkipped moves the pending records at the ascending indexes to the completed ones, in a copy of Records.
func (p *PartitionRecords) completeSkipped(indexes []int) {
	if len(indexes) == 0 {
		return
	}
	records := append(make([]*transform.Record, 0, len(p.Records)), p.Records[:p.CompletedCount]...)
	for _, index := range indexes {
		records = append(records, p.Records[index])
	}
	start := p.CompletedCount
	for _, index := range indexes {
		records = append(records, p.Records[start:index]...)
		start = index + 1
	}
	p.Records = append(records, p.Records[start:]...)
	p.CompletedCount += len(indexes)
}
