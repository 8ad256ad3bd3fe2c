// Package deploy holds the Helm chart, and tests it with the real programs that read it.
package deploy

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/cmd/cli"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/testca"
)

const chart = "helm/kafka-relay"

func runCommand(t *testing.T, input string, commandLine ...string) (string, error) {
	t.Helper()
	kafkatest.RequirePrograms(t, commandLine[0])
	command := exec.CommandContext(t.Context(), commandLine[0], commandLine[1:]...)
	command.Stdin = strings.NewReader(input)
	command.Env = append(os.Environ(), "KUBECONFIG="+os.DevNull)
	output, err := command.CombinedOutput()
	return string(output), err
}

func mustRunCommand(t *testing.T, input string, commandLine ...string) string {
	t.Helper()
	output, err := runCommand(t, input, commandLine...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", commandLine, err, output)
	}
	return output
}

// newTemplateCommand returns the command that renders the example values, overridden by values from standard input.
func newTemplateCommand() []string { return newTemplateCommandFor("example-values.yaml") }

func newTemplateCommandFor(valuesPath string) []string {
	return []string{
		"helm", "template", "orders", chart, "--namespace", "relays", "--values", valuesPath, "--values", "-",
	}
}

// object has the fields that the tests assert on, for any kind of Kubernetes object.
type object struct {
	Kind string
	Data map[string]string
	Spec struct {
		MaxReplicas     int `yaml:"maxReplicas"`
		MaxReplicaCount int `yaml:"maxReplicaCount"`
		Template        struct {
			Metadata struct{ Annotations map[string]string }
			Spec     podSpec
		}
	}
}

type podSpec struct {
	GracePeriod     int `yaml:"terminationGracePeriodSeconds"`
	SecurityContext struct {
		RunAsUser          int   `yaml:"runAsUser"`
		SupplementalGroups []int `yaml:"supplementalGroups"`
	} `yaml:"securityContext"`
	InitContainers []container `yaml:"initContainers"`
	Containers     []container
	Volumes        []struct {
		Name     string
		HostPath struct{ Path string } `yaml:"hostPath"`
		EmptyDir *struct{}             `yaml:"emptyDir"`
	}
}

type container struct {
	Command []string
	Env     []struct {
		Name, Value string
		ValueFrom   struct {
			FieldRef struct {
				FieldPath string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	VolumeMounts []struct {
		Name      string
		MountPath string `yaml:"mountPath"`
		ReadOnly  bool   `yaml:"readOnly"`
	} `yaml:"volumeMounts"`
}

// renderChart returns the first object of each kind.
func renderChart(t *testing.T, values string) map[string]object {
	t.Helper()
	return parseManifest(t, mustRunCommand(t, values, newTemplateCommand()...))
}

func parseManifest(t *testing.T, manifest string) map[string]object {
	t.Helper()
	objects := make(map[string]object)
	for documents := yaml.NewDecoder(strings.NewReader(manifest)); ; {
		var next object
		err := documents.Decode(&next)
		if errors.Is(err, io.EOF) {
			return objects
		}
		kafkatest.RequireNoError(t, err)
		if _, found := objects[next.Kind]; !found {
			objects[next.Kind] = next
		}
	}
}

func TestRenderedSettingsPassCheck(t *testing.T) {
	objects := renderChart(t, "staticMembership: true")
	root := t.TempDir()
	ca := testca.New()
	certificate := ca.Issue("relay", 0)
	for path, text := range map[string]string{
		"config/relay.yaml": strings.ReplaceAll(objects["ConfigMap"].Data["relay.yaml"], "/etc/kafka-relay", root),

		"secrets/old-kafka/ca.crt":  ca.PEM(),
		"secrets/old-kafka/tls.crt": certificate.PEM(),
		"secrets/old-kafka/tls.key": certificate.KeyPEM(),
		"secrets/pepper/value":      "made-up",
	} {
		kafkatest.RequireNoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, path)), 0o700))
		kafkatest.RequireNoError(t, os.WriteFile(filepath.Join(root, path), []byte(text), 0o600))
	}
	for _, variable := range objects["StatefulSet"].Spec.Template.Spec.Containers[0].Env {
		if variable.Value == "" { // it comes from a Secret, or is the pod's name
			variable.Value = "made-up"
		}
		t.Setenv(variable.Name, strings.ReplaceAll(variable.Value, "/etc/kafka-relay", root))
	}
	var out strings.Builder
	code := cli.Execute(t.Context(), []string{"check"}, nil, &out, &out)
	for _, expected := range []string{
		`memory_limit +768MiB`, `http.address +:9308`, `retention.ms: 604800000`, `source.instance_id +made-up`,
		`destination.sasl.password +\(hidden\)`,
	} {
		if code != 0 || !regexp.MustCompile(expected).MatchString(out.String()) {
			t.Fatalf("check exited %d, and should show %s:\n%s", code, expected, out.String())
		}
	}
}

func TestDerivedValues(t *testing.T) {
	baseline := renderChart(t, "")
	changed := renderChart(t, `
config: {drain_timeout: 1m30s, source: {readers: 5}}
resources: {limits: {memory: 1.5G}}
autoscaling: {mode: keda, keda: {authenticationRef: old-kafka}}`)
	relabelled := renderChart(t, "{podLabels: {a: b}, autoscaling: {partitions: 400}}")
	getPodValues := func(objects map[string]object) (grace int, checksum string) {
		template := objects["Deployment"].Spec.Template
		return template.Spec.GracePeriod, template.Metadata.Annotations["checksum/config"]
	}
	baselineGrace, baselineChecksum := getPodValues(baseline)
	changedGrace, changedChecksum := getPodValues(changed)
	_, relabelledChecksum := getPodValues(relabelled)
	if baselineGrace != 35 || changedGrace != 100 || baselineChecksum == changedChecksum ||
		baselineChecksum != relabelledChecksum {
		t.Errorf("grace periods = %d and %d; checksums = %s, %s and %s",
			baselineGrace, changedGrace, baselineChecksum, changedChecksum, relabelledChecksum)
	}
	const hpa = "HorizontalPodAutoscaler"
	maxReplicas := [5]int{
		baseline[hpa].Spec.MaxReplicas,
		changed["ScaledObject"].Spec.MaxReplicaCount,
		relabelled[hpa].Spec.MaxReplicas,
		renderChart(t, "{config: {guarantee: exactly_once, destination: {producers: 3}}}")[hpa].Spec.MaxReplicas,
		renderChart(t, "{config: {guarantee: exactly_once, destination: {producers: auto}}}")[hpa].Spec.MaxReplicas,
	}
	if maxReplicas != [5]int{6, 2, 10, 4, 3} {
		t.Errorf("maximum replica counts = %v", maxReplicas)
	}
	settings := changed["ConfigMap"].Data["relay.yaml"]
	if !strings.Contains(settings, "memory_limit: 1072MiB") {
		t.Errorf("for 1.5G the settings are:\n%s", settings)
	}
}

func TestConfigMapsAreMountedAsDirectories(t *testing.T) {
	manifest := mustRunCommand(t, "configMapMounts: [tables]", newTemplateCommand()...)
	for _, expected := range []string{
		// A subPath mount would never be updated.
		"- {name: files-0, mountPath: /etc/kafka-relay/files/tables, readOnly: true}",
		"- name: files-0\n          configMap: {name: \"tables\"}",
	} {
		if !strings.Contains(manifest, expected) {
			t.Errorf("the manifest lacks %q", expected)
		}
	}
}

func TestInvalidValuesAreRejected(t *testing.T) {
	for values, expected := range map[string]string{
		"replicas: 3":                                                "replicas",
		"autoscaling: {partitions: 0}":                               "autoscaling.partitions",
		"resources: {limits: {memory: 100Mi}}":                       "75MiB",
		"resources: {limits: {memory: 512m}}":                        "memory",
		"config: {memory_limit: 1GiB}":                               "memory_limit",
		"config: {source.readers: 9}":                                "source.readers",
		"config: {stop_at_end: true}":                                "stop_at_end",
		"config: {source: {sasl: {password: canary}}}":               "secretMounts",
		"config: {source: {sasl: {oidc: {client_secret: canary}}}}":  "secretMounts",
		"config: {source: {properties: {ssl.key.password: canary}}}": "secretMounts",
		"config: {transforms: [{remove: [y]}]}":                      "config.transforms",

		"config: {destination: {new_topics: {config: {retention.ms: 9223372036854775807}}}}": "16 digits",

		"config: {source: {properties: {sasl.oauthbearer.config: canary}}}": "secretMounts",
		"env: {AWS_SECRET_ACCESS_KEY: canary}":                              "AWS_SECRET_ACCESS_KEY",
		"autoscaling: {mode: keda}":                                         "autoscaling.keda.authenticationRef",
		`config: {transforms: "- hash:\n    secret: canary"}`:               "secretMounts",
		"env: {RELAY_DRAIN_TIMEOUT: 4m}":                                    "RELAY_DRAIN_TIMEOUT",
	} {
		assertRejected(t, values, expected)
	}
	mustRunCommand(t, "config: {transforms: '[{remove: [password, user.secret]}]'}", newTemplateCommand()...)
	output := mustRunCommand(t, "", "helm", "template", "1st", chart, "--values", "example-values.yaml")
	if !strings.Contains(output, "name: relay-1st-kafka-relay\n") {
		t.Error("a name begins with a digit")
	}
	mustRunCommand(t, "", "helm", "lint", "--strict", chart, "--values", "example-values.yaml")
}

func TestSettingsThatEndTheRelayAreRejected(t *testing.T) {
	for values, expected := range map[string]string{
		"config: {source: {until: now}}":                           "source.until",
		"config: {source: {until: 2027-01-02}}":                    "source.until",
		"config: {source: {until: '${env:UNTIL}'}}":                "source.until",
		"config: {source: {Until: now}}":                           "Until",
		"config: {source.until: now}":                              "source.until",
		"env: {RELAY_SOURCE_UNTIL: now}":                           "RELAY_SOURCE_UNTIL",
		"secretEnv: {RELAY_SOURCE_UNTIL: {name: a, key: b}}":       "RELAY_SOURCE_UNTIL",
		"secretEnv: {RELAY_STOP_AT_END: {name: a, key: b}}":        "RELAY_STOP_AT_END",
		"secretEnv: {RELAY_SOURCE_INSTANCE_ID: {name: a, key: b}}": "RELAY_SOURCE_INSTANCE_ID",
		"secretEnv: {RELAY_CONFIG: {name: a, key: b}}":             "RELAY_CONFIG",
	} {
		assertRejected(t, values, expected)
	}
}

func TestVariableReferencesInConfig(t *testing.T) {
	for _, values := range []string{
		"config: {destination: {sasl: {password: '${env:PASSWORD}'}}}",
		`config: {transforms: "- hash:\n    secret: ${env:PEPPER}\n    fields: a"}`,
		`config: {transforms: "- hash: {fields: a, secret: '${env:PEPPER}'}"}`,
		"config: {source: {group: 'relay-${env:STAGE}'}}",
	} {
		settings := renderChart(t, values)["ConfigMap"].Data["relay.yaml"]
		if !strings.Contains(settings, "${env:") {
			t.Errorf("%s: the reference is missing from:\n%s", values, settings)
		}
	}
	const keda = "autoscaling: {mode: keda, keda: {authenticationRef: a}}\n"
	for values, expected := range map[string]string{
		"config: {destination: {sasl: {password: '${env:PASSWORD:-canary}'}}}": "secretMounts",
		"config: {destination: {sasl: {password: '${env:PASSWORD}canary'}}}":   "secretMounts",
		"config: {guarantee: '${env:GUARANTEE}'}":                              "guarantee and producers",

		"config: {guarantee: exactly_once, destination: {producers: '${env:PRODUCERS}'}}": "guarantee and producers",

		keda + "config: {source: {group: 'relay-${env:STAGE}'}}": "bootstrapServers",
		keda + "config: {source: {brokers: ['${env:BROKER}']}}":  "bootstrapServers",
	} {
		assertRejected(t, values, expected)
	}
}

func assertRejected(t *testing.T, values, expected string) {
	t.Helper()
	assertCommandRejects(t, newTemplateCommand(), values, expected)
}

func assertCommandRejects(t *testing.T, commandLine []string, values, expected string) {
	t.Helper()
	output, err := runCommand(t, values, commandLine...)
	if err == nil || !strings.Contains(output, expected) || strings.Contains(output, "canary") {
		t.Errorf("%s: expected an error with %q; output:\n%.500s", values, expected, output)
	}
}

func TestAlertsFireOnlyForTheirFaults(t *testing.T) {
	mustRunCommand(t, "", "promtool", "test", "rules", "testdata/alerts_test.yaml")
}
