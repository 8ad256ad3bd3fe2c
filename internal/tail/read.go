package tail

import (
	"bytes"
	"errors"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

const (
	minReadSize       = 4 << 10
	newlineSearchSize = 256 << 10
)

var errNoRecord = errors.New("the file has no complete record")

// readBatch adds the records at the cursor of f to batch, and advances the cursor. The records point into buffer.
// After an error, batch is invalid.
func (s *Source) readBatch(
	f *file, batch *record.Batch, limits kafka.BatchLimits, now time.Time,
) (buffer []byte, _ error) {
	if err := s.openFiles.open(f); err != nil {
		return nil, err
	}
	if f.isCompressed {
		s.openFiles.decompressing = f
	}
	cursor := f.cursor
	lines := splitter{
		multilineStart: s.options.MultilineStart,
		maxLineBytes:   s.options.MaxLineBytes,
		batch:          batch,
		limits:         limits,
		path:           cursor.path,
		timestamp:      now,
	}
	buffer, consumedCount, err := s.readRecords(f, &lines)
	if err == nil && !f.isCompressed { // a compressed file is never truncated and rewritten
		err = f.fingerprint.verify(f.content)
	}
	if err != nil {
		s.buffers.Put(buffer)
		return nil, err
	}
	cursor.offset += consumedCount
	if f.isCompressed && cursor.offset == f.size && !f.content.isUnlinked() {
		s.openFiles.close(f)
	}
	recordCount, byteCount := batch.InputTotals()
	cursor.bytesPerRecord = int(consumedCount)/max(recordCount, 1) + 1
	if byteCount >= cap(buffer)/2 {
		return buffer, nil
	}
	// The memory budget counts only byteCount, so the records must not retain much more.
	compact := s.buffers.Get(byteCount)
	batch.MoveInputsTo(compact)
	s.buffers.Put(buffer)
	return compact, nil
}

// readRecords reads more until it has a complete record. It returns buffer even with an error.
func (s *Source) readRecords(f *file, lines *splitter) (buffer []byte, consumedCount int64, _ error) {
	offset := f.cursor.offset
	readSize := lines.limits.Bytes
	if f.cursor.bytesPerRecord > 0 { // bytes after the last record of a batch would be read twice
		readSize = int(min(int64(readSize), int64(f.cursor.bytesPerRecord)*int64(lines.limits.Records)))
	}
	for readSize = max(readSize, minReadSize); ; readSize *= 2 {
		count := int(min(int64(readSize), f.size-offset))
		s.buffers.Put(buffer)
		buffer = s.buffers.Get(count)[:count]
		if err := readFull(f.content, buffer, offset); err != nil {
			return buffer, 0, err
		}
		isAtEnd := offset+int64(count) == f.size
		flush := flushNone
		if isAtEnd {
			flush = f.flush
		}
		consumedCount = int64(lines.split(buffer, offset, flush))
		switch {
		case consumedCount > 0:
			return buffer, consumedCount, nil
		case lines.isOversized(buffer) && bytes.IndexByte(buffer, '\n') < 0:
			consumedCount, err := s.readOversizedLine(f, lines, buffer)
			return buffer, consumedCount, err
		case isAtEnd:
			return buffer, 0, errNoRecord
		}
	}
}

// readOversizedLine adds the line that begins with prefix, without holding the rest of it in memory.
func (s *Source) readOversizedLine(f *file, lines *splitter, prefix []byte) (consumedCount int64, _ error) {
	cursor := f.cursor
	chunk := s.buffers.Get(newlineSearchSize)
	defer s.buffers.Put(chunk)
	cursor.searchedOffset = max(cursor.searchedOffset, cursor.offset+int64(len(prefix)))
	lineEnd := cursor.searchedOffset
	hasNewline := false
	for !hasNewline && lineEnd < f.size {
		chunk = chunk[:min(newlineSearchSize, f.size-lineEnd)]
		if err := readFull(f.content, chunk, lineEnd); err != nil {
			return 0, err
		}
		var before []byte
		before, _, hasNewline = bytes.Cut(chunk, []byte{'\n'})
		lineEnd += int64(len(before))
	}
	if !hasNewline && f.flush != flushAll {
		if err := f.fingerprint.verify(f.content); err != nil {
			return 0, err
		}
		cursor.searchedOffset = lineEnd
		return 0, errNoRecord
	}
	lastByte := chunk[:1]
	if err := readFull(f.content, lastByte, lineEnd-1); err != nil {
		return 0, err
	}
	line := trimByteOrderMark(prefix, cursor.offset)
	length := lineEnd - cursor.offset - int64(len(prefix)-len(line))
	if lastByte[0] == '\r' {
		length--
	}
	lines.addOversized(cursor.offset, line, length)
	return min(lineEnd+1, f.size) - cursor.offset, nil
}
