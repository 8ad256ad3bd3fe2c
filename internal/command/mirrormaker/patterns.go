package mirrormaker

import (
	"regexp"
	"slices"
	"strings"
)

// convertSelection converts two lists of Java regular expressions to RE2. A lone (?!prefix).* becomes an exclusion,
// since RE2 has no lookahead.
func (c *converter) convertSelection(inclusion, exclusion property) (included, excluded []string) {
	negation := regexp.MustCompile(`^\^?\(\?!([^,]*)\)\.\*\$?$`).FindStringSubmatch(inclusion.value)
	if negation != nil && isCompatiblePattern(negation[1]) {
		return []string{".*"}, append(c.convertPatterns(exclusion), "("+negation[1]+").*")
	}
	return c.convertPatterns(inclusion), c.convertPatterns(exclusion)
}

func (c *converter) convertPatterns(list property) (patterns []string) {
	for _, pattern := range list.splitList() {
		if !isCompatiblePattern(referencePattern.ReplaceAllString(pattern, "x")) {
			c.reject(list, "has %q, which is not an RE2 regular expression; use .* for any text, and an exclusion "+
				"instead of a lookaround or a class intersection", pattern)
		}
		patterns = append(patterns, c.translateReferences(pattern))
	}
	return patterns
}

// isCompatiblePattern reports whether pattern means the same in Java and in RE2, where && in a class is literal.
func isCompatiblePattern(pattern string) bool {
	_, err := regexp.Compile(pattern)
	return err == nil && !strings.Contains(pattern, "&&")
}

// matchesAny reports whether one of patterns matches the whole of name.
func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		isMatch, _ := regexp.MatchString(`^(?:`+pattern+`)$`, name) // convertPatterns reports an invalid one
		return isMatch
	})
}
