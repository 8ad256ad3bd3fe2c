package mirrormaker_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/command/mirrormaker"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

// Every secret in these tests contains canary.
const (
	canary        = "canary"
	minimalFile   = "clusters=a,b\na.bootstrap.servers=a:1\nb.bootstrap.servers=b:1\na->b.enabled=true\n"
	identityClass = "replication.policy.class=org.apache.kafka.connect.mirror.IdentityReplicationPolicy\n"
)

type settings = map[string]string

// importText converts text, and checks that only the files contain secrets.
func importText(t *testing.T, text string, options mirrormaker.Options) mirrormaker.Result {
	t.Helper()
	result, err := mirrormaker.Import([]byte(text), options)
	kafkatest.RequireNoError(t, err)
	printable := fmt.Sprint(result.Relays, result.Variables, result.Omissions)
	if strings.Contains(strings.ToLower(printable), canary) {
		t.Errorf("the result contains a secret: %s", printable)
	}
	return result
}

// loadRelay loads the settings of the first flow. Each variable that the test has not set gets its name as its value.
func loadRelay(t *testing.T, result mirrormaker.Result) config.Config {
	t.Helper()
	for _, variable := range result.Variables {
		if os.Getenv(variable.Name) == "" {
			t.Setenv(variable.Name, variable.Name)
		}
	}
	cfg, errs := config.LoadText(result.Relays[0].YAML)
	if errs != nil {
		t.Fatalf("%v\n%s", errs, result.Relays[0].YAML)
	}
	return cfg
}

func assertSettings(t *testing.T, result mirrormaker.Result, expected settings) {
	t.Helper()
	cfg := loadRelay(t, result)
	actual := make(settings)
	for _, setting := range cfg.DescribeSettings() {
		actual[setting.Key] = setting.Value
	}
	for key, expectedValue := range expected {
		if value, found := actual[key]; !found || value != expectedValue {
			t.Errorf("%s = %q, expected %q in:\n%s", key, value, expectedValue, result.Relays[0].YAML)
		}
	}
}

// assertProperties takes the expected keys separated by spaces.
func assertProperties(t *testing.T, omissions []mirrormaker.Omission, expected string) {
	t.Helper()
	var actual []string
	for _, omission := range omissions {
		actual = append(actual, omission.Property)
	}
	if !slices.Equal(actual, strings.Fields(expected)) {
		t.Errorf("the reported properties are %v, expected %s", omissions, expected)
	}
}

func TestSampleIsImportedHoweverItIsSaved(t *testing.T) {
	sample, err := os.ReadFile("testdata/mm2.properties")
	kafkatest.RequireNoError(t, err)
	text := string(sample)
	for name, variant := range map[string]string{
		"unchanged":    text,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"CR":           strings.ReplaceAll(text, "\n", "\r"),
		"UTF-16":       "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00",
		"colons":       strings.ReplaceAll(text, " = ", ":"),
		"escapes":      strings.ReplaceAll(text, "orders", `\u006frders`) + `tasks.max=8\`,
	} {
		t.Run(name, func(t *testing.T) {
			result := importText(t, variant, mirrormaker.Options{})
			assertSettings(t, result, settings{
				"source.brokers": "east-1:9093, east-2:9093", "source.name": "east", "source.rack": "zone-1",
				"source.topic_pattern": `orders|payments\..*`, "source.group": "kafka-relay-east-to-west",
				"source.tls.truststore_file": "/etc/kafka/east.jks", "source.sasl.mechanism": "SCRAM-SHA-512",
				"destination.brokers": "west-1:9092", "destination.topic": "{source}.{topic}",
				"destination.compression": "zstd", "destination.new_topics.replication_factor": "3",
				"sync.groups": "billing.*", "sync.interval": "10s", "sync.topic_configs": "true", "sync.acls": "true",
			})
			assertProperties(t, result.Omissions, "west->east.topics checkpoints.topic.replication.factor tasks.max")
		})
	}
}

func TestPropertiesApplyWithMirrorMakersPrecedence(t *testing.T) {
	for _, test := range []struct {
		lines    string // separated by spaces
		expected settings
		omitted  string
	}{
		{"", settings{"source.topic_pattern": ".*", "sync.groups": "", "two_way": "false"}, ""},
		{"topics=x a->b.topics=y", settings{"source.topic_pattern": "y"}, "topics"},
		{"a.topics=x", settings{"source.topic_pattern": ".*"}, "a.topics"},
		{"bootstrap.servers=c:1", settings{"source.brokers": "a:1"}, "bootstrap.servers"},
		{"a.bootstrap.servers=SSL://c:1", settings{"source.brokers": "c:1"}, ""},
		{"a.consumer.bootstrap.servers=c:1", settings{"source.brokers": "c:1"}, "a.bootstrap.servers"},
		{"a->b.consumer.bootstrap.servers=c:1", settings{"source.brokers": "a:1"}, "a->b.consumer.bootstrap.servers"},
		{"a->b.consumer.auto.offset.reset=latest", settings{"source.start": "latest"}, ""},
		{"consumer.auto.offset.reset=latest", settings{"source.start": "earliest"}, "consumer.auto.offset.reset"},
		{
			"a.consumer.client.rack=x a->b.consumer.client.rack=y",
			settings{"source.rack": "x"},
			"a->b.consumer.client.rack",
		},
		{"a->b.producer.linger.ms=7", settings{"destination.linger": "2ms"}, "a->b.producer.linger.ms"},
		{
			"b.producer.linger.ms=7 a->b.producer.override.linger.ms=9",
			settings{"destination.linger": "9ms"},
			"b.producer.linger.ms",
		},
		{"security.protocol=SSL b.security.protocol=PLAINTEXT", settings{"source.tls.enabled": "true"}, ""},
		{"b.exactly.once.source.support=enabled", settings{"guarantee": "exactly_once"}, ""},
		{
			"a.exactly.once.source.support=enabled",
			settings{"guarantee": "at_least_once"},
			"a.exactly.once.source.support",
		},
		{"source.cluster.alias=x", settings{"source.name": "x"}, ""},
		{"replication.policy.separator=_", settings{"destination.topic": "{source}_{topic}"}, ""},
		{"replication.policy.separator= source.cluster.alias=", settings{"destination.topic": "{topic}"}, ""},
		{"replication.factor=-1", settings{"destination.new_topics.replication_factor": ""}, ""},
		{"refresh.topics.interval.seconds=5", settings{"source.refresh_interval": "5s"}, ""},
		{
			"refresh.topics.interval.seconds=86400",
			settings{"source.refresh_interval": "30s"},
			"refresh.topics.interval.seconds",
		},
		{"groups=x", settings{"sync.groups": ""}, "groups"},
		{
			"sync.group.offsets.enabled=true emit.checkpoints.enabled=false",
			settings{"sync.groups": ""},
			"sync.group.offsets.enabled",
		},
		{"sync.topic.acls.enabled=FALSE", settings{"sync.acls": "false"}, ""},
		{"sync.topic.configs.interval.seconds=-1", settings{"sync.topic_configs": "false"}, ""},
		{
			"config.properties.exclude=retention.ms",
			settings{"sync.topic_configs": "false"},
			"config.properties.exclude",
		},
		{"a->c.enabled=true b->a.enabled=false#no unknown.key=1", nil, "a->c.enabled b->a.enabled unknown.key"},
	} {
		t.Run(test.lines, func(t *testing.T) {
			result := importText(t, minimalFile+strings.ReplaceAll(test.lines, " ", "\n"), mirrormaker.Options{})
			assertSettings(t, result, test.expected)
			assertProperties(t, result.Omissions, test.omitted)
		})
	}
}

func TestTheRelaySelectsMirrorMakersTopics(t *testing.T) {
	names := strings.Fields("orders tmp x.replica __x _schemas b.orders c.b.orders ab.orders b heartbeats " +
		"a.heartbeats device.heartbeats b_orders mm2-offsets.b.internal a_checkpoints_internal")
	for lines, expected := range map[string]string{
		"topics.exclude=.*_.*":                                  "orders tmp x.replica ab.orders b device.heartbeats",
		"topics=.*orders":                                       "orders ab.orders b_orders",
		identityClass + "topics=.*orders":                       "orders b.orders c.b.orders ab.orders b_orders",
		"topics=tmp,x.*,_schemas,__x":                           "tmp _schemas",
		"topics=tmp,x.*\ntopics.blacklist=tmp":                  "x.replica",
		"topics=^(?!.*[._]|tmp$).*":                             "orders b",
		"replication.policy.separator=_\ntopics=.*_.*,b.orders": "b.orders",
	} {
		cfg := loadRelay(t, importText(t, minimalFile+lines, mirrormaker.Options{}))
		selected := slices.DeleteFunc(
			slices.Clone(names),
			func(name string) bool { return !cfg.Source.SelectsTopic(name) },
		)
		if strings.Join(selected, " ") != expected {
			t.Errorf("%q selects %v, expected %s", lines, selected, expected)
		}
	}
}

func TestTheRelaySelectsMirrorMakersGroups(t *testing.T) {
	names := strings.Fields("__x billing connect-sink console-consumer-1 shop")
	for lines, expected := range map[string]string{
		"":                    "billing shop",
		"groups=bill.*":       "billing",
		"groups.exclude=shop": "__x billing connect-sink console-consumer-1",
	} {
		cfg := loadRelay(t, importText(t, minimalFile+"sync.group.offsets.enabled=true\n"+lines, mirrormaker.Options{}))
		actual := strings.Join(cfg.SelectSyncedGroups(names), " ")
		if actual != expected {
			t.Errorf("%q selects %s, expected %s", lines, actual, expected)
		}
	}
}

func TestEachEnabledFlowBecomesARelay(t *testing.T) {
	const threeClusters = minimalFile + "clusters=a,b,c\nc.bootstrap.servers=c:1\n"
	for _, test := range []struct {
		lines, flow, expectedFlows string
		expected                   settings
	}{
		{"b->a.enabled=true", "", "a->b b->a", settings{"two_way": "false"}},
		{"b->a.enabled=true", "b->a", "b->a", settings{"source.brokers": "b:1"}},
		{"enabled=true\nclusters=a,b", "", "a->b b->a", nil},
		{"enabled=true\nemit.heartbeats.enabled=false", "", "a->b", nil},
		{identityClass + "b->c.enabled=true", "", "a->b b->c", settings{"two_way": "false"}},
		{identityClass + "b->c.enabled=true\nc->a.enabled=true", "", "a->b b->c c->a", settings{"two_way": "true"}},
		{identityClass + "c->b.enabled=true", "", "a->b c->b", settings{"destination.shared": "true"}},
		{
			identityClass + "c->b.enabled=true\na->b.topics=x\nc->b.topics=y", "", "a->b c->b",
			settings{"destination.shared": "false"},
		},
	} {
		result := importText(t, threeClusters+test.lines, mirrormaker.Options{Flow: test.flow})
		assertSettings(t, result, test.expected)
		var flows, addresses []string
		for index, relay := range result.Relays {
			flows = append(flows, relay.Flow)
			address := loadRelay(t, mirrormaker.Result{Relays: result.Relays[index:]}).HTTP.Address
			if slices.Contains(addresses, address) {
				t.Errorf("%q: two relays listen on %s", test.lines, address)
			}
			addresses = append(addresses, address)
		}
		if strings.Join(flows, " ") != test.expectedFlows {
			t.Errorf("%q has the flows %v, expected %s", test.lines, flows, test.expectedFlows)
		}
	}
}

func TestAnUnsupportedFeaturePausesEveryTopic(t *testing.T) {
	t.Setenv("KAFKA_A_SASL_OIDC_TOKEN_URL", "https://login.example")
	const sasl = "a.security.protocol=SASL_SSL\na.sasl.mechanism="
	for _, test := range []struct{ lines, expected string }{
		{"a->b.transforms=mask", "a->b.transforms"},
		{"replication.policy.class=com.example.Policy", "replication.policy.class"},
		{"topic.filter.class=com.example.Filter", "topic.filter.class"},
		{"a.security.protocol=SASL_SSL", "a.security.protocol"},
		{sasl + "GSSAPI", "a.sasl.mechanism"},
		{sasl + "OAUTHBEARER", "a.sasl.mechanism"},
		{sasl + "PLAIN\na.sasl.client.callback.handler.class=x.Y", "a.sasl.client.callback.handler.class"},
		{sasl + "SCRAM-SHA-256\na.sasl.jaas.config=M required tokenauth=true;", "a.sasl.jaas.config"},
		{sasl + "PLAIN\na.sasl.jaas.config=M required password='canary ';", "a.sasl.jaas.config"},
		{"a.security.protocol=SSL\nssl.truststore.type=BCFKS", "ssl.truststore.type"},
		{
			"a.security.protocol=SSL\nssl.keystore.type=PEM\nssl.keystore.location=/k\nssl.key.password=canary",
			"ssl.key.password",
		},
	} {
		result := importText(t, minimalFile+test.lines, mirrormaker.Options{})
		assertProperties(t, result.Relays[0].Blockers, test.expected)
		entries := loadRelay(t, result).Topics
		if len(entries) != 1 || !entries[0].Paused {
			t.Errorf("%q pauses no topics:\n%s", test.lines, result.Relays[0].YAML)
		}
	}
}

func TestInvalidFilesNameThePropertyAndNoSecret(t *testing.T) {
	const jaas = "a.security.protocol=SASL_SSL\na.sasl.mechanism=PLAIN\na.sasl.jaas.config="
	for _, test := range []struct{ lines, expected string }{
		{"clusters=a", "clusters"},
		{`clusters="a,b"`, "clusters has"},
		{"a->b.enabled=true # comment", "a->b.enabled"},
		{"b.bootstrap.servers=", "b.bootstrap.servers"},
		{"b.bootstrap.servers=b", "b.bootstrap.servers"},
		{"b.bootstrap.servers=user:canary@b:1", "b.bootstrap.servers"},
		{"a->b.topics=*", "a->b.topics"},
		{"a->b.topics=", "a->b.topics"},
		{"a->b.topics=x y", "a->b.topics"},
		{"topics.exclude=[a-z&&[^b]]", "topics.exclude"},
		{"sync.topic.acls.enabled=yes", "sync.topic.acls.enabled"},
		{"a.security.protocol=TLS", "a.security.protocol"},
		{"a.security.protocol=${env:PROTOCOL}", "a.security.protocol"},
		{"a.security.protocol=SSL\na.ssl.truststore.certificates=canary", "a.ssl.truststore.certificates"},
		{"a.security.protocol=SSL\na.ssl.keystore.location=/k\\\na.ssl.keystore.password=canary", "keystore.location"},
		{`x=canary\u12`, "line 5"},
		{jaas + `M required password="canary"`, "a.sasl.jaas.config"},
		{jaas + `M required password="a"canary";`, "a.sasl.jaas.config"},
		{jaas + `M required password=1canary;`, "a.sasl.jaas.config"},
		{jaas + `M password="canary";`, "a.sasl.jaas.config"},
		{jaas + `M required; N required password="canary";`, "a.sasl.jaas.config"},
	} {
		_, err := mirrormaker.Import([]byte(minimalFile+test.lines), mirrormaker.Options{})
		if err == nil || !strings.Contains(err.Error(), test.expected) || strings.Contains(err.Error(), canary) {
			t.Errorf("%q gives the error %v, expected one that names %s", test.lines, err, test.expected)
		}
	}
}

func TestAStrayLineIsReportedWithoutItsText(t *testing.T) {
	result := importText(t, minimalFile+"canary+Zm9v/YmFy\npassword=\"canary\";\n", mirrormaker.Options{})
	if len(result.Omissions) != 2 || !strings.Contains(result.Omissions[0].Property, "a->b.enabled") {
		t.Errorf("the omissions are %v, expected two after a->b.enabled", result.Omissions)
	}
}
