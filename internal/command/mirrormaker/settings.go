package mirrormaker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/config"
)

// setting is one key of the YAML file.
type setting struct {
	key     string
	values  []string
	isList  bool
	origin  property
	comment string // in place of the key of origin
	// isOptional lets validateSettings drop the setting if the relay rejects its value.
	isOptional bool
}

func (c *converter) add(key, value string, origin property) {
	c.settings = append(c.settings, setting{key: key, values: []string{value}, origin: origin})
}

func (c *converter) addWithComment(key, value, comment string) {
	c.settings = append(c.settings, setting{key: key, values: []string{value}, comment: comment})
}

// addList adds nothing if there are no values.
func (c *converter) addList(key string, values []string, origin property) {
	if len(values) > 0 {
		c.settings = append(c.settings, setting{key: key, values: values, isList: true, origin: origin})
	}
}

// addText adds the value of p, which is no secret, if it has one.
func (c *converter) addText(key string, p property) {
	if p.value != "" {
		c.add(key, c.translateReferences(p.value), p)
	}
}

// addOptional is addText for a setting that the relay works without. It appends unit to the value.
func (c *converter) addOptional(key string, p property, unit string) {
	if p.value != "" {
		value := c.translateReferences(p.value) + unit
		c.settings = append(c.settings, setting{key: key, values: []string{value}, origin: p, isOptional: true})
	}
}

// validateSettings loads the settings as the relay would. It drops each optional one that is rejected, and fails the
// import for any other. The files and variables that they name may exist only on another machine, so those are exempt.
func (c *converter) validateSettings() {
	_, errs := config.LoadText(c.renderYAML())
	for _, err := range errs {
		index := slices.IndexFunc(c.settings, func(s setting) bool { return s.key == err.Key })
		if index < 0 {
			c.errs = append(c.errs, fmt.Errorf("the flow %s needs %s, which %s", c.flow, err.Key, err.Message))
			continue
		}
		rejected := c.settings[index]
		switch {
		case slices.ContainsFunc(rejected.values, referencePattern.MatchString):
		case rejected.isOptional:
			c.dropSetting(index, fmt.Sprintf("As %s, it %s.", err.Key, err.Message))
			c.validateSettings() // the remaining errors may have depended on it
			return
		default:
			origin := property{key: cmp.Or(rejected.origin.key, "the flow "+c.flow.String())}
			c.reject(origin, "becomes %s, which %s", err.Key, err.Message)
		}
	}
}

func (c *converter) dropSetting(index int, reason string) {
	origin := c.settings[index].origin
	c.file.omit(origin, reason)
	if !origin.isSet() {
		c.warnings = append(c.warnings, "A default of MirrorMaker was not carried over. "+reason)
	}
	c.settings = slices.Delete(c.settings, index, index+1)
	c.errs = nil // validateSettings reports them again
}

// renderYAML returns the settings, each with the property that it came from as a comment.
func (c *converter) renderYAML() string {
	root := &yaml.Node{Kind: yaml.MappingNode}
	root.HeadComment = "Imported from the MirrorMaker 2 flow " + c.flow.String() + ".\n" +
		"To continue where MirrorMaker stopped, see \"Switching over\" in docs/migration.md."
	for _, s := range c.settings {
		path := strings.Split(s.key, ".")
		section := root
		for _, name := range path[:len(path)-1] {
			section = findOrAddSection(section, name)
		}
		key := newTextNode(path[len(path)-1])
		value := newTextNode(s.values[0])
		commented := value
		if s.isList {
			value = &yaml.Node{Kind: yaml.SequenceNode}
			for _, item := range s.values {
				value.Content = append(value.Content, newTextNode(item))
			}
			commented = key
		}
		commented.LineComment = cmp.Or(s.comment, s.origin.key)
		if commented.LineComment == "" && s.origin.value != "" {
			commented.LineComment = "MirrorMaker's default"
		}
		section.Content = append(section.Content, key, value)
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	_ = encoder.Encode(root) // it cannot fail for these nodes and this writer
	_ = encoder.Close()
	return text.String() + formatBlockers(c.blockers)
}

// formatBlockers returns a topics setting that keeps an incomplete relay from copying any record.
func formatBlockers(blockers []Omission) string {
	if len(blockers) == 0 {
		return ""
	}
	var text strings.Builder
	text.WriteString("# Every topic is paused. Resolve the following, and then remove the topics setting.\n")
	for _, blocker := range blockers {
		_, _ = fmt.Fprintf(&text, "# %s: %s\n", blocker.Property, blocker.Reason)
	}
	return text.String() + "topics:\n  - {match: '.*', paused: true}\n"
}

func findOrAddSection(parent *yaml.Node, name string) *yaml.Node {
	for index := 0; index < len(parent.Content); index += 2 {
		if parent.Content[index].Value == name {
			return parent.Content[index+1]
		}
	}
	section := &yaml.Node{Kind: yaml.MappingNode}
	parent.Content = append(parent.Content, newTextNode(name), section)
	return section
}

// newTextNode leaves numbers and Booleans unquoted, since the relay reads each scalar as text.
func newTextNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if strings.ContainsAny(text, `*\$&#!{[(|`) || node.ShortTag() == "!!null" {
		node.Style = yaml.SingleQuotedStyle
	}
	return node
}
