package avro

import (
	"math"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// invalidOffset is the result of a scan that has found data which needs the full conversion.
const invalidOffset = schema.InvalidOffset

// skipProgram skips a sequence of values, and checks only what determines their ends. A guarded program, for values
// that an implicit search reaches, accepts only what Decode and Encode both accept and the search would ignore.
type skipProgram struct {
	operations []operation
	height     int  // the number of levels that have been inlined
	isComplete bool // false while a recursive type is being compiled
}

type opcode uint8

const (
	skipLong opcode = iota
	skipBytes
	skipFixed
	skipOptional // a union of null and one type, whose operations follow
	skipUnion
	skipBlocks
	skipRecord // a record that is recursive, or too large to be inlined

	// The remaining opcodes occur only in guarded programs.
	checkRange // of an int, or of the index of an enum
	checkBoolean
	checkString
	checkContent // a bytes, fixed or uuid value
)

type operation struct {
	opcode   opcode
	nullByte byte   // for skipOptional: the encoded index of null
	size     int    // in bytes for a fixed value; in operations for skipOptional
	minimum  int64  // for checkRange
	count    uint64 // for checkRange: the number of valid values
	node     *node
	programs []*skipProgram // of the branches, the items or the record
}

type skipKey struct {
	*node
	isGuarded bool
}

// skipCompiler caches the program of each type.
type skipCompiler map[skipKey]*skipProgram

// maxInlinedOperations bounds the size of programs, which would otherwise be exponential in that of the schema.
const maxInlinedOperations = 48

func (c skipCompiler) compileType(n *node, isGuarded bool) *skipProgram {
	key := skipKey{n, isGuarded}
	if c[key] != nil {
		return c[key]
	}
	program := new(skipProgram)
	c[key] = program
	switch n.kind {
	case kindNull:
	case kindRecord:
		for _, f := range n.fields {
			program.appendProgram(c.compileType(f.node, isGuarded))
		}
	case kindUnion:
		program.operations, program.height = c.compileUnion(n, isGuarded)
	case kindArray, kindMap:
		item := &skipProgram{isComplete: true}
		if n.kind == kindMap {
			item.operations = []operation{{opcode: skipBytes}}
		}
		item.appendProgram(c.compileType(n.items, isGuarded))
		program.operations = []operation{{opcode: skipBlocks, programs: []*skipProgram{item}}}
	default:
		program.operations = []operation{compileScalar(n, isGuarded)}
	}
	program.height++
	program.isComplete = true
	return program
}

// appendProgram appends the operations of next to p, or a call of next.
func (p *skipProgram) appendProgram(next *skipProgram) {
	if next.isComplete && len(next.operations) <= maxInlinedOperations {
		p.operations = append(p.operations, next.operations...)
		p.height = max(p.height, next.height)
	} else {
		p.operations = append(p.operations, operation{opcode: skipRecord, programs: []*skipProgram{next}})
	}
}

func (c skipCompiler) compileUnion(n *node, isGuarded bool) (_ []operation, height int) {
	nullIndex := slices.IndexFunc(n.branches, func(b branch) bool { return b.kind == kindNull })
	if nullIndex >= 0 && len(n.branches) == 2 {
		optional := skipProgram{operations: []operation{{opcode: skipOptional, nullByte: byte(2 * nullIndex)}}}
		optional.appendProgram(c.compileType(n.branches[1-nullIndex].node, isGuarded))
		optional.operations[0].size = len(optional.operations) - 1
		return optional.operations, optional.height
	}
	union := operation{opcode: skipUnion}
	for _, b := range n.branches {
		union.programs = append(union.programs, c.compileType(b.node, isGuarded))
	}
	return []operation{union}, 0
}

func compileScalar(n *node, isGuarded bool) operation {
	if isGuarded {
		switch {
		case n.kind == kindString && !n.isUUID:
			return operation{opcode: checkString}
		case n.kind == kindString, n.kind == kindBytes, n.kind == kindFixed:
			return operation{opcode: checkContent, node: n}
		case n.kind == kindInt:
			return operation{opcode: checkRange, minimum: math.MinInt32, count: 1 << 32}
		case n.kind == kindEnum:
			return operation{opcode: checkRange, count: uint64(len(n.symbols))}
		case n.kind == kindBoolean:
			return operation{opcode: checkBoolean}
		}
	}
	switch n.kind {
	case kindInt, kindLong, kindEnum:
		return operation{opcode: skipLong}
	case kindString, kindBytes:
		return operation{opcode: skipBytes}
	}
	return operation{opcode: skipFixed, size: n.size}
}

// scanner runs skip programs on one payload.
type scanner struct {
	schema.Payload
	valueCount int64 // of values that can have an empty encoding, so that the payload size does not limit them
}

// readLong returns the number at offset, and the offset after it or invalidOffset.
func readLong(data []byte, offset int) (number int64, end int) {
	zigzag, end := schema.ReadVarint(data, offset)
	return int64(zigzag>>1) ^ -int64(zigzag&1), end
}

// readBytes returns the range of the length-prefixed value at offset. end is invalidOffset if there is none.
func readBytes(data []byte, offset int) (start, end int) {
	size, start := readLong(data, offset)
	if start < 0 || uint64(size) > uint64(len(data)-start) {
		return 0, invalidOffset
	}
	return start, start + int(size)
}

// readBlockHeader returns the item count of a block, which is 0 after the last block and on an error.
func (s *scanner) readBlockHeader(offset int) (count int64, end int, hasSize bool) {
	count, end = readLong(s.Data, offset)
	hasSize = count < 0
	if hasSize {
		count = -max(count, -math.MaxInt64)
		_, end = readLong(s.Data, end)
	}
	if end < 0 || count > jsondoc.MaxValues-s.valueCount {
		return 0, invalidOffset, false
	}
	s.valueCount += count
	return count, end, hasSize
}

// skip runs program repeatCount times from offset, and returns the offset after the last value or invalidOffset.
//
//nolint:gocognit,cyclop,funlen // a call for each operation would double the time
func (s *scanner) skip(program *skipProgram, offset int, repeatCount int64, depth int) int {
	depth += program.height
	if depth > schema.MaxProjectedDepth {
		return invalidOffset
	}
	data := s.Data
	operations := program.operations
	for ; repeatCount > 0; repeatCount-- {
		for index := 0; index < len(operations); index++ {
			current := &operations[index]
			// Most lengths, numbers and indexes have one byte, which is twice their value.
			first := byte(0xff)
			if uint(offset) < uint(len(data)) {
				first = data[offset]
			}
			switch current.opcode {
			case skipBytes, checkString:
				start := offset + 1
				end := start + int(first>>1)
				if first&0x81 != 0 || end > len(data) {
					start, end = readBytes(data, offset)
				}
				if end < 0 || current.opcode == checkString && !s.IsPlainText(start, end) {
					return invalidOffset
				}
				offset = end
			case skipLong:
				if first < 0x80 {
					offset++
				} else {
					_, offset = schema.ReadVarint(data, offset)
				}
			case checkRange:
				number := int64(first >> 1)
				if first&0x81 == 0 {
					offset++
				} else {
					number, offset = readLong(data, offset)
				}
				if uint64(number-current.minimum) >= current.count {
					return invalidOffset
				}
			case skipOptional:
				if first == current.nullByte {
					index += current.size
				} else if first != current.nullByte^2 {
					return invalidOffset
				}
				offset++
			case checkBoolean:
				if first > 1 {
					return invalidOffset
				}
				offset++
			case skipFixed:
				offset += current.size
			default:
				offset = s.skipComposite(current, offset, depth)
			}
			if uint(offset) > uint(len(data)) {
				return invalidOffset
			}
		}
	}
	return offset
}

// skipComposite runs the operations that are too rare or too long for the loop of skip.
func (s *scanner) skipComposite(current *operation, offset, depth int) int {
	switch current.opcode {
	case skipBlocks:
		count, offset, _ := s.readBlockHeader(offset)
		for count > 0 {
			count, offset, _ = s.readBlockHeader(s.skip(current.programs[0], offset, count, depth))
		}
		return offset
	case skipUnion:
		index, offset := readLong(s.Data, offset)
		if offset < 0 || uint64(index) >= uint64(len(current.programs)) {
			return invalidOffset
		}
		return s.skip(current.programs[index], offset, 1, depth)
	case skipRecord:
		s.valueCount++
		if s.valueCount > jsondoc.MaxValues {
			return invalidOffset
		}
		return s.skip(current.programs[0], offset, 1, depth)
	}
	start, end := offset, offset+current.node.size
	if current.node.kind != kindFixed {
		start, end = readBytes(s.Data, offset)
	}
	if uint(end) > uint(len(s.Data)) || !s.isValidContent(current.node, start, end) {
		return invalidOffset
	}
	return end
}

// isValidContent reports whether Data[start:end] conforms to the logical type of n, and an implicit search would
// ignore it.
func (s *scanner) isValidContent(n *node, start, end int) bool {
	content := s.Data[start:end]
	switch {
	case n.isDecimal:
		return schema.IsValidDecimal(content, n.precision, n.scale)
	case n.kind != kindString:
		return !schema.MayEncodeMembers(content)
	case n.isUUID && len(content) > 0:
		if _, err := parseUUID(content); err != nil {
			return false
		}
	}
	return s.IsPlainText(start, end)
}
