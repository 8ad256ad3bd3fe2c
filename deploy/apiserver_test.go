package deploy

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/testca"
)

// startAPIServer starts etcd and kube-apiserver on loopback, and returns the kubectl command line for them.
func startAPIServer(t *testing.T) (kubectl []string) {
	t.Helper()
	kafkatest.RequirePrograms(t, "etcd", "kube-apiserver", "kubectl")
	directory := t.TempDir()
	writeFile := func(name, text string) string {
		kafkatest.RequireNoError(t, os.WriteFile(filepath.Join(directory, name), []byte(text), 0o600))
		return filepath.Join(directory, name)
	}
	findFreeAddress := func() string {
		free, err := kafkatest.FindFreeAddress(t.Context())
		kafkatest.RequireNoError(t, err)
		return free
	}
	startProcess := func(program string, arguments ...string) *kafkatest.Process {
		process, err := kafkatest.StartProcess(nil, program, arguments...)
		kafkatest.RequireNoError(t, err)
		t.Cleanup(process.Kill)
		return process
	}
	clientURL := "http://" + findFreeAddress()
	peerURL := "http://" + findFreeAddress()
	startProcess(
		"etcd",
		"--data-dir="+filepath.Join(directory, "etcd"),
		"--unsafe-no-fsync",
		"--listen-client-urls="+clientURL,
		"--advertise-client-urls="+clientURL,
		"--listen-peer-urls="+peerURL,
		"--initial-advertise-peer-urls="+peerURL,
		"--initial-cluster=default="+peerURL,
	)

	ca := testca.New()
	address := findFreeAddress()
	certificate := ca.Issue("api", time.Hour, net.IPv4(127, 0, 0, 1))
	key := writeFile("key.pem", certificate.KeyPEM())
	certificateFile := writeFile("api.pem", certificate.PEM())
	server := startProcess(
		"kube-apiserver",
		"--etcd-servers="+clientURL,
		"--bind-address=127.0.0.1",
		"--secure-port="+strings.Split(address, ":")[1],
		"--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=192.0.2.0/24",
		"--tls-cert-file="+certificateFile,
		"--tls-private-key-file="+key,
		"--token-auth-file="+writeFile("tokens.csv", "made-up,tests,1,system:masters\n"),
		"--service-account-issuer=tests",
		"--service-account-key-file="+certificateFile,
		"--service-account-signing-key-file="+key,
	)
	kubectl = []string{
		"kubectl",
		"--server=https://" + address,
		"--certificate-authority=" + writeFile("ca.pem", ca.PEM()),
		"--token=made-up",
		"--cache-dir=" + directory,
	}
	polling.WaitUntil(t, "the API server is ready", func() bool {
		if server.Exited() {
			t.Fatalf("the API server exited:\n%s", server.Output())
		}
		_, err := runCommand(t, "", append(kubectl, "get", "--raw=/readyz")...)
		return err == nil
	})
	return kubectl
}

// downloadCRDs returns the paths of the upstream CustomResourceDefinitions, from their projects' Go modules.
func downloadCRDs(t *testing.T) (paths []string) {
	t.Helper()
	for module, files := range map[string][]string{
		"github.com/kedacore/keda/v2@v2.18.1": {"config/crd/bases/keda.sh_scaledobjects.yaml"},
		"github.com/prometheus-operator/prometheus-operator@v0.95.2": {
			"example/prometheus-operator-crd/monitoring.coreos.com_servicemonitors.yaml",
			"example/prometheus-operator-crd/monitoring.coreos.com_prometheusrules.yaml",
		},
	} {
		var downloaded struct{ Dir string }
		output := mustRunCommand(t, "", "go", "-C", t.TempDir(), "mod", "download", "-json", module)
		kafkatest.RequireNoError(t, json.Unmarshal([]byte(output), &downloaded))
		for _, file := range files {
			paths = append(paths, filepath.Join(downloaded.Dir, file))
		}
	}
	return paths
}

func TestARealAPIServerAcceptsTheChart(t *testing.T) {
	if testing.Short() {
		t.Skip("skipped under -short")
	}
	base := startAPIServer(t)
	kubectl := func(commandLine string) []string {
		return append(base[:len(base):len(base)], strings.Fields(commandLine)...)
	}
	for _, path := range downloadCRDs(t) {
		mustRunCommand(t, "", append(kubectl("create --filename"), path)...)
	}
	mustRunCommand(t, "", kubectl("wait --for=condition=Established crd --all")...)
	mustRunCommand(t, "", kubectl("create namespace relays")...)
	mustRunCommand(t, "", kubectl("label namespace relays pod-security.kubernetes.io/warn=restricted")...)

	apply := kubectl("apply --server-side --dry-run=server --validate=strict --warnings-as-errors --filename -")
	for values, kind := range map[string]string{
		"": "horizontalpodautoscaler",
		"autoscaling: {mode: keda, keda: {authenticationRef: old-kafka, metadata: {tls: enable}}}": "scaledobject",
		`{staticMembership: true, autoscaling: {mode: none}, podDisruptionBudget: {maxUnavailable: 25%},
		  image: {pullSecrets: [a]}, env: {A: "1"}, volumeClaims: [archive],
		  nodeSelector: {a: b}, tolerations: [{operator: Exists}], podLabels: {a: b}, podAnnotations: {a: b},
		  serviceMonitor: {labels: {a: b}},
		  serviceAccount: {annotations: {a: b}}, priorityClassName: high}`: "statefulset",
	} {
		manifest := mustRunCommand(t, strings.ReplaceAll(values, "\t", ""), newTemplateCommand()...)
		applied := mustRunCommand(t, manifest, apply...)
		for _, expected := range []string{
			kind, "poddisruptionbudget", "servicemonitor", "prometheusrule", "service/", "-dashboard",
		} {
			if !strings.Contains(applied, expected) {
				t.Errorf("%s was not among:\n%s", expected, applied)
			}
		}
	}

	// Check that the server rejects an invalid manifest, so that the checks above can fail.
	for valid, invalid := range map[string]string{
		"allowPrivilegeEscalation: false": "allowPrivilegeEscalation: true",
		"  endpoints:":                    "  endpoint:",
	} {
		manifest := strings.Replace(mustRunCommand(t, "", newTemplateCommand()...), valid, invalid, 1)
		if _, err := runCommand(t, manifest, apply...); err == nil {
			t.Errorf("the API server accepted %q", invalid)
		}
	}

	// Only the privileged Pod Security Standard allows the DaemonSet's hostPath volumes.
	manifest := mustRunCommand(t, "", newTemplateCommandFor(daemonSetValuesPath)...)
	if output, err := runCommand(t, manifest, apply...); err == nil || !strings.Contains(output, "hostPath") {
		t.Errorf("expected a warning about hostPath volumes; output:\n%s", output)
	}
	mustRunCommand(t, "", kubectl("label --overwrite namespace relays pod-security.kubernetes.io/warn=privileged")...)
	polling.WaitUntil(t, "the API server accepts the DaemonSet", func() bool { // its namespace cache is asynchronous
		output, err := runCommand(t, manifest, apply...)
		t.Log(output)
		return err == nil && strings.Contains(output, "daemonset")
	})
}
