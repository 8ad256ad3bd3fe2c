package deadletters_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/command/commandtest"
	"github.com/kafkarelay/kafka-relay/internal/command/deadletters"
	"github.com/kafkarelay/kafka-relay/internal/deadletter"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/transform"
)

func newDeadLetter(group, topic string, offset int64, reason string) transform.Record {
	deadLetter := deadletter.Record{
		Group: group, Origin: transform.Source{Topic: topic, Offset: offset}, Time: time.Unix(offset, 0),
		Step: "step 1 (hash)", Reason: reason,
	}
	return *deadLetter.Encode()
}

func listRecords(
	t *testing.T,
	logStart int64,
	query deadletters.Query,
	records ...transform.Record,
) deadletters.Listing {
	t.Helper()
	f := commandtest.New(t, "[]")
	f.Config.DeadLetter.Topic = commandtest.Topic
	f.Source.SetRecords(0, logStart, records...)
	topic, err := deadletters.DescribeTopic(t.Context(), f.Config, f.Source, f.Clients().Scan, zap.NewNop())
	kafkatest.RequireNoError(t, err)
	listing, err := topic.List(t.Context(), query)
	kafkatest.RequireNoError(t, err)
	return listing
}

func newCheckpoint(group string, endOffset int64, topics ...string) transform.Record {
	checkpoint := deadletter.ReplayCheckpoint{
		Group:     group,
		EndOffset: endOffset,
		Filter:    deadletter.Filter{Topics: topics},
	}
	return *checkpoint.Encode(time.Now())
}

func TestStatesFollowTheCheckpointsOfTheGroup(t *testing.T) {
	listing := listRecords(t, 0, deadletters.Query{MaxEntries: 10},
		newDeadLetter("relay", "a", 1, ""),
		newCheckpoint("relay", 1),
		newDeadLetter("relay", "a", 2, ""),
		newDeadLetter("relay", "b", 3, ""),
		newDeadLetter("relay", "b", 4, ""),
		newCheckpoint("relay", 4, "b"),
		newCheckpoint("other", 6),
		newCheckpoint("relay", 99), // copied from another topic, so its offset has no meaning here
		newDeadLetter("other", "a", 5, ""),
		newDeadLetter("relay", "b", 4, ""),
	)
	var states []deadletters.State
	for _, entry := range listing.Newest {
		states = append(states, entry.State)
	}
	expected := []deadletters.State{
		deadletters.Replayed, deadletters.Pending, deadletters.Replayed, deadletters.Pending, deadletters.Duplicate,
	}
	if !slices.Equal(states, expected) || listing.ForeignCount != 1 {
		t.Errorf("states = %v with %d foreign records, expected %v with 1", states, listing.ForeignCount, expected)
	}
}

func TestDeletedPendingDeadLettersAreCounted(t *testing.T) {
	deadLetter := newDeadLetter("relay", "a", 1, "")
	listing := listRecords(t, 3, deadletters.Query{}, deadLetter, deadLetter, deadLetter, newCheckpoint("relay", 1))
	if listing.DeletedCount != 2 {
		t.Errorf("DeletedCount = %d, expected 2", listing.DeletedCount)
	}
}

func TestEachReasonOfTheSummarySelectsItsGroup(t *testing.T) {
	var records []transform.Record
	for i := range int64(30) {
		reason := []string{
			fmt.Sprintf("invalid JSON at byte %d (near %d)", i, i), fmt.Sprintf("%q is no date", fmt.Sprint("x", i)),
			"address2 is missing", "address3 is missing", "the size exceeds 100 bytes",
		}[i%5]
		records = append(records, newDeadLetter("relay", "a", 30-i, reason))
	}
	listing := listRecords(t, 0, deadletters.Query{MaxEntries: 2}, records...)
	var reasons []string
	for _, group := range listing.Groups {
		reasons = append(reasons, group.Reason[len("step 1 (hash): "):])
		selected := listRecords(t, 0, deadletters.Query{Filter: deadletter.Filter{Reason: group.Reason}}, records...)
		if group.Pending != 6 || selected.Total.Pending != 6 {
			t.Errorf("%q counts %d and selects %d, expected 6", group.Reason, group.Pending, selected.Total.Pending)
		}
	}
	expected := []string{
		"* is no date",
		"address2 is missing",
		"address3 is missing",
		"invalid JSON at byte *",
		"the size exceeds 100 bytes",
	}
	if !slices.Equal(reasons, expected) {
		t.Errorf("reasons = %q, expected %q", reasons, expected)
	}
	if len(listing.Newest) != 2 || listing.Newest[0].Origin.Offset != 29 || listing.Newest[1].Origin.Offset != 30 {
		t.Errorf("newest = %+v, expected offsets 29 and 30", listing.Newest)
	}
}

func TestSummaryOfDistinctReasonsIsBounded(t *testing.T) {
	var records []transform.Record
	for i := range int64(11_000) {
		records = append(records, newDeadLetter("relay", "a", i, fmt.Sprint("field", i)))
	}
	groups := listRecords(t, 0, deadletters.Query{}, records...).Groups
	if len(groups) != 10_001 || groups[0].Reason != deadletter.Wildcard || groups[0].Pending != 1000 {
		t.Errorf("%d groups, of which the first is %+v", len(groups), groups[0])
	}
}
