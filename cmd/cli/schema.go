package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/yamlschema"
	"github.com/kafkarelay/kafka-relay/transform/builtin"
)

func (a *app) newSchemaCommand() *cobra.Command {
	const short = "Print a JSON Schema of the YAML file, for editors"
	cmd := newCommand("schema", short, func(context.Context) error {
		sinks := make(map[string]*yamlschema.Schema)
		for _, def := range a.plugins.Sinks {
			sinks[def.Name] = cmp.Or(def.OptionsSchema, new(yamlschema.Schema))
		}
		printJSON(a, config.NewSchema(builtin.ListDefinitions(nil, a.plugins.Steps...), sinks))
		return nil
	})
	cmd.Long = short + ". It includes this binary's\nplug-ins. For the YAML language server, begin the file with:\n\n" +
		"  # yaml-language-server: $schema=relay.schema.json"
	cmd.Example = formatExamples("schema > relay.schema.json")
	return cmd
}
