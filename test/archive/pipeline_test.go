package archive

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/colinmarc/hdfs/v2"
	"github.com/klauspost/compress/zstd"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/s3test"
)

const (
	topic    = "logs"
	bucket   = "archive"
	hdfsRoot = "/logs"
)

// pipeline is a relay from log files to Kafka, and one from Kafka to each archive. Each archive has its own consumer
// group, so that the late commits of one cannot hide an early commit of the other.
type pipeline struct {
	environment
	t                             *testing.T
	logs                          *logWriter
	tailRelay, hdfsRelay, s3Relay *relay
}

// Lines are written throughout, so every fault hits records in flight.
func testPipeline(t *testing.T, e environment) {
	p := startPipeline(t, e)
	p.waitForProgress() // files that are rotated before the first start are not relayed
	p.logs.rotateFiles()
	p.waitForProgress()

	t.Log("killing the relays")
	for _, r := range p.listRelays() {
		r.crash()
	}
	for range 3 { // unread generations are rotated and compressed
		p.logs.rotateFiles()
	}
	for _, r := range p.listRelays() {
		r.start()
	}
	p.waitForProgress()

	t.Log("failing over to the standby NameNode")
	p.logs.rotateFiles()
	kafkatest.RequireNoError(t, p.hdfs.FailOver(t.Context()))
	p.waitForProgress()

	t.Log("killing the stores")
	p.hdfs.Kill()
	p.s3.Kill()
	p.logs.rotateFiles()
	p.tailRelay.crash() // while it follows the rotated files
	p.tailRelay.start()
	kafkatest.RequireNoError(t, p.hdfs.Start(t.Context()))
	p.s3.Restart()
	p.waitForProgress()

	t.Log("verifying the archives")
	p.logs.stop()
	lineCount := p.logs.countLines()
	p.waitForLines("HDFS", p.readHDFSFiles, lineCount)
	p.waitForLines("S3", p.readS3Objects, lineCount)
	polling.WaitUntil(t, "HDFS has no file in progress", func() bool { return !p.hasFileInProgress() })
	for _, r := range p.listRelays() {
		r.waitForReadiness(http.StatusOK)
		r.stopGracefully()
	}
	p.waitForLines("HDFS", p.readHDFSFiles, lineCount) // including the files that were completed last
	p.waitForLines("S3", p.readS3Objects, lineCount)
}

func startPipeline(t *testing.T, e environment) *pipeline {
	t.Helper()
	kafkatest.RequireNoError(t, e.kafka.CreateTopic(t.Context(), topic, 3, nil))
	kafkatest.RequireNoError(t, e.hdfs.CreateDirectory(hdfsRoot))
	e.s3.CreateBucket(bucket)
	p := &pipeline{environment: e, t: t, logs: startLogWriter(t)}
	p.tailRelay = startRelay(t, e.binary, "tail", nil, map[string]string{
		"source.files.paths":         filepath.Join(p.logs.directory, "*.log"),
		"source.files.position_file": filepath.Join(t.TempDir(), "positions.json"),
		"destination.brokers":        e.kafka.Address,
		"destination.topic":          topic,
	})
	p.hdfsRelay = p.startArchiveRelay("hdfs", e.hdfs.Variables,
		fmt.Sprintf("root: 'hdfs://%s%s', compression: gzip", kafkatest.HDFSNameservice, hdfsRoot))
	p.s3Relay = p.startArchiveRelay("s3", s3test.ListVariables(e.s3.Endpoint),
		fmt.Sprintf("root: 's3://%s/logs', compression: zstd, endpoint: %q, spool_directory: %q",
			bucket, e.s3.Endpoint, t.TempDir()))
	return p
}

func (p *pipeline) startArchiveRelay(name string, variables map[string]string, fileSettings string) *relay {
	return startRelay(p.t, p.binary, name, variables, map[string]string{
		"source.brokers":     p.kafka.Address,
		"source.topics":      topic,
		"source.group":       name,
		"source.instance_id": name, // a restarted relay does not wait for the session timeout
		"destinations": fmt.Sprintf(
			"{archive: {file: {name: '{time:%%Y-%%m-%%d}/{partition}.log', roll_interval: 3s, %s}}}", fileSettings),
	})
}

func (p *pipeline) listRelays() []*relay { return []*relay{p.tailRelay, p.hdfsRelay, p.s3Relay} }

// waitForProgress waits until the topic has grown, and both archive relays have committed some of the growth.
func (p *pipeline) waitForProgress() {
	p.t.Helper()
	ctx := p.t.Context()
	recordCount, err := p.kafka.SumEndOffsets(ctx, topic)
	kafkatest.RequireNoError(p.t, err)
	for _, r := range []*relay{p.hdfsRelay, p.s3Relay} {
		polling.WaitUntil(p.t, "the "+r.name+" relay has committed new records", func() bool {
			p.tailRelay.requireRunning()
			r.requireRunning()
			committed, err := p.kafka.FetchCommittedOffsets(ctx, r.name, topic)
			return err == nil && committed.Sum() > int64(recordCount)
		})
	}
}

// walkHDFS calls visit for each file of the archive. A file in progress can disappear meanwhile.
func (p *pipeline) walkHDFS(visit func(client *hdfs.Client, name string, isHidden bool) error) {
	p.t.Helper()
	client, err := p.hdfs.Connect()
	kafkatest.RequireNoError(p.t, err)
	defer func() { _ = client.Close() }()
	kafkatest.RequireNoError(p.t, client.Walk(hdfsRoot, func(name string, info fs.FileInfo, err error) error {
		isHidden := strings.Contains(name, "/.") || strings.Contains(name, "/_") // from Hadoop's input formats
		switch {
		case isHidden && errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil || info.IsDir():
			return err
		default:
			return visit(client, name, isHidden)
		}
	}))
}

func (p *pipeline) readHDFSFiles() map[string][]byte {
	files := make(map[string][]byte)
	p.walkHDFS(func(client *hdfs.Client, name string, isHidden bool) (err error) {
		if !isHidden {
			files[name], err = client.ReadFile(name)
		}
		return err
	})
	return files
}

func (p *pipeline) readS3Objects() map[string][]byte { return p.s3.ReadObjects(bucket) }

func (p *pipeline) hasFileInProgress() (isFound bool) {
	p.walkHDFS(func(_ *hdfs.Client, name string, isHidden bool) error {
		isFound = isFound || isHidden && path.Base(name) != "lock"
		return nil
	})
	return isFound
}

// waitForLines waits until the complete files of an archive have all lineCount lines. It fails the test at once if a
// file does not decompress, or has anything but whole lines of the log files.
func (p *pipeline) waitForLines(archiveName string, readFiles func() map[string][]byte, lineCount int) {
	p.t.Helper()
	isVerified := make(map[string]bool)
	isFound := make(map[int]bool)
	totalCount := 0
	defer func() {
		p.t.Logf("%s: %d of %d lines and %d duplicates in %d files",
			archiveName, len(isFound), lineCount, totalCount-len(isFound), len(isVerified))
		for number := range lineCount {
			if !isFound[number] {
				p.t.Logf("the first missing line is number %d", number)
				break
			}
		}
	}()
	polling.WaitUntil(p.t, archiveName+" has every line", func() bool {
		for name, content := range readFiles() {
			if isVerified[name] {
				continue
			}
			isVerified[name] = true
			numbers, err := parseArchiveFile(name, content, lineCount)
			if err != nil {
				p.t.Fatalf("%s: %s: %v", archiveName, name, err)
			}
			totalCount += len(numbers)
			for _, number := range numbers {
				isFound[number] = true
			}
		}
		return len(isFound) == lineCount
	})
}

// parseArchiveFile returns the numbers of a file's lines, which must be less than lineCount.
func parseArchiveFile(name string, content []byte, lineCount int) (numbers []int, _ error) {
	text, err := decompressFile(name, content)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(text)) {
		numberText, _, _ := strings.Cut(line, " ")
		number, _ := strconv.Atoi(numberText)
		if number >= lineCount || line != formatLine(number)+"\n" {
			return nil, fmt.Errorf("unexpected line %q", line)
		}
		numbers = append(numbers, number)
	}
	return numbers, nil
}

func decompressFile(name string, content []byte) ([]byte, error) {
	switch path.Ext(name) {
	case ".gz":
		reader, err := gzip.NewReader(bytes.NewReader(content))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(reader)
	case ".zst":
		return zstd.DecodeTo(nil, content)
	default:
		return nil, errors.New("the name has neither .gz nor .zst as its extension")
	}
}
