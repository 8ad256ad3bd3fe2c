package schema

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
	"unsafe"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
)

// Projector is a [Converter] that can convert a part of a payload.
type Projector interface {
	// Project compiles a projection. It returns nil if selection needs the whole payload.
	Project(selection jsondoc.Selection, unknown UnknownFields) Projection
}

// Projection converts only the selected values of a payload to JSON, and splices their edits into the payload.
// The result is equivalent to that of the type's [Converter], except that the content of a value that no search reaches
// is not validated. It holds one payload at a time, so each worker needs its own.
type Projection interface {
	// Decode adds the selected values of payload to builder, and skips the others. It returns false if payload needs
	// the Converter, which includes every invalid payload, so only that reports errors.
	Decode(builder *jsondoc.Builder, payload []byte, maxBytes int) bool
	// Encode appends the payload of the last Decode to out, with the edits that document has received since.
	Encode(out []byte, document *jsondoc.Document) ([]byte, error)
	// Release drops the references to the last payload, and the buffers that a large one has grown.
	Release()
}

// Limits of a projection, beyond which values are converted whole.
const (
	// MaxProjectedDepth is far enough below [jsondoc.MaxDepth] that a projection need not count levels exactly.
	MaxProjectedDepth = 100
	// MaxProjectedTypes bounds the compilation, since each type can be reached with many selections.
	MaxProjectedTypes = 2000
)

// TrimBuffer returns buffer with length 0, or nil if it is too large to retain for every cached projection.
func TrimBuffer[T any](buffer []T) []T {
	const maxRetainedBytes = 32 << 10
	if cap(buffer)*int(unsafe.Sizeof(buffer[0])) > maxRetainedBytes {
		return nil
	}
	return buffer[:0]
}

// InvalidOffset is the offset after a value that is truncated or corrupt.
const InvalidOffset = -1

// ReadVarint returns the unsigned number at offset, and the offset after it. offset may be InvalidOffset.
func ReadVarint(data []byte, offset int) (number uint64, end int) {
	for shift := uint(0); uint(offset) < uint(len(data)) && shift < 64; shift += 7 {
		next := data[offset]
		offset++
		number |= uint64(next&0x7f) << shift
		if next < 0x80 && (shift < 63 || next < 2) {
			return number, offset
		}
	}
	return 0, InvalidOffset
}

// Payload is the input of a [Projection].
type Payload struct {
	Data []byte
	// Data[asciiStart:asciiEnd] is ASCII. Such a range often spans many strings, which then need no scan of their own.
	asciiStart, asciiEnd int
	// Data[plainStart:plainEnd] is ASCII and has no {.
	plainStart, plainEnd int
}

// isUTF8 reports whether Data[start:end] is valid UTF-8.
func (p *Payload) isUTF8(start, end int) bool {
	return end <= p.asciiEnd && start >= p.asciiStart || p.scanUTF8(start, end)
}

// IsPlainText reports whether Data[start:end] is valid UTF-8 for which [jsondoc.MayEncodeMembers] is false.
func (p *Payload) IsPlainText(start, end int) bool {
	if start == end {
		return true
	}
	if end > p.plainEnd || start < p.plainStart {
		if !p.isUTF8(start, end) {
			return false
		}
		p.plainStart, p.plainEnd = start, max(start, p.asciiEnd)
		index := bytes.IndexByte(p.Data[start:p.plainEnd], '{')
		if index >= 0 {
			p.plainEnd = start + index
		}
	}
	return end <= p.plainEnd && !jsondoc.MayBeginEncodedMembers(p.Data[start]) ||
		!jsondoc.MayEncodeMembers(p.Data[start:end])
}

func (p *Payload) scanUTF8(start, end int) bool {
	p.asciiStart = start
	p.asciiEnd = start + countASCII(p.Data[start:])
	return end <= p.asciiEnd || utf8.Valid(p.Data[p.asciiEnd:end])
}

// countASCII returns the length of the longest ASCII prefix of data.
func countASCII(data []byte) int {
	const highBits = 0x8080808080808080
	rest := data
	for len(rest) >= 16 {
		first := binary.LittleEndian.Uint64(rest) & highBits
		second := binary.LittleEndian.Uint64(rest[8:]) & highBits
		if first != 0 {
			return len(data) - len(rest) + bits.TrailingZeros64(first)/8
		}
		if second != 0 {
			return len(data) - len(rest) + 8 + bits.TrailingZeros64(second)/8
		}
		rest = rest[16:]
	}
	for len(rest) > 0 && rest[0] < utf8.RuneSelf {
		rest = rest[1:]
	}
	return len(data) - len(rest)
}

// MayEncodeMembers is [jsondoc.MayEncodeMembers] for the JSON form of binary data.
func MayEncodeMembers(data []byte) bool {
	var buffer [8]byte
	return jsondoc.MayEncodeMembers(AppendBytes(buffer[:0], data[:min(len(data), 3)])[1:])
}

// EditedMembers is the result of [FieldNames.MatchMembers] for a partial object, or nil if its names are unchanged.
type EditedMembers []jsondoc.Node

// MatchEditedMembers is MatchMembers, unless no member of object has been added or renamed.
func (f *FieldNames) MatchEditedMembers(
	buffer []jsondoc.Node, document *jsondoc.Document, object jsondoc.Node,
) (EditedMembers, error) {
	if !document.HasNewNames(object) {
		return nil, nil
	}
	return f.MatchMembers(buffer, document, object)
}

// FindMember returns the current member, or 0, of the field that was decoded as original. isOriginal is true if that
// value has been neither replaced nor removed.
func (m EditedMembers) FindMember(
	document *jsondoc.Document, fieldIndex int, original jsondoc.Node,
) (member jsondoc.Node, isOriginal bool) {
	if m != nil {
		member = m[fieldIndex]
	} else if !document.IsRemoved(original) {
		member = original
	}
	return member, member == original && document.IsOriginal(member)
}

// Splicer copies the unchanged ranges of a payload between the values that an encoder writes.
type Splicer struct {
	Source []byte
	// Offset is the start of the range of Source that has been neither copied nor skipped.
	Offset int
}

// Splice appends Source up to start to out, and skips it from there up to end.
func (s *Splicer) Splice(out []byte, start, end int) []byte {
	if start > s.Offset {
		out = append(out, s.Source[s.Offset:start]...)
	}
	s.Offset = end
	return out
}
