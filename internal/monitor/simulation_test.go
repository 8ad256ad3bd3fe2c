package monitor

import (
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// simulatedRelay produces the snapshots of a relay, one for each second.
type simulatedRelay struct {
	config config.Config
	stats  status.Snapshot

	// inputRate and capacity are the records per second that each partition receives, and can complete.
	inputRate, capacity             int64
	isSourceDown, isDestinationDown bool // the latter affects the first destination, and blocks all records
}

// newSimulatedRelay returns a relay that keeps up with partitionCount partitions of each of topics, which are sorted.
func newSimulatedRelay(partitionCount int32, topics ...string) *simulatedRelay {
	r := &simulatedRelay{config: config.Default(), inputRate: 100, capacity: 1000}
	r.config.CPUs = 1 << 10 // the test's own CPU time is never the bottleneck
	r.config.Workers = 4
	r.config.Source.Readers = 1
	r.config.Source.Brokers = []string{"source:9092"}
	r.config.Destination.Brokers = []string{"destination:9092"}
	r.stats.BufferLimit = 4000
	r.addDestination(&r.config.Destination)
	for _, topic := range topics {
		for partition := range partitionCount {
			name := kafka.TopicPartition{Topic: topic, Partition: partition}
			r.stats.Partitions = append(r.stats.Partitions, status.Partition{TopicPartition: name})
		}
	}
	return r
}

func (r *simulatedRelay) addDestination(settings *config.Destination) {
	r.stats.Destinations = append(r.stats.Destinations, status.Destination{
		Settings:          settings,
		DestinationHealth: status.DestinationHealth{Up: true, Active: true},
		Producers:         make([]status.Producer, 4),
		Sizing:            status.PoolSizing{MaxSize: 4},
	})
}

// advanceOneSecond returns a snapshot that shares no slice which a later call changes.
func (r *simulatedRelay) advanceOneSecond() status.Snapshot {
	r.stats.Partitions = slices.Clone(r.stats.Partitions)
	var completedCount int64
	for index := range r.stats.Partitions {
		completedCount += r.advancePartition(&r.stats.Partitions[index])
	}
	r.stats.Read.Records += completedCount
	r.stats.Relayed.Records += completedCount
	r.stats.Acknowledged.Records += completedCount
	r.stats.Destinations = slices.Clone(r.stats.Destinations)
	for index := range r.stats.Destinations {
		destination := &r.stats.Destinations[index]
		destination.Producers = slices.Clone(destination.Producers)
		for producer := range destination.Producers {
			destination.Producers[producer].AckedCount += completedCount / int64(4*len(r.stats.Destinations))
		}
		destination.MaxResponseWait += time.Second
		if index > 0 || !r.isDestinationDown {
			destination.MaxResponseWait = 0
		}
	}
	return r.stats
}

func (r *simulatedRelay) advancePartition(partition *status.Partition) (completedCount int64) {
	if r.isSourceDown {
		partition.WatermarkAge += time.Second
		return 0
	}
	partition.WatermarkAge = 0
	if partition.Pause == nil && !r.isDestinationDown {
		completedCount = min(partition.Lag-partition.UnstableLag, r.capacity)
	}
	partition.Offset += completedCount
	partition.Lag += r.inputRate - completedCount
	partition.Age = time.Duration(partition.Lag/max(r.inputRate, 1)) * time.Second
	return completedCount
}
