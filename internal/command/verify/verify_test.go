package verify_test

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/kafkarelay/kafka-relay/internal/command/commandtest"
	"github.com/kafkarelay/kafka-relay/internal/command/migration"
	"github.com/kafkarelay/kafka-relay/internal/command/verify"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/transform"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	differences = map[verify.Kind]int64
	records     = []transform.Record
)

func runVerify(t *testing.T, f *commandtest.Fixture, expected differences) verify.Report {
	t.Helper()
	report, err := verify.Run(t.Context(), f.OpenPair(t, migration.Options{}))
	kafkatest.RequireNoError(t, err)
	actual := maps.Clone(report.Differences)
	maps.DeleteFunc(actual, func(_ verify.Kind, count int64) bool { return count == 0 })
	if !maps.Equal(actual, expected) || len(report.Differences) != len(verify.Kinds()) {
		t.Fatalf("differences = %v, expected %v and 0 for each other kind", report.Differences, expected)
	}
	return report
}

func enableCompaction(cluster commandtest.Cluster) {
	topic := kafka.Topic{Name: commandtest.Topic, PartitionCount: 1}
	cluster.PutTopic(topic, map[string]string{"cleanup.policy": "compact"})
}

func TestEachKindOfDifferenceIsFoundAtItsOffset(t *testing.T) {
	a := commandtest.NewRecord("a", "1", 1)
	b := commandtest.NewRecord("b", "2", 2)
	c := commandtest.NewRecord("c", "3", 3)
	for _, test := range []struct {
		kind           verify.Kind
		destination    records
		expectedOffset int64 // at the source for Missing, and otherwise at the destination
	}{
		{verify.Missing, records{a, c}, 1},
		{verify.Repeated, records{a, b, c, b}, 3},
		{verify.Reordered, records{a, c, b}, 2},
		{verify.Altered, records{a, commandtest.NewRecord("b", "changed", 2), c}, 1},
		{verify.Unexpected, records{commandtest.NewRecord("x", "9", 9), a, b, c}, 0},
	} {
		t.Run(string(test.kind), func(t *testing.T) {
			f := commandtest.New(t, "[]")
			f.Source.SetRecords(0, 0, a, b, c)
			f.Destination.SetRecords(0, 0, a, b, c)
			report := runVerify(t, f, nil)
			if report.Matched != 3 || report.HasDifferences(false, false) {
				t.Errorf("exact copy: %+v", report)
			}

			f.Destination.SetRecords(0, 0, test.destination...)
			report = runVerify(t, f, differences{test.kind: 1})
			location := report.Examples[0].Destination
			if test.kind == verify.Missing {
				location = report.Examples[0].Source
			}
			if location.Offset != test.expectedOffset {
				t.Errorf("offset = %d, expected %d", location.Offset, test.expectedOffset)
			}
			isDuplicate := test.kind == verify.Repeated
			if !report.HasDifferences(false, true) || report.HasDifferences(true, true) == isDuplicate {
				t.Error("HasDifferences must accept only duplicates, and only with allowDuplicates")
			}
		})
	}
}

func TestDestinationIsComparedWithTheOutputOfTheSteps(t *testing.T) {
	f := commandtest.New(t, "[{filter: 'value.n > 0'}, {remove: secret}]")
	f.Source.SetRecords(0, 0,
		commandtest.NewRecord("a", `{"n":1,"secret":2}`, 1),
		commandtest.NewRecord("b", `{"n":0}`, 2),
		commandtest.NewRecord("c", "invalid JSON", 3))
	f.Destination.SetRecords(0, 0, commandtest.NewRecord("a", `{"n":1}`, 1))
	report := runVerify(t, f, differences{verify.Bad: 1})
	if report.Source != 3 || report.Expected != 1 || report.Matched != 1 {
		t.Errorf("report = %+v, expected 3 source records and 1 matched output", report)
	}
	if report.HasDifferences(false, true) || !report.HasDifferences(true, false) {
		t.Error("a bad record must be a difference only without allowBadRecords")
	}
}

func TestCompactedTopicsAreComparedByTheLastRecordOfEachKey(t *testing.T) {
	first := commandtest.NewRecord("a", "1", 1)
	last := commandtest.NewRecord("a", "2", 2)
	deleted := commandtest.NewRecord("b", "1", 3)
	tombstone := commandtest.NewRecord("b", "", 4)
	for name, test := range map[string]struct {
		isDestinationCompacted bool
		source, destination    records
		expected               differences
	}{
		"destination compacted first": {true, records{first, last, deleted, tombstone}, records{last}, nil},
		"source compacted first":      {true, records{last}, records{first, last, deleted, tombstone}, nil},
		"stale value":                 {true, records{first, last}, records{first}, differences{verify.Altered: 1}},
		"lost tombstone": {
			true, records{deleted, tombstone}, records{deleted}, differences{verify.Missing: 1},
		},
		"destination keeps history": {false, records{last}, records{first, last}, nil},
		"wrong last record":         {false, records{last}, records{last, first}, differences{verify.Unexpected: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			f := commandtest.New(t, "[]")
			enableCompaction(f.Source)
			if test.isDestinationCompacted {
				enableCompaction(f.Destination)
			}
			f.Source.SetRecords(0, 0, test.source...)
			f.Destination.SetRecords(0, 0, test.destination...)
			runVerify(t, f, test.expected)
		})
	}
}

func TestCopiesOfDeletedSourceRecordsAreNotDifferences(t *testing.T) {
	f := commandtest.New(t, "[]")
	log := records{commandtest.NewRecord("a", "1", 1), commandtest.NewRecord("b", "2", 2)}
	f.Source.SetRecords(0, 1, log...)
	f.Destination.SetRecords(0, 0, append(log, commandtest.NewRecord("x", "9", 9))...)
	report := runVerify(t, f, differences{verify.Unexpected: 1}) // x follows the first match
	if report.Unexplained != 1 || report.DeletedOffsets != 1 {
		t.Errorf("report = %+v, expected 1 record without an original and 1 deleted offset", report)
	}
}

func TestIncompleteCoverageIsUnverified(t *testing.T) {
	log := records{commandtest.NewRecord("a", "1", 1), commandtest.NewRecord("b", "2", 2)}
	for name, test := range map[string]struct {
		steps    string
		prepare  func(*commandtest.Fixture)
		expected differences
	}{
		"missing topic": {"[]", func(f *commandtest.Fixture) { f.Destination.DeleteTopic(commandtest.Topic) }, nil},
		"deleted before the relay's commit": {"[]", func(f *commandtest.Fixture) {
			f.Source.SetRecords(0, 2, log...)
			f.Source.Commit("relay", 1)
		}, nil},
		"only bad records": {"[{remove: a}]", func(f *commandtest.Fixture) {
			f.Source.SetRecords(0, 0, commandtest.NewRecord("a", "invalid JSON", 1))
		}, differences{verify.Bad: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			f := commandtest.New(t, test.steps)
			if len(runVerify(t, f, nil).Unverified) != 0 {
				t.Fatal("the empty topics are unverified")
			}
			test.prepare(f)
			reasons := runVerify(t, f, test.expected).Unverified
			if len(reasons) != 1 {
				t.Errorf("Unverified = %q, expected one reason", reasons)
			}
		})
	}
}

func TestStalledRelayIsReportedWithItsLagAndTheFirstExamples(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := commandtest.New(t, "[]")
		var log records
		for second := range int64(30) {
			log = append(log, commandtest.NewRecord("a", "1", second))
		}
		f.Source.SetRecords(0, 0, log...)
		f.Source.Commit("relay", 5)
		f.Destination.SetRecords(0, 0, log[:5]...)
		report := runVerify(t, f, differences{verify.Missing: 25})
		var offsets []int64
		for _, example := range report.Examples {
			offsets = append(offsets, example.Source.Offset)
		}
		if report.RelayLag != 25 || !slices.Equal(offsets, []int64{5, 6, 7, 8, 9, 10, 11, 12, 13, 14}) {
			t.Errorf("lag = %d, example offsets = %v; expected 25, and 5 to 14", report.RelayLag, offsets)
		}
	})
}

func TestNondeterministicFilterIsAConfigError(t *testing.T) {
	f := commandtest.New(t, `[{filter: 'hostname() == "a"'}]`)
	_, err := verify.Run(t.Context(), f.OpenPair(t, migration.Options{}))
	if _, found := errors.AsType[topics.ConfigError](err); !found {
		t.Errorf("error = %v, expected a ConfigError", err)
	}
}

func TestNoCopyOfASkippedRecordIsExpected(t *testing.T) {
	a := commandtest.NewRecord("a", "1", 1)
	b := commandtest.NewRecord("b", "2", 2)
	f := commandtest.New(t, "[]")
	f.Config.SkipRecords = []string{commandtest.Topic + "/0/0"}
	f.Source.SetRecords(0, 0, a, b)
	f.Destination.SetRecords(0, 0, b)
	report := runVerify(t, f, nil)
	if report.Skipped != 1 || report.Source != 2 || report.Matched != 1 {
		t.Errorf("report = %+v, expected 1 skipped and 1 matched of 2 records", report)
	}
	f.Destination.SetRecords(0, 0, a, b)
	runVerify(t, f, differences{verify.Unexpected: 1})
}
