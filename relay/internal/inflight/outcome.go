package inflight

import (
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// CountInputs returns the number and size of the fetched records.
func (b *Batch) CountInputs() status.RecordTotals {
	if b.Forwarded != nil { // also once it is decoded, since the estimate has been counted as read
		return status.RecordTotals{Records: int64(b.Forwarded.RecordCount), Bytes: int64(b.Forwarded.RecordBytes)}
	}
	recordCount, byteCount := b.InputTotals()
	totals := status.RecordTotals{Records: int64(recordCount), Bytes: int64(byteCount)}
	for _, input := range b.skipped {
		totals.Add(input.totals)
	}
	return totals
}

// CountOutcomes classifies the inputs of a batch that has left the producer pools.
func (b *Batch) CountOutcomes() status.Counts {
	counts := status.Counts{Acknowledged: b.acknowledged, Forwarded: b.forwarded, Relayed: b.CountInputs()}
	if b.isEncoded() {
		return b.countEncodedOutcomes(counts)
	}
	if !b.hasErrors() && b.queue.options.OneToOne && int64(len(b.Deliverable)) == counts.Relayed.Records {
		return counts
	}

	counts.Skipped, counts.Abandoned = b.countSkipped()
	counts.SkippedBySetting = counts.Skipped.Records
	inputs := b.Inputs()
	outputs := b.Deliverable
	for index := range inputs {
		input := &inputs[index]
		offset := b.InputOffset(input)
		for len(outputs) > 0 && b.InputOffset(outputs[0]) < offset {
			outputs = outputs[1:]
		}
		_, failed := b.failedRecords[offset]
		switch {
		case offset >= b.firstUndeliveredOffset:
			counts.Abandoned.AddRecord(input)
		case failed:
			counts.Failed.AddRecord(input)
		case len(outputs) == 0 || b.InputOffset(outputs[0]) > offset:
			counts.Filtered.AddRecord(input)
		}
	}
	for _, notRelayed := range []status.RecordTotals{counts.Abandoned, counts.Failed, counts.Filtered, counts.Skipped} {
		counts.Relayed.Subtract(notRelayed)
	}
	counts.Relayed.Bytes = max(counts.Relayed.Bytes, 0) // the size of a forwarded batch may have been underestimated
	if b.queue.run.Config.ErrorPolicy() == config.OnErrorSkip {
		counts.Skipped.Add(counts.Failed)
	} else {
		counts.DeadLettered = counts.Failed
	}
	if b.stopError != nil {
		counts.Failed.AddRecord(b.FindInput(b.stopError.Offset))
	}
	return counts
}

// MeasureLatencies covers the delivered inputs of a batch that has left the producer pools.
func (b *Batch) MeasureLatencies(now time.Time) (latencies status.LatencyHistograms) {
	if b.isEncoded() {
		return b.measureEncodedLatencies(now)
	}
	inputs := b.Inputs()
	for len(inputs) > 0 && b.InputOffset(&inputs[len(inputs)-1]) >= b.firstUndeliveredOffset {
		inputs = inputs[:len(inputs)-1]
	}
	latencies.Transit.Observe(now.Sub(b.fetchedAt).Milliseconds(), int64(len(inputs)))
	for start, end := 0, 0; start < len(inputs); start = end { // one observation per run of equal timestamps
		timestamp := inputs[start].Timestamp.UnixMilli()
		for end < len(inputs) && inputs[end].Timestamp.UnixMilli() == timestamp {
			end++
		}
		if timestamp > 0 {
			latencies.EndToEnd.Observe(now.UnixMilli()-timestamp, int64(end-start))
		}
	}
	return latencies
}
