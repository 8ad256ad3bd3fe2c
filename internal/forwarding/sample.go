package forwarding

import (
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/origin"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

const (
	// sampledBytesPerSecond is the rate of record bytes up to which every batch is read. It takes under 1% of a core.
	sampledBytesPerSecond = 8 << 20
	// maxProducerCount bounds the producers that a topic remembers.
	maxProducerCount = 4096
)

// ObserveDecoded takes each batch of the topic that was decoded when it was fetched, as a free sample.
func (t *Topic) ObserveDecoded(batch *record.Batch) {
	if t.staticReason == "" && origin.HasHeader(batch) {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		t.hasOriginHeader = true
	}
}

// measureRecords returns the size of batch's records, from the batch itself or from an earlier one of its producer.
//
// A sample also looks for relay.origin headers, which the loop filter must see. A relay that stamps its records does
// so from its first batch on, and the first batch of every producer is sampled.
func (t *Topic) measureRecords(batch *recordbatch.Batch) (recordBytes int, _ status.ReencodeReason) {
	f := t.forwarder
	t.mutex.Lock()
	ratio, isKnownProducer := t.ratios[batch.ProducerID]
	t.mutex.Unlock()
	if isKnownProducer && f.sampleLimiter.Delay(time.Now()) > 0 {
		return int(ratio * float64(len(batch.Data))), ""
	}
	records, isReused := f.sampleBatches.Get().(*record.Batch)
	if !isReused {
		records = new(record.Batch)
	}
	defer f.sampleBatches.Put(records)
	defer records.Reset("", 0)
	hasOriginHeader := false
	err := f.decodeBatch(*batch, records, func() {
		_, recordBytes = records.InputTotals()
		hasOriginHeader = origin.HasHeader(records)
	})
	if err != nil {
		return 0, status.ReasonFormat // the fetcher reports the error when it decodes the batch
	}
	f.sampleLimiter.Consume(time.Now(), batch.RecordCount, recordBytes)
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if hasOriginHeader {
		t.hasOriginHeader = true
		return 0, status.ReasonOriginHeader
	}
	if len(t.ratios) >= maxProducerCount {
		clear(t.ratios)
	}
	t.ratios[batch.ProducerID] = float64(recordBytes) / float64(len(batch.Data))
	return recordBytes, ""
}
