package jsondoc

import (
	"encoding/binary"
	"math/bits"
)

// appendPadding appends sentinels that stop every scan, so that no loop needs an end-of-text check.
func appendPadding(text []byte) []byte {
	var padding [16]byte
	return append(text, padding[:]...)
}

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\n' || c == '\t' || c == '\r') }

// peekToken skips white space from offset on, and returns the offset and value of the next byte.
func peekToken(text []byte, offset int) (int, byte) {
	c := text[offset]
	for isSpace(c) {
		offset++
		c = text[offset]
	}
	return offset, c
}

const (
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
)

// findSpecialByte sets the high bit of the first byte in word that is a quote, a backslash or a control character.
// The high bits of later bytes are unspecified.
func findSpecialByte(word uint64) uint64 {
	// Flipping bit 1 turns a quote into a space, and keeps control characters below 0x20.
	quoteOrControl, backslash := word^(0x02*eachByte), word^('\\'*eachByte)
	return ((quoteOrControl - 0x21*eachByte) | (backslash - eachByte)) &^ word & highBits
}

// findSpecial returns the offset of the next quote, backslash or control character. It reads eight bytes at a time.
func findSpecial(text []byte, offset int) int {
	for ; ; offset += 8 {
		found := findSpecialByte(binary.LittleEndian.Uint64(text[offset : offset+8]))
		if found != 0 {
			return offset + bits.TrailingZeros64(found)>>3
		}
	}
}

// scanEscapedString continues a string at offset, a result of findSpecial. It returns the offset after the closing
// quote, or the negated offset of a malformed byte.
func scanEscapedString(text []byte, offset int) int {
	for text[offset] != '"' {
		length := measureEscape(text[offset:])
		if length == 0 {
			return -offset
		}
		offset = findSpecial(text, offset+length)
	}
	return offset + 1
}

// measureEscape returns the length of the escape sequence at the start of text, or 0 if there is no valid one.
func measureEscape(text []byte) int {
	if text[0] != '\\' {
		return 0
	}
	switch text[1] {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return 2
	case 'u':
		for _, c := range text[2:6] {
			if !isDigit(c) && (c|0x20)-'a' > 5 {
				return 0
			}
		}
		return 6
	}
	return 0
}

func isDigit(c byte) bool { return c-'0' <= 9 }

func skipDigits(text []byte, offset int) (end int, found bool) {
	for end = offset; isDigit(text[end]); {
		end++
	}
	return end, end > offset
}

// scanLiteral returns the offset after the number, boolean or null at offset, or -1 if there is none.
func scanLiteral(text []byte, offset int) (end int, _ Kind) {
	switch text[offset] {
	case 't':
		return scanKeyword(text, offset, "true"), Boolean
	case 'f':
		return scanKeyword(text, offset, "false"), Boolean
	case 'n':
		return scanKeyword(text, offset, "null"), Null
	case '-':
		offset++
	}
	end, isValid := skipDigits(text, offset)
	if text[offset] == '0' {
		end = offset + 1
	}
	if isValid && text[end] == '.' {
		end, isValid = skipDigits(text, end+1)
	}
	if isValid && text[end]|0x20 == 'e' {
		end++
		if text[end] == '+' || text[end] == '-' {
			end++
		}
		end, isValid = skipDigits(text, end)
	}
	if !isValid {
		return -1, Number
	}
	return end, Number
}

func scanKeyword(text []byte, offset int, keyword string) (end int) {
	end = offset + len(keyword)
	if string(text[offset:end]) != keyword {
		return -1
	}
	return end
}
