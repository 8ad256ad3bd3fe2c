package builtin

import (
	"bytes"
	"errors"
	"strconv"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/transform/builtin/internal/decimal"
	"github.com/kafkarelay/kafka-relay/transform/schema"
	"github.com/kafkarelay/kafka-relay/transform/schema/connect"
)

type castOptions struct {
	Fields stringList `help:"Paths of fields."`
	To     string     `enum:"string,integer,number,boolean,json" help:"The type to convert to. json parses a string."`
}

func newCastEdit(options castOptions, s *builtinStep) (edit, error) {
	s.requireOption("fields", len(options.Fields.items) > 0)
	s.requireOption("to", options.To != "")
	rule := connect.TypeRule{To: connect.Inferred, Preserves: isNotString}
	cast := castToJSON
	switch s.chooseOption("to", options.To) {
	case "string":
		rule = connect.TypeRule{To: connect.String, Preserves: isString}
		cast = castToString
	case "integer":
		rule = connect.TypeRule{To: connect.Int64, Preserves: isInteger}
		cast = castToInteger
	case "number":
		rule = connect.TypeRule{To: connect.Double, Preserves: isNumber}
		cast = castToNumber
	case "boolean":
		rule = connect.TypeRule{To: connect.Boolean}
		cast = castToBoolean
	}
	return s.newRewriteEdit(options.Fields, rule, cast), nil
}

func castToString(old content, _ []byte) (content, error) {
	if old.kind == jsondoc.String {
		return old, errUnchanged
	}
	return content{jsondoc.String, old.text}, nil
}

func castToJSON(old content, _ []byte) (content, error) {
	if old.kind != jsondoc.String {
		return old, errUnchanged
	}
	return content{jsondoc.Object, old.text}, nil // store parses the text, which determines the actual kind
}

// castToNumber copies the digits without parsing them, so nothing is rounded.
func castToNumber(old content, buffer []byte) (content, error) {
	switch old.kind {
	case jsondoc.Number:
		return old, nil
	case jsondoc.Boolean:
		if old.text[0] == 't' {
			return content{jsondoc.Number, append(buffer, '1')}, nil
		}
		return content{jsondoc.Number, append(buffer, '0')}, nil
	case jsondoc.String:
		digits := bytes.TrimSpace(old.text)
		if len(digits) > 0 && (digits[0] == '-' || digits[0] == '+') {
			buffer = append(buffer, bytes.TrimPrefix(digits[:1], []byte("+"))...)
			digits = digits[1:]
		}
		for len(digits) > 1 && digits[0] == '0' && digits[1]-'0' <= 9 {
			digits = digits[1:]
		}
		buffer = append(buffer, digits...)
		if jsondoc.IsNumber(buffer) && digits[0] != '-' {
			return content{jsondoc.Number, buffer}, nil
		}
		return old, errors.New("is text that is not a number")
	}
	return old, newTypeError(old.kind, "text, a number or a boolean")
}

func castToInteger(old content, buffer []byte) (content, error) {
	number, err := castToNumber(old, buffer)
	if err != nil {
		return old, err
	}
	if old.kind != jsondoc.Number {
		buffer = number.text[len(number.text):] // number.text is in buffer, so append after it
	}
	digits, err := decimal.AppendInteger(buffer, number.text, 0)
	return content{jsondoc.Number, digits}, err
}

func castToBoolean(old content, buffer []byte) (content, error) {
	text := bytes.TrimSpace(old.text)
	isTrue := bytes.EqualFold(text, []byte("true")) || string(text) == "1"
	switch {
	case old.kind == jsondoc.Number:
		mantissa, _ := schema.CutExponent(text)
		isTrue = bytes.ContainsAny(mantissa, "123456789")
	case !isTrue && !bytes.EqualFold(text, []byte("false")) && string(text) != "0":
		return old, errors.New("is not true, false, 1, 0 or a number")
	}
	return content{jsondoc.Boolean, strconv.AppendBool(buffer, isTrue)}, nil
}
