package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/bench/peers"
	"github.com/kafkarelay/kafka-relay/internal/datagen"
)

// logFiles is the input of a tail workload: files with equally many lines, which are numbered across all files.
// Each line is its number, a space and an event.
type logFiles struct {
	directory    string
	fileCount    int
	linesPerFile int
	events       [][]byte // one cycle
}

// newLogFiles returns the files of w in directory, without writing them.
func newLogFiles(w workload, directory string) *logFiles {
	files := &logFiles{
		directory:    directory,
		fileCount:    w.fileCount,
		linesPerFile: w.recordCount / w.fileCount,
		events:       make([][]byte, w.computeCycleLength()),
	}
	for id := range files.events {
		files.events[id] = datagen.NewEventOfSize(uint64(id), w.valueSize).Value
	}
	return files
}

func (f *logFiles) formatPath(fileIndex int) string {
	return filepath.Join(f.directory, strconv.Itoa(fileIndex)+".log")
}

// appendLine appends the line with lineNumber to buffer, without a newline.
func (f *logFiles) appendLine(buffer []byte, lineNumber int) []byte {
	buffer = strconv.AppendInt(buffer, int64(lineNumber), 10)
	buffer = append(buffer, ' ')
	return append(buffer, f.events[lineNumber%len(f.events)]...)
}

// writeFiles writes all files, and returns the mean size of a line. It syncs them, so that their writeback does not
// slow a measured program.
func (f *logFiles) writeFiles() (meanLineBytes float64, _ error) {
	writer := bufio.NewWriterSize(nil, 1<<20)
	var line []byte
	byteCount := 0
	for fileIndex := range f.fileCount {
		file, err := os.Create(f.formatPath(fileIndex))
		if err != nil {
			return 0, err
		}
		writer.Reset(file)
		for lineIndex := range f.linesPerFile {
			line = append(f.appendLine(line[:0], fileIndex*f.linesPerFile+lineIndex), '\n')
			byteCount += len(line)
			_, _ = writer.Write(line) // Flush returns the error
		}
		if err := errors.Join(writer.Flush(), file.Sync(), file.Close()); err != nil {
			return 0, err
		}
	}
	return float64(byteCount) / float64(f.fileCount*f.linesPerFile), nil
}

// verifyOutput checks the output of r, which ran p and has stopped.
func (f *logFiles) verifyOutput(ctx context.Context, r *run, p program) error {
	verifier := newLineVerifier(f, p.isPeer)
	if err := r.destination.ConsumeRecords(ctx, r.outputTopic, verifier.observeRecord); err != nil {
		return err
	}
	return verifier.checkResult()
}

// lineVerifier checks that records are a prefix of each log file, with each line intact and present once.
// The relay must also keep a file's lines in order, in one partition, and name the file in a header. Flume's concurrent
// sinks reorder lines, and leave gaps when they are killed.
type lineVerifier struct {
	files   *logFiles
	isFlume bool

	isReceived     []bool // by line number
	progress       []fileProgress
	expectedLine   []byte
	recordCount    int
	incorrectCount int
}

// fileProgress is what a lineVerifier has received of one file.
type fileProgress struct {
	path      string
	endIndex  int // the highest line index plus 1
	partition int32
}

func newLineVerifier(files *logFiles, isFlume bool) *lineVerifier {
	v := &lineVerifier{files: files, isFlume: isFlume, isReceived: make([]bool, files.fileCount*files.linesPerFile)}
	for fileIndex := range files.fileCount {
		v.progress = append(v.progress, fileProgress{path: files.formatPath(fileIndex)})
	}
	return v
}

func (v *lineVerifier) observeRecord(record *kgo.Record) {
	v.recordCount++
	numberText, _, _ := bytes.Cut(record.Value, []byte(" "))
	lineNumber, err := strconv.Atoi(string(numberText))
	if err != nil || lineNumber < 0 || lineNumber >= len(v.isReceived) || v.isReceived[lineNumber] {
		v.incorrectCount++
		return
	}
	v.isReceived[lineNumber] = true
	v.expectedLine = v.files.appendLine(v.expectedLine[:0], lineNumber)
	progress := &v.progress[lineNumber/v.files.linesPerFile]
	lineIndex := lineNumber % v.files.linesPerFile
	if !bytes.Equal(record.Value, v.expectedLine) || !v.isFlume && !progress.isNextRecord(record, lineIndex) {
		v.incorrectCount++
	}
	progress.endIndex = max(progress.endIndex, lineIndex+1)
	progress.partition = record.Partition
}

// isNextRecord reports whether record, which has the line at lineIndex, is what the relay must write next for the file.
func (p *fileProgress) isNextRecord(record *kgo.Record, lineIndex int) bool {
	hasFileHeader := len(record.Headers) == 1 && record.Headers[0].Key == "file" &&
		string(record.Headers[0].Value) == p.path
	return hasFileHeader && lineIndex == p.endIndex && (lineIndex == 0 || record.Partition == p.partition)
}

func (v *lineVerifier) checkResult() error {
	if v.incorrectCount > 0 || v.recordCount == 0 {
		return fmt.Errorf("%d of the %d output records are incorrect, duplicated or out of order",
			v.incorrectCount, v.recordCount)
	}
	missingCount := -v.recordCount
	for _, progress := range v.progress {
		missingCount += progress.endIndex
	}
	if missingCount > peers.FlumeMaxInFlight { // for the relay, any gap is an incorrect record
		return fmt.Errorf("%d lines are missing from the output, and at most %d were in flight",
			missingCount, peers.FlumeMaxInFlight)
	}
	return nil
}
