package jsonschema

import (
	"math"
	"regexp"
	"slices"

	library "github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
)

// rule is one of the library's compiled schemas, in the form that a checker evaluates. It is immutable once compiled.
type rule struct {
	// isUnsupported is true if the schema has a keyword that only the library evaluates.
	isUnsupported bool
	kinds         kindSet
	isIntegerOnly bool       // it restricts the numbers in kinds
	enums         []valueSet // from enum and const

	// Each is nil if the schema has no keyword for that kind.
	text   *textRule
	number *numberRule
	object *objectRule
	array  *arrayRule

	applicators *applicators // nil if there are none
}

// kindSet has one bit for each jsondoc.Kind.
type kindSet uint8

const allKinds kindSet = math.MaxUint8

func (s kindSet) hasKind(kind jsondoc.Kind) bool { return s>>(kind&7)&1 != 0 }

// applicators are the subschemas that apply to the same value as their parent.
type applicators struct {
	allOf, anyOf, oneOf []*rule // allOf includes $ref
	not                 *rule   // may be nil, like condition
	condition           *rule
	then, otherwise     *rule
}

// intRange is an inclusive range.
type intRange struct{ min, max int }

func newIntRange(minCount, maxCount *int) intRange {
	counts := intRange{0, math.MaxInt}
	if minCount != nil {
		counts.min = *minCount
	}
	if maxCount != nil {
		counts.max = *maxCount
	}
	return counts
}

func (r intRange) contains(count int) bool { return count >= r.min && count <= r.max }

// ruleCompiler converts each of the library's schemas once, so that recursive schemas give cyclic rules.
type ruleCompiler map[*library.Schema]*rule

// compileRule treats a nil source as the schema that accepts everything.
func (c ruleCompiler) compileRule(source *library.Schema) *rule {
	source = skipReferences(source)
	compiled := c[source]
	if compiled != nil {
		return compiled
	}
	compiled = &rule{kinds: allKinds}
	c[source] = compiled
	switch {
	case source == nil:
	case source.Bool == nil:
		c.compileKeywords(compiled, source)
	case !*source.Bool:
		compiled.kinds = 0
	}
	return compiled
}

// hasOverridingReference reports whether source has a $ref that disables its other keywords, as before draft 2019-09.
// The library still applies const.
func hasOverridingReference(source *library.Schema) bool {
	return source.Ref != nil && source.DraftVersion < 2019
}

// skipReferences returns the schema for which source is only an alias.
func skipReferences(source *library.Schema) *library.Schema {
	const maxAliasCount = 16 // ends a cycle
	for range maxAliasCount {
		if source == nil || !hasOverridingReference(source) || source.Const != nil {
			break
		}
		source = source.Ref
	}
	return source
}

func (c ruleCompiler) compileKeywords(r *rule, source *library.Schema) {
	if source.Const != nil {
		r.enums = append(r.enums, newValueSet([]any{*source.Const}))
	}
	if hasOverridingReference(source) {
		r.applicators = &applicators{allOf: []*rule{c.compileRule(source.Ref)}}
		return
	}
	r.isUnsupported = source.RecursiveRef != nil || source.DynamicRef != nil ||
		source.UnevaluatedProperties != nil || source.UnevaluatedItems != nil ||
		source.ContentEncoding != nil || source.ContentMediaType != nil || len(source.Extensions) > 0 ||
		len(source.Required) > maxRequiredCount || source.Pattern != nil && !isLinearPattern(source.Pattern)
	for pattern := range source.PatternProperties {
		r.isUnsupported = r.isUnsupported || !isLinearPattern(pattern)
	}
	if r.isUnsupported {
		return
	}
	if source.Types != nil && !source.Types.IsEmpty() {
		r.kinds, r.isIntegerOnly = parseTypes(source.Types.ToStrings())
	}
	if source.Enum != nil {
		r.enums = append(r.enums, newValueSet(source.Enum.Values))
	}
	r.text = newTextRule(source)
	r.number = newNumberRule(source)
	r.object = c.compileObjectRule(source)
	r.array = c.compileArrayRule(source)
	r.applicators = c.compileApplicators(source)
}

// isLinearPattern excludes backtracking patterns, which could reach their timeout here and again in the library.
func isLinearPattern(pattern library.Regexp) bool {
	_, isLinear := pattern.(*regexp.Regexp)
	return isLinear
}

func parseTypes(names []string) (kinds kindSet, isIntegerOnly bool) {
	kindByName := map[string]jsondoc.Kind{
		"null": jsondoc.Null, "boolean": jsondoc.Boolean, "number": jsondoc.Number, "integer": jsondoc.Number,
		"string": jsondoc.String, "object": jsondoc.Object, "array": jsondoc.Array,
	}
	for _, name := range names {
		kinds |= 1 << kindByName[name]
	}
	return kinds, slices.Contains(names, "integer") && !slices.Contains(names, "number")
}

func (c ruleCompiler) compileApplicators(source *library.Schema) *applicators {
	a := &applicators{
		allOf:     c.compileRules(source.AllOf),
		anyOf:     c.compileRules(source.AnyOf),
		oneOf:     c.compileRules(source.OneOf),
		not:       c.compileOptionalRule(source.Not),
		condition: c.compileOptionalRule(source.If),
		then:      c.compileRule(source.Then),
		otherwise: c.compileRule(source.Else),
	}
	if source.Ref != nil {
		a.allOf = append(a.allOf, c.compileRule(source.Ref))
	}
	if !a.requiresMatch() && a.not == nil && a.condition == nil {
		return nil
	}
	return a
}

// requiresMatch reports whether a valid value must match at least one of the subschemas. a may be nil.
func (a *applicators) requiresMatch() bool {
	return a != nil && len(a.allOf)+len(a.anyOf)+len(a.oneOf) > 0
}

func (c ruleCompiler) compileRules(sources []*library.Schema) (rules []*rule) {
	for _, source := range sources {
		rules = append(rules, c.compileRule(source))
	}
	return rules
}

// compileOptionalRule returns nil for a nil source.
func (c ruleCompiler) compileOptionalRule(source *library.Schema) *rule {
	if source == nil {
		return nil
	}
	return c.compileRule(source)
}

// compileAdditionalRule takes a keyword that the library stores as nil, a bool or a schema.
func (c ruleCompiler) compileAdditionalRule(keyword any) *rule {
	if isAllowed, ok := keyword.(bool); ok && !isAllowed {
		return new(rule)
	}
	source, _ := keyword.(*library.Schema)
	return c.compileRule(source)
}
