package jsonschema

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
	"strconv"

	library "github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// numberRule has the keywords for numbers.
type numberRule struct {
	bounds  []bound
	divisor *constant // from multipleOf; may be nil
}

// bound accepts a number whose comparison with constant, which is -1, 0 or 1, is in results.
type bound struct {
	constant
	results intRange
}

// constant is a number in a schema.
type constant struct {
	exact          *big.Rat
	rounded        float64
	isRoundedExact bool
}

func newConstant(exact *big.Rat) constant {
	rounded, isExact := exact.Float64()
	return constant{exact, rounded, isExact}
}

func newNumberRule(source *library.Schema) *numberRule {
	r := new(numberRule)
	addBound := func(limit *big.Rat, minResult, maxResult int) {
		if limit != nil {
			r.bounds = append(r.bounds, bound{newConstant(limit), intRange{minResult, maxResult}})
		}
	}
	addBound(source.Minimum, 0, 1)
	addBound(source.ExclusiveMinimum, 1, 1)
	addBound(source.Maximum, -1, 0)
	addBound(source.ExclusiveMaximum, -1, -1)
	if source.MultipleOf != nil {
		r.divisor = new(newConstant(source.MultipleOf))
	}
	if r.bounds == nil && r.divisor == nil {
		return nil
	}
	return r
}

// exceedsDigitLimit reports whether a JSON number is too large for exact arithmetic, whose cost grows with the
// exponent.
func exceedsDigitLimit(text []byte) bool {
	exponentIndex := bytes.IndexAny(text, "eE")
	hasLongExponent := exponentIndex >= 0 && len(bytes.TrimLeft(text[exponentIndex+1:], "+-0")) > 3
	return len(text) > schema.MaxDigits || hasLongExponent
}

// number is a number in a record. Rounding is monotonic, so exact arithmetic is needed only to break a tie.
type number struct {
	text           []byte
	rounded        float64
	isSmallInteger bool // and so rounded is exact
}

// parseSmallInteger accepts a JSON number of at most 15 digits with no fraction or exponent.
func parseSmallInteger(text []byte) (value int64, ok bool) {
	const maxDigitCount = 15
	digits := text
	if text[0] == '-' {
		digits = text[1:]
	}
	for _, digit := range digits {
		if digit-'0' > 9 {
			return 0, false
		}
		value = value*10 + int64(digit-'0')
	}
	if text[0] == '-' {
		value = -value
	}
	return value, len(digits) <= maxDigitCount
}

func (c *checker) checkNumber(r *rule, text []byte) bool {
	integer, isSmallInteger := parseSmallInteger(text)
	if !isSmallInteger && exceedsDigitLimit(text) {
		return c.deferToLibrary()
	}
	if r.number == nil && r.enums == nil && (isSmallInteger || !r.isIntegerOnly) {
		return true
	}
	n := number{text, float64(integer), isSmallInteger}
	if !isSmallInteger {
		n.rounded, _ = strconv.ParseFloat(string(text), 64) // an infinity if it is out of range
		if r.isIntegerOnly && !n.isInteger() {
			return false
		}
	}
	for i := range r.enums {
		if !r.enums[i].hasNumber(&n) {
			return false
		}
	}
	if r.number == nil {
		return true
	}
	for i := range r.number.bounds {
		limit := &r.number.bounds[i]
		if !limit.results.contains(n.compareTo(limit.constant)) {
			return false
		}
	}
	return r.number.divisor == nil || n.isMultipleOf(r.number.divisor)
}

func (n *number) parseExact() *big.Rat {
	exact, _ := new(big.Rat).SetString(string(n.text)) // it accepts every JSON number within the digit limit
	return exact
}

func (n *number) isInteger() bool {
	return !bytes.ContainsAny(n.text, ".eE") || n.rounded == math.Trunc(n.rounded) && n.parseExact().IsInt()
}

func (n *number) compareTo(other constant) int {
	if n.rounded != other.rounded || n.isSmallInteger && other.isRoundedExact {
		return cmp.Compare(n.rounded, other.rounded)
	}
	return n.parseExact().Cmp(other.exact)
}

func (n *number) isMultipleOf(divisor *constant) bool {
	if n.isSmallInteger && divisor.isRoundedExact {
		return math.Mod(n.rounded, divisor.rounded) == 0 // Mod is exact
	}
	return new(big.Rat).Quo(n.parseExact(), divisor.exact).IsInt()
}
