package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
	"github.com/kafkarelay/kafka-relay/internal/yamlschema"
)

// newCollectionParser returns a parseText function that requires a node of the given kind, or a scalar that contains
// one as YAML or JSON. Its error shows example.
func newCollectionParser(kind yaml.Kind, example string) func(*yaml.Node) (*yaml.Node, error) {
	return func(node *yaml.Node) (_ *yaml.Node, err error) {
		if node.Kind == yaml.ScalarNode {
			if node, err = strictyaml.Parse(node.Value); err != nil {
				return nil, err
			}
		}
		if node == nil {
			return &yaml.Node{Kind: kind}, nil
		}
		if node.Kind != kind {
			return nil, errors.New("must have the form " + example)
		}
		return node, nil
	}
}

// bindParsedList binds a YAML list, or items separated by commas or whitespace. It stores the results of parse,
// without duplicates.
func bindParsedList(field *[]string, parse func(item string) (string, error)) binding {
	return binding{
		schema: yamlschema.NewList(yamlschema.NewScalar()),
		format: func() string { return strings.Join(*field, ", ") },
		parseText: func(node *yaml.Node) (_ *yaml.Node, err error) {
			text := strings.TrimSpace(node.Value)
			if isBracketed(text) {
				if node, err = strictyaml.Parse(text); err != nil {
					return nil, err
				}
			}
			return wrapInSequence(node), nil
		},
		set: func(node *yaml.Node) error {
			var errs []error
			seen := make(map[string]bool)
			for _, child := range node.Content {
				if child.Kind != yaml.ScalarNode {
					return errors.New("must be a list of strings, such as [a, b]")
				}
				for text := range strings.FieldsSeq(strings.ReplaceAll(child.Value, ",", " ")) {
					item, err := parse(text)
					errs = append(errs, err)
					if !seen[item] {
						seen[item] = true
						*field = append(*field, item)
					}
				}
			}
			return errors.Join(errs...)
		},
	}
}

func isBracketed(text string) bool {
	return strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]")
}

// wrapInSequence returns node if it is a sequence, and otherwise a sequence with node as its only item.
func wrapInSequence(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.SequenceNode {
		return node
	}
	return &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{node}}
}

func bindList(field *[]string, validate func(string) error) binding {
	return bindParsedList(field, func(item string) (string, error) { return item, validate(item) })
}

func bindEnumList(field *[]string, allowed ...string) binding {
	schema := yamlschema.NewList(yamlschema.NewEnum(allowed...))
	schema.AnyOf = append(schema.AnyOf, yamlschema.NewText("(("+strings.Join(allowed, "|")+")[, ]*)+"))
	return bindParsedList(
		field,
		func(item string) (string, error) { return parseEnum(item, allowed...) },
	).withSchema(schema)
}

// bindDestinationNames binds a list of case-insensitive destination names, in which a duplicate is an error.
func bindDestinationNames(field *[]string) binding {
	return bindParsedList(field, func(name string) (string, error) {
		name = strings.ToLower(name)
		if slices.Contains(*field, name) {
			return name, fmt.Errorf("lists %s twice; for a higher weight, declare it again under a second name", name)
		}
		return name, nil
	})
}

// mapFormat holds what differs between the map settings.
type mapFormat struct {
	example      string
	allowsNull   bool // a null entry is stored as ""
	canonicalize func(name string) string
	isSecret     func(name string) bool
}

// bindMap binds a map of dotted names to strings. Each call of set merges into it, so that environment variables can
// override single entries.
func bindMap(field *map[string]string, format mapFormat) binding {
	return binding{
		isMap:  true,
		schema: yamlschema.NewMap(yamlschema.NewScalar()),
		format: func() string {
			var entries []string
			for _, name := range slices.Sorted(maps.Keys(*field)) {
				value := (*field)[name]
				if format.isSecret(name) {
					value = hiddenValue
				}
				entries = append(entries, name+": "+value)
			}
			return strings.Join(entries, ", ")
		},
		parseText: newCollectionParser(yaml.MappingNode, format.example),
		set: func(node *yaml.Node) error {
			if *field == nil {
				*field = make(map[string]string)
			}
			return format.mergeEntries(*field, node)
		},
	}
}

// mergeEntries stores the valid entries of mapping in target, and returns the errors of the others.
func (f mapFormat) mergeEntries(target map[string]string, mapping *yaml.Node) error {
	var errs []error
	seen := make(map[string]bool)
	for key, value := range strictyaml.Entries(mapping) {
		name := f.canonicalize(strictyaml.NormalizeKey(key))
		switch {
		case strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789._") != "":
			// YAML parses "name=value" and "name:value" as a key. The error omits it, because it may contain a secret.
			errs = append(errs, errors.New("has a malformed entry; use the form "+f.example))
		case f.allowsNull && (value.Value == "null" || value.Value == "~"):
			// Only an explicit null counts: a key without a value may be the second half of "compact,delete".
			target[name] = ""
		case strictyaml.IsNull(value):
			// The error omits name, which may be the second half of a password that contains a comma.
			errs = append(errs, errors.New("has an entry without a value; quote values that contain a comma"))
		case value.Kind != yaml.ScalarNode:
			errs = append(errs, fmt.Errorf("requires a scalar value for %s, as in %s", name, f.example))
		case seen[name]:
			errs = append(errs, fmt.Errorf("sets %s twice, possibly under an alias; remove one", name))
		default:
			target[name] = strings.TrimSpace(value.Value)
		}
		seen[name] = true
	}
	return errors.Join(errs...)
}

func bindTopicConfig(field *map[string]string) binding {
	neverSecret := func(string) bool { return false }
	return bindMap(field, mapFormat{"{retention.ms: 86400000}", true, strings.TrimSpace, neverSecret})
}

func bindProperties(field *map[string]string) binding {
	return bindMap(field, mapFormat{"{client.rack: eu-1}", false, canonicalizeProperty, isSecretProperty})
}

// bindOptions binds the options of a custom sink. They are never displayed, because any of them may be a secret.
func bindOptions(field **yaml.Node) binding {
	return binding{
		schema:    yamlschema.NewMap(nil),
		format:    func() string { return formatHidden(*field != nil) },
		parseText: newCollectionParser(yaml.MappingNode, "{option: value}"),
		set: func(node *yaml.Node) error {
			*field = node
			return nil
		},
	}
}

// bindSequence binds a YAML sequence that parse converts as a whole. It displays only the label of each item, because
// any step option may be a secret.
func bindSequence[T any](
	field *[]T, example string, parse func(*yaml.Node) ([]T, error), getLabel func(T) string,
) binding {
	return binding{
		format: func() string {
			var labels []string
			for _, item := range *field {
				labels = append(labels, getLabel(item))
			}
			return strings.Join(labels, ", ")
		},
		parseText: newCollectionParser(yaml.SequenceNode, example),
		set: func(node *yaml.Node) (err error) {
			*field, err = parse(node)
			return err
		},
	}
}

func bindSteps(field *[]step.Spec) binding {
	return bindSequence(field, "[first_step, {second_step: {option: value}}]", step.ParseSpecs,
		func(spec step.Spec) string { return spec.Name }).withSchema(yamlschema.NewRef(step.ListSchemaName))
}

func bindRoutes(field *[]step.Route) binding {
	return bindSequence(field, `[{to: main, when: 'topic == "a"'}, {to: rest, otherwise: true}]`, step.ParseRoutes,
		func(route step.Route) string { return cmp.Or(route.To, "(drop)") }).withSchema(step.NewRoutesSchema())
}
