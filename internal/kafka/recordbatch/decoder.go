package recordbatch

import (
	"errors"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/record"
)

// maxReusedBytes bounds the buffers that a Decoder or an Encoder keeps between batches.
const maxReusedBytes = 8 << 20

var errMalformedRecord = errors.New("one of its records is malformed")

// Decoder reads the records of one batch at a time, in place. It is not safe for concurrent use.
type Decoder struct {
	decompressor   decompressor
	buffer         []byte // the decompressed records of the batches that were opened since Recycle
	headerKeys     keyCache
	maxHeaderCount int // of one record

	batch          Batch
	records        fieldReader // those of batch
	remainingCount int
	minOffset      int64 // lower offsets are skipped
	nextOffset     int64
}

// NewDecoder returns a decoder that fails with [TooLargeError] on a batch that decompresses to more than maxBytes.
//
// A header takes as little as 2 bytes in a batch, but 40 in memory. So maxBytes also limits the Header structs of
// one target, and a record with more than one header for each KiB of maxBytes fails with [TooManyHeadersError].
func NewDecoder(maxBytes int) *Decoder {
	return &Decoder{decompressor: decompressor{maxBytes: maxBytes}, maxHeaderCount: maxBytes >> 10}
}

// Open decompresses batch, whose records before minOffset will be skipped.
func (d *Decoder) Open(batch Batch, minOffset int64) (err error) {
	d.remainingCount = 0
	d.minOffset = minOffset
	d.nextOffset = minOffset
	var records []byte
	if batch.isLegacy {
		batch, records, err = d.convertLegacy(batch)
	} else {
		records, err = d.decompress(batch.Data[headerSize:], batch.Codec())
	}
	if err != nil {
		return err
	}
	d.batch = batch
	d.records = fieldReader{data: records}
	d.remainingCount = batch.RecordCount
	d.nextOffset = batch.BaseOffset
	return nil
}

func (d *Decoder) decompress(data []byte, codec Codec) ([]byte, error) {
	if codec == None {
		return data, nil
	}
	start := len(d.buffer)
	extended, err := d.decompressor.appendDecompressed(d.buffer, data, codec)
	if err != nil {
		return nil, err
	}
	d.buffer = extended
	return extended[start:], nil
}

// HasRecords reports whether the open batch has unread records.
func (d *Decoder) HasRecords() bool { return d.remainingCount > 0 }

// NextOffset returns the offset after the last record that has been read or skipped.
func (d *Decoder) NextOffset() int64 { return max(d.nextOffset, d.minOffset) }

// ReadRecords adds records of the open batch to the inputs of target, until that has maxRecords or maxBytes.
// They point into the batch or the decoder, and are valid until Recycle.
func (d *Decoder) ReadRecords(target *record.Batch, maxRecords, maxBytes int) error {
	for d.remainingCount > 0 {
		recordCount, byteCount := target.InputTotals()
		if recordCount >= maxRecords || byteCount >= maxBytes {
			return nil
		}
		d.remainingCount--
		if err := d.readRecord(target); err != nil {
			d.remainingCount = 0
			return err
		}
	}
	return nil
}

func (d *Decoder) readRecord(target *record.Batch) error {
	fields := fieldReader{data: d.records.readVarintBytes()}
	timestampDelta, offsetDelta, key := fields.readPrefix()
	value := fields.readVarintBytes()
	headerCount := fields.readVarint(32)
	offset := d.batch.BaseOffset + offsetDelta
	if offset < d.nextOffset || offset >= d.batch.NextOffset ||
		uint64(headerCount) > uint64(fields.countUnreadBytes()) {
		return errMalformedRecord
	}
	var headers []record.Header
	switch {
	case headerCount == 0:
	case offset < d.minOffset:
		skipHeaders(&fields, int(headerCount))
	case int(headerCount) > d.maxHeaderCount:
		return TooManyHeadersError{HeaderCount: int(headerCount), MaxHeaderCount: d.maxHeaderCount}
	case (target.InputHeaderCount()+int(headerCount))*headerStructSize > d.decompressor.maxBytes:
		return TooLargeError{d.decompressor.maxBytes}
	default:
		headers = target.AllocateHeaders(int(headerCount))
		readHeaders(&fields, headers, &d.headerKeys)
	}
	if !fields.isComplete() || d.remainingCount == 0 && !d.records.isComplete() {
		return errMalformedRecord
	}
	d.nextOffset = offset + 1
	timestamp := d.batch.baseTimestamp + timestampDelta
	if d.batch.attributes&logAppendTimeFlag != 0 {
		timestamp = d.batch.MaxTimestamp
	}
	if offset >= d.minOffset {
		target.AddInput(offset, key, value, headers, time.UnixMilli(timestamp))
	}
	return nil
}

// Recycle closes the open batch, and invalidates all records that have been read.
func (d *Decoder) Recycle() {
	d.batch = Batch{}
	d.records = fieldReader{}
	d.remainingCount = 0
	d.buffer = recycleBuffer(d.buffer)
}

func recycleBuffer(buffer []byte) []byte {
	if cap(buffer) > maxReusedBytes {
		return nil
	}
	return buffer[:0]
}
