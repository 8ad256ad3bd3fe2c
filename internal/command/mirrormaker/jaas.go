package mirrormaker

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// jaasTokenPattern splits text as the java.io.StreamTokenizer of Kafka's JaasConfig does. Its groups are the text in
// double quotes, the text in single quotes, a word, and any other character. A word may also contain references,
// since Kafka resolves those before it parses. Any slash outside quotes begins a comment.
var jaasTokenPattern = regexp.MustCompile(strings.Join([]string{
	`[\x00- ]+`,
	`/\*(?s:.*?)(?:\*/|$)`,
	`/[^\r\n]*`,
	`"((?:\\(?s:.)|[^"\\\r\n])*)"?`,
	`'((?:\\(?s:.)|[^'\\\r\n])*)'?`,
	`((?:\$\{[^}]*\}|[A-Za-z_$\x{a0}-\x{10ffff}])(?:\$\{[^}]*\}|[-.\w$\x{a0}-\x{10ffff}])*)`,
	`(.)`,
}, "|"))

// jaasToken is a word or quoted text if isText is set, and otherwise one character.
type jaasToken struct {
	value  string
	isText bool
}

// parseJAAS returns the options of the one login module in text. Its errors include no part of text.
func parseJAAS(text string) (map[string]string, error) {
	tokens := tokenizeJAAS(text)
	controlFlags := []string{"required", "requisite", "sufficient", "optional"}
	if len(tokens) < 2 || !tokens[0].isText || !slices.Contains(controlFlags, strings.ToLower(tokens[1].value)) {
		return nil, errors.New("must begin with a login module and a control flag such as required, without quotes " +
			"around the whole value")
	}
	options := make(map[string]string)
	tokens = tokens[2:]
	for len(tokens) >= 3 && tokens[0].isText && tokens[1] == (jaasToken{value: "="}) && tokens[2].isText {
		options[tokens[0].value] = tokens[2].value
		tokens = tokens[3:]
	}
	switch {
	case len(tokens) == 0:
		return nil, errors.New(`must end with a semicolon; to continue it on the next line, end the line with \`)
	case tokens[0] != jaasToken{value: ";"}:
		return nil, errors.New(`has an option that is not name="value"; a quote in a value is written \\"`)
	case len(tokens) > 1:
		return nil, errors.New("has text after its semicolon; a client has exactly one login module")
	}
	return options, nil
}

func tokenizeJAAS(text string) (tokens []jaasToken) {
	for _, groups := range jaasTokenPattern.FindAllStringSubmatch(text, -1) {
		match, quoted, word, character := groups[0], groups[1]+groups[2], groups[3], groups[4]
		switch {
		case match[0] == '"' || match[0] == '\'':
			tokens = append(tokens, jaasToken{unescapeJAAS(quoted), true})
		case word != "":
			tokens = append(tokens, jaasToken{word, true})
		case character != "":
			tokens = append(tokens, jaasToken{character, false})
		}
	}
	return tokens
}

// unescapeJAAS decodes octal and control escapes. Any other escaped character stands for itself.
func unescapeJAAS(text string) string {
	controls := map[string]string{"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
	escape := regexp.MustCompile(`(?s)\\([0-3][0-7]{0,2}|[4-7][0-7]?|.)`)
	return escape.ReplaceAllStringFunc(text, func(match string) string {
		if code, err := strconv.ParseUint(match[1:], 8, 8); err == nil {
			return string(rune(code))
		}
		if control, found := controls[match[1:]]; found {
			return control
		}
		return match[1:]
	})
}
