package builtin

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
	"github.com/kafkarelay/kafka-relay/internal/yamlschema"
	"github.com/kafkarelay/kafka-relay/transform/schema/connect"
)

// definition is the name and the constructor of a built-in step.
type definition struct {
	name   string
	syntax step.Syntax
	build  func(step.Spec) (*builtinStep, error)
}

// defineStep returns the definition of a step whose options decode into O. If the options are a scalar or a list,
// they are the value of the option named shorthand. parts are the valid choices for in; if there are none, newEdit
// sets the step's part itself.
func defineStep[O any](
	name, shorthand string, parts []lazyrecord.Part, newEdit func(O, *builtinStep) (edit, error),
) definition {
	var defaults O
	schema := yamlschema.Reflect(defaults)
	return definition{name, newSyntax(name, shorthand, parts, schema), func(spec step.Spec) (*builtinStep, error) {
		node := spec.Options
		if !strictyaml.IsNull(node) && node.Kind != yaml.MappingNode && shorthand != "" {
			key := &yaml.Node{Kind: yaml.ScalarNode, Value: shorthand}
			node = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{key, node}}
		}
		options, err := strictyaml.DecodeWithDefaults(defaults, node)
		if err = cmp.Or(checkOptions(node), err); err != nil {
			return nil, err
		}
		s, err := newStep(spec, parts)
		if err != nil {
			return nil, err
		}
		s.optionsSchema = schema
		s.schemaEdit = connect.DropDefaults() // unless newEdit declares otherwise, the step may change any field
		s.edit, err = newEdit(options, s)
		s.addConnectEffects()
		return s, cmp.Or(s.validationErr, err)
	}}
}

func checkOptions(options *yaml.Node) error {
	if options == nil || options.Kind != yaml.MappingNode {
		return nil
	}
	for key, value := range strictyaml.Entries(options) {
		name := strings.ToLower(key.Value)
		switch {
		case name == "in" || name == "when" || name == "tombstones":
			return fmt.Errorf("%s goes beside the step's name, not among its options", name)
		case name == "fields" && strictyaml.IsNull(value): // typically an empty template variable
			return errors.New("fields is empty; omit it to select the whole key or value")
		}
	}
	return nil
}

// toStepDefinition returns a definition that builds the step once for validation, and again for each worker.
func (d definition) toStepDefinition(validator *flattenValidator, shapeBudget *jsondoc.ShapeBudget) step.Definition {
	return step.NewDefinition(d.name, func(spec step.Spec) (step.Stage, error) {
		checked, err := d.build(spec)
		if err != nil {
			return step.Stage{}, err
		}
		build := func() (step.Instance, error) {
			s, err := d.build(spec)
			if err == nil && s.lookupFile != nil {
				s.lookupFile.Watch() // until pass.Close
			}
			p := &pass{steps: []*builtinStep{s}}
			p.workspace.Shapes.Budget = shapeBudget
			return p, err
		}
		stage := step.Stage{Traits: checked.traits(), Nondeterminism: checked.nondeterminism(), Build: build}
		stage.Fields = checked.listFields()
		stage.SkipsTopic = newTopicSkipper(spec.When)
		return stage, validator.checkStep(checked, spec)
	})
}
