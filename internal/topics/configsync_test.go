package topics

import (
	"errors"
	"maps"
	"strconv"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/kafkafake"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

const (
	oneHour = "3600000"
	oneWeek = "604800000"
)

// syncFixture has sync.topic_configs, and clusters with topic defaults.
type syncFixture struct {
	*fixture
	syncer *ConfigSyncer
}

func newSyncFixture(t *testing.T) *syncFixture {
	f := &syncFixture{fixture: newFixture(t)}
	f.config.Sync.TopicConfigs = true
	for _, admin := range []*kafkafake.Admin{f.source, f.destination} {
		admin.TopicDefaults = configValues{
			cleanupPolicyKey: "delete", retentionMillisKey: oneWeek, retentionBytesKey: "-1", minInSyncKey: "1",
			deleteRetentionKey: "86400000", maxMessageBytesKey: "1048588", timestampTypeKey: "CreateTime",
			"segment.bytes": "1073741824", "compression.type": "producer",
		}
	}
	return f
}

func (f *syncFixture) startSyncer() *syncFixture {
	f.syncer = f.start().topics.NewConfigSyncer(func() bool { return true })
	return f
}

// alterConfig changes the topic orders. An empty value removes an override.
func (f *syncFixture) alterConfig(admin kafka.Admin, values configValues) {
	var changes []kafka.ConfigChange
	for key, value := range values {
		changes = append(changes, kafka.ConfigChange{Key: key, Value: value, IsDelete: value == ""})
	}
	f.requireNoError(admin.AlterTopicConfigs(f.Context(), map[string][]kafka.ConfigChange{"orders": changes}))
}

// syncAndAssertConfig compares only the keys in expected.
func (f *syncFixture) syncAndAssertConfig(expectedDriftCount int, expected configValues) {
	f.Helper()
	driftCounts, err := f.syncer.Sync(f.Context())
	f.requireNoError(err)
	assertEqual(f, "drift", driftCounts, map[string]int{"orders": expectedDriftCount})
	actual := f.describeConfig(f.destination, "orders")
	maps.DeleteFunc(actual, func(key, _ string) bool { return expected[key] == "" })
	if !maps.Equal(actual, expected) {
		f.Errorf("destination config = %v, expected %v", actual, expected)
	}
}

func (f *syncFixture) appendDestinationRecord(age time.Duration) {
	f.destination.SetPartition(kafka.TopicPartition{Topic: "orders", Partition: 1}, kafkafake.PartitionState{
		LastStableOffset: 1, HighWatermark: 1, Timestamps: []time.Time{time.Now().Add(-age)},
	})
}

func TestConfigsFollowChangesAndRemovedOverrides(t *testing.T) {
	f := newSyncFixture(t)
	f.destination.TopicDefaults[retentionMillisKey] = "1000"
	f.destination.TopicDefaults["segment.bytes"] = "2000000"
	f.startSyncer().syncAndAssertConfig(0, nil)
	f.appendDestinationRecord(24 * time.Hour)
	changed := configValues{retentionMillisKey: oneHour, "segment.bytes": "3000000", "compression.type": "zstd"}
	f.alterConfig(f.source, changed)
	f.syncAndAssertConfig(0, changed)
	assertEqual(t, "warning count", f.logs.FilterMessage(logevent.RetentionReduced).Len(), 1)

	f.alterConfig(f.source, configValues{retentionMillisKey: "", "segment.bytes": ""})
	f.syncAndAssertConfig(0, configValues{retentionMillisKey: oneWeek, "segment.bytes": "2000000"})

	changed = configValues{cleanupPolicyKey: "compact", deleteRetentionKey: "5"}
	f.alterConfig(f.source, changed)
	f.syncAndAssertConfig(0, changed)
}

func TestConfigsThatMustDifferOrAreFixedDoNotFollow(t *testing.T) {
	f := newSyncFixture(t)
	f.config.Destination.NewTopics.Config = configValues{retentionMillisKey: "-1", "segment.bytes": ""}
	expected := f.startSyncer().describeConfig(f.destination, "orders")
	f.syncAndAssertConfig(0, expected)
	f.alterConfig(f.source, configValues{
		retentionMillisKey: oneHour, "segment.bytes": "3000000", retentionBytesKey: "9", minInSyncKey: "3",
		timestampTypeKey: "LogAppendTime", maxMessageBytesKey: "2000000", "flush.ms": "1",
	})
	f.syncAndAssertConfig(0, expected)
}

func TestMaxMessageBytesIsRaisedExceptToTheRelaysOwnValue(t *testing.T) {
	f := newSyncFixture(t)
	putTopic(f.destination, "orders", 3, nil)
	f.alterConfig(f.source, configValues{maxMessageBytesKey: "2000000"})
	f.startSyncer().syncAndAssertConfig(0, configValues{maxMessageBytesKey: "2000000"})
	f.alterConfig(f.source, configValues{maxMessageBytesKey: strconv.Itoa(maxUsableMessageBytes)})
	f.syncAndAssertConfig(0, configValues{maxMessageBytesKey: "2000000"})
}

func TestExistingDifferenceIsAppliedOnlyIfItDeletesNoRecord(t *testing.T) {
	archive := configValues{cleanupPolicyKey: "delete", retentionMillisKey: "-1"}
	for name, test := range map[string]struct {
		source     configValues
		recordAge  time.Duration // 0 for an empty topic
		driftCount int
	}{
		"recent records":        {configValues{retentionMillisKey: oneHour}, time.Minute, 0},
		"old records":           {configValues{retentionMillisKey: oneHour}, 2 * time.Hour, 1},
		"compaction when empty": {configValues{cleanupPolicyKey: "compact"}, 0, 0},
		"compaction of records": {configValues{cleanupPolicyKey: "compact"}, time.Minute, 2},
	} {
		t.Run(name, func(t *testing.T) {
			f := newSyncFixture(t)
			f.alterConfig(f.source, test.source)
			putTopic(f.destination, "orders", 3, archive)
			if test.recordAge > 0 {
				f.appendDestinationRecord(test.recordAge)
			}
			expected := test.source
			if test.driftCount > 0 {
				expected = archive
			}
			f.startSyncer().syncAndAssertConfig(test.driftCount, expected)
			f.syncAndAssertConfig(test.driftCount, expected)
			assertEqual(
				t,
				"drift log count",
				f.logs.FilterMessage(logevent.TopicConfigDrift).Len(),
				min(test.driftCount, 1),
			)
		})
	}
}

// A producer can recreate a deleted topic with the broker's defaults, when the destination has the only copy.
func TestRecreatedSourceTopicDoesNotReduceRetention(t *testing.T) {
	f := newSyncFixture(t)
	archive := configValues{retentionMillisKey: "-1"}
	f.alterConfig(f.source, archive)
	f.startSyncer().syncAndAssertConfig(0, archive)
	f.appendDestinationRecord(30 * 24 * time.Hour)
	f.source.DeleteTopic("orders")
	putTopic(f.source, "orders", 3, nil)
	f.syncAndAssertConfig(1, archive) // before a refresh has detected the recreation
	f.requireNoError(f.cache.Refresh(t.Context()))
	f.syncAndAssertConfig(1, archive)
}

func TestPolicyChangeDoesNotActivateAShorterFixedRetention(t *testing.T) {
	f := newSyncFixture(t)
	f.config.Destination.NewTopics.Config = configValues{retentionMillisKey: oneHour}
	f.alterConfig(f.source, configValues{cleanupPolicyKey: "compact"})
	f.startSyncer().syncAndAssertConfig(0, nil)
	f.alterConfig(f.source, configValues{cleanupPolicyKey: "delete"})
	f.syncAndAssertConfig(1, configValues{cleanupPolicyKey: "compact"})
}

func TestCompactionDoesNotFollowIfStepsChangeKeys(t *testing.T) {
	f := newSyncFixture(t)
	f.plan = newKeyChangingPlan()
	f.startSyncer().syncAndAssertConfig(0, nil)
	f.alterConfig(f.source, configValues{cleanupPolicyKey: "compact"})
	f.syncAndAssertConfig(0, configValues{cleanupPolicyKey: "delete", retentionMillisKey: "-1"})
}

func TestDriftIsOnlyCountedWithoutSyncOrWhenFenced(t *testing.T) {
	for _, isFenced := range []bool{false, true} {
		f := newSyncFixture(t)
		f.config.Sync.TopicConfigs = isFenced
		f.syncer = f.start().topics.NewConfigSyncer(func() bool { return !isFenced })
		f.syncAndAssertConfig(0, nil)
		f.alterConfig(f.source, configValues{retentionMillisKey: "-1", "compression.type": "zstd"})
		f.syncAndAssertConfig(2, configValues{retentionMillisKey: oneWeek, "compression.type": "producer"})
	}
}

func TestFailedAlterationIsRetried(t *testing.T) {
	f := newSyncFixture(t).startSyncer()
	f.syncAndAssertConfig(0, nil)
	f.appendDestinationRecord(24 * time.Hour)
	f.alterConfig(f.source, configValues{retentionMillisKey: oneHour})
	f.destination.SetError("AlterTopicConfigs", kafka.TopicErrors{"orders": errInjected})
	if driftCounts, err := f.syncer.Sync(t.Context()); !errors.Is(err, errInjected) || driftCounts["orders"] != 1 {
		t.Errorf("drift = %v, error = %v", driftCounts, err)
	}
	f.destination.SetError("AlterTopicConfigs", nil)
	f.syncAndAssertConfig(0, configValues{retentionMillisKey: oneHour})
}

func TestTwoWayFollowsEitherSideAndLeavesConflicts(t *testing.T) {
	forward := newSyncFixture(t)
	forward.config.TwoWay = true
	reverse := &syncFixture{fixture: new(*forward.fixture)}
	reverse.source = forward.destination
	reverse.destination = forward.source
	forward.startSyncer().syncAndAssertConfig(0, nil)
	reverse.startSyncer().syncAndAssertConfig(0, nil)
	for i, changed := range []*syncFixture{forward, reverse, reverse, forward} {
		other := map[*syncFixture]*syncFixture{forward: reverse, reverse: forward}[changed]
		values := configValues{retentionMillisKey: strconv.Itoa(1000 + i)}
		previous := changed.describeConfig(changed.source, "orders")[retentionMillisKey]
		changed.alterConfig(changed.source, values)
		other.syncAndAssertConfig(1, values) // it does not revert the change
		assertEqual(
			t,
			"retention.ms",
			changed.describeConfig(changed.destination, "orders")[retentionMillisKey],
			previous,
		)
		changed.syncAndAssertConfig(0, values)
		other.syncAndAssertConfig(0, values)
	}

	forward.alterConfig(forward.source, configValues{"compression.type": "zstd"})
	forward.alterConfig(forward.destination, configValues{"compression.type": "lz4"})
	forward.syncAndAssertConfig(1, configValues{"compression.type": "lz4"})
	reverse.syncAndAssertConfig(1, configValues{"compression.type": "zstd"})
}

func TestTwoWayDoesNotRestoreAValueThatItHasJustReplaced(t *testing.T) {
	f := newSyncFixture(t)
	f.config.TwoWay = true
	f.startSyncer().syncAndAssertConfig(0, nil)
	f.alterConfig(f.source, configValues{retentionMillisKey: oneHour})
	f.syncAndAssertConfig(0, configValues{retentionMillisKey: oneHour})
	f.alterConfig(f.source, configValues{retentionMillisKey: oneWeek}) // as the opposite relay might, concurrently
	f.syncAndAssertConfig(1, configValues{retentionMillisKey: oneHour})
}
