package recordbatch

import (
	"io"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// measureOutput returns the decompressed size of data without retaining the output, or errOutputTooLarge if that size
// exceeds maxBytes.
func (d *decompressor) measureOutput(data []byte, codec Codec) (size int, err error) {
	addSize := func(addedSize int, err error) error {
		size += addedSize
		if size > d.maxBytes {
			return errOutputTooLarge
		}
		return err
	}
	addStream := func(stream io.Reader, err error) error {
		if err != nil {
			return err
		}
		count, err := io.Copy(io.Discard, io.LimitReader(stream, int64(d.maxBytes)+1))
		return addSize(int(count), err)
	}
	switch {
	case codec == Snappy:
		err = visitSnappyBlocks(data, func(block []byte) error { return addSize(s2.DecodedLen(block)) })
	case codec == Zstd:
		// A separate decoder, so that the window that streaming needs is released afterwards.
		var stream *zstd.Decoder
		if stream, err = d.newZstdDecoder(); err != nil {
			return 0, err
		}
		defer stream.Close()
		d.input.Reset(data)
		err = addStream(stream, stream.Reset(&d.input))
	case codec == LZ4 && isPlainLZ4Frame(data):
		buffer := make([]byte, readLZ4MaxBlockSize(data))
		err = visitLZ4Blocks(data, func(block []byte, isCompressed bool) error {
			if isCompressed {
				return addSize(lz4.UncompressBlock(block, buffer))
			}
			return addSize(len(block), nil)
		})
	default:
		err = addStream(d.openStream(data, codec))
	}
	return size, err
}
