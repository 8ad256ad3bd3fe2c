package factory

import (
	"context"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
	"github.com/kafkarelay/kafka-relay/internal/kafka/franz"
)

// newDelayedFinder uses franz-go with either client setting, because librdkafka does not expose a record's transaction.
func newDelayedFinder(cluster adapter.Cluster) client.FindDelayed {
	if requiresLibrdkafka(cluster) {
		return assumeDelayed
	}
	return func(ctx context.Context, starts, ends kafka.Offsets, until time.Time) (kafka.Offsets, error) {
		return franz.FindDelayed(ctx, cluster, starts, ends, until)
	}
}

// requiresLibrdkafka reports whether cluster has raw security properties, with which franz-go cannot connect.
func requiresLibrdkafka(cluster adapter.Cluster) bool {
	return cluster.Properties["security.protocol"] != ""
}

// assumeDelayed assumes that every offset after an open transaction's first record is a committed record.
func assumeDelayed(_ context.Context, starts, ends kafka.Offsets, _ time.Time) (kafka.Offsets, error) {
	delayedEnds := make(kafka.Offsets)
	for partition, start := range starts {
		if ends[partition] > start+1 {
			delayedEnds[partition] = ends[partition]
		}
	}
	return delayedEnds, nil
}
