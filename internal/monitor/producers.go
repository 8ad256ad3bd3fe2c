package monitor

import (
	"slices"

	"github.com/kafkarelay/kafka-relay/relay/status"
)

// producerKey identifies a producer across samples, between which a pool may change its size.
type producerKey struct {
	destination string
	index       int // in the destination's pool
}

// producerState is a producer of any destination.
type producerState struct {
	producerKey
	status.Producer
	queueFill float64 // RetainedBytes as a fraction of BufferLimit divided by the pool size
}

// listProducers returns the producers of all destinations, in the order that /stats and /history share.
func listProducers(stats status.Snapshot) (producers []producerState) {
	for _, destination := range stats.Destinations {
		for index, producer := range destination.Producers {
			queueFill := computeFill(producer.RetainedBytes, stats.BufferLimit/len(destination.Producers))
			key := producerKey{destination.Settings.Name, index}
			producers = append(producers, producerState{key, producer, queueFill})
		}
	}
	return producers
}

// findProducer returns nil if the producer was not in its pool at the time of s.
func (s sample) findProducer(key producerKey) *producerState {
	first := slices.IndexFunc(s.producers, func(p producerState) bool { return p.destination == key.destination })
	index := first + key.index
	if first < 0 || index >= len(s.producers) || s.producers[index].producerKey != key {
		return nil
	}
	return &s.producers[index]
}

// trimToProducer returns the latest consecutive samples that have the producer, which may be none.
func (w window) trimToProducer(key producerKey) window {
	return w.trimToCounter(func(s sample) (int64, bool) {
		producer := s.findProducer(key)
		if producer == nil {
			return 0, false
		}
		return producer.AckedCount, true
	})
}

func (w window) computeAckRate(key producerKey) float64 {
	return w.trimToProducer(key).computeRate(func(s sample) float64 { return float64(s.findProducer(key).AckedCount) })
}

func (w window) computeDestinationRate(destination status.Destination) (rate float64) {
	for index := range destination.Producers {
		rate += w.computeAckRate(producerKey{destination.Settings.Name, index})
	}
	return rate
}

func (w window) computeQueueFill(key producerKey) float64 {
	return w.trimToProducer(key).computeMean(func(s sample) float64 { return s.findProducer(key).queueFill })
}
