package client

import (
	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/memory"
)

// ComputeMemoryLimits divides cfg.MemoryLimit for the client library, readers and producers that cfg selects.
func ComputeMemoryLimits(cfg config.Config) memory.Limits {
	const (
		bytesPerIdleClient = 1 << 20
		minLimit           = 72 << 20
	)
	initialProducerCount := 1
	maxProducerCount := 1
	clientCount := 0
	for _, destination := range cfg.AllDestinations() {
		if destination.Kind() == config.KindKafka {
			producerCount := cfg.ComputeMaxProducers(destination)
			initialProducerCount = max(initialProducerCount, destination.InitialProducers())
			maxProducerCount = max(maxProducerCount, producerCount)
			clientCount += producerCount + 1 // and its admin client
		}
	}
	// The baseline of package memory includes the clients of one destination.
	extraClientCount := max(clientCount-maxProducerCount-1, 0)
	limit := max(cfg.MemoryLimit-extraClientCount*bytesPerIdleClient, minLimit)
	if cfg.Client == config.ClientFranz {
		return memory.ComputeFranzLimits(limit, cfg.Source.Readers, initialProducerCount) // see Limits.CountProducers
	}
	// librdkafka's limits are fixed for the lifetime of a client, so they allow for the largest pool.
	return memory.ComputeLibrdkafkaLimits(limit, cfg.Source.Readers, maxProducerCount)
}
