// Package recordbatch reads and writes Kafka's record batch format.
//
// A [Scanner] finds the committed batches in a fetch response without decompressing them. A [Decoder] reads the records
// of one batch, and an [Encoder] builds a batch from records. [Batch.Seal] prepares either kind for a Produce request.
package recordbatch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// The positions of the header fields. The first three, and the magic byte, are the same in all formats.
const (
	baseOffsetIndex      = 0
	lengthIndex          = 8
	leaderEpochIndex     = 12 // the length counts from here
	magicIndex           = 16
	checksumIndex        = 17
	attributesIndex      = 21 // the checksum covers the batch from here
	lastOffsetDeltaIndex = 23
	baseTimestampIndex   = 27
	maxTimestampIndex    = 35
	producerIDIndex      = 43
	producerEpochIndex   = 51
	baseSequenceIndex    = 53
	recordCountIndex     = 57
	headerSize           = 61
)

const currentMagic = 2

// The bits of the attributes field.
const (
	codecMask         = 0b111
	logAppendTimeFlag = 1 << 3
	transactionalFlag = 1 << 4
	controlFlag       = 1 << 5
)

// noProducerID is the producer id of a batch whose producer was not idempotent.
const noProducerID = -1

// noLeaderEpoch is the leader epoch of a batch that no broker has appended, or whose format has none.
const noLeaderEpoch = -1

var errChecksum = errors.New("its checksum does not match its content")

// Batch is one record batch in wire format. The fields keep their values when Seal overwrites the header in Data.
type Batch struct {
	Data []byte

	BaseOffset   int64
	NextOffset   int64 // after its last offset, which compaction may have left without a record
	LeaderEpoch  int32
	RecordCount  int // 0 for an old message format
	MaxTimestamp int64
	ProducerID   int64 // -1 unless its producer was idempotent

	baseTimestamp int64
	attributes    uint16
	isLegacy      bool // a message of format 0 or 1, of which only NextOffset is known
}

// parseBatch takes a complete entry of a log. It verifies the checksum.
func parseBatch(entry []byte) (Batch, error) {
	batch := Batch{Data: entry, ProducerID: noProducerID}
	if len(entry) <= magicIndex || entry[magicIndex] >= currentMagic && len(entry) < headerSize {
		return batch, errors.New("it is shorter than its header")
	}
	batch.NextOffset, batch.LeaderEpoch = readEnd(entry)
	magic := entry[magicIndex]
	switch {
	case magic < currentMagic:
		batch.isLegacy = true
		_, err := parseLegacyMessage(entry)
		return batch, err
	case magic > currentMagic:
		return batch, fmt.Errorf("it has the unknown format version %d", magic)
	case binary.BigEndian.Uint32(entry[checksumIndex:]) != computeChecksum(entry[attributesIndex:]):
		return batch, errChecksum
	}
	batch.BaseOffset = readInt64(entry[baseOffsetIndex:])
	batch.RecordCount = int(readInt32(entry[recordCountIndex:]))
	batch.MaxTimestamp = readInt64(entry[maxTimestampIndex:])
	batch.ProducerID = readInt64(entry[producerIDIndex:])
	batch.baseTimestamp = readInt64(entry[baseTimestampIndex:])
	batch.attributes = binary.BigEndian.Uint16(entry[attributesIndex:])
	if batch.BaseOffset < 0 || batch.NextOffset < batch.BaseOffset {
		return batch, fmt.Errorf("it has the invalid offsets %d to %d", batch.BaseOffset, batch.NextOffset-1)
	}
	offsetCount := batch.NextOffset - batch.BaseOffset
	if batch.RecordCount < 0 || int64(batch.RecordCount) > offsetCount {
		return batch, fmt.Errorf("it has %d records for %d offsets", batch.RecordCount, offsetCount)
	}
	return batch, nil
}

// readEnd returns the offset after entry, and the epoch of the leader that appended it.
func readEnd(entry []byte) (nextOffset int64, leaderEpoch int32) {
	offset := readInt64(entry[baseOffsetIndex:])
	if len(entry) < headerSize || entry[magicIndex] < currentMagic {
		return offset + 1, noLeaderEpoch // an old compressed message has the offset of its last inner message
	}
	return offset + int64(readInt32(entry[lastOffsetDeltaIndex:])) + 1, readInt32(entry[leaderEpochIndex:])
}

func readInt32(data []byte) int32 { return int32(binary.BigEndian.Uint32(data)) }
func readInt64(data []byte) int64 { return int64(binary.BigEndian.Uint64(data)) }

// Codec returns how the records are compressed.
func (b *Batch) Codec() Codec { return Codec(b.attributes & codecMask) }

// HasFinalRecords reports whether a broker can store the records as they are, in any topic.
//
// That is false if compaction has left gaps, which a broker would reject or store with overlapping offsets. It is also
// false under LogAppendTime, where the records still have their producer's timestamps, which no consumer has seen.
func (b *Batch) HasFinalRecords() bool {
	hasGaps := int64(b.RecordCount) != b.NextOffset-b.BaseOffset
	return !b.isLegacy && !hasGaps && b.attributes&logAppendTimeFlag == 0
}

// Producer identifies the producer of a batch to a broker.
type Producer struct {
	ID              int64
	Epoch           int16
	IsTransactional bool
}

// Seal overwrites the header in b.Data for a Produce request. b must satisfy HasFinalRecords.
// Of the attributes it keeps only the codec: the source's delete horizon would expire tombstones early.
//
// It adjusts the checksum for the new header without reading the records, so corrupt ones stay detectable.
func (b *Batch) Seal(producer Producer, baseSequence int32) {
	checkedHeader := b.Data[attributesIndex:headerSize]
	oldHeaderChecksum := computeChecksum(checkedHeader)
	attributes := b.attributes & codecMask
	if producer.IsTransactional {
		attributes |= transactionalFlag
	}
	binary.BigEndian.PutUint64(b.Data[baseOffsetIndex:], 0)
	binary.BigEndian.PutUint32(b.Data[leaderEpochIndex:], math.MaxUint32) // noLeaderEpoch
	binary.BigEndian.PutUint16(b.Data[attributesIndex:], attributes)
	binary.BigEndian.PutUint64(b.Data[producerIDIndex:], uint64(producer.ID))
	binary.BigEndian.PutUint16(b.Data[producerEpochIndex:], uint16(producer.Epoch))
	binary.BigEndian.PutUint32(b.Data[baseSequenceIndex:], uint32(baseSequence))
	difference := shiftChecksum(oldHeaderChecksum^computeChecksum(checkedHeader), len(b.Data)-headerSize)
	binary.BigEndian.PutUint32(b.Data[checksumIndex:], binary.BigEndian.Uint32(b.Data[checksumIndex:])^difference)
}
