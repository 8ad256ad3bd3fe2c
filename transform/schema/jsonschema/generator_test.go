package jsonschema

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// generator produces random schemas and documents from the same few names and scalars, so that they often match.
type generator struct{ *rand.Rand }

func (g generator) pickText(choices ...string) string { return choices[g.IntN(len(choices))] }

// joinItems joins between minCount and maxCount results of generate with commas.
func (g generator) joinItems(minCount, maxCount int, generate func() string) string {
	items := make([]string, minCount+g.IntN(maxCount-minCount+1))
	for i := range items {
		items[i] = generate()
	}
	return strings.Join(items, g.pickText(",", ",", " ,\n"))
}

// generateName includes two spellings of "a", and names with the same hashName.
func (g generator) generateName() string {
	return g.pickText(`"a"`, `"a"`, `"\u0061"`, `"b"`, `"b"`, `"abc"`, `"axc"`, `""`, `"é"`)
}

func (g generator) generateNumber() string {
	if g.IntN(2) == 0 {
		return g.pickText("0", "1", "2", "3", "-1", "10")
	}
	return g.pickText("-0", "0.0", "1.0", "1e0", "10E-1", "1e+1", "0.5", "1.5", "0.1", "0.3", "0.10000000000000001",
		"1.00000000000000000001", "0.99999999999999999999", "999999999999999", "9007199254740992", "9007199254740993",
		"9007199254740992.5", "18446744073709551617", "1e400", "2e400", "-1e400", "1e-400", "-2.5")
}

func (g generator) generateScalar() string {
	switch g.IntN(7) {
	case 0:
		return g.pickText("null", "true", "false")
	case 1, 2, 3:
		return g.generateNumber()
	case 4:
		return g.generateName()
	default:
		return g.pickText(`"1"`, `"null"`, `"a\n"`, `"\u00e9"`, `"éé"`, `"😀"`, `"\ud83d\ude00"`, `"\\ud800"`,
			`"2027-01-02"`, `"a@mail.example"`, `"abcde"`)
	}
}

// generateValue includes duplicate names. If isMalformed is true, it also includes values that no schema accepts.
func (g generator) generateValue(depth int, isMalformed bool) string {
	generateChild := func() string { return g.generateValue(depth-1, isMalformed) }
	choice := g.IntN(10)
	switch {
	case isMalformed && choice == 9:
		return g.pickText("1e1000", strings.Repeat("1", 1001), `"\ud800"`, `"\uDC00a"`, "\"\xff\"", `{"\ud800":1}`)
	case depth > 0 && choice < 4:
		return "{" + g.joinItems(0, 4, func() string { return g.generateName() + ":" + generateChild() }) + "}"
	case depth > 0 && choice < 6:
		return "[" + g.joinItems(0, 4, generateChild) + "]"
	default:
		return g.generateScalar()
	}
}

func (g generator) generateRootSchema() string {
	dialect := g.pickText("draft-04", "draft-06", "draft-07", "draft-07", "draft/2019-09", "draft/2020-12")
	return fmt.Sprintf(`{"$schema":"http://json-schema.org/%s/schema","definitions":{"d":%s},%s}`,
		dialect, g.generateSchema(2), g.joinItems(1, 3, func() string { return g.generateKeyword(3) }))
}

func (g generator) generateSchema(depth int) string {
	if depth <= 0 || g.IntN(12) == 0 {
		return g.pickText("{}", "true", "false", `{"type":"integer"}`, `{"type":"string"}`)
	}
	return "{" + g.joinItems(1, 2, func() string { return g.generateKeyword(depth) }) + "}"
}

// generateKeyword ignores the dialect. Compile removes the keywords that are invalid in it.
func (g generator) generateKeyword(depth int) string {
	subschema := func() string { return g.generateSchema(depth - 1) }
	namedSubschema := func() string { return g.generateName() + ":" + subschema() }
	typeName := func() string {
		return g.pickText(`"null"`, `"boolean"`, `"integer"`, `"number"`, `"string"`, `"object"`, `"array"`)
	}
	constant := func() string { return g.generateValue(g.IntN(5)/4, false) }
	format := func(value string, keywords ...string) string { return `"` + g.pickText(keywords...) + `":` + value }
	switch g.IntN(21) {
	case 0:
		return format(g.pickText(typeName(), "["+g.joinItems(2, 3, typeName)+"]"), "type")
	case 1:
		return format("["+g.joinItems(1, 4, constant)+"]", "enum")
	case 2:
		return format(constant(), "const")
	case 3, 4:
		return format(g.generateNumber(), "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
	case 5, 6:
		return format(fmt.Sprint(g.IntN(4)), "minLength", "maxLength", "minItems", "maxItems",
			"minProperties", "maxProperties")
	case 7:
		return g.pickText(`"pattern":"^a"`, `"pattern":"^.$"`, `"pattern":"^(?!a)"`, `"format":"date"`,
			`"format":"email"`, `"uniqueItems":true`, `"uniqueItems":true`, `"minimum":1,"exclusiveMinimum":true`)
	case 8, 9:
		return format("{"+g.joinItems(1, 4, namedSubschema)+"}", "properties")
	case 10:
		return format("{"+namedSubschema()+"}", "patternProperties", "dependencies", "dependentSchemas")
	case 11:
		return format("["+g.joinItems(1, 2, g.generateName)+"]", "required")
	case 12:
		return format("{"+g.generateName()+":["+g.generateName()+"]}", "dependencies", "dependentRequired")
	case 13:
		return format(subschema(), "additionalProperties", "additionalProperties", "items", "items", "propertyNames")
	case 14:
		return format("["+g.joinItems(1, 2, subschema)+"]", "items", "prefixItems") + "," +
			format(subschema(), "additionalItems", "items", "unevaluatedItems")
	case 15:
		return format(subschema(), "contains") + "," + format(fmt.Sprint(g.IntN(3)), "minContains", "maxContains")
	case 16, 17:
		return format("["+g.joinItems(1, 3, subschema)+"]", "allOf", "anyOf", "oneOf")
	case 18:
		return format(subschema(), "not", "not", "not", "unevaluatedProperties")
	case 19:
		return format(subschema(), "if") + "," + format(subschema(), "then", "else")
	default:
		return format(g.pickText(`"#"`, `"#/definitions/d"`, `"#/definitions/d"`), "$ref")
	}
}
