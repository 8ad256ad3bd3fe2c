package config_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/kafkarelay/kafka-relay/config"
)

// hasError reports whether errs has an error in key whose location or message contains detail.
func hasError(errs config.ValidationErrors, key, detail string) bool {
	return slices.ContainsFunc(errs, func(err config.ValidationError) bool {
		return err.Key == key && strings.Contains(err.Location+" "+err.Message, detail)
	})
}

// assertSingleError also fails if the error contains "canary", which marks a secret in input.
func assertSingleError(t *testing.T, input string, errs config.ValidationErrors, key, detail string) {
	t.Helper()
	if len(errs) != 1 || !hasError(errs, key, detail) || strings.Contains(errs.Error(), "canary") {
		t.Errorf("%.200s\n%v\nexpected one error in %q that contains %q and no secret", input, errs, key, detail)
	}
}

func TestInvalidValuesNameTheVariableAndTheFix(t *testing.T) {
	for _, test := range []struct{ key, value, detail string }{
		{"drain_timeout", "30", "30s"},
		{"drain_timeout", "5m", "4m0s"},
		{"memory_limit", "256", "96MiB"},
		{"memory_limit", "1,5GB", "1.5GB"},
		{"workers", "1.9", "1024"},
		{"stop_at_end", "maybe", "true or false"},
		{"error_limit", "1000", "1000/1m"},
		{"error_limit", "0/1m", "1000/1m"},
		{"rate_limit", "10M/s", "10MiB/s"},
		{"rate_limit", "10Mb/s", "10MiB/s"},
		{"rate_limit", "5,000/s", "10MiB/s"},
		{"client", "frnaz", "franz?"},
		{"source.brokers", "kafka", "kafka:9092"},
		{"source.brokers", "PLAINTEXT://kafka:9092", "scheme"},
		{"source.brokers", "me:canary@kafka:9092", "host:port"},
		{"source.group", `"g"`, "quotes"},
		{"source.topics", "orders.*", "source.topic_pattern"},
		{"source.topic_pattern", "a)|(b", "a)|(b"},
		{"source.exclude_pattern", "t", "source.topics"},
		{"source.start", "01/02/2027", "2027-01-02"},
		{"source.start", "2999-01-01", "UTC"},
		{"source.until", "02/01/2027", "2027-01-02"},
		{"source.until", "2999-01-01", "UTC"},
		{"destination.topic", "{name}", "{topic} and {source}"},
		{"destination.properties.acks", "1", "replicas"},
		{"source.properties.fetch.max.bytes", "1MB", "integer"},
		{"source.properties.security.protocol", "SASL_SSL", "Kerberos"},
		{"source.properties", "sasl.password=canary", "{client.rack: eu-1}"},
		{"source.properties", "{sasl.password:canary}", "{client.rack: eu-1}"},
		{"source.properties", "{sasl.password: *canary}", "with *"},
		{"source.properties", "{sasl.password: !canary }", "with !"},
		{"source.properties", "{sasl.password: ab,canary}", "comma"},
		{"source.registry.url", "https://a:canary@registry.example", "https://registry.example:8081"},
		{"source.registry.url", "registry:8081", "https://registry.example:8081"},
		{"source.registry.password", "canary", "RELAY_SOURCE_REGISTRY_URL"},
		{"source.sasl.mechanism", "gssapi", "Kerberos"},
		{"source.sasl.password", "canary", "RELAY_SOURCE_SASL_MECHANISM"},
		{"skip_records", "orders/635", "orders/0/635"},
		{"skip_records", "t/0/1, t/-1/2", `"-1"`},
		{"skip_records", "t/0/635-640", `"635-640"`},
		{"skip_records", "t*/0/1", "invalid topic"},
		{"http.address", "9308", "host:port"},
		{"graphite.prefix", "a 1 2\nb", "{host}"},
		{"transaction_timeout", "5s", "RELAY_GUARANTEE=exactly_once"},
		{"transforms", "- a:\n  secret: canary", "a and secret"},
	} {
		variable := config.EnvVariable(test.key)
		_, errs := loadConfig(t, "", newRequiredVariables(), variables{variable: test.value})
		assertSingleError(t, test.value, errs, test.key, test.detail)
		assertSingleError(t, test.value, errs, test.key, variable+" ("+test.key+")")
	}
}

func TestInvalidVariablesAreReportedUnderTheCanonicalKey(t *testing.T) {
	for _, test := range []struct{ assignment, key, detail string }{
		{"RELAY_SOURCE_BROKER=a:1", "", "RELAY_SOURCE_BROKERS?"},
		{"relay_workers=1", "", "RELAY_WORKERS?"},
		{"RELAY_PORT=9308", "", "RELAY_PORT"},
		{"RELAY_CONFIG=/no/such/file", "", "/no/such/file"},
		{"RELAY_ON_ERROR=dead_letter", "dead_letter.topic", "RELAY_DEAD_LETTER_TOPIC"},
		{"RELAY_DESTINATION_PROPERTIES_TOPIC_REQUEST_REQUIRED_ACKS=1", "destination.properties.acks", "REQUIRED_ACKS"},
		{"RELAY_SOURCE_PROPERTIES={auto.commit.enable: true}", "source.properties.enable.auto.commit", ""},
		{
			"RELAY_DESTINATION_PROPERTIES_QUEUE_BUFFERING_MAX_MS=5",
			"destination.properties.linger.ms", "RELAY_DESTINATION_LINGER",
		},
	} {
		name, value, _ := strings.Cut(test.assignment, "=")
		_, errs := loadConfig(t, "", newRequiredVariables(), variables{name: value})
		assertSingleError(t, test.assignment, errs, test.key, test.detail)
	}
}

func TestConflictingSettingsNameTheFix(t *testing.T) {
	const franz = "client: franz\nsource.properties: "
	const scram = "source.sasl.mechanism: scram-sha-256\nsource.sasl: "
	const oidc = "source.tls.enabled: on\nsource.sasl.mechanism: oauthbearer\n" +
		"source.sasl.oidc: {client_id: a, client_secret: canary}\nsource.sasl.oidc.token_url: "
	for _, test := range []struct{ file, key, detail string }{
		{"{source.topic_pattern: t.*, dead_letter.topic: t.dead}", "dead_letter.topic", "RELAY_SOURCE_EXCLUDE_PATTERN"},
		{"{stop_at_end: true, source.instance_id: a}", "source.instance_id", "stop_at_end"},
		{"source: {start: -7d12h, until: -8d}", "source.until", "source.start"},
		{"{stop_at_end: false, source.until: now}", "stop_at_end", "source.until"},
		{"{guarantee: exactly_once, source.readers: 2}", "source.readers", "RELAY_DESTINATION_PRODUCERS"},
		{"{guarantee: exactly_once, source.commit_interval: 5s}", "source.commit_interval", "transaction_timeout"},
		{franz + "{fetch.max.bytes: 1000}", "source.properties.fetch.max.bytes", "RELAY_MEMORY_LIMIT"},
		{franz + "{sasl.password: canary}", "source.properties.sasl.password", "RELAY_SOURCE_SASL_PASSWORD"},
		{franz + "{client.id: a}", "source.properties.client.id", "RELAY_CLIENT=confluent"},
		{franz + "{client.rack: a}", "source.properties.client.rack", "RELAY_SOURCE_RACK"},
		{"destination.registry: {url: 'https://r', password: canary}", "destination.registry.username", ""},
		{"source.registry: {url: 'http://r', username: a, password: canary}", "source.registry.url", "ENABLED=false"},
		{"source.registry: {url: 'http://r', tls.ca_file: a}", "source.registry.url", "https://"},
		{"source.registry: {url: 'https://r', tls.enabled: no}", "source.registry.url", "http://"},
		{
			"source.registry: {url: 'https://r', password: canary, oidc.client_id: a}",
			"source.registry.oidc.token_url", "password",
		},
		{"source.sasl: {mechanism: plain, username: a, password: canary}", "source.tls.enabled", "PLAIN"},
		{scram + "{password: canary}", "source.sasl.username", "SCRAM-SHA-256"},
		{scram + "{username: a, password: canary, password_file: b}", "source.sasl.password", "PASSWORD_FILE"},
		{"destination.sasl: {mechanism: aws_msk_iam}", "destination.sasl.aws.region", "AWS_MSK_IAM"},
		{"destination.tls: {enabled: no, ca_file: a}", "destination.tls.ca_file", "RELAY_DESTINATION_TLS_ENABLED=true"},
		{"destination.tls: {cert_file: a}", "destination.tls.key_file", ""},
		{"destination.tls: {key_file: a}", "destination.tls.cert_file", ""},
		{"source.tls: {verify: none, ca_file: /a}", "source.tls.ca_file", "RELAY_SOURCE_TLS_VERIFY"},
		{
			"source: {tls.enabled: on, properties: {security.protocol: plaintext}}",
			"source.properties.security.protocol", "RELAY_SOURCE_TLS_ENABLED",
		},
		{oidc + "http://login.example/", "source.sasl.oidc.token_url", "https://"},
		{oidc + "https://a:canary@login.example/", "source.sasl.oidc.token_url", "https://login.example/oauth2/token"},
	} {
		_, errs := loadConfig(t, test.file, newRequiredVariables())
		assertSingleError(t, test.file, errs, test.key, test.detail)
	}
}

func TestErrorsInTheFileNameTheLine(t *testing.T) {
	for _, test := range []struct{ file, key, detail string }{
		{"\nsource:\n  reader: 2", "", "relay.yaml:3"},
		{"\nsource:\n  reader: 2", "", "source.readers?"},
		{"dstination: {topic: x}", "", "destination?"},
		{"destination:\n  linger: 30", "destination.linger", "relay.yaml:2 (RELAY_DESTINATION_LINGER)"},
		{"destination:\n  topic: {topic}", "destination.topic", "{ or ["},
		{"workers: 1\nWorkers: 2", "", "relay.yaml:2"},
		{"source:\n\tgroup: g", "", "line 2"},
		{"workers: 1\n---\nworkers: 2", "", "line 3"},
		{"RELAY_WORKERS=1", "", "YAML map"},
		{"a: &a [*a]", "", " 64 "},
		{"a: " + strings.Repeat("x", 1<<20), "", "1MiB"},
	} {
		_, errs := loadConfig(t, test.file, newRequiredVariables())
		assertSingleError(t, test.file, errs, test.key, test.detail)
	}
}

func TestFiltersKeepTheErrorsThatAffectTheCommand(t *testing.T) {
	keys := []string{
		"", "transforms", "routes", "destinations.a.file.name", "destination.registry.url", "source.brokers",
		"destination.brokers",
	}
	for expectedCount, filter := range map[int]func(config.ValidationErrors) config.ValidationErrors{
		4: config.ValidationErrors.FilterForSteps,
		5: config.ValidationErrors.FilterForOfflinePreview,
		6: config.ValidationErrors.FilterForSource,
	} {
		var errs config.ValidationErrors
		for _, key := range keys {
			errs = append(errs, config.ValidationError{Key: key})
		}
		expected := slices.Clone(errs[:expectedCount])
		actual := filter(errs)
		if !slices.Equal(actual, expected) {
			t.Errorf("errors = %#v, expected %#v", actual, expected)
		}
	}
}
