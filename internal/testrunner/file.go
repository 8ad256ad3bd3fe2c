package testrunner

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/pipeline"
	"github.com/kafkarelay/kafka-relay/internal/schemaregistry"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
	"github.com/kafkarelay/kafka-relay/transform"
)

// File is a file of test cases. docs/transforms.md describes its format.
type File struct {
	pipeline.Pipeline
	Cases []Case
}

// Case is one input and its expected outcome.
type Case struct {
	Name         string
	Line         int
	input        Record // as stored in Kafka
	decodedInput Record // with framed parts as JSON, including the defaults of their schemas
	outputs      []expectation
	failure      string // a substring of the expected failure message; empty if no failure is expected
}

type fileSpec struct {
	Config              string
	Transforms, Schemas yaml.Node
	Secret              string
	Cases               []yaml.Node
}

// ConfigLoader loads the settings of the relay.
type ConfigLoader func() (config.Config, config.ValidationErrors)

// ReadFile reads and validates a file of cases.
// If it has neither config nor transforms, the settings come from fallback.
func ReadFile(path string, fallback ConfigLoader, custom ...transform.Def) (file File, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
	}()
	root, err := strictyaml.ParseFile(path)
	if err != nil {
		return file, err
	}
	spec, err := strictyaml.DecodeWithDefaults(fileSpec{}, root)
	if err != nil {
		return file, err
	}
	if len(spec.Cases) == 0 {
		return file, errors.New("has no cases; list them under cases")
	}
	cfg, err := spec.loadConfig(path, fallback)
	if err != nil {
		return file, err
	}
	replaceSecrets(cfg.Transforms, spec.Secret)
	for _, entry := range cfg.Topics {
		replaceSecrets(entry.Transforms, spec.Secret)
	}
	for _, route := range cfg.Routes {
		replaceSecrets(route.Steps, spec.Secret)
	}
	registry, err := readSchemas(&spec.Schemas, filepath.Dir(path))
	if err != nil {
		return file, err
	}
	var configErrs config.ValidationErrors
	var errs []error
	registries := schemaregistry.NewStandalone(&cfg, registry)
	file.Pipeline = pipeline.New(&cfg, pipeline.Plugins{Steps: custom}, registries, &configErrs)
	for _, configErr := range configErrs.FilterForSteps() {
		errs = append(errs, errors.New(configErr.Message))
	}
	for i := range spec.Cases {
		testCase, err := readCase(&spec.Cases[i], registries)
		testCase.Name = cmp.Or(testCase.Name, fmt.Sprint("case ", i+1))
		if err != nil {
			errs = append(errs, fmt.Errorf("the case at line %d: %w", testCase.Line, err))
		}
		file.Cases = append(file.Cases, testCase)
	}
	return file, errors.Join(errs...)
}

// loadConfig returns the settings whose steps and routes the file at path tests.
func (s fileSpec) loadConfig(path string, fallback ConfigLoader) (cfg config.Config, err error) {
	var configErrs config.ValidationErrors
	switch {
	case s.Config != "" && s.Transforms.Kind != 0:
		return cfg, errors.New("has both config and transforms; keep one")
	case s.Transforms.Kind == yaml.SequenceNode:
		cfg = config.Default()
		cfg.Transforms, err = step.ParseSpecs(&s.Transforms)
		return cfg, err
	case s.Transforms.Kind != 0:
		return cfg, errors.New("transforms must be a list of steps")
	case s.Config == "":
		cfg, configErrs = fallback()
	case filepath.IsAbs(s.Config):
		cfg, configErrs = config.LoadFile(s.Config)
	default:
		cfg, configErrs = config.LoadFile(filepath.Join(filepath.Dir(path), s.Config))
	}
	configErrs = slices.DeleteFunc(configErrs.FilterForSteps(), func(configErr config.ValidationError) bool {
		return s.Secret != "" && isSecretOption(configErr.UnresolvedOption) // replaceSecrets replaces it
	})
	if len(configErrs) > 0 {
		return cfg, configErrs
	}
	if len(cfg.Transforms)+len(cfg.Routes) == 0 && !cfg.Topics.HasSteps() {
		err = errors.New("has no steps to test; list them under transforms, or set config to the relay's settings file")
	}
	return cfg, err
}

// replaceSecrets replaces the secrets in the options of specs by the test's, because the real ones are not available
// where tests run.
func replaceSecrets(specs []step.Spec, secret string) {
	for _, spec := range specs {
		if secret == "" || spec.Options == nil || spec.Options.Kind != yaml.MappingNode {
			continue
		}
		for name, value := range strictyaml.Entries(spec.Options) {
			if isSecretOption(name.Value) {
				name.Value = "secret"
				*value = yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: secret}
			}
		}
	}
}

func isSecretOption(name string) bool {
	return strings.EqualFold(name, "secret") || strings.EqualFold(name, "secret_file")
}

type caseSpec struct {
	Name, Failure string
	Input, Output yaml.Node
}

func readCase(node *yaml.Node, registries *schemaregistry.Registries) (Case, error) {
	spec, err := strictyaml.DecodeWithDefaults(caseSpec{}, node)
	testCase := Case{Name: spec.Name, Line: node.Line, failure: strings.TrimSpace(spec.Failure)}
	switch {
	case err != nil:
		return testCase, err
	case strictyaml.IsNull(&spec.Input):
		return testCase, errors.New("needs an input")
	case strictyaml.IsNull(&spec.Output) == (testCase.failure == ""):
		return testCase, errors.New("needs either output or failure; for a filtered record, write output: []")
	}
	input, err := readRecord(&spec.Input, DefaultRecord(), registries)
	if err == nil {
		testCase.input, err = input.encode()
	}
	if err != nil {
		return testCase, fmt.Errorf("input %w", err)
	}
	testCase.decodedInput = testCase.input
	decodedParts := testCase.decodedInput.listParts()
	for i, part := range input.listParts() {
		if part.isDecoded() {
			decodedParts[i].decode((*part.schemaType).Schema)
		}
	}
	outputs := spec.Output.Content
	if spec.Output.Kind != yaml.SequenceNode && testCase.failure == "" {
		outputs = []*yaml.Node{&spec.Output}
	}
	for _, node := range outputs {
		output, err := readRecord(node, testCase.decodedInput, registries)
		if err != nil {
			return testCase, fmt.Errorf("output %w", err)
		}
		testCase.outputs = append(testCase.outputs, output)
	}
	return testCase, nil
}
