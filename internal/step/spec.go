package step

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
)

// Spec is one entry of the transforms setting.
type Spec struct {
	Name    string
	Options *yaml.Node // nil when there are none
	// When, In and Tombstones are sibling keys of the name. docs/transforms.md describes them.
	When, In, Tombstones string
	// Position counts from 1. chain.NewPlan sets it.
	Position int
	Scope    string // the label of the route or the entry of topics that contains the step, if any
	// CommonStepCount is set for a step in an entry of topics. It is the number of top-level steps, which run first.
	CommonStepCount int
}

// Label returns the name of the step in messages, such as "step 2 (hash)".
func (s Spec) Label() string {
	return strings.TrimPrefix(fmt.Sprintf("%s, step %d (%s)", s.Scope, s.Position, s.Name), ", ")
}

// ParseSpecs parses a YAML list of steps. Each is a name, or a map with the name as a key.
func ParseSpecs(list *yaml.Node) ([]Spec, error) { return parseList(list, "step", parseSpec) }

// parseList reports the errors of all items, each prefixed with noun and the item's position.
func parseList[T any](list *yaml.Node, noun string, parseItem func(*yaml.Node) (T, error)) ([]T, error) {
	var items []T
	var errs []error
	for i, node := range list.Content {
		item, err := parseItem(node)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s %d %w", noun, i+1, err))
		}
		items = append(items, item)
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return items, nil
}

func parseSpec(item *yaml.Node) (spec Spec, err error) {
	names := []string{strings.TrimSpace(item.Value)}
	if item.Kind == yaml.MappingNode {
		names = nil
		modifiers := map[string]*string{"when": &spec.When, "in": &spec.In, "tombstones": &spec.Tombstones}
		for key, value := range strictyaml.Entries(item) {
			name := strings.TrimSpace(key.Value)
			modifier := modifiers[strings.ToLower(name)]
			if modifier == nil {
				names = append(names, name)
				spec.Options = value
				continue
			}
			if *modifier != "" || strictyaml.IsNull(value) || strings.TrimSpace(value.Value) == "" {
				return spec, fmt.Errorf("needs exactly one value for %s, in quotes if it is an expression", name)
			}
			*modifier = strings.TrimSpace(value.Value)
		}
	}
	switch {
	case slices.ContainsFunc(names, isMalformedName) || len(names) == 0:
		return spec, errors.New("must be a name, or a name with a colon, a space and its options")
	case len(names) > 1:
		return spec, fmt.Errorf("has both %s and %s; the only keys allowed next to a step's name are when, in and "+
			"tombstones, so indent options further or begin a new step with a dash", names[0], names[1])
	}
	spec.Name = names[0]
	return spec, nil
}

// isMalformedName detects a key that is concatenated with its value. That may be a secret, which no error may quote.
func isMalformedName(name string) bool { return name == "" || strings.ContainsAny(name, ":={ ") }
