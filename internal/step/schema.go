package step

import (
	"github.com/kafkarelay/kafka-relay/internal/yamlschema"
)

// ListSchemaName is the name of the definition that holds the result of NewListSchema.
const ListSchemaName = "steps"

// Syntax describes how a step is written.
type Syntax struct {
	Options *yamlschema.Schema
	// Parts has the choices for in, if the step takes it.
	Parts []string
}

// NewListSchema returns the schema of what ParseSpecs parses, for the steps of definitions.
func NewListSchema(definitions []Definition) *yamlschema.Schema {
	item := yamlschema.Reflect(struct {
		When       string `help:"An expression. The step applies only to records for which it is true."`
		In         string `help:"The part of the record that the step operates on." enum:"value,key,headers"`
		Tombstones string `help:"Whether a record without a value bypasses the step, or is dropped." enum:"pass,drop"`
	}{})
	item.Types = []string{"object"}
	item.Dependencies = make(map[string]*yamlschema.Schema)
	bareName := new(yamlschema.Schema)
	for _, definition := range definitions {
		bareName.Enum = append(bareName.Enum, definition.Name)
		item.Properties[definition.Name] = definition.syntax.Options
		item.OneOf = append(item.OneOf, &yamlschema.Schema{Required: []string{definition.Name}})
		parts := yamlschema.NewFalse()
		if len(definition.syntax.Parts) > 0 {
			parts = yamlschema.NewEnum(definition.syntax.Parts...)
		}
		item.Dependencies[definition.Name] = &yamlschema.Schema{Properties: map[string]*yamlschema.Schema{"in": parts}}
	}
	return yamlschema.NewArray(&yamlschema.Schema{AnyOf: []*yamlschema.Schema{item, bareName}})
}

// NewRoutesSchema returns the schema of what ParseRoutes parses.
func NewRoutesSchema() *yamlschema.Schema {
	return yamlschema.NewArray(yamlschema.Reflect(routeOptions{}))
}

// Syntax returns what WithSyntax has set.
func (d Definition) Syntax() Syntax { return d.syntax }

// WithSyntax returns a copy of d that has syntax.
func (d Definition) WithSyntax(syntax Syntax) Definition {
	d.syntax = syntax
	return d
}
