// Package pipeline combines the settings and a binary's plug-ins into a plan of steps and routes, and into the writer
// factories of custom destinations.
package pipeline

import (
	"fmt"
	"strings"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/filesink"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/schemaregistry"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/internal/suggest"
	"github.com/kafkarelay/kafka-relay/producerpool/sink"
	"github.com/kafkarelay/kafka-relay/transform"
	"github.com/kafkarelay/kafka-relay/transform/builtin"
)

// Plugins are the custom steps and destinations of a binary.
type Plugins struct {
	Steps []transform.Def
	Sinks []sink.Def
}

// Pipeline is the validated result. It has not built any step or writer yet.
type Pipeline struct {
	Plan       chain.Plan
	Registries *schemaregistry.Registries
	// Writers has the factory of each custom destination, by name.
	Writers map[string]sink.Build
	files   map[string][]config.File // by destination name; several for a group that has only file destinations
}

// New validates the steps, routes and sinks of cfg, and adds the validation errors to errs.
func New(
	cfg *config.Config, plugins Plugins, registries *schemaregistry.Registries, errs *config.ValidationErrors,
) Pipeline {
	p := Pipeline{Registries: registries, Writers: make(map[string]sink.Build), files: make(map[string][]config.File)}
	for _, destination := range cfg.Destinations {
		switch destination.Kind() {
		case config.KindFile:
			_, err := filesink.NewPathResolver(destination.File)
			errs.AddError(cfg, destination.SettingKey("file.name"), err)
			p.files[destination.Name] = []config.File{destination.File}
		case config.KindCustom:
			p.Writers[destination.Name] = configureSink(cfg, destination, plugins.Sinks, errs)
		case config.KindFailover, config.KindBalance:
			p.files[destination.Name] = listGroupFiles(cfg, destination)
		case config.KindKafka:
		}
	}
	// The top-level steps and those of topics share their definitions, and with them each lookup table.
	definitions := builtin.ListDefinitions(registries.NewScope(""), plugins.Steps...)
	plan, err := chain.NewPlan(cfg.Transforms, definitions...)
	errs.AddError(cfg, "transforms", err)
	plan, err = withTopicSteps(plan, cfg, definitions)
	errs.AddError(cfg, "topics", err)
	if len(cfg.Routes) == 0 {
		plan = registries.NewScope("").AppendIDTranslation(plan)
	}
	p.Plan, err = WithRoutes(plan, cfg.Routes, func(to string, specs []step.Spec) (chain.Plan, error) {
		if to == "" { // a route with drop: true
			return chain.Plan{}, nil
		}
		scope := registries.NewScope(to)
		routePlan, err := NewPlan(specs, scope, plugins.Steps...)
		return p.appendFileValidation(to, scope.AppendIDTranslation(routePlan)), err
	})
	errs.AddError(cfg, "routes", err)
	if cfg.Source.ReadsFiles() {
		p.Plan = p.Plan.WithFirstStep(lineCheckLabel, newLineCheckStage())
	}
	p.Plan = p.Plan.WithMemoryLimit(cfg.MemoryLimit)
	return p
}

// listGroupFiles returns the settings of the destinations in group if all are files, and otherwise nil, since another
// kind may accept a record that a file rejects.
func listGroupFiles(cfg *config.Config, group *config.Destination) (files []config.File) {
	for _, name := range group.GroupDestinations() {
		destination := cfg.FindDestination(name)
		if destination == nil || destination.Kind() != config.KindFile {
			return nil
		}
		files = append(files, destination.File)
	}
	return files
}

// configureSink validates the options of a custom destination.
func configureSink(
	cfg *config.Config, destination *config.Destination, defs []sink.Def, errs *config.ValidationErrors,
) sink.Build {
	var names []string
	for _, def := range defs {
		if strings.EqualFold(def.Name, destination.Custom) {
			build, err := def.Configure(destination.Options)
			errs.AddError(cfg, destination.SettingKey("options"), err)
			return build
		}
		names = append(names, def.Name)
	}
	hint := "docs/plugins.md describes how to add a custom destination"
	if len(names) > 0 {
		hint = suggest.FormatHint(destination.Custom, names)
	}
	message := fmt.Sprintf("is %q, which this binary does not have; %s", destination.Custom, hint)
	errs.Add(cfg, destination.SettingKey("custom"), message)
	return nil
}

// FileName returns the path of output at a file destination, or "" for another kind of destination.
// It compiles the name template on each call, which is too slow for a running relay.
func (p Pipeline) FileName(destination string, output *transform.Record) (name string) {
	settings := p.files[destination]
	if len(settings) > 0 {
		resolver, _ := filesink.NewPathResolver(settings[0]) // New has validated the settings
		name, _ = resolver.Resolve(output)                   // the plan has validated output
	}
	return name
}

// appendFileValidation appends steps that fail a record for which destination has no valid file path. The record then
// fails before any of its routes has delivered it, and without the fsync that a rejection by the writer costs.
func (p Pipeline) appendFileValidation(destination string, plan chain.Plan) chain.Plan {
	label := "destination " + destination
	for _, settings := range p.files[destination] {
		plan = plan.WithStep(label, newFileValidationStage(label, settings))
	}
	return plan
}

func newFileValidationStage(label string, settings config.File) step.Stage {
	return step.Stage{
		Traits: step.Traits{KeepsKeys: true, OneToOne: true}, IsReadOnly: true,
		Build: func() (step.Instance, error) {
			resolver, err := filesink.NewPathResolver(settings)
			return step.Func(func(output *transform.Record) error {
				if _, err := resolver.Resolve(output); err != nil {
					return &record.StepError{Step: label, Err: err}
				}
				return nil
			}), err
		},
	}
}
