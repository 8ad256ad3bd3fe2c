// Package codec compresses lines into members, and finds the last complete member of a file. A member is a gzip member,
// a zstd frame or a run of uncompressed lines, so any sequence of members is a valid file.
package codec

import (
	"bytes"
	"runtime"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/parallel"
)

const (
	// maxMemberBytes is the uncompressed size of a member. A larger one would barely improve the compression ratio.
	maxMemberBytes = 1 << 20
	// maxEncoders bounds the memory of one Compressor, since each encoder retains a few MiB.
	maxEncoders = 4
)

// FormatExtension returns the file name extension of compression, which is empty for uncompressed files.
func FormatExtension(compression config.FileCompression) string {
	switch compression {
	case config.FileGzip:
		return ".gz"
	case config.FileZstd:
		return ".zst"
	case config.FileUncompressed:
	}
	return ""
}

// Boundary is the end of a member, as an offset in the lines and in the compressed data.
type Boundary struct{ LinesEnd, DataEnd int }

// Compressor is safe for concurrent use.
type Compressor struct {
	compression config.FileCompression
	memberBytes int
	encoders    chan *encoder
}

// NewCompressor returns a Compressor whose members are small enough for files of rollSize bytes.
func NewCompressor(compression config.FileCompression, rollSize int) *Compressor {
	c := &Compressor{
		compression: compression, memberBytes: min(maxMemberBytes, rollSize),
		encoders: make(chan *encoder, min(runtime.GOMAXPROCS(0), maxEncoders)),
	}
	for range cap(c.encoders) {
		c.encoders <- new(encoder)
	}
	return c
}

// Compress returns the concatenated members of lines, which must end with a newline. data may alias lines.
func (c *Compressor) Compress(lines []byte) (data []byte, boundaries []Boundary) {
	var inputs [][]byte
	for start := 0; start < len(lines); {
		end := min(start+c.memberBytes, len(lines))
		end += bytes.IndexByte(lines[end-1:], '\n')
		inputs = append(inputs, lines[start:end])
		boundaries = append(boundaries, Boundary{LinesEnd: end, DataEnd: end})
		start = end
	}
	if c.compression == config.FileUncompressed {
		return lines, boundaries
	}
	members := parallel.MapLimited(inputs, cap(c.encoders), c.compressMember)
	dataEnd := 0
	for i, member := range members {
		dataEnd += len(member)
		boundaries[i].DataEnd = dataEnd
	}
	return bytes.Join(members, nil), boundaries
}

func (c *Compressor) compressMember(lines []byte) []byte {
	e := <-c.encoders
	defer func() { c.encoders <- e }()
	if c.compression == config.FileZstd {
		return bytes.Clone(e.encodeZstd(lines))
	}
	return bytes.Clone(e.encodeGzip(lines))
}

// encoder creates its state on first use. Its results are valid until the next call.
type encoder struct {
	gzip   *gzip.Writer
	zstd   *zstd.Encoder
	output []byte
}

func (e *encoder) encodeZstd(lines []byte) []byte {
	if e.zstd == nil { // NewWriter fails only for invalid options
		e.zstd, _ = zstd.NewWriter(nil,
			zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(maxMemberBytes), zstd.WithLowerEncoderMem(true))
	}
	e.output = e.zstd.EncodeAll(lines, e.output[:0])
	return e.output
}

func (e *encoder) encodeGzip(lines []byte) []byte {
	if e.gzip == nil {
		e.gzip = gzip.NewWriter(nil)
	}
	output := bytes.NewBuffer(e.output[:0])
	e.gzip.Reset(output)
	_, _ = e.gzip.Write(lines) // a bytes.Buffer never fails
	_ = e.gzip.Close()
	e.output = output.Bytes()
	return e.output
}
