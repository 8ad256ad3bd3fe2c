package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/fingerprint"
)

func TestCheckOfFiftyTopicsFitsATerminal(t *testing.T) {
	var names []string
	for i := range 50 {
		names = append(names, fmt.Sprintf("prod.%sorders-%d", strings.Repeat("billing.", i%6), i))
	}
	startFakeClusters(t, kfake.SeedTopics(2, names...))
	t.Setenv("RELAY_SOURCE_TOPICS", strings.Join(names, ","))
	t.Setenv("RELAY_DESTINATION_TOPIC", "eu.{topic}")
	t.Setenv("RELAY_DESTINATION_NEW_TOPICS_REPLICATION_FACTOR", "1")
	t.Setenv("RELAY_DEAD_LETTER_TOPIC", "dead")
	t.Setenv("RELAY_SOURCE_TOPIC_PATTERN", "")
	t.Setenv("RELAY_TOPICS", "[{match: prod.orders-0, to: renamed, partitions: 3, transforms: [{mask: a}]}]")
	text := runCommand(t, 0, "check", "--connect")
	// The table of settings has a key of 41 characters, so values wrap at their minimum width.
	_, connected, _ := strings.Cut(text, "source:")
	assertFitsTerminal(t, connected, 250)
	for _, name := range append(names, "renamed") {
		if !strings.Contains(connected, name) {
			t.Errorf("topic %s is missing from:\n%s", name, connected)
		}
	}
	t.Setenv("RELAY_SOURCE_TOPICS", strings.Join(names[:2], ","))
	assertFitsTerminal(t, runCommand(t, 0, "check"), 30)
}

func TestCheckPrintsDefaultsOnRequest(t *testing.T) {
	setRequiredEnv(t)
	defaults := config.Default()
	brief, full := runCommand(t, 0, "check"), runCommand(t, 0, "check", "--all")
	assertFitsTerminal(t, brief, 24)
	for _, setting := range defaults.DescribeSettings() {
		if !strings.Contains(full, "\n"+setting.Key+" ") {
			t.Errorf("check --all omits %s", setting.Key)
		}
	}
}

func TestCheckPrintsTheFingerprint(t *testing.T) {
	setRequiredEnv(t)
	t.Setenv("RELAY_TRANSFORMS", "[{hash: {secret: canary}}]")
	cfg, _ := config.Load("")
	input := fingerprint.ReadInput(&cfg)
	assertRun(t, "check", 0, input.Compute())
}
