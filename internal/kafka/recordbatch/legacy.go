package recordbatch

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/kafkarelay/kafka-relay/internal/record"
)

// legacyMessage is a message of format 0 or 1, which a log keeps from before Kafka 0.11 or with message.format.version.
type legacyMessage struct {
	offset     int64
	timestamp  int64 // -1 in format 0
	magic      byte
	attributes uint16
	key, value []byte
}

func (m *legacyMessage) codec() Codec { return Codec(m.attributes & codecMask) }

func parseLegacyMessage(entry []byte) (message legacyMessage, _ error) {
	const legacyChecksumIndex, legacyAttributesIndex = 12, 17
	if len(entry) <= legacyAttributesIndex || entry[magicIndex] >= currentMagic {
		return message, errMalformedRecord
	}
	if binary.BigEndian.Uint32(entry[legacyChecksumIndex:]) != crc32.ChecksumIEEE(entry[magicIndex:]) {
		return message, errChecksum
	}
	message.offset = readInt64(entry[baseOffsetIndex:])
	message.magic = entry[magicIndex]
	message.attributes = uint16(entry[legacyAttributesIndex])
	message.timestamp = -1
	knownAttributes := uint16(codecMask)
	fields := fieldReader{data: entry[legacyAttributesIndex+1:]}
	if message.magic > 0 {
		message.timestamp = fields.readFixedInt(8)
		knownAttributes |= logAppendTimeFlag
	}
	message.key = fields.readBytes(fields.readFixedInt(4))
	message.value = fields.readBytes(fields.readFixedInt(4))
	hasValidOffset := message.offset >= 0 && message.offset < math.MaxInt64
	hasValidAttributes := message.attributes&^knownAttributes == 0 && message.codec() < Zstd
	if !fields.isComplete() || !hasValidOffset || !hasValidAttributes {
		return message, errMalformedRecord
	}
	return message, nil
}

// convertLegacy returns the header and the uncompressed records of an equivalent batch in the current format.
func (d *Decoder) convertLegacy(legacy Batch) (converted Batch, records []byte, _ error) {
	outer, err := parseLegacyMessage(legacy.Data)
	if err != nil {
		return converted, nil, err
	}
	// An uncompressed message is read as a message set that contains only itself.
	messageSet := legacy.Data
	if outer.codec() != None {
		if messageSet, err = d.decompress(outer.value, outer.codec()); err != nil {
			return converted, nil, err
		}
	}
	extent := MeasureExtent(messageSet)
	if extent.Bytes != len(messageSet) || extent.Bytes == 0 {
		return converted, nil, errMalformedRecord
	}
	// Inner offsets are relative in format 1 and absolute in format 0. In both, the last is the outer offset.
	baseOffset := legacy.NextOffset - extent.NextOffset
	if baseOffset < 0 || outer.magic == 0 && baseOffset != 0 {
		return converted, nil, errMalformedRecord
	}
	firstInnerOffset := readInt64(messageSet[baseOffsetIndex:])
	converted = Batch{
		BaseOffset:   baseOffset + firstInnerOffset,
		NextOffset:   legacy.NextOffset,
		MaxTimestamp: outer.timestamp,
		attributes:   outer.attributes & logAppendTimeFlag,
	}
	start := len(d.buffer)
	for entry, rest := cutEntry(messageSet); entry != nil; entry, rest = cutEntry(rest) {
		inner, err := parseLegacyMessage(entry)
		if err != nil {
			return converted, nil, err
		}
		if inner.codec() != None || inner.magic != outer.magic {
			return converted, nil, errMalformedRecord
		}
		source := record.Record{Key: inner.key, Value: inner.value}
		d.buffer = appendRecord(d.buffer, inner.timestamp, inner.offset-firstInnerOffset, &source)
		converted.RecordCount++
	}
	return converted, d.buffer[start:], nil
}
