package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"
)

// archiveCodec is a value of file.compression, and the means to read its files.
type archiveCodec struct {
	name, extension string
	newReader       func(io.Reader) (io.ReadCloser, error)
}

func listArchiveCodecs() []archiveCodec {
	return []archiveCodec{
		{"gzip", ".gz", func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }},
		{"zstd", ".zst", func(r io.Reader) (io.ReadCloser, error) {
			decoder, err := zstd.NewReader(r)
			return decoder.IOReadCloser(), err
		}},
	}
}

// archiveSize is the number and total size of an archive's complete files.
type archiveSize struct{ fileCount, byteCount int }

// measureArchive times complete runs from a topic to rolled, compressed files in a local directory.
// The input is 1 GB, so a relay that kept unrolled records in memory would miss the memory target.
func (b *benchmark) measureArchive(ctx context.Context) error {
	w := newDistWorkload("archive")
	w.recordCount = 2_000_000
	columns := []string{w.name, "CPU µs/record", "records/s", "MB/s", "compression ratio", "files", "peak MiB"}
	return b.runScenario(ctx, b.selectClients(w.name, false), w, columns, func(in *input, client string) error {
		expected, err := b.digestTopic(ctx, in.name)
		if err != nil {
			return err
		}
		for _, codec := range listArchiveCodecs() {
			var costs []cost
			var size archiveSize
			for round := range b.runsPerProgram {
				err := runInTemporaryDirectory(func(directory string) error {
					c, err := b.relayToArchive(ctx, in, client, codec, directory)
					costs = append(costs, c)
					if err == nil && round == 0 {
						size, err = codec.verifyArchive(directory, expected)
					}
					return err
				})
				if err != nil {
					return fmt.Errorf("%s: %w", codec.name, err)
				}
			}
			c := summarizeCosts(costs)
			name := fmt.Sprintf("%s-%s/%s", w.name, codec.name, client)
			megabytesPerSecond := c.rate * float64(expected.byteCount) / float64(in.recordCount) / 1e6
			fmt.Printf(
				"| %s | %.2f | %.0f | %.0f | %.1f | %d | %d |\n",
				name,
				c.cpuMicroseconds,
				c.rate,
				megabytesPerSecond,
				float64(expected.byteCount)/float64(size.byteCount),
				size.fileCount,
				c.peakMemory>>20,
			)
			b.checkMemoryTarget(name, c.peakMemory)
		}
		return nil
	})
}

// relayToArchive returns the cost of one run, from startup through its last commit.
func (b *benchmark) relayToArchive(
	ctx context.Context, in *input, client string, codec archiveCodec, directory string,
) (cost, error) {
	const destinations = "{logs: {file: {root: %q, name: '{header.dist}.log', compression: %s, roll_size: 32MiB}}}"
	overrides := newRoutingSettings(fmt.Sprintf(destinations, directory, codec.name), "")
	overrides["stop_at_end"] = "true"
	return measureUntilExit(ctx, b.newRelay(client, overrides), b.newJob(in))
}

// verifyArchive returns an error unless the complete files in directory decompress to lines with the digest expected.
func (c archiveCodec) verifyArchive(directory string, expected lineDigest) (size archiveSize, _ error) {
	paths, err := filepath.Glob(filepath.Join(directory, "[^.]*"+c.extension))
	if err != nil {
		return size, err
	}
	var actual lineDigest
	for _, path := range paths {
		compressed, err := os.ReadFile(path)
		if err != nil {
			return size, err
		}
		size.fileCount++
		size.byteCount += len(compressed)
		reader, err := c.newReader(bytes.NewReader(compressed))
		if err == nil {
			err = errors.Join(actual.addLines(reader), reader.Close())
		}
		if err != nil {
			return size, fmt.Errorf("decompress %s: %w", path, err)
		}
	}
	return size, expected.checkEqual(actual)
}
