package strictyaml

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Canonicalize returns a text that is equal for two nodes of Parse if they differ only in layout, quoting or comments.
// The order of a mapping's entries is significant. The text contains every value, so it must not be displayed.
func Canonicalize(node *yaml.Node) string {
	if IsNull(node) {
		return "null"
	}
	var children []string
	for _, child := range node.Content {
		children = append(children, Canonicalize(child))
	}
	return node.ShortTag() + strconv.Quote(node.Value) + "[" + strings.Join(children, ",") + "]"
}
