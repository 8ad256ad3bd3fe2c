package schema

import (
	"bytes"
	"encoding/binary"
	"math/big"
	"strconv"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
)

// Avro and Kafka Connect store a decimal as its unscaled integer, in big-endian two's complement.

// AppendDecimal appends the unscaled integer in data as a JSON number with scale decimal places.
func AppendDecimal(out, data []byte, scale int) ([]byte, error) {
	var buffer [24]byte
	var digits []byte
	data = trimSignBytes(data)
	switch {
	case len(data) == 0:
		return nil, Mismatchf("is empty, where the schema has a decimal")
	case len(data) > MaxDigits*2/5 || scale > MaxDigits || scale < -MaxDigits:
		return nil, NewDigitLimitError()
	case len(data) <= 8:
		number := int64(int8(data[0]))
		for _, next := range data[1:] {
			number = number<<8 | int64(next)
		}
		digits = strconv.AppendInt(buffer[:0], number, 10)
	default:
		number := new(big.Int).SetBytes(data)
		if int8(data[0]) < 0 {
			number.Sub(number, computeModulus(len(data)))
		}
		digits = number.Append(nil, 10)
	}
	if digits[0] == '-' {
		out = append(out, '-')
		digits = digits[1:]
	}
	if scale <= 0 {
		out = append(out, digits...)
		if digits[0] == '0' {
			return out, nil
		}
		return appendZeros(out, -scale), nil
	}
	wholeCount := max(len(digits)-scale, 0)
	out = append(out, digits[:wholeCount]...)
	if wholeCount == 0 {
		out = append(out, '0')
	}
	out = appendZeros(append(out, '.'), scale-len(digits))
	return append(out, digits[wholeCount:]...), nil
}

// IsValidDecimal reports whether [AppendDecimal] accepts data and scale, and data has at most precision digits.
func IsValidDecimal(data []byte, precision, scale int) bool {
	const maxShortBytes = 32
	data = trimSignBytes(data)
	if len(data) > 0 && len(data) <= maxShortBytes && scale <= MaxDigits && 5*len(data) <= 2*precision {
		return true // a byte holds fewer than 2.5 digits
	}
	var buffer [24]byte
	digits, err := AppendDecimal(buffer[:0], data, 0)
	return err == nil && scale <= MaxDigits && len(bytes.TrimPrefix(digits, []byte("-"))) <= precision
}

// NewDigitLimitError returns the error for a number that exceeds [MaxDigits].
func NewDigitLimitError() error { return Mismatchf("has more than %d digits", MaxDigits) }

func appendZeros(out []byte, count int) []byte {
	for range count {
		out = append(out, '0')
	}
	return out
}

// EncodeUnscaled returns the shortest two's complement of digits, the output of [AppendUnscaled].
// The result is valid until document is reset.
func EncodeUnscaled(document *jsondoc.Document, digits []byte) []byte {
	if number, err := strconv.ParseInt(string(digits), 10, 64); err == nil {
		return trimSignBytes(binary.BigEndian.AppendUint64(document.Allocate(8), uint64(number)))
	}
	number, _ := new(big.Int).SetString(string(digits), 10)
	data := make([]byte, number.BitLen()/8+1)
	return trimSignBytes(number.Mod(number, computeModulus(len(data))).FillBytes(data))
}

func computeModulus(byteCount int) *big.Int {
	return new(big.Int).Lsh(big.NewInt(1), uint(8*byteCount))
}

// ExtendSign returns the sign extension of a two's complement number that begins with first: 0x00 or 0xff.
func ExtendSign(first byte) byte { return byte(int8(first) >> 7) }

func trimSignBytes(data []byte) []byte {
	for len(data) > 1 && data[0] == ExtendSign(data[1]) {
		data = data[1:]
	}
	return data
}
