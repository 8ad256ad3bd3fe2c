package recordbatch

import (
	"encoding/binary"
	"math/bits"

	"github.com/kafkarelay/kafka-relay/internal/record"
)

// nullLength is the length of a null key or value.
const nullLength = -1

// fieldReader reads the fields of a record. After a malformed field, hasFailed is set and the results are meaningless.
// It advances an index, since reslicing data would store a pointer for each field.
type fieldReader struct {
	data      []byte
	index     int
	hasFailed bool
}

func (r *fieldReader) fail() {
	r.index = len(r.data)
	r.hasFailed = true
}

func (r *fieldReader) countUnreadBytes() int { return len(r.data) - r.index }

// isComplete reports whether the fields that have been read are valid and cover all of data.
func (r *fieldReader) isComplete() bool { return r.index == len(r.data) && !r.hasFailed }

// readVarint reads at most the bytes that bitCount bits need. Unlike binary.Varint, it is small enough to be inlined.
func (r *fieldReader) readVarint(bitCount uint) int64 {
	var zigzag uint64
	for shift := uint(0); r.index < len(r.data) && shift < bitCount; shift += 7 {
		next := r.data[r.index]
		r.index++
		zigzag |= uint64(next&0x7f) << shift
		if zigzag>>shift == uint64(next) { // it is the last byte, and none of its bits overflowed
			return int64(zigzag>>1) ^ -int64(zigzag&1)
		}
	}
	r.fail()
	return 0
}

// readFixedInt reads a signed integer of 4 or 8 bytes.
func (r *fieldReader) readFixedInt(size int64) int64 {
	field := r.readBytes(size)
	switch len(field) {
	case 4:
		return int64(readInt32(field))
	case 8:
		return readInt64(field)
	}
	return 0
}

// readBytes returns nil for nullLength.
func (r *fieldReader) readBytes(length int64) []byte {
	if uint64(length) > uint64(len(r.data)-r.index) { // also if length is negative
		if length != nullLength {
			r.fail()
		}
		return nil
	}
	start := r.index
	r.index += int(length)
	return r.data[start:r.index:r.index]
}

// readVarintBytes has a fast path for a length of one or two bytes, which covers the fields below 8 KiB.
func (r *fieldReader) readVarintBytes() []byte {
	data, start := r.data, r.index
	if start+1 < len(data) {
		zigzag := uint(data[start])
		start++
		if zigzag >= 0x80 {
			zigzag += uint(data[start])<<7 - 0x80
			start++
		}
		end := start + int(zigzag>>1)
		if zigzag&(1<<14|1) == 0 && end <= len(data) { // the varint has ended, and is not negative
			r.index = end
			return data[start:end:end]
		}
	}
	return r.readBytes(r.readVarint(32))
}

// readPrefix reads from after a record's length up to its value.
func (r *fieldReader) readPrefix() (timestampDelta, offsetDelta int64, key []byte) {
	r.readBytes(1) // the attributes, which are unused
	timestampDelta = r.readVarint(64)
	offsetDelta = r.readVarint(32)
	return timestampDelta, offsetDelta, r.readVarintBytes()
}

// appendRecord appends one record in wire format.
func appendRecord(out []byte, timestampDelta, offsetDelta int64, source *record.Record) []byte {
	length := 1 + measureVarint(timestampDelta) + measureVarint(offsetDelta) +
		measureField(len(source.Key)) + measureField(len(source.Value)) + measureVarint(int64(len(source.Headers)))
	for i := range source.Headers {
		length += measureField(len(source.Headers[i].Key)) + measureField(len(source.Headers[i].Value))
	}
	out = append(binary.AppendVarint(out, int64(length)), 0)
	out = binary.AppendVarint(out, timestampDelta)
	out = binary.AppendVarint(out, offsetDelta)
	out = appendField(out, source.Key)
	out = appendField(out, source.Value)
	out = binary.AppendVarint(out, int64(len(source.Headers)))
	for i := range source.Headers {
		header := &source.Headers[i]
		out = append(binary.AppendVarint(out, int64(len(header.Key))), header.Key...)
		out = appendField(out, header.Value)
	}
	return out
}

func appendField(out, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(out, nullLength)
	}
	return append(binary.AppendVarint(out, int64(len(field))), field...)
}

// measureField also holds for a null field, since nullLength takes one byte like 0.
func measureField(length int) int { return measureVarint(int64(length)) + length }

func measureVarint(value int64) int {
	zigzag := uint64(value<<1 ^ value>>63)
	return (bits.Len64(zigzag|1) + 6) / 7
}
