package jsonschema

import (
	"regexp"
	"unicode/utf8"

	library "github.com/santhosh-tekuri/jsonschema/v6"
)

// textRule has the keywords for strings.
type textRule struct {
	runeCounts intRange
	pattern    *regexp.Regexp  // may be nil
	format     *library.Format // may be nil; every format accepts all values but strings
}

func newTextRule(source *library.Schema) *textRule {
	if source.MinLength == nil && source.MaxLength == nil && source.Pattern == nil && source.Format == nil {
		return nil
	}
	pattern, _ := source.Pattern.(*regexp.Regexp)
	return &textRule{newIntRange(source.MinLength, source.MaxLength), pattern, source.Format}
}

// checkText takes the unescaped content of a string.
func (r *rule) checkText(text []byte) bool {
	for i := range r.enums {
		if !r.enums[i].strings[string(text)] {
			return false
		}
	}
	return r.text == nil || r.text.checkLength(text) &&
		(r.text.pattern == nil || r.text.pattern.Match(text)) &&
		(r.text.format == nil || r.text.format.Validate(string(text)) == nil)
}

// checkLength counts the runes of text only if its byte count does not decide the result.
func (r *textRule) checkLength(text []byte) bool {
	minRuneCount := (len(text) + utf8.UTFMax - 1) / utf8.UTFMax
	if minRuneCount >= r.runeCounts.min && len(text) <= r.runeCounts.max {
		return true
	}
	runeCount := 0
	for _, b := range text { // utf8.RuneCount allocates for long text that is not ASCII
		if utf8.RuneStart(b) {
			runeCount++
		}
	}
	return r.runeCounts.contains(runeCount)
}
