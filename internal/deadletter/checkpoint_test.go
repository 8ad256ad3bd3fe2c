package deadletter_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/deadletter"
	"github.com/kafkarelay/kafka-relay/transform"
)

func TestStoredFormatOfAFilteredCheckpoint(t *testing.T) {
	stored := transform.Record{Value: []byte{}, Headers: []transform.Header{
		{Key: "relay.error.group", Value: []byte("g")},
		{Key: "relay.error.filtered_below", Value: []byte("7")},
		{Key: "relay.error.filter", Value: []byte(`{"topics":["a"],"reason":"b"}`)},
	}}
	expected := deadletter.ReplayCheckpoint{
		Group: "g", EndOffset: 7, Filter: deadletter.Filter{Topics: []string{"a"}, Reason: "b"},
	}
	decoded, ok := deadletter.DecodeReplayCheckpoint(&stored)
	if !ok || !reflect.DeepEqual(decoded, expected) || !reflect.DeepEqual(expected.Encode(time.Time{}), &stored) {
		t.Errorf("decoded = %+v, %t; encoded = %+v", decoded, ok, expected.Encode(time.Time{}))
	}
	for _, filter := range []string{`{"topics":["a"],"later":1}`, "{}", ""} {
		stored.Headers[2].Value = []byte(filter)
		if _, ok := deadletter.DecodeReplayCheckpoint(&stored); ok {
			t.Errorf("a checkpoint with the filter %q was accepted", filter)
		}
	}
}

func TestFilterMatchesTheTopicAndTheReason(t *testing.T) {
	deadLetter := deadletter.Record{
		Origin: transform.Source{Topic: "a"},
		Step:   "step 1 (hash)",
		Reason: "id is missing",
	}
	for reason, expected := range map[string]bool{
		"": true, "*": true, "(hash): id": true, "hash*missing": true,
		"missing*hash": false, "ID": false, "id*id": false,
	} {
		for topic, isListed := range map[string]bool{"a": true, "ab": false} {
			filter := deadletter.Filter{Topics: []string{"other", topic}, Reason: reason}
			if filter.Matches(&deadLetter) != (expected && isListed) {
				t.Errorf("%+v: Matches = %t", filter, filter.Matches(&deadLetter))
			}
		}
	}
}
