package inflight

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// allDelivered is the firstUndeliveredOffset of a batch that need not be fetched again.
const allDelivered = math.MaxInt64

// BadRecordError stops the relay at a record. All earlier records of
// its partition are committed, so a restart begins with this one.
type BadRecordError struct {
	record.Source
	Err error
}

func (e *BadRecordError) Error() string {
	const format = logevent.StoppedAtBadRecord + " %s, partition %d, offset %d: %v"
	return fmt.Sprintf(format, e.Topic, e.Partition, e.Offset, e.Err)
}

func (e *BadRecordError) Unwrap() error { return e.Err }

// FormatBadRecordAdvice returns how to inspect and skip the record at location.
func FormatBadRecordAdvice(location kafka.RecordLocation) string {
	return fmt.Sprintf("inspect it with `kafka-relay preview --at %[1]s`; "+
		"to continue, fix the cause or add %[1]s to skip_records", location)
}

// batchErrors tracks the inputs of a batch that were not delivered.
type batchErrors struct {
	failedRecords          map[int64]record.Failure // by offset: the bad records that on_error skips or dead-letters
	firstUndeliveredOffset int64                    // inputs from here on must be fetched again
	stopError              *BadRecordError          // set if a bad record is the cause of that
	pauseCause             *record.Failure          // that record, if it pauses only its partition
	acknowledged           status.RecordTotals      // outputs
	forwarded              status.RecordTotals      // the part of acknowledged that was written as a whole source batch

	// Until delivery starts the batch may still be discarded, so stopError has no effect yet.
	started            bool
	undeliveredAtStart int64
}

func (e *batchErrors) hasUndelivered() bool { return e.firstUndeliveredOffset != allDelivered }

func (e *batchErrors) hasErrors() bool { return e.failedRecords != nil || e.hasUndelivered() }

// ApplyErrorPolicy applies on_error to a bad input, and reports whether later inputs may be delivered.
func (b *Batch) ApplyErrorPolicy(failure record.Failure) (proceed bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	cfg := b.queue.run.Config
	_, known := b.failedRecords[failure.Offset]
	switch {
	case known:
		return true
	case failure.Offset >= b.firstUndeliveredOffset:
		return false
	case cfg.ErrorPolicy() == config.OnErrorPause:
		b.stopAtLocked(failure.Offset, failure, new(failure))
		return false
	case cfg.ErrorPolicy() == config.OnErrorStop:
		b.stopAtLocked(failure.Offset, b.appendAdvice(failure, failure.Offset), nil)
		return false
	case !b.Assignment.takeCountedOffset(failure.Offset) && !b.queue.options.AllowBadRecord(b.locate(failure.Offset)):
		const format = "%w; that is " + logevent.ErrorLimitExceeded + " (%s) allows"
		b.stopAtLocked(failure.Offset, b.appendAdvice(fmt.Errorf(format, failure, cfg.ErrorLimit), failure.Offset), nil)
		return false
	}
	if b.failedRecords == nil {
		b.failedRecords = make(map[int64]record.Failure)
	}
	b.failedRecords[failure.Offset] = failure
	return true
}

func (b *Batch) appendAdvice(cause error, offset int64) error {
	location := kafka.RecordLocation{TopicPartition: b.Assignment.Partition, Offset: offset}
	return fmt.Errorf("%w; %s", cause, FormatBadRecordAdvice(location))
}

func (b *Batch) locate(offset int64) record.Source {
	partition := b.Assignment.Partition
	return record.Source{Topic: partition.Topic, Partition: partition.Partition, Offset: offset}
}

// StopAt stops the relay at the input with this offset, regardless of on_error.
func (b *Batch) StopAt(offset int64, cause error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.stopAtLocked(offset, cause, nil)
}

// stopAtLocked pauses the partition if pauseCause is not nil, and otherwise stops the relay.
func (b *Batch) stopAtLocked(offset int64, cause error, pauseCause *record.Failure) {
	if offset < b.firstUndeliveredOffset {
		b.firstUndeliveredOffset = offset
		b.stopError = &BadRecordError{Source: b.locate(offset), Err: cause}
		b.pauseCause = pauseCause
		b.applyStop()
	}
}

// markStarted needs no lock, since no destination has the batch yet.
func (b *Batch) markStarted() {
	b.started = true
	b.undeliveredAtStart = b.firstUndeliveredOffset
	b.applyStop()
}

func (b *Batch) applyStop() {
	switch {
	case !b.started || b.stopError == nil:
	case b.pauseCause != nil:
		b.Assignment.pauseAfter(b)
	default:
		b.Assignment.StopAccepting()
		b.queue.run.Fail(b.stopError)
	}
}

// AbandonFrom leaves the inputs from offset on uncommitted, to be fetched again.
func (b *Batch) AbandonFrom(offset int64) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.firstUndeliveredOffset = min(b.firstUndeliveredOffset, offset)
}

// AddAcknowledged counts outputs that a destination has acknowledged.
func (b *Batch) AddAcknowledged(totals status.RecordTotals) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.acknowledged.Add(totals)
}

// AddForwarded counts a forwarded batch that one destination has acknowledged.
func (b *Batch) AddForwarded() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.acknowledged.Add(b.CountInputs())
	b.forwarded.Add(b.CountInputs())
}

// HasErrors reports whether any input is bad or will be fetched again.
func (b *Batch) HasErrors() bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.hasErrors()
}

// IsUndelivered reports whether output's input will be fetched again.
func (b *Batch) IsUndelivered(output *record.Record) bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.InputOffset(output) >= b.firstUndeliveredOffset
}

// StopsAtBadRecord reports whether one of the inputs stops the relay or pauses its partition.
func (b *Batch) StopsAtBadRecord() bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.stopError != nil
}

// WasInterrupted reports whether outputs may have been written for inputs that will be fetched again.
// The batch must have left the producer pools.
func (b *Batch) WasInterrupted() bool { return b.firstUndeliveredOffset != b.undeliveredAtStart }

// FilterDeliverable returns outputs without those of bad or undelivered inputs. It does not modify outputs.
func (b *Batch) FilterDeliverable(outputs []*record.Record) []*record.Record {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if !b.hasErrors() {
		return outputs
	}
	return slices.DeleteFunc(slices.Clone(outputs), func(output *record.Record) bool {
		_, failed := b.failedRecords[b.InputOffset(output)]
		return failed || b.InputOffset(output) >= b.firstUndeliveredOffset
	})
}

// ListBadRecords returns the bad records that will not be fetched again, in offset order, or nil.
// The outputs must have left the producer pools.
func (b *Batch) ListBadRecords() (failures []record.Failure) {
	for offset, failure := range b.failedRecords {
		if offset < b.firstUndeliveredOffset {
			failures = append(failures, failure)
		}
	}
	slices.SortFunc(failures, func(x, y record.Failure) int { return cmp.Compare(x.Offset, y.Offset) })
	return failures
}
