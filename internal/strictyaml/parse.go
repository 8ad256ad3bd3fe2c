// Package strictyaml parses and decodes user-written YAML. It preserves the literal text of values, rejects unknown
// keys, and never includes a value in an error, because any value may be a secret.
package strictyaml

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxBytes = 1 << 20
	maxNodes = 200_000 // with aliases expanded
	maxDepth = 64
)

// Parse returns the single document in text, with aliases and merge keys resolved and comments removed.
// It returns nil if text has no document.
func Parse(text string) (*yaml.Node, error) {
	if len(text) > maxBytes {
		return nil, errors.New("is larger than 1MiB")
	}
	// The parser decodes UTF-16 itself, but convert it here so that node columns are indexes into text.
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, newSyntaxError(err)
	}
	var root *yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			if root == nil {
				return nil, nil
			}
			return expandDocument(root, text)
		case err != nil:
			return nil, newSyntaxError(err)
		case len(document.Content) == 0 || IsNull(document.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("has a second YAML document at line %d; remove one", document.Content[0].Line)
		default:
			root = document.Content[0]
		}
	}
}

// IsNull reports whether node is nil or a YAML null.
func IsNull(node *yaml.Node) bool { return node == nil || node.ShortTag() == "!!null" }

func newSyntaxError(err error) error {
	reason := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.Contains(reason, "unknown anchor") {
		reason = "a value begins with *, but is not an alias of a known anchor"
	}
	return fmt.Errorf("is not valid YAML (%s); use spaces, not tabs, to indent and after each colon, "+
		"and quote values that begin with { [ * or contain a colon", reason)
}

// ParseFile calls Parse on the content of the file at path.
func ParseFile(path string) (*yaml.Node, error) {
	text, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(text)
}

// ReadFile returns the content of the file at path, or enough of it for Parse to reject it as too large.
func ReadFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("cannot be read: %w", err)
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return "", fmt.Errorf("cannot be read: %w", err)
	}
	return string(text), nil
}
