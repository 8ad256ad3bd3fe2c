package cli_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/command/deadletters"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

// binaryValue would clear the screen, set its title and reverse the text.
const binaryValue = "\x1b[2J\x1b]0;title\a\u009b\u202e\xff"

func assertDeadLetterCounts(t *testing.T, pending, replayed int64, flags ...string) {
	t.Helper()
	counts := decodeJSON[deadletters.Counts](
		t,
		runCommand(t, 0, append([]string{"dead-letters", "list", "--json"}, flags...)...),
	)
	if counts != (deadletters.Counts{Pending: pending, Replayed: replayed}) {
		t.Errorf("%q: counts = %+v, expected %d pending and %d replayed", flags, counts, pending, replayed)
	}
}

func TestFilteredReplaysSendEachDeadLetterOnce(t *testing.T) {
	source, destination := startFakeClusters(t, kfake.SeedTopics(1, "orders", "users"))
	t.Setenv("RELAY_SOURCE_TOPIC_PATTERN", "orders|users")
	t.Setenv("RELAY_DEAD_LETTER_TOPIC", "dead")
	relayBadRecords := func(topic string, values ...string) {
		t.Setenv("RELAY_TRANSFORMS", "[{mask: email}]")
		produceValues(t, source, topic, values...)
		runCommand(t, 0, "run")
		t.Setenv("RELAY_TRANSFORMS", "")
	}
	assertDelivered := func(topic string, expected ...string) {
		t.Helper()
		var values []string
		kafkatest.RequireNoError(t, destination.ConsumeRecords(t.Context(), topic, func(record *kgo.Record) {
			values = append(values, string(record.Value))
		}))
		if !slices.Equal(values, expected) {
			t.Fatalf("%s has %q, expected %q", topic, values, expected)
		}
	}
	relayBadRecords("users", binaryValue)
	relayBadRecords("orders", `{"n":1}`, "text", `{"n":2}`)
	assertDeadLetterCounts(t, 4, 0)
	assertFitsTerminal(t, runCommand(t, 0, "dead-letters", "list"), 20)

	runCommand(t, 0, "replay", "--topic", "orders", "--dry-run")
	assertDeadLetterCounts(t, 4, 0)
	runCommand(t, 0, "replay", "--topic", "orders", "--reason", "(mask)*email")
	assertDelivered("orders", `{"n":1}`, `{"n":2}`)
	assertDeadLetterCounts(t, 2, 2)

	relayBadRecords("orders", `{"n":3}`)                        // it matches the earlier filter, but was written later
	_, err := source.Admin.DeleteGroup(t.Context(), "g.replay") // simulates offset expiry
	kafkatest.RequireNoError(t, err)
	assertDeadLetterCounts(t, 2, 2, "--topic", "orders")
	assertDeadLetterCounts(t, 3, 0, "--pending")
	runCommand(t, 0, "replay")
	assertDelivered("orders", `{"n":1}`, `{"n":2}`, "text", `{"n":3}`)
	assertDelivered("users", binaryValue)
	assertDeadLetterCounts(t, 0, 5)

	t.Setenv("RELAY_TRANSFORMS", "[{mask: email}]")
	for _, text := range []string{
		runCommand(t, 0, "dead-letters", "show", "users/0/0"), runCommand(t, 1, "preview", "--at", "users/0/0"),
	} {
		if !strings.Contains(text, fmt.Sprintf("%q", binaryValue)) {
			t.Errorf("the quoted value is missing from:\n%s", text)
		}
	}
	type entry struct {
		Record struct {
			Value []byte `json:"value"`
		} `json:"record"`
	}
	shown := decodeJSON[[]entry](t, runCommand(t, 0, "dead-letters", "show", "--topic", "users", "--json"))
	if len(shown) != 1 || string(shown[0].Record.Value) != binaryValue {
		t.Errorf("show --json = %q", shown)
	}
	runCommand(t, 1, "dead-letters", "show", "users/0/1")
}

func TestInvalidSelectionsAreUsageErrors(t *testing.T) {
	setRequiredEnv(t)
	assertRun(t, "dead-letters list", 2, "dead_letter.topic")
	t.Setenv("RELAY_DEAD_LETTER_TOPIC", "dead")
	for _, commandLine := range []string{
		"replay --topic=", "replay --reason=", "replay --topic=a,,b", "replay --topic=orders.*", "dead-letters",
		"dead-letters lst", "dead-letters show orders/1", "preview --at=", "preview --at t/0/-1",
		"preview --at t/0/1 --stdin", "lag --interval 0s",
	} {
		assertRun(t, commandLine, 2)
	}
}

func TestConcurrentReplaysSendEachDeadLetterOnce(t *testing.T) {
	source, destination := startFakeClusters(t, kfake.SeedTopics(1, "orders"))
	t.Setenv("RELAY_SOURCE_TOPIC_PATTERN", "orders")
	t.Setenv("RELAY_DEAD_LETTER_TOPIC", "dead")
	t.Setenv("RELAY_TRANSFORMS", "[{mask: email}]")
	const pairCount = 200
	produceValues(t, source, "orders", slices.Repeat([]string{"text", "{}"}, pairCount)...)
	runCommand(t, 0, "run")
	t.Setenv("RELAY_TRANSFORMS", "")
	t.Setenv("RELAY_TOPICS", "[{match: '.*', paused: true}]") // it must not pause a replay
	var replays sync.WaitGroup
	for _, commandLine := range []string{"replay --reason email", "replay"} {
		replays.Go(func() { assertRun(t, commandLine, 0) })
	}
	replays.Wait()
	ends, err := destination.ListEndOffsets(t.Context(), "orders")
	if err != nil || ends.Sum() != 2*pairCount {
		t.Errorf("%d records were delivered, expected %d; %v", ends.Sum(), 2*pairCount, err)
	}
}
