package cli_test

import (
	"encoding/json/v2"
	"strings"
	"testing"
	"unicode"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/cmd/cli"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

// startFakeClusters starts two in-process clusters, and sets the variables of a relay that copies all topics once.
func startFakeClusters(t *testing.T, sourceOptions ...kfake.Opt) (source, destination *kafkatest.Cluster) {
	t.Helper()
	start := func(side string, options ...kfake.Opt) *kafkatest.Cluster {
		fake := kfake.MustCluster(append(options, kfake.NumBrokers(1), kfake.ClusterID(side))...)
		t.Cleanup(fake.Close)
		cluster, err := kafkatest.AttachCluster(fake.ListenAddrs()[0])
		kafkatest.RequireNoError(t, err)
		t.Cleanup(cluster.Close)
		t.Setenv("RELAY_"+side+"_BROKERS", cluster.Address)
		return cluster
	}
	t.Setenv("RELAY_SOURCE_GROUP", "g")
	t.Setenv("RELAY_SOURCE_TOPIC_PATTERN", ".*")
	t.Setenv("RELAY_STOP_AT_END", "true")
	t.Setenv("RELAY_HTTP_ADDRESS", "off")
	return start("SOURCE", sourceOptions...), start("DESTINATION")
}

// produceValues appends values to partition 0 of topic.
func produceValues(t *testing.T, cluster *kafkatest.Cluster, topic string, values ...string) {
	t.Helper()
	kafkatest.RequireNoError(t, cluster.ProduceRecords(t.Context(), topic, func(yield func(*kgo.Record) bool) {
		for _, value := range values {
			if !yield(kgo.StringRecord(value)) {
				return
			}
		}
	}))
}

// runCommand returns the standard output of a command, which must have only printable characters.
func runCommand(t *testing.T, expectedCode int, args ...string) string {
	t.Helper()
	var stdout, stderr outputRecorder
	code := cli.Execute(t.Context(), args, nil, &stdout, &stderr)
	text := stdout.text.String()
	isUnprintable := func(r rune) bool { return r != '\n' && (!unicode.IsGraphic(r) || r == unicode.ReplacementChar) }
	if code != expectedCode || strings.ContainsFunc(text, isUnprintable) {
		t.Fatalf("%q exited %d, expected %d and printable output: %q\n%s", args, code, expectedCode, text, &stderr.text)
	}
	return text
}

func decodeJSON[Result any](t *testing.T, text string) (result Result) {
	t.Helper()
	kafkatest.RequireNoError(t, json.Unmarshal([]byte(text), &result))
	return result
}

func assertFitsTerminal(t *testing.T, text string, maxLines int) {
	t.Helper()
	if strings.Count(text, "\n") > maxLines {
		t.Errorf("more than %d lines:\n%s", maxLines, text)
	}
	for line := range strings.SplitSeq(text, "\n") {
		if len([]rune(line)) > 80 {
			t.Errorf("more than 80 columns: %s", line)
		}
	}
}
