package recordbatch

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/record"
)

// Encoder builds batches. Its zero value is ready to use, and it is not safe for concurrent use.
type Encoder struct {
	compressor               compressor
	uncompressed, compressed []byte
}

// Encode returns a batch of records, which must not be empty, for [Batch.Seal]. A record with the zero Timestamp gets
// the current time. If codec does not shrink the records, they are left uncompressed.
// allocate returns an empty slice with capacity for the batch's Data.
func (e *Encoder) Encode(records []*record.Record, codec Codec, allocate func(byteCount int) []byte) Batch {
	batch := Batch{
		NextOffset:   int64(len(records)),
		LeaderEpoch:  noLeaderEpoch,
		RecordCount:  len(records),
		MaxTimestamp: math.MinInt64,
		ProducerID:   noProducerID,
	}
	for index, source := range records {
		timestamp := source.Timestamp.UnixMilli()
		if source.Timestamp.IsZero() {
			timestamp = time.Now().UnixMilli()
		}
		if index == 0 {
			batch.baseTimestamp = timestamp
		}
		batch.MaxTimestamp = max(batch.MaxTimestamp, timestamp)
		e.uncompressed = appendRecord(e.uncompressed, timestamp-batch.baseTimestamp, int64(index), source)
	}
	body := e.uncompressed
	if codec != None {
		e.compressed = e.compressor.appendCompressed(e.compressed, e.uncompressed, codec)
		if len(e.compressed) < len(body) {
			body = e.compressed
			batch.attributes = uint16(codec)
		}
	}
	batch.Data = append(batch.appendHeader(allocate(headerSize+len(body)), len(body)), body...)
	binary.BigEndian.PutUint32(batch.Data[checksumIndex:], computeChecksum(batch.Data[attributesIndex:]))
	e.uncompressed = recycleBuffer(e.uncompressed)
	e.compressed = recycleBuffer(e.compressed)
	return batch
}

// appendHeader leaves zero the checksum, and the fields that Seal sets.
func (b *Batch) appendHeader(out []byte, bodySize int) []byte {
	var header [headerSize]byte
	binary.BigEndian.PutUint32(header[lengthIndex:], uint32(headerSize-leaderEpochIndex+bodySize))
	header[magicIndex] = currentMagic
	binary.BigEndian.PutUint32(header[lastOffsetDeltaIndex:], uint32(b.RecordCount-1))
	binary.BigEndian.PutUint64(header[baseTimestampIndex:], uint64(b.baseTimestamp))
	binary.BigEndian.PutUint64(header[maxTimestampIndex:], uint64(b.MaxTimestamp))
	binary.BigEndian.PutUint32(header[recordCountIndex:], uint32(b.RecordCount))
	return append(out, header[:]...)
}
