package jsondoc

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/kafkarelay/kafka-relay/internal/memory"
)

// Limits on the JSON of one record.
const (
	MaxDepth     = 500
	MaxValues    = 2_000_000
	maxTextBytes = 200 << 20 // twice the largest record
)

var errTooLarge = errors.New("makes the record larger than 200MiB")

// LimitGrowth makes parsing and edits fail once they have used limit bytes beyond those needed to parse inputBytes
// of JSON. It applies until the next call.
func (d *Document) LimitGrowth(inputBytes, limit int) {
	d.inputBytes, d.growthLimit = inputBytes, limit
}

// checkCapacity returns an error if addedBytes of text would exceed a limit.
func (d *Document) checkCapacity(addedBytes int) error {
	const inputCopies = 8 // each step that restructures the JSON adds one copy
	const bytesPerNode = int(unsafe.Sizeof(node{}))
	textBytes := len(d.text) + addedBytes
	growth := max(textBytes-inputCopies*d.inputBytes, (len(d.nodes)-d.inputBytes)*bytesPerNode)
	switch {
	case growth > d.growthLimit && d.growthLimit > 0:
		return memory.RecordLimitError{Limit: d.growthLimit}
	case textBytes > maxTextBytes:
		return errTooLarge
	}
	return nil
}

// Parse adds a JSON text and returns its holder, a node whose only child is the root. It accepts RFC 8259, and also
// a byte order mark, duplicate names and strings that are not UTF-8.
func (d *Document) Parse(text []byte) (Node, error) {
	base := len(d.text)
	if err := d.appendText(text); err != nil {
		return 0, err
	}
	return d.parseText(base, base+len(text))
}

func (d *Document) appendText(text []byte) error {
	err := d.checkCapacity(len(text))
	if err == nil {
		d.text = appendPadding(append(d.text, text...))
	}
	return err
}

// parseText parses the range of d.text that appendText has added.
func (d *Document) parseText(base, end int) (Node, error) {
	text := d.text[base:end]
	offset := base
	if bytes.HasPrefix(text, []byte("\xef\xbb\xbf")) {
		offset += 3
	}
	holderNode := Node(len(d.nodes))
	d.nodes = append(d.nodes, node{kind: holder, start: uint32(base), end: uint32(end)})
	offset, status := d.parseChildren(holderNode, offset, 0)
	if status == parseOK {
		d.nodes[holderNode].body = d.nodes[holderNode+1].end // where the trailing white space begins
		if offset == end {
			return holderNode, nil
		}
	}
	switch status {
	case parseTooDeep:
		return 0, fmt.Errorf("is nested deeper than %d levels", MaxDepth)
	case parseTooManyValues:
		return 0, fmt.Errorf("has more than %d JSON values", MaxValues)
	default:
		return 0, describeSyntaxError(text, min(offset, end)-base, status == parseOK)
	}
}

// ParseRoot is Parse for a caller that does not need the holder. It returns the root, or zero on an error.
func (d *Document) ParseRoot(text []byte) (Node, error) {
	holderNode, err := d.Parse(text)
	return d.FirstChild(holderNode), err
}

// Load is Reset followed by ParseRoot.
func (d *Document) Load(text []byte) (Node, error) {
	d.Reset()
	return d.ParseRoot(text)
}

type parseStatus uint8

const (
	parseOK parseStatus = iota
	parseMalformed
	parseTooDeep
	parseTooManyValues
)

// parseChildren adds the children of container, whose kind is set, from offset on. It returns the offset after the
// closing bracket, or for a holder that of the first byte after the root and its white space.
//
// This loop is the largest cost of steps on an unknown shape, so it makes no call for a plain name or string.
func (d *Document) parseChildren(container Node, offset, depth int) (int, parseStatus) {
	text := slices.Clip(d.text)
	kind := d.nodes[container].kind
	offset, next := peekToken(text, offset)
	if next == kind.closingBracket() && kind != holder {
		return offset + 1, parseOK
	}
	d.nodes[container].first = Node(len(d.nodes))
	var initials initialSet
	for gap := offset; ; {
		n := len(d.nodes)
		if n == cap(d.nodes) || n > MaxValues {
			if n > MaxValues {
				return offset, parseTooManyValues
			}
			d.nodes = slices.Grow(d.nodes, n) // doubling keeps the copying linear
		}
		d.nodes = d.nodes[:n+1]
		child := &d.nodes[n]
		*child = node{}
		child.gap, child.name, child.parent = uint32(gap), uint32(offset), container
		if kind == Object {
			if next != '"' {
				return offset, parseMalformed
			}
			end := findSpecial(text, offset+1)
			if string(text[end:end+2]) == `":` {
				child.tag = computeTag(end+1-offset, text[offset+1])
				child.nameEnd = uint32(end + 1)
				offset = end + 1
			} else {
				offset, next = child.scanName(text, offset)
				if next != ':' {
					return offset, parseMalformed
				}
			}
			initials = initials.withTag(child.tag)
			offset, next = peekToken(text, offset+1)
		}
		child.body, child.start = uint32(offset), uint32(offset)
		switch {
		case next == '"':
			child.kind = String
			offset = findSpecial(text, offset+1) + 1
			if text[offset-1] != '"' {
				child.flags = escaped
				offset = scanEscapedString(text, offset-1)
				if offset < 0 {
					return int(child.start), parseMalformed
				}
			}
		case next|0x20 == '{': // or [
			if depth == MaxDepth {
				return offset, parseTooDeep
			}
			child.kind = Array
			if next == '{' {
				child.kind = Object
			}
			var status parseStatus
			offset, status = d.parseChildren(Node(n), offset+1, depth+1)
			if status != parseOK {
				return offset, status
			}
			child = &d.nodes[n] // d.nodes may have grown
		default:
			offset, child.kind = scanLiteral(text, offset)
			if offset < 0 {
				return int(child.start), parseMalformed
			}
		}
		child.end = uint32(offset)
		gap = offset
		offset, next = peekToken(text, offset)
		if next != ',' || kind == holder {
			break
		}
		child.next = Node(len(d.nodes))
		offset, next = peekToken(text, offset+1)
	}
	d.nodes[container].initials = initials
	switch {
	case kind == holder:
		return offset, parseOK
	case next != kind.closingBracket():
		return offset, parseMalformed
	}
	return offset + 1, parseOK
}

// scanName handles a name with an escape, or with white space after it. It returns the offset and first byte of the
// next token. That byte is 0 if the name is malformed.
func (member *node) scanName(text []byte, offset int) (int, byte) {
	end := findSpecial(text, offset+1) + 1
	if text[end-1] == '"' {
		member.tag = computeTag(end-offset, text[offset+1])
	} else {
		end = scanEscapedString(text, end-1)
	}
	if end < 0 {
		return -end, 0
	}
	member.nameEnd = uint32(end)
	return peekToken(text, end)
}
