package tail

import (
	"bytes"
	"regexp"
	"strconv"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

const byteOrderMark = "\xef\xbb\xbf"

// flushMode says which incomplete records at the end of a file count as complete.
type flushMode int

const (
	flushNone      flushMode = iota
	flushMultiline           // a multiline record that no first line of another record follows
	flushAll                 // also a line without a newline
)

// splitter turns bytes into the records of one batch, without copying them.
type splitter struct {
	multilineStart *regexp.Regexp
	maxLineBytes   int
	batch          *record.Batch
	limits         kafka.BatchLimits
	path           []byte
	timestamp      time.Time

	isFull bool
	// pending is the multiline record so far, or nil. Its capacity extends over the following lines.
	pending       []byte
	pendingOffset int64
}

// split adds the complete records at the start of data, which is at offset in its file, until the batch is full.
// It overwrites data.
func (s *splitter) split(data []byte, offset int64, flush flushMode) (consumedCount int) {
	s.pending = nil
	position := 0
	for position < len(data) && !s.isFull {
		rest := data[position:]
		if rest[0] == 0 { // a writer without O_APPEND leaves a hole after a truncation
			s.addPending()
			position = len(data) - len(bytes.TrimLeft(rest, "\x00"))
			continue
		}
		length := bytes.IndexByte(rest, '\n')
		hasNewline := length >= 0
		if !hasNewline && flush != flushAll {
			if s.isOversized(rest) {
				s.addPending()
			}
			break
		}
		if !hasNewline {
			length = len(rest)
		}
		lineOffset := offset + int64(position)
		line := trimByteOrderMark(rest[:length], lineOffset)
		if len(line) > 0 && line[len(line)-1] == '\r' {
			line = line[:len(line)-1]
		}
		if (hasNewline || len(line) > 0) && !s.addLine(lineOffset, line) {
			break
		}
		position = min(position+length+1, len(data))
	}
	if flush != flushNone && !s.isFull {
		s.addPending()
	}
	if s.pending != nil {
		return int(s.pendingOffset - offset)
	}
	return position
}

// addLine returns false, and does not take line, if the record before it has filled the batch.
func (s *splitter) addLine(offset int64, line []byte) (isAdded bool) {
	if s.pending != nil {
		if len(s.pending)+1+len(line) <= s.maxLineBytes && !s.multilineStart.Match(line) {
			s.pending = append(append(s.pending, '\n'), line...) // in place, over each carriage return
			return true
		}
		s.addPending()
		if s.isFull {
			return false
		}
	}
	switch {
	case len(line) > s.maxLineBytes:
		s.addOversized(offset, line, int64(len(line)))
	case s.multilineStart != nil:
		s.pending = line
		s.pendingOffset = offset
	default:
		s.addRecord(offset, line, s.batch.AllocateHeaders(1))
	}
	return true
}

func (s *splitter) addPending() {
	if s.pending != nil {
		s.addRecord(s.pendingOffset, s.pending, s.batch.AllocateHeaders(1))
		s.pending = nil
	}
}

// addOversized adds a line of length bytes that begins with prefix.
func (s *splitter) addOversized(offset int64, prefix []byte, length int64) {
	headers := s.batch.AllocateHeaders(2)
	headers[1] = record.Header{Key: OversizeHeader, Value: strconv.AppendInt(nil, length, 10)}
	s.addRecord(offset, prefix[:s.maxLineBytes], headers)
}

// addRecord sets the first of headers.
func (s *splitter) addRecord(offset int64, value []byte, headers []record.Header) {
	headers[0] = record.Header{Key: PathHeader, Value: s.path[:len(s.path):len(s.path)]}
	s.batch.AddInput(offset, nil, value[:len(value):len(value)], headers, s.timestamp)
	s.isFull = s.limits.IsReached(s.batch)
}

// isOversized reports whether a line that begins with prefix exceeds maxLineBytes, however it is trimmed.
func (s *splitter) isOversized(prefix []byte) bool {
	return len(prefix) > len(byteOrderMark)+s.maxLineBytes+len("\r")
}

func trimByteOrderMark(line []byte, offset int64) []byte {
	if offset == 0 {
		return bytes.TrimPrefix(line, []byte(byteOrderMark))
	}
	return line
}
