package deploy

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

func TestChartListsTheReloadableSettings(t *testing.T) {
	type chartKey struct{ section, name string }
	// Under exactly_once, the producer count needs a restart. A section is reloadable if all of its settings are.
	needsRestart := map[chartKey]bool{{"destination", "producers"}: true, {"top", "destinations"}: true}
	for _, setting := range new(config.Default()).DescribeSettings() {
		segments := strings.Split(setting.Key, ".")
		key := chartKey{"top", segments[0]}
		if segments[0] == "source" || segments[0] == "destination" {
			key = chartKey{segments[0], segments[1]}
		}
		needsRestart[key] = needsRestart[key] || setting.NeedsRestart
	}
	expected := make(map[string][]string)
	for key, isExcluded := range needsRestart {
		if !isExcluded {
			expected[key.section] = append(expected[key.section], key.name)
			slices.Sort(expected[key.section])
		}
	}
	text, err := os.ReadFile(chart + "/files/reloadable.yaml")
	kafkatest.RequireNoError(t, err)
	var actual map[string][]string
	kafkatest.RequireNoError(t, yaml.Unmarshal(text, &actual))
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("reloadable.yaml has %v, expected %v", actual, expected)
	}
}

func TestPodsAreReplacedOnlyForSettingsThatCannotBeReloaded(t *testing.T) {
	const reload = "onConfigChange: reload\n"
	const reloadable = "config: {transforms: '[stamp]', source: {rack: a}, destination: {linger: 5ms}}"
	renderChecksum := func(values string) string {
		return renderChart(t, values)["Deployment"].Spec.Template.Metadata.Annotations["checksum/config"]
	}
	baseline := renderChecksum(reload)
	for values, isReplaced := range map[string]bool{
		reload + reloadable:                                false,
		reload + "config: {source: {group: other}}":        true,
		reload + "config: {destination: {brokers: [a:1]}}": true,
		reload + "resources: {limits: {memory: 2Gi}}":      true,
	} {
		if (renderChecksum(values) != baseline) != isReplaced {
			t.Errorf("%s: pods replaced = %t", values, !isReplaced)
		}
	}
	if renderChecksum(reloadable) == renderChecksum("") {
		t.Error("onConfigChange: restart does not replace the pods")
	}
	for values, isUpdated := range map[string]bool{reload: true, "": false} {
		if strings.Contains(mustRunCommand(t, values, newTemplateCommand()...), "subPath: relay.yaml") == isUpdated {
			t.Errorf("%q: the mounted file is updated = %t", values, !isUpdated)
		}
	}
}
