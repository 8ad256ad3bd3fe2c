package jsonschema

import (
	"bytes"
	"cmp"

	library "github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
)

// arrayRule has the keywords for arrays.
type arrayRule struct {
	prefix        []*rule // for the first elements, by index
	rest          *rule
	elementCounts intRange
	isUnique      bool
	contains      *rule // may be nil
	matchCounts   intRange
}

func (c ruleCompiler) compileArrayRule(source *library.Schema) *arrayRule {
	if source.Items == nil && source.Items2020 == nil && source.PrefixItems == nil && source.Contains == nil &&
		source.MinItems == nil && source.MaxItems == nil && !source.UniqueItems {
		return nil
	}
	r := &arrayRule{
		prefix:        c.compileRules(source.PrefixItems),
		rest:          c.compileRule(source.Items2020),
		elementCounts: newIntRange(source.MinItems, source.MaxItems),
		isUnique:      source.UniqueItems,
		contains:      c.compileOptionalRule(source.Contains),
		matchCounts:   newIntRange(cmp.Or(source.MinContains, new(1)), source.MaxContains),
	}
	switch items := source.Items.(type) { // before draft 2020-12
	case *library.Schema:
		r.rest = c.compileRule(items)
	case []*library.Schema:
		r.prefix = c.compileRules(items)
		r.rest = c.compileAdditionalRule(source.AdditionalItems)
	}
	return r
}

func (c *checker) checkArray(r *arrayRule, array jsondoc.Node, depth int) bool {
	var elementCount, matchCount int
	for element := c.document.FirstChild(array); element != 0; element = c.document.NextSibling(element) {
		elementRule := r.rest
		if elementCount < len(r.prefix) {
			elementRule = r.prefix[elementCount]
		}
		if !c.checkValue(elementRule, element, depth) {
			return false
		}
		if r.contains != nil && c.checkValue(r.contains, element, depth) {
			matchCount++
		}
		elementCount++
	}
	return r.elementCounts.contains(elementCount) && (r.contains == nil || r.matchCounts.contains(matchCount)) &&
		(!r.isUnique || elementCount < 2 || !c.hasDuplicates(array, c.readCanonicalJSON))
}

// readCanonicalJSON returns the JSON of value. It defers to the library if an equal value could be spelled otherwise.
func (c *checker) readCanonicalJSON(value jsondoc.Node) []byte {
	kind := c.document.Kind(value)
	if kind == jsondoc.Object || kind == jsondoc.Array {
		c.deferToLibrary()
		return nil
	}
	raw := c.document.Raw(value)
	if kind == jsondoc.String && bytes.IndexByte(raw, '\\') >= 0 ||
		kind == jsondoc.Number && (bytes.ContainsAny(raw, ".eE") || string(raw) == "-0") {
		c.deferToLibrary()
	}
	return raw
}
