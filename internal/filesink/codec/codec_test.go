package codec_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/filesink/codec"
)

func forEachCompression(t *testing.T, test func(*testing.T, config.FileCompression)) {
	for _, compression := range []config.FileCompression{config.FileUncompressed, config.FileGzip, config.FileZstd} {
		t.Run(string(compression), func(t *testing.T) { test(t, compression) })
	}
}

func assertValidPrefix(t *testing.T, compression config.FileCompression, data []byte, expected int) {
	t.Helper()
	validSize, totalSize, err := codec.FindValidPrefix(compression, bytes.NewReader(data))
	if err != nil || validSize != int64(expected) || totalSize != int64(len(data)) {
		t.Fatalf("%d of %d bytes are valid, expected %d of %d (%v)", validSize, totalSize, expected, len(data), err)
	}
}

// compressSample returns members of one line each.
func compressSample(compression config.FileCompression) ([]byte, []codec.Boundary) {
	return codec.NewCompressor(compression, 1).Compress([]byte("first line\n\n" + strings.Repeat("abc", 40) + "\nz\n"))
}

func TestFileTruncatedAtAnyByteKeepsItsCompleteMembers(t *testing.T) {
	forEachCompression(t, func(t *testing.T, compression config.FileCompression) {
		data, boundaries := compressSample(compression)
		expected := 0
		for size := range len(data) + 1 {
			if size == boundaries[0].DataEnd {
				expected = size
				boundaries = boundaries[1:]
			}
			assertValidPrefix(t, compression, data[:size], expected)
		}
	})
}

func TestMemberWithAWrongChecksumIsNotValid(t *testing.T) {
	for compression, checksumOffset := range map[config.FileCompression]int{config.FileGzip: 8, config.FileZstd: 4} {
		data, boundaries := compressSample(compression)
		data[boundaries[2].DataEnd-checksumOffset]++
		assertValidPrefix(t, compression, data, boundaries[1].DataEnd)
	}
}

// A long run of one byte becomes run-length blocks in zstd, and the line exceeds both a member and the read buffer.
func TestLongLineIsOneMember(t *testing.T) {
	forEachCompression(t, func(t *testing.T, compression config.FileCompression) {
		lines := fmt.Appendf(nil, "%s\nnext\n", strings.Repeat("a", 3<<20))
		data, boundaries := codec.NewCompressor(compression, 128<<20).Compress(lines)
		assertValidPrefix(t, compression, data, len(data))
		assertValidPrefix(t, compression, data[:len(data)-1], boundaries[0].DataEnd)
		assertValidPrefix(t, compression, data[:boundaries[0].DataEnd-1], 0)
	})
}

func TestReadErrorIsNotTheEndOfTheFile(t *testing.T) {
	forEachCompression(t, func(t *testing.T, compression config.FileCompression) {
		data, _ := compressSample(compression)
		for _, cause := range []error{io.ErrUnexpectedEOF, fmt.Errorf("connection closed: %w", io.EOF)} {
			file := io.MultiReader(bytes.NewReader(data[:len(data)/2]), iotest.ErrReader(cause))
			if _, _, err := codec.FindValidPrefix(compression, file); !errors.Is(err, cause) {
				t.Errorf("actual %v, expected %v", err, cause)
			}
		}
	})
}
