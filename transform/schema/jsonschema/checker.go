package jsonschema

import (
	"bytes"
	"encoding/json/jsontext"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
)

// maxCheckDepth ends a cycle of references. It is below jsondoc.MaxDepth, which edits can exceed.
const maxCheckDepth = 200

// checker evaluates rules on the nodes that the steps have already parsed, without converting them to Go maps.
//
// Unless isUndecided is set, each result equals the library's, so that it can be negated for not, oneOf and if.
// A result of true also implies that every number in the value has been checked against the digit limit.
type checker struct {
	document    *jsondoc.Document
	isUndecided bool // only the library can validate the value, and all results are meaningless
	// textBudget bounds the bytes of strings read, since the document retains a copy each time it unescapes one.
	textBudget int
}

// isCertainlyValid reports whether value, whose JSON is raw, is valid. If it returns false, the library must decide.
func (r *rule) isCertainlyValid(document *jsondoc.Document, value jsondoc.Node, raw []byte) bool {
	if !utf8.Valid(raw) {
		return false
	}
	c := checker{document: document, textBudget: math.MaxInt}
	if bytes.IndexByte(raw, '\\') >= 0 {
		if hasUnpairedSurrogate(raw) {
			return false
		}
		const maxReadsPerByte, minTextBudget = 8, 64 << 10
		c.textBudget = maxReadsPerByte*len(raw) + minTextBudget
	}
	return c.checkValue(r, value, 0) && !c.isUndecided
}

func hasUnpairedSurrogate(raw []byte) bool {
	mayHaveSurrogate := bytes.Contains(raw, []byte(`\ud`)) || bytes.Contains(raw, []byte(`\uD`))
	return mayHaveSurrogate && !jsontext.Value(raw).IsValid(jsontext.AllowDuplicateNames(true))
}

// deferToLibrary sets isUndecided, and returns false to end the evaluation.
func (c *checker) deferToLibrary() bool {
	c.isUndecided = true
	return false
}

func (c *checker) checkValue(r *rule, value jsondoc.Node, depth int) bool {
	if c.isUndecided || r.isUnsupported || depth > maxCheckDepth || c.textBudget < 0 {
		return c.deferToLibrary()
	}
	kind := c.document.Kind(value)
	if !r.kinds.hasKind(kind) {
		return false
	}
	var isValid bool
	switch kind {
	case jsondoc.String:
		isValid = r.text == nil && r.enums == nil || r.checkText(c.readText(value))
	case jsondoc.Number:
		isValid = c.checkNumber(r, c.document.Raw(value))
	case jsondoc.Object, jsondoc.Array:
		isValid = c.checkContainer(r, value, depth+1)
	default:
		isValid = r.enums == nil || r.checkLiteral(c.document.Raw(value))
	}
	return isValid && (r.applicators == nil || c.checkApplicators(r.applicators, value, depth+1))
}

func (c *checker) readText(value jsondoc.Node) []byte {
	text, _ := c.document.Text(value) // isCertainlyValid has excluded invalid Unicode
	c.textBudget -= len(text)
	return text
}

func (c *checker) readName(member jsondoc.Node) []byte {
	name := c.document.NameBytes(member)
	c.textBudget -= len(name)
	return name
}

func (c *checker) checkContainer(r *rule, container jsondoc.Node, depth int) bool {
	if r.enums != nil {
		if slices.ContainsFunc(r.enums, func(set valueSet) bool { return !set.hasContainer }) {
			return false
		}
		return c.deferToLibrary()
	}
	isObject := c.document.Kind(container) == jsondoc.Object
	switch {
	case isObject && r.object != nil:
		return c.checkObject(r.object, container, depth)
	case !isObject && r.array != nil:
		return c.checkArray(r.array, container, depth)
	case r.applicators.requiresMatch():
		return true // the subschema that matches visits the children
	}
	unconstrained := rule{kinds: allKinds}
	for child := c.document.FirstChild(container); child != 0; child = c.document.NextSibling(child) {
		if !c.checkValue(&unconstrained, child, depth) {
			return false
		}
	}
	return true
}

func (c *checker) checkApplicators(a *applicators, value jsondoc.Node, depth int) bool {
	switch {
	case c.countMatches(a.allOf, value, depth, len(a.allOf)) < len(a.allOf),
		a.anyOf != nil && c.countMatches(a.anyOf, value, depth, 1) == 0,
		a.oneOf != nil && c.countMatches(a.oneOf, value, depth, 2) != 1,
		a.not != nil && c.checkValue(a.not, value, depth):
		return false
	case a.condition == nil:
		return true
	case c.checkValue(a.condition, value, depth):
		return c.checkValue(a.then, value, depth)
	default:
		return c.checkValue(a.otherwise, value, depth)
	}
}

// countMatches returns how many of rules accept value, up to maxCount.
func (c *checker) countMatches(rules []*rule, value jsondoc.Node, depth, maxCount int) (count int) {
	for i := 0; i < len(rules) && count < maxCount; i++ {
		if c.checkValue(rules[i], value, depth) {
			count++
		}
	}
	return count
}

// hasDuplicates reports whether getKey returns equal bytes for two children of container.
func (c *checker) hasDuplicates(container jsondoc.Node, getKey func(jsondoc.Node) []byte) bool {
	const maxKeyCount = 64 // the comparisons are quadratic
	keys := make([][]byte, 0, maxKeyCount)
	for child := range c.document.Children(container) {
		if len(keys) == maxKeyCount {
			return c.deferToLibrary()
		}
		key := getKey(child)
		if slices.ContainsFunc(keys, func(other []byte) bool { return bytes.Equal(key, other) }) {
			return true
		}
		keys = append(keys, key)
	}
	return false
}
