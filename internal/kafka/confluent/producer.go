package confluent

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	librdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/producerpool"
)

// producer is one librdkafka producer. It combines per-record delivery reports into one report per batch.
type producer struct {
	client     *librdkafka.Producer
	supervisor *clientSupervisor
	cluster    adapter.Cluster
	report     func(producerpool.DeliveryReport)
	isOutdated atomic.Bool // its certificates have been rotated

	handlingEvents, prefetching sync.WaitGroup

	message                       librdkafka.Message // reused, since Produce copies everything
	lockThreadOnce, warnEpochOnce sync.Once

	// A partition has at most one batch in flight, so a delivery report's partition identifies its batch.
	// An Opaque value on every message would double the cost of producing.
	mutex    sync.Mutex
	inFlight map[kafka.TopicPartition]*inFlightBatch
}

func newProducer(
	cluster adapter.Cluster, properties librdkafka.ConfigMap, report func(producerpool.DeliveryReport),
) (_ *producer, err error) {
	p := &producer{cluster: cluster, report: report, inFlight: make(map[kafka.TopicPartition]*inFlightBatch)}
	p.client, p.supervisor, err = openClient(librdkafka.NewProducer, cluster, properties, func() {
		p.isOutdated.Store(true)
		report(producerpool.DeliveryReport{Outdated: true})
	})
	if err != nil {
		return nil, err
	}
	p.handlingEvents.Go(p.handleEvents)
	p.prefetching.Go(p.prefetchMetadata)
	return p, nil
}

// prefetchMetadata saves a new producer 500 ms. librdkafka requests its producer id on a timer and after each Metadata
// response, but the first response arrives on a bootstrap connection, which it closes at that moment.
func (p *producer) prefetchMetadata() {
	for range 2 {
		if _, err := p.client.GetMetadata(nil, false, 250); err != nil {
			return
		}
	}
}

func buildProducerProperties(
	options adapter.ProducerOptions, linger time.Duration, isGapless bool,
) librdkafka.ConfigMap {
	return librdkafka.ConfigMap{
		"acks":                     "all",
		"enable.idempotence":       true,
		"enable.gapless.guarantee": isGapless,
		"message.timeout.ms":       0, // retry for the whole of an outage
		"compression.type":         recordbatch.SelectCodec(options.Compression, recordbatch.None).String(),
		// The pool controls buffering, batch size and linger, so these values keep the client from interfering.
		"queue.buffering.max.messages": 0,
		"queue.buffering.max.kbytes":   math.MaxInt32,
		"message.max.bytes":            adapter.MaxMessageBytes,
		"batch.size":                   options.BatchSize,
		"batch.num.messages":           1_000_000,
		"linger.ms":                    toMilliseconds(linger),
		"statistics.interval.ms":       3000, // so that quota throttling is known before a stall is reported
		"go.delivery.report.fields":    "none",
		"go.events.channel.size":       4096,
		"go.produce.channel.size":      0,
	}
}

func (p *producer) produceBatch(batch producerpool.ProducerBatch) {
	// malloc has an arena per thread. A goroutine that moved between threads
	// would leave its peak usage in each of them, for 25% more memory in total.
	p.lockThreadOnce.Do(runtime.LockOSThread)
	inFlight := &inFlightBatch{report: producerpool.DeliveryReport{TopicPartition: batch.TopicPartition}}
	inFlight.pendingCount.Store(int64(len(batch.Records)) + 1) // the extra 1 keeps it incomplete during this call
	p.mutex.Lock()
	p.inFlight[batch.TopicPartition] = inFlight
	p.mutex.Unlock()

	p.message.TopicPartition = toEntry(batch.TopicPartition)
	enqueuedCount := 0
	for index, source := range batch.Records {
		p.message.Opaque = nil
		marker := markRecord(index, len(batch.Records))
		if marker != unmarked {
			p.message.Opaque = marker
		}
		inFlight.enqueueErr = p.enqueueRecord(source)
		if inFlight.enqueueErr != nil {
			break
		}
		enqueuedCount++
	}
	if p.client.GetFatalError() != nil {
		// A record that is enqueued just after librdkafka's own purge would never get a delivery report.
		_ = p.client.Purge(librdkafka.PurgeQueue | librdkafka.PurgeNonBlocking)
	}
	p.message = librdkafka.Message{Headers: p.message.Headers}
	p.decrementPending(inFlight, len(batch.Records)-enqueuedCount+1)
}

// errUnrepresentable is wrapped in the error for a record that librdkafka would silently alter.
var errUnrepresentable = errors.New("client confluent cannot write this record unchanged, and client franz can")

func (p *producer) enqueueRecord(source *record.Record) error {
	message := &p.message
	message.Key = source.Key
	message.Value = source.Value
	message.Timestamp = source.Timestamp
	message.Headers = message.Headers[:0]
	for _, header := range source.Headers {
		if strings.IndexByte(header.Key, 0) >= 0 {
			return fmt.Errorf("a header name contains a NUL byte: %w", errUnrepresentable)
		}
		message.Headers = append(message.Headers, librdkafka.Header(header))
	}
	const maxMilliseconds = math.MaxInt64 / int64(time.Millisecond) // the binding converts through nanoseconds
	milliseconds := source.Timestamp.UnixMilli()
	switch {
	case milliseconds == 0:
		// librdkafka replaces timestamp 0 with the current time. The nearest value that it preserves is 1 ms.
		message.Timestamp = time.UnixMilli(1)
		p.warnEpochOnce.Do(
			func() { p.cluster.Log.Warn(logevent.ZeroTimestampChanged) },
		)
	case (milliseconds > maxMilliseconds || milliseconds < -maxMilliseconds) && !source.Timestamp.IsZero():
		return fmt.Errorf("its timestamp is outside the years 1678 to 2262: %w", errUnrepresentable)
	}
	return p.client.Produce(message, nil)
}

func (p *producer) Close() {
	// The client's Close would also discard these records, but only after a delay.
	_ = p.client.Purge(librdkafka.PurgeQueue | librdkafka.PurgeInFlight | librdkafka.PurgeNonBlocking)
	p.prefetching.Wait()
	p.supervisor.close(p.client.Close)
	p.handlingEvents.Wait()
}
