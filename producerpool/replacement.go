package producerpool

import (
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// These timeouts limit how long a replaced producer may take to report its in-flight batches.
// Unreported batches are sent again, and may be duplicated.
const (
	fatalDrainTimeout    = 10 * time.Second
	outdatedDrainTimeout = 10 * time.Minute // the producer still works, and may be waiting out an outage
)

// producerHandle is a Producer and its sender's state for it.
type producerHandle struct {
	Producer
	inFlightCount int       // batches
	drainDeadline time.Time // nonzero once it is fatal or outdated
	isClosed      bool      // its late reports are discarded
}

func (s *sender) openProducer() (err error) {
	handle := new(producerHandle)
	handle.Producer, err = s.newProducer(func(report DeliveryReport) {
		s.events.Push(event{producer: handle, report: report})
	})
	if err != nil {
		handle.isClosed = true
		return err
	}
	s.producer = handle
	return nil
}

// drainProducer gives producer no more batches. Each partition continues
// on the replacement once its own batch is reported, so one that is down delays no other.
func (s *sender) drainProducer(producer *producerHandle, deadline time.Time) {
	if producer == s.producer {
		s.log.Debug(logevent.FailedProducerReplaced)
		s.recordReplacement()
		s.producer = nil
		s.drainingProducers = append(s.drainingProducers, producer)
	}
	if producer.drainDeadline.IsZero() || deadline.Before(producer.drainDeadline) {
		producer.drainDeadline = deadline
	}
}

func (s *sender) recordReplacement() {
	s.replacementCount.Add(1)
	s.link = newLinkEstimator()
}

// closeDrainedProducers returns the earliest deadline of the producers that are still draining, or a distant time.
func (s *sender) closeDrainedProducers(now time.Time) time.Time {
	next := now.Add(time.Hour)
	for _, producer := range slices.Clone(s.drainingProducers) {
		switch {
		case producer.inFlightCount == 0:
			s.closeInBackground(producer)
		case !now.Before(producer.drainDeadline):
			s.closeAndRequeue(producer, now)
		case producer.drainDeadline.Before(next):
			next = producer.drainDeadline
		}
	}
	return next
}

// abortProducer closes a producer that has abandoned records in flight.
func (s *sender) abortProducer(producer *producerHandle, now time.Time) {
	s.log.Warn(logevent.AbandonedProducerReplaced)
	if producer == s.producer {
		s.recordReplacement()
	}
	s.closeAndRequeue(producer, now)
}

// closeInBackground requires that producer has no batch in flight, so it can append nothing more.
func (s *sender) closeInBackground(producer *producerHandle) {
	s.closingProducers.Go(s.detachProducer(producer).Close)
}

// closeAndRequeue closes producer, and requeues its in-flight batches.
func (s *sender) closeAndRequeue(producer *producerHandle, now time.Time) {
	s.detachProducer(producer).Close()
	for _, queue := range listQueues(&s.inFlightQueues) {
		if queue.producer == producer {
			s.clearInFlight(queue)
			queue.resetSequence()
			s.scheduleQueue(queue, now)
		}
	}
}

// detachProducer returns the Producer to close. Idle queues still refer to handle, which must not retain the client.
func (s *sender) detachProducer(handle *producerHandle) Producer {
	if handle == s.producer {
		s.producer = nil
	}
	s.drainingProducers = slices.DeleteFunc(s.drainingProducers, func(h *producerHandle) bool { return h == handle })
	producer := handle.Producer
	handle.Producer = nil
	handle.isClosed = true
	return producer
}

func (s *sender) closeProducers() {
	for _, producer := range append(s.drainingProducers, s.producer) {
		if producer != nil {
			s.closingProducers.Go(producer.Close)
		}
	}
	s.closingProducers.Wait()
}
