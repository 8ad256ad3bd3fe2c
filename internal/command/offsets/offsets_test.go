package offsets_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/command/commandtest"
	"github.com/kafkarelay/kafka-relay/internal/command/migration"
	"github.com/kafkarelay/kafka-relay/internal/command/offsets"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/origin"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/transform"
)

// newCopies returns the copies of the given source offsets, with origin headers unless cluster is empty.
func newCopies(cluster string, sourceOffsets ...int64) (records []transform.Record) {
	for _, offset := range sourceOffsets {
		record := commandtest.NewRecord("key", "value", offset)
		if cluster != "" {
			stamp := fmt.Appendf(nil, "%s/%s/0/%d", cluster, commandtest.Topic, offset)
			record.Headers = []transform.Header{{Key: origin.HeaderKey, Value: stamp}}
		}
		records = append(records, record)
	}
	return records
}

// newFixture returns a source of five relayed records, and a destination on which the first two are duplicated.
func newFixture(t *testing.T, stampsOrigin bool) *commandtest.Fixture {
	t.Helper()
	steps := "[]"
	var cluster string
	if stampsOrigin {
		steps = "[stamp: origin]"
		cluster = "source"
	}
	f := commandtest.New(t, steps)
	f.Source.SetRecords(0, 0, newCopies("", 0, 1, 2, 3, 4)...)
	f.Source.Commit("relay", 5)
	f.Destination.SetRecords(0, 0, newCopies(cluster, 0, 1, 0, 1, 2, 3, 4)...)
	return f
}

func translate(t *testing.T, f *commandtest.Fixture, options offsets.Options) []*offsets.Group {
	t.Helper()
	options.Groups = []string{".*"}
	groups, err := offsets.Translate(t.Context(), f.OpenPair(t, migration.Options{}), options)
	kafkatest.RequireNoError(t, err)
	return groups
}

// fetchOffset returns the committed offset of group billing at the destination, or 0.
func fetchOffset(t *testing.T, f *commandtest.Fixture) int64 {
	t.Helper()
	partition := kafka.TopicPartition{Topic: commandtest.Topic}
	commits, err := f.Destination.Group("billing").FetchCommittedOffsets(t.Context(), []kafka.TopicPartition{partition})
	kafkatest.RequireNoError(t, err)
	return commits[partition].Offset
}

func TestTranslatedOffsetIsTheFirstUnconsumedRecord(t *testing.T) {
	stampsOriginByMethod := map[offsets.Method]bool{offsets.ByOriginHeader: true, offsets.ByTimestamp: false}
	for method, stampsOrigin := range stampsOriginByMethod {
		f := newFixture(t, stampsOrigin)
		for offset := range int64(6) {
			f.Source.Commit(fmt.Sprint("group-", offset), offset)
		}
		var translated []int64
		for _, group := range translate(t, f, offsets.Options{}) {
			if group.RejectionReason != "" || group.Applied || group.Partitions[0].Method != method {
				t.Fatalf("%s: group = %+v", method, group)
			}
			translated = append(translated, group.Partitions[0].DestinationOffset)
		}
		expected := []int64{0, 1, 4, 5, 6, 7}
		if !slices.Equal(translated, expected) {
			t.Errorf("%s: offsets = %v, expected %v", method, translated, expected)
		}
	}
}

func TestFailbackIsAConfigError(t *testing.T) {
	f := newFixture(t, true)
	f.Source.Commit("billing", 4)
	pair := f.OpenPair(t, migration.Options{})
	pair.Config.Source.Start = config.Start{Failover: true}
	_, err := offsets.Translate(t.Context(), pair, offsets.Options{Groups: []string{"billing"}, Apply: true})
	if _, ok := errors.AsType[topics.ConfigError](err); !ok || fetchOffset(t, f) != 0 {
		t.Errorf("Translate returned %v and committed offset %d, expected a ConfigError", err, fetchOffset(t, f))
	}
}

func TestOutOfOrderTimestampsCauseDuplicatesAndNoLoss(t *testing.T) {
	f := newFixture(t, false)
	records := newCopies("", 1, 5, 6, 7, 3)
	f.Source.SetRecords(0, 0, records...)
	f.Destination.SetRecords(0, 0, records...)
	f.Source.Commit("billing", 3)
	translated := translate(t, f, offsets.Options{})[0].Partitions[0].DestinationOffset
	if translated != 1 {
		t.Errorf("offset = %d, expected 1, the first with a timestamp of at least 3", translated)
	}
}

func TestOnlyApplyCommitsAndOnlyRewindLowersAnOffset(t *testing.T) {
	f := newFixture(t, true)
	for index, step := range []struct {
		sourceOffset   int64
		options        offsets.Options
		expectedOffset int64
	}{
		{4, offsets.Options{}, 0},
		{4, offsets.Options{Apply: true}, 6},
		{2, offsets.Options{Apply: true}, 6},
		{2, offsets.Options{Rewind: true}, 6},
		{2, offsets.Options{Apply: true, Rewind: true}, 4},
	} {
		f.Source.Commit("billing", step.sourceOffset)
		translate(t, f, step.options)
		offset := fetchOffset(t, f)
		if offset != step.expectedOffset {
			t.Errorf("step %d: committed offset = %d, expected %d", index, offset, step.expectedOffset)
		}
	}
}

func TestGroupThatCouldSkipRecordsIsRejected(t *testing.T) {
	for name, introduceFault := range map[string]func(*commandtest.Fixture){
		"ahead of the relay":         func(f *commandtest.Fixture) { f.Source.Commit("relay", 2) },
		"relay without offsets":      func(f *commandtest.Fixture) { f.Config.Source.Group = "mistyped" },
		"members at the destination": func(f *commandtest.Fixture) { f.Destination.SetMemberCount("billing", 1) },
		"missing topic":              func(f *commandtest.Fixture) { f.Destination.DeleteTopic(commandtest.Topic) },
		"recreated topic":            func(f *commandtest.Fixture) { f.Destination.SetRecords(0, 0) },
		"repartitioned and unread": func(f *commandtest.Fixture) {
			f.Config.Destination.Partitioning = config.PartitionKey
		},
		"deleted by retention": func(f *commandtest.Fixture) {
			f.Destination.SetRecords(0, 4, newCopies("source", 0, 1, 2, 3, 4)...)
		},
		"foreign record": func(f *commandtest.Fixture) {
			f.Destination.SetRecords(0, 0, slices.Concat(newCopies("other", 2), newCopies("source", 2, 3, 4))...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, true)
				f.Source.Commit("billing", 3)
				if translate(t, f, offsets.Options{})[0].RejectionReason != "" {
					t.Fatal("the group is rejected without the fault")
				}
				introduceFault(f)
				group := translate(t, f, offsets.Options{Apply: true})[0]
				if group.RejectionReason == "" || group.Applied || fetchOffset(t, f) != 0 {
					t.Errorf("group = %+v, expected a rejection and no commit", group)
				}
			})
		})
	}
}

func TestFullyConsumedRepartitionedTopicTranslatesToItsEnd(t *testing.T) {
	f := newFixture(t, false)
	f.Config.Destination.Partitioning = config.PartitionKey
	f.Source.Commit("billing", 5)
	result := translate(t, f, offsets.Options{})[0].Partitions[0]
	if result.Method != offsets.AtEnd || result.DestinationOffset != 7 || result.SourceOffset != nil {
		t.Errorf("result = %+v, expected end offset 7", result)
	}
}

func TestGroupsAreSelectedByNameOrByAWholeMatch(t *testing.T) {
	f := newFixture(t, false)
	for _, name := range []string{"billing", "billing-eu", "a(b", "relay.replay"} {
		f.Source.Commit(name, 1)
	}
	f.Source.SetMemberCount("without-offsets", 1)
	for pattern, expected := range map[string][]string{
		".*": {"a(b", "billing", "billing-eu"}, "billing": {"billing"}, "bill.*": {"billing", "billing-eu"},
		"a(b":  {"a(b"},
		"bill": nil, "relay": nil, "x)|(.*": nil, "without-offsets": nil,
	} {
		options := offsets.Options{Groups: []string{pattern}}
		groups, err := offsets.Translate(t.Context(), f.OpenPair(t, migration.Options{}), options)
		var names []string
		for _, group := range groups {
			names = append(names, group.Name)
		}
		_, isConfigError := errors.AsType[topics.ConfigError](err)
		if !slices.Equal(names, expected) || isConfigError != (expected == nil) {
			t.Errorf("%q: groups = %q with error %v, expected %q", pattern, names, err, expected)
		}
	}
}
