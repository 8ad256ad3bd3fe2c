package codec

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/kafkarelay/kafka-relay/config"
)

// FindValidPrefix returns the size of the complete, intact members at the start of file, and the size of file.
// It fails only if reading fails.
func FindValidPrefix(compression config.FileCompression, file io.Reader) (validSize, totalSize int64, _ error) {
	source := &countingReader{reader: file}
	input := bufio.NewReaderSize(source, 64<<10)
	skipMember := skipLine
	switch compression {
	case config.FileGzip:
		skipMember = new(gzipScanner).skipMember
	case config.FileZstd:
		decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return 0, 0, err
		}
		defer decoder.Close()
		skipMember = (&zstdScanner{decoder: decoder}).skipFrame
	case config.FileUncompressed:
	}
	for skipMember(input) == nil {
		validSize = source.byteCount - int64(input.Buffered())
	}
	_, _ = io.Copy(io.Discard, input) // source records the error
	return validSize, source.byteCount, source.err
}

// countingReader records a read error, which must not be mistaken for a truncated member.
type countingReader struct {
	reader    io.Reader
	byteCount int64
	err       error
}

func (r *countingReader) Read(buffer []byte) (int, error) {
	count, err := r.reader.Read(buffer)
	r.byteCount += int64(count)
	if err != nil && err != io.EOF { // a wrapped EOF is that of a connection, not of the file
		r.err = err
	}
	return count, err
}

func skipLine(input *bufio.Reader) error {
	for {
		if _, err := input.ReadSlice('\n'); !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

type gzipScanner struct{ reader gzip.Reader }

// skipMember relies on input being an io.ByteReader, from which the decompressor reads nothing beyond the member.
func (s *gzipScanner) skipMember(input *bufio.Reader) error {
	if err := s.reader.Reset(input); err != nil {
		return err
	}
	s.reader.Multistream(false)
	_, err := io.Copy(io.Discard, &s.reader)
	return err
}

// maxZstdWindow keeps a corrupt frame header from causing a large allocation.
const maxZstdWindow = 8 * maxMemberBytes

type zstdScanner struct {
	decoder *zstd.Decoder
	frame   bytes.Buffer
}

func (s *zstdScanner) skipFrame(input *bufio.Reader) error {
	if err := s.readFrame(input); err != nil {
		return err
	}
	if err := s.decoder.Reset(bytes.NewReader(s.frame.Bytes())); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, s.decoder)
	return err
}

// readFrame follows the block headers of RFC 8878, because the decoder does not report where a frame ends.
func (s *zstdScanner) readFrame(input *bufio.Reader) error {
	const blockHeaderBytes, checksumBytes, runLengthBlock = 3, 4, 1
	var header zstd.Header
	prefix, _ := input.Peek(zstd.HeaderMaxSize) // Decode rejects a prefix that is too short
	if err := header.Decode(prefix); err != nil {
		return err
	}
	if !header.HasCheckSum {
		return errors.New("the frame has no checksum")
	}
	s.frame.Reset()
	_, err := io.CopyN(&s.frame, input, int64(header.HeaderSize))
	for isLastBlock := false; err == nil && !isLastBlock; {
		if prefix, err = input.Peek(blockHeaderBytes); err != nil {
			return err
		}
		fields := int64(prefix[0]) | int64(prefix[1])<<8 | int64(prefix[2])<<16
		isLastBlock = fields&1 == 1
		contentBytes := fields >> 3
		if fields>>1&3 == runLengthBlock {
			contentBytes = 1
		}
		_, err = io.CopyN(&s.frame, input, blockHeaderBytes+contentBytes)
	}
	if err == nil {
		_, err = io.CopyN(&s.frame, input, checksumBytes)
	}
	return err
}
