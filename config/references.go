package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
)

var (
	// candidatePattern matches text that may be intended as a reference. Its groups are the dollar signs, and
	// then either a form such as {env:...}, which may contain one level of braces, or a bare {NAME}.
	candidatePattern = regexp.MustCompile(
		`(\$+)(?:(\{\s*(?i:env)\s*[:.](?:\{[^{}]*\}|[^{}])*\}?)|\{([A-Za-z_]\w*)(?::?[-?][^}]*)?\})`)
	// referencePattern matches a valid reference. Its groups are the name, and the default with its :- prefix.
	referencePattern = regexp.MustCompile(`(?s)^\{env:([A-Za-z_]\w*)(:-.*)?\}$`)
)

// referenceError reports a ${...} that cannot be expanded. It never includes the value, which may be a secret.
type referenceError struct {
	error
	option string // the innermost key on the path to the value
}

// substitution is the value of a variable, and the reference that error messages show in its place.
type substitution struct{ reference, value string }

// expander replaces the ${env:NAME} references in one setting of the file.
type expander struct {
	substitutions []substitution
	errs          []error
}

// expandNode returns a copy of node with the references in its scalars expanded. path is the keys leading to node.
func (e *expander) expandNode(node *yaml.Node, path []string) *yaml.Node {
	expanded := *node
	expanded.Content = nil
	switch node.Kind {
	case yaml.ScalarNode:
		expanded.Value = e.expandText(node.Value, path)
		if expanded.Value != node.Value && node.Style == 0 {
			expanded.Tag = "" // infer the type of an unquoted value from its new text, so that it can be a number
			if expanded.Value != "" && strictyaml.IsNull(&expanded) {
				expanded.Tag = "!!str"
			}
		}
	case yaml.MappingNode:
		for key, entry := range strictyaml.Entries(node) {
			if strings.Contains(key.Value, "${env:") {
				e.addError(path, errors.New("has a reference in a key; only values can have one"))
			}
			entryPath := append(slices.Clip(path), strictyaml.NormalizeKey(key))
			expanded.Content = append(expanded.Content, key, e.expandNode(entry, entryPath))
		}
	default:
		for _, item := range node.Content {
			expanded.Content = append(expanded.Content, e.expandNode(item, path))
		}
	}
	return &expanded
}

// expandText makes one pass, so substituted text is never expanded. Before a reference, $$ is a literal dollar sign.
func (e *expander) expandText(text string, path []string) string {
	isTemplate := isReplacementTemplate(path)
	return candidatePattern.ReplaceAllStringFunc(text, func(candidate string) string {
		groups := candidatePattern.FindStringSubmatch(candidate)
		dollars, reference, bareName := groups[1], groups[2], groups[3]
		isEscaped := len(dollars)%2 == 0
		prefix := dollars[:len(dollars)/2]
		if isTemplate && (isEscaped || bareName != "") {
			return candidate // the step expands $$ and ${name} itself
		}
		if isEscaped {
			return prefix + candidate[len(dollars):]
		}
		replacement, err := e.resolveReference(reference, bareName)
		if err != nil {
			e.addError(path, err)
			return candidate
		}
		if isTemplate {
			return strings.ReplaceAll(prefix+replacement, "$", "$$")
		}
		return prefix + replacement
	})
}

func (e *expander) resolveReference(reference, bareName string) (string, error) {
	if bareName != "" {
		if bareName != strings.ToUpper(bareName) {
			bareName = "NAME" // it may be part of a password
		}
		return "", fmt.Errorf("has a reference without env:; use ${env:%s} for a variable, or $${ for a literal ${",
			bareName)
	}
	groups := referencePattern.FindStringSubmatch(reference)
	if groups == nil || strings.Contains(reference, "${") {
		return "", errors.New("has a malformed reference; use ${env:NAME} or ${env:NAME:-default}, without nesting")
	}
	name := groups[1]
	fallback, hasDefault := strings.CutPrefix(groups[2], ":-")
	text := getTrimmedEnv(name)
	if text != "" {
		e.substitutions = append(e.substitutions, substitution{"${env:" + name + "}", text})
	} else if !hasDefault {
		return "", fmt.Errorf("references a variable, but %s is unset or empty; set it, or use ${env:%[1]s:-default}",
			name)
	}
	return cmp.Or(text, fallback), nil
}

func (e *expander) addError(path []string, err error) {
	e.errs = append(e.errs, referenceError{err, path[len(path)-1]})
}

// isReplacementTemplate reports whether path leads to a step option in which ${name} is a capture group.
func isReplacementTemplate(path []string) bool {
	index := slices.Index(path, stepsKey)
	option := strings.Join(path[index+1:], "/")
	return index >= 0 && slices.Contains([]string{"replace/with", "topic/to", "topic"}, option)
}

// HasVariablesInSteps reports whether transforms, topics or routes contain the value of a ${env:NAME} reference.
func (c *Config) HasVariablesInSteps() bool {
	hasVariables := func(key string) bool { return len(c.substitutions[key]) > 0 }
	return slices.ContainsFunc([]string{stepsKey, topicsKey, routesKey}, hasVariables)
}

// redactSubstitutions replaces the values of variables in an error message, since any of them may be a secret.
func redactSubstitutions(message string, substitutions []substitution) string {
	const minUnquotedLength = 8 // a shorter value could be a word or a number of the message itself
	var pairs []string
	for _, each := range substitutions {
		quoted := strconv.Quote(each.value)
		pairs = append(pairs, quoted, strconv.Quote(each.reference))
		if len(each.value) >= minUnquotedLength {
			pairs = append(pairs, each.value, each.reference, quoted[1:len(quoted)-1], each.reference)
		}
	}
	return strings.NewReplacer(pairs...).Replace(message)
}

// findReferencedVariables returns the names of the variables that node and its descendants refer to.
func findReferencedVariables(node *yaml.Node) (names []string) {
	for _, candidate := range candidatePattern.FindAllStringSubmatch(node.Value, -1) {
		if groups := referencePattern.FindStringSubmatch(candidate[2]); groups != nil {
			names = append(names, groups[1])
		}
	}
	for _, child := range node.Content {
		names = append(names, findReferencedVariables(child)...)
	}
	return names
}
