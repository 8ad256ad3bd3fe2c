package recordbatch

import (
	"encoding/binary"
	"io"
	"math"
	"slices"

	"github.com/pierrec/lz4/v4"
)

// This file reads and writes the usual kind of LZ4 frame directly in the output buffer.
// The library's Reader and Writer add a copy, and the Reader verifies checksums that the batch's own makes redundant.

const (
	lz4Magic = "\x04\x22\x4d\x18"
	// The frame descriptor follows the magic: the flags, the maximum block size and a checksum of both.
	lz4FlagsIndex     = 4
	lz4BlockSizeIndex = 5
	lz4HeaderSize     = 7

	lz4PlainFlags          = 0x60 // version 1, with independent blocks and no optional fields
	lz4ContentChecksumFlag = 0x04

	lz4BlockHeaderSize  = 4 // a block's size, or 0 after the last block
	lz4UncompressedFlag = 1 << 31
)

// isPlainLZ4Frame ignores the descriptor's checksum, which Kafka computes incorrectly in message format 0.
func isPlainLZ4Frame(frame []byte) bool {
	return len(frame) >= lz4HeaderSize && string(frame[:len(lz4Magic)]) == lz4Magic &&
		frame[lz4FlagsIndex]&^lz4ContentChecksumFlag == lz4PlainFlags &&
		frame[lz4BlockSizeIndex]&^0x30 == 0x40 // 64 KiB to 4 MiB, and no reserved bit
}

func readLZ4MaxBlockSize(frame []byte) int { return 1 << (8 + 2*(frame[lz4BlockSizeIndex]>>4)) }

// visitLZ4Blocks reads a frame that satisfies isPlainLZ4Frame.
func visitLZ4Blocks(frame []byte, visit func(block []byte, isCompressed bool) error) error {
	trailerSize := int(frame[lz4FlagsIndex] & lz4ContentChecksumFlag) // the flag's value is also the checksum's size
	for rest := frame[lz4HeaderSize:]; len(rest) >= lz4BlockHeaderSize; {
		header := binary.LittleEndian.Uint32(rest)
		size := int(header &^ lz4UncompressedFlag)
		rest = rest[lz4BlockHeaderSize:]
		switch {
		case header == 0 && len(rest) == trailerSize:
			return nil
		case header == 0, size > min(len(rest), readLZ4MaxBlockSize(frame)):
			return lz4.ErrInvalidFrame
		}
		if err := visit(rest[:size], header&lz4UncompressedFlag == 0); err != nil {
			return err
		}
		rest = rest[size:]
	}
	return io.ErrUnexpectedEOF
}

// appendFromPlainLZ4Frame decompresses a frame that satisfies isPlainLZ4Frame.
func appendFromPlainLZ4Frame(out, frame []byte, maxLength int) ([]byte, error) {
	err := visitLZ4Blocks(frame, func(block []byte, isCompressed bool) (err error) {
		switch {
		case isCompressed:
			out, err = appendFromLZ4Block(out, block, readLZ4MaxBlockSize(frame), maxLength)
		case len(out)+len(block) > maxLength:
			err = errOutputTooLarge
		default:
			out = append(reserve(out, len(block), maxLength), block...)
		}
		return err
	})
	return out, err
}

// appendFromLZ4Block retries with more capacity, since a block does not state its decompressed size.
// Reserving maxBlockSize would take 4 MiB even for the small batches of some producers.
func appendFromLZ4Block(out, block []byte, maxBlockSize, maxLength int) ([]byte, error) {
	const growthFactor = 4
	for capacity := len(block); ; {
		out = reserve(out, min(growthFactor*capacity, maxBlockSize), maxLength)
		capacity = min(cap(out)-len(out), maxBlockSize)
		size, err := lz4.UncompressBlock(block, out[len(out):len(out)+capacity])
		switch {
		case err == nil:
			return out[:len(out)+size], nil
		case capacity == maxBlockSize:
			return nil, err
		case cap(out) >= maxLength:
			return nil, errOutputTooLarge
		}
	}
}

// appendLZ4Frame compresses data.
func appendLZ4Frame(out, data []byte, compressor *lz4.Compressor) []byte {
	const descriptor = "\x60\x40\x82" // lz4PlainFlags, blocks of 64 KiB, and the checksum
	out = append(out, lz4Magic+descriptor...)
	for chunk := range slices.Chunk(data, blockSize) {
		maxSize := lz4.CompressBlockBound(len(chunk))
		out = reserve(out, lz4BlockHeaderSize+maxSize, math.MaxInt)
		block := out[len(out):cap(out)][lz4BlockHeaderSize:]
		size, _ := compressor.CompressBlock(chunk, block) // cannot fail with maxSize bytes
		header := uint32(size)
		if size >= len(chunk) {
			size = copy(block, chunk)
			header = uint32(size) | lz4UncompressedFlag
		}
		out = binary.LittleEndian.AppendUint32(out, header)
		out = out[:len(out)+size]
	}
	return binary.LittleEndian.AppendUint32(out, 0)
}
