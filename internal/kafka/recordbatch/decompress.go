package recordbatch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// TooLargeError reports a batch that decompresses to more than MaxBytes, or whose headers take more in memory.
type TooLargeError struct{ MaxBytes int }

func (e TooLargeError) Error() string {
	return fmt.Sprintf("it decompresses to more than %s; raise memory_limit, half of which one batch may take",
		humanize.IBytes(uint64(e.MaxBytes)))
}

// decompressor keeps the state of each codec between batches.
type decompressor struct {
	maxBytes int          // of one batch
	input    bytes.Reader // of gzip and lz4
	gzip     gzip.Reader
	lz4      *lz4.Reader   // nil until it is needed
	zstd     *zstd.Decoder // nil until it is needed
}

// appendDecompressed fails if the output exceeds maxBytes.
//
// Growing out step by step allocates several times its final size. So a batch whose output exceeds a fraction of
// maxBytes is measured first, and is then either rejected or decompressed again into a buffer of that size.
func (d *decompressor) appendDecompressed(out, data []byte, codec Codec) ([]byte, error) {
	const unmeasuredFraction = 16
	const spareCapacity = 64 // for the end of a stream, and for zstd's copies in blocks of 16 bytes
	if codec < Gzip || codec > Zstd {
		return nil, fmt.Errorf("it has the unknown compression %s", codec)
	}
	defer d.input.Reset(nil) // so that it does not retain data
	extended, err := d.appendOutput(out, data, codec, len(out)+d.maxBytes/unmeasuredFraction)
	if errors.Is(err, errOutputTooLarge) {
		var size int
		if size, err = d.measureOutput(data, codec); err == nil {
			maxLength := len(out) + size + spareCapacity
			extended, err = d.appendOutput(reserve(out, size+spareCapacity, maxLength), data, codec, maxLength)
		}
	}
	switch {
	case errors.Is(err, errOutputTooLarge), errors.Is(err, zstd.ErrDecoderSizeExceeded),
		len(extended)-len(out) > d.maxBytes:
		return nil, TooLargeError{d.maxBytes}
	case err != nil:
		return nil, fmt.Errorf("its %s data is malformed: %w", codec, err)
	}
	return extended, nil
}

var errOutputTooLarge = errors.New("the output is too large")

// appendOutput returns errOutputTooLarge instead of growing out far beyond maxLength.
func (d *decompressor) appendOutput(out, data []byte, codec Codec, maxLength int) ([]byte, error) {
	switch {
	case codec == Snappy:
		return appendSnappy(out, data, maxLength)
	case codec == Zstd:
		return d.appendZstd(out, data, maxLength)
	case codec == LZ4 && isPlainLZ4Frame(data):
		return appendFromPlainLZ4Frame(out, data, maxLength)
	}
	stream, err := d.openStream(data, codec)
	if err != nil {
		return nil, err
	}
	return appendStream(out, stream, maxLength)
}

// reserve makes capacity for byteCount more bytes, up to a length of maxLength.
// It doubles out, so that a large batch is copied few times.
func reserve(out []byte, byteCount, maxLength int) []byte {
	byteCount = min(byteCount, maxLength-len(out))
	if cap(out)-len(out) >= byteCount {
		return out
	}
	return slices.Grow(out, min(byteCount+len(out), maxLength-len(out)))
}

// openStream takes Gzip or LZ4.
func (d *decompressor) openStream(data []byte, codec Codec) (io.Reader, error) {
	d.input.Reset(data)
	if codec == Gzip {
		return &d.gzip, d.gzip.Reset(&d.input)
	}
	if d.lz4 == nil {
		d.lz4 = lz4.NewReader(nil)
	}
	d.lz4.Reset(&d.input)
	return d.lz4, nil
}

func appendStream(out []byte, stream io.Reader, maxLength int) ([]byte, error) {
	for len(out) < maxLength {
		out = reserve(out, blockSize, maxLength)
		count, err := stream.Read(out[len(out):cap(out)])
		out = out[:len(out)+count]
		if errors.Is(err, io.EOF) {
			return out, nil
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, errOutputTooLarge
}

func (d *decompressor) newZstdDecoder() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(uint64(d.maxBytes)),
		zstd.WithDecodeAllCapLimit(true))
}

// appendZstd retries with more capacity, since a frame need not state its decompressed size.
func (d *decompressor) appendZstd(out, data []byte, maxLength int) (_ []byte, err error) {
	const assumedRatio = 4
	var header zstd.Header
	if err := header.Decode(data); err != nil {
		return nil, err
	}
	if max(header.FrameContentSize, header.WindowSize) > uint64(d.maxBytes) {
		return nil, zstd.ErrDecoderSizeExceeded // it needs no measurement
	}
	if d.zstd == nil {
		if d.zstd, err = d.newZstdDecoder(); err != nil {
			return nil, err
		}
	}
	for size := cmp.Or(int(header.FrameContentSize), assumedRatio*len(data)); ; size = 2 * (cap(out) - len(out)) {
		out = reserve(out, size, maxLength)
		extended, err := d.zstd.DecodeAll(data, out)
		switch {
		case !errors.Is(err, zstd.ErrDecoderSizeExceeded):
			return extended, err
		case cap(out) >= maxLength:
			return nil, errOutputTooLarge
		}
	}
}

// visitSnappyBlocks reads a raw block, or the xerial framing that Kafka's Java client writes.
func visitSnappyBlocks(data []byte, visit func(block []byte) error) (err error) {
	const xerialMagic, xerialHeaderSize = "\x82SNAPPY\x00", 16
	if len(data) < xerialHeaderSize || string(data[:len(xerialMagic)]) != xerialMagic {
		return visit(data)
	}
	for blocks := (fieldReader{data: data[xerialHeaderSize:]}); blocks.countUnreadBytes() > 0 && err == nil; {
		err = visit(blocks.readBytes(blocks.readFixedInt(4)))
	}
	return err
}

func appendSnappy(out, data []byte, maxLength int) ([]byte, error) {
	err := visitSnappyBlocks(data, func(block []byte) (err error) {
		out, err = appendSnappyBlock(out, block, maxLength)
		return err
	})
	return out, err
}

func appendSnappyBlock(out, block []byte, maxLength int) ([]byte, error) {
	size, err := s2.DecodedLen(block)
	if err != nil {
		return nil, err
	}
	if len(out)+size > maxLength {
		return nil, errOutputTooLarge
	}
	out = reserve(out, size, maxLength)
	_, err = s2.Decode(out[len(out):len(out)+size], block)
	return out[:len(out)+size], err
}
