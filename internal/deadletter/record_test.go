package deadletter_test

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/deadletter"
	"github.com/kafkarelay/kafka-relay/transform"
)

// newVersion1Record returns a dead letter in stored and decoded form.
// Released versions have stored this form, so every later one must decode it.
func newVersion1Record() (*transform.Record, deadletter.Record) {
	failureTime := time.Date(2027, 1, 2, 10, 0, 0, 5e6, time.UTC)
	stored := &transform.Record{Key: []byte{}, Timestamp: failureTime, Headers: []transform.Header{{Key: "own"}}}
	for pair := range slices.Chunk([]string{
		"relay.error.format", "1",
		"relay.error.group", "g",
		"relay.error.origin", "a/b/orders/3/1207",
		"relay.error.timestamp", "-1",
		"relay.error.time", "2027-01-02T10:00:00.005Z",
		"relay.error.step", "step 2 (hash)",
		"relay.error.reason", "why",
		"relay.error.replay_of", "0/7",
	}, 2) {
		stored.Headers = append(stored.Headers, transform.Header{Key: pair[0], Value: []byte(pair[1])})
	}
	return stored, deadletter.Record{
		Input: transform.Record{
			Key:       []byte{},
			Timestamp: time.UnixMilli(-1),
			Headers:   []transform.Header{{Key: "own"}},
		},
		Group:    "g",
		Origin:   transform.Source{Cluster: "a/b", Topic: "orders", Partition: 3, Offset: 1207},
		Time:     failureTime,
		Step:     "step 2 (hash)",
		Reason:   "why",
		ReplayOf: "0/7",
	}
}

func TestRecordKeepsItsStoredFormat(t *testing.T) {
	stored, deadLetter := newVersion1Record()
	actual := deadLetter.Encode()
	if !reflect.DeepEqual(actual, stored) {
		t.Errorf("Encode = %+v", actual)
	}
	if actual, ok := deadletter.Decode(stored); !ok || !reflect.DeepEqual(actual, deadLetter) {
		t.Errorf("decoded record = %+v", actual)
	}
}

func TestDeadLetterOfADeadLetterKeepsTheInnerHeaders(t *testing.T) {
	inner, outer := newVersion1Record()
	outer.Input = *inner
	outer.Group = "next hop"
	outer.ReplayOf = ""
	actual, _ := deadletter.Decode(outer.Encode())
	if !reflect.DeepEqual(actual.Input.Headers, inner.Headers) || actual.Group != "next hop" || actual.ReplayOf != "" {
		t.Errorf("decoded record = %+v", actual)
	}
}

func TestOtherRecordsAreNotDeadLetters(t *testing.T) {
	for _, origin := range []string{"", "orders/3/1207", "a/orders/-1/7", "a/no such/1/7", "a/orders/3000000000/7"} {
		stored, _ := newVersion1Record()
		stored.Headers[3].Value = []byte(origin)
		if _, ok := deadletter.Decode(stored); ok {
			t.Errorf("origin %q was accepted", origin)
		}
	}
	if _, ok := deadletter.Decode(new(transform.Record)); ok {
		t.Error("a record without headers was accepted")
	}
}

func TestReplayCheckpointKeepsItsStoredFormat(t *testing.T) {
	stored := &transform.Record{Value: []byte{}, Timestamp: time.Unix(5, 0), Headers: []transform.Header{
		{Key: "relay.error.group", Value: []byte("g")}, {Key: "relay.error.replayed_below", Value: []byte("12")},
	}}
	checkpoint, ok := deadletter.DecodeReplayCheckpoint(stored)
	if !ok || !reflect.DeepEqual(checkpoint, deadletter.ReplayCheckpoint{Group: "g", EndOffset: 12}) ||
		!reflect.DeepEqual(checkpoint.Encode(stored.Timestamp), stored) {
		t.Errorf("decoded record = %+v", checkpoint)
	}
	forged := deadletter.Record{Input: *stored, Group: "g"}
	if _, ok := deadletter.DecodeReplayCheckpoint(forged.Encode()); ok {
		t.Error("a bad record's own headers were decoded as a replay checkpoint")
	}
}
