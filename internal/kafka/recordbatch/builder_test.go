package recordbatch_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
)

// The tests build their input with kmsg and the codec libraries, and share no code or constant with the package.
const (
	logAppendTimeFlag = 0x08
	transactionalFlag = 0x10
	controlFlag       = 0x20
	deleteHorizonFlag = 0x40

	lengthIndex = 8
	lengthEnd   = 12
	magicIndex  = 16
	headerSize  = 61
)

// compression is one way in which producers write a codec.
type compression struct {
	name     string
	codec    recordbatch.Codec
	compress func(data []byte) []byte
}

func noCompression() compression { return compression{"none", recordbatch.None, bytes.Clone} }

// listCompressions begins with one compression for each codec, at the codec's index.
func listCompressions() []compression {
	zstdWriter := requireValue(zstd.NewWriter(nil,
		zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(64<<10)))
	return []compression{
		noCompression(),
		{"gzip", recordbatch.Gzip, newStreamCompressor(requireValue(gzip.NewWriterLevel(nil, gzip.BestSpeed)))},
		{"snappy", recordbatch.Snappy, func(data []byte) []byte { return snappy.Encode(nil, data) }},
		{"lz4", recordbatch.LZ4, newLZ4Compressor(lz4.ChecksumOption(false))},
		{"zstd", recordbatch.Zstd, func(data []byte) []byte { return zstdWriter.EncodeAll(data, nil) }},
		{"snappy_xerial", recordbatch.Snappy, compressXerial},
		{"lz4_content_checksum", recordbatch.LZ4, newLZ4Compressor(lz4.ChecksumOption(true))},
		{"lz4_256KiB_blocks", recordbatch.LZ4, newLZ4Compressor(lz4.BlockSizeOption(lz4.Block256Kb))},
		{"lz4_block_checksums", recordbatch.LZ4, newLZ4Compressor(lz4.BlockChecksumOption(true))},
		{"lz4_content_size", recordbatch.LZ4, func(data []byte) []byte {
			return newLZ4Compressor(lz4.SizeOption(uint64(len(data))))(data)
		}},
		{"zstd_without_content_size", recordbatch.Zstd, func(data []byte) []byte {
			var output bytes.Buffer
			zstdWriter.Reset(&output)
			requireValue(zstdWriter.Write(data))
			requireNoError(zstdWriter.Flush()) // writes the frame header before the size is known
			requireNoError(zstdWriter.Close())
			return output.Bytes()
		}},
	}
}

func requireNoError(err error) {
	if err != nil {
		panic(err)
	}
}

func requireValue[T any](value T, err error) T {
	requireNoError(err)
	return value
}

type streamWriter interface {
	io.WriteCloser
	Reset(io.Writer)
}

func newStreamCompressor(writer streamWriter) func([]byte) []byte {
	return func(data []byte) []byte {
		var output bytes.Buffer
		writer.Reset(&output)
		requireValue(writer.Write(data))
		requireNoError(writer.Close())
		return output.Bytes()
	}
}

func newLZ4Compressor(option lz4.Option) func([]byte) []byte {
	writer := lz4.NewWriter(nil)
	requireNoError(writer.Apply(lz4.BlockSizeOption(lz4.Block64Kb), option))
	return newStreamCompressor(writer)
}

func compressXerial(data []byte) []byte {
	output := []byte("\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01")
	for chunk := range slices.Chunk(data, 32<<10) {
		block := snappy.Encode(nil, chunk)
		output = append(binary.BigEndian.AppendUint32(output, uint32(len(block))), block...)
	}
	return output
}

// buildBatch completes header with the magic, the codec, the record count, the length and the checksum.
func buildBatch(header kmsg.RecordBatch, records []kmsg.Record, format compression) []byte {
	var body []byte
	for _, source := range records {
		fields := source.AppendTo(nil)[1:] // without the length, which is 0 so far
		body = append(binary.AppendVarint(body, int64(len(fields))), fields...)
	}
	header.Magic = 2
	header.NumRecords = int32(len(records))
	if len(records) > 0 {
		header.Attributes |= int16(format.codec)
		header.Records = format.compress(body)
	}
	return completeEntry(header.AppendTo(nil))
}

// buildDenseBatch returns a batch whose records have consecutive offsets.
func buildDenseBatch(baseOffset int64, records []kmsg.Record, format compression) []byte {
	for index := range records {
		records[index].OffsetDelta = int32(index)
	}
	header := kmsg.RecordBatch{
		FirstOffset:     baseOffset,
		LastOffsetDelta: int32(len(records) - 1),
		FirstTimestamp:  firstTimestamp,
	}
	return buildBatch(header, records, format)
}

func buildLegacyMessage(message kmsg.MessageV1) []byte {
	if message.Magic == 1 {
		return completeEntry(message.AppendTo(nil))
	}
	old := kmsg.MessageV0{
		Offset:     message.Offset,
		Attributes: message.Attributes,
		Key:        message.Key,
		Value:      message.Value,
	}
	return completeEntry(old.AppendTo(nil))
}

// completeEntry sets the length and the checksum of a batch or a message.
func completeEntry(entry []byte) []byte {
	binary.BigEndian.PutUint32(entry[lengthIndex:], uint32(len(entry)-lengthEnd))
	switch {
	case len(entry) > magicIndex && entry[magicIndex] < 2:
		binary.BigEndian.PutUint32(entry[12:], crc32.ChecksumIEEE(entry[magicIndex:]))
	case len(entry) >= headerSize:
		binary.BigEndian.PutUint32(entry[17:], crc32.Checksum(entry[21:], crc32.MakeTable(crc32.Castagnoli)))
	}
	return entry
}

// splitEntries returns the complete batches and messages of data.
func splitEntries(data []byte) (entries [][]byte) {
	for len(data) >= lengthEnd {
		size := lengthEnd + int(binary.BigEndian.Uint32(data[lengthIndex:]))
		if size > len(data) {
			break
		}
		entries = append(entries, data[:size])
		data = data[size:]
	}
	return entries
}
