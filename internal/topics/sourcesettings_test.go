package topics

import (
	"fmt"
	"testing"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/pipeline/pipelinetest"
)

// newEntryFixture relays every source topic with the settings in text. Each topic is compacted, and has 3 partitions.
func newEntryFixture(t *testing.T, text string, otherTopics ...string) *fixture {
	f := newFixture(t)
	f.loadSettings(text)
	for _, name := range append(otherTopics, "orders") {
		f.putCompactedSource(name)
	}
	return f
}

func (f *fixture) loadSettings(text string) {
	cfg, validated := pipelinetest.MustLoad(f.T, "source: {topic_pattern: '.*', group: "+testGroup+"}\n"+text)
	f.config = cfg
	f.plan = validated.Plan
}

func (f *fixture) putCompactedSource(name string) {
	putTopic(f.source, name, 3, configValues{cleanupPolicyKey: "compact"})
}

// assertMapping takes the destination topic, its partition count, its cleanup.policy and the partitioning.
func (f *fixture) assertMapping(sourceTopic, expected string) {
	f.Helper()
	mapping, found := f.topics.LookUpMapping(f.cache.Source(sourceTopic), "")
	if !found {
		f.Fatalf("%s has no mapping", sourceTopic)
	}
	name := mapping.Target.Name
	actual := fmt.Sprintf("%s %d %s %s", name, f.describeTopic(f.destination, name).PartitionCount,
		f.describeConfig(f.destination, name)[cleanupPolicyKey], mapping.Rule)
	assertEqual(f, "mapping of "+sourceTopic, actual, expected)
}

func (f *fixture) countLogLines(snippets ...string) int {
	logs := f.logs
	for _, snippet := range snippets {
		logs = logs.FilterMessageSnippet(snippet)
	}
	return logs.Len()
}

func TestEachTopicIsCreatedAndPartitionedByItsOwnEntry(t *testing.T) {
	f := newEntryFixture(t, `
destination: {new_topics: {config: {segment.ms: 1, flush.ms: 2}}}
transforms: [{remove: id, in: key, when: 'topic == "conditional"'}]
topics:
  - {match: prod.users, to: users}
  - {match: 'wide.*', to: 'copy.{topic}', partitions: 6, config: {segment.ms: 5, flush.messages: 7}}
  - {match: hashed, transforms: [{mask: email}, {remove: id, in: key}]}
  - {match: split, transforms: [{split: items, tombstones: pass}]}
  - {match: dynamic, transforms: [{topic: elsewhere}]}
  - {match: 'part-.*', to: parts}
`, "prod.users", "conditional", "hashed", "split", "dynamic", "part-1").start()
	f.putCompactedSource("wide")
	f.requireNoError(f.cache.Refresh(t.Context()))

	f.assertDestinationTopics("conditional", "copy.wide", "hashed", "orders", "parts", "split", "users")
	f.assertMapping("orders", "orders 3 compact preserve")
	f.assertMapping("prod.users", "users 3 compact preserve")
	f.assertMapping("wide", "copy.wide 6 compact key")
	f.assertMapping("conditional", "conditional 3 delete key")
	f.assertMapping("hashed", "hashed 3 delete key")
	f.assertMapping("split", "split 3 delete preserve")
	f.assertMapping("part-1", "parts 3 delete preserve")
	for name, expected := range map[string][]string{"copy.wide": {"5", "2", "7"}, "orders": {"1", "2", ""}} {
		values := f.describeConfig(f.destination, name)
		actual := []string{values["segment.ms"], values["flush.ms"], values["flush.messages"]}
		assertEqual(t, "configs of "+name, actual, expected)
	}
	for _, label := range []string{"because step 1 (remove)", "(hashed), step 2 (remove)", "(split), step 1 (split)"} {
		assertEqual(t, "warnings that name "+label, f.countLogLines(logevent.CompactionLost, label), 1)
	}

	f.setPartitionCount(f.source, "prod.users", 4)
	f.requireNoError(f.cache.Refresh(t.Context()))
	f.assertMapping("prod.users", "users 4 compact preserve")
}

func TestStoredRuleSurvivesChangesOfStepsAndRevertedRenames(t *testing.T) {
	const keyStep = "transforms: [{remove: id, in: key, when: 'topic == \"other\"'}]\n"
	f := newEntryFixture(t, keyStep)
	putTopic(f.destination, "orders", 3, configValues{cleanupPolicyKey: "delete", retentionMillisKey: "-1"})
	// An earlier release hashed the keys of every topic because of keyStep.
	const stored = `{"kafka_relay":1,"topic_id":"","destination":"orders","partitioning":"key/3"}`
	f.source.CommitOffsets(testGroup, kafka.CommittedOffsets{{Topic: "orders"}: {Metadata: stored}})
	for _, test := range []struct{ settings, expected string }{
		{keyStep, "orders 3 delete key"},
		{"topics: [{match: orders, to: second}]", "second 3 compact preserve"},
		{"topics: [{match: orders, to: third}]", "third 3 compact preserve"},
		{"", "orders 3 delete key"},
		{"topics: [{match: orders, to: second, transforms: [{remove: id, in: key}]}]", "second 3 compact preserve"},
	} {
		f.loadSettings(test.settings)
		f.start().assertMapping("orders", test.expected)
		f.commitOffset(0)
	}
}

func TestTopicsThatShareADestinationAreNotCompacted(t *testing.T) {
	f := newEntryFixture(t, "topics: [{match: old, to: orders}, {match: 'a, b', to: ab}]", "old", "a", "b").start()
	f.assertMapping("old", "orders 3 delete preserve")
	f.assertMapping("a", "ab 3 delete preserve")
	assertEqual(t, "collision warnings", f.countLogLines(logevent.TopicsCollide), 2)
}

func TestLaterTopicIsNotMergedIntoACompactedRename(t *testing.T) {
	f := newEntryFixture(t, "topics: [{match: orders, to: sales}]").start()
	f.commitOffset(1)
	f.putCompactedSource("sales")
	f.assertConfigError(f.cache.Refresh(t.Context()), "sales", cleanupPolicyKey)
	f.assertReady("orders")

	f.requireNoError(f.connect().initialize())
	f.assertReady("orders")
}

func TestStepDoesNotMergeIntoTheCompactedTopicOfAnotherSource(t *testing.T) {
	f := newEntryFixture(t, "topics: [{match: orders, transforms: [{topic: users}]}]", "users").start()
	_, err := f.resolveMapping("users", 0)
	f.assertRetriable(err)
}

func TestTombstoneCheckCoversOnlyTheTopicOfTheStep(t *testing.T) {
	const text = "topics: [{match: events, transforms: [{filter: 'value.a == 1'}]}]"
	f := newEntryFixture(t, text, "events")
	f.assertConfigError(f.connect().initialize(), "topic events", "topics entry 1 (events), step 1 (filter)")
	putTopic(f.source, "events", 1, nil)
	f.start().assertReady("events", "orders")
}

func TestTopicThatAnUnusedEntryWasMeantForIsNotRelayed(t *testing.T) {
	const text = "topics: [{match: customers, transforms: [{mask: email}]}]"
	f := newEntryFixture(t, text).start()
	f.commitOffset(1)
	f.putCompactedSource("prod.customers")
	f.assertConfigError(f.cache.Refresh(t.Context()), "prod.customers", "entry 1 (customers)")
	f.assertReady("orders")
	assertEqual(t, "warnings", f.countLogLines(logevent.TopicEntryUnused), 1)
	f.requireNoError(f.connect().initialize())
	f.assertDestinationTopics("orders")

	newGroup := newEntryFixture(t, text, "prod.customers").connect()
	newGroup.assertConfigError(newGroup.initialize(), "prod.customers")
	newGroup.assertDestinationTopics()
}

func TestOnlyRenamedTopicsCanBeReplicasUnderTwoWay(t *testing.T) {
	f := newEntryFixture(t, "two_way: true\ntopics: [{match: 'west.*', to: 'east.{topic}'}]", "west.users", "old.users")
	f.destination.PutTopic(kafka.Topic{Name: "users", PartitionCount: 1}, nil)
	f.start().assertDestinationTopics("old.users", "orders", "users")
}
