package checkpoint_test

import (
	"reflect"
	"strconv"
	"testing"

	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

func TestCommitMetadataKeepsItsStoredFormat(t *testing.T) {
	const stored = `{"kafka_relay":1,"topic_id":"abc","destination":"orders","partitioning":"preserve"}`
	expected := checkpoint.CommitMetadata{TopicID: "abc", Destination: "orders", Partitioning: "preserve"}
	if actual, found := checkpoint.ParseCommitMetadata(stored); !found || !reflect.DeepEqual(actual, expected) {
		t.Errorf("ParseCommitMetadata = %+v, %v", actual, found)
	}
	actual := expected.Encode()
	if actual != stored {
		t.Errorf("Encode = %s", actual)
	}
	for _, foreign := range []string{"", "consumer-1-abc", `{"partitioning":"key"}`, "null"} {
		if _, found := checkpoint.ParseCommitMetadata(foreign); found {
			t.Errorf("%q was parsed as commit metadata of the relay", foreign)
		}
	}
}

func TestRulesOfNamedDestinationsKeepTheirStoredFormat(t *testing.T) {
	const stored = `{"kafka_relay":1,"topic_id":"abc","rules":{"main":"preserve e52ffdee","spare":"key e52ffdee"}}`
	metadata := checkpoint.CommitMetadata{
		TopicID: "abc",
	}.WithRule("main", "orders", "preserve").
		WithRule("spare", "orders", "key")
	actual := metadata.Encode()
	if actual != stored {
		t.Errorf("Encode = %s", actual)
	}
	parsed, _ := checkpoint.ParseCommitMetadata(stored)
	single := checkpoint.CommitMetadata{}.WithRule("", "orders", "key")
	for _, test := range []struct {
		metadata                     checkpoint.CommitMetadata
		destination, topic, expected string
	}{
		{parsed, "spare", "orders", "key"},
		{parsed, "spare", "renamed", ""},
		{parsed, "third", "orders", ""},
		{parsed, "", "orders", "preserve"},
		{single, "main", "orders", "key"},
		{parsed.FilterRules(func(name string) bool { return name == "main" }), "spare", "orders", ""},
	} {
		actual := test.metadata.Rule(test.destination, test.topic)
		if actual != test.expected {
			t.Errorf("%+v: actual %q", test, actual)
		}
	}
}

func TestEarlierRulesKeepTheirStoredFormatAndAreBounded(t *testing.T) {
	metadata := checkpoint.CommitMetadata{}.WithRule("", "orders", "key/3").WithRule("", "renamed", "preserve")
	const stored = `{"kafka_relay":1,"topic_id":"","destination":"renamed","partitioning":"preserve",` +
		`"earlier_rules":["key/3 e52ffdee 00000000"]}`
	if metadata.Encode() != stored {
		t.Errorf("Encode = %s", metadata.Encode())
	}
	metadata = checkpoint.CommitMetadata{}
	for index := range 20 {
		topic := strconv.Itoa(index)
		metadata = metadata.WithRule("main", topic, "preserve").WithRule("spare", topic, "key/"+topic)
	}
	actual := []string{
		metadata.EarlierRule("main", "18"), metadata.EarlierRule("spare", "15"), metadata.EarlierRule("spare", "14"),
		metadata.EarlierRule("main", "19"),
	}
	if !reflect.DeepEqual(actual, []string{"preserve", "key/15", "", ""}) {
		t.Errorf("earlier rules = %q in %+v", actual, metadata)
	}
}

func TestHasStartedRequiresACommitThatIsNotAPartialStart(t *testing.T) {
	commits := make(kafka.CommittedOffsets)
	for partition, metadata := range []string{checkpoint.CommitMetadata{Starting: true}.Encode(), ""} {
		if checkpoint.HasStarted(commits) {
			t.Errorf("HasStarted(%v) = true", commits)
		}
		commits[kafka.TopicPartition{Partition: int32(partition)}] = kafka.OffsetAndMetadata{Metadata: metadata}
	}
	if !checkpoint.HasStarted(commits) {
		t.Errorf("HasStarted(%v) = false", commits)
	}
}

func TestBelongsToRejectsOnlyAnotherKnownTopicID(t *testing.T) {
	for metadata, expected := range map[string]bool{
		checkpoint.CommitMetadata{TopicID: "current"}.Encode():            true,
		checkpoint.CommitMetadata{TopicID: kafka.UnknownTopicID}.Encode(): true,
		checkpoint.CommitMetadata{TopicID: "deleted"}.Encode():            false,
		"from another client": true,
	} {
		if checkpoint.BelongsTo(kafka.OffsetAndMetadata{Metadata: metadata}, "current") != expected {
			t.Errorf("BelongsTo(%s) = %v", metadata, !expected)
		}
	}
}
