package config

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/yamlschema"
)

// ProducersAuto is the value of Destination.Producers for a pool that sizes itself.
const ProducersAuto = 0

// MaxProducers is the largest value of destination.producers.
const MaxProducers = 256

// The size range of a Kafka destination's pool under producers: auto.
const (
	minAutoProducers = 4
	maxAutoProducers = 32
)

func bindProducers(field *int) binding {
	return bindScalar(field, func(text string) (int, error) {
		if strings.EqualFold(text, "auto") {
			return ProducersAuto, nil
		}
		count, err := strconv.Atoi(text)
		if err != nil || count < 1 || count > MaxProducers {
			return 0, fmt.Errorf("is %q; use auto or an integer from 1 to %d", text, MaxProducers)
		}
		return count, nil
	}, func(count int) string {
		if count == ProducersAuto {
			return "auto"
		}
		return strconv.Itoa(count)
	}).withSchema(&yamlschema.Schema{
		AnyOf: []*yamlschema.Schema{{Enum: []string{"auto"}}, yamlschema.NewInteger(1, MaxProducers)},
	})
}

// InitialProducers returns the size of the destination's pool at startup.
func (d *Destination) InitialProducers() int {
	switch {
	case d.Producers != ProducersAuto:
		return d.Producers
	case d.Kind() == KindKafka:
		return minAutoProducers
	}
	return 1
}

// SizesPool reports whether the pool of d sizes itself. A transactional producer has its own reader,
// and a sink's writer receives all records of a source partition, so the number of either is fixed.
func (c *Config) SizesPool(d *Destination) bool {
	return d.Producers == ProducersAuto && d.Kind() == KindKafka && c.Guarantee != ExactlyOnce
}

// ComputeMaxProducers returns the size to which the pool of d may grow.
// The pools that size themselves share equally what memory_limit allows beyond the initial size.
func (c *Config) ComputeMaxProducers(d *Destination) int {
	if !c.SizesPool(d) {
		return d.InitialProducers()
	}
	// This much of memory_limit leaves about two full batches in the record buffer.
	bytesPerProducer := 16 << 20
	if c.Client == ClientConfluent {
		bytesPerProducer = 20 << 20
	}
	poolCount := 0
	for _, other := range c.AllDestinations() {
		if c.SizesPool(other) {
			poolCount++
		}
	}
	extraCount := max(c.MemoryLimit/bytesPerProducer-minAutoProducers, 0) / max(poolCount, 1)
	return min(minAutoProducers+extraCount, maxAutoProducers)
}
