package config_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
)

type variables = map[string]string

func newRequiredVariables() variables {
	return variables{
		"RELAY_SOURCE_BROKERS": "a:1", "RELAY_SOURCE_TOPICS": "t", "RELAY_SOURCE_GROUP": "g",
		"RELAY_DESTINATION_BROKERS": "b:2",
	}
}

// loadConfig loads the YAML text file, if it is not empty, with only the RELAY_ variables in layers.
func loadConfig(t *testing.T, file string, layers ...variables) (config.Config, config.ValidationErrors) {
	t.Helper()
	for _, assignment := range os.Environ() {
		name, _, _ := strings.Cut(assignment, "=")
		if strings.HasPrefix(strings.ToUpper(name), "RELAY_") {
			t.Setenv(name, "") // restores it afterwards
			if err := os.Unsetenv(name); err != nil {
				t.Fatal(err)
			}
		}
	}
	for _, layer := range layers {
		for name, value := range layer {
			t.Setenv(name, value)
		}
	}
	path := ""
	if file != "" {
		path = filepath.Join(t.TempDir(), "relay.yaml")
		if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return config.Load(path)
}

func loadValues(t *testing.T, file string, layers ...variables) map[string]string {
	t.Helper()
	cfg, errs := loadConfig(t, file, layers...)
	if errs != nil {
		t.Fatal(errs)
	}
	return formatValues(&cfg)
}

func formatValues(cfg *config.Config) map[string]string {
	values := make(map[string]string)
	for _, setting := range cfg.DescribeSettings() {
		values[setting.Key] = setting.Value
	}
	return values
}

// valueSample is a value of a setting as the user writes it, and as DescribeSettings formats it.
type valueSample struct{ input, formatted string }

func listSecuritySamples() map[string]valueSample {
	samples := map[string]valueSample{
		"tls.enabled":          {"No", "false"},
		"tls.verify":           {"Chain", "chain"},
		"sasl.mechanism":       {"scram-sha-512", "SCRAM-SHA-512"},
		"sasl.oidc.token_url":  {"https://a/b?key=canary", "https://a/b?(hidden)"},
		"sasl.oidc.scopes":     {"a b", "a, b"},
		"sasl.oidc.extensions": {"aB=c-1,d=E", "aB=c-1, d=E"},
	}
	for _, key := range []string{
		"sasl.username", "sasl.password", "sasl.oidc.client_secret",
		"tls.truststore_password", "tls.keystore_password", "tls.key_password",
	} {
		samples[key] = valueSample{"canary", "(hidden)"}
		samples[key+"_file"] = valueSample{"/A", "/A"}
	}
	for _, key := range []string{
		"tls.ca_file", "tls.cert_file", "tls.key_file", "sasl.oidc.ca_file", "sasl.oidc.client_id",
		"sasl.oidc.audience", "sasl.aws.region", "sasl.aws.role_arn", "tls.truststore_file", "tls.keystore_file",
	} {
		samples[key] = valueSample{"A", "A"}
	}
	return samples
}

func listValueSamples() map[string]valueSample {
	samples := map[string]valueSample{
		"source.brokers":          {"a:1, [::1]:2 ,", "a:1, [::1]:2"},
		"source.topics":           {`["Orders.EU", b, b]`, "Orders.EU, b"},
		"source.topic_pattern":    {`a{1,3}|b`, `a{1,3}|b`},
		"source.exclude_pattern":  {`.*\.tmp`, `.*\.tmp`},
		"source.group":            {"0123", "0123"},
		"source.group_protocol":   {"Consumer", "consumer"},
		"source.instance_id":      {"Relay-0", "Relay-0"},
		"source.name":             {"EU", "EU"},
		"source.rack":             {"eu-1", "eu-1"},
		"source.readers":          {"010", "10"},
		"source.start":            {"2020-01-02 10:30", "2020-01-02T10:30:00Z"},
		"source.commit_interval":  {"5s", "5s"},
		"source.session_timeout":  {"1 M", "1m0s"},
		"source.refresh_interval": {"1m30s", "1m30s"},
		"source.properties": {
			`{"client.rack": "EU-1", "sasl.password": "x"}`, "client.rack: EU-1, sasl.password: (hidden)",
		},

		"source.files.paths":             {"/a b/*.log,/c", "/a b/*.log, /c"},
		"source.files.exclude_paths":     {`["/a/*.gz"]`, "/a/*.gz"},
		"source.files.position_file":     {"/A", "/A"},
		"source.files.multiline_start":   {`^\d{4}-`, `^\d{4}-`},
		"source.files.multiline_timeout": {"2s", "2s"},
		"source.files.max_record_size":   {"64 kib", "64KiB"},
		"source.files.max_open":          {"7", "7"},
		"source.files.poll_interval":     {"1s", "1s"},
		"source.files.rotate_wait":       {"1m", "1m0s"},

		"destination.brokers":                       {"c:3 d:4", "c:3, d:4"},
		"destination.topic":                         {"{source}.{topic}", "{source}.{topic}"},
		"destination.producers":                     {"9", "9"},
		"destination.compression":                   {"ZSTD", "zstd"},
		"destination.batch_size":                    {"64 kib", "64KiB"},
		"destination.linger":                        {"0", "0s"},
		"destination.partitioning":                  {"Spread", "spread"},
		"destination.create_topics":                 {"No", "false"},
		"destination.new_topics.partitions":         {"3", "3"},
		"destination.new_topics.replication_factor": {"2", "2"},
		"destination.new_topics.config":             {"{retention.ms: -1}", "retention.ms: -1"},
		"destination.properties": {
			"{max.in.flight: 3}", "max.in.flight.requests.per.connection: 3",
		},
		"destination.allow_mismatch": {"Retention timestamp_type", "retention, timestamp_type"},
		"destination.shared":         {"yes", "true"},

		"sync.groups":         {`["a.*", "b{1,2},c"]`, "a.*, b{1,2}, c"},
		"sync.exclude_groups": {"a.*,b", "a.*, b"},
		"sync.interval":       {"1 s", "1s"},
		"sync.topic_configs":  {"yes", "true"},
		"sync.acls":           {"yes", "true"},

		"ordering":            {"none", "none"},
		"transforms":          {"[a, {b: {c: d}}]", "a, b"},
		"routes":              {"[{to: A}, {drop: true}]", "a, (drop)"},
		"on_error":            {"SKIP", "skip"},
		"skip_records":        {"a/0/07 b/1/2, a/0/7", "a/0/7, b/1/2"},
		"error_limit":         {"1000 / Min", "1000/1m"},
		"topics":              {"[{match: a.*, to: b}, {match: c, paused: true}]", "a.*, c"},
		"dead_letter.topic":   {"Dead", "Dead"},
		"dead_letter.cluster": {"Main", "main"},
		"two_way":             {"on", "true"},
		"rate_limit":          {"1.5 MiB/s, 600/10m", "600/10m, 1536KiB/1s"},
		"workers":             {"77", "77"},
		"client":              {"Franz", "franz"},
		"memory_limit":        {"1Gi", "1GiB"},
		"stop_at_end":         {"TRUE", "true"},
		"drain_timeout":       {"2m", "2m0s"},
		"log.level":           {"DEBUG", "debug"},
		"log.format":          {"json", "json"},

		"http.address":              {"Off", "off"},
		"http.profiling":            {"yes", "true"},
		"source.until":              {"2020-01-02t10:30+01:00", "2020-01-02T10:30:00+01:00"},
		"guarantee":                 {"Exactly_Once", "exactly_once"},
		"transaction_timeout":       {"20s", "20s"},
		"source.registry.url":       {"http://a:1/x,http://b", "http://a:1/x, http://b"},
		"source.registry.keys":      {"Never", "never"},
		"source.registry.values":    {"ALWAYS", "always"},
		"source.registry.contracts": {"Drop", "drop"},
		"destination.registry.url":  {"http://a", "http://a"},
		"graphite.address":          {"g:2003", "g:2003"},
		"graphite.prefix":           {"eu.{host}", "eu.{host}"},
		"graphite.interval":         {"1m", "1m0s"},
	}
	for key, sample := range listSecuritySamples() {
		for _, side := range []string{"source.", "destination."} {
			samples[side+key] = sample
			samples[side+"registry."+strings.TrimPrefix(key, "sasl.")] = sample
		}
	}
	return samples
}

func TestEveryKeyLoadsFromTheEnvironmentAndFromAFile(t *testing.T) {
	// A single security key is not a valid configuration, so validation errors are ignored here.
	loadIgnoringErrors := func(file string, overrides variables) map[string]string {
		cfg, _ := loadConfig(t, file, newRequiredVariables(), overrides)
		return formatValues(&cfg)
	}
	samples := listValueSamples()
	baseline := loadIgnoringErrors("", nil)
	for key := range baseline {
		if key == "destinations" { // routing_test.go covers its keys
			continue
		}
		sample, found := samples[key]
		if !found || baseline[key] == sample.formatted {
			t.Fatalf("%s needs a sample that differs from its default", key)
		}
		expected := maps.Clone(baseline)
		expected[key] = sample.formatted
		switch key {
		case "source.until":
			expected["stop_at_end"] = "true"
		case "source.files.paths":
			expected["destination.partitioning"] = "key"
		case "guarantee":
			expected["source.readers"] = "4"
		}
		variable := config.EnvVariable(key)
		file := strings.ReplaceAll(key, ".", ": {") + ": '" + sample.input + "'" +
			strings.Repeat("}", strings.Count(key, "."))
		for origin, actual := range map[string]map[string]string{
			"the environment": loadIgnoringErrors("", variables{variable: " " + sample.input + "\r\n"}),
			"a file":          loadIgnoringErrors(file, variables{variable: ""}),
		} {
			if !maps.Equal(actual, expected) {
				t.Errorf("%s from %s = %q, expected %q and no other change", key, origin, actual[key], expected[key])
			}
		}
	}
}

func TestEnvironmentOverridesTheFileEntryByEntry(t *testing.T) {
	file := strings.ReplaceAll("\ufeff"+`Source:
  group: 0123
  topics:
    - A
    - b
  properties: &shared
    client.rack: file
    client.id: 1e3
source.properties.fetch.min.bytes: 5
destination: {properties: *shared}
workers: 3
log:
---
`, "\n", "\r\n")
	actual := loadValues(t, file, variables{
		"RELAY_SOURCE_BROKERS":                "a:1",
		"RELAY_DESTINATION_BROKERS":           "b:2",
		"RELAY_WORKERS":                       "5",
		"RELAY_SOURCE_GROUP":                  " ",
		"RELAY_SOURCE_PROPERTIES_CLIENT_RACK": "variable",
		"RELAY_SOURCE_PROPERTIES":             "{log_level: 3}",
	})
	for key, expected := range map[string]string{
		"source.group": "0123", "source.topics": "A, b", "workers": "5",
		"source.properties":      "client.id: 1e3, client.rack: variable, fetch.min.bytes: 5, log_level: 3",
		"destination.properties": "client.id: 1e3, client.rack: file",
	} {
		if actual[key] != expected {
			t.Errorf("%s = %q, expected %q", key, actual[key], expected)
		}
	}
}

func TestKubernetesServiceVariablesAreNotSettings(t *testing.T) {
	if _, errs := loadConfig(t, "", newRequiredVariables(), variables{
		"RELAY_SERVICE_HOST":        "192.0.2.1",
		"RELAY_SERVICE_PORT":        "9308",
		"RELAY_SERVICE_PORT_HTTP":   "9308",
		"RELAY_PORT":                "tcp://192.0.2.1:9308",
		"RELAY_PORT_9308_TCP":       "tcp://192.0.2.1:9308",
		"RELAY_PORT_9308_TCP_PROTO": "tcp",
		"RELAY_PORT_9308_TCP_PORT":  "9308",
		"RELAY_PORT_9308_TCP_ADDR":  "192.0.2.1",
		"RELAY_SOURCE_SERVICE_HOST": "192.0.2.2",
		"RELAY_SOURCE_PORT":         "tcp://192.0.2.2:9092",
	}); errs != nil {
		t.Error(errs)
	}
}

func TestAllErrorsAreReportedAtOnce(t *testing.T) {
	_, errs := loadConfig(t, "ordering: key", variables{"RELAY_WORKER": "1", "RELAY_DESTINATION_PRODUCERS": "0"})
	var keys []string
	for _, err := range errs {
		keys = append(keys, err.Key)
	}
	expected := []string{
		"", "destination.producers", "ordering", "source.brokers", "source.topics", "source.group",
		"destination.brokers",
	}
	if !slices.Equal(keys, expected) {
		t.Errorf("errors in %q, expected %q", keys, expected)
	}
}

func TestStartMayBeRelative(t *testing.T) {
	cfg, errs := loadConfig(t, "", newRequiredVariables(), variables{"RELAY_SOURCE_START": "-24h"})
	ago := time.Since(cfg.Source.Start.Time)
	if errs != nil || ago.Round(time.Hour) != 24*time.Hour {
		t.Errorf("start is %s ago, with errors %v", ago, errs)
	}
}
