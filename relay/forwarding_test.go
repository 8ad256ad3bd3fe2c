package relay_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/origin"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// produceBatches writes batchCount source batches of 50 records to a partition of topic t, with one producer id.
// Each has more than 4 KiB when compressed. edit may change a record, given the index of its batch.
func produceBatches(
	t *testing.T, source *kafkatest.Cluster, partition int32, batchCount int, edit func(int, *kgo.Record),
) (recordCount int64) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(source.Address), kgo.ManualFlushing(),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	kafkatest.RequireNoError(t, err)
	defer client.Close()
	random := rand.NewChaCha8([32]byte{})
	for batchIndex := range batchCount {
		for range 50 {
			produced := &kgo.Record{Topic: "t", Partition: partition, Value: make([]byte, 4000)}
			_, _ = random.Read(produced.Value[:100])
			if edit != nil {
				edit(batchIndex, produced)
			}
			client.Produce(t.Context(), produced, nil)
			recordCount++
		}
		kafkatest.RequireNoError(t, client.Flush(t.Context()))
	}
	return recordCount
}

func TestForwardedBytesAreEstimatedBeyondTheSamplingRate(t *testing.T) {
	t.Parallel()
	_, source := startFakeCluster(t, "source", 1)
	_, destination := startFakeCluster(t, "destination", 1)
	recordCount := produceBatches(t, source, 0, 100, nil)
	instance := newRelay(t, newConfig(config.ClientFranz, source, destination))
	runToEnd(t, instance)

	stats := instance.Stats()
	relativeBytes := float64(stats.Read.Bytes) / float64(recordCount*4000)
	if stats.Relayed != stats.Read || stats.Read.Records != recordCount || stats.Forwarded.Records == 0 ||
		math.Abs(relativeBytes-1) > 0.05 || stats.BufferedBytes != 0 {
		t.Errorf("counts = %+v with %d bytes buffered, for %d records", stats.Counts, stats.BufferedBytes, recordCount)
	}
}

// The 20 MB before the stamped records use up the sampling rate.
func TestStampedRecordsOfANewProducerAreNeverForwardedToTheirOrigin(t *testing.T) {
	t.Parallel()
	_, source := startFakeCluster(t, "source", 1)
	_, destination := startFakeCluster(t, "destination", 1)
	produceBatches(t, destination, 0, 1, nil)
	plainCount := produceBatches(t, source, 0, 100, nil)
	stampedCount := produceBatches(t, source, 0, 3, func(_ int, stamped *kgo.Record) {
		stamped.Headers = []kgo.RecordHeader{{Key: origin.HeaderKey, Value: []byte("destination/t/0/0")}}
	})
	cfg := newConfig(config.ClientFranz, source, destination)
	cfg.Destination.Shared = true
	instance := newRelay(t, cfg)
	runToEnd(t, instance)

	stats := instance.Stats()
	if stats.Relayed.Records != plainCount || stats.Filtered.Records != stampedCount || stats.Forwarded.Records == 0 ||
		stats.Forwarding["t"].Reason != status.ReasonOriginHeader {
		t.Errorf("counts = %+v, forwarding = %+v", stats.Counts, stats.Forwarding)
	}
}

func TestBatchThatTheDestinationCannotReadIsEncodedAgain(t *testing.T) {
	t.Parallel()
	for name, configure := range map[string]func(config.Config) config.Config{
		"at_least_once": func(cfg config.Config) config.Config { return cfg },
		"exactly_once":  withExactlyOnce,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, source := startFakeCluster(t, "source", 1)
			fake, destination := startFakeCluster(t, "destination", 1)
			recordCount := produceBatches(t, source, 0, 2, nil)
			fake.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
				fake.KeepControl()
				produce, _ := request.(*kmsg.ProduceRequest)
				var batch kmsg.RecordBatch
				_ = batch.ReadFrom(produce.Topics[0].Partitions[0].Records)
				isLZ4 := recordbatch.Codec(batch.Attributes&0b111) == recordbatch.LZ4
				return newProduceError(produce, kerr.CorruptMessage.Code), nil, isLZ4
			})
			instance := newRelay(t, configure(newConfig(config.ClientFranz, source, destination)))
			runToEnd(t, instance)

			writtenCount := int64(0)
			kafkatest.RequireNoError(
				t,
				destination.ConsumeRecords(t.Context(), "t", func(*kgo.Record) { writtenCount++ }),
			)
			stats := instance.Stats()
			if writtenCount != recordCount || stats.Forwarding["t"].Reason != status.ReasonRejection {
				t.Errorf("%d of %d records were written; forwarding = %+v", writtenCount, recordCount, stats.Forwarding)
			}
		})
	}
}

// A new producer decodes a batch above 64 KiB. The abort must not lead to the same batch being admitted again.
func TestOnErrorAppliesUnderExactlyOnceToABatchThatThePoolDecoded(t *testing.T) {
	t.Parallel()
	_, source := startFakeCluster(t, "source", 1)
	fake, destination := startFakeCluster(t, "destination", 1)
	random := rand.NewChaCha8([32]byte{1})
	produceBatches(t, source, 0, 1, func(_ int, large *kgo.Record) { _, _ = random.Read(large.Value[:2000]) })
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "t", Err: kerr.InvalidTimestamp, Count: -1})
	cfg := withExactlyOnce(newConfig(config.ClientFranz, source, destination))
	cfg.Destination.BatchSize = 1 << 20
	instance := newRelay(t, cfg)
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	err := instance.Run(ctx)
	reencoded := instance.Stats().Forwarding["t"].Reencoded
	if _, ok := errors.AsType[*inflight.BadRecordError](err); !ok || reencoded[status.ReasonSlowLink] == 0 {
		t.Errorf("Run = %v, with these records encoded again: %v", err, reencoded)
	}
}

func TestCorruptBatchBlocksOnlyItsPartition(t *testing.T) {
	t.Parallel()
	fake, source := startFakeCluster(t, "source", 2)
	_, destination := startFakeCluster(t, "destination", 2)
	produceBatches(t, source, 0, 1, nil)
	recordCount := produceBatches(t, source, 1, 3, nil)
	fake.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.Fetch}, Topic: "t", Partitions: []int32{0}, Err: kerr.CorruptMessage, Count: -1,
	})
	cfg := newConfig(config.ClientFranz, source, destination)
	cfg.StopAtEnd = false
	instance := newRelay(t, cfg)
	isReported := false
	runUntil(t, instance, func() bool {
		isReported = isReported || slices.ContainsFunc(instance.Health().StuckReasons, func(reason string) bool {
			return strings.Contains(reason, logevent.CorruptBatch) && strings.Contains(reason, "t[0]")
		})
		return isReported && instance.Stats().Relayed.Records == recordCount
	})
	committed, err := source.FetchCommittedOffsets(t.Context(), "g", "t")
	if err != nil || committed[0] != 0 || committed[1] != recordCount {
		t.Errorf("committed offsets = %v (%v), expected 0 and %d", committed, err, recordCount)
	}
}

func TestOnlyTheBatchWithASkippedRecordIsDecoded(t *testing.T) {
	t.Parallel()
	_, source := startFakeCluster(t, "source", 1)
	_, destination := startFakeCluster(t, "destination", 1)
	produceBatches(t, source, 0, 4, nil)
	cfg := newConfig(config.ClientFranz, source, destination)
	cfg.SkipRecords = config.SkipRecords{"t/0/100", "t/0/149"} // the first and the last of the third batch
	instance := newRelay(t, cfg)
	runToEnd(t, instance)

	stats := instance.Stats()
	if stats.SkippedBySetting != 2 || stats.Acknowledged.Records != 198 || stats.Forwarded.Records == 0 ||
		stats.Forwarding["t"].Reencoded[status.ReasonPartialBatch] != 50 {
		t.Errorf("counts = %+v, forwarding = %+v", stats.Counts, stats.Forwarding)
	}
}
