package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/internal/yamlschema"
)

// NewSchema returns the JSON Schema of the YAML file. sinks has the options of each custom destination, by name.
func NewSchema(steps []step.Definition, sinks map[string]*yamlschema.Schema) *yamlschema.Schema {
	defaults := Default()
	builder := schemaBuilder{
		definitions:    map[string]*yamlschema.Schema{step.ListSchemaName: step.NewListSchema(steps)},
		sourceSettings: defaults.Source.settings(),
	}
	const namedPrefix = destinationsKey + ".NAME"
	named := builder.buildSection(namedPrefix+".", new(newDestination("", namedPrefix)).namedSettings())
	addSinks(named, sinks)
	builder.definitions[namedPrefix] = named

	settings := defaults.settings()
	index := slices.IndexFunc(settings, func(s setting) bool { return s.key == destinationsKey })
	settings[index].schema = yamlschema.NewMap(yamlschema.NewRef(namedPrefix))
	root := builder.buildSection("", settings)
	root.PatternProperties["^"+destinationsKey+`\.[^.]+$`] = yamlschema.NewRef(namedPrefix)
	for pattern, property := range listDottedProperties(named) {
		root.PatternProperties["^"+destinationsKey+`\.[^.]+\.`+pattern] = property
	}
	root.Dialect = yamlschema.Dialect
	root.Title = "kafka-relay configuration"
	root.Definitions = builder.definitions
	return root
}

// addSinks makes the options of a named destination depend on its custom setting.
func addSinks(destination *yamlschema.Schema, sinks map[string]*yamlschema.Schema) {
	names := slices.Sorted(maps.Keys(sinks))
	for _, name := range names {
		destination.AllOf = append(destination.AllOf, &yamlschema.Schema{
			If: &yamlschema.Schema{
				Required:   []string{"custom"},
				Properties: map[string]*yamlschema.Schema{"custom": {Enum: []string{name}}},
			},
			Then: &yamlschema.Schema{Properties: map[string]*yamlschema.Schema{"options": sinks[name]}},
		})
	}
	if len(names) > 0 {
		destination.AllOf = append(destination.AllOf,
			&yamlschema.Schema{Properties: map[string]*yamlschema.Schema{"custom": yamlschema.NewEnum(names...)}})
	}
}

// schemaBuilder defines each setting and section once, under its full key.
type schemaBuilder struct {
	definitions    map[string]*yamlschema.Schema // nil to inline them
	sourceSettings []setting
}

// buildSection returns the schema of those settings whose keys begin with prefix. Dotted keys are accepted through
// patterns, so that an editor suggests only the nested form.
func (b schemaBuilder) buildSection(prefix string, settings []setting) *yamlschema.Schema {
	section := yamlschema.NewObject()
	section.PatternProperties = make(map[string]*yamlschema.Schema)
	for _, setting := range settings {
		relativeKey, isInSection := strings.CutPrefix(setting.key, prefix)
		name, _, isNested := strings.Cut(relativeKey, ".")
		switch {
		case !isInSection || section.Properties[name] != nil:
		case isNested:
			subsection := b.buildSection(prefix+name+".", settings)
			section.Properties[name] = b.define(prefix+name, subsection)
			for pattern, property := range listDottedProperties(subsection) {
				section.PatternProperties["^"+name+`\.`+pattern] = property
			}
		default:
			section.Properties[name] = b.define(setting.key, b.buildSetting(setting))
			if setting.isMap {
				section.PatternProperties["^"+name+`\..+$`] = yamlschema.NewScalar()
			}
		}
	}
	return section
}

// listDottedProperties returns every key of section as a pattern without a leading anchor.
func listDottedProperties(section *yamlschema.Schema) map[string]*yamlschema.Schema {
	properties := make(map[string]*yamlschema.Schema)
	for name, property := range section.Properties {
		properties[name+"$"] = property
	}
	for pattern, property := range section.PatternProperties {
		properties[strings.TrimPrefix(pattern, "^")] = property
	}
	return properties
}

func (b schemaBuilder) define(key string, schema *yamlschema.Schema) *yamlschema.Schema {
	if b.definitions == nil {
		return schema
	}
	b.definitions[key] = schema
	return yamlschema.NewRef(key)
}

func (b schemaBuilder) buildSetting(setting setting) *yamlschema.Schema {
	description := regexp.MustCompile(`\[([^]]*)\]\([^)]*\)`).ReplaceAllString(b.findHelp(setting), "$1")
	if setting.defaultText != "" && setting.defaultText != "required" {
		description += " Default: " + setting.defaultText + "."
	}
	schema := cmp.Or(setting.schema, yamlschema.NewScalar()).WithDescription(description)
	if setting.defaultText == "" && setting.format() != "" {
		schema.SetDefault(setting.format())
	}
	return schema
}

// findHelp falls back to the help of the source's setting whose key has the longest suffix in common with target's.
func (b schemaBuilder) findHelp(target setting) string {
	for suffix := target.key; target.help == "" && suffix != ""; {
		for _, candidate := range b.sourceSettings {
			if candidate.help != "" && strings.HasSuffix(candidate.key, "."+suffix) {
				return candidate.help
			}
		}
		_, suffix, _ = strings.Cut(suffix, ".")
	}
	return target.help
}

func newTopicEntriesSchema() *yamlschema.Schema {
	entry := schemaBuilder{}.buildSection("", new(TopicEntry).settings())
	entry.Types = []string{"object"}
	entry.Required = []string{"match"}
	return yamlschema.NewArray(entry)
}

// withSchema returns b with the schema of its value. Without one, a binding accepts any scalar.
func (b binding) withSchema(schema *yamlschema.Schema) binding {
	b.schema = schema
	return b
}
