package jsonschema

import (
	"bytes"
	"regexp"

	library "github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
)

// maxRequiredCount is the size of the bit set in which checkObject tracks the required properties.
const maxRequiredCount = 512

// objectRule has the keywords for objects.
type objectRule struct {
	properties map[string]*property
	// propertyCache has one of the properties for each value of hashName, which costs far less than the map's hash.
	propertyCache [64]*property
	requiredCount int
	patterns      []patternProperty
	additional    *rule
	names         *rule // may be nil
	memberCounts  intRange
	dependencies  []dependency
}

// property is a name that occurs in properties or in required.
type property struct {
	name          string
	rule          *rule // nil if the name occurs only in required
	isRequired    bool
	requiredIndex uint
}

type patternProperty struct {
	pattern *regexp.Regexp
	rule    *rule
}

// dependency applies if the object has a member called name.
type dependency struct {
	name          string
	requiredNames []string
	rule          *rule // may be nil
}

func (c ruleCompiler) compileObjectRule(source *library.Schema) *objectRule {
	dependencies := c.compileDependencies(source)
	if len(source.Properties)+len(source.Required)+len(source.PatternProperties)+len(dependencies) == 0 &&
		source.AdditionalProperties == nil && source.PropertyNames == nil &&
		source.MinProperties == nil && source.MaxProperties == nil {
		return nil
	}
	r := &objectRule{
		properties:   make(map[string]*property),
		additional:   c.compileAdditionalRule(source.AdditionalProperties),
		names:        c.compileOptionalRule(source.PropertyNames),
		memberCounts: newIntRange(source.MinProperties, source.MaxProperties),
		dependencies: dependencies,
	}
	for name, subschema := range source.Properties {
		r.addProperty(name).rule = c.compileRule(subschema)
	}
	for _, name := range source.Required {
		required := r.addProperty(name)
		if !required.isRequired {
			required.isRequired = true
			required.requiredIndex = uint(r.requiredCount)
			r.requiredCount++
		}
	}
	for pattern, subschema := range source.PatternProperties {
		r.patterns = append(r.patterns, patternProperty{pattern.(*regexp.Regexp), c.compileRule(subschema)})
	}
	return r
}

func (c ruleCompiler) compileDependencies(source *library.Schema) (dependencies []dependency) {
	for name, keyword := range source.Dependencies {
		requiredNames, _ := keyword.([]string)
		subschema, _ := keyword.(*library.Schema)
		dependencies = append(dependencies, dependency{name, requiredNames, c.compileOptionalRule(subschema)})
	}
	for name, requiredNames := range source.DependentRequired {
		dependencies = append(dependencies, dependency{name: name, requiredNames: requiredNames})
	}
	for name, subschema := range source.DependentSchemas {
		dependencies = append(dependencies, dependency{name: name, rule: c.compileRule(subschema)})
	}
	return dependencies
}

// addProperty returns the existing property called name, if there is one.
func (r *objectRule) addProperty(name string) *property {
	if r.properties[name] == nil {
		r.properties[name] = &property{name: name}
		r.propertyCache[hashName([]byte(name))] = r.properties[name]
	}
	return r.properties[name]
}

// hashName returns an index of propertyCache.
func hashName(name []byte) uint {
	if len(name) == 0 {
		return 0
	}
	return (uint(len(name))*11 + uint(name[0])*5 + uint(name[len(name)-1])) % 64
}

func (c *checker) checkObject(r *objectRule, object jsondoc.Node, depth int) bool {
	var seenRequired [maxRequiredCount / 64]uint64
	var memberCount, requiredCount int
	for member := c.document.FirstChild(object); member != 0; member = c.document.NextSibling(member) {
		memberCount++
		name := c.readName(member)
		declared := r.propertyCache[hashName(name)]
		if declared != nil && declared.name != string(name) {
			declared = r.properties[string(name)]
		}
		var memberRule *rule
		if declared != nil {
			memberRule = declared.rule
			word := &seenRequired[declared.requiredIndex/64]
			bit := uint64(1) << (declared.requiredIndex % 64)
			if declared.isRequired && *word&bit == 0 {
				*word |= bit
				requiredCount++
			}
		}
		if memberRule != nil && !c.checkValue(memberRule, member, depth) {
			return c.rejectMember(member, name)
		}
		needsPatterns := memberRule == nil || r.patterns != nil
		if needsPatterns && !c.checkPatternProperties(r, member, name, memberRule != nil, depth) {
			return c.rejectMember(member, name)
		}
		if r.names != nil && !c.checkName(r.names, name) {
			return false
		}
	}
	return requiredCount == r.requiredCount && c.checkMemberCount(r.memberCounts, object, memberCount) &&
		(r.dependencies == nil || c.checkDependencies(r.dependencies, object, depth))
}

// checkPatternProperties applies patternProperties, and additionalProperties if nothing else applies to member.
func (c *checker) checkPatternProperties(
	r *objectRule, member jsondoc.Node, name []byte, isEvaluated bool, depth int,
) bool {
	for _, candidate := range r.patterns {
		if candidate.pattern.Match(name) {
			if !c.checkValue(candidate.rule, member, depth) {
				return false
			}
			isEvaluated = true
		}
	}
	return isEvaluated || c.checkValue(r.additional, member, depth)
}

// rejectMember returns false for an invalid member. Of duplicate names, the library validates only the last.
func (c *checker) rejectMember(member jsondoc.Node, name []byte) bool {
	for later := c.document.NextSibling(member); later != 0 && !c.isUndecided; later = c.document.NextSibling(later) {
		c.isUndecided = bytes.Equal(c.readName(later), name)
	}
	return false
}

func (c *checker) checkName(r *rule, name []byte) bool {
	if r.isUnsupported || r.applicators != nil {
		return c.deferToLibrary()
	}
	return r.kinds.hasKind(jsondoc.String) && r.checkText(name)
}

// checkMemberCount takes a memberCount that includes duplicate names, which the library counts once.
func (c *checker) checkMemberCount(counts intRange, object jsondoc.Node, memberCount int) bool {
	if (counts.min > 1 || memberCount > counts.max) && c.hasDuplicates(object, c.readName) {
		return c.deferToLibrary()
	}
	return counts.contains(memberCount)
}

func (c *checker) checkDependencies(dependencies []dependency, object jsondoc.Node, depth int) bool {
	for _, d := range dependencies {
		if !c.hasMember(object, d.name) {
			continue
		}
		for _, name := range d.requiredNames {
			if !c.hasMember(object, name) {
				return false
			}
		}
		if d.rule != nil && !c.checkValue(d.rule, object, depth) {
			return false
		}
	}
	return true
}

func (c *checker) hasMember(object jsondoc.Node, name string) bool {
	for member := range c.document.Children(object) {
		if string(c.readName(member)) == name {
			return true
		}
	}
	return false
}
