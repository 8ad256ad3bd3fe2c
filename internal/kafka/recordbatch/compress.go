package recordbatch

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// blockSize is the input size of one snappy or LZ4 block. Compression is the largest CPU cost of encoding, and
// both codecs are 10% to 33% faster on blocks of this size than on a whole batch, for about 6% more output.
// Kafka's Java client uses blocks of this size or smaller.
const blockSize = 64 << 10

// compressor keeps the state of each codec between batches. Each pointer is nil until it is needed.
type compressor struct {
	gzip       *gzip.Writer
	gzipOutput bytes.Buffer
	lz4        *lz4.Compressor
	zstd       *zstd.Encoder
}

// appendCompressed cannot fail, since the options are valid and the output is in memory.
// It omits the codecs' optional checksums, because the batch has its own.
func (c *compressor) appendCompressed(out, data []byte, codec Codec) []byte {
	switch codec {
	case Gzip:
		return c.appendGzip(out, data)
	case LZ4:
		if c.lz4 == nil {
			c.lz4 = new(lz4.Compressor)
		}
		return appendLZ4Frame(out, data, c.lz4)
	case Zstd:
		if c.zstd == nil {
			c.zstd, _ = zstd.NewWriter(nil,
				zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(blockSize), zstd.WithEncoderCRC(false))
		}
		return c.zstd.EncodeAll(data, out)
	case Snappy:
		return appendSnappyBlocks(out, data)
	default:
		return append(out, data...)
	}
}

func (c *compressor) appendGzip(out, data []byte) []byte {
	if c.gzip == nil {
		c.gzip = gzip.NewWriter(nil)
	}
	c.gzipOutput = *bytes.NewBuffer(out)
	c.gzip.Reset(&c.gzipOutput)
	_, _ = c.gzip.Write(data)
	_ = c.gzip.Close()
	out = c.gzipOutput.Bytes()
	c.gzipOutput = bytes.Buffer{} // so that it does not retain out
	return out
}

// appendSnappyBlocks concatenates several snappy blocks into one. That is valid because a block is
// a length followed by elements, and an element refers only to earlier output.
func appendSnappyBlocks(out, data []byte) []byte {
	out = binary.AppendUvarint(out, uint64(len(data)))
	for chunk := range slices.Chunk(data, blockSize) {
		out = reserve(out, s2.MaxEncodedLen(len(chunk)), math.MaxInt)
		block := s2.EncodeSnappy(out[len(out):], chunk)
		_, lengthSize := binary.Uvarint(block)
		out = append(out, block[lengthSize:]...)
	}
	return out
}
