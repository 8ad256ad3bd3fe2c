package jsonschema

import (
	"encoding/json"
	"math/big"
	"slices"
	"strconv"
)

// valueSet has the values of an enum or const keyword.
type valueSet struct {
	strings      map[string]bool
	numbers      []constant
	literals     []string // null, true or false, as JSON
	hasContainer bool
}

func newValueSet(values []any) valueSet {
	set := valueSet{strings: make(map[string]bool)}
	for _, value := range values {
		switch value := value.(type) {
		case string:
			set.strings[value] = true
		case json.Number:
			if exact, ok := new(big.Rat).SetString(string(value)); ok {
				set.numbers = append(set.numbers, newConstant(exact))
			}
		case bool:
			set.literals = append(set.literals, strconv.FormatBool(value))
		case nil:
			set.literals = append(set.literals, "null")
		default:
			set.hasContainer = true
		}
	}
	return set
}

// checkLiteral takes the JSON of a null or a boolean.
func (r *rule) checkLiteral(raw []byte) bool {
	return !slices.ContainsFunc(r.enums, func(set valueSet) bool { return !slices.Contains(set.literals, string(raw)) })
}

func (s *valueSet) hasNumber(n *number) bool {
	return slices.ContainsFunc(s.numbers, func(member constant) bool { return n.compareTo(member) == 0 })
}
