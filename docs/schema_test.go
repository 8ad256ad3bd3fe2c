package docs_test

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/cmd/cli"
	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/yamlschema"
	"github.com/kafkarelay/kafka-relay/transform"
	"github.com/kafkarelay/kafka-relay/transform/builtin"
)

type treeOptions struct {
	Token    string
	Timeout  time.Duration `yaml:"max_wait" help:"How long to wait."`
	Children []*treeOptions
	Private  struct {
		inner struct{ Name string } `yaml:",inline"` // Define must not panic on it
	}
}

func printSchema(t *testing.T) string {
	t.Helper()
	var out strings.Builder
	tree := transform.Define("tree", treeOptions{Token: "canary", Timeout: time.Second}, nil).KeepsKeys()
	if cli.Execute(t.Context(), []string{"schema"}, nil, &out, &out, append(listPlugins(), tree)...) != 0 {
		t.Fatal(out.String())
	}
	return out.String()
}

// newValidator checks the output of the schema command against the metaschema, and returns a function that uses it.
func newValidator(t *testing.T) func(yamlText string) error {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(printSchema(t)))
	kafkatest.RequireNoError(t, err)
	compiler := jsonschema.NewCompiler()
	kafkatest.RequireNoError(t, compiler.AddResource("relay.schema.json", document))
	schema, err := compiler.Compile("relay.schema.json")
	kafkatest.RequireNoError(t, err)
	return func(yamlText string) error {
		var settings any
		kafkatest.RequireNoError(t, yaml.Unmarshal([]byte(yamlText), &settings))
		encoded, err := json.Marshal(settings)
		kafkatest.RequireNoError(t, err)
		instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
		kafkatest.RequireNoError(t, err)
		return schema.Validate(instance)
	}
}

func TestSchemaAcceptsEveryExample(t *testing.T) {
	var examples []string
	for _, text := range readFiles(t, ".md") {
		for _, block := range regexp.MustCompile("(?ms)^```yaml\n(.*?)^```").FindAllStringSubmatch(text, -1) {
			if strings.HasPrefix(block[1], "- ") {
				examples = append(examples, "transforms:\n"+block[1])
			} else if !strings.Contains(block[1], "\ncases:") {
				examples = append(examples, block[1])
			}
		}
	}
	for path, text := range readFiles(t, ".yaml") {
		if filepath.Base(path) == "relay.yaml" {
			examples = append(examples, text)
		}
	}
	if len(examples) < 50 {
		t.Errorf("only %d examples were found", len(examples))
	}
	validate := newValidator(t)
	for _, example := range examples {
		if err := validate(example); err != nil {
			t.Errorf("%s\n%v", example, err)
		}
	}
}

func TestSchemaAcceptsEachDefaultUnderADottedKey(t *testing.T) {
	validate := newValidator(t)
	defaults := config.Default()
	for _, setting := range defaults.DescribeSettings() {
		for _, value := range []string{strings.ReplaceAll(setting.Value, "{topic}", "'{topic}'"), ""} {
			if err := validate(setting.Key + ": " + value); err != nil {
				t.Errorf("%s: %v", setting.Key, err)
			}
		}
	}
}

func TestSchemaRejectsTypos(t *testing.T) {
	validate := newValidator(t)
	for _, test := range []struct{ template, valid, invalid string }{
		{"?: {group: g}", "source", "sorce"},
		{"source: {tls: {?: a}}", "ca_file", "cafile"},
		{"source.tls: {?: true}", "enabled", "enable"},
		{"source: {sasl.mechanism: ?}", "PLAIN", "PLAN"},
		{"source: {?.client.rack: a}", "properties", "propertys"},
		{"guarantee: ?", "exactly_once", "exactly-once"},
		{"guarantee: ?", "'${env:GUARANTEE:-exactly_once}'", "'${GUARANTEE}'"},
		{"workers: ?", "${env:WORKERS}", "0"},
		{"two_way: ?", "yes", "ture"},
		{"drain_timeout: ?", "1m30s", "30"},
		{"memory_limit: ?", "1.5GB", "1 gig"},
		{"destination: {producers: ?}", "auto", "many"},
		{"destination: {allow_mismatch: [?]}", "retention", "retension"},
		{"destinations: {a: {file: {?: /a}}}", "root", "rot"},
		{"destinations.a.file.format: ?", "json", "jsonl"},
		{"destinations: {a: {custom: ?}}", "webhook", "webhok"},
		{"destinations: {a: {custom: webhook, options: {?: b}}}", "url", "uri"},
		{"routes: [{to: a, ?: true}]", "otherwise", "else"},
		{"routes: [{to: a, transforms: [{?: b}]}]", "mask", "msk"},
		{"topics: [{?: a}]", "match", "to"},
		{"topics: [{match: a, ?: 3}]", "partitions", "partition"},
		{"topics: [{match: a, transforms: [{hash: {as: ?}}]}]", "uuid", "guid"},
		{"transforms: [?]", "debezium", "debezum"},
		{"transforms: [{mask: {?: 4}}]", "keep_last", "keeplast"},
		{"transforms: [{mask: {keep_last: ?}}]", "4", "four"},
		{"transforms: [{stamp: [?]}]", "uuid", "id"},
		{"transforms: [{mask: a, ?: b}]", "when", "remove"},
		{"transforms: [{cast: {fields: a, to: json}, in: ?}]", "key", "headers"},
		{"transforms: [{filter: a, ?}]", "tombstones: pass", "in: key"},
		{"transforms: [{add_region: {?: a}}]", "header", "heder"},
		{"transforms: [{tree: {children: [{}], max_wait: ?}}]", "5s", "5"},
	} {
		if err := validate(strings.Replace(test.template, "?", test.valid, 1)); err != nil {
			t.Errorf("%s with %s: %v", test.template, test.valid, err)
		}
		if validate(strings.Replace(test.template, "?", test.invalid, 1)) == nil {
			t.Errorf("%s with %s is accepted", test.template, test.invalid)
		}
	}
}

func TestSchemaDescribesEverySettingAndOption(t *testing.T) {
	schema := config.NewSchema(builtin.ListDefinitions(nil), nil)
	for key, definition := range schema.Definitions {
		if definition.Description == "" && definition.Properties == nil && key != "steps" {
			t.Errorf("%s has no description", key)
		}
	}
	var assertDescribed func(name string, schema *yamlschema.Schema)
	assertDescribed = func(name string, schema *yamlschema.Schema) {
		for key, property := range schema.Properties {
			if property.Description == "" {
				t.Errorf("%s.%s has no description", name, key)
			}
			assertDescribed(name+"."+key, property)
		}
		for _, alternative := range schema.AnyOf {
			assertDescribed(name, alternative)
		}
	}
	for _, key := range []string{"steps", "routes", "topics"} {
		assertDescribed(key, schema.Definitions[key].Items)
	}
	text := printSchema(t)
	if strings.Contains(text, "canary") || !strings.Contains(text, "How long to wait.") {
		t.Error("the schema has a plug-in's default string, or lacks its help")
	}
}
