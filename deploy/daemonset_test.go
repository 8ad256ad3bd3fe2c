package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

const daemonSetValuesPath = "example-daemonset-values.yaml"

// mountedVolume is a volume as a container sees it.
type mountedVolume struct {
	hostPath               string
	isEmptyDir, isReadOnly bool
}

// findMountedVolume returns the volume of pod that c mounts at mountPath, or the zero value.
func findMountedVolume(pod podSpec, c container, mountPath string) mountedVolume {
	for _, mount := range c.VolumeMounts {
		for _, volume := range pod.Volumes {
			if mount.MountPath == mountPath && volume.Name == mount.Name {
				return mountedVolume{volume.HostPath.Path, volume.EmptyDir != nil, mount.ReadOnly}
			}
		}
	}
	return mountedVolume{}
}

func TestDaemonSetKeepsPositionsAndItsNameOnTheNode(t *testing.T) {
	const nodeName = "node-1.cluster.example"
	objects := parseManifest(t, mustRunCommand(t, "", newTemplateCommandFor(daemonSetValuesPath)...))
	if _, found := objects["PodDisruptionBudget"]; found {
		t.Error("the DaemonSet has a PodDisruptionBudget")
	}
	pod := objects["DaemonSet"].Spec.Template.Spec
	relay := pod.Containers[0]
	for _, variable := range relay.Env {
		if variable.ValueFrom.FieldRef.FieldPath == "spec.nodeName" {
			t.Setenv(variable.Name, nodeName)
		}
	}
	configPath := filepath.Join(t.TempDir(), "relay.yaml")
	kafkatest.RequireNoError(t, os.WriteFile(configPath, []byte(objects["ConfigMap"].Data["relay.yaml"]), 0o600))
	settings, errs := config.Load(configPath)
	if errs != nil {
		t.Fatal(errs)
	}
	if settings.Source.Name != nodeName || !slices.Equal(pod.SecurityContext.SupplementalGroups, []int{0}) {
		t.Errorf("source.name = %q, security context = %+v", settings.Source.Name, pod.SecurityContext)
	}

	statePath := filepath.Dir(settings.Source.Files.PositionFile)
	stateVolume := mountedVolume{hostPath: "/var/lib/kafka-relay/relays/orders-kafka-relay"}
	for mountPath, expected := range map[string]mountedVolume{
		statePath:       stateVolume,
		"/var/log/pods": {hostPath: "/var/log/pods", isReadOnly: true},
	} {
		actual := findMountedVolume(pod, relay, mountPath)
		if actual != expected {
			t.Errorf("volume at %s = %+v, expected %+v", mountPath, actual, expected)
		}
	}
	initContainer := pod.InitContainers[0]
	expectedCommand := []string{"chown", fmt.Sprintf("%[1]d:%[1]d", pod.SecurityContext.RunAsUser), statePath}
	if !slices.Equal(initContainer.Command, expectedCommand) ||
		findMountedVolume(pod, initContainer, statePath) != stateVolume {
		t.Errorf("init container = %+v, expected %q on the state volume", initContainer, expectedCommand)
	}
}

func TestDefaultSpoolDirectoryIsWritable(t *testing.T) {
	pod := renderChart(t, "")["Deployment"].Spec.Template.Spec
	actual := findMountedVolume(pod, pod.Containers[0], "/tmp")
	if actual != (mountedVolume{isEmptyDir: true}) {
		t.Errorf("volume at /tmp = %+v, expected a writable emptyDir", actual)
	}
}

func TestInvalidDaemonSetValuesAreRejected(t *testing.T) {
	for values, expected := range map[string]string{
		"daemonSet: {enabled: false}":                                "daemonSet.enabled",
		"daemonSet: {logDirectories: [/var/log/pod]}":                "daemonSet.logDirectories",
		"daemonSet: {stateDirectory: state}":                         "stateDirectory",
		"config: {source: {files: {paths: [/var/log/pods/../*]}}}":   "daemonSet.logDirectories",
		"config: {source: {files: {position_file: /tmp/positions}}}": "source.files.position_file",
		"config: {source: {name: a}}":                                "source.name",
		"secretEnv: {RELAY_SOURCE_NAME: {name: a, key: b}}":          "source.name",
		"staticMembership: true":                                     "staticMembership",
		"autoscaling: {mode: hpa, partitions: 2}":                    "autoscaling.mode",
	} {
		assertCommandRejects(t, newTemplateCommandFor(daemonSetValuesPath), values, expected)
	}
	assertRejected(t, "daemonSet: {enabled: true}", "config.source.files")
	assertRejected(t, "config: {source: {group: null}}", "group")
}
