package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// measureFiles compares the throughput of a file destination with that of a re-encoding copy and of the disk.
func (b *benchmark) measureFiles(ctx context.Context) error {
	w := newDistWorkload("files")
	columns := []string{w.name, "MB/s", "copy MB/s", "disk MB/s", "share of the lower"}
	return b.runScenario(ctx, b.selectClients(w.name, false), w, columns, func(in *input, client string) error {
		expected, err := b.digestTopic(ctx, in.name)
		if err != nil {
			return err
		}
		var fileRates, copyRates, diskRates, ratios []float64
		for round := range b.runsPerProgram {
			copyCost, err := b.measureCost(ctx, in, b.newRelay(client, nil), runOptions{verifiesOutput: round == 0})
			if err != nil {
				return err
			}
			diskRate, diskErr := measureWriteRate(expected.byteCount, expected.writeBaselineFile, nil)
			relayToFiles := func(directory string) error { return b.relayToFiles(ctx, in, client, directory) }
			fileRate, err := measureWriteRate(expected.byteCount, relayToFiles, expected.verifyFiles)
			if err := errors.Join(diskErr, err); err != nil {
				return err
			}
			copyRate := copyCost.rate * float64(expected.byteCount) / float64(in.recordCount) / 1e6
			fileRates = append(fileRates, fileRate)
			copyRates = append(copyRates, copyRate)
			diskRates = append(diskRates, diskRate)
			ratios = append(ratios, fileRate/min(copyRate, diskRate))
		}
		ratio := computeMedian(ratios)
		fmt.Printf("| %s | %.0f | %.0f | %.0f | %.2f |\n",
			client, computeMedian(fileRates), computeMedian(copyRates), computeMedian(diskRates), ratio)
		b.checkTarget(ratio >= 0.5, "files/%s reaches %.2f of the disk's or a copy's rate, not 0.5", client, ratio)
		return nil
	})
}

// measureWriteRate returns the MB/s at which write puts byteCount bytes into a new directory.
// verify, if not nil, runs after the measurement.
func measureWriteRate(byteCount int, write, verify func(directory string) error) (rate float64, err error) {
	err = runInTemporaryDirectory(func(directory string) error {
		startTime := time.Now()
		err := write(directory)
		rate = float64(byteCount) / 1e6 / time.Since(startTime).Seconds()
		if err != nil || verify == nil {
			return err
		}
		return verify(directory)
	})
	return rate, err
}

// relayToFiles runs the relay from startup through its last commit.
func (b *benchmark) relayToFiles(ctx context.Context, in *input, client, directory string) error {
	overrides := newRoutingSettings(fmt.Sprintf("{logs: {file: {root: %q, name: '{header.dist}.log'}}}", directory), "")
	overrides["stop_at_end"] = "true"
	process, err := b.newRelay(client, overrides).start(b.newJob(in))
	if err != nil {
		return err
	}
	defer process.Kill()
	return waitForSuccess(ctx, process)
}

// lineDigest is the total size of a set of lines, and an order-independent checksum of them.
type lineDigest struct {
	byteCount int
	checksum  uint32
}

func (d *lineDigest) addLine(line []byte) {
	d.byteCount += len(line) + 1
	d.checksum += crc32.ChecksumIEEE(line)
}

func (d *lineDigest) addLines(reader io.Reader) error {
	lines := bufio.NewScanner(reader)
	for lines.Scan() {
		d.addLine(lines.Bytes())
	}
	return lines.Err()
}

func (d *lineDigest) checkEqual(actual lineDigest) error {
	if actual != *d {
		return fmt.Errorf("the files do not contain each value exactly once: digest %+v, expected %+v", actual, *d)
	}
	return nil
}

// digestTopic returns the digest of the values in a source topic.
func (b *benchmark) digestTopic(ctx context.Context, topic string) (digest lineDigest, err error) {
	err = b.source.ConsumeRecords(ctx, topic, func(record *kgo.Record) { digest.addLine(record.Value) })
	return digest, err
}

// writeBaselineFile writes d.byteCount bytes, with an fsync every 16 MiB. The relay syncs at least that often.
func (d *lineDigest) writeBaselineFile(directory string) error {
	file, err := os.Create(filepath.Join(directory, "plain"))
	chunk := bytes.Repeat([]byte("01234567"), 2<<20)
	for remaining := d.byteCount; err == nil && remaining > 0; remaining -= len(chunk) {
		if _, err = file.Write(chunk[:min(remaining, len(chunk))]); err == nil {
			err = file.Sync()
		}
	}
	return errors.Join(err, file.Close())
}

// verifyFiles returns an error unless the lines of the .log files in directory have the digest d.
func (d *lineDigest) verifyFiles(directory string) error {
	var actual lineDigest
	paths, err := filepath.Glob(filepath.Join(directory, "*.log"))
	for _, path := range paths {
		file, openErr := os.Open(path)
		err = errors.Join(err, openErr, actual.addLines(file), file.Close())
	}
	return errors.Join(err, d.checkEqual(actual))
}
