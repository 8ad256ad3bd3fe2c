package destination

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/kafkarelay/kafka-relay/internal/forwarding"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// Forward makes the batch the parent's source batch, in place of records.
// A producer overwrites the batch's header, so each route target but one needs a copy.
func (b *Batch) Forward(needsCopy bool) {
	forwarded := b.parent.Forwarded.Batch
	if needsCopy {
		forwarded.Data = bytes.Clone(forwarded.Data)
	}
	b.forwarded = &forwarded
}

// IsEmpty reports whether nothing is left to write.
func (b *Batch) IsEmpty() bool { return len(b.Records) == 0 && b.forwarded == nil }

// replaceByRecords leaves the batch unchanged after an error.
func (b *Batch) replaceByRecords(reason status.ReencodeReason) error {
	records, err := b.parent.DecodeForwarded(reason)
	if err == nil {
		b.forwarded = nil
		b.Records = records
	}
	return err
}

// decodeBeforeDelivery stops the relay if the batch cannot be decoded.
func (b *Batch) decodeBeforeDelivery(reason status.ReencodeReason) {
	if err := b.replaceByRecords(reason); err != nil {
		b.parent.StopAt(b.forwarded.BaseOffset, err)
		b.forwarded = nil
	}
}

// decodeInPool implements [producerpool.PartitionRecords.Decode].
func (b *Batch) decodeInPool(isRejected bool) ([]*record.Record, error) {
	reason := status.ReasonSlowLink
	if isRejected {
		reason = status.ReasonRejection
	}
	err := b.replaceByRecords(reason)
	b.partitioned.Bytes = SumSizes(b.Records)
	return b.Records, err
}

// removeForwarded is removeAcknowledged for a batch that has stayed forwarded.
func (b *Batch) removeForwarded() (rejected bool) {
	err := b.partitioned.Partitions[0].Err
	b.partitioned.RemovePartitions()
	switch {
	case err == nil:
		b.parent.AddForwarded()
		b.forwarded = nil
	case !errors.Is(err, producerpool.ErrAbandoned): // rejected, and then found to be undecodable
		b.parent.StopAt(b.forwarded.BaseOffset, err)
		return true
	}
	return false
}

// validateForwarded decodes a forwarded batch that this cluster cannot take whole.
func (e *kafkaEndpoint) validateForwarded(batch *Batch) {
	if batch.forwarded == nil {
		return
	}
	_, sourcePartition := batch.parent.Partition()
	reason := status.ReasonNewTopic
	mapping, found := e.topics.LookUpMapping(batch.parent.Source, "")
	if found {
		reason = cmp.Or(
			forwarding.CheckMapping(mapping, sourcePartition),
			forwarding.CheckFit(batch.forwarded, e.settings, mapping.Target),
		)
	}
	if reason == "" {
		batch.mappings[""] = mapping
	} else {
		batch.decodeBeforeDelivery(reason)
	}
}
