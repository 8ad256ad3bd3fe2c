package cli_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/kafkarelay/kafka-relay/cmd/cli"
	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/command/lag"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

func TestLagOfManyPartitionsShowsThePausedOne(t *testing.T) {
	var names []string
	for i := range 50 {
		names = append(names, fmt.Sprint("topic-", i))
	}
	source, _ := startFakeClusters(t, kfake.SeedTopics(100, names...))
	for _, name := range names[:20] {
		produceValues(t, source, name, "a", "b", "c")
	}
	metadata := checkpoint.CommitMetadata{
		TopicID: kafka.UnknownTopicID, PausedSince: 1, PausedStep: "step 1 (\x1b[2J\u009b)",
	}
	kafkatest.RequireNoError(t, source.Admin.CommitAllOffsets(t.Context(), "g",
		kadm.Offsets{"topic-9": {0: {Topic: "topic-9", At: 2, LeaderEpoch: -1, Metadata: metadata.Encode()}}}))
	t.Setenv("RELAY_DESTINATION_BROKERS", "")
	t.Setenv("RELAY_TRANSFORMS", "[{hash: {secret_file: /absent}}]")

	text := runCommand(t, 0, "lag")
	assertFitsTerminal(t, text, 50)
	if !strings.Contains(text, "topic-9[0]") || !strings.Contains(text, "--at topic-9/0/2") {
		t.Errorf("the paused partition is missing from:\n%s", text)
	}
	if strings.Count(runCommand(t, 0, "lag", "--all"), "]  ") != 5000 {
		t.Error("--all does not print 5000 partitions")
	}
	report := decodeJSON[lag.Report](t, runCommand(t, 0, "lag", "--json"))
	if report.Lag != 58 || len(report.Partitions) != 5000 {
		t.Errorf("lag = %d in %d partitions, expected 58 in 5000", report.Lag, len(report.Partitions))
	}
	t.Setenv("RELAY_SOURCE_TOPICS", "absent")
	runCommand(t, 1, "lag")
}

func TestLagWatchPrintsOneReportPerLineUntilStopped(t *testing.T) {
	source, _ := startFakeClusters(t, kfake.SeedTopics(1, "orders"))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	out := outputRecorder{onWrite: func(text string) {
		if strings.Count(text, "\n") > 1 {
			stop()
		}
		produceValues(t, source, "orders", "a")
	}}
	code := cli.Execute(ctx, strings.Fields("lag --watch --json --interval 100ms"), nil, &out, &out)
	var lags []int64
	for line := range strings.Lines(out.text.String()) {
		lags = append(lags, decodeJSON[lag.Report](t, line).Lag)
	}
	if code != 0 || !slices.Equal(lags, []int64{0, 1}) {
		t.Errorf("exit code = %d and lags = %v, expected 0 and [0 1]", code, lags)
	}
}
