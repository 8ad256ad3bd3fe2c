package test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/command/offsets"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

func TestEachTopicIsRelayedByItsOwnSettings(t *testing.T) {
	t.Parallel()
	t.Run("at_least_once", func(t *testing.T) { assertPerTopicSettings(newFixture(t, "franz")) })
	t.Run("exactly_once", func(t *testing.T) {
		f := newFixture(t, "franz")
		f.enableExactlyOnce()
		assertPerTopicSettings(f)
	})
}

// assertPerTopicSettings relays an untouched topic, a renamed one, and a masked one that appears later.
func assertPerTopicSettings(f *fixture) {
	untouched := f.cloneForSourceTopic("clicks").createBatchSource(nil)
	untouched.produceBatches(3)
	renamed := f.cloneForSourceTopic("orders")
	f.createTopic(f.source, renamed.topic, 3, settings{"cleanup.policy": "compact"})
	start := time.Now().Add(-time.Minute)
	var rows []*kgo.Record
	for index := range 30 { // each key is in every partition, which hashing could not reproduce
		rows = append(rows, &kgo.Record{
			Key: fmt.Append(nil, index/3), Value: []byte("row"), Partition: int32(index % 3),
			Timestamp: start.Add(time.Duration(index) * time.Millisecond),
		})
	}
	renamed.produce(slices.Values(rows))
	masked := f.cloneForSourceTopic("users")
	maps.Copy(f.settings, settings{
		"destination.batch_size":  unmergedBatchSize,
		"source.refresh_interval": "200ms",
		"dead_letter.topic":       f.topic + ".dead",
		"transforms":              "[{stamp: origin, when: 'topic endsWith \"orders\"'}]",
	})
	setEntries := func(maskedFields string) {
		f.settings["topics"] = fmt.Sprintf(`
- {match: %s, to: %s, config: {min.compaction.lag.ms: 1234}}
- {match: '.*-users', partitions: 2, transforms: [{mask: '%s'}, {hash: {secret: only-for-tests}, in: key}]}`,
			renamed.topic, f.topic, maskedFields)
	}
	setEntries("email")

	relay := f.startRelay(nil).waitForLine("topics entry 2", logevent.TopicEntryUnused)
	f.createTopic(f.source, masked.topic, 1, settings{"cleanup.policy": "compact"})
	masked.produce(slices.Values([]*kgo.Record{
		{Key: []byte("1"), Value: []byte(`{"email":"first@mail.example"}`)},
		{Key: []byte("2"), Value: []byte(`{"contact":{"email":"second@mail.example"}}`)},
	}))
	for _, source := range []*fixture{untouched.fixture, renamed, masked} {
		source.waitForZeroLag()
	}
	relay.waitForLine(logevent.CompactionLost, "step 2 (hash)", masked.topic)
	relay.assertForwardedCount(untouched, relay.assertForwardedBatches(untouched, f.destination, untouched.topic))
	relay.stopGracefully()

	created := f.readTopicSettings(f.destination, f.topic)
	if created["cleanup.policy"] != "compact" || created["min.compaction.lag.ms"] != "1234" {
		f.Errorf("the renamed topic has %v", created)
	}
	partitions := make(map[int32]int)
	committed := kafkatest.Offsets{0: 4, 1: 7, 2: 0}
	translated := make(kafkatest.Offsets) // differs from committed after an aborted transaction
	for _, row := range f.consumeDestination(f.topic) {
		if !strings.HasSuffix(string(row.Headers[0].Value), fmt.Sprintf("/%d/%s", row.Partition, row.Key)) {
			f.Errorf("partition %d has a record from %s", row.Partition, row.Headers[0].Value)
		}
		if string(row.Key) == fmt.Sprint(committed[row.Partition]) {
			translated[row.Partition] = row.Offset
		}
		partitions[row.Partition]++
	}
	if !maps.Equal(partitions, map[int32]int{0: 10, 1: 10, 2: 10}) {
		f.Errorf("record counts by partition = %v", partitions)
	}

	setEntries("**.email")
	f.startRelay(nil, "replay").assertExitCode(0).assertCounts(1, 0, 0)
	users := f.consumeDestination(masked.topic)
	isExposed := func(user *kgo.Record) bool { return len(user.Key) == 1 || strings.Contains(string(user.Value), "@") }
	if len(users) != 2 || slices.ContainsFunc(users, isExposed) {
		f.Errorf("the masked topic has %d records, expected 2 without an original key or address", len(users))
	}
	report := f.runVerify(nil, 0)
	if report.Matched != int64(untouched.recordCount+len(rows)+len(users)) {
		f.Errorf("verify reports %+v", report)
	}

	group := f.topic + ".consumer"
	renamed.commitOffsets(f.source, group, committed)
	f.startRelay(nil, "offsets", "--groups", group, "--apply").
		assertExitCode(0).
		waitForLine(renamed.topic, string(offsets.ByOriginHeader))
	f.assertDestinationOffsets(group, translated)
}
