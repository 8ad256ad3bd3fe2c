package examples_test

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/kafkarelay/kafka-relay/cmd/cli"
	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
	"github.com/kafkarelay/kafka-relay/transform/transformtest"
)

func TestLogPipelineCasesPass(t *testing.T) {
	for _, name := range []string{"log-pipeline/tail", "log-pipeline/archive"} {
		transformtest.Cases(t, name+"-cases.yaml")
		if _, errs := config.Load(name + ".yaml"); errs != nil {
			t.Error(errs)
		}
	}
}

// runToEnd runs the relay with the settings in path, after replacing each old text by its new text, as listed in
// replacements.
func runToEnd(t *testing.T, path string, replacements ...string) {
	t.Helper()
	original, err := os.ReadFile(path)
	kafkatest.RequireNoError(t, err)
	settings := string(original)
	for pair := range slices.Chunk(replacements, 2) {
		if !strings.Contains(settings, pair[0]) {
			t.Fatalf("%s does not contain %q", path, pair[0])
		}
		settings = strings.ReplaceAll(settings, pair[0], pair[1])
	}
	settings += "stop_at_end: true\nhttp: {address: 'off'}\n"
	editedPath := filepath.Join(t.TempDir(), "relay.yaml")
	kafkatest.RequireNoError(t, os.WriteFile(editedPath, []byte(settings), 0o600))
	ctx, cancel := context.WithTimeout(t.Context(), polling.Timeout)
	defer cancel()
	output := t.Output()
	code := cli.Execute(ctx, []string{"run", "--config", editedPath}, nil, output, output)
	if code != 0 {
		t.Fatalf("%s: exit code = %d", path, code)
	}
}

// Local directories replace HDFS and S3 here. Package test runs a pipeline on the real servers.
func TestLogPipelineArchivesTheLinesOfALogFile(t *testing.T) {
	fake, err := kfake.NewCluster(kfake.NumBrokers(1))
	kafkatest.RequireNoError(t, err)
	defer fake.Close()
	logDirectory := t.TempDir()
	const lines = "2027-03-04T05:06:07Z ERROR denied\n\tat GET /cart?token=abc123\n" +
		"2027-03-04T05:06:08Z DEBUG cache miss\n" +
		"2027-03-04T05:06:09Z INFO paid\n"
	kafkatest.RequireNoError(t, os.WriteFile(filepath.Join(logDirectory, "billing.log"), []byte(lines), 0o600))
	runToEnd(t, "log-pipeline/tail.yaml",
		"kafka:9092", fake.ListenAddrs()[0], "/var/log/shop", logDirectory, "/var/lib/kafka-relay", t.TempDir())
	lakeDirectory := t.TempDir()
	runToEnd(t, "log-pipeline/archive.yaml", "kafka:9092", fake.ListenAddrs()[0],
		"hdfs://namenode:8020/logs", lakeDirectory, "s3://archive/logs", t.TempDir(), "region: eu-west-1", "")

	paths, err := filepath.Glob(filepath.Join(lakeDirectory, "billing/*/events*.jsonl.gz"))
	kafkatest.RequireNoError(t, err)
	var values []string
	for _, path := range paths {
		values = append(values, readArchivedValues(t, path)...)
	}
	expected := []string{
		"2027-03-04T05:06:07Z ERROR denied\n\tat GET /cart?token=hidden",
		"2027-03-04T05:06:09Z INFO paid",
	}
	if !slices.Equal(values, expected) {
		t.Errorf("values in %v = %q, expected %q", paths, values, expected)
	}
}

func readArchivedValues(t *testing.T, path string) (values []string) {
	t.Helper()
	file, err := os.Open(path)
	kafkatest.RequireNoError(t, err)
	defer func() { _ = file.Close() }()
	reader, err := gzip.NewReader(file)
	kafkatest.RequireNoError(t, err)
	for decoder := json.NewDecoder(reader); decoder.More(); {
		var record struct{ Value string }
		kafkatest.RequireNoError(t, decoder.Decode(&record))
		values = append(values, record.Value)
	}
	return values
}
